"""Seismology: a time step of the wave equation, of eighth order in space. A table and Python floats."""

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

RADIUS = 4
WEIGHTS = (-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560)
DT, SPACING = 0.001, 12.5


@ka.kernel
def acoustic_waves(previous: ka.Const, current: ka.Const, velocity: ka.Const, following, dt, spacing):
    z, y, x = ka.indices()
    laplacian = 3 * WEIGHTS[0] * current[z, y, x]
    for r in range(1, RADIUS + 1):
        along_x = current[z, y, x - r] + current[z, y, x + r]
        along_y = current[z, y - r, x] + current[z, y + r, x]
        along_z = current[z - r, y, x] + current[z + r, y, x]
        laplacian += WEIGHTS[r] * (along_x + along_y + along_z)
    courant = velocity[z, y, x] * (dt / spacing)
    following[z, y, x] = 2 * current[z, y, x] - previous[z, y, x] + courant**2 * laplacian


@serial
def loop(previous, current, velocity, following, dt, spacing):
    nz, ny, nx = current.shape
    for z in range(RADIUS, nz - RADIUS):
        for y in range(RADIUS, ny - RADIUS):
            for x in range(RADIUS, nx - RADIUS):
                laplacian = 3 * WEIGHTS[0] * current[z, y, x]
                for r in range(1, RADIUS + 1):
                    along_x = current[z, y, x - r] + current[z, y, x + r]
                    along_y = current[z, y - r, x] + current[z, y + r, x]
                    along_z = current[z - r, y, x] + current[z + r, y, x]
                    laplacian += WEIGHTS[r] * (along_x + along_y + along_z)
                courant = velocity[z, y, x] * (dt / spacing)
                following[z, y, x] = 2 * current[z, y, x] - previous[z, y, x] + courant**2 * laplacian


COMMON = """
// The doubles are unused: `ratio` is dt / spacing in float32. The sizes include the halo.
#define PARAMETERS const float *__restrict__ previous, const float *__restrict__ current, \\
    const float *__restrict__ velocity, float *__restrict__ following, double, double, int nz, int ny, \\
    int nx, float ratio

DEVICE float stepped(const float *__restrict__ p, float previous, float courant, int row, int plane) {
    const float weights[] = {WEIGHTS};
    float laplacian = 3 * weights[0] * p[0];
    for (int r = 1; r <= RADIUS; r++) {
        float along_y = p[-r * row] + p[r * row], along_z = p[-r * plane] + p[r * plane];
        laplacian += weights[r] * (p[-r] + p[r] + along_y + along_z);
    }
    return 2 * p[0] - previous + courant * courant * laplacian;
}
"""

CPP = """
extern "C" void acoustic_waves(PARAMETERS) {
    // A band of rows goes through all planes, so that its neighbours in z stay in the cache.
    for (int first = RADIUS; first < ny - RADIUS; first += BAND)
        for (int z = RADIUS; z < nz - RADIUS; z++)
            for (int y = first; y < min(first + BAND, ny - RADIUS); y++) {
                int64_t row = (z * ny + y) * nx;
                #pragma GCC ivdep
                for (int64_t at = row + RADIUS; at < row + nx - RADIUS; at++)
                    following[at] = stepped(current + at, previous[at], velocity[at] * ratio, nx, ny * nx);
            }
}
"""

CUDA = """
extern "C" __global__ void acoustic_waves(PARAMETERS) {
    int x = blockIdx.x * blockDim.x + threadIdx.x + RADIUS;
    int y = blockIdx.y * blockDim.y + threadIdx.y + RADIUS;
    int z = blockIdx.z * blockDim.z + threadIdx.z + RADIUS;
    int at = (z * ny + y) * nx + x;
    following[at] = stepped(current + at, previous[at], velocity[at] * ratio, nx, ny * nx);
}
"""

ISPC = """
static const uniform float weights[] = {WEIGHTS};

export void acoustic_waves(const uniform float previous[], const uniform float current[],
                           const uniform float velocity[], uniform float following[], uniform double dt,
                           uniform double spacing, uniform int nz, uniform int ny, uniform int nx,
                           uniform float ratio) {
    // A band of rows goes through all planes, so that its neighbours in z stay in the cache.
    uniform int64 row = nx, plane = ny * nx;
    for (uniform int first = RADIUS; first < ny - RADIUS; first += BAND)
        for (uniform int z = RADIUS; z < nz - RADIUS; z++)
            for (uniform int y = first; y < min(first + BAND, ny - RADIUS); y++) {
                uniform int64 start = z * plane + y * row + RADIUS;
                const uniform float *uniform p = current + start;
                foreach (x = 0 ... nx - 2 * RADIUS) {
                    float laplacian = 3 * weights[0] * p[x];
                    #pragma unroll
                    for (uniform int r = 1; r <= RADIUS; r++) {
                        float along_y = (p - r * row)[x] + (p + r * row)[x];
                        float along_z = (p - r * plane)[x] + (p + r * plane)[x];
                        laplacian += weights[r] * ((p - r)[x] + (p + r)[x] + along_y + along_z);
                    }
                    float courant = (velocity + start)[x] * ratio;
                    (following + start)[x] = 2 * p[x] - (previous + start)[x] + courant * courant * laplacian;
                }
            }
}
"""


def build(nz: int, ny: int, nx: int) -> Problem:
    inner = nz, ny, nx
    shape = tuple(n + 2 * RADIUS for n in inner)
    previous, current = (uniform(shape, seed, low=-1, high=1) for seed in (1, 2))
    velocity = uniform(shape, seed=3, low=1500, high=4500)
    at = np.array(np.unravel_index(sample(nz * ny * nx, 2**16), inner)) + RADIUS
    where = tuple(at)
    laplacian = sum(
        WEIGHTS[abs(r)] * current[tuple(at + r * axis)].astype(np.float64)
        for axis in np.eye(3, dtype=np.int64)[:, :, None]
        for r in range(-RADIUS, RADIUS + 1)
    )
    expected = 2.0 * current[where] - previous[where] + (velocity[where] * DT / SPACING) ** 2 * laplacian
    halo = current.size - nz * ny * nx
    following = Output(shape, np.float32, where, expected, tolerance=5e-6, untouched=halo)
    ndrange = tuple(range(RADIUS, RADIUS + n) for n in inner)
    args = previous, current, velocity, following, DT, SPACING
    return Problem(args, ndrange, (*shape, np.float32(DT / SPACING)))


APPLICATION = Application(
    "acoustic_waves",
    (Kind.TABLE, Kind.PYTHON_FLOATS),
    acoustic_waves,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (3, 5, 21), "cpu": (64, 96, 160), "gpu": (224, 384, 384)},
    common=COMMON,
    constants={"RADIUS": RADIUS, "BAND": 32, "WEIGHTS": ", ".join(f"{w:.9e}f" for w in WEIGHTS)},
)
