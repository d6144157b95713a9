"""ka.group.matmul: any views, any running items, and the types of its sums."""

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.element_types import ELEMENT_TYPES

from .support import is_interpreted


def dtype_named(name):
    if name == "bfloat16":
        pytest.importorskip("ml_dtypes")
    return ELEMENT_TYPES[name].dtype


@ka.function
def view_of(matrix, rows, columns, form):
    """A view of that shape. `form` has the step along each axis, and whether to transpose."""
    if form[2]:
        return matrix[:: form[0], :: form[1]][1 : columns + 1, 1 : rows + 1].T
    return matrix[:: form[0], :: form[1]][1 : rows + 1, 1 : columns + 1]


@ka.kernel
def products(a: ka.Const, b: ka.Const, out, sizes: ka.Const, forms: ka.Const, runs: ka.Const):
    g = ka.index(ka.Group)
    if runs is not None and not runs[ka.index()]:
        return
    m, n, k, accumulate = sizes[g, 0], sizes[g, 1], sizes[g, 2], sizes[g, 3]
    left, right = view_of(a, m, k, forms[g, 0]), view_of(b, k, n, forms[g, 1])
    ka.group.matmul(left, right, view_of(out[g], m, n, forms[g, 2]), accumulate=accumulate)


def check_products(shapes, dtypes, groupsize, *, seed=0, ragged=False):
    """A group for each shape, with random views. Small integers keep every sum exact."""
    rng, groups, side = np.random.default_rng(seed), len(shapes), 2 * np.max(shapes) + 2
    sizes = np.column_stack([shapes, rng.integers(0, 2, groups)])
    forms = np.dstack([rng.choice([1, 1, 1, 1, -1, 2], (groups, 3, 2)), rng.integers(0, 2, (groups, 3))])
    exact = [rng.integers(-3, 4, shape) for shape in [(side, side), (side, side), (groups, side, side)]]
    exact = [
        x + 1j * x.swapaxes(-1, -2) if "complex" in name else x for x, name in zip(exact, dtypes, strict=True)
    ]
    a, b, out = (x.astype(dtype_named(name)) for x, name in zip(exact, dtypes, strict=True))
    items, runs = groups * groupsize, None
    if ragged:
        items -= groupsize // 2
        runs = rng.random(items) < np.repeat(rng.choice([0.1, 0.9, 1], groups), groupsize)[:items]
        runs[np.minimum(np.arange(groups) * groupsize + 1, items - 1)] = True
    products(a, b, out, sizes, forms, runs, ndrange=items, groupsize=groupsize)
    view = view_of.py_func
    for g, (m, n, k, accumulate) in enumerate(sizes):
        target = view(exact[2][g], m, n, forms[g, 2])
        target[:] = accumulate * target + view(exact[0], m, k, forms[g, 0]) @ view(
            exact[1], k, n, forms[g, 1]
        )
        np.testing.assert_array_equal(out[g], exact[2][g].astype(out.dtype), f"{sizes[g]} {forms[g]}")


def random_shapes(backend, count, interpreted_count=12):
    if is_interpreted(backend):
        return np.random.default_rng(0).choice([0, 1, 2, 5, 9, 17], (interpreted_count, 3))
    return np.random.default_rng(0).choice([0, 1, 3, 6, 8, 16, 23, 32, 49, 64, 70], (count, 3))


def test_any_views_and_running_items(backend):
    check_products(random_shapes(backend, 60), ["float32"] * 3, 48, ragged=True)


def test_any_views_of_float16_in_whole_groups(backend):
    check_products(random_shapes(backend, 40, 4), ["float16"] * 3, 128)


@pytest.mark.slow
@pytest.mark.only_on("cpu", "cuda")
@pytest.mark.parametrize(
    "dtypes", ["bfloat16 float64 bfloat16", "int8 int8 int32", "complex64 float32 complex64"]
)
def test_other_element_types(backend, dtypes):
    check_products(random_shapes(backend, 40), dtypes.split(), 1)


@ka.kernel(groupsize=32)
def multiply(a: ka.Const, b: ka.Const, out):
    ka.group.matmul(a, b, out)


def product_of(a, b, dtype):
    out = np.full((len(a), b.shape[1]), 7, dtype)
    multiply(a, b, out, ndrange=32)
    return out


@pytest.mark.only_on("cpu", "python", "cuda")
def test_float16_is_summed_in_float32_and_rounded_once(backend):
    a = np.ones((1, 600), np.float16)
    a[0, 0] = 2048  # to which a float16 cannot add 1
    assert product_of(a, np.ones((600, 1), np.float16), np.float16) == np.float16(2647)


def test_float32_keeps_all_its_bits(backend):
    a = np.random.default_rng(0).random((16, 17), np.float32)
    np.testing.assert_array_equal(product_of(a, np.eye(17, dtype=np.float32), np.float32), a)


def test_a_nan_or_an_infinity_reaches_only_its_own_row_and_column(backend):
    a, b = np.ones((16, 17), np.float32), np.ones((17, 19), np.float32)
    a[15, 16], b[16, 18] = np.nan, np.inf
    expected = (a[:, :, None] * b).sum(axis=1)
    np.testing.assert_array_equal(product_of(a, b, np.float32), expected)


@pytest.mark.only_on("cpu", "debug", "cuda", "oclgrind")
def test_it_is_a_barrier_before_and_after(backend):
    @ka.kernel(groupsize=(8, 8))
    def cube(x: ka.Const, out):
        (i, j), (y, z) = ka.indices(), ka.indices(ka.Local)
        base, square, power = (
            ka.shared((8, 8), np.float32),
            ka.shared((8, 8), np.float32),
            ka.shared((8, 8), np.float32),
        )
        base[7 - y, 7 - z] = x[i - y + 7 - y, j - z + 7 - z]
        ka.group.matmul(base, base, square)
        ka.group.matmul(square, base, power)
        base[y, z] = 0
        out[i, j] = power[z, y]

    x, out = np.float32(np.random.default_rng(0).integers(-3, 4, (16, 8))), np.empty((16, 8), np.float32)
    cube(x, out, ndrange=x.shape)
    np.testing.assert_array_equal(
        out.reshape(2, 8, 8), np.linalg.matrix_power(x.reshape(2, 8, 8), 3).swapaxes(1, 2)
    )


@pytest.mark.only_on("cpu", "cuda")
@pytest.mark.slow
def test_without_fma_the_terms_are_added_in_order(backend):
    @ka.kernel(groupsize=32, fma=False)
    def in_order(a: ka.Const, b: ka.Const, out):
        ka.group.matmul(a, b, out)

    rng, out = np.random.default_rng(0), np.empty((3, 5), np.float32)
    a, b = rng.standard_normal((3, 300), np.float32), rng.standard_normal((300, 5), np.float32)
    in_order(a, b, out, ndrange=32)
    np.testing.assert_array_equal(out, np.cumsum(a[:, :, None] * b, axis=1)[:, -1])


@pytest.mark.parametrize(
    ("b", "out", "message"),
    [
        ((18, 19), (16, 19), r"cannot multiply shapes \(16, 17\) and \(18, 19\)"),
        ((17, 19), (16, 18), r"shapes \(16, 17\) and \(17, 19\) cannot write to shape \(16, 18\)"),
    ],
)
def test_shapes_that_do_not_match_are_an_error(backend, b, out, message):
    a, b, out = (np.ones(shape, np.float32) for shape in ((16, 17), b, out))
    with pytest.raises(ValueError, match=message):
        multiply(a, b, out, ndrange=32)
    assert (out == 1).all()
