"""Astronomy: positions from orbital elements in float64, solving Kepler's equation until it converges."""

import math

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

GAUSS = 0.01720209895  # radians a day, at one astronomical unit
TOLERANCE = 1e-10
MOST_ROUNDS = 30
DAYS = 3652.5


@ka.kernel
def kepler_orbits(elements: ka.Const, positions, days):
    i = ka.index()
    a, e, inclination = elements[i, 0], elements[i, 1], elements[i, 2]
    node, perihelion = elements[i, 3], elements[i, 4]
    mean = (elements[i, 5] + GAUSS * days / (a * math.sqrt(a))) % (2 * math.pi)
    anomaly = mean if e < 0.8 else math.pi
    for _ in range(MOST_ROUNDS):
        step = (anomaly - e * math.sin(anomaly) - mean) / (1 - e * math.cos(anomaly))
        anomaly -= step
        if abs(step) < TOLERANCE:
            break
    p = a * (math.cos(anomaly) - e)
    q = a * math.sqrt(1 - e * e) * math.sin(anomaly)
    u = p * math.cos(perihelion) - q * math.sin(perihelion)
    v = p * math.sin(perihelion) + q * math.cos(perihelion)
    positions[i, 0] = u * math.cos(node) - v * math.cos(inclination) * math.sin(node)
    positions[i, 1] = u * math.sin(node) + v * math.cos(inclination) * math.cos(node)
    positions[i, 2] = v * math.sin(inclination)


@serial
def loop(elements, positions, days):
    for i in range(len(elements)):
        a, e, inclination = elements[i, 0], elements[i, 1], elements[i, 2]
        node, perihelion = elements[i, 3], elements[i, 4]
        mean = (elements[i, 5] + GAUSS * days / (a * math.sqrt(a))) % (2 * math.pi)
        anomaly = mean if e < 0.8 else math.pi
        for _ in range(MOST_ROUNDS):
            step = (anomaly - e * math.sin(anomaly) - mean) / (1 - e * math.cos(anomaly))
            anomaly -= step
            if abs(step) < TOLERANCE:
                break
        p = a * (math.cos(anomaly) - e)
        q = a * math.sqrt(1 - e * e) * math.sin(anomaly)
        u = p * math.cos(perihelion) - q * math.sin(perihelion)
        v = p * math.sin(perihelion) + q * math.cos(perihelion)
        positions[i, 0] = u * math.cos(node) - v * math.cos(inclination) * math.sin(node)
        positions[i, 1] = u * math.sin(node) + v * math.cos(inclination) * math.cos(node)
        positions[i, 2] = v * math.sin(inclination)


# Text for all three twins. `REAL` makes a literal float64, which needs a suffix in ISPC.
ORBIT = """
DEVICE double mean_anomaly(double a, double at_epoch, double days) {
    double mean = at_epoch + REAL(GAUSS) * days / (a * sqrt(a));
    return mean - 2 * REAL(HALF_TURN) * floor(mean * (1 / (2 * REAL(HALF_TURN))));
}

DEVICE double newton_step(double anomaly, double e, double mean) {
    double s, c;
    SINCOS(anomaly, &s, &c);
    return (anomaly - e * s - mean) / (1 - e * c);
}

DEVICE void place(double a, double e, double inclination, double node, double perihelion, double anomaly,
                  double &x, double &y, double &z) {
    double s, c;
    SINCOS(anomaly, &s, &c);
    double p = a * (c - e), q = a * sqrt(1 - e * e) * s;
    SINCOS(perihelion, &s, &c);
    double u = p * c - q * s, v = p * s + q * c;
    SINCOS(inclination, &s, &c);
    z = v * s;
    v *= c;
    SINCOS(node, &s, &c);
    x = u * c - v * s;
    y = u * s + v * c;
}
"""


def series(first_power: int) -> str:
    """The Taylor series of the sine over r (1) or of the cosine (0), as a polynomial in z = r * r."""
    terms = [f"REAL({(-1) ** k / math.factorial(2 * k + first_power):.30f})" for k in range(8)]
    return " + z * (".join(terms) + ")" * 7


# Neither compiler vectorises its library's float64 sine. These angles are a few turns at most.
POLYNOMIAL_SINCOS = f"""
#define SINCOS(angle, s, c) sine_and_cosine(angle, *(s), *(c))

DEVICE void sine_and_cosine(double angle, double &sine, double &cosine) {{
    double quarters = ROUND(angle * (2 / REAL(HALF_TURN)));
    double r = angle - quarters * (REAL(HALF_TURN) / 2);
    double z = r * r;
    double s = r * ({series(1)});
    double c = {series(0)};
    double quadrant = quarters - 4 * floor(quarters * REAL(0.25));
    bool odd = (quadrant == 1) | (quadrant == 3);
    sine = SELECT(odd, c, s);
    cosine = SELECT(odd, -s, c);
    sine = SELECT(quadrant >= 2, -sine, sine);
    cosine = SELECT(quadrant >= 2, -cosine, cosine);
}}
"""

COMMON = """
#define REAL(literal) (literal)
"""

