"""Shapes, strides, dtypes and special values against NumPy, on one back end of each kind."""

import math
import operator
import tracemalloc

import numpy as np
import pytest

import numba_ka as ka
from numba_ka import algorithms
from numba_ka.algorithms import sort_cpu

from .support import assert_same, compose, composed, invertible_maps, numbers

pytestmark = [pytest.mark.only_on("cpu", "cuda", "opencl-gpu"), pytest.mark.usefixtures("backend")]

EXTENTS = (0, 1, 2, 3, 7, 9, 33, 70, 300, 2100, 40_000)


def random_views(make, count):
    """Arrays of ranks 0 to 4, with axes transposed, stepped, reversed and broadcast."""
    random = np.random.default_rng(count)
    while count:
        shape = tuple(map(int, random.choice(EXTENTS, random.integers(5))))
        if math.prod(max(extent, 1) for extent in shape) > 100_000:
            continue
        x, count = make(shape), count - 1
        if shape and count % 3:
            x = x[tuple(slice(None, None, step) for step in random.choice([1, 1, 2, -1], len(shape)))]
        if count % 7 == 0:
            x = np.broadcast_to(x[..., None], (*x.shape, 3))
        yield (x.transpose(random.permutation(x.ndim)) if count % 2 else x), random


def some_axis(x, random):
    return int(random.integers(-x.ndim, x.ndim)) if x.ndim and random.random() < 0.8 else None


@pytest.mark.slow
def test_sums_over_any_axes():
    for x, random in random_views(lambda shape: numbers(shape, np.float32), 300):
        several = tuple(map(int, random.permutation(x.ndim)[: random.integers(x.ndim + 1)]))
        for axis in (some_axis(x, random), several):
            assert_same(algorithms.sum(x, axis), x.sum(axis))


def test_reduce_keeps_c_order_and_uses_init_once():
    x = invertible_maps((40, 6, 300)).transpose(1, 0, 2)[:, ::-1]
    for axes in [(0, 1, 2), (0,), (2,), (0, 2)]:
        kept = [axis for axis in range(3) if axis not in axes]
        lines = x.transpose(*kept, *axes).reshape(*(x.shape[axis] for axis in kept), -1)
        assert_same(
            algorithms.reduce(compose, x, 777, axes[::-1]), compose(777, composed(lines, -1)[..., -1])
        )


@pytest.mark.slow
def test_cumsum_along_any_axis():
    for x, random in random_views(lambda shape: numbers(shape, np.float32), 150):
        axis = some_axis(x, random)
        assert_same(algorithms.cumsum(x, axis), np.cumsum(x, axis))


def test_sorts_along_any_axis():
    for x, random in random_views(lambda shape: numbers(shape, np.float32, special=True), 60):
        axis = some_axis(x, random)
        assert_same(algorithms.sort(x, axis), np.sort(x, axis))
        assert_same(algorithms.argsort(x, axis), np.argsort(x, axis, kind="stable"))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *(("sum", dtype) for dtype in ("bool", "uint8", "int32", "complex64")),
        *(("min", dtype) for dtype in ("int8", "float32", "complex128")),
        *(("max", dtype) for dtype in ("bool", "uint64", "float16")),
        *(("cumsum", dtype) for dtype in ("int8", "complex128")),
        ("any", "float32"),
        ("all", "uint8"),
    ],
)
def test_dtypes_of_reductions_and_scans(name, dtype):
    x = numbers((40, 100), dtype)
    if x.dtype.kind in "fc":
        x[3], x[5, 7], x[6, 99], x[7, :2] = 0, np.nan, np.inf, (np.inf, -np.inf)
    with np.errstate(invalid="ignore"):
        assert_same(getattr(algorithms, name)(x, axis=1), getattr(np, name)(x, axis=1))


def test_a_0d_array_has_axis_0():
    assert_same(algorithms.sum(np.float32(2.5), axis=0), np.float32(2.5))


def test_float16_sums_round_once():
    assert_same(algorithms.sum(np.ones(5001, np.float16)), np.float16(5001))


