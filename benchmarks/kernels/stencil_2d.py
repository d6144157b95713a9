"""One five-point diffusion step on the interior of a grid."""

import numpy as np
from numba import float32, prange

import numba_ka as ka
from benchmarks.case import Case, parallel
from benchmarks.problem import Output, Problem, sample, uniform


@ka.kernel
def stencil_2d(u: ka.Const, out):
    i, j = ka.indices()
    out[i, j] = 0.5 * u[i, j] + 0.125 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


C_SOURCE = """
KERNEL stencil_2d(IN(float) u, OUT(float) out, int width) {
    index_t at = (get_global_id(1) + 1) * width + get_global_id(0) + 1;
    out[at] = 0.5f * u[at] + 0.125f * (u[at - width] + u[at + width] + u[at - 1] + u[at + 1]);
}
"""


def numba_cuda(cuda):
    @cuda.jit
    def stencil_2d(u, out):
        x, y = cuda.grid(2)
        i, j = y + 1, x + 1
        around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
        out[i, j] = float32(0.5) * u[i, j] + float32(0.125) * around

    return stencil_2d


@parallel
def loop(u, out):
    # Indices that only count up from 0 need no wraparound, so the inner loop vectorises.
    for i in prange(u.shape[0] - 2):
        above, row, below, target = u[i], u[i + 1], u[i + 2], out[i + 1]
        for j in range(u.shape[1] - 2):
            around = above[j + 1] + below[j + 1] + row[j] + row[j + 2]
            target[j + 1] = float32(0.5) * row[j + 1] + float32(0.125) * around


def build(rows: int, columns: int) -> Problem:
    u = uniform((rows + 2, columns + 2), seed=1)
    i = sample(rows, 128) + 1
    expected = 0.5 * u[i, 1:-1] + 0.125 * (u[i - 1, 1:-1] + u[i + 1, 1:-1] + u[i, :-2] + u[i, 2:])
    border = u.size - rows * columns
    out = Output(u.shape, np.float32, np.s_[i, 1:-1], expected, tolerance=1e-6, untouched=border)
    return Problem((u, out), (range(1, rows + 1), range(1, columns + 1)), extents=(columns + 2,))


CASE = Case(
    "stencil_2d",
    stencil_2d,
    C_SOURCE,
    loop,
    build,
    sizes={"tiny": (19, 37), "cpu": (2048, 4096), "gpu": (16384, 16384)},
    numba_cuda=numba_cuda,
)
