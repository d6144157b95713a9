"""Rows of a few fields, in launches so large that their lengths are constants."""

import numpy as np

import numba_ka as ka


def test_one_kernel_on_rows_of_many_lengths_and_strides(backend):
    @ka.kernel
    def weigh(p: ka.Const, w: ka.Const, out):
        i = ka.index()
        for k in range(p.shape[1]):
            out[i] += p[i, k] * w[k] + p[i, -1]

    whole = np.arange(1001 * 6, dtype=np.int32).reshape(1001, 6)
    for p in whole[:, :3], whole[:, :4], whole[:, :3]:
        w, out = np.arange(p.shape[1], dtype=np.int32), np.zeros(len(p), np.int32)
        weigh(p, w, out, ndrange=len(p), backend=backend)
        np.testing.assert_array_equal(out, p @ w + len(w) * p[:, -1])
