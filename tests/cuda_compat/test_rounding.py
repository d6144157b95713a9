"""libdevice's `_rn` operations round, even beside a plain twin that may fuse."""

import numpy as np
import pytest

import numba_ka as ka

cuda = pytest.importorskip("numba.cuda")
libdevice = pytest.importorskip("numba.cuda.libdevice")


def product_after_its_twin(a, c, out):
    i = cuda.grid(1)
    x = a[i]
    plain = x * x
    out[i] = libdevice.fmul_rn(x, x) + c[i]
    if i < 0:
        out[i] = plain


def sum_after_its_twin(a, c, out):
    i = cuda.grid(1)
    x, y = a[i], c[i]
    product = x * x
    plain = product + y
    out[i] = libdevice.fadd_rn(product, y)
    if i < 0:
        out[i] = plain


def product_alone(a, c, out):
    i = cuda.grid(1)
    out[i] = libdevice.fmul_rn(a[i], a[i]) + c[i]


@pytest.mark.parametrize("function", [product_after_its_twin, sum_after_its_twin, product_alone])
def test_a_rounded_operation_does_not_fuse(backend, function):
    a, c = np.full(32, 1 + 2**-12, np.float32), np.full(32, -(1 + 2**-11), np.float32)
    out = np.ones(32, np.float32)
    ka.from_cuda(function)[1, 32](a, c, out)
    np.testing.assert_array_equal(out, a * a + c)  # 0, where a fused multiply-add gives 2**-24
