"""Navigation: the Earth's magnetic field from spherical harmonics. Private triangles and constant tables."""

import math

import numpy as np
from numpy.polynomial import Legendre

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

DEGREE, RADIUS = 12, 6371.2
SIZE = DEGREE + 1


def schmidt(n: int, m: int) -> float:
    return math.sqrt((2 if m else 1) * math.factorial(n - m) / math.factorial(n + m))


# The recurrence gives Legendre's functions in Gauss's normalisation, and a model is in Schmidt's.
RECURRENCE, NORMS = np.zeros((2, SIZE, SIZE), np.float32)
for n in range(1, SIZE):
    for m in range(n + 1):
        RECURRENCE[n, m] = ((n - 1) ** 2 - m**2) / ((2 * n - 1) * (2 * n - 3))
        NORMS[n, m] = schmidt(n, m) * math.prod(range(1, 2 * n, 2)) / math.factorial(n - m)


@ka.kernel
def geomagnetic_field(positions: ka.Const, g: ka.Const, h: ka.Const, field):
    i = ka.index()
    r, colatitude, longitude = positions[i]
    cos, sin = math.cos(colatitude), math.sin(colatitude)
    cos_m, sin_m = ka.private(SIZE, np.float32), ka.private(SIZE, np.float32)
    cos_m[0], sin_m[0], cos_m[1], sin_m[1] = 1, 0, math.cos(longitude), math.sin(longitude)
    for m in range(2, SIZE):
        cos_m[m] = cos_m[m - 1] * cos_m[1] - sin_m[m - 1] * sin_m[1]
        sin_m[m] = sin_m[m - 1] * cos_m[1] + cos_m[m - 1] * sin_m[1]
    p, dp = ka.private((SIZE, SIZE), np.float32), ka.private((SIZE, SIZE), np.float32)
    p[0, 0], dp[0, 0] = 1, 0
    north = east = down = 0.0
    power = (RADIUS / r) ** 2
    for n in range(1, SIZE):
        power *= RADIUS / r
        for m in range(n + 1):
            if m == n:
                p[n, m] = sin * p[n - 1, m - 1]
                dp[n, m] = sin * dp[n - 1, m - 1] + cos * p[n - 1, m - 1]
            else:
                p[n, m] = cos * p[n - 1, m]
                dp[n, m] = cos * dp[n - 1, m] - sin * p[n - 1, m]
                if m < n - 1:
                    p[n, m] -= RECURRENCE[n, m] * p[n - 2, m]
                    dp[n, m] -= RECURRENCE[n, m] * dp[n - 2, m]
            weight = power * NORMS[n, m]
            term = weight * (g[n, m] * cos_m[m] + h[n, m] * sin_m[m])
            north += term * dp[n, m]
            east += weight * m * (g[n, m] * sin_m[m] - h[n, m] * cos_m[m]) * p[n, m]
            down -= (n + 1) * term * p[n, m]
    field[i] = north, east / sin, down


@serial
def loop(positions, g, h, field):
    cos_m, sin_m = np.empty(SIZE, np.float32), np.empty(SIZE, np.float32)
    p, dp = np.empty((SIZE, SIZE), np.float32), np.empty((SIZE, SIZE), np.float32)
    for i in range(len(positions)):
        r, colatitude, longitude = positions[i]
        cos, sin = math.cos(colatitude), math.sin(colatitude)
        cos_m[0], sin_m[0], cos_m[1], sin_m[1] = 1, 0, math.cos(longitude), math.sin(longitude)
        for m in range(2, SIZE):
            cos_m[m] = cos_m[m - 1] * cos_m[1] - sin_m[m - 1] * sin_m[1]
            sin_m[m] = sin_m[m - 1] * cos_m[1] + cos_m[m - 1] * sin_m[1]
        p[0, 0], dp[0, 0] = 1, 0
        north = east = down = 0.0
        power = (RADIUS / r) ** 2
        for n in range(1, SIZE):
            power *= RADIUS / r
            for m in range(n + 1):
                if m == n:
                    p[n, m] = sin * p[n - 1, m - 1]
                    dp[n, m] = sin * dp[n - 1, m - 1] + cos * p[n - 1, m - 1]
                else:
                    p[n, m] = cos * p[n - 1, m]
                    dp[n, m] = cos * dp[n - 1, m] - sin * p[n - 1, m]
                    if m < n - 1:
                        p[n, m] -= RECURRENCE[n, m] * p[n - 2, m]
                        dp[n, m] -= RECURRENCE[n, m] * dp[n - 2, m]
                weight = power * NORMS[n, m]
                term = weight * (g[n, m] * cos_m[m] + h[n, m] * sin_m[m])
                north += term * dp[n, m]
                east += weight * m * (g[n, m] * sin_m[m] - h[n, m] * cos_m[m]) * p[n, m]
                down -= (n + 1) * term * p[n, m]
        field[i, 0], field[i, 1], field[i, 2] = north, east / sin, down


