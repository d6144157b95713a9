"""Solid mechanics: the rotation in each 3x3 deformation gradient, by Newton's iteration. Short rows."""

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.applications.vec import ISPC_ROWS, mat3, store3x3
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform


@ka.kernel
def polar_decomposition(F: ka.Const, R):
    p = ka.index()
    r = mat3(F[p])
    for _ in range(8):
        r = 0.5 * (r + r.inverse_transpose())
    store3x3(R[p], r)


@serial
def loop(F, R):
    c = np.empty((3, 3), F.dtype)
    for p in range(len(F)):
        r = R[p]
        for i in range(3):
            for j in range(3):
                r[i, j] = F[p, i, j]
        for _ in range(8):
            for i in range(3):
                for j in range(3):
                    a, b, m, n = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
                    c[i, j] = r[a, m] * r[b, n] - r[a, n] * r[b, m]
            scale = 1 / (r[0, 0] * c[0, 0] + r[0, 1] * c[0, 1] + r[0, 2] * c[0, 2])
            for i in range(3):
                for j in range(3):
                    r[i, j] = 0.5 * (r[i, j] + c[i, j] * scale)


# Valid in all three languages, given `DEVICE` and `UNIFORM`.
STEP = """
#define COFACTOR(i, j) (r[(i + 1) % 3][(j + 1) % 3] * r[(i + 2) % 3][(j + 2) % 3] \\
                      - r[(i + 1) % 3][(j + 2) % 3] * r[(i + 2) % 3][(j + 1) % 3])

DEVICE void newton_step(float r[3][3]) {
    float c[3][3] = {{COFACTOR(0, 0), COFACTOR(0, 1), COFACTOR(0, 2)},
                     {COFACTOR(1, 0), COFACTOR(1, 1), COFACTOR(1, 2)},
                     {COFACTOR(2, 0), COFACTOR(2, 1), COFACTOR(2, 2)}};
    float scale = 0.5f / (r[0][0] * c[0][0] + r[0][1] * c[0][1] + r[0][2] * c[0][2]);
    #pragma unroll
    for (UNIFORM int i = 0; i < 3; i++) {
        #pragma unroll
        for (UNIFORM int j = 0; j < 3; j++) r[i][j] = 0.5f * r[i][j] + scale * c[i][j];
    }
}
"""

# g++ vectorises across matrices only once a block of them is transposed.
CPP = """
extern "C" void polar_decomposition(const float (*__restrict__ F)[9], float (*__restrict__ R)[9], int n) {
    for (int first = 0; first < n; first += 32) {
        int size = min(32, n - first);
        float block[9][32];
        for (int p = 0; p < size; p++)
            for (int e = 0; e < 9; e++) block[e][p] = F[first + p][e];
        for (int step = 0; step < 8; step++) {
            for (int p = 0; p < size; p++) {
                float r[3][3];
                for (int e = 0; e < 9; e++) r[e / 3][e % 3] = block[e][p];
                newton_step(r);
                for (int e = 0; e < 9; e++) block[e][p] = r[e / 3][e % 3];
            }
        }
        for (int p = 0; p < size; p++)
            for (int e = 0; e < 9; e++) R[first + p][e] = block[e][p];
    }
}
"""

CUDA = """
extern "C" __global__ void polar_decomposition(const float *__restrict__ F, float *__restrict__ R, int n) {
    int p = blockIdx.x * blockDim.x + threadIdx.x;
    float r[3][3];
    for (int e = 0; e < 9; e++) r[e / 3][e % 3] = F[9 * p + e];
    #pragma unroll
    for (int step = 0; step < 8; step++) newton_step(r);
    for (int e = 0; e < 9; e++) R[9 * p + e] = r[e / 3][e % 3];
}
"""

ISPC = """
export void polar_decomposition(const uniform float F[], uniform float R[], uniform int n) {
    for (uniform int p = 0; p < n; p += programCount) {
        float r[3][3];
        load3x3(F, p, n, r);
        for (uniform int step = 0; step < 8; step++) newton_step(r);
        store3x3(R, p, n, r);
    }
}
"""


def build(n: int) -> Problem:
    F = uniform((n, 3, 3), seed=1, low=-0.2, high=0.2)
    F += np.eye(3, dtype=np.float32)
    where = sample(n, 2**12)
    U, _, Vt = np.linalg.svd(F[where].astype(float))
    return Problem((F, Output(F.shape, np.float32, where, U @ Vt, tolerance=1e-5)), (n,), (n,))


APPLICATION = Application(
    "polar_decomposition",
    (Kind.SHORT_ROWS, Kind.PYTHON_FLOATS),
    polar_decomposition,
    loop,
    CPP,
    CUDA,
    "#define DEVICE static inline\n#define UNIFORM uniform\n" + ISPC_ROWS + STEP + ISPC,
    build,
    sizes={"tiny": (37,), "cpu": (2**17,), "gpu": (2**22,)},
    common="#define UNIFORM\n" + STEP,
)
