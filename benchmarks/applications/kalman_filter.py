"""Target tracking: a Kalman filter for each of many tracks, in NumPy's small matrices of float64."""

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

N, M = 4, 2  # the lengths of a state and of a plot


@ka.kernel
def kalman_filter(plots: ka.Const, F: ka.Const, Q: ka.Const, H: ka.Const, R: ka.Const, P0: ka.Const, states):
    track = ka.index()
    x, P = np.zeros(N), P0.copy()
    for scan in range(plots.shape[0]):
        x = F @ x
        P = F @ P @ F.T + Q
        z = plots[scan, track]
        if not np.isnan(z[0]):  # the target was seen
            K = P @ H.T @ np.linalg.inv(H @ P @ H.T + R)
            x = x + K @ (z - H @ x)
            P = P - K @ (H @ P)
        states[scan, track] = x


@serial
def multiply(a, b, out, rows, inner, columns):
    for i in range(rows):
        for j in range(columns):
            total = 0.0
            for k in range(inner):
                total += a[i, k] * b[k, j]
            out[i, j] = total


@serial
def loop(plots, F, Q, H, R, P0, states):
    """With `@`, each product would allocate its result and call BLAS."""
    x, moved, P, A, HP, PH, S = np.empty((7, N, N))
    for track in range(plots.shape[1]):
        x[:], P[:] = 0, P0
        for scan in range(plots.shape[0]):
            multiply(F, x, moved, N, N, 1)
            multiply(F, P, A, N, N, N)
            multiply(A, F.T, P, N, N, N)
            for i in range(N):
                x[i, 0] = moved[i, 0]
                for j in range(N):
                    P[i, j] += Q[i, j]
            if not np.isnan(plots[scan, track, 0]):
                multiply(H, x, moved, M, N, 1)
                multiply(H, P, HP, M, N, N)
                multiply(P, H.T, PH, N, N, M)
                multiply(H, PH, S, M, N, M)
                a, b, c, d = S[0, 0] + R[0, 0], S[0, 1] + R[0, 1], S[1, 0] + R[1, 0], S[1, 1] + R[1, 1]
                inverse = 1 / (a * d - b * c)
                u, v = plots[scan, track, 0] - moved[0, 0], plots[scan, track, 1] - moved[1, 0]
                for i in range(N):
                    k0, k1 = (PH[i, 0] * d - PH[i, 1] * c) * inverse, (PH[i, 1] * a - PH[i, 0] * b) * inverse
                    x[i, 0] += k0 * u + k1 * v
                    for j in range(N):
                        P[i, j] -= k0 * HP[0, j] + k1 * HP[1, j]
            for i in range(N):
                states[scan, track, i] = x[i, 0]