# Text for all three twins. A `Real` holds one position or a vector of them.
SERIES = """
struct Term { float g, h, radial_g, radial_h; };

DEVICE UNIFORM Term prepare(const UNIFORM float g[], const UNIFORM float h[], UNIFORM int k) {
    UNIFORM float a = norms[k] * g[k], b = norms[k] * h[k], factor = k / SIZE + 1;
    UNIFORM Term term = {a, b, factor * a, factor * b};
    return term;
}

// One order at a time needs only the last two degrees, which carry their powers of the radius.
DEVICE void series(const UNIFORM Term terms[], Real r, Real sine, Real cosine, Real sin_1, Real cos_1,
                   Real field[]) {
    Real ratio = RADIUS / r, zero = ZERO;
    Real s = ratio * sine, c = ratio * cosine, square = ratio * ratio;
    Real diagonal = square, slope = zero, sin_m = zero, cos_m = zero + 1.0f;
    Real north = zero, east = zero, down = zero;
    UNROLL for (UNIFORM int m = 0; m < SIZE; m++) {
        UNIFORM Term t = terms[m * SIZE + m];
        Real p = diagonal, dp = slope, last_p = zero, last_dp = zero;
        Real north_g = t.g * dp, north_h = t.h * dp, east_g = t.g * p, east_h = t.h * p;
        Real down_g = t.radial_g * p, down_h = t.radial_h * p;
        UNROLL for (UNIFORM int n = 1; n < SIZE; n++) if (n > m) {
            Real next_p = c * p, next_dp = c * dp - s * p, k = recurrence[n * SIZE + m] * square;
            if (n > m + 1) next_p -= k * last_p, next_dp -= k * last_dp;
            last_p = p, last_dp = dp, p = next_p, dp = next_dp, t = terms[n * SIZE + m];
            north_g += t.g * dp, north_h += t.h * dp, east_g += t.g * p, east_h += t.h * p;
            down_g += t.radial_g * p, down_h += t.radial_h * p;
        }
        if (m == 0) north = north_g, down = -down_g;
        else {
            north += north_g * cos_m + north_h * sin_m, down -= down_g * cos_m + down_h * sin_m;
            east += (UNIFORM float)m * (east_g * sin_m - east_h * cos_m);
        }
        Real turned = cos_m * cos_1 - sin_m * sin_1;
        sin_m = sin_m * cos_1 + cos_m * sin_1, cos_m = turned;
        slope = s * slope + c * diagonal, diagonal *= s;
    }
    field[0] = north, field[1] = east / sine, field[2] = down;
}
"""

COMMON = """
#define PARAMETERS const float *__restrict__ positions, const float *__restrict__ g, \\
    const float *__restrict__ h, float *__restrict__ field, int count
#define UNIFORM
#define ZERO {}
TABLE float recurrence[] = {RECURRENCE}, norms[] = {NORMS};
"""

CPP = (
    """
#ifdef __AVX512F__
const int LANES = 16;
#else
const int LANES = 8;
#endif
typedef float Real __attribute__((vector_size(4 * LANES)));
typedef int Ints __attribute__((vector_size(4 * LANES)));
#define UNROLL _Pragma("GCC unroll 16")
"""
    + SERIES
    + """
// libm's does not vectorise. Taylor's series is within rounding of it for angles of a few turns.
DEVICE void sine_and_cosine(Real angle, Real &sine, Real &cosine) {
    Real shifted = angle * 0.63661977f + 12582912.0f, quarters = shifted - 12582912.0f;
    Real x = angle - quarters * 1.5703125f - quarters * 4.8382679e-4f, y = x * x;
    Real s = x + x * y * (-1.0f / 6 + y * (1.0f / 120 + y * (-1.0f / 5040 + y * (1.0f / 362880))));
    Real c = 1.0f + y * (-0.5f + y * (1.0f / 24 + y * (-1.0f / 720 + y * (1.0f / 40320))));
    Ints quadrant = (Ints)shifted;
    sine = quadrant & 1 ? c : s, cosine = quadrant & 1 ? -s : c;
    sine = quadrant & 2 ? -sine : sine, cosine = quadrant & 2 ? -cosine : cosine;
}

extern "C" void geomagnetic_field(PARAMETERS) {
    Term terms[TERMS];
    for (int k = 0; k < TERMS; k++) terms[k] = prepare(g, h, k);
    const int BATCH = 16;
    typedef float Lane __attribute__((may_alias));
    Real in[3][BATCH] = {}, out[3][BATCH], sines[2][BATCH], cosines[2][BATCH];
    for (long first = 0; first < count; first += BATCH * LANES) {
        int size = min<long>(BATCH * LANES, count - first);
        for (long i = 0; i < size; i++)
            for (int k = 0; k < 3; k++) ((Lane *)in[k])[i] = positions[3 * (first + i) + k];
        for (int b = 0; b * LANES < size; b++)
            for (int k = 0; k < 2; k++) sine_and_cosine(in[k + 1][b], sines[k][b], cosines[k][b]);
        for (int b = 0; b * LANES < size; b++) {
            Real sums[3];
            series(terms, in[0][b], sines[0][b], cosines[0][b], sines[1][b], cosines[1][b], sums);
            for (int k = 0; k < 3; k++) out[k][b] = sums[k];
        }
        for (long i = 0; i < size; i++)
            for (int k = 0; k < 3; k++) field[3 * (first + i) + k] = ((Lane *)out[k])[i];
    }
}
"""
)

