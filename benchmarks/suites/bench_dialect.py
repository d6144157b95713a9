"""The cost of a warm `@cuda.jit` launch of 256 threads, with and without a declared signature."""

import timeit

import numpy as np
import pytest
from numba import cuda

from numba_ka.cuda_compat.switch import serving

THREADS = 256
CALLS = 1000


def add(a, b, out):
    i = cuda.grid(1)
    out[i] = a[i] + b[i]


def blend(a, b, c, d, e, f, g, h, out, first, second, third, scale, offset, is_on):
    i = cuda.grid(1)
    if is_on:
        rest = (c[i] + d[i] + e[i]) * first + (f[i] + g[i]) * second + h[i] * third
        out[i] = a[i] * scale + b[i] + rest + offset


# The kernel, its signature, its arrays besides `out`, and its numbers.
ROWS = {
    "3 arguments": (add, "void(f8[:], f8[:], f8[:])", 2, ()),
    "15 arguments": (blend, f"void({'f8[:], ' * 9}i8, i8, i4, f8, f4, b1)", 8, (0, 0, 0, 1.0, 0.0, True)),
}


@pytest.mark.parametrize("contestant", ["lazy", "declared"])
@pytest.mark.parametrize("row", ROWS)
def test_launch(stopwatch, row, contestant):
    function, signature, inputs, numbers = ROWS[row]
    values = np.arange(THREADS, dtype=np.float64)
    with serving("cpu"):
        kernel = cuda.jit(signature)(function) if contestant == "declared" else cuda.jit(function)
        out = cuda.device_array(THREADS)
        args = (*(cuda.to_device(values) for _ in range(inputs)), out, *numbers)
        timer = timeit.Timer(f"kernel[1, {THREADS}](*args)", globals={"kernel": kernel, "args": args})
        timer.timeit(CALLS)
        np.testing.assert_array_equal(out.copy_to_host(), 2 * values)
        stopwatch.repeat(lambda: timer.timeit(CALLS) / CALLS, rounds=100)
