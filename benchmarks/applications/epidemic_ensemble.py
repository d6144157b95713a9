"""Epidemiology: an ensemble of SEIR models with age groups, by Runge-Kutta. Private arrays and a table."""

import numpy as np
from numba.extending import register_jitable

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

AGES, SEEDED = 8, 1e-3
SHARES = np.array([0.12, 0.13, 0.14, 0.14, 0.13, 0.13, 0.11, 0.10], np.float32)
# Daily contacts, mostly with one's own age and with those a generation away.
GAPS = np.abs(np.arange(AGES)[:, None] - np.arange(AGES))
CONTACTS = (SHARES * (4 + 30 * np.exp(-GAPS) + 8 * (GAPS == 3))).astype(np.float32)


@register_jitable
def slopes(y, beta, sigma, gamma, out):
    """The rows are the susceptible, exposed and infectious parts of each age group."""
    for a in range(AGES):
        force = 0.0
        for b in range(AGES):
            force += CONTACTS[a, b] * y[2, b]
        infections = beta * force * y[0, a]
        out[0, a] = -infections
        out[1, a] = infections - sigma * y[1, a]
        out[2, a] = sigma * y[1, a] - gamma * y[2, a]


@register_jitable
def advance(y, slope, h, out):
    for c in range(3):
        for a in range(AGES):
            out[c, a] = y[c, a] + h * slope[c, a]


@register_jitable
def simulate(parameters, steps, dt, y, stage, k):
    """The highest prevalence, and the share of people ever infected."""
    beta, sigma, gamma = parameters
    for a in range(AGES):
        y[0, a], y[1, a], y[2, a] = 1 - SEEDED, SEEDED, 0
    peak = 0.0
    for _ in range(steps):
        slopes(y, beta, sigma, gamma, k[0])
        advance(y, k[0], dt / 2, stage)
        slopes(stage, beta, sigma, gamma, k[1])
        advance(y, k[1], dt / 2, stage)
        slopes(stage, beta, sigma, gamma, k[2])
        advance(y, k[2], dt, stage)
        slopes(stage, beta, sigma, gamma, k[3])
        for c in range(3):
            for a in range(AGES):
                y[c, a] += dt / 6 * (k[0, c, a] + 2 * k[1, c, a] + 2 * k[2, c, a] + k[3, c, a])
        infectious = 0.0
        for a in range(AGES):
            infectious += SHARES[a] * y[2, a]
        peak = max(peak, infectious)
    infected = 0.0
    for a in range(AGES):
        infected += SHARES[a] * (1 - y[0, a])
    return peak, infected


@ka.kernel
def epidemic_ensemble(parameters: ka.Const, peaks, infected, steps, dt):
    run = ka.index()
    y = ka.private((3, AGES), np.float32)
    stage = ka.private((3, AGES), np.float32)
    k = ka.private((4, 3, AGES), np.float32)
    peaks[run], infected[run] = simulate(parameters[run], steps, dt, y, stage, k)


@serial
def loop(parameters, peaks, infected, steps, dt):
    y, stage = np.empty((3, AGES), np.float32), np.empty((3, AGES), np.float32)
    k = np.empty((4, 3, AGES), np.float32)
    for run in range(len(parameters)):
        peaks[run], infected[run] = simulate(parameters[run], steps, dt, y, stage, k)


# Text for all three twins, in which a `Real` holds one run or a vector of runs.
SIMULATE = """
TABLE float contacts[AGES * AGES] = {CONTACTS}, shares[AGES] = {SHARES};

// Each slope goes straight into the step's sum and the next stage, so none is stored.
#define STAGE(from, sum, weight, to, base, h) { \\
    Real force[AGES]; \\
    EACH(a, AGES) force[a] = contacts[a * AGES] * from[2][0]; \\
    EACH(b, AGES - 1) EACH(a, AGES) force[a] += contacts[a * AGES + b + 1] * from[2][b + 1]; \\
    EACH(a, AGES) { \\
        Real infections = beta * force[a] * from[0][a], onsets = sigma * from[1][a]; \\
        Real slope[3] = {-infections, infections - onsets, onsets - gamma * from[2][a]}; \\
        EACH(c, 3) { \\
            if (weight) next[c][a] = sum[c][a] + (weight / 6.0f * dt) * slope[c]; \\
            to[c][a] = base[c][a] + (h) * slope[c]; \\
        } \\
    } \\
}

DEVICE void simulate(Real beta, Real sigma, Real gamma, UNIFORM int steps, UNIFORM float dt, Real &peak,
                     Real &infected) {
    Real y[3][AGES], stage[3][AGES], next[3][AGES], zero = ZERO;
    EACH(a, AGES) y[0][a] = zero + (1.0f - SEEDED), y[1][a] = zero + SEEDED, y[2][a] = zero;
    Real highest = zero;
    for (UNIFORM int step = 0; step < steps; step++) {
        STAGE(y, y, 1, stage, y, 0.5f * dt)
        STAGE(stage, next, 2, stage, y, 0.5f * dt)
        STAGE(stage, next, 2, stage, y, dt)
        STAGE(stage, next, 0, y, next, 1 / 6.0f * dt)
        Real infectious = zero;
        EACH(a, AGES) infectious += shares[a] * y[2][a];
        highest = max(highest, infectious);
    }
    peak = highest, infected = zero;
    EACH(a, AGES) infected += shares[a] * (1.0f - y[0][a]);
}
"""

