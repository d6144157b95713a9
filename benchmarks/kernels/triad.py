"""The STREAM triad: memory bandwidth and nothing else."""

import numpy as np
from numba import prange

import numba_ka as ka
from benchmarks.case import Case, parallel
from benchmarks.problem import Output, Problem, sample, uniform


@ka.kernel
def triad(a: ka.Const, b: ka.Const, scale, out):
    i = ka.index()
    out[i] = a[i] + scale * b[i]


C_SOURCE = """
KERNEL triad(IN(float) a, IN(float) b, float scale, OUT(float) out) {
    size_t i = get_global_id(0);
    out[i] = a[i] + scale * b[i];
}
"""


def numba_cuda(cuda):
    @cuda.jit
    def triad(a, b, scale, out):
        i = cuda.grid(1)
        out[i] = a[i] + scale * b[i]

    return triad


@parallel
def loop(a, b, scale, out):
    for i in prange(out.size):
        out[i] = a[i] + scale * b[i]


def build(n: int) -> Problem:
    a, b, scale = uniform(n, seed=1), uniform(n, seed=2), np.float32(3)
    where = sample(n, 2**16)
    out = Output(n, np.float32, where, a[where] + scale * b[where], tolerance=1e-6)
    return Problem((a, b, scale, out), (n,))


CASE = Case(
    "triad",
    triad,
    C_SOURCE,
    loop,
    build,
    sizes={"tiny": (1003,), "cpu": (2**23,), "gpu": (2**28,)},
    numba_cuda=numba_cuda,
)
