"""Products on a real card, which also runs the code for older ones. Small integers keep them exact."""

import itertools

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.element_types import ELEMENT_TYPES
from numba_ka.lowering.library import matmul
from tests.cuda.matmul.kernels import chained, grid, tiled

# The inputs' type, that of `out`, and fastmath.
TYPES = [
    ("float16", "float16", False),
    ("bfloat16", "float32", False),
    ("int8", "int32", False),
    ("float32", "float32", True),
    ("float32", "float32", False),
    ("float64", "float64", False),
]


@pytest.fixture(params=[75, 80, 90])
def card(request, gpu, monkeypatch):
    if gpu.compute_capability < divmod(request.param, 10):
        pytest.skip("the card is older")
    monkeypatch.setattr(gpu, "compute_capability", divmod(request.param, 10))
    return gpu


def integers(shape, name, order="C", most=2):
    numbers = np.random.default_rng(shape).integers(-most, most + 1, shape)
    return numbers.astype(ELEMENT_TYPES[name].dtype, order)


def check(kernel, a, b, out, tile, accumulate, backend):
    expected = a.astype("f8") @ b.astype("f8") + accumulate * out.astype("f8")
    kernel(a, b, out, *tile[:2], accumulate, **grid(out, *tile), backend=backend)
    np.testing.assert_array_equal(out.astype("f8"), expected)


@pytest.mark.parametrize("orders", ["CCC", "CFC", "FCC", "FFC", "CCF"])
@pytest.mark.parametrize(("name", "result", "fastmath"), TYPES)
def test_whole_ragged_and_unaligned_tiles(card, name, result, fastmath, orders):
    kernel = tiled(fastmath=fastmath)
    for (m, n, k), accumulate in itertools.product(
        [(256, 512, 448), (144, 272, 80), (131, 259, 203)], (0, 1)
    ):
        shapes, names = [(m, k), (k, n), (m, n)], [name, name, result]
        check(kernel, *map(integers, shapes, names, orders), (128, 256, 256), accumulate, card)


@pytest.mark.parametrize(
    "tile", [(16, 16, 32), (40, 24, 100), (64, 64, 128), (300, 300, 128), (128, 128, 1024)]
)
@pytest.mark.parametrize(("name", "result", "fastmath"), TYPES)
def test_any_group_and_rows_that_end_within_a_chunk(card, name, result, fastmath, tile):
    a, b = integers((150, 208), name)[:, :203], integers((203, 144), name)[:, :141]
    check(tiled(fastmath=fastmath), a, b, integers((150, 141), result), tile, False, card)


@pytest.mark.parametrize(("name", "result", "fastmath"), TYPES)
def test_any_strides_and_an_empty_inner_axis(card, name, result, fastmath):
    kernel, out = tiled(fastmath=fastmath), integers((140, 300), result)[::2, ::-3]
    a, b = integers((70, 180), name)[::-1, ::2], np.broadcast_to(integers((100,), name), (90, 100))
    check(kernel, a, b, out, (64, 64, 128), True, card)
    check(kernel, a[:, :0], b[:0], out, (64, 64, 128), False, card)


@pytest.mark.parametrize(("name", "result", "fastmath"), TYPES)
def test_products_in_shared_memory(card, name, result, fastmath):
    kernel, total = (
        chained(fastmath=fastmath),
        {"int8": np.int32, "float64": np.float64}.get(name, np.float32),
    )
    for rows, columns in [(64, 64), (50, 37)]:
        a, b = integers((rows, 96), name, most=1), integers((96, columns), name, most=1)
        out, first = np.zeros((rows, rows), total), a.astype("f8") @ b.astype("f8")
        kernel(a, b, out, total, ndrange=128, groupsize=128, backend=card)
        np.testing.assert_array_equal(out, first @ first.T + a.astype("f8") @ a.astype("f8").T)


@pytest.mark.parametrize("name", ["float16", "float32"])
def test_without_fma_the_bits_are_those_of_a_plain_loop(gpu, name):
    a, b = (np.random.default_rng(n).standard_normal((100, 100)).astype(name) for n in (0, 1))
    out, expected = np.zeros((2, 100, 100), np.float32)
    for step in range(100):
        expected += np.outer(np.float32(a[:, step]), np.float32(b[step]))
    tiled(fma=False)(a, b, out, 64, 64, False, **grid(out, 64, 64, 128), backend=gpu)
    np.testing.assert_array_equal(out, expected)


def test_float32_keeps_all_its_bits(gpu):
    a = np.random.default_rng(0).standard_normal((200, 200), np.float32)
    np.testing.assert_array_equal(ka.algorithms.matmul(a, np.eye(200, dtype=np.float32), backend=gpu), a)


@pytest.mark.parametrize("shape", [(1, 1300, 2570), (3, 700, 650), (50, 100, 70), (200, 20, 40)])
@pytest.mark.parametrize("name", ["float16", "int8", "float32", "float64"])
def test_each_tiling_of_the_algorithm(gpu, name, shape):
    batch, m, n = shape
    a, b = integers((batch, m, 80), name, most=1), integers((batch, 80, n), name, most=1)
    np.testing.assert_array_equal(ka.algorithms.matmul(a, b, backend=gpu), a.astype("f4") @ b.astype("f4"))


def test_staging_counts_towards_the_limit(gpu):
    @ka.kernel(groupsize=128)
    def multiply(a, out, size: ka.Static):
        own = ka.shared(size, np.int8)
        own[ka.index()] = 1
        ka.group.matmul(a, a, out)
        out[0, 0] = own[a[0, 0]]

    a, out = np.zeros((2, 64, 64), np.int8)
    with pytest.raises(ka.LaunchError, match=r"with its collectives it needs .* bytes of shared memory"):
        multiply(a, out, gpu.limits.shared_bytes - 1024, ndrange=128, backend=gpu)


@pytest.mark.parametrize("name", ["float16", "float64"])
def test_groups_that_add_to_one_result_as_derivatives_do(card, name, monkeypatch):
    types_of = matmul._types_of
    monkeypatch.setattr(matmul, "_types_of", lambda *views: types_of(*views)._replace(atomic=True))

    @ka.kernel(groupsize=128)
    def multiply(a: ka.Const, b: ka.Const, out):
        first = 64 * ka.index(ka.Group)
        ka.group.matmul(a[:, first : first + 64], b[first : first + 64], out, accumulate=True)

    a, b = integers((70, 640), name), integers((640, 90), name)
    out = np.ones((70, 90), np.result_type(name, np.float32))
    multiply(a, b, out, ndrange=1280, backend=card)
    np.testing.assert_array_equal(out, 1 + a.astype("f8") @ b.astype("f8"))


def test_views_that_may_be_in_either_memory(card):
    @ka.kernel(groupsize=128)
    def cube(a, first, second, in_shared):
        square = ka.shared((64, 64), np.float16) if in_shared else first
        ka.group.matmul(a, a, square)
        ka.group.matmul(square, a, second)

    a = integers((64, 64), "float16", most=1)
    for in_shared in (False, True):
        first, second = np.zeros((2, 64, 64), np.float16)
        cube(a, first, second, in_shared, ndrange=128, backend=card)
        np.testing.assert_array_equal(second, np.linalg.matrix_power(a.astype("f8"), 3))
        assert first.any() != in_shared
