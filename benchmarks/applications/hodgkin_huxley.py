"""Neuroscience: Euler steps of Hodgkin and Huxley's neurons in float64, with `exp` and rows of three."""

import math

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

# In mS/cm², mV and ms, for a membrane of 1 µF/cm².
G_NA, G_K, G_LEAK = 120.0, 36.0, 0.3
E_NA, E_K, E_LEAK = 50.0, -77.0, -54.387
DT = 0.01


def linoid(x):
    return 1 - x / 2 if abs(x) < 1e-6 else x / (math.exp(x) - 1)


@ka.kernel
def hodgkin_huxley(
    voltages: ka.Const, gates: ka.Const, currents: ka.Const, new_voltages, new_gates, spikes, steps, dt
):
    i = ka.index()
    v, m, h, n = voltages[i], gates[i, 0], gates[i, 1], gates[i, 2]
    count = 0
    for _ in range(steps):
        ionic = G_NA * m**3 * h * (v - E_NA) + G_K * n**4 * (v - E_K) + G_LEAK * (v - E_LEAK)
        m += dt * (linoid(-(v + 40) / 10) * (1 - m) - 4 * math.exp(-(v + 65) / 18) * m)
        h += dt * (0.07 * math.exp(-(v + 65) / 20) * (1 - h) - h / (1 + math.exp(-(v + 35) / 10)))
        n += dt * (0.1 * linoid(-(v + 55) / 10) * (1 - n) - 0.125 * math.exp(-(v + 65) / 80) * n)
        before = v
        v += dt * (currents[i] - ionic)
        if before < 0 <= v:
            count += 1
    new_voltages[i] = v
    new_gates[i] = m, h, n
    spikes[i] = count


jitted_linoid = serial(linoid)


@serial
def loop(voltages, gates, currents, new_voltages, new_gates, spikes, steps, dt):
    for i in range(voltages.size):
        v, m, h, n = voltages[i], gates[i, 0], gates[i, 1], gates[i, 2]
        count = 0
        for _ in range(steps):
            ionic = G_NA * m**3 * h * (v - E_NA) + G_K * n**4 * (v - E_K) + G_LEAK * (v - E_LEAK)
            m += dt * (jitted_linoid(-(v + 40) / 10) * (1 - m) - 4 * math.exp(-(v + 65) / 18) * m)
            h += dt * (0.07 * math.exp(-(v + 65) / 20) * (1 - h) - h / (1 + math.exp(-(v + 35) / 10)))
            n += dt * (0.1 * jitted_linoid(-(v + 55) / 10) * (1 - n) - 0.125 * math.exp(-(v + 65) / 80) * n)
            before = v
            v += dt * (currents[i] - ionic)
            if before < 0 <= v:
                count += 1
        new_voltages[i] = v
        new_gates[i, 0], new_gates[i, 1], new_gates[i, 2] = m, h, n
        spikes[i] = count


# Text for all three twins. `REAL` makes a literal float64, which needs a suffix in ISPC.
STEP = f"""
DEVICE double linoid(double x, double exponential) {{
    double quotient = x / (exponential - 1);
    return SELECT(ABS(x) < REAL(0.000001), 1 - x * REAL(0.5), quotient);
}}

// Three of the six exponentials differ only by constant factors.
DEVICE void advance(double &v, double &m, double &h, double &n, double current, double dt) {{
    double ionic = REAL(G_NA) * (m * m) * (m * h) * (v - REAL(E_NA))
                   + REAL(G_K) * ((n * n) * (n * n)) * (v - REAL(E_K)) + REAL(G_LEAK) * (v - REAL(E_LEAK));
    double x = (v + 40) * REAL(-0.1), above_rest = v + 65;
    double e = EXP(x);
    m += dt * (linoid(x, e) * (1 - m) - 4 * EXP(above_rest * (REAL(-1.0) / 18)) * m);
    h += dt * (REAL(0.07) * EXP(above_rest * REAL(-0.05)) * (1 - h) - h / (1 + e * REAL({math.exp(0.5)})));
    n += dt * (REAL(0.1) * linoid(x - REAL(1.5), e * REAL({math.exp(-1.5)})) * (1 - n)
               - REAL(0.125) * EXP(above_rest * REAL(-0.0125)) * n);
    v += dt * (current - ionic);
}}
"""


