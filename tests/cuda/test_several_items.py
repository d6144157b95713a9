"""Kernels whose threads take several items or bytes at a time, through CUDA and OpenCL."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import numba_ka as ka

pytestmark = pytest.mark.only_on("cuda", "opencl-gpu")


@ka.kernel
def count_below(x: ka.Const, limits: ka.Const, count, out):
    i = ka.index()
    if i < 3:
        return
    total = 0
    for j in range(count):
        total += x[i] < limits[j] * limits[j] - limits[j + 1]
    out[i] += total


@pytest.mark.parametrize("items", [5, 2**18 - 1, 2**18, 2**18 + 127, 700_001])
def test_jammed_items_each_run_once(backend, items):
    random = np.random.default_rng(1)
    x, limits = random.integers(0, 999, items), random.integers(0, 40, 99)
    for count in 0, 1, 70:
        out = np.ones(items + 999, np.int64)
        count_below(x, limits, count, out, ndrange=items)
        expected = np.ones_like(out)
        below = (x[:, None] < limits[:count] ** 2 - limits[1 : count + 1]).sum(axis=1)
        expected[3:items] += below[3:]
        np.testing.assert_array_equal(out, expected)


@ka.kernel
def shortest(a: ka.Const, b: ka.Const, rows: ka.Const, out):
    plane, y, x = ka.indices()
    row, best = rows[y], np.int32(999)
    for k in range(b.shape[1]):
        best = min(best, a[row, k] + b[plane, k, x])
    out[plane, y, x] += best


@pytest.mark.parametrize("shape", [(1, 7, 9), (2, 2051, 131), (1200, 3, 150), (1, 200_001, 3)])
def test_jammed_rows_with_a_negative_index_among_them(backend, shape):
    random, (planes, h, w) = np.random.default_rng(1), shape
    a, b = random.integers(0, 99, (h, 67), np.int32), random.integers(0, 99, (planes, 67, w), np.int32)
    rows, out = random.integers(-1 - h // 50, h, h), np.ones(shape, np.int32)
    shortest(a, b, rows, out, ndrange=shape)
    expected = np.minimum.reduce([a[rows, k, None] + b[:, None, k] for k in range(67)])
    np.testing.assert_array_equal(out, 1 + expected)


@ka.kernel
def correlate(image: ka.Const, weights: ka.Const, out):
    y, x = ka.indices()
    (h, w), total = image.shape, 0.0
    for dy in range(-4, 5):
        for dx in range(-4, 5):
            total += weights[dy + 4, dx + 4] * image[min(max(y + dy, 0), h - 1), min(max(x + dx, 0), w - 1)]
    out[y, x] = total


def test_a_long_stencil(backend):
    random = np.random.default_rng(1)
    image, weights = (random.integers(-9, 9, shape).astype(np.float32) for shape in [(103, 211), (9, 9)])
    correlate(image, weights, out := np.empty_like(image), ndrange=image.shape)
    windows = sliding_window_view(np.pad(image, 4, "edge"), (9, 9))
    np.testing.assert_array_equal(out, (windows * weights).sum(axis=(2, 3)))


@ka.kernel
def byte_sums(a: ka.Const, b: ka.Const, out):
    i = ka.index()
    products = distances = squares = weighted = 0
    for k in range(18):
        products += a[i, k] * b[i, k]
        distances += abs(a[i, k] - b[i, k])
        squares += (a[i, k] - b[i, k]) ** 2
        weighted += a[i, k] * (k * 25 - 130)
    out[i] = products, distances, squares, weighted


@pytest.mark.parametrize("dtypes", [("u1", "u1"), ("i1", "i1"), ("u1", "i1")])
def test_sums_of_bytes(backend, dtypes):
    a, b = (np.random.default_rng(n).integers(0, 256, (2000, 20)).astype(t) for n, t in enumerate(dtypes))
    byte_sums(a, b, out := np.empty((2000, 4), np.int64), ndrange=2000)
    x, y = a[:, :18].astype(int), b[:, :18].astype(int)
    terms = x * y, abs(x - y), (x - y) ** 2, x * (np.arange(18) * 25 - 130)
    np.testing.assert_array_equal(out, np.sum(terms, axis=2).T)


@ka.kernel
def align(reads: ka.Const, reference: ka.Const, out, match, miss, gap):
    i = ka.index()
    row, best = ka.private(9, np.int32), 0
    row[:] = 0
    for letter in reference:
        diagonal = 0
        for k in range(8):
            score = max(
                0, diagonal + (match if reads[i, k] == letter else miss), row[k] - gap, row[k + 1] - gap
            )
            diagonal, row[k + 1], best = row[k + 1], score, max(best, score)
    out[i] = best


@pytest.mark.parametrize("scores", [(2, -1, 1), (256, -256, 256), (257, -1, 3), (2**30, -(2**40), 2**20)])
def test_scores_of_any_size(backend, scores):
    reads, reference = (np.random.default_rng(1).integers(0, 4, shape, np.uint8) for shape in [(1001, 8), 70])
    found, expected = np.empty((2, 1001), np.int64)
    align(reads, reference, found, *scores, ndrange=1001)
    row, (match, miss, gap), expected[:] = np.zeros((9, 1001), np.int64), scores, 0
    for letter in reference:
        diagonal = 0
        for k in range(8):
            paired = diagonal + np.where(reads[:, k] == letter, match, miss)
            score = np.max([0 * paired, paired, row[k] - gap, row[k + 1] - gap], axis=0)
            diagonal, row[k + 1], expected = (
                row[k + 1].copy(),
                score.astype(np.int32),
                np.maximum(expected, score),
            )
    np.testing.assert_array_equal(found, expected)


def test_jammed_items_of_a_launch_whose_first_axis_is_contiguous(backend):
    @ka.kernel
    def kernel(limits: ka.Const, out):
        x, y = ka.indices()
        total = 0
        for j in range(limits.size - 1):
            total += x + 3 * y < limits[j] * limits[j] - limits[j + 1]
        out[y, x] += total

    limits, out = np.random.default_rng(1).integers(0, 50, 99), np.ones((333, 1001), np.int64)
    kernel(limits, out, ndrange=(1001, 333))
    y, x = np.indices(out.shape)
    np.testing.assert_array_equal(out, 1 + sum(x + 3 * y < n for n in limits[:-1] ** 2 - limits[1:]))
