"""Metallurgy: a step of an alloy's separation into phases. A stencil of stencils, with periodic indices."""

import numpy as np
from numba.extending import register_jitable

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

MOBILITY, KAPPA = 1.0, 0.5


@register_jitable
def potential(c, i, j, dx):
    h, w = c.shape
    around = c[(i - 1) % h, j] + c[(i + 1) % h, j] + c[i, (j - 1) % w] + c[i, (j + 1) % w]
    return c[i, j] ** 3 - c[i, j] - KAPPA * (around - 4 * c[i, j]) / dx**2


@ka.kernel
def cahn_hilliard(c: ka.Const, out, dx, dt):
    i, j = ka.indices()
    h, w = c.shape
    around = (
        potential(c, (i - 1) % h, j, dx)
        + potential(c, (i + 1) % h, j, dx)
        + potential(c, i, (j - 1) % w, dx)
        + potential(c, i, (j + 1) % w, dx)
    )
    out[i, j] = c[i, j] + dt * MOBILITY * (around - 4 * potential(c, i, j, dx)) / dx**2


@serial
def loop(c, out, dx, dt):
    """A loop can keep each potential for its neighbours."""
    h, w = c.shape
    mu = np.empty_like(c)
    for i in range(h):
        for j in range(w):
            mu[i, j] = potential(c, i, j, dx)
    for i in range(h):
        for j in range(w):
            around = mu[(i - 1) % h, j] + mu[(i + 1) % h, j] + mu[i, (j - 1) % w] + mu[i, (j + 1) % w]
            out[i, j] = c[i, j] + dt * MOBILITY * (around - 4 * mu[i, j]) / dx**2


# Text for all three twins. `stiffness` is KAPPA / dx**2, and `rate` is dt * MOBILITY / dx**2.
POTENTIAL = """
#define POTENTIAL(centre, around) (centre * (centre * centre + (4 * stiffness - 1)) - stiffness * (around))
"""

COMMON = (
    """
#define PARAMETERS const float *__restrict__ c, float *__restrict__ out, double, double, int h, int w, \\
    float stiffness, float rate
"""
    + POTENTIAL
)

CPP = """
// One row of potentials, with a periodic copy beyond each end.
DEVICE void potentials(const float *c, long i, long h, long w, float stiffness, float *__restrict__ mu) {
    const float *up = c + (i + h - 1) % h * w, *row = c + (i + h) % h * w, *down = c + (i + 1) % h * w;
    for (long j = 1; j < w - 1; j++) mu[j] = POTENTIAL(row[j], up[j] + down[j] + row[j - 1] + row[j + 1]);
    mu[0] = mu[w] = POTENTIAL(row[0], up[0] + down[0] + row[w - 1] + row[1]);
    mu[-1] = mu[w - 1] = POTENTIAL(row[w - 1], up[w - 1] + down[w - 1] + row[w - 2] + row[0]);
}

// Three rows of potentials roll down the grid, so each is computed once and stays in the cache.
extern "C" void cahn_hilliard(PARAMETERS) {
    long pitch = (w + 31) & -16;
    float *rows = (float *)__builtin_alloca_with_align(4 * (3 * pitch + 16), 512);
    float *up = rows + 16, *mu = up + pitch, *down = mu + pitch;
    potentials(c, -1, h, w, stiffness, up), potentials(c, 0, h, w, stiffness, mu);
    for (long i = 0; i < h; i++) {
        potentials(c, i + 1, h, w, stiffness, down);
        for (long j = 0; j < w; j++)
            out[i * w + j] = c[i * w + j] + rate * (up[j] + down[j] + mu[j - 1] + mu[j + 1] - 4 * mu[j]);
        float *spare = up;
        up = mu, mu = down, down = spare;
    }
}
"""

