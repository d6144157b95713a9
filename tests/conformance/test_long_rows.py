"""An item fills a long row of its own. A target may hold such stores back, and write them together."""

import numpy as np
import pytest

import numba_ka as ka


def check_items(kernel, item, arrays, count, backend):
    """`item` is the kernel's body in Python."""
    expected = [array.copy() for array in arrays]
    for i in range(count):
        item(i, *expected)
    kernel(*arrays, ndrange=count, backend=backend)
    for own, wanted in zip(arrays, expected, strict=True):
        np.testing.assert_array_equal(own, wanted)


def record(i, ends, history, triples):
    for k in range(1, history.shape[1]):
        history[i, k] = (i + 3 * k) % 101
        if k == ends[i]:
            break
    for k in range(triples.shape[1]):
        total = 0
        for j in range(k % 3):
            total += j + i
        triples[i, k, 0] = total % 50
        triples[i, k, 1] = k
        if k == ends[i] + 5:
            return
        triples[i, k, 2] = i % 7


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float16, np.float32, np.int64])
def test_rows_of_any_alignment_whose_loops_end_anywhere(backend, dtype):
    @ka.kernel
    def kernel(ends: ka.Const, history, triples):
        record(ka.index(), ends, history, triples)

    ends = np.random.default_rng(0).integers(0, 130, 70)
    for length in 101, 96:
        found = [np.full((70, length, *more), 111, dtype) for more in ((), (3,))]
        check_items(kernel, record, [ends, *found], 69, backend)


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_running_sums_along_whole_rows(backend, dtype):
    @ka.kernel
    def kernel(x: ka.Const, out):
        i, total = ka.index(), 0
        for k in range(x.shape[1]):
            total += x[i, k]
            out[i, k] = total

    for length in 67, 80, 128:
        x = np.random.default_rng(0).integers(-1, 2, (45, length)).astype(dtype)
        kernel(x, out := np.zeros_like(x), ndrange=45, backend=backend)
        np.testing.assert_array_equal(out, x.cumsum(1))


def sweeps(i, starts, rows, flat):
    for k in range(2, rows.shape[1]):
        rows[i, k] = (rows[i, k] + rows[i, k - 1] + 2 * rows[i, k - 2]) % 23
    for k in range(rows.shape[1] - 2, -1, -1):
        rows[i, k] = (rows[i, k] + 3 * rows[i, k + 1]) % 29
    for k in range(starts[i], starts[i + 1]):
        flat[k] = i + k % 9


@pytest.mark.parametrize("dtype", [np.int32, np.uint8, np.int16, np.float64])
def test_recurrences_in_both_directions_and_ragged_rows(backend, dtype):
    @ka.kernel
    def kernel(starts: ka.Const, rows, flat):
        sweeps(ka.index(), starts, rows, flat)

    rng = np.random.default_rng(0)
    starts = np.cumsum(rng.integers(0, 90, 41)) - 150
    for length in 83, 96:
        found = [rng.integers(0, 20, (40, length)).astype(dtype), np.zeros(starts[-1] + 160, dtype)]
        check_items(kernel, sweeps, [starts, *found], 40, backend)


@pytest.mark.parametrize(
    ("fields", "dtype"), [(21, np.uint8), (19, np.bool_), (9, np.int16), (24, np.float16), (13, np.float32)]
)
def test_short_rows_of_narrow_elements(backend, fields, dtype):
    @ka.kernel
    def kernel(keys: ka.Const, out):
        i = ka.index()
        for k in range(fields):
            out[i, k] = (keys[i] + k) % 7

    keys, out = np.random.default_rng(0).integers(0, 99, 1500, np.int32), np.ones((1500, fields), dtype)
    kernel(keys, out, ndrange=1499, backend=backend)
    expected = ((keys[:, None] + np.arange(fields)) % 7).astype(dtype)
    np.testing.assert_array_equal(out, np.r_[expected[:-1], np.ones((1, fields), dtype)])


def smooth(i, x, points, out, lengths):
    level = 0
    for k in range(1, x.shape[1] - 1):
        level = (level + x[i, k - 1] + 2 * x[i, k + 1]) % 61
        out[i, k] = level
    for k in range(points.shape[1] - 2, -1, -1):
        for c in range(3):
            points[i, k, c] = (points[i, k, c] + points[i, k + 1, 2 - c]) % 47
    lengths[i] = level + out[i, 5] + points[i, 0, 1]


@pytest.mark.parametrize("dtypes", ["ii", "Bf", "dq"])
def test_windows_along_rows_in_whole_and_partial_subgroups(backend, dtypes):
    @ka.kernel
    def kernel(x: ka.Const, points, out, lengths):
        smooth(ka.index(), x, points, out, lengths)

    rng, (given, made) = np.random.default_rng(0), dtypes
    for length in 67, 98:
        x, points = rng.integers(0, 50, (76, length)), rng.integers(0, 50, (76, length, 3))
        found = [x.astype(given), points.astype(made), np.ones(x.shape, made), np.ones(76, made)]
        check_items(kernel, smooth, found, 75, backend)


def pick(i, x, lists, counts):
    count = 0
    for k in range(x.shape[1]):
        if x[i, k] < i:
            lists[i, count] = k
            if x[i, k] != 7:
                count += 1
        elif x[i, k] == 69:
            count += 1
    counts[i] = count


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float64])
def test_appends_with_gaps_and_repeats(backend, dtype):
    @ka.kernel
    def kernel(x: ka.Const, lists, counts):
        pick(ka.index(), x, lists, counts)

    x = np.random.default_rng(0).integers(0, 70, (70, 150), np.int32)
    found = [np.full((70, 151), 200, dtype), np.zeros(70, np.int32)]
    check_items(kernel, pick, [x, *found], 70, backend)