# Text for all three twins. A `Real` holds one track or a vector of them.
STEP = """
#define EACH(i, n) UNROLL for (UNIFORM int i = 0; i < n; i++)
#define MODEL const UNIFORM double F[], const UNIFORM double Q[], const UNIFORM double H[], \\
    const UNIFORM double R[]

// `start` plus the dot product of a row of the model and four values that lie `step` apart.
DEVICE Real dot(Real start, const UNIFORM double row[], const Real values[], UNIFORM int step) {
    EACH(k, 4) start += row[k] * values[k * step];
    return start;
}

DEVICE Real product(const UNIFORM double row[], const Real values[], UNIFORM int step) {
    Real total = row[0] * values[0];
    EACH(k, 3) total += row[k + 1] * values[(k + 1) * step];
    return total;
}

DEVICE void step(Real x[], Real P[], Real z0, Real z1, MODEL) {
    Real moved[4], FP[16], HP[8], PH[8], S[4], zero = ZERO;
    EACH(i, 4) moved[i] = product(F + 4 * i, x, 1);
    EACH(i, 4) x[i] = moved[i];
    EACH(j, 4) EACH(i, 4) FP[4 * i + j] = product(F + 4 * i, P + j, 4);
    EACH(i, 4) EACH(j, 4) P[4 * i + j] = dot(Q[4 * i + j] - zero, F + 4 * j, FP + 4 * i, 1);
    EACH(i, 4) EACH(j, 2) PH[2 * i + j] = product(H + 4 * j, P + 4 * i, 1);
    EACH(i, 2) EACH(j, 2) S[2 * i + j] = dot(R[2 * i + j] - zero, H + 4 * i, PH + j, 2);
    // A target that was not seen gets a gain of zero.
    Real inverse = 1 / (S[0] * S[3] - S[1] * S[2]), u = z0 - product(H, x, 1), v = z1 - product(H + 4, x, 1);
    inverse = SELECT(z0 == z0, inverse, zero), u = SELECT(z0 == z0, u, zero), v = SELECT(z0 == z0, v, zero);
    EACH(j, 4) EACH(i, 2) HP[4 * i + j] = product(H + 4 * i, P + j, 4);
    EACH(k, 4) S[k] *= inverse;
    EACH(i, 4) {
        Real k0 = PH[2 * i] * S[3] - PH[2 * i + 1] * S[2], k1 = PH[2 * i + 1] * S[0] - PH[2 * i] * S[1];
        x[i] = x[i] + k0 * u + k1 * v;
        EACH(j, 4) P[4 * i + j] = P[4 * i + j] - k0 * HP[j] - k1 * HP[4 + j];
    }
}
"""

COMMON = """
#define PARAMETERS const double *__restrict__ plots, const double *__restrict__ F, \\
    const double *__restrict__ Q, const double *__restrict__ H, const double *__restrict__ R, \\
    const double *__restrict__ P0, double *__restrict__ states, int scans, int tracks
#define UNIFORM
#define ZERO {}
#define SELECT(condition, a, b) ((condition) ? (a) : (b))
"""

CPP = (
    """
#ifdef __AVX512F__
const int LANES = 8;
#else
const int LANES = 4;
#endif
typedef double Real __attribute__((vector_size(8 * LANES)));
#define UNROLL _Pragma("GCC unroll 16")
"""
    + STEP
    + """
extern "C" void kalman_filter(PARAMETERS) {
    // The lanes are tracks. A batch of vectors takes each scan together, so that their chains overlap.
    const int BATCH = 32;
    Real x[BATCH][4], P[BATCH][16];
    for (int first = 0; first < tracks; first += BATCH * LANES) {
        int size = min(BATCH * LANES, tracks - first);
        for (int b = 0; b < BATCH; b++) EACH(k, 16) x[b][k / 4] = Real{}, P[b][k] = P0[k] - Real{};
        for (long scan = 0; scan < scans; scan++)
            for (int b = 0; b * LANES < size; b++) {
                const double *from = plots + 2 * (scan * tracks + first + b * LANES);
                double *to = states + 2 * (from - plots);
                int count = size - b * LANES;
                Real z0 = {}, z1 = {};
                if (count >= LANES) {
                    EACH(l, LANES) z0[l] = from[2 * l], z1[l] = from[2 * l + 1];
                } else
                    for (int l = 0; l < count; l++) z0[l] = from[2 * l], z1[l] = from[2 * l + 1];
                step(x[b], P[b], z0, z1, F, Q, H, R);
                EACH(l, LANES) if (l < count) { EACH(k, 4) to[4 * l + k] = x[b][k][l]; }
            }
    }
}
"""
)

CUDA = (
    """
typedef double Real;
#define UNROLL _Pragma("unroll")
"""
    + STEP
    + """
extern "C" __global__ void kalman_filter(PARAMETERS) {
    int track = blockIdx.x * blockDim.x + threadIdx.x;
    const double2 *from = (const double2 *)plots + track;
    double2 *to = (double2 *)states + 2 * track;
    double x[4] = {}, P[16];
    EACH(k, 16) P[k] = P0[k];
    for (int scan = 0; scan < scans; scan++, from += tracks, to += 2 * tracks) {
        double2 z = *from;
        step(x, P, z.x, z.y, F, Q, H, R);
        to[0] = make_double2(x[0], x[1]), to[1] = make_double2(x[2], x[3]);
    }
}
"""
)

