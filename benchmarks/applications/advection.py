"""Weather: a semi-Lagrangian step with bilinear interpolation, periodic indices and Python floats."""

import math

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

DT, DX, DY = 900.0, 9000.0, 11000.0
FASTEST_WIND = 40.0


@ka.kernel
def advection(field: ka.Const, u: ka.Const, v: ka.Const, out, dt, dx, dy):
    j, i = ka.indices()
    ny, nx = field.shape
    x = i - u[j, i] * (dt / dx)
    y = j - v[j, i] * (dt / dy)
    i0, j0 = math.floor(x), math.floor(y)
    s, t = x - i0, y - j0
    south = (1 - s) * field[j0 % ny, i0 % nx] + s * field[j0 % ny, (i0 + 1) % nx]
    north = (1 - s) * field[(j0 + 1) % ny, i0 % nx] + s * field[(j0 + 1) % ny, (i0 + 1) % nx]
    out[j, i] = (1 - t) * south + t * north


@serial
def loop(field, u, v, out, dt, dx, dy):
    ny, nx = field.shape
    for j in range(ny):
        for i in range(nx):
            x = i - u[j, i] * (dt / dx)
            y = j - v[j, i] * (dt / dy)
            i0, j0 = math.floor(x), math.floor(y)
            s, t = x - i0, y - j0
            south = (1 - s) * field[j0 % ny, i0 % nx] + s * field[j0 % ny, (i0 + 1) % nx]
            north = (1 - s) * field[(j0 + 1) % ny, i0 % nx] + s * field[(j0 + 1) % ny, (i0 + 1) % nx]
            out[j, i] = (1 - t) * south + t * north


COMMON = """
// The doubles are unused: `cx` and `cy` are dt / dx and dt / dy in float32.
#define PARAMETERS const float *__restrict__ field, const float *__restrict__ u, \\
    const float *__restrict__ v, float *__restrict__ out, double, double, double, int ny, int nx, float cx, \\
    float cy, float per_nx, float per_ny

DEVICE int wrap(float cell, int n, float per_n) { return (int)(cell - n * floorf((cell + 0.5f) * per_n)); }

DEVICE float interpolate(const float *__restrict__ field, float x, float y, int nx, int ny, float per_nx,
                         float per_ny) {
    float column = floorf(x), row = floorf(y), s = x - column, t = y - row;
    int i0 = wrap(column, nx, per_nx), i1 = i0 + 1 == nx ? 0 : i0 + 1;
    int j0 = wrap(row, ny, per_ny), j1 = j0 + 1 == ny ? 0 : j0 + 1;
    float south = (1.0f - s) * field[j0 * nx + i0] + s * field[j0 * nx + i1];
    float north = (1.0f - s) * field[j1 * nx + i0] + s * field[j1 * nx + i1];
    return (1.0f - t) * south + t * north;
}
"""

CPP = """
extern "C" void advection(PARAMETERS) {
    for (int j = 0; j < ny; j++) {
        #pragma GCC ivdep
        for (int i = 0; i < nx; i++) {
            int at = j * nx + i;
            out[at] = interpolate(field, i - u[at] * cx, j - v[at] * cy, nx, ny, per_nx, per_ny);
        }
    }
}
"""

CUDA = """
extern "C" __global__ void advection(PARAMETERS) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
    int at = j * nx + i;
    out[at] = interpolate(field, i - u[at] * cx, j - v[at] * cy, nx, ny, per_nx, per_ny);
}
"""

ISPC = """
static inline int wrap(float cell, uniform int n, uniform float per_n) {
    return (int)(cell - n * floor((cell + 0.5f) * per_n));
}

export void advection(const uniform float field[], const uniform float u[], const uniform float v[],
                      uniform float out[], uniform double dt, uniform double dx, uniform double dy,
                      uniform int ny, uniform int nx, uniform float cx, uniform float cy,
                      uniform float per_nx, uniform float per_ny) {
    for (uniform int j = 0; j < ny; j++) {
        foreach (i = 0 ... nx) {
            float x = i - u[j * nx + i] * cx, y = j - v[j * nx + i] * cy;
            float column = floor(x), row = floor(y);
            float s = x - column, t = y - row;
            int i0 = wrap(column, nx, per_nx), j0 = wrap(row, ny, per_ny);
            int i1 = select(i0 + 1 == nx, 0, i0 + 1), j1 = select(j0 + 1 == ny, 0, j0 + 1);
            float south = (1.0f - s) * field[j0 * nx + i0] + s * field[j0 * nx + i1];
            float north = (1.0f - s) * field[j1 * nx + i0] + s * field[j1 * nx + i1];
            out[j * nx + i] = (1.0f - t) * south + t * north;
        }
    }
}
"""


def build(ny: int, nx: int) -> Problem:
    field = uniform((ny, nx), seed=1)
    east, north = (np.linspace(1, 1 + 4 * np.pi, n, endpoint=False, dtype=np.float32) for n in (nx, ny))
    u = np.outer(FASTEST_WIND * np.cos(north), np.sin(east))
    v = np.outer(-FASTEST_WIND * np.sin(north), np.cos(east))
    j, i = where = np.divmod(sample(ny * nx, 2**16), nx)
    x, y = i - u[where].astype(np.float64) * (DT / DX), j - v[where].astype(np.float64) * (DT / DY)
    expected = np.zeros(i.size)
    for a, b in np.ndindex(2, 2):
        row, column = np.floor(y).astype(np.int64) + a, np.floor(x).astype(np.int64) + b
        expected += (1 - np.abs(y - row)) * (1 - np.abs(x - column)) * field[row % ny, column % nx]
    # In float32, a departure point is known to about nx / 2**24 of a cell.
    out = Output((ny, nx), np.float32, where, expected, tolerance=(nx + ny) * 2e-7)
    extents = ny, nx, *np.float32([DT / DX, DT / DY, 1 / nx, 1 / ny])
    return Problem((field, u, v, out, DT, DX, DY), (ny, nx), extents)


APPLICATION = Application(
    "advection",
    (Kind.PERIODIC, Kind.PYTHON_FLOATS),
    advection,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (13, 21), "cpu": (600, 1200), "gpu": (3600, 5376)},
    common=COMMON,
)