@pytest.mark.parametrize("values", ["tenths", "random"])
def test_float_sums_are_accurate_and_repeatable(backend, values):
    size = 2**22 + 3
    x = (
        np.full(size, 0.1, np.float32)
        if values == "tenths"
        else np.random.default_rng(0).random(size, np.float32)
    )
    exact, total = x.sum(dtype=np.float64), algorithms.sum(x)
    roundings = 2 if ka.backend(backend).capabilities.float64 else 4
    assert abs(total - exact) <= max(abs(x.sum() - exact), roundings * np.spacing(total))
    assert all(algorithms.sum(x) == total for _ in range(5))
    exact = x.cumsum(dtype=np.float64)
    assert abs(algorithms.cumsum(x) - exact).max() <= abs(x.cumsum() - exact).max()


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "float16", "int32", "uint64", "complex64"])
def test_dtypes_of_sorts(dtype):
    x = numbers(3001, dtype, special=True)
    assert_same(algorithms.sort(x), np.sort(x))
    assert_same(algorithms.argsort(x), np.argsort(x, kind="stable"))


def test_long_sorts_of_awkward_distributions():
    random, size = np.random.default_rng(0), 2 * sort_cpu.LONG_ROW + 77
    cases = [
        random.standard_normal(size),
        random.standard_cauchy((2, size)) ** 9,
        np.full(size, 3.0),
        -np.arange(size, dtype=float),
        np.append(1 + random.integers(0, 999, size) * 2.0**-52, [-np.inf, np.nan]),
        (numbers(size, np.uint64) & np.uint64(0x8010_0200_4008_0101)).view(float),  # runs within runs
        numbers(size, np.uint64).view(float),
    ]
    for x in cases:
        result = algorithms.sort(x)
        assert_same(result, np.sort(x))
        np.testing.assert_array_equal(np.sort(result.view(np.uint64)), np.sort(x.view(np.uint64)))
        assert_same(algorithms.argsort(x), np.argsort(x, kind="stable"))


def test_map_broadcasts_any_views():
    for x, _ in random_views(lambda shape: numbers(shape, np.float32), 14):
        y = numbers(x.shape[-1:], np.float32)
        assert_same(algorithms.map(operator.sub, x, y), x - y)


@pytest.mark.parametrize(
    ("f", "dtypes", "like"),
    [
        (lambda a, b: a * b, ("int8", "uint8"), None),
        (lambda a, b: a / 3 < b, ("float16", "int32"), None),
        (lambda a, b: a + b, ("float32", "int32"), None),
        (lambda a: a if a > 0 else 0, ("float16",), lambda a: np.where(a > 0, a, 0)),
        (lambda a: math.sqrt(a * a), ("float32",), abs),
    ],
)
def test_dtypes_of_maps(f, dtypes, like):
    arrays = [numbers(100, dtype, seed=seed) for seed, dtype in enumerate(dtypes)]
    assert_same(algorithms.map(f, *arrays), (like or f)(*arrays))


def test_a_python_int_widens_a_map_only_if_it_must():
    x = np.uint8([100, 2])
    assert_same(algorithms.map(np.add, x, 3), x + 3)
    assert_same(algorithms.map(np.add, x, 300), x + np.int64(300))


def test_map_follows_a_rebound_variable():
    def scaled(a):
        return a * factor

    x = np.arange(5)
    for factor in (2, 0.5):
        assert_same(algorithms.map(scaled, x), factor * x)
        assert_same(algorithms.mapreduce(scaled, np.add, x, 0), (factor * x).sum())


def test_map_into_an_input_or_an_overlapping_view():
    x = np.arange(5000, dtype=np.float32)
    expected = x - 1
    expected[1:] -= x[:-1] - 1
    assert algorithms.map(operator.sub, x, np.ones_like(x), out=x) is x
    algorithms.map(operator.sub, x[1:], x[:-1], out=x[1:])
    assert_same(x, expected)


def test_mapreduce_broadcasts_a_tuple():
    a, b = numbers((50, 1, 40), np.float32), numbers((30, 40), np.float32)
    actual = algorithms.mapreduce(lambda p, q, w: w * (p - q) ** 2, operator.add, (a, b, 0.5), 1, axis=-1)
    assert_same(actual, 1 + (0.5 * (a - b) ** 2).sum(axis=-1))


def test_dtypes_with_an_operator_and_init():
    x = numbers(100, np.int8)
    assert_same(algorithms.reduce(lambda a, b: a + b, x, 5), x.sum() + 5)
    assert_same(algorithms.reduce(max, x, 0), x.max())
    assert_same(algorithms.reduce(min, x, np.inf), np.float64(x.min()))
    assert_same(algorithms.mapreduce(lambda v: v > 0, operator.add, x, 0), (x > 0).sum())