ISPC = (
    """
typedef varying double Real;
#define DEVICE static inline
#define UNIFORM uniform
#define UNROLL _Pragma("unroll")
#define ZERO 0
#define SELECT select
"""
    + STEP
    + """
static const uniform int BATCH = 128 / TARGET_WIDTH;

export void kalman_filter(uniform double plots[], MODEL, const uniform double P0[], uniform double states[],
                          uniform int scans, uniform int tracks) {
    // A batch of gangs takes each scan together, so that their chains overlap.
    double x[BATCH][4], P[BATCH][16];
    for (uniform int first = 0; first < tracks; first += BATCH * programCount) {
        uniform int size = min(BATCH * programCount, tracks - first);
        for (uniform int b = 0; b < BATCH; b++) EACH(k, 16) x[b][k / 4] = 0, P[b][k] = P0[k];
        for (uniform int64 scan = 0; scan < scans; scan++)
            for (uniform int b = 0; b * programCount < size; b++) {
                uniform int64 at = scan * tracks + first + b * programCount;
                uniform int count = size - b * programCount;
                double z0 = 0, z1 = 0;
                if (count >= programCount) aos_to_soa2(plots + 2 * at, &z0, &z1);
                else if (programIndex < count)
                    z0 = plots[2 * (at + programIndex)], z1 = plots[2 * (at + programIndex) + 1];
                step(x[b], P[b], z0, z1, F, Q, H, R);
                if (count >= programCount) soa_to_aos4(x[b][0], x[b][1], x[b][2], x[b][3], states + 4 * at);
                else if (programIndex < count) EACH(k, 4) states[4 * (at + programIndex) + k] = x[b][k];
            }
    }
}
"""
)


def build(scans: int, tracks: int) -> Problem:
    # Positions and velocities in a plane, seen once a second by a sensor whose axes are turned.
    F, Q = np.kron([[1.0, 1], [0, 1]], np.eye(2)), np.kron([[1 / 3, 1 / 2], [1 / 2, 1]], np.eye(2))
    H, R = np.array([[0.8, 0.6, 0, 0], [-0.6, 0.8, 0, 0]]), np.array([[25.0, 6], [6, 16]])
    P0 = np.diag([1e4, 1e4, 400, 400])
    starts, velocities = (uniform((tracks, M), seed, -x, x, np.float64) for seed, x in [(1, 150), (2, 30)])
    plots = uniform((scans, tracks, M), seed=3, low=-8, high=8, dtype=np.float64)
    for scan in range(scans):
        plots[scan] += starts + scan * velocities
    plots[uniform((scans, tracks), seed=4) < 0.1] = np.nan
    # The information form of the filter.
    where = sample(tracks, 2**10)
    x, P, expected = np.zeros((where.size, N, 1)), P0, []
    for z in plots[:, where, :, None]:
        weights = np.isfinite(z[:, :1]) * (H.T @ np.linalg.inv(R))
        information = np.linalg.inv(F @ P @ F.T + Q)
        P = np.linalg.inv(information + weights @ H)
        x = P @ (information @ F @ x + weights @ np.nan_to_num(z))
        expected.append(x[..., 0])
    states = Output((scans, tracks, N), np.float64, (slice(None), where), np.array(expected), tolerance=1e-10)
    return Problem((plots, F, Q, H, R, P0, states), (tracks,), (scans, tracks))


APPLICATION = Application(
    "kalman_filter",
    (Kind.PRIVATE, Kind.SHORT_ROWS),
    kalman_filter,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (3, 37), "cpu": (40, 4000), "gpu": (40, 2**19)},
    common=COMMON,
)
