"""One seven-point diffusion step on the interior of a float64 volume."""

import numpy as np
from numba import prange

import numba_ka as ka
from benchmarks.case import Case, parallel
from benchmarks.problem import Output, Problem, sample, uniform


@ka.kernel
def stencil_3d(u: ka.Const, out):
    i, j, k = ka.indices()
    around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
    out[i, j, k] = 0.4 * u[i, j, k] + 0.1 * (around + u[i, j, k - 1] + u[i, j, k + 1])


C_SOURCE = """
KERNEL stencil_3d(IN(double) u, OUT(double) out, int plane, int row) {
    index_t at = (get_global_id(2) + 1) * plane + (get_global_id(1) + 1) * row + get_global_id(0) + 1;
    double around = u[at - plane] + u[at + plane] + u[at - row] + u[at + row];
    out[at] = 0.4 * u[at] + 0.1 * (around + u[at - 1] + u[at + 1]);
}
"""


@parallel
def loop(u, out):
    for i in prange(u.shape[0] - 2):
        behind, plane, ahead, target = u[i], u[i + 1], u[i + 2], out[i + 1]
        for j in range(u.shape[1] - 2):
            for k in range(u.shape[2] - 2):
                around = behind[j + 1, k + 1] + ahead[j + 1, k + 1] + plane[j, k + 1] + plane[j + 2, k + 1]
                around = around + plane[j + 1, k] + plane[j + 1, k + 2]
                target[j + 1, k + 1] = 0.4 * plane[j + 1, k + 1] + 0.1 * around


def build(*interior: int) -> Problem:
    u = uniform(tuple(extent + 2 for extent in interior), seed=1, dtype=np.float64)
    i = sample(interior[0], 8) + 1
    planes = u[i]
    around = u[i - 1] + u[i + 1] + sum(np.roll(planes, shift, axis) for shift in (-1, 1) for axis in (1, 2))
    expected = (0.4 * planes + 0.1 * around)[:, 1:-1, 1:-1]
    border = u.size - int(np.prod(interior))
    out = Output(u.shape, np.float64, np.s_[i, 1:-1, 1:-1], expected, tolerance=1e-14, untouched=border)
    ndrange = tuple(range(1, extent + 1) for extent in interior)
    return Problem((u, out), ndrange, extents=(u[0].size, u.shape[2]))


CASE = Case(
    "stencil_3d",
    stencil_3d,
    C_SOURCE,
    loop,
    build,
    sizes={"tiny": (5, 7, 19), "cpu": (128, 128, 256), "gpu": (512, 512, 512)},
)