CPP = (
    """
#define ROUND rint
#define SELECT(condition, a, b) ((condition) ? (a) : (b))
"""
    + POLYNOMIAL_SINCOS
    + ORBIT
    + """
extern "C" void kepler_orbits(const double *__restrict__ elements, double *__restrict__ positions,
                              double days, int n) {
    // A batch iterates until its last orbit has converged, so that each stage vectorises.
    const int BATCH = 32;
    double row[6][BATCH], mean[BATCH], anomaly[BATCH];
    for (int first = 0; first < n; first += BATCH, elements += 6 * BATCH, positions += 3 * BATCH) {
        int size = min(BATCH, n - first);
        for (int b = 0; b < size; b++)
            for (int k = 0; k < 6; k++) row[k][b] = elements[6 * b + k];
        for (int b = 0; b < size; b++) {
            mean[b] = mean_anomaly(row[0][b], row[5][b], days);
            anomaly[b] = row[1][b] < 0.8 ? mean[b] : HALF_TURN;
        }
        int64_t moving = size;
        for (int round = 0; round < MOST_ROUNDS && moving; round++) {
            moving = 0;
            for (int b = 0; b < size; b++) {
                double step = newton_step(anomaly[b], row[1][b], mean[b]);
                anomaly[b] -= step;
                moving += fabs(step) >= TOLERANCE;
            }
        }
        for (int b = 0; b < size; b++)
            place(row[0][b], row[1][b], row[2][b], row[3][b], row[4][b], anomaly[b], positions[3 * b],
                  positions[3 * b + 1], positions[3 * b + 2]);
    }
}
"""
)

CUDA = (
    """
#define SINCOS sincos
"""
    + ORBIT
    + """
extern "C" __global__ void kepler_orbits(const double2 *__restrict__ elements, double *__restrict__ positions,
                                         double days, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    double2 shape = elements[3 * i], plane = elements[3 * i + 1], phase = elements[3 * i + 2];
    double a = shape.x, e = shape.y, mean = mean_anomaly(a, phase.y, days);
    double anomaly = e < 0.8 ? mean : HALF_TURN;
    for (int round = 0; round < MOST_ROUNDS; round++) {
        double step = newton_step(anomaly, e, mean);
        anomaly -= step;
        if (fabs(step) < TOLERANCE) break;
    }
    double *to = positions + 3 * i;
    place(a, e, plane.x, plane.y, phase.x, anomaly, to[0], to[1], to[2]);
}
"""
)

ISPC = (
    """
#define DEVICE static inline
#define SUFFIXED(literal) (literal##d)
#define REAL(literal) SUFFIXED(literal)
#define ROUND round
#define SELECT select
"""
    + POLYNOMIAL_SINCOS
    + ORBIT
    + """
static const uniform int BATCH = 32;

export void kepler_orbits(const uniform double elements[], uniform double positions[], uniform double days,
                          uniform int n) {
    // A batch iterates until its last orbit has converged, so that the gangs' long chains overlap.
    uniform double row[6][BATCH], mean[BATCH], anomaly[BATCH], found[3][BATCH];
    for (uniform int first = 0; first < n; first += BATCH) {
        uniform int size = min(BATCH, n - first);
        for (uniform int b = 0; b < size; b++) {
            #pragma unroll
            for (uniform int k = 0; k < 6; k++) row[k][b] = elements[6 * (first + b) + k];
        }
        foreach (b = 0 ... size) {
            mean[b] = mean_anomaly(row[0][b], row[5][b], days);
            anomaly[b] = select(row[1][b] < 0.8d, mean[b], (varying double)REAL(HALF_TURN));
        }
        for (uniform int rounds = 0; rounds < MOST_ROUNDS; rounds++) {
            double largest = 0;
            foreach (b = 0 ... size) {
                double step = newton_step(anomaly[b], row[1][b], mean[b]);
                anomaly[b] -= step;
                largest = max(largest, abs(step));
            }
            if (all(largest < TOLERANCE)) break;
        }
        foreach (b = 0 ... size) {
            double x, y, z;
            place(row[0][b], row[1][b], row[2][b], row[3][b], row[4][b], anomaly[b], x, y, z);
            found[0][b] = x, found[1][b] = y, found[2][b] = z;
        }
        for (uniform int b = 0; b < size; b++) {
            #pragma unroll
            for (uniform int k = 0; k < 3; k++) positions[3 * (first + b) + k] = found[k][b];
        }
    }
}
"""
)


def build(n: int) -> Problem:
    elements = uniform((n, 6), seed=1, dtype=np.float64)
    # Most orbits are nearly round, and a few are as long as comets'.
    elements[:, 1] = np.minimum(-0.15 * np.log1p(-elements[:, 1]), 0.95)
    elements *= 3.5, 1, 0.6, 2 * np.pi, 2 * np.pi, 2 * np.pi
    elements[:, 0] += 1.5
    where = sample(n, 2**14)
    a, e, inclination, node, perihelion, at_epoch = elements[where].T
    mean = at_epoch + GAUSS * DAYS / a**1.5
    anomaly = mean.copy()
    for halving in range(1, 55):
        anomaly -= np.sign(anomaly - e * np.sin(anomaly) - mean) / 2**halving
    in_plane = a * (np.cos(anomaly) - e + 1j * np.sqrt(1 - e**2) * np.sin(anomaly)) * np.exp(1j * perihelion)
    ecliptic = (in_plane.real + 1j * in_plane.imag * np.cos(inclination)) * np.exp(1j * node)
    expected = np.c_[ecliptic.real, ecliptic.imag, in_plane.imag * np.sin(inclination)]
    return Problem((elements, Output((n, 3), np.float64, where, expected, tolerance=1e-11), DAYS), (n,), (n,))


APPLICATION = Application(
    "kepler_orbits",
    (Kind.DATA_DEPENDENT, Kind.SHORT_ROWS),
    kepler_orbits,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (203,), "cpu": (2**16,), "gpu": (2**22,)},
    common=COMMON,
    constants={
        "GAUSS": repr(GAUSS),
        "HALF_TURN": repr(math.pi),
        "TOLERANCE": repr(TOLERANCE),
        "MOST_ROUNDS": MOST_ROUNDS,
    },
)
