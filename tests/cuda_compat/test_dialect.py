"""Where the language of numba.cuda allows or means something else than that of `ka.kernel`."""

import math

import numpy as np
import pytest
from numba import cuda

import numba_ka as ka
from numba_ka.cuda_compat.switch import jit


def test_ranges_and_slices_truncate_floats(backend):
    def kernel(x, limit, out):
        for i in range(math.ceil(limit)):
            out[0] += i + 1
        for i in range(-limit, 7.9, np.float32(limit)):
            out[1] += i
        out[2] = x[1.5 : math.ceil(limit) + 2].sum()
        out[3] = x[::limit].sum()

    x, out = np.arange(10.0), np.zeros(4)
    ka.from_cuda(kernel)[1, 1](x, 2.5, out)
    assert out.tolist() == [6, sum(range(-2, 7, 2)), x[1:5].sum(), x[::2].sum()]


def test_views_as_dtypes_of_other_sizes(backend):
    def kernel(raw, table, out):
        t = cuda.threadIdx.x
        out[t, 0] = raw[4 * t : 4 * t + 4].view(np.int32)[0]
        out[t, 1] = table.view(np.uint8)[1, t]
        shared, local = cuda.shared.array(32, np.uint8), cuda.local.array(2, np.uint32)
        shared.view(np.int64)[t] = t * 0x101
        local[0], local[1] = t, 1
        local.view(np.uint8)[1] = 2
        cuda.syncthreads()
        cuda.atomic.add(shared[8:].view(np.int32), 0, 0x100)
        cuda.syncthreads()
        out[t, 2], out[t, 3] = shared[8 * t + 1], local.view(np.int64)[0]
        out[t, 4] = len(shared[8:].view(np.float32))

    words, table = np.array([5, -6, 2**20, 8], np.int32), np.array([[1, 2], [0x0304, 0x0506]], np.uint16)
    out = np.zeros((4, 5), np.int64)
    ka.from_cuda(kernel)[1, 4](words.view(np.uint8), table, out)
    expected = [words, [4, 3, 6, 5], [0, 5, 2, 3], 2**32 + 0x200 + np.arange(4), [6] * 4]
    np.testing.assert_array_equal(out.T, expected)


@pytest.mark.parametrize(("part", "message"), [(slice(6), "does not divide"), (slice(0, 8, 2), "contiguous")])
def test_views_that_numpy_refuses(part, message):
    def kernel(raw):
        raw.view(np.int32)[0] = 1

    with pytest.raises(ValueError, match=message):
        ka.from_cuda(kernel)[1, 1](np.zeros(8, np.uint8)[part], backend="cpu")


def test_only_functions_with_debug_raise_on_division_by_zero(backend):
    @jit(device=True)
    def quiet(a, b):
        return a / b

    @jit(device=True, debug=True, opt=False)
    def strict(a, b):
        return a % b

    @jit(debug=True, opt=False)
    def kernel(x, case):
        x[0] = quiet(x[1], x[2])
        if case == 1:
            x[1] /= x[2]
        elif case == 2:
            x[1] = strict(case, int(x[2]))

    x = np.array([0.0, 1.0, 0.0])
    kernel[1, 1](x, 0)
    assert x[0] == np.inf
    for case in (1, 2):
        with pytest.raises(ZeroDivisionError):
            kernel[1, 1](x, case)
