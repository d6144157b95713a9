"""Escape times of the Mandelbrot set: a loop whose length differs from item to item."""

import numpy as np
from numba import float32, parallel_chunksize, prange

import numba_ka as ka
from benchmarks.case import Case, parallel, serial
from benchmarks.problem import Output, Problem, sample


@ka.kernel
def mandelbrot(left, top, step, limit, out):
    i, j = ka.indices()
    cx, cy = left + j * step, top + i * step
    x = y = 0.0
    count = 0
    while count < limit and x * x + y * y <= 4.0:
        x, y = x * x - y * y + cx, 2.0 * x * y + cy
        count += 1
    out[i, j] = count


C_SOURCE = """
KERNEL mandelbrot(float left, float top, float step, int limit, OUT(int) out, int width) {
    int i = get_global_id(1), j = get_global_id(0), count = 0;
    float cx = left + j * step, cy = top + i * step, x = 0.0f, y = 0.0f;
    while (count < limit && x * x + y * y <= 4.0f) {
        float next_x = x * x - y * y + cx;
        y = 2.0f * x * y + cy;
        x = next_x;
        count++;
    }
    out[i * width + j] = count;
}
"""


def float32_escape_time(cx, cy, limit):
    x = y = float32(0)
    count = 0
    while count < limit and x * x + y * y <= float32(4):
        x, y = x * x - y * y + cx, float32(2) * x * y + cy
        count += 1
    return count


def numba_cuda(cuda):
    escape_time = cuda.jit(device=True)(float32_escape_time)

    @cuda.jit
    def mandelbrot(left, top, step, limit, out):
        j, i = cuda.grid(2)
        out[i, j] = escape_time(left + float32(j) * step, top + float32(i) * step, limit)

    return mandelbrot


host_escape_time = serial(float32_escape_time)


@parallel
def rows_loop(left, top, step, limit, out):
    for i in prange(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = host_escape_time(left + float32(j) * step, top + float32(i) * step, limit)


def loop(*args):
    with parallel_chunksize(4):  # Rows differ in cost, so equal shares would leave threads idle.
        rows_loop(*args)


def build(rows: int, columns: int, limit: int) -> Problem:
    left, top, step = np.float32(-2.25), np.float32(-1.5), np.float32(3 / columns)
    where = sample(rows, 2**15 // columns + 4)
    c = (left + np.arange(columns) * step) + 1j * (top + where[:, None] * step)
    z, counts, running = np.zeros_like(c), np.zeros(c.shape, np.int32), np.ones(c.shape, bool)
    for _ in range(limit):
        counts += running
        z[running] = z[running] ** 2 + c[running]
        running &= z.real**2 + z.imag**2 <= 4
    # At the set's edge the iteration is chaotic, and rounding decides the count.
    out = Output((rows, columns), np.int32, where, counts, outliers=0.005)
    return Problem((left, top, step, limit, out), (rows, columns), extents=(columns,))


CASE = Case(
    "mandelbrot",
    mandelbrot,
    C_SOURCE,
    loop,
    build,
    sizes={"tiny": (23, 29, 24), "cpu": (768, 768, 256), "gpu": (8192, 8192, 256)},
    numba_cuda=numba_cuda,
    compute_bound=True,
)
