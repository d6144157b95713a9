"""Finite elements: linear triangles assembled into a CSR matrix. Scatter-add, searches and short rows."""

import numba
import numpy as np
from numba import prange

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import parallel, serial
from benchmarks.problem import Output, Problem, uniform


@numba.njit(inline="always")
def add_element(e, points, cells, indptr, indices, data, add):
    """Shared by the kernel and the loop."""
    n = cells[e, 0], cells[e, 1], cells[e, 2]
    b = (
        points[n[1], 1] - points[n[2], 1],
        points[n[2], 1] - points[n[0], 1],
        points[n[0], 1] - points[n[1], 1],
    )
    c = (
        points[n[2], 0] - points[n[1], 0],
        points[n[0], 0] - points[n[2], 0],
        points[n[1], 0] - points[n[0], 0],
    )
    area = 0.5 * abs(b[0] * c[1] - b[1] * c[0])
    for i in range(3):
        for j in range(3):
            slot = indptr[n[i]]
            while indices[slot] != n[j]:
                slot += 1
            add(data, slot, (b[i] * b[j] + c[i] * c[j]) / (4 * area) + area / 12 * (1 + (i == j)))


@numba.njit(inline="always")
def plain_add(a, i, v):
    a[i] += v


@ka.kernel
def fem_assembly(points: ka.Const, cells: ka.Const, indptr: ka.Const, indices: ka.Const, data):
    add_element(ka.index(), points, cells, indptr, indices, data, ka.atomic.add)


@serial
def loop(points, cells, indptr, indices, data):
    for e in range(len(cells)):
        add_element(e, points, cells, indptr, indices, data, plain_add)


@parallel
def on_threads(points, cells, indptr, indices, data):
    threads = numba.get_num_threads()
    parts = np.empty((threads, data.size), data.dtype)
    for t in prange(threads):
        parts[t] = 0
        loop(
            points,
            cells[len(cells) * t // threads : len(cells) * (t + 1) // threads],
            indptr,
            indices,
            parts[t],
        )
    for slot in prange(data.size):
        for t in range(threads):
            data[slot] += parts[t, slot]


COMMON = """
#define PARAMETERS const double2 *__restrict__ points, const int *__restrict__ cells, \\
    const int *__restrict__ indptr, const int *__restrict__ indices, double *__restrict__ data
#ifndef __CUDACC__
struct double2 { double x, y; };
DEVICE void atomicAdd(double *total, double value) { *total += value; }
#endif

DEVICE void add_element(int e, PARAMETERS) {
    int n[3] = {cells[3 * e], cells[3 * e + 1], cells[3 * e + 2]};
    double2 p = points[n[0]], q = points[n[1]], r = points[n[2]];
    double b[3] = {q.y - r.y, r.y - p.y, p.y - q.y}, c[3] = {r.x - q.x, p.x - r.x, q.x - p.x};
    double area = 0.5 * fabs(b[0] * c[1] - b[1] * c[0]), scale = 0.25 / area, mass = area * (1.0 / 12);
    #pragma unroll
    for (int i = 0; i < 3; i++) {
        int start = indptr[n[i]];
        #pragma unroll
        for (int j = 0; j < 3; j++) {
            int slot = start;
            while (indices[slot] != n[j]) slot++;
            atomicAdd(data + slot, (b[i] * b[j] + c[i] * c[j]) * scale + (i == j ? 2 * mass : mass));
        }
    }
}
"""

CPP = """
extern "C" void fem_assembly(PARAMETERS, int count) {
    for (int e = 0; e < count; e++) add_element(e, points, cells, indptr, indices, data);
}
"""

CUDA = """
extern "C" __global__ void fem_assembly(PARAMETERS, int count) {
    add_element(blockIdx.x * blockDim.x + threadIdx.x, points, cells, indptr, indices, data);
}
"""

# Elements may share entries, so they search and add in turn.
ISPC = """
export void fem_assembly(const uniform double points[], const uniform int cells[], const uniform int indptr[],
                         const uniform int indices[], uniform double data[], uniform int count) {
    for (uniform int first = 0; first < count; first += programCount) {
        int e = min(first + programIndex, count - 1);
        double x[3], y[3];
        #pragma unroll
        for (uniform int i = 0; i < 3; i++) {
            int node = cells[3 * e + i];
            x[i] = points[2 * node], y[i] = points[2 * node + 1];
        }
        double b[3] = {y[1] - y[2], y[2] - y[0], y[0] - y[1]}, c[3] = {x[2] - x[1], x[0] - x[2], x[1] - x[0]};
        double area = 0.5d * abs(b[0] * c[1] - b[1] * c[0]);
        double scale = 0.25d / area, mass = area * (1.0d / 12);
        uniform double K[3][3][programCount];
        #pragma unroll
        for (uniform int i = 0; i < 3; i++) {
            #pragma unroll
            for (uniform int j = 0; j < 3; j++)
                K[i][j][programIndex] = (b[i] * b[j] + c[i] * c[j]) * scale + (i == j ? 2 * mass : mass);
        }
        for (uniform int lane = 0; lane < min(programCount, count - first); lane++) {
            const uniform int *uniform n = cells + 3 * (first + lane);
            #pragma unroll
            for (uniform int i = 0; i < 3; i++) {
                uniform int start = indptr[n[i]];
                #pragma unroll
                for (uniform int j = 0; j < 3; j++) {
                    uniform int64 slot = start;
                    while (indices[slot] != n[j]) slot++;
                    data[slot] += K[i][j][lane];
                }
            }
        }
    }
}
"""


def build(side: int, copies: int) -> Problem:
    """Separate copies of a jittered square mesh, for -div grad u + u."""
    nodes = side**2
    points = np.indices((side, side)).reshape(2, -1).T + uniform((nodes, 2), 1, -0.2, 0.2, np.float64)
    a = np.arange(nodes).reshape(side, side)[:-1, :-1].ravel()
    cells = np.c_[a, a + 1, a + side, a + 1, a + side + 1, a + side].reshape(-1, 3)
    M = np.concatenate([np.ones((len(cells), 3, 1)), points[cells]], 2)
    G, area = np.linalg.inv(M)[:, 1:], np.abs(np.linalg.det(M))[:, None, None] / 2
    K = area * (G.swapaxes(1, 2) @ G + (1 + np.eye(3)) / 12)
    entries, slots = np.unique((cells[:, :, None] * nodes + cells[:, None]).ravel(), return_inverse=True)
    indptr = np.r_[0, np.tile(np.bincount(entries // nodes), copies).cumsum()].astype(np.int32)
    shifts = nodes * np.arange(copies, dtype=np.int32)
    cells = np.add.outer(shifts, cells.astype(np.int32)).reshape(-1, 3)
    indices = np.add.outer(shifts, (entries % nodes).astype(np.int32)).ravel()
    expected = np.bincount(slots, K.ravel())
    data = Output(indices.size, np.float64, slice(-entries.size, None), expected, 1e-10, accumulates=True)
    points = np.ascontiguousarray(np.tile(points, (copies, 1)))
    return Problem((points, cells, indptr, indices, data), (len(cells),), (len(cells),))


APPLICATION = Application(
    "fem_assembly",
    (Kind.SCATTER, Kind.DATA_DEPENDENT, Kind.SHORT_ROWS),
    fem_assembly,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (6, 1), "cpu": (257, 1), "gpu": (129, 64)},
    common=COMMON,
    prange=on_threads,
)