COMMON = """
#define PARAMETERS const float *__restrict__ parameters, float *__restrict__ peaks, \\
    float *__restrict__ infected, int steps, double, int n, float dt
#define UNIFORM
#define ZERO Real{}
"""

CPP = (
    """
#ifdef __AVX512F__
const int LANES = 16;
#else
const int LANES = 8;
#endif
typedef float Real __attribute__((vector_size(4 * LANES)));
#define EACH(k, n) _Pragma("GCC unroll 8") for (int k = 0; k < n; k++)
"""
    + SIMULATE
    + """
extern "C" void epidemic_ensemble(PARAMETERS) {
    for (int first = 0; first < n; first += LANES) {
        Real rates[3], peak, total;
        for (int l = 0; l < LANES; l++) EACH(k, 3) rates[k][l] = parameters[3 * min(first + l, n - 1) + k];
        simulate(rates[0], rates[1], rates[2], steps, dt, peak, total);
        for (int l = 0; l < min(LANES, n - first); l++)
            peaks[first + l] = peak[l], infected[first + l] = total[l];
    }
}
"""
)

CUDA = (
    """
typedef float Real;
#define EACH(k, n) _Pragma("unroll") for (int k = 0; k < n; k++)
"""
    + SIMULATE
    + """
extern "C" __global__ void epidemic_ensemble(PARAMETERS) {
    int run = blockIdx.x * blockDim.x + threadIdx.x;
    const float *rates = parameters + 3 * run;
    float peak, total;
    simulate(rates[0], rates[1], rates[2], steps, dt, peak, total);
    peaks[run] = peak, infected[run] = total;
}
"""
)

ISPC = (
    """
typedef float Real;
#define UNIFORM uniform
#define ZERO 0.0f
#define DEVICE static inline
#define TABLE static const uniform
#define EACH(k, n) _Pragma("unroll") for (uniform int k = 0; k < n; k++)
"""
    + SIMULATE
    + """
export void epidemic_ensemble(const uniform float parameters[], uniform float peaks[],
                              uniform float infected[], uniform int steps, uniform double dt64, uniform int n,
                              uniform float dt) {
    for (uniform int first = 0; first < n; first += programCount) {
        int run = min(first + programIndex, n - 1);
        float peak, total;
        simulate(parameters[3 * run], parameters[3 * run + 1], parameters[3 * run + 2], steps, dt, peak,
                 total);
        peaks[run] = peak, infected[run] = total;
    }
}
"""
)


def build(runs: int, steps: int) -> Problem:
    rates = [uniform(runs, 1, 0.03, 0.08), uniform(runs, 2, 0.2, 0.5), uniform(runs, 3, 0.1, 0.25)]
    where, dt = sample(runs, 2**11), 1.0
    beta, sigma, gamma = (rate[where, None].astype(np.float64) for rate in rates)

    def slope(y: np.ndarray) -> np.ndarray:
        flows = np.stack([beta * y[0] * (y[2] @ CONTACTS.T), sigma * y[1], gamma * y[2]])
        return -np.diff(flows, axis=0, prepend=0)

    y = np.array([1 - SEEDED, SEEDED, 0])[:, None, None] * np.ones((where.size, AGES))
    peak = np.zeros(where.size)
    for _ in range(steps):
        k = [slope(y)]
        for h in dt / 2, dt / 2, dt:
            k.append(slope(y + h * k[-1]))
        y = y + dt * np.average(k, axis=0, weights=[1, 2, 2, 1])
        peak = np.maximum(peak, y[2] @ SHARES)
    peaks = Output(runs, np.float32, where, peak, tolerance=1e-4)
    infected = Output(runs, np.float32, where, (1 - y[0]) @ SHARES, tolerance=1e-4)
    return Problem((np.stack(rates, axis=1), peaks, infected, steps, dt), (runs,), (runs, np.float32(dt)))


APPLICATION = Application(
    "epidemic_ensemble",
    (Kind.PRIVATE, Kind.TABLE, Kind.PYTHON_FLOATS),
    epidemic_ensemble,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (37, 30), "cpu": (1600, 120), "gpu": (2**17, 120)},
    common=COMMON,
    constants={
        "AGES": AGES,
        "SEEDED": f"{SEEDED}f",
        "CONTACTS": ", ".join(f"{x}f" for x in CONTACTS.ravel().tolist()),
        "SHARES": ", ".join(f"{x}f" for x in SHARES.tolist()),
    },
)
