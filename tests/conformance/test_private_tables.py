"""Private arrays that each item indexes in its own way. A target may keep them in shared memory."""

import numpy as np
import pytest

import numba_ka as ka


@pytest.mark.parametrize(
    ("bins", "dtype", "groupsize"),
    [(37, np.uint8, None), (50, np.int16, (3, 7)), (256, np.int32, None), (21, np.float64, (2, 32))],
)
def test_a_histogram_for_each_item(backend, bins, dtype, groupsize):
    @ka.kernel
    def kernel(keys: ka.Const, out):
        y, x = ka.indices()
        if keys[0, y, x] == 3:
            return
        counts = ka.private(bins, dtype)
        counts[:] = 0
        for key in keys[:, y, x]:
            counts[key] += 1
        for k in range(bins):
            out[k, y, x] = counts[k]

    keys = np.random.default_rng(0).integers(0, bins, (70, 5, 37), np.uint8)
    out = np.zeros((bins, 5, 37), dtype)
    kernel(keys, out, ndrange=(5, 37), groupsize=groupsize, backend=backend)
    counts = (keys == np.arange(bins)[:, None, None, None]).sum(axis=1)
    np.testing.assert_array_equal(out, counts * (keys[0] != 3))


def least_few(kept):
    @ka.kernel
    def kernel(x: ka.Const, out):
        i = ka.index()
        least, places = ka.private(kept, np.float32), ka.private(kept, np.int16)
        least[:], places[:] = np.inf, -1
        for j in range(x.shape[0]):
            if x[j, i] < least[kept - 1]:
                k = kept - 1
                while k > 0 and least[k - 1] > x[j, i]:
                    least[k], places[k] = least[k - 1], places[k - 1]
                    k -= 1
                least[k], places[k] = x[j, i], j
        for k in range(kept):
            out[k, i] = places[k]

    return kernel


@pytest.mark.parametrize("kept", [4, 20])
def test_the_least_few_by_insertion(backend, kept):
    x = np.random.default_rng(0).random((70, 150), np.float32)
    least_few(kept)(x, out := np.zeros((kept, 150), np.int16), ndrange=150, backend=backend)
    np.testing.assert_array_equal(out, x.argsort(axis=0, kind="stable")[:kept])