def exp_polynomial() -> str:
    """exp(r) for |r| up to log(2) / 2, as C in Horner's form: Taylor's series, economised."""
    reach = math.log(2) / 2
    taylor = np.polynomial.Polynomial([reach**k / math.factorial(k) for k in range(16)])
    short = taylor.convert(kind=np.polynomial.Chebyshev).cutdeg(11).convert(kind=np.polynomial.Polynomial)
    return " + r * (".join(f"REAL({c / reach**k:.30f})" for k, c in enumerate(short.coef)) + ")" * 11


# Neither compiler vectorises its library's float64 `exp`. These arguments are small.
POLYNOMIAL_EXP = f"""
#define EXP exponential

DEVICE double exponential(double x) {{
    // The sum's last bits are the biased exponent of the nearest power of two.
    double shifted = x * REAL({1 / math.log(2)}) + REAL({2.0**52 + 1023:.1f});
    double r = x - (shifted - REAL({2.0**52 + 1023:.1f})) * REAL({math.log(2)});
    return AS_DOUBLE(AS_BITS(shifted) << 52) * ({exp_polynomial()});
}}
"""

COMMON = """
#define PARAMETERS const double *__restrict__ voltages, const double *__restrict__ gates, \\
    const double *__restrict__ currents, double *__restrict__ new_voltages, \\
    double *__restrict__ new_gates, int *__restrict__ spikes, int steps, double dt, int neurons
#define REAL(literal) (literal)
#define ABS fabs
#define SELECT(condition, a, b) ((condition) ? (a) : (b))
"""

CPP = (
    """
#define AS_BITS(x) __builtin_bit_cast(uint64_t, x)
#define AS_DOUBLE(x) __builtin_bit_cast(double, x)
"""
    + POLYNOMIAL_EXP
    + STEP
    + """
extern "C" void hodgkin_huxley(PARAMETERS) {
    // A batch takes each step together, so that it vectorises and the vectors' long chains overlap.
    const int BATCH = 64;
    double v[BATCH], m[BATCH], h[BATCH], n[BATCH];
    int64_t counts[BATCH];
    for (int first = 0; first < neurons; first += BATCH, gates += 3 * BATCH, new_gates += 3 * BATCH) {
        int size = min(BATCH, neurons - first);
        for (int b = 0; b < size; b++) {
            v[b] = voltages[first + b], counts[b] = 0;
            m[b] = gates[3 * b], h[b] = gates[3 * b + 1], n[b] = gates[3 * b + 2];
        }
        for (int step = 0; step < steps; step++)
            for (int b = 0; b < size; b++) {
                double before = v[b];
                advance(v[b], m[b], h[b], n[b], currents[first + b], dt);
                counts[b] += (before < 0) & (v[b] >= 0) ? 1 : 0;
            }
        for (int b = 0; b < size; b++) {
            new_voltages[first + b] = v[b], spikes[first + b] = counts[b];
            new_gates[3 * b] = m[b], new_gates[3 * b + 1] = h[b], new_gates[3 * b + 2] = n[b];
        }
    }
}
"""
)

CUDA = (
    """
#define EXP exp
"""
    + STEP
    + """
extern "C" __global__ void hodgkin_huxley(PARAMETERS) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, count = 0;
    double v = voltages[i], m = gates[3 * i], h = gates[3 * i + 1], n = gates[3 * i + 2];
    double current = currents[i];
    for (int step = 0; step < steps; step++) {
        double before = v;
        advance(v, m, h, n, current, dt);
        count += before < 0 && v >= 0;
    }
    new_voltages[i] = v, spikes[i] = count;
    new_gates[3 * i] = m, new_gates[3 * i + 1] = h, new_gates[3 * i + 2] = n;
}
"""
)

