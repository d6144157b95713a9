"""libdevice's conversions, bit operations and rarer functions."""

import math

import numpy as np
import pytest
from numba.cuda import libdevice

import numba_ka as ka


def test_conversions_round_and_saturate(backend):
    def kernel(x, out):
        for i in range(len(x)):
            out[i, 0], out[i, 1] = libdevice.double2int_rn(x[i]), libdevice.float2int_rd(x[i])
            out[i, 2], out[i, 3] = libdevice.double2uint_ru(x[i]), libdevice.double2ll_rz(x[i])
            out[i, 4] = libdevice.ilogb(x[i])

    out = np.zeros((5, 5), np.int64)
    ka.from_cuda(kernel)[1, 1](np.array([2.5, -1.5, 1e30, -np.inf, np.nan]), out)
    top = 2**31 - 1
    assert out.tolist() == [
        [2, 2, 3, 2, 1],
        [-2, -2, 0, -1, 0],
        [top, top, -1, 2**63 - 1, 99],
        [~top, ~top, 0, -(2**63), top],
        [0, 0, 0, 0, ~top],
    ]


def test_integers_and_bits(backend):
    def kernel(n, x, out):
        out[0], out[1] = libdevice.sad(n[0], n[1], 5), libdevice.usad(n[0], n[1], 0)
        out[2], out[3] = libdevice.hadd(n[0], n[1]), libdevice.urhadd(n[0], n[1])
        out[4], out[5] = libdevice.mul24(n[0], n[2]), libdevice.umul24(n[1], n[2])
        out[6] = libdevice.byte_perm(n[2], 0x77665544, 0x0741)
        high, low = libdevice.double2hiint(x[0]), libdevice.double2loint(x[0])
        out[7], out[8] = high, libdevice.hiloint2double(high, low) == x[0]
        out[9] = libdevice.uint2double_rn(n[0])

    out = np.zeros(10, np.int64)
    ka.from_cuda(kernel)[1, 1](np.array([-3, 4, 0x7F000102], np.int32), np.array([0.1]), out)
    assert out.tolist() == [12, -7, 0, -(2**31) + 1, -774, 1032, 0x02774401, 0x3FB99999, 1, 2**32 - 3]


def test_half_turns(backend):
    def kernel(x, out):
        for i in range(len(x)):
            out[i, 0], out[i, 1] = libdevice.sincospi(x[i])

    x, out = np.array([1e6, 1e6 + 0.5, -3.0, 0.3, -1.8]), np.zeros((5, 2))
    ka.from_cuda(kernel)[1, 1](x, out)
    assert out[:3].tolist() == [[0, 1], [1, 0], [0, -1]]
    np.testing.assert_allclose(out[3:].T, [np.sin(math.pi * x[3:]), np.cos(math.pi * x[3:])], rtol=1e-14)


def test_special_functions(backend):
    special = pytest.importorskip("scipy.special")

    def kernel(x, out):
        out[0], out[1], out[2] = libdevice.erfinv(x[0]), libdevice.j0(x[0]), libdevice.j1f(x[0])

    out = np.zeros(3)
    ka.from_cuda(kernel)[1, 1](np.array([0.75]), out)
    np.testing.assert_allclose(out, [special.erfinv(0.75), special.j0(0.75), special.j1(0.75)], rtol=1e-6)
