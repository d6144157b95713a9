"""Matrix transpose through a padded shared tile, four rows an item."""

import numpy as np
from numba import float32, prange

import numba_ka as ka
from benchmarks.case import Case, parallel
from benchmarks.problem import Output, Problem, sample, uniform, whole_groups

TILE = 32
PADDED = TILE + 1
ROWS = 8


@ka.kernel(groupsize=(ROWS, TILE), full_groups=True)
def transpose(a: ka.Const, out):
    gi, gj = ka.indices(ka.Group)
    li, lj = ka.indices(ka.Local)
    rows, columns = a.shape
    tile = ka.shared((TILE, PADDED), a.dtype)
    for k in range(0, TILE, ROWS):
        i, j = gi * TILE + li + k, gj * TILE + lj
        if i < rows and j < columns:
            tile[li + k, lj] = a[i, j]
    ka.synchronize()
    for k in range(0, TILE, ROWS):
        i, j = gj * TILE + li + k, gi * TILE + lj
        if i < columns and j < rows:
            out[i, j] = tile[lj, li + k]


C_SOURCE = """
KERNEL transpose(IN(float) a, OUT(float) out, int rows, int columns) {
    index_t gi = get_group_id(1), gj = get_group_id(0), li = get_local_id(1), lj = get_local_id(0);
    __local float tile[TILE][TILE + 1];
    #pragma unroll
    for (int k = 0; k < TILE; k += ROWS) {
        index_t i = gi * TILE + li + k, j = gj * TILE + lj;
        if (i < rows && j < columns) tile[li + k][lj] = a[i * columns + j];
    }
    SYNCHRONIZE();
    #pragma unroll
    for (int k = 0; k < TILE; k += ROWS) {
        index_t i = gj * TILE + li + k, j = gi * TILE + lj;
        if (i < columns && j < rows) out[i * rows + j] = tile[lj][li + k];
    }
}
"""


def numba_cuda(cuda):
    @cuda.jit
    def transpose(a, out):
        top, left = cuda.blockIdx.y * TILE, cuda.blockIdx.x * TILE
        y, x = cuda.threadIdx.y, cuda.threadIdx.x
        tile = cuda.shared.array((TILE, PADDED), float32)
        for k in range(0, TILE, ROWS):
            if top + y + k < a.shape[0] and left + x < a.shape[1]:
                tile[y + k, x] = a[top + y + k, left + x]
        cuda.syncthreads()
        for k in range(0, TILE, ROWS):
            if left + y + k < a.shape[1] and top + x < a.shape[0]:
                out[left + y + k, top + x] = tile[x, y + k]

    return transpose


@parallel
def loop(a, out):
    for block in prange((a.shape[1] + TILE - 1) // TILE):
        left = block * TILE
        for top in range(0, a.shape[0], TILE):
            source = a[top : top + TILE, left : left + TILE]
            target = out[left : left + TILE, top : top + TILE]
            for j in range(source.shape[1]):
                for i in range(source.shape[0]):
                    target[j, i] = source[i, j]


def build(rows: int, columns: int) -> Problem:
    a = uniform((rows, columns), seed=1)
    where = sample(columns, 128)
    out = Output((columns, rows), np.float32, where, a.T[where])
    return Problem((a, out), (whole_groups(rows, TILE) * ROWS, columns), extents=a.shape)


CASE = Case(
    "transpose",
    transpose,
    C_SOURCE,
    loop,
    build,
    sizes={"tiny": (37, 45), "cpu": (2048, 2048), "gpu": (16384, 16384)},
    groupsize=(ROWS, TILE),
    constants={"TILE": TILE, "ROWS": ROWS},
    numba_cuda=numba_cuda,
)
