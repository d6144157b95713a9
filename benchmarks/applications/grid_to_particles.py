"""Solid mechanics: MLS-MPM's transfer from the grid to particles. Short rows and gathers."""

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.applications.mpm import C_STENCIL, CONSTANTS, DT, N, stencil, taps, weights
from benchmarks.applications.vec import EYE, ISPC_ROWS, Vec3, store3x3, vec3
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform


@ka.kernel
def grid_to_particles(x: ka.Const, grid: ka.Const, x_new, v, C):
    p = ka.index()
    base, f, w = stencil(vec3(x[p]))
    vp, Cp = Vec3(0.0, 0.0, 0.0), 0.0 * EYE
    for i, j, k in np.ndindex(3, 3, 3):
        gv = w[i].x * w[j].y * w[k].z * vec3(grid[base.x + i, base.y + j, base.z + k])
        vp += gv
        Cp += 4 * N * gv.outer(Vec3(i, j, k) - f)
    v[p] = vp
    x_new[p] = vec3(x[p]) + DT * vp
    store3x3(C[p], Cp)


@serial
def loop(x, grid, x_new, v, C):
    base, f, w = np.empty(3, np.int64), np.empty(3), np.empty((3, 3))
    for p in range(len(x)):
        weights(x, p, base, f, w)
        for d in range(3):
            s = c0 = c1 = c2 = 0.0
            for i in range(3):
                for j in range(3):
                    for k in range(3):
                        gv = w[i, 0] * w[j, 1] * w[k, 2] * grid[base[0] + i, base[1] + j, base[2] + k, d]
                        s += gv
                        c0 += gv * (i - f[0])
                        c1 += gv * (j - f[1])
                        c2 += gv * (k - f[2])
            v[p, d], C[p, d, 0], C[p, d, 1], C[p, d, 2] = s, 4 * N * c0, 4 * N * c1, 4 * N * c2
            x_new[p, d] = x[p, d] + DT * s


CPP = """
typedef float Node __attribute__((vector_size(16), aligned(4)));

extern "C" void grid_to_particles(const float (*__restrict__ x)[3], const Node *__restrict__ grid,
                                  float (*__restrict__ x_new)[3], float (*__restrict__ v)[3],
                                  float (*__restrict__ C)[3][3], int n) {
    for (int p = 0; p < n; p++) {
        float f[3], w[3][3];
        const Node *first = grid + stencil(x[p], f, w) / 4;
        Node sum = {}, moment[3] = {};
        #pragma GCC unroll 3
        for (int i = 0; i < 3; i++) {
            #pragma GCC unroll 3
            for (int j = 0; j < 3; j++) {
                for (int k = 0; k < 3; k++) {
                    Node gv = w[i][0] * w[j][1] * w[k][2] * first[(i * N + j) * N + k];
                    sum += gv;
                    moment[0] += gv * (i - f[0]), moment[1] += gv * (j - f[1]), moment[2] += gv * (k - f[2]);
                }
            }
        }
        for (int d = 0; d < 3; d++) {
            v[p][d] = sum[d];
            x_new[p][d] = x[p][d] + DT * sum[d];
            for (int e = 0; e < 3; e++) C[p][d][e] = 4 * N * moment[e][d];
        }
    }
}
"""

CUDA = """
extern "C" __global__ void grid_to_particles(
        const float (*__restrict__ x)[3], const float4 *__restrict__ grid, float (*__restrict__ x_new)[3],
        float (*__restrict__ v)[3], float (*__restrict__ C)[3][3], int n) {
    int p = blockIdx.x * blockDim.x + threadIdx.x;
    float f[3], w[3][3], sum[3] = {}, moment[3][3] = {};
    const float4 *first = grid + stencil(x[p], f, w) / 4;
    #pragma unroll
    for (int i = 0; i < 3; i++) {
        #pragma unroll
        for (int j = 0; j < 3; j++) {
            #pragma unroll
            for (int k = 0; k < 3; k++) {
                float4 node = first[(i * N + j) * N + k];
                float weight = w[i][0] * w[j][1] * w[k][2];
                float gv[3] = {weight * node.x, weight * node.y, weight * node.z};
                for (int d = 0; d < 3; d++) {
                    sum[d] += gv[d];
                    moment[d][0] += gv[d] * (i - f[0]);
                    moment[d][1] += gv[d] * (j - f[1]);
                    moment[d][2] += gv[d] * (k - f[2]);
                }
            }
        }
    }
    for (int d = 0; d < 3; d++) {
        v[p][d] = sum[d];
        x_new[p][d] = x[p][d] + DT * sum[d];
        for (int e = 0; e < 3; e++) C[p][d][e] = 4 * N * moment[d][e];
    }
}
"""

ISPC = """
export void grid_to_particles(const uniform float xs[], const uniform float grid[], uniform float x_new[],
                              uniform float vs[], uniform float Cs[], uniform int n) {
    for (uniform int p = 0; p < n; p += programCount) {
        float x[3], f[3], w[3][3], v[3] = {0, 0, 0}, C[3][3] = {{0, 0, 0}, {0, 0, 0}, {0, 0, 0}};
        load3(xs, p, n, x);
        int first = stencil(x, f, w);
        #pragma unroll
        for (uniform int i = 0; i < 3; i++) {
            #pragma unroll
            for (uniform int j = 0; j < 3; j++) {
                #pragma unroll
                for (uniform int k = 0; k < 3; k++) {
                    float weight = w[i][0] * w[j][1] * w[k][2];
                    #pragma unroll
                    for (uniform int d = 0; d < 3; d++) {
                        float gv = weight * grid[first + ((i * N + j) * N + k) * 4 + d];
                        v[d] += gv;
                        C[d][0] += gv * (i - f[0]), C[d][1] += gv * (j - f[1]), C[d][2] += gv * (k - f[2]);
                    }
                }
            }
        }
        #pragma unroll
        for (uniform int d = 0; d < 3; d++) {
            x[d] += DT * v[d];
            C[d][0] *= 4.0f * N, C[d][1] *= 4.0f * N, C[d][2] *= 4.0f * N;
        }
        store3(x_new, p, n, x);
        store3(vs, p, n, v);
        store3x3(Cs, p, n, C);
    }
}
"""


def build(n: int) -> Problem:
    x, grid = uniform((n, 3), seed=1, low=0.1, high=0.9), uniform((N, N, N, 4), seed=2, low=-1)
    where = sample(n, 2**12)
    v, C = np.zeros((where.size, 3)), np.zeros((where.size, 3, 3))
    for node, weight, arm in taps(x[where]):
        gv = weight[:, None] * grid.reshape(-1, 4)[node, :3]
        v += gv
        C += 4 * N * gv[:, :, None] * arm[:, None]
    return Problem(
        (
            x,
            grid,
            Output((n, 3), np.float32, where, x[where] + DT * v, tolerance=1e-6),
            Output((n, 3), np.float32, where, v, tolerance=1e-5),
            Output((n, 3, 3), np.float32, where, C, tolerance=1e-5),
        ),
        (n,),
        (n,),
    )


APPLICATION = Application(
    "grid_to_particles",
    (Kind.SHORT_ROWS, Kind.PYTHON_FLOATS),
    grid_to_particles,
    loop,
    CPP,
    CUDA,
    "#define DEVICE static inline\n" + ISPC_ROWS + C_STENCIL + ISPC,
    build,
    sizes={"tiny": (37,), "cpu": (2**16,), "gpu": (2**21,)},
    common=C_STENCIL,
    constants=CONSTANTS,
)
