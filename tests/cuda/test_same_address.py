"""Atomics that a warp joins, through CUDA and OpenCL."""

import numpy as np
import pytest

import numba_ka as ka

pytestmark = pytest.mark.only_on("cuda", "opencl-gpu")
COUNT, LENGTH = 20_011, 9000


def keys_of_each_kind(random):
    rising = np.sort(random.integers(0, LENGTH, COUNT) // random.choice([1, 5, 90], COUNT))
    few = np.arange(COUNT) // 64 + random.integers(0, 4, COUNT)
    return rising, rising[::-1].copy(), few, random.integers(-LENGTH, LENGTH, COUNT), np.zeros(COUNT, int)


@pytest.mark.parametrize(
    ("update", "ufunc", "dtype"),
    [
        *((ka.atomic.add, np.add, dtype) for dtype in ("i4", "i8", "f4", "f8", "c8")),
        *((ka.atomic.min, np.fmin, dtype) for dtype in ("i4", "u8", "f4")),
        *((ka.atomic.max, np.fmax, dtype) for dtype in ("u4", "i8", "f8")),
        *[(ka.atomic.or_, np.bitwise_or, "i8"), (ka.atomic.xor, np.bitwise_xor, "u4")],
    ],
)
def test_updates_in_a_loop_that_lanes_leave_apart(backend, update, ufunc, dtype):
    @ka.kernel
    def scatter(keys: ka.Const, values: ka.Const, rounds: ka.Const, out, ones):
        i = ka.index()
        for k in range(rounds[i]):
            update(out, (keys[i], 0), values[i, k])
            update(out, (keys[i], 1), values[i, 2 - k])
            update(ones, keys[i], 3)

    random = np.random.default_rng(1)
    most = 50 if np.dtype(dtype).kind in "fc" else 2**40  # so that sums of floats are exact
    values, rounds = random.integers(-most, most, (COUNT, 3)).astype(dtype), random.integers(0, 4, COUNT)
    if ufunc is not np.add and values.dtype.kind == "f":
        values[::3] = np.nan
    items, k = np.nonzero(np.arange(3) < rounds[:, None])
    for keys in keys_of_each_kind(random):
        out, ones = (random.integers(0, 9, shape).astype(dtype) for shape in [(LENGTH, 2), LENGTH])
        expected, expected_ones = out.copy(), ones.copy()
        ufunc.at(expected, keys[items], np.stack([values[items, k], values[items, 2 - k]], axis=1))
        ufunc.at(expected_ones, keys[items], ones.dtype.type(3))
        scatter(keys, values, rounds, out, ones, ndrange=COUNT)
        np.testing.assert_array_equal(out, expected)
        np.testing.assert_array_equal(ones, expected_ones)


@ka.kernel
def sums_of_groups(keys: ka.Const, out, total):
    y, x = ka.indices()
    sums, own = ka.shared(4, np.float32), ka.index(ka.Local)
    if own < 4:
        sums[own] = 0
    ka.synchronize()
    if keys[y, x] < 4:
        ka.atomic.add(sums, keys[y, x], np.float32(x))
        ka.atomic.add(total, 0, np.float32(y))
    ka.synchronize()
    if own < 4:
        out[ka.index(ka.Group), own] = sums[own]


@pytest.mark.parametrize("groupsize", [(3, 5), (7, 9), (2, 64)])
def test_shared_memory_and_one_element_in_groups_of_any_shape(backend, groupsize):
    shape = 6 * groupsize[0], groupsize[1]
    keys, (y, x) = np.random.default_rng(1).integers(0, 6, shape), np.indices(shape)
    out, total = np.empty((6, 4), np.float32), np.zeros(1, np.float32)
    sums_of_groups(keys, out, total, ndrange=shape, groupsize=groupsize)
    expected = np.zeros((6, 6))
    np.add.at(expected, (y // groupsize[0], keys), x)
    np.testing.assert_array_equal(out, expected[:, :4])
    assert total[0] == y[keys < 4].sum()


@ka.kernel
def bounds(points: ka.Const, least, most):
    i = ka.index()
    for c in range(3):
        ka.atomic.min(least, c, points[i, c])
        ka.atomic.max(most, c, points[i, c])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_blocks_own_extremes_leave_out_nan(backend, dtype):
    points = np.random.default_rng(1).standard_normal((COUNT, 3)).astype(dtype)
    points[::2, 0] = points[:, 1] = np.nan
    least, most = np.array([[0, 5, -99], [0, 5, np.nan]], dtype)
    bounds(points, least, most, ndrange=COUNT)
    np.testing.assert_array_equal(
        [least, most], [[np.nanmin(points[:, 0]), 5, -99], [np.nanmax(points[:, 0]), 5, np.nan]]
    )
