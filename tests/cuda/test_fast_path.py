"""A repeated launch skips the full checks, and must notice every change that matters."""

import numpy as np
import pytest

import numba_ka as ka

from .kernels import add


def test_shapes_offsets_and_dtypes(cupy):
    for dtype in (np.float32, np.int32) * 2:
        host = np.arange(5000).astype(dtype)
        a = cupy.asarray(host)
        for view in [
            np.s_[:2048],
            np.s_[:1001],
            np.s_[1:1002],
            np.s_[4:1005],
            np.s_[::2],
            np.s_[::3],
            np.s_[:0],
        ]:
            out, expected = cupy.zeros_like(a), np.zeros_like(host)
            add(a[view], a[view], out[view], ndrange=host[view].size)
            expected[view] = 2 * host[view]
            np.testing.assert_array_equal(out.get(), expected)


def test_overlap(cupy):
    @ka.kernel
    def write_then_read(a, b: ka.Const, out):
        before = b[0]
        a[3] = before + 1
        out[0] = b[0] - before

    x, out = cupy.zeros(16), cupy.zeros(1)
    for start, expected in [(5, 0), (5, 0), (3, 1), (3, 1), (5, 0), (1, 0)]:
        write_then_read(x[:4], x[start : start + 4], out, ndrange=1)
        assert out.get()[0] == expected


def test_scalars(gpu):
    @ka.kernel
    def scale(out, pair, step: ka.Static):
        out[0] = np.float32(1) * pair[0] + step
        out[1] = pair[1] // 4

    out = gpu.zeros(2)
    integers = [5, 2**40, -9, 2**63, np.int8(-7), np.uint64(9), np.uint64(2**63), True]
    for real, integer, step in [*((1.5, n, 1) for n in integers), (1e300, 5, 1), (np.float32(2), 5, 2)] * 3:
        scale(out, (real, integer), step, ndrange=1)
        assert ka.to_numpy(out).tolist() == [np.inf if real > 9 else real + step, integer // 4]


def test_geometry(gpu):
    @ka.kernel
    def count(total):
        ka.atomic.add(total, 0, ka.indices()[0] * ka.group.max(ka.groupsize()[0]))

    cases = [(64, 32), (64, 32), (50, 32), (range(-5, 59), 32), (range(3, 67), 32), (64, 16), ((96,), 16)]
    for ndrange, groupsize in cases * 2:
        total = gpu.zeros(1, np.int64)
        count(total, ndrange=ndrange, groupsize=groupsize)
        indices = ndrange if isinstance(ndrange, range) else range(np.prod(ndrange))
        assert ka.to_numpy(total)[0] == sum(indices) * groupsize
    for ndrange in (64.0, (96.0,), True):
        with pytest.raises(ka.LaunchError):
            count(total, ndrange=ndrange, groupsize=16)
