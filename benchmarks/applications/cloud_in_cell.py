"""Cosmology: particles deposit their mass on a grid, by scatter-add with periodic indices."""

import math

import numpy as np
from numba import float32, get_num_threads, int32, prange, uint32

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import parallel, serial
from benchmarks.problem import Output, Problem, uniform

BOX = 250.0


@ka.kernel
def cloud_in_cell(positions: ka.Const, masses: ka.Const, grid, box):
    p = ka.index()
    n = grid.shape[0]
    x = positions[p, 0] * (n / box) - 0.5
    y = positions[p, 1] * (n / box) - 0.5
    z = positions[p, 2] * (n / box) - 0.5
    i, j, k = math.floor(x), math.floor(y), math.floor(z)
    for a in range(2):
        wx = x - i if a else 1 - (x - i)
        for b in range(2):
            wy = y - j if b else 1 - (y - j)
            for c in range(2):
                wz = z - k if c else 1 - (z - k)
                ka.atomic.add(grid, ((i + a) % n, (j + b) % n, (k + c) % n), masses[p] * wx * wy * wz)


@serial
def loop(positions, masses, grid, box):
    n = grid.shape[0]
    for p in range(masses.size):
        x = positions[p, 0] * (n / box) - 0.5
        y = positions[p, 1] * (n / box) - 0.5
        z = positions[p, 2] * (n / box) - 0.5
        i, j, k = math.floor(x), math.floor(y), math.floor(z)
        for a in range(2):
            wx = x - i if a else 1 - (x - i)
            for b in range(2):
                wy = y - j if b else 1 - (y - j)
                for c in range(2):
                    wz = z - k if c else 1 - (z - k)
                    grid[(i + a) % n, (j + b) % n, (k + c) % n] += masses[p] * wx * wy * wz


@serial
def locate(position, n, per_cell):
    """The two cells on one axis, unsigned to spare a test for negative indices, and their weights."""
    x = position * per_cell - float32(0.5)
    cell = np.floor(x)
    low = int32(cell)
    if not 0 <= low < n:
        low = int32(low % n)
    return (uint32(low), uint32(0 if low + 1 == n else low + 1)), (float32(1) - (x - cell), x - cell)


@serial
def deposit(positions, masses, grid, box):
    n = grid.shape[0]
    per_cell = float32(n / box)
    for p in range(masses.size):
        i, wx = locate(positions[p, 0], n, per_cell)
        j, wy = locate(positions[p, 1], n, per_cell)
        k, wz = locate(positions[p, 2], n, per_cell)
        for a in range(2):
            for b in range(2):
                for c in range(2):
                    grid[i[a], j[b], k[c]] += masses[p] * wx[a] * wy[b] * wz[c]


@parallel
def parallel_loop(positions, masses, grid, box):
    threads, n = get_num_threads(), grid.shape[0]
    grids = np.empty((threads, n, n, n), grid.dtype)
    for thread in prange(threads):
        first, end = masses.size * thread // threads, masses.size * (thread + 1) // threads
        grids[thread] = 0
        deposit(positions[first:end], masses[first:end], grids[thread], box)
    for i in prange(n):
        for thread in range(threads):
            for j in range(n):
                for k in range(n):
                    grid[i, j, k] += grids[thread, i, j, k]


COMMON = """
// `per_cell` is n / box in float32.
#define PARAMETERS const float *__restrict__ positions, const float *__restrict__ masses, \\
    float *__restrict__ grid, double, int count, int n, float per_cell, float per_n

struct Axis { int low, high; float fraction; };

DEVICE Axis locate(float position, int n, float per_cell, float per_n) {
    float x = position * per_cell - 0.5f, cell = floorf(x);
    int low = (int)(cell - n * floorf((cell + 0.5f) * per_n));
    return {low, low + 1 == n ? 0 : low + 1, x - cell};
}
"""

CPP = """
extern "C" void cloud_in_cell(PARAMETERS) {
    // Finding the cells vectorises, and adding to them cannot.
    const int BATCH = 64;
    int cells[2][3 * BATCH];
    float weights[2][3 * BATCH];
    for (int first = 0; first < count; first += BATCH) {
        int size = min(BATCH, count - first);
        for (int q = 0; q < 3 * size; q++) {
            Axis axis = locate(positions[3 * first + q], n, per_cell, per_n);
            cells[0][q] = axis.low, cells[1][q] = axis.high;
            weights[0][q] = 1.0f - axis.fraction, weights[1][q] = axis.fraction;
        }
        for (int p = 0; p < size; p++)
            for (int a = 0; a < 2; a++)
                for (int b = 0; b < 2; b++) {
                    float *row = grid + (cells[a][3 * p] * n + cells[b][3 * p + 1]) * n;
                    float mass = masses[first + p] * weights[a][3 * p] * weights[b][3 * p + 1];
                    for (int c = 0; c < 2; c++) row[cells[c][3 * p + 2]] += mass * weights[c][3 * p + 2];
                }
    }
}
"""

