"""Linear algebra: a batch of 6x6 Cholesky factorisations in float64. A private array and short rows."""

import math

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

N = 6


@ka.kernel
def cholesky(A: ka.Const, out):
    """One item for each matrix, in private memory."""
    b = ka.index()
    L = ka.private((N, N), A.dtype)
    L[...] = 0
    for i in range(N):
        for j in range(i + 1):
            s = A[b, i, j] - sum(L[i, k] * L[j, k] for k in range(j))
            L[i, j] = math.sqrt(s) if i == j else s / L[j, j]
    out[b] = L


@serial
def loop(A, out):
    for b in range(len(A)):
        for i in range(N):
            for j in range(i + 1):
                s = A[b, i, j]
                for k in range(j):
                    s -= out[b, i, k] * out[b, j, k]
                out[b, i, j] = math.sqrt(s) if i == j else s / out[b, j, j]
            for j in range(i + 1, N):
                out[b, i, j] = 0


# Valid in all three languages, given `DEVICE` and `UNIFORM`. Loops have constant bounds, to unroll fully.
FACTORISE = """
DEVICE void factorise(const double *A, double L[N][N]) {
    #pragma unroll
    for (UNIFORM int j = 0; j < N; j++) {
        double inverse = 0;
        #pragma unroll
        for (UNIFORM int i = 0; i < N; i++) {
            double s = 0;
            if (i >= j) s = A[i * N + j];
            #pragma unroll
            for (UNIFORM int k = 0; k < N; k++)
                if (i >= j && k < j) s -= L[i][k] * L[j][k];
            if (i == j) {
                s = sqrt(s);
                inverse = 1 / s;
            }
            L[i][j] = i > j ? s * inverse : s;
        }
    }
}
"""

CPP = """
extern "C" void cholesky(const double *__restrict__ A, double (*__restrict__ out)[N][N], int n) {
    for (int b = 0; b < n; b++) factorise(A + b * N * N, out[b]);
}
"""

CUDA = """
extern "C" __global__ void cholesky(const double *__restrict__ A, double *__restrict__ out, int n) {
    int b = blockIdx.x * blockDim.x + threadIdx.x;
    double L[N][N];
    factorise(A + b * N * N, L);
    #pragma unroll
    for (int e = 0; e < N * N; e++) out[b * N * N + e] = L[e / N][e % N];
}
"""

ISPC_PRELUDE = """
#define DEVICE static inline
#define UNIFORM uniform
"""
ISPC = """
export void cholesky(const uniform double A[], uniform double out[], uniform int n) {
    for (uniform int first = 0; first < n; first += programCount) {
        int b = min(first + programIndex, n - 1);
        double L[N][N];
        factorise(A + b * N * N, L);
        const uniform double *uniform lanes = (uniform double *uniform)&L[0][0];
        for (uniform int lane = 0; lane < min(programCount, n - first); lane++) {
            uniform double *uniform matrix = out + (first + lane) * N * N;
            #pragma unroll
            for (uniform int e = 0; e < N * N; e++)
                matrix[e] = e % N > e / N ? 0 : lanes[e * programCount + lane];
        }
    }
}
"""


def build(distinct: int, copies: int) -> Problem:
    M, n = uniform((distinct, N, N), seed=1, low=-2, high=2, dtype=np.float64), distinct * copies
    A = np.tile(M @ M.swapaxes(1, 2) + N * np.eye(N), (copies, 1, 1))
    where = sample(n, 2**12)
    out = Output(A.shape, np.float64, where, np.linalg.cholesky(A[where]), tolerance=1e-12)
    return Problem((A, out), (n,), (n,))


APPLICATION = Application(
    "cholesky",
    (Kind.PRIVATE, Kind.SHORT_ROWS),
    cholesky,
    loop,
    FACTORISE.replace("#pragma unroll", f"#pragma GCC unroll {N}") + CPP,
    FACTORISE + CUDA,
    ISPC_PRELUDE + FACTORISE + ISPC,
    build,
    sizes={"tiny": (37, 1), "cpu": (2**15, 1), "gpu": (2**14, 32)},
    common="#define UNIFORM\n",
    constants={"N": N},
)
