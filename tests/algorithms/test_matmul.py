"""ka.algorithms.matmul against np.matmul. Small integers keep every sum exact."""

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.algorithms import matmul

pytestmark = pytest.mark.only_on("cpu", "cuda")


def integers(shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype(dtype)


def assert_like_numpy(a, b):
    result, expected = matmul(a, b), np.matmul(a, b)
    assert type(result) is type(expected)
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.slow
def test_shapes_follow_numpy(backend):
    for left, right in [
        ((70, 37), (37, 300)),
        ((3, 5, 40), (40, 9)),  # one tall matrix
        ((2, 1, 33, 20), (3, 20, 17)),
        ((4, 1, 40), (4, 40, 9)),
        ((40,), (40, 9)),
        ((9, 40), (40,)),
        ((300,), (300,)),
        ((50, 3, 2), (50, 2, 3)),  # too small for a group each
        ((3,), (50, 3, 2)),
        ((5, 0), (0, 4)),
        ((0, 5), (5, 4)),
        ((0, 2, 5), (5, 4)),
    ]:
        assert_like_numpy(integers(left), integers(right, seed=1))


def test_transposed_and_strided_operands(backend):
    a, b = integers((67, 45)), integers((67, 70))
    assert_like_numpy(a.T, b)
    assert_like_numpy(a[::-1, ::2].T, b[:, ::-3])


@pytest.mark.parametrize("left, right", [("i1", "i1"), ("u1", "f2")])
@pytest.mark.slow
def test_dtypes_follow_numpy(backend, left, right):
    assert_like_numpy(abs(integers((9, 70))).astype(left), abs(integers((70, 11))).astype(right))


@pytest.mark.slow
def test_mixed_signs_of_64_bits_are_summed_as_floats():
    assert_like_numpy(np.full((1, 2), 2**63, np.uint64), np.full((2, 1), 3, np.int64))


def test_a_repeated_product_reads_the_new_arrays(backend):
    for seed in range(3):
        assert_like_numpy(integers((70, 37), seed=seed), integers((37, 300), seed=seed))


def test_out_may_be_strided_or_an_input(backend):
    a, b, out = integers((40, 40)), integers((40, 40), seed=1), np.zeros((40, 80), np.float32)
    expected, view = a @ b, out[:, ::2]
    assert matmul(a, b, out=view) is view
    np.testing.assert_array_equal(out, np.stack([expected, 0 * expected], 2).reshape(40, 80))
    matmul(a, b, out=a)
    np.testing.assert_array_equal(a, expected)


@pytest.mark.parametrize("package", ["numpy", "cupy", "torch"])
def test_a_repeated_product_into_out_still_sees_each_overlap(backend, package):
    """`out` lies beside an input, on it, or on its first or last row."""
    if (package == "numpy") != (backend == "cpu"):
        pytest.skip(f"{backend} has no arrays of {package}")
    module, options = pytest.importorskip(package), {"device": "cuda"} if package == "torch" else {}
    side = 260  # so that the CPU reads the inputs again after it has begun to write
    values = integers((5 * side, side))
    for start in (0, 1, side, 2 * side - 1, 2 * side, 2 * side + 1, 4 * side - 1, 4 * side, 0):
        memory = module.asarray(values.copy(), **options)
        a, b, out = memory[side : 2 * side], memory[3 * side : 4 * side].T, memory[start : start + side]
        assert matmul(a, b, out=out) is out
        expected = values[side : 2 * side] @ values[3 * side : 4 * side].T
        np.testing.assert_array_equal(ka.to_numpy(out), expected)


def test_a_repeated_product_still_refuses_a_read_only_out():
    a, out = integers((40, 40)), np.zeros((40, 40), np.float32)
    matmul(a, a, out)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="cannot write to `out`, which is read-only"):
        matmul(a, a, out)


@pytest.mark.slow
def test_a_long_inner_axis_is_summed_in_parts_and_rounded_once(backend):
    a, b = abs(integers((2, 5, 20_001), np.float16)), abs(integers((2, 20_001, 70), np.float16))
    with ka.profile() as profile:
        result = matmul(a, b)
    np.testing.assert_array_equal(result, (np.float32(a) @ np.float32(b)).astype(np.float16), strict=True)
    assert {row.kernel for row in profile.rows} == {"multiply_parts", "add_parts"}


@pytest.mark.slow
def test_a_wider_out_gets_the_whole_sums():
    a = np.full((3, 20), 100, np.int8)
    np.testing.assert_array_equal(matmul(a, a.T, out=np.empty((3, 3), np.int32)), 200_000)
    np.testing.assert_array_equal(matmul(a > 0, a.T > 0, out=np.empty((3, 3), np.int32)), 1)


@pytest.mark.parametrize(
    ("a", "b", "out", "error", "message"),
    [
        ((2, 3), (4, 5), None, ValueError, r"shapes \(2, 3\) and \(4, 5\): `a` must have a column"),
        ((2, 2, 3), (4, 3, 5), None, ValueError, r"\(2, 2, 3\) and \(4, 3, 5\).*do not broadcast"),
        ((), (3,), None, ValueError, "each needs an axis"),
        ((1, 3), (3, 5), np.ones((2, 5)), ValueError, r"shape \(1, 5\), but `out` has the shape \(2, 5\)"),
        ((2, 3), (3, 5), np.ones((2, 4)), ValueError, r"shape \(2, 5\), but `out` has the shape \(2, 4\)"),
        ((2, 3), (3, 5), np.ones((2, 5), int), TypeError, "gives float64, but `out` holds int64"),
    ],
)
def test_refusals(a, b, out, error, message):
    with pytest.raises(error, match=message):
        matmul(np.ones(a), np.ones(b), out)
