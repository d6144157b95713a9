"""Fluids: a D3Q19 BGK step with pull streaming. Periodic indices, a private array and constant tables."""

import itertools

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

C = np.array([c for c in itertools.product((0, 1, -1), repeat=3) if np.abs(c).sum() < 3])
W = np.array([(1 / 3, 1 / 18, 1 / 36)[np.abs(c).sum()] for c in C])
VELOCITIES, WEIGHTS = tuple(map(tuple, C.tolist())), tuple(W.tolist())


@ka.kernel
def lattice_boltzmann(f: ka.Const, out, omega):
    i, j, k = ka.indices()
    _, nx, ny, nz = f.shape
    g = ka.private(19, f.dtype)
    rho = ux = uy = uz = 0.0
    for q in range(19):
        cx, cy, cz = VELOCITIES[q]
        g[q] = f[q, (i - cx) % nx, (j - cy) % ny, (k - cz) % nz]
        rho += g[q]
        ux += cx * g[q]
        uy += cy * g[q]
        uz += cz * g[q]
    ux, uy, uz = ux / rho, uy / rho, uz / rho
    uu = 1.5 * (ux * ux + uy * uy + uz * uz)
    for q in range(19):
        cx, cy, cz = VELOCITIES[q]
        cu = 3 * (cx * ux + cy * uy + cz * uz)
        out[q, i, j, k] = g[q] + omega * (WEIGHTS[q] * rho * (1 + cu + 0.5 * cu * cu - uu) - g[q])


@serial
def loop(f, out, omega):
    _, nx, ny, nz = f.shape
    g = np.empty(19, f.dtype)
    for i in range(nx):
        for j in range(ny):
            for k in range(nz):
                rho = ux = uy = uz = 0.0
                for q in range(19):
                    g[q] = f[q, (i - C[q, 0]) % nx, (j - C[q, 1]) % ny, (k - C[q, 2]) % nz]
                    rho += g[q]
                    ux += C[q, 0] * g[q]
                    uy += C[q, 1] * g[q]
                    uz += C[q, 2] * g[q]
                ux, uy, uz = ux / rho, uy / rho, uz / rho
                uu = 1.5 * (ux * ux + uy * uy + uz * uz)
                for q in range(19):
                    cu = 3 * (C[q, 0] * ux + C[q, 1] * uy + C[q, 2] * uz)
                    out[q, i, j, k] = g[q] + omega * (W[q] * rho * (1 + cu + 0.5 * cu * cu - uu) - g[q])


# Valid in all three languages, given `DEVICE`. `EACH` spells out the 19 directions, so that their
# components are constants; a test on one drops the terms that IEEE rules forbid a compiler to drop.
COLLIDE = """
#define PICK(c, before, here, after) (c > 0 ? before : c < 0 ? after : here)
#define ADD(sum, c, x) if (c) sum += c * x;
#define MOMENTS(q, cx, cy, cz, w) rho += g[q]; ADD(ux, cx, g[q]) ADD(uy, cy, g[q]) ADD(uz, cz, g[q])
#define RELAX(q, cx, cy, cz, w) { \\
    float cu = -0.0f; \\
    ADD(cu, cx, ux) ADD(cu, cy, uy) ADD(cu, cz, uz) \\
    g[q] += omega * (w * rho * (rest + cu * (3.0f + 4.5f * cu)) - g[q]); \\
}
#define PULL(q, cx, cy, cz, w) \\
    g[q] = f[q * cells + (PICK(cx, im, i, ip) * ny + PICK(cy, jm, j, jp)) * nz + PICK(cz, km, k, kp)];
#define PUT(q, cx, cy, cz, w) out[q * cells + (i * ny + j) * nz + k] = g[q];
#define BEFORE(i, n) ((i) == 0 ? n - 1 : (i) - 1)
#define AFTER(i, n) (i == n - 1 ? 0 : i + 1)

DEVICE void collide(float g[19], float omega) {
    float rho = -0.0f, ux = -0.0f, uy = -0.0f, uz = -0.0f;
    EACH(MOMENTS)
    float inverse = 1.0f / rho;
    ux *= inverse, uy *= inverse, uz *= inverse;
    float rest = 1.0f - 1.5f * (ux * ux + uy * uy + uz * uz);
    EACH(RELAX)
}
"""

