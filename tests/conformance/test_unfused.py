"""With `fma=False`, arithmetic has the bits that NumPy gives."""

import re

import numba
import numpy as np
import pytest
from numba.extending import intrinsic

import numba_ka as ka

from .support import assert_rows, check_expressions


@numba.njit(fastmath=True)
def lerp(a, b, t):
    return a + t * (b - a)


@intrinsic
def loosely(context, a, b, c):
    def write(context, builder, signature, args):
        return builder.fadd(builder.fmul(*args[:2], flags=["fast"]), args[2], flags=["fast"])

    return a(a, b, c), write


def operands(dtype, count=256):
    return np.random.default_rng(5).uniform(0.5, 2, (3, count)).astype(dtype)


@pytest.mark.parametrize(
    ("dtype", "fastmath"), [(np.float32, False), (np.float32, True), (np.float64, False)]
)
def test_each_operation_rounds(backend, dtype, fastmath):
    a, b, c = operands(dtype)
    expected = {
        "a[i] * b[i] + c[i]": a * b + c,
        "c[i] - b[i] * b[i]": c - b * b,
        "a[i] * c[i] - c[i] * a[i]": 0 * a,
        "(a[i] + 1000) - 1000": (a + 1000) - 1000,
        "a[i] / 3 + b[i] / c[i]": a / 3 + b / c,
        "math.sqrt(a[i] ** 2 + c[i] ** 2)": np.sqrt(a * a + c * c),
        "a[0] * b[0] - c[0]": a[0] * b[0] - c[0],
        "s * s - 1.21": dtype(1.1) * dtype(1.1) - dtype(1.21),
        "a.dtype.type(1.1) * a.dtype.type(1.1) - 1.21": dtype(1.1) * dtype(1.1) - dtype(1.21),
        "lerp(a[i], b[i], c[i])": a + c * (b - a),
        "loosely(b[i], c[i], a[i])": b * c + a,
        "(complex(a[i], b[i]) * complex(c[i], a[i])).real": a * c - b * a,
        "np.dot(a[:3], b[:3])": a[0] * b[0] + a[1] * b[1] + a[2] * b[2],
    }
    arguments, names = {"a": a, "b": b, "c": c, "s": dtype(1.1)}, {"lerp": lerp, "loosely": loosely}
    check_expressions(expected, arguments, a.size, names=names, fma=False, fastmath=fastmath)


def test_in_loops_sums_and_atomics(backend):
    @ka.kernel(fma=False, groupsize=32)
    def combine(a: ka.Const, b: ka.Const, c: ka.Const, out):
        i, me = ka.index(), ka.index(ka.Local)
        tile = ka.shared(32, a.dtype)
        tile[me] = c[i]
        ka.atomic.add(tile, me, a[i] * b[i])
        ka.atomic.add(out, (0, i), a[i] * c[i])
        ka.synchronize()
        value = tile[me]
        for _ in range(i % 4):
            value = value * a[i] + b[i]
        out[1, i] = value

    a, b, c = operands(np.float32)
    out = np.stack([b, b])
    combine(a, b, c, out, ndrange=a.size)
    value = c + a * b
    for step in range(3):
        value = np.where(step < np.arange(a.size) % 4, value * a + b, value)
    assert_rows(out, {"atomic": b + a * c, "loop": value})


@pytest.mark.only_on("opencl")
def test_the_driver_is_told_not_to_fuse(backend):
    def scale(x):
        x[0] = x[1] * x[2] + x[3]

    for fma in (True, False):
        text = ka.kernel(scale, fma=fma).inspect(np.ones(4), ndrange=1, backend=backend).asm
        if ka.backend(backend).profile.format == "spirv":
            assert ("ContractionOff" in text) != fma
        else:
            assert "FP_CONTRACT OFF" in text and (fma or not re.search(r"\b(fma|mad)\(", text))


@intrinsic
def fused(context, a, b, c):
    return a(a, b, c), lambda context, builder, signature, args: builder.fma(*args)


def test_an_explicit_fma_of_arguments_stays_fused(backend):
    @ka.kernel(fma=False)
    def residual(out, a, c):
        out[0] = fused(a, a, c)

    out = np.zeros(1, np.float32)
    residual(out, np.float64(1 + 2**-30), np.float64(-1 - 2**-29), ndrange=1)
    assert out[0] == 2**-60