CUDA = """
#define EACH(k, first, end) _Pragma("unroll") for (int k = first; k < end; k++)

// A thread takes four cells of a row, whose length is a multiple of four, so three blocks in four are spare.
extern "C" __global__ void cahn_hilliard(PARAMETERS) {
    if (blockIdx.x % 4) return;
    int i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + 4 * threadIdx.x;
    if (j >= w) return;
    int left = j ? j - 2 : w - 2, right = j + 4 < w ? j + 4 : 0;
    float v[5][8], mu[5][8], next[4];
    EACH(y, 0, 5) {
        int at = i + y - 2;
        const float *row = c + (at < 0 ? at + h : at >= h ? at - h : at) * w;
        float4 middle = *(const float4 *)(row + j);
        v[y][2] = middle.x, v[y][3] = middle.y, v[y][4] = middle.z, v[y][5] = middle.w;
        if (y == 2) {
            float2 a = *(const float2 *)(row + left), b = *(const float2 *)(row + right);
            v[y][0] = a.x, v[y][1] = a.y, v[y][6] = b.x, v[y][7] = b.y;
        } else if (y % 2)
            v[y][1] = row[left + 1], v[y][6] = row[right];
    }
    EACH(y, 1, 4) EACH(x, 1, 7) if (y == 2 || (x > 1 && x < 6))
        mu[y][x] = POTENTIAL(v[y][x], v[y - 1][x] + v[y + 1][x] + v[y][x - 1] + v[y][x + 1]);
    EACH(x, 2, 6)
        next[x - 2] = v[2][x] + rate * (mu[1][x] + mu[3][x] + mu[2][x - 1] + mu[2][x + 1] - 4 * mu[2][x]);
    *(float4 *)(out + i * w + j) = make_float4(next[0], next[1], next[2], next[3]);
}
"""

ISPC = (
    POTENTIAL
    + """
typedef uniform float *uniform Row;

// One row of potentials, with a periodic copy beyond each end.
static inline void potentials(Row c, uniform int i, uniform int h, uniform int w, uniform float stiffness,
                              Row mu) {
    Row up = c + (i + h - 1) % h * w, row = c + (i + h) % h * w, down = c + (i + 1) % h * w;
    foreach (j = 1 ... w - 1) mu[j] = POTENTIAL(row[j], up[j] + down[j] + row[j - 1] + row[j + 1]);
    mu[0] = mu[w] = POTENTIAL(row[0], up[0] + down[0] + row[w - 1] + row[1]);
    mu[-1] = mu[w - 1] = POTENTIAL(row[w - 1], up[w - 1] + down[w - 1] + row[w - 2] + row[0]);
}

// Three rows of potentials roll down the grid, so each is computed once and stays in the cache.
export void cahn_hilliard(uniform float c[], uniform float out[], uniform double dx, uniform double dt,
                          uniform int h, uniform int w, uniform float stiffness, uniform float rate) {
    uniform int pitch = (w + 31) & -16;
    Row rows = uniform new uniform float[3 * pitch + 16];
    Row up = rows + 16, mu = rows + 16 + pitch, down = rows + 16 + 2 * pitch;
    potentials(c, -1, h, w, stiffness, up);
    potentials(c, 0, h, w, stiffness, mu);
    for (uniform int i = 0; i < h; i++) {
        potentials(c, i + 1, h, w, stiffness, down);
        Row from = c + i * w, to = out + i * w, spare = up;
        foreach (j = 0 ... w) to[j] = from[j] + rate * (up[j] + down[j] + mu[j - 1] + mu[j + 1] - 4 * mu[j]);
        up = mu, mu = down, down = spare;
    }
    delete[] rows;
}
"""
)


def build(h: int, w: int) -> Problem:
    c, dx, dt = uniform((h, w), seed=1, low=-1, high=1), 0.8, 0.01
    # The Laplacian and the biharmonic operator as weights on a window of five by five.
    laplacian = np.pad([[0, 1, 0], [1, -4, 1], [0, 1, 0]], 1) / dx**2
    biharmonic = np.pad([[2, -8, 2], [-8, 20, -8], [2, -8, 2]], 1) / dx**4
    biharmonic[2, ::4] = biharmonic[::4, 2] = 1 / dx**4
    i, j = np.divmod(sample(h * w, 2**16), w)
    reach = np.arange(-2, 3)
    near = c[(i[:, None, None] + reach[:, None]) % h, (j[:, None, None] + reach) % w].astype(np.float64)
    change = (laplacian * (near**3 - near) - KAPPA * biharmonic * near).sum(axis=(1, 2))
    out = Output((h, w), np.float32, (i, j), c[i, j] + dt * MOBILITY * change, tolerance=1e-5)
    return Problem((c, out, dx, dt), (h, w), (h, w, *np.float32([KAPPA / dx**2, dt * MOBILITY / dx**2])))


APPLICATION = Application(
    "cahn_hilliard",
    (Kind.PERIODIC, Kind.PYTHON_FLOATS),
    cahn_hilliard,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (11, 19), "cpu": (1800, 2000), "gpu": (9216, 12288)},
    common=COMMON,
)