def test_empty_inputs():
    x = np.empty((3, 0), np.float32)
    for name, axis in [("sum", 1), ("sum", None), ("all", 1), ("min", 0), ("cumsum", None), ("argsort", 1)]:
        assert_same(getattr(algorithms, name)(x, axis), getattr(np, name)(x, axis))
    assert_same(algorithms.reduce(max, x, 4, axis=1), np.full(3, 4, np.float32))
    assert_same(algorithms.searchsorted(x[0], [1.0, 2.0]), np.array([0, 0]))
    assert_same(algorithms.histogram(x, 3)[1], np.histogram(x, 3)[1])


@pytest.mark.parametrize(
    ("table", "values", "side"),
    [("float32", "float32", "left"), ("int8", "float64", "right"), ("complex64", "complex64", "right")],
)
def test_searchsorted(table, values, side):
    values = numbers((9, 50), values, special=True, seed=1)
    for size in (1, 2, 3, 64, 999):
        entries = np.sort(numbers(size, table, special=True))
        assert_same(algorithms.searchsorted(entries, values, side), np.searchsorted(entries, values, side))
    assert_same(
        algorithms.searchsorted(entries, values[0, 0], side), np.searchsorted(entries, values[0, 0], side)
    )


def test_histograms():
    on_edges = np.linspace(-0.7, 1.3, 2001, dtype=np.float32)
    x = np.concatenate([on_edges, np.nextafter(on_edges, -9), np.nextafter(on_edges, 9)])
    cases = [(x, 200, (-0.7, 1.3)), (x, 1, (0, 0)), (x, 5000, None), (x, [-np.inf, 0, 0, 0.25, 1], None)]
    cases += [(numbers((90, 70), np.int8)[::2, 1:].T, 7, (-100.5, 127))]
    for arguments in cases:
        for actual, expected in zip(algorithms.histogram(*arguments), np.histogram(*arguments), strict=True):
            assert_same(actual, expected)


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize(
    ("call", "most"),
    [
        (algorithms.sort, 1.25),
        (algorithms.argsort, 2.25),
        (algorithms.cumsum, 0.01),
        (lambda x: algorithms.map(lambda a: 2 * a + 1, x), 0.01),
        (lambda x: algorithms.mapreduce(abs, operator.add, x, 0), 0.01),
    ],
)
def test_scratch_as_a_multiple_of_the_input(call, most):
    x = numbers(2**21, np.float32)
    result = call(x)
    tracemalloc.start()
    try:
        call(x)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak - result.nbytes <= most * x.nbytes


FACTORS = [2.0]
X = np.ones((2, 3), np.float32)


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: algorithms.sum(X, 2), np.exceptions.AxisError, "out of bounds"),
        (lambda: algorithms.sum(X, (0, -2)), ValueError, "repeated"),
        (lambda: algorithms.sum(X, [0]), TypeError, "tuple of integers"),
        (lambda: algorithms.sum(np.ma.masked_less(X, 0)), TypeError, "mask"),
        (lambda: algorithms.sort(np.array(["a"])), TypeError, "astype"),
        (lambda: algorithms.sort(np.zeros(2, "i4,f4")), TypeError, "field"),
        (lambda: algorithms.min(X[:0]), ValueError, "zero-size"),
        (lambda: algorithms.reduce(X, max, 0), TypeError, "astype"),
        (lambda: algorithms.scan(np.subtract, X), ValueError, "associative"),
        (lambda: algorithms.reduce(max, X, X), TypeError, "init"),
        (lambda: algorithms.map(3, X), TypeError, "function"),
        (lambda: algorithms.map(abs), TypeError, "at least one"),
        (lambda: algorithms.map(max, X, X.T), ValueError, "broadcast"),
        (lambda: algorithms.map(abs, X, out=X[0].copy()), ValueError, "shape"),
        (lambda: algorithms.map(abs, X, out=np.ones((2, 3), int)), TypeError, "int64"),
        (lambda: algorithms.map(abs, X, out=np.broadcast_to(X, X.shape)), ValueError, "read-only"),
        (lambda: algorithms.map(lambda a: (a, a), X), ka.CompileError, "one number"),
        (lambda: algorithms.map(lambda a: a * FACTORS[0], X), ka.CompileError, "test_like_numpy.py"),
        (lambda: algorithms.searchsorted(X, 1), ValueError, "1-d"),
        (lambda: algorithms.searchsorted(X[0], 1, "up"), ValueError, "side"),
        (lambda: algorithms.histogram(X, 0, (0, 1)), ValueError, "positive"),
        (lambda: algorithms.histogram(X, 3, (0, np.inf)), ValueError, "finite"),
        (lambda: algorithms.histogram(X, "auto"), TypeError, "edges"),
    ],
)
def test_misuse_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
