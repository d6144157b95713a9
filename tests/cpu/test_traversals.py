"""The orders in which a kernel without groups visits its items, and guards that run without masks."""

import math

import numpy as np
import pytest

import numba_ka as ka


def numbers(*shape, dtype=np.float32):
    return (np.arange(math.prod(shape)) * 7 % 23).astype(dtype).reshape(shape)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_rows_that_share_their_loads(processor, dtype):
    @ka.kernel
    def product(a: ka.Const, b: ka.Const, out):
        n, i, j = ka.indices()
        total = 0
        for k in range(a.shape[2]):
            total += a[n, i, k] * b[k, j]
        out[n, i, j] += total

    for batch, rows, columns in [(1, 8, 64), (3, 37, 203), (2, 3, 70), (2, 301, 9), (1, 260, 1030)]:
        a, b = numbers(batch, rows, 35, dtype=dtype), numbers(35, columns, dtype=dtype)
        out = np.zeros((batch, rows, columns), dtype)
        product(a, b, out, ndrange=out.shape, backend="cpu")
        np.testing.assert_array_equal(out, a @ b)
    assert "Rows share their loads" in product.inspect(a, b, out, ndrange=out.shape, backend="cpu").report


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_a_transpose_without_shared_memory(processor, dtype):
    @ka.kernel
    def transpose(a: ka.Const, out):
        i, j = ka.indices()
        out[i, j] += a[j, i]

    for rows, columns in [(64, 64), (701, 333), (19, 1500)]:
        a, out = numbers(columns, rows, dtype=dtype), np.zeros((rows, columns), dtype)
        transpose(a, out, ndrange=(range(2, rows), range(5, columns - 1)), backend="cpu")
        transpose(a, out, ndrange=out.shape, backend="cpu")
        expected = a.T.copy()
        expected[2:, 5:-1] *= 2
        np.testing.assert_array_equal(out, expected)


def test_short_rows_of_arrays_that_have_the_launchs_shape_or_not(processor):
    @ka.kernel
    def weigh(a: ka.Const, weights: ka.Const, out):
        i, j, k = ka.indices()
        out[i, j, k] += a[i, j, k] * weights[k] + a[i, j, k - 1] + ka.index()

    for shape, ndrange in [((40, 50, 3), (40, 50, 3)), ((40, 50, 4), (40, 50, 3)), ((40, 50, 3), (39, 7, 3))]:
        a, weights, out = numbers(*shape), numbers(shape[2]), np.zeros(ndrange, np.float32)
        weigh(a, weights, out, ndrange=ndrange, backend="cpu")
        expected = (a * weights + np.roll(a, 1, axis=2))[tuple(map(slice, ndrange))]
        np.testing.assert_array_equal(out, expected + np.arange(out.size).reshape(ndrange))
    assert "contiguous store\n" in weigh.inspect(a, weights, out, ndrange=ndrange, backend="cpu").report


def test_guards_that_most_vectors_pass_or_fail_as_one(processor):
    def smooth(x, first, last, out, i):
        if i < first or i >= last:
            out[i] = -1
            return
        total = 0
        for k in range(-70, 71, 35):
            j = i + k
            if 0 <= j < x.size:
                total += x[j]
            elif j < 0:
                continue
            else:
                total -= x[-1]
                break
            total *= 2
        out[i] = total

    helper = ka.function(smooth)

    @ka.kernel
    def kernel(x: ka.Const, first, last, out):
        helper(x, first, last, out, ka.index())

    x = numbers(900, dtype=np.int64)
    for first, last in [(0, 1100), (130, 1001), (500, 200)]:
        actual, expected = np.zeros((2, 1100), np.int64)
        kernel(x, first, last, actual, ndrange=1100, backend="cpu")
        for i in range(1100):
            smooth(x, first, last, expected, i)
        np.testing.assert_array_equal(actual, expected)
