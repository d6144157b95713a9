"""Matrix product of any size, through a shared tile of each operand."""

import numpy as np
from numba import float32, prange

import numba_ka as ka
from benchmarks.case import Case, parallel
from benchmarks.problem import Output, Problem, sample, uniform

TILE = 16


@ka.kernel(groupsize=(TILE, TILE), full_groups=True)
def matmul(a: ka.Const, b: ka.Const, out):
    i, j = ka.indices()
    li, lj = ka.indices(ka.Local)
    rows, inner = a.shape
    columns = b.shape[1]
    a_tile = ka.shared((TILE, TILE), a.dtype)
    b_tile = ka.shared((TILE, TILE), b.dtype)
    total = 0.0
    for start in range(0, inner, TILE):
        a_tile[li, lj] = a[i, start + lj] if i < rows and start + lj < inner else 0.0
        b_tile[li, lj] = b[start + li, j] if start + li < inner and j < columns else 0.0
        ka.synchronize()
        for k in range(TILE):
            total += a_tile[li, k] * b_tile[k, lj]
        ka.synchronize()
    if i < rows and j < columns:
        out[i, j] = total


C_SOURCE = """
KERNEL matmul(IN(float) a, IN(float) b, OUT(float) out, int rows, int inner, int columns) {
    index_t i = get_global_id(1), j = get_global_id(0), li = get_local_id(1), lj = get_local_id(0);
    __local float a_tile[TILE][TILE], b_tile[TILE][TILE];
    float total = 0.0f;
    for (int start = 0; start < inner; start += TILE) {
        a_tile[li][lj] = i < rows && start + lj < inner ? a[i * inner + start + lj] : 0.0f;
        b_tile[li][lj] = start + li < inner && j < columns ? b[(start + li) * columns + j] : 0.0f;
        SYNCHRONIZE();
        #pragma unroll
        for (int k = 0; k < TILE; k++) total += a_tile[li][k] * b_tile[k][lj];
        SYNCHRONIZE();
    }
    if (i < rows && j < columns) out[i * columns + j] = total;
}
"""


def numba_cuda(cuda):
    @cuda.jit
    def matmul(a, b, out):
        j, i = cuda.grid(2)
        y, x = cuda.threadIdx.y, cuda.threadIdx.x
        rows, inner = a.shape
        columns = b.shape[1]
        a_tile = cuda.shared.array((TILE, TILE), float32)
        b_tile = cuda.shared.array((TILE, TILE), float32)
        total = zero = float32(0)
        for start in range(0, inner, TILE):
            a_tile[y, x] = a[i, start + x] if i < rows and start + x < inner else zero
            b_tile[y, x] = b[start + y, j] if start + y < inner and j < columns else zero
            cuda.syncthreads()
            for k in range(TILE):
                total += a_tile[y, k] * b_tile[k, x]
            cuda.syncthreads()
        if i < rows and j < columns:
            out[i, j] = total

    return matmul


@parallel
def loop(a, b, out):
    for i in prange(a.shape[0]):
        for j in range(b.shape[1]):
            out[i, j] = 0
        for k in range(a.shape[1]):
            factor = a[i, k]
            for j in range(b.shape[1]):
                out[i, j] += factor * b[k, j]


def build(rows: int, inner: int, columns: int) -> Problem:
    a, b = uniform((rows, inner), seed=1, low=-1), uniform((inner, columns), seed=2, low=-1)
    where = sample(rows, 32)
    # einsum keeps clear of BLAS, whose threads would go on spinning into the timed runs.
    expected = np.einsum("ik,kj->ij", a[where].astype(np.float64), b.astype(np.float64))
    out = Output((rows, columns), np.float32, where, expected, tolerance=1e-4)
    return Problem((a, b, out), (rows, columns), extents=(rows, inner, columns))


CASE = Case(
    "matmul",
    matmul,
    C_SOURCE,
    loop,
    build,
    sizes={"tiny": (19, 35, 21), "cpu": (512, 512, 512), "gpu": (4096, 4096, 4096)},
    groupsize=(TILE, TILE),
    constants={"TILE": TILE},
    numba_cuda=numba_cuda,
    compute_bound=True,
)