ISPC = (
    """
#define DEVICE static inline
#define SUFFIXED(literal) (literal##d)
#define REAL(literal) SUFFIXED(literal)
#define ABS abs
#define SELECT select
#define AS_BITS intbits
#define AS_DOUBLE doublebits
"""
    + POLYNOMIAL_EXP
    + STEP
    + """
static const uniform int BATCH = 64;

export void hodgkin_huxley(const uniform double voltages[], const uniform double gates[],
                           const uniform double currents[], uniform double new_voltages[],
                           uniform double new_gates[], uniform int spikes[], uniform int steps,
                           uniform double dt, uniform int neurons) {
    // A batch takes each step together, so that the gangs' long chains overlap.
    uniform double vs[BATCH], open[3][BATCH], counts[BATCH];
    for (uniform int first = 0; first < neurons; first += BATCH) {
        uniform int size = min(BATCH, neurons - first);
        for (uniform int b = 0; b < size; b++) {
            vs[b] = voltages[first + b], counts[b] = 0;
            for (uniform int k = 0; k < 3; k++) open[k][b] = gates[3 * (first + b) + k];
        }
        for (uniform int step = 0; step < steps; step++)
            foreach (b = 0 ... size) {
                double before = vs[b];
                double v = before, m = open[0][b], h = open[1][b], n = open[2][b];
                advance(v, m, h, n, currents[first + b], dt);
                vs[b] = v, open[0][b] = m, open[1][b] = h, open[2][b] = n;
                counts[b] = select((before < 0) & (v >= 0), counts[b] + 1, counts[b]);
            }
        for (uniform int b = 0; b < size; b++) {
            new_voltages[first + b] = vs[b], spikes[first + b] = counts[b];
            for (uniform int k = 0; k < 3; k++) new_gates[3 * (first + b) + k] = open[k][b];
        }
    }
}
"""
)


def build(neurons: int, steps: int) -> Problem:
    voltages = uniform(neurons, seed=1, low=-75, high=20, dtype=np.float64)
    voltages[:2] = -40, -55  # where two of the rates are 0 / 0
    gates = uniform((neurons, 3), seed=2, low=0.05, high=0.7, dtype=np.float64)
    currents = uniform(neurons, seed=3, high=20, dtype=np.float64)
    where = sample(neurons, 2**12)
    v, x, count = voltages[where], gates[where].T, np.zeros(where.size, np.int32)
    for _ in range(steps):
        u = (np.array([[-40], [-55]]) - v) / 10
        rising = np.divide(u, np.expm1(u), out=np.ones_like(u), where=u != 0)
        slow = np.exp(-(v + 65) / np.array([[18], [20], [80]]))
        opening = np.array([rising[0], 0.07 * slow[1], 0.1 * rising[1]])
        closing = np.array([4 * slow[0], 0.5 + 0.5 * np.tanh((v + 35) / 20), 0.125 * slow[2]])
        inward = G_NA * x[0] ** 3 * x[1] * (E_NA - v) + G_K * x[2] ** 4 * (E_K - v) + G_LEAK * (E_LEAK - v)
        later = v + DT * (currents[where] + inward)
        count += (v < 0) & (later >= 0)
        v, x = later, x + DT * (opening - (opening + closing) * x)
    outputs = (
        Output(neurons, np.float64, where, v, tolerance=1e-10),
        Output((neurons, 3), np.float64, where, x.T, tolerance=1e-10),
        Output(neurons, np.int32, where, count),
    )
    return Problem((voltages, gates, currents, *outputs, steps, DT), (neurons,), (neurons,))


APPLICATION = Application(
    "hodgkin_huxley",
    (Kind.SHORT_ROWS, Kind.PYTHON_FLOATS),
    hodgkin_huxley,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (75, 9), "cpu": (2**12, 50), "gpu": (2**19, 50)},
    common=COMMON,
    constants={
        "G_NA": repr(G_NA),
        "G_K": repr(G_K),
        "G_LEAK": repr(G_LEAK),
        "E_NA": repr(E_NA),
        "E_K": repr(E_K),
        "E_LEAK": repr(E_LEAK),
    },
)
