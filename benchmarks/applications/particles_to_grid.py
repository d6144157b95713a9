"""Solid mechanics: MLS-MPM's transfer from particles to the grid. Short rows, 3x3 algebra and scatter-add."""

import math

import numba
import numpy as np
from numba import prange

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.applications.mpm import (
    C_STENCIL,
    CONSTANTS,
    DT,
    DX,
    LAM,
    MASS,
    MU,
    VOL,
    N,
    stencil,
    taps,
    weights,
)
from benchmarks.applications.vec import EYE, ISPC_ROWS, Vec3, mat3, store3x3, vec3
from benchmarks.case import parallel, serial
from benchmarks.problem import Output, Problem


@ka.kernel
def particles_to_grid(x: ka.Const, v: ka.Const, C: ka.Const, F: ka.Const, F_new, grid):
    """grid[..., :3] is momentum and grid[..., 3] is mass."""
    p = ka.index()
    base, f, w = stencil(vec3(x[p]))
    Cp = mat3(C[p])
    Fp = (EYE + DT * Cp) @ mat3(F[p])
    store3x3(F_new[p], Fp)
    tau = MU * (Fp @ Fp.T - EYE) + LAM * math.log(Fp.det()) * EYE
    affine = (-DT * VOL * 4 * N * N) * tau + MASS * Cp
    momentum = MASS * vec3(v[p])
    for i, j, k in np.ndindex(3, 3, 3):
        weight = w[i].x * w[j].y * w[k].z
        dp = weight * (momentum + affine @ ((Vec3(i, j, k) - f) * DX))
        node = grid[base.x + i, base.y + j, base.z + k]
        for d in range(3):
            ka.atomic.add(node, d, dp[d])
        ka.atomic.add(node, 3, weight * MASS)


@serial
def loop(x, v, C, F, F_new, grid):
    base, f, w, A = np.empty(3, np.int64), np.empty(3), np.empty((3, 3)), np.empty((3, 3))
    for p in range(len(x)):
        weights(x, p, base, f, w)
        G = F_new[p]
        for a in range(3):
            for b in range(3):
                G[a, b] = F[p, a, b] + DT * (
                    C[p, a, 0] * F[p, 0, b] + C[p, a, 1] * F[p, 1, b] + C[p, a, 2] * F[p, 2, b]
                )
        J = (
            G[0, 0] * (G[1, 1] * G[2, 2] - G[1, 2] * G[2, 1])
            - G[0, 1] * (G[1, 0] * G[2, 2] - G[1, 2] * G[2, 0])
            + G[0, 2] * (G[1, 0] * G[2, 1] - G[1, 1] * G[2, 0])
        )
        pressure = LAM * math.log(J) - MU
        for a in range(3):
            for b in range(3):
                tau = MU * (G[a, 0] * G[b, 0] + G[a, 1] * G[b, 1] + G[a, 2] * G[b, 2]) + pressure * (a == b)
                A[a, b] = -DT * VOL * 4 * N * N * tau + MASS * C[p, a, b]
        for i in range(3):
            for j in range(3):
                for k in range(3):
                    weight = w[i, 0] * w[j, 1] * w[k, 2]
                    gi, gj, gk = base[0] + i, base[1] + j, base[2] + k
                    for d in range(3):
                        arm = A[d, 0] * (i - f[0]) + A[d, 1] * (j - f[1]) + A[d, 2] * (k - f[2])
                        grid[gi, gj, gk, d] += weight * (MASS * v[p, d] + arm * DX)
                    grid[gi, gj, gk, 3] += weight * MASS


@parallel
def on_threads(x, v, C, F, F_new, grid):
    threads = numba.get_num_threads()
    grids = np.empty((threads, N, N, N, 4), grid.dtype)
    for t in prange(threads):
        a, b = len(x) * t // threads, len(x) * (t + 1) // threads
        grids[t] = 0
        loop(x[a:b], v[a:b], C[a:b], F[a:b], F_new[a:b], grids[t])
    total, parts = grid.reshape(N, -1), grids.reshape(threads, N, -1)
    for i in prange(N):
        for t in range(threads):
            for e in range(total.shape[1]):
                total[i, e] += parts[t, i, e]