CPP = """
extern "C" void lattice_boltzmann(const float *__restrict__ f, float *__restrict__ out, double omega,
                                  int nx, int ny, int nz) {
    int cells = nx * ny * nz;
    for (int i = 0; i < nx; i++) {
        for (int j = 0; j < ny; j++) {
            int im = BEFORE(i, nx), ip = AFTER(i, nx), jm = BEFORE(j, ny), jp = AFTER(j, ny);
            auto cell = [&](int km, int k, int kp) __attribute__((always_inline)) {
                float g[19];
                EACH(PULL)
                collide(g, (float)omega);
                EACH(PUT)
            };
            cell(nz - 1, 0, AFTER(0, nz));
            #pragma GCC ivdep
            for (int k = 1; k < nz - 1; k++) cell(k - 1, k, k + 1);
            cell(BEFORE(nz - 1, nz), nz - 1, 0);
        }
    }
}
"""

CUDA = """
extern "C" __global__ void lattice_boltzmann(const float *__restrict__ f, float *__restrict__ out,
                                             double omega, int nx, int ny, int nz) {
    int i = blockIdx.z * blockDim.z + threadIdx.z, im = BEFORE(i, nx), ip = AFTER(i, nx);
    int j = blockIdx.y * blockDim.y + threadIdx.y, jm = BEFORE(j, ny), jp = AFTER(j, ny);
    int k = blockIdx.x * blockDim.x + threadIdx.x, km = BEFORE(k, nz), kp = AFTER(k, nz);
    int cells = nx * ny * nz;
    float g[19];
    EACH(PULL)
    collide(g, (float)omega);
    EACH(PUT)
}
"""

ISPC = """
#define PULL_WRAPPED(q, cx, cy, cz, w) { \\
    uniform int row = q * cells + (PICK(cx, im, i, ip) * ny + PICK(cy, jm, j, jp)) * nz; \\
    if (cz == 0) g[q] = f[row + k]; \\
    else if (k != (cz > 0 ? 0 : nz - 1)) g[q] = f[row - cz + k]; \\
    else g[q] = f[row + (cz > 0 ? nz - 1 : 0)]; \\
}

export void lattice_boltzmann(const uniform float f[], uniform float out[], uniform double omega,
                              uniform int nx, uniform int ny, uniform int nz) {
    uniform int cells = nx * ny * nz;
    for (uniform int i = 0; i < nx; i++) {
        for (uniform int j = 0; j < ny; j++) {
            uniform int im = BEFORE(i, nx), ip = AFTER(i, nx), jm = BEFORE(j, ny), jp = AFTER(j, ny);
            foreach (k = 0 ... nz) {
                float g[19];
                // Only a row's first and last gangs wrap.
                if (any((k == 0) | (k == nz - 1))) {
                    EACH(PULL_WRAPPED)
                } else {
                    int km = k - 1, kp = k + 1;
                    EACH(PULL)
                }
                collide(g, (uniform float)omega);
                EACH(PUT)
            }
        }
    }
}
"""


def build(*shape: int) -> Problem:
    f, omega = uniform((19, *shape), seed=1, low=0.9, high=1.1), 1.2
    f *= W.astype(np.float32)[:, None, None, None]
    cells = np.unravel_index(sample(f[0].size, 2**13), shape)
    g = np.array([f[q][tuple((cells - c[:, None]) % np.c_[list(shape)])] for q, c in enumerate(C)], float)
    rho = g.sum(0)
    u = C.T @ g / rho
    cu = 3 * C @ u
    equilibrium = np.outer(W, rho) * (1 + cu + cu**2 / 2 - 1.5 * (u**2).sum(0))
    out = Output(f.shape, np.float32, (slice(None), *cells), g + omega * (equilibrium - g), tolerance=1e-5)
    return Problem((f, out, omega), shape, shape)


APPLICATION = Application(
    "lattice_boltzmann",
    (Kind.PERIODIC, Kind.PRIVATE, Kind.TABLE, Kind.PYTHON_FLOATS),
    lattice_boltzmann,
    loop,
    CPP,
    CUDA,
    "#define DEVICE static inline\n" + COLLIDE + ISPC,
    build,
    sizes={"tiny": (3, 2, 11), "cpu": (30, 34, 120), "gpu": (136, 136, 128)},
    common=COLLIDE,
    constants={"EACH(X)": " ".join(f"X({q}, {x}, {y}, {z}, {W[q]:.10f}f)" for q, (x, y, z) in enumerate(C))},
)