CUDA = """
extern "C" __global__ void cloud_in_cell(PARAMETERS) {
    int p = blockIdx.x * blockDim.x + threadIdx.x;
    Axis x = locate(positions[3 * p], n, per_cell, per_n);
    Axis y = locate(positions[3 * p + 1], n, per_cell, per_n);
    Axis z = locate(positions[3 * p + 2], n, per_cell, per_n);
    float mass = masses[p];
    #pragma unroll
    for (int a = 0; a < 2; a++) {
        #pragma unroll
        for (int b = 0; b < 2; b++) {
            int row = ((a ? x.high : x.low) * n + (b ? y.high : y.low)) * n;
            float share = mass * (a ? x.fraction : 1.0f - x.fraction) * (b ? y.fraction : 1.0f - y.fraction);
            atomicAdd(&grid[row + z.low], share * (1.0f - z.fraction));
            atomicAdd(&grid[row + z.high], share * z.fraction);
        }
    }
}
"""

ISPC = """
static const uniform int BATCH = 64;

export void cloud_in_cell(const uniform float positions[], const uniform float masses[], uniform float grid[],
                          uniform double box, uniform int count, uniform int n, uniform float per_cell,
                          uniform float per_n) {
    // Lanes may share a cell, so only finding the cells is done by the gang.
    uniform int cells[2][3 * BATCH];
    uniform float weights[2][3 * BATCH];
    for (uniform int first = 0; first < count; first += BATCH) {
        uniform int size = min(BATCH, count - first);
        foreach (q = 0 ... 3 * size) {
            float x = positions[3 * first + q] * per_cell - 0.5f;
            float cell = floor(x);
            int low = (int)(cell - n * floor((cell + 0.5f) * per_n));
            cells[0][q] = low;
            cells[1][q] = select(low + 1 == n, 0, low + 1);
            weights[0][q] = 1.0f - (x - cell);
            weights[1][q] = x - cell;
        }
        for (uniform int p = 0; p < size; p++) {
            uniform int low = cells[0][3 * p + 2], high = cells[1][3 * p + 2];
            uniform float mass = masses[first + p];
            uniform float to_low = mass * weights[0][3 * p + 2], to_high = mass * weights[1][3 * p + 2];
            #pragma unroll
            for (uniform int a = 0; a < 2; a++) {
                #pragma unroll
                for (uniform int b = 0; b < 2; b++) {
                    uniform float *uniform row = grid + (cells[a][3 * p] * n + cells[b][3 * p + 1]) * n;
                    uniform float share = weights[a][3 * p] * weights[b][3 * p + 1];
                    row[low] += share * to_low;
                    row[high] += share * to_high;
                }
            }
        }
    }
}
"""


def build(particles: int, n: int, copies: int) -> Problem:
    positions, masses = uniform((particles, 3), seed=1, high=BOX), uniform(particles, seed=2, low=0.5, high=2)
    x = positions.T.astype(np.float64) * (n / BOX) - 0.5
    expected = np.zeros(n**3)
    for corner in np.ndindex(2, 2, 2):
        cells = np.floor(x).astype(np.int64) + np.array(corner)[:, None]
        shares = copies * masses * (1 - np.abs(x - cells)).prod(axis=0)
        expected += np.bincount(np.ravel_multi_index(tuple(cells), (n, n, n), mode="wrap"), shares, n**3)
    # In float32, a particle's place in its cell is known to about n / 2**23.
    grid = Output((n, n, n), np.float32, ..., expected.reshape(n, n, n), tolerance=n * 2e-6, accumulates=True)
    count = particles * copies
    args = np.tile(positions, (copies, 1)), np.tile(masses, copies), grid, BOX
    return Problem(args, (count,), (count, n, *np.float32([n / BOX, 1 / n])))


APPLICATION = Application(
    "cloud_in_cell",
    (Kind.SCATTER, Kind.PERIODIC, Kind.SHORT_ROWS, Kind.PYTHON_FLOATS),
    cloud_in_cell,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (203, 5, 1), "cpu": (2**18, 48, 1), "gpu": (2**18, 96, 16)},
    common=COMMON,
    prange=parallel_loop,
)