# What a particle gives node (i, j, k) is its weight times q[3] + i * q[0] + j * q[1] + k * q[2].
PARTICLE = """
DEVICE void particle(const float f[3], const float v[3], const float C[3][3], const float F[3][3],
                     float G[3][3], float q[4][4]) {
    #pragma unroll
    for (UNIFORM int a = 0; a < 3; a++) {
        #pragma unroll
        for (UNIFORM int b = 0; b < 3; b++)
            G[a][b] = F[a][b] + DT * (C[a][0] * F[0][b] + C[a][1] * F[1][b] + C[a][2] * F[2][b]);
    }
    float J = G[0][0] * (G[1][1] * G[2][2] - G[1][2] * G[2][1])
            - G[0][1] * (G[1][0] * G[2][2] - G[1][2] * G[2][0])
            + G[0][2] * (G[1][0] * G[2][1] - G[1][1] * G[2][0]);
    float pressure = LAM * logf(J) - MU;
    #pragma unroll
    for (UNIFORM int a = 0; a < 3; a++) {
        #pragma unroll
        for (UNIFORM int b = 0; b < 3; b++) {
            float tau = MU * (G[a][0] * G[b][0] + G[a][1] * G[b][1] + G[a][2] * G[b][2]);
            if (a == b) tau += pressure;
            q[b][a] = (-DT * VOL * 4 * N * N * DX) * tau + (MASS * DX) * C[a][b];
        }
        q[3][a] = MASS * v[a] - q[0][a] * f[0] - q[1][a] * f[1] - q[2][a] * f[2];
        q[a][3] = 0.0f;
    }
    q[3][3] = MASS;
}
"""

CPP = """
typedef float Node __attribute__((vector_size(16), aligned(4)));

extern "C" void particles_to_grid(const float (*__restrict__ x)[3], const float (*__restrict__ v)[3],
                                  const float (*__restrict__ C)[3][3], const float (*__restrict__ F)[3][3],
                                  float (*__restrict__ F_new)[3][3], Node *__restrict__ grid, int n) {
    for (int p = 0; p < n; p++) {
        float f[3], w[3][3], q[4][4];
        Node *first = grid + stencil(x[p], f, w) / 4, Q[4];
        particle(f, v[p], C[p], F[p], F_new[p], q);
        for (int a = 0; a < 4; a++) Q[a] = Node{q[a][0], q[a][1], q[a][2], q[a][3]};
        #pragma GCC unroll 3
        for (int i = 0; i < 3; i++, Q[3] += Q[0]) {
            Node row = Q[3];
            #pragma GCC unroll 3
            for (int j = 0; j < 3; j++, row += Q[1]) {
                Node value = row;
                for (int k = 0; k < 3; k++, value += Q[2])
                    first[(i * N + j) * N + k] += w[i][0] * w[j][1] * w[k][2] * value;
            }
        }
    }
}
"""

CUDA = """
extern "C" __global__ void particles_to_grid(
        const float (*__restrict__ x)[3], const float (*__restrict__ v)[3],
        const float (*__restrict__ C)[3][3], const float (*__restrict__ F)[3][3],
        float (*__restrict__ F_new)[3][3], float *__restrict__ grid, int n) {
    int p = blockIdx.x * blockDim.x + threadIdx.x;
    float f[3], w[3][3], q[4][4];
    float *first = grid + stencil(x[p], f, w);
    particle(f, v[p], C[p], F[p], F_new[p], q);
    #pragma unroll
    for (int i = 0; i < 3; i++) {
        #pragma unroll
        for (int j = 0; j < 3; j++) {
            #pragma unroll
            for (int k = 0; k < 3; k++) {
                float weight = w[i][0] * w[j][1] * w[k][2], *node = first + ((i * N + j) * N + k) * 4;
                for (int d = 0; d < 3; d++)
                    atomicAdd(node + d, weight * (q[3][d] + i * q[0][d] + j * q[1][d] + k * q[2][d]));
                atomicAdd(node + 3, weight * MASS);
            }
        }
    }
}
"""

