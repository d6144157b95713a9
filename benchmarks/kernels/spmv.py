"""A sparse matrix in CSR form times a vector, one row an item: ragged loops and gathers."""

import numpy as np
from numba import float32, prange, uint32

import numba_ka as ka
from benchmarks.case import Case, parallel
from benchmarks.problem import Output, Problem, sample, uniform

LONGEST_ROW = 32
BAND = 4096


@ka.kernel
def spmv(starts: ka.Const, columns: ka.Const, values: ka.Const, x: ka.Const, out):
    row = ka.index()
    total = 0.0
    for k in range(starts[row], starts[row + 1]):
        total += values[k] * x[columns[k]]
    out[row] = total


C_SOURCE = """
KERNEL spmv(IN(int) starts, IN(int) columns, IN(float) values, IN(float) x, OUT(float) out) {
    size_t row = get_global_id(0);
    float total = 0.0f;
    for (int k = starts[row], end = starts[row + 1]; k < end; k++) total += values[k] * x[columns[k]];
    out[row] = total;
}
"""


def numba_cuda(cuda):
    @cuda.jit
    def spmv(starts, columns, values, x, out):
        row = cuda.grid(1)
        total = float32(0)
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k]]
        out[row] = total

    return spmv


@parallel
def loop(starts, columns, values, x, out):
    for row in prange(out.size):
        total = float32(0)
        # Unsigned indices need no wraparound.
        for k in range(uint32(starts[row]), uint32(starts[row + 1])):
            total += values[k] * x[uint32(columns[k])]
        out[row] = total


def build(n: int) -> Problem:
    lengths = uniform(n, seed=1, high=LONGEST_ROW + 1, dtype=np.int32)
    starts = np.r_[0, lengths.cumsum()].astype(np.int32)
    stored = int(starts[-1])
    band = min(BAND, n // 2)
    columns = np.repeat(np.clip(np.arange(n, dtype=np.int32) - band // 2, 0, n - band), lengths)
    columns += uniform(stored, seed=2, high=band, dtype=np.int32)
    values, x = uniform(stored, seed=3), uniform(n, seed=4)
    where = sample(n, 2**14)
    entries = np.minimum(starts[where, None] + np.arange(LONGEST_ROW), stored - 1)
    in_row = np.arange(LONGEST_ROW) < lengths[where, None]
    expected = (values[entries] * x[columns[entries]]).sum(axis=1, where=in_row, dtype=np.float64)
    return Problem((starts, columns, values, x, Output(n, np.float32, where, expected, tolerance=1e-5)), (n,))


CASE = Case(
    "spmv",
    spmv,
    C_SOURCE,
    loop,
    build,
    sizes={"tiny": (203,), "cpu": (2**19,), "gpu": (2**22,)},
    numba_cuda=numba_cuda,
)