CUDA = (
    """
typedef float Real;
#define UNROLL _Pragma("unroll")
"""
    + SERIES
    + """
extern "C" __global__ void geomagnetic_field(PARAMETERS) {
    __shared__ __align__(16) Term terms[TERMS];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float r = positions[3 * i], colatitude = positions[3 * i + 1], longitude = positions[3 * i + 2];
    for (int k = threadIdx.x; k < TERMS; k += blockDim.x) terms[k] = prepare(g, h, k);
    float sine, cosine, sin_1, cos_1;
    sincosf(colatitude, &sine, &cosine), sincosf(longitude, &sin_1, &cos_1);
    __syncthreads();
    series(terms, r, sine, cosine, sin_1, cos_1, field + 3 * i);
}
"""
)

ISPC = (
    """
typedef varying float Real;
#define DEVICE static inline
#define UNIFORM uniform
#define UNROLL _Pragma("unroll")
#define ZERO 0
static const uniform float recurrence[] = {RECURRENCE}, norms[] = {NORMS};
"""
    + SERIES
    + """
export void geomagnetic_field(uniform float positions[], const uniform float g[], const uniform float h[],
                              uniform float field[], uniform int count) {
    uniform Term terms[TERMS];
    for (uniform int k = 0; k < TERMS; k++) terms[k] = prepare(g, h, k);
    for (uniform int first = 0; first < count; first += programCount) {
        uniform bool whole = first + programCount <= count;
        int i = min(first + programIndex, count - 1);
        float r, colatitude, longitude, sine, cosine, sin_1, cos_1, sums[3];
        if (whole) aos_to_soa3(positions + 3 * first, &r, &colatitude, &longitude);
        else r = positions[3 * i], colatitude = positions[3 * i + 1], longitude = positions[3 * i + 2];
        sincos(colatitude, &sine, &cosine);
        sincos(longitude, &sin_1, &cos_1);
        series(terms, r, sine, cosine, sin_1, cos_1, sums);
        if (whole) soa_to_aos3(sums[0], sums[1], sums[2], field + 3 * first);
        else for (uniform int k = 0; k < 3; k++) field[3 * i + k] = sums[k];
    }
}
"""
)


def potential(g: np.ndarray, h: np.ndarray, points: np.ndarray) -> np.ndarray:
    r, colatitude, longitude = points.T
    total = np.zeros_like(r)
    for n, m in zip(*np.tril_indices(SIZE), strict=True):
        legendre = schmidt(n, m) * np.sin(colatitude) ** m * Legendre.basis(n).deriv(m)(np.cos(colatitude))
        wave = g[n, m] * np.cos(m * longitude) + h[n, m] * np.sin(m * longitude)
        total += RADIUS * (RADIUS / r) ** (n + 1) * legendre * wave
    return total


def build(count: int) -> Problem:
    # A random model in nanotesla, whose spectrum falls like the Earth's, from the ground to low orbits.
    spectrum = np.r_[0, 3000, 1800 * 0.5 ** np.arange(DEGREE - 1)][:, None]
    g, h = np.tril(spectrum * np.random.default_rng(1).normal(size=(2, SIZE, SIZE))).astype(np.float32)
    g[1, 0], h[:, 0] = -29_400, 0
    bounds = [(RADIUS, RADIUS + 800), (0.02, np.pi - 0.02), (-np.pi, np.pi)]
    positions = np.stack([uniform(count, seed, *bound) for seed, bound in enumerate(bounds, 2)], axis=1)
    # The field is the potential's gradient, here by a step along the imaginary axis.
    where = sample(count, 2**12)
    points = positions[where].astype(np.float64)
    up, south, east = (potential(g, h, points + 1e-20j * axis).imag / 1e-20 for axis in np.eye(3))
    expected = np.c_[south / points[:, 0], -east / (points[:, 0] * np.sin(points[:, 1])), up]
    field = Output((count, 3), np.float32, where, expected, tolerance=2e-5)
    return Problem((positions, g, h, field), (count,), (count,))


APPLICATION = Application(
    "geomagnetic_field",
    (Kind.PRIVATE, Kind.TABLE, Kind.SHORT_ROWS, Kind.PYTHON_FLOATS),
    geomagnetic_field,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (75,), "cpu": (80_000,), "gpu": (2**24,)},
    common=COMMON,
    constants={
        "SIZE": SIZE,
        "TERMS": SIZE**2,  # ISPC's narrowest targets would multiply in bytes
        "RADIUS": f"{RADIUS}f",
        "RECURRENCE": ", ".join(f"{x:.9e}f" for x in RECURRENCE.flat),
        "NORMS": ", ".join(f"{x:.9e}f" for x in NORMS.flat),
    },
)