ISPC = """
export void particles_to_grid(const uniform float xs[], const uniform float vs[], const uniform float Cs[],
                              const uniform float Fs[], uniform float F_new[], uniform float grid[],
                              uniform int n) {
    for (uniform int p = 0; p < n; p += programCount) {
        float x[3], v[3], C[3][3], F[3][3], G[3][3], f[3], w[3][3], q[4][4];
        load3(xs, p, n, x);
        load3(vs, p, n, v);
        load3x3(Cs, p, n, C);
        load3x3(Fs, p, n, F);
        int offset = stencil(x, f, w);
        particle(f, v, C, F, G, q);
        store3x3(F_new, p, n, G);
        // Particles may share nodes, so they take turns, each with a node's four values as one vector.
        uniform float<4> Q[4][programCount];
        #pragma unroll
        for (uniform int a = 0; a < 4; a++)
            soa_to_aos4(q[a][0], q[a][1], q[a][2], q[a][3], (uniform float *uniform)&Q[a][0]);
        const uniform float *uniform W = (uniform float *uniform)&w[0][0];
        for (uniform int lane = 0; lane < min(programCount, n - p); lane++) {
            uniform float *uniform first = grid + extract(offset, lane);
            uniform float<4> plane = Q[3][lane];
            #pragma unroll
            for (uniform int i = 0; i < 3; i++) {
                uniform float<4> row = plane;
                #pragma unroll
                for (uniform int j = 0; j < 3; j++) {
                    uniform float<4> value = row;
                    uniform float wij = W[3 * i * programCount + lane] * W[(3 * j + 1) * programCount + lane];
                    #pragma unroll
                    for (uniform int k = 0; k < 3; k++) {
                        // ISPC would take a pointer to a short vector as aligned to 32 bytes.
                        uniform float *uniform node = first + ((i * N + j) * N + k) * 4;
                        uniform float<4> sum;
                        memcpy(&sum, node, 16);
                        sum = sum + wij * W[(3 * k + 2) * programCount + lane] * value;
                        memcpy(node, &sum, 16);
                        value = value + Q[2][lane];
                    }
                    row = row + Q[1][lane];
                }
                plane = plane + Q[0][lane];
            }
        }
    }
}
"""
ISPC_PRELUDE = """
#define DEVICE static inline
#define UNIFORM uniform
#define logf log
"""


def build(distinct: int, copies: int) -> Problem:
    rng, eye = np.random.default_rng(0), np.eye(3)
    x, v = rng.uniform(0.1, 0.9, (distinct, 3)), rng.normal(size=(distinct, 3))
    C, F = rng.normal(size=(distinct, 3, 3)), eye + 0.02 * rng.normal(size=(distinct, 3, 3))
    x, v, C, F = (a.astype(np.float32) for a in (x, v, C, F))
    G = (eye + DT * C.astype(float)) @ F
    tau = MU * (G @ G.swapaxes(1, 2) - eye) + LAM * np.log(np.linalg.det(G))[:, None, None] * eye
    affine = -DT * VOL * 4 * N * N * tau + MASS * C
    grid = np.zeros((4, N**3))
    for node, weight, arm in taps(x):
        momentum = MASS * v + np.einsum("pab,pb->pa", affine, arm * DX)
        for total, value in zip(grid, (*momentum.T, MASS), strict=True):
            total += np.bincount(node, copies * weight * value, N**3)
    grid = grid.T.reshape(N, N, N, 4)
    n, reached = distinct * copies, np.nonzero(grid[..., 3])
    return Problem(
        (
            *(np.concatenate([a] * copies) for a in (x, v, C, F)),
            Output((n, 3, 3), np.float32, slice(n - distinct, n), G, tolerance=1e-5),
            Output(grid.shape, np.float32, reached, grid[reached], tolerance=2e-4, accumulates=True),
        ),
        (n,),
        (n,),
    )


APPLICATION = Application(
    "particles_to_grid",
    (Kind.SCATTER, Kind.SHORT_ROWS, Kind.PYTHON_FLOATS),
    particles_to_grid,
    loop,
    CPP,
    CUDA,
    ISPC_PRELUDE + ISPC_ROWS + C_STENCIL + PARTICLE + ISPC,
    build,
    sizes={"tiny": (37, 1), "cpu": (2**15, 1), "gpu": (2**15, 16)},
    common="#define UNIFORM\n" + C_STENCIL + PARTICLE,
    constants=CONSTANTS,
    prange=on_threads,
)
