"""The forms without branches that NVIDIA's GPUs get for slow arithmetic, through CUDA and OpenCL."""

import math

import numpy as np
import pytest

import numba_ka as ka
from tests.cuda.test_rewrites import assert_same_bits

pytestmark = pytest.mark.only_on("cuda", "opencl-gpu")
COUNT = 2**18


def operands(dtype, seed):
    """Any bits, ordinary numbers, mantissas with runs of ones or zeros, and the extremes."""
    random, limits = np.random.default_rng(seed), np.finfo(dtype)
    wild = np.frombuffer(random.bytes(COUNT * limits.bits // 8), dtype)
    steps = random.integers(-9, 9, COUNT) * 2.0 ** random.choice([0, 0, 0, 12], COUNT) * limits.eps
    exponents = random.choice([0, 1, -5, limits.minexp, -limits.minexp, limits.minexp + 30], COUNT)
    edges = [0, 3, limits.max, limits.tiny, limits.smallest_subnormal * 9, np.inf, np.nan]
    kinds = wild, random.uniform(-9, 9, COUNT), np.ldexp(1 + steps, exponents), random.choice(edges, COUNT)
    with np.errstate(all="ignore"):
        chosen = np.choose(
            random.choice(4, COUNT, p=[0.3, 0.4, 0.25, 0.05]), [k.astype(dtype) for k in kinds]
        )
        return np.where(random.random(COUNT) < 0.3, -chosen, chosen)


@ka.kernel
def quotients(x: ka.Const, y: ka.Const, z: ka.Const, out):
    i = ka.index()
    a, b, c = x[i], y[i], z[i]
    out[0, i] = a / b
    out[1, i] = 1 / b
    out[2, i] = b / math.sqrt(a)
    out[3, i], out[4, i] = math.sqrt(b), math.sqrt(c)
    out[5, i] = a / c
    out[6, i] = b / c
    out[7, i] = (a / b) / c
    out[8, i] = (a + 65) / -18
    out[9, i] = a / 255
    out[10, i] = a / 0.15


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_divisions_and_roots_keep_their_bits(backend, dtype):
    a, b, c = (operands(dtype, seed) for seed in range(3))
    out = np.empty((11, COUNT), dtype)
    quotients(a, b, c, out, ndrange=COUNT)
    with np.errstate(all="ignore"):
        roots = [b / np.sqrt(a), np.sqrt(b), np.sqrt(c)]
        expected = [a / b, 1 / b, *roots, a / c, b / c, a / b / c, (a + 65) / -18, a / 255, a / 0.15]
    assert_same_bits(out, np.stack(expected))


@ka.kernel
def powers(x: ka.Const, out):
    i = ka.index()
    out[0, i], out[1, i], out[2, i] = x[i] ** -1.5, x[i] ** -0.5, x[i] ** 2.5


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_half_powers(backend, dtype):
    x, out, limits = operands(dtype, 1), np.empty((3, COUNT), dtype), np.finfo(dtype)
    powers(x, out, ndrange=COUNT)
    with np.errstate(all="ignore"):
        expected = (x.astype(np.longdouble) ** np.array([[-1.5], [-0.5], [2.5]])).astype(dtype)
    np.testing.assert_allclose(out, expected, rtol=4 * limits.eps, atol=4 * limits.smallest_subnormal)


@ka.kernel
def look_up(x: ka.Const, table: ka.Const, out):
    i = ka.index()
    out[i] = table[int(x[i]) + 1] if 0 <= x[i] < table.size - 1 else -1


def test_a_tested_float_as_an_index(backend):
    x, table, out = operands(np.float32, 1), np.arange(7) * 3, np.empty(COUNT, np.int64)
    look_up(x, table, out, ndrange=COUNT)
    inside = (x >= 0) & (x < 6)
    np.testing.assert_array_equal(out, np.where(inside, table[np.where(inside, x, 0).astype(int) + 1], -1))
