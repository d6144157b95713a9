"""Combustion: each cell's temperature from its enthalpy, by Newton's method on tabled fits in float64."""

import numpy as np
from numpy.polynomial import Polynomial

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample

GAS_CONSTANT, SWITCH, TOLERANCE, MOST_STEPS = 8314.46, 1000.0, 1e-4, 20
# Rough figures for hydrogen in air: the molar mass, the heat of formation in MJ/kmol, the heat capacity over
# the gas constant without vibrations, and the temperature of each vibration.
GASES = {
    "H2": (2.016, 0, 3.5, [6300]),
    "O2": (32.0, 0, 3.5, [2270]),
    "H2O": (18.015, -242, 4, [2290, 5260, 5400]),
    "H": (1.008, 218, 2.5, []),
    "O": (16.0, 249, 2.5, []),
    "OH": (17.007, 37, 3.5, [5370]),
    "HO2": (33.007, 12, 4, [1580, 2000, 4940]),
    "H2O2": (34.015, -136, 4, [530, 1260, 1820, 2020, 5190, 5190]),
    "N2": (28.013, 0, 3.5, [3390]),
}
SPECIES = len(GASES)


def fit(mass: float, formation: float, rigid: float, vibrations: list[int]) -> np.ndarray:
    """As in NASA's tables: five terms of the heat capacity and a constant, below and above SWITCH."""
    rows, anchor, enthalpy = [], 298.15, formation * 1e6 / mass
    for t in np.linspace(250, SWITCH), np.linspace(SWITCH, 3500):
        x = np.array(vibrations)[:, None] / (2 * t)
        capacity = GAS_CONSTANT / mass * (rigid + ((x / np.sinh(x)) ** 2).sum(axis=0))
        terms = np.polynomial.polynomial.polyfit(t, capacity, 4)
        integral = Polynomial(terms).integ(k=enthalpy, lbnd=anchor)
        rows.append([*terms, integral(0)])
        anchor, enthalpy = SWITCH, integral(SWITCH)
    return np.array(rows)


FITS = np.array([fit(*gas) for gas in GASES.values()])


@ka.kernel
def flame_temperature(fractions: ka.Const, enthalpies: ka.Const, guesses: ka.Const, temperatures):
    cell = ka.index()
    mixture = ka.private((2, 6), np.float64)
    mixture[:] = 0
    for s in range(SPECIES):
        for r in range(2):
            for k in range(6):
                mixture[r, k] += fractions[cell, s] * FITS[s, r, k]
    t = guesses[cell]
    for _ in range(MOST_STEPS):
        a = mixture[0 if t < SWITCH else 1]
        capacity = a[0] + t * (a[1] + t * (a[2] + t * (a[3] + t * a[4])))
        enthalpy = a[5] + t * (a[0] + t * (a[1] / 2 + t * (a[2] / 3 + t * (a[3] / 4 + t * a[4] / 5))))
        step = (enthalpies[cell] - enthalpy) / capacity
        t += step
        if abs(step) < TOLERANCE:
            break
    temperatures[cell] = t


@serial
def loop(fractions, enthalpies, guesses, temperatures):
    mixture = np.empty((2, 6))
    for cell in range(temperatures.size):
        mixture[:] = 0
        for s in range(SPECIES):
            for r in range(2):
                for k in range(6):
                    mixture[r, k] += fractions[cell, s] * FITS[s, r, k]
        t = guesses[cell]
        for _ in range(MOST_STEPS):
            a = mixture[0 if t < SWITCH else 1]
            capacity = a[0] + t * (a[1] + t * (a[2] + t * (a[3] + t * a[4])))
            enthalpy = a[5] + t * (a[0] + t * (a[1] / 2 + t * (a[2] / 3 + t * (a[3] / 4 + t * a[4] / 5))))
            step = (enthalpies[cell] - enthalpy) / capacity
            t += step
            if abs(step) < TOLERANCE:
                break
        temperatures[cell] = t


# Text for all three twins. A `Real` holds one cell or a vector of them. A species has twelve `fits`:
# the enthalpy's polynomial from its constant up, below and then above SWITCH.
NEWTON = """
#define EACH(k, first, end) UNROLL for (UNIFORM int k = first; k < end; k++)

DEVICE void mix(const Real y[], Real enthalpy, Real a[]) {
    EACH(k, 0, 12) a[k] = y[0] * fits[k];
    EACH(s, 1, SPECIES) EACH(k, 0, 12) a[k] += y[s] * fits[12 * s + k];
    a[0] -= enthalpy, a[6] -= enthalpy;
}

// Horner's rule gives the slope along with the value.
DEVICE Real excess(const Real a[], Real t) {
    Real slope = SELECT(t < SWITCH, a[5], a[11]);
    Real value = slope * t + SELECT(t < SWITCH, a[4], a[10]);
    EACH(k, 0, 4) slope = slope * t + value, value = value * t + SELECT(t < SWITCH, a[3 - k], a[9 - k]);
    return value / slope;
}
"""

COMMON = """
#define PARAMETERS const double *__restrict__ fractions, const double *__restrict__ enthalpies, \\
    const double *__restrict__ guesses, double *__restrict__ temperatures, int n
#define UNIFORM
#define SELECT(condition, a, b) ((condition) ? (a) : (b))
TABLE double fits[] = {FITS};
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
    + NEWTON
    + """
const int BATCH = 4, CELLS = BATCH * LANES;

// The lanes are cells. A batch of vectors takes each step together, so that their chains overlap.
DEVICE void solve(const double *fractions, const double *enthalpies, const double *guesses, double *out) {
    Real a[BATCH][12], t[BATCH];
    for (int b = 0; b < BATCH; b++) {
        Real y[SPECIES] = {}, enthalpy;
        EACH(s, 0, SPECIES) EACH(l, 0, LANES) y[s][l] = fractions[(b * LANES + l) * SPECIES + s];
        memcpy(&enthalpy, enthalpies + b * LANES, sizeof(Real));
        memcpy(&t[b], guesses + b * LANES, sizeof(Real));
        mix(y, enthalpy, a[b]);
    }
    for (int round = 0; round < MOST_STEPS; round++) {
        Real squares = {};
        EACH(b, 0, BATCH) {
            Real step = excess(a[b], t[b]);
            t[b] -= step, squares += step * step;
        }
        double total = 0;
        EACH(l, 0, LANES) total += squares[l];
        if (total < TOLERANCE * TOLERANCE) break;
    }
    EACH(b, 0, BATCH) memcpy(out + b * LANES, &t[b], sizeof(Real));
}

extern "C" void flame_temperature(PARAMETERS) {
    long first = 0;
    for (; first + CELLS <= n; first += CELLS)
        solve(fractions + first * SPECIES, enthalpies + first, guesses + first, temperatures + first);
    double y[CELLS * SPECIES], h[CELLS], t[CELLS];
    for (int k = 0; k < CELLS; k++) {
        long cell = min<long>(first + k, n - 1);
        memcpy(y + k * SPECIES, fractions + cell * SPECIES, 8 * SPECIES);
        h[k] = enthalpies[cell], t[k] = guesses[cell];
    }
    solve(y, h, t, t);
    memcpy(temperatures + first, t, 8 * (n - first));
}
"""
)

CUDA = (
    """
typedef double Real;
#define UNROLL _Pragma("unroll")
"""
    + NEWTON
    + """
extern "C" __global__ void __launch_bounds__(256) flame_temperature(PARAMETERS) {
    // A warp reads its rows together. Their length is odd, so they meet in no bank.
    __shared__ double rows[256 * SPECIES];
    int cell = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x % 32;
    const double *from = fractions + (size_t)(cell - lane) * SPECIES + lane;
    double *to = rows + (threadIdx.x - lane) * SPECIES + lane;
    double enthalpy = enthalpies[cell], t = guesses[cell], a[12];
    EACH(s, 0, SPECIES) to[32 * s] = from[32 * s];
    __syncwarp();
    mix(rows + threadIdx.x * SPECIES, enthalpy, a);
    for (int round = 0; round < MOST_STEPS; round++) {
        double step = excess(a, t);
        t -= step;
        if (fabs(step) < TOLERANCE) break;
    }
    temperatures[cell] = t;
}
"""
)

ISPC = (
    """
typedef varying double Real;
#define DEVICE static inline
#define UNIFORM uniform
#define UNROLL _Pragma("unroll")
#define SELECT select
static const uniform double fits[] = {DOUBLE_FITS};
"""
    + NEWTON
    + """
static const uniform int BATCH = (TARGET_WIDTH + 15) / TARGET_WIDTH;

// The lanes are cells. A batch of gangs takes each step together, so that their chains overlap.
static inline void solve(const uniform double fractions[], const uniform double enthalpies[],
                         const uniform double guesses[], uniform double out[]) {
    double a[BATCH][12], t[BATCH];
    for (uniform int b = 0; b < BATCH; b++) {
        double y[SPECIES];
        const uniform double *uniform rows = fractions + b * programCount * SPECIES;
        EACH(s, 0, SPECIES) EACH(l, 0, TARGET_WIDTH) y[s] = insert(y[s], l, rows[l * SPECIES + s]);
        t[b] = guesses[b * programCount + programIndex];
        mix(y, enthalpies[b * programCount + programIndex], a[b]);
    }
    for (uniform int round = 0; round < MOST_STEPS; round++) {
        double squares = 0;
        EACH(b, 0, BATCH) {
            double step = excess(a[b], t[b]);
            t[b] -= step, squares += step * step;
        }
        if (all(squares < TOLERANCE * TOLERANCE)) break;
    }
    EACH(b, 0, BATCH) out[b * programCount + programIndex] = t[b];
}

export void flame_temperature(const uniform double fractions[], const uniform double enthalpies[],
                              const uniform double guesses[], uniform double temperatures[], uniform int n) {
    uniform int first = 0;
    for (; first + BATCH * programCount <= n; first += BATCH * programCount)
        solve(fractions + first * SPECIES, enthalpies + first, guesses + first, temperatures + first);
    uniform double y[BATCH * TARGET_WIDTH * SPECIES], h[BATCH * TARGET_WIDTH], t[BATCH * TARGET_WIDTH];
    for (uniform int k = 0; k < BATCH * programCount; k++) {
        uniform int cell = min(first + k, n - 1);
        EACH(s, 0, SPECIES) y[k * SPECIES + s] = fractions[cell * SPECIES + s];
        h[k] = enthalpies[cell], t[k] = guesses[cell];
    }
    solve(y, h, t, t);
    foreach (k = 0 ... n - first) temperatures[first + k] = t[k];
}
"""
)

POLYNOMIALS = np.roll(FITS / [1, 2, 3, 4, 5, 1], 1, axis=-1)


def build(cells: int) -> Problem:
    # A line of cells crosses many flame fronts. The last step's temperature is a worse guess within them.
    rng, distinct = np.random.default_rng(1), min(cells, 250_007)
    burnt = (1 + np.tanh(4 * np.sin(np.cumsum(rng.uniform(0, 0.1, distinct)) - 1))) / 2
    front = 4 * burnt * (1 - burnt)
    fractions = np.outer(1 - burnt, [0.028, 0.227, 0, 0, 0, 0, 0, 0, 0.745])
    fractions += np.outer(burnt, [0.001, 0.007, 0.24, 0, 0.001, 0.006, 0, 0, 0.745])
    fractions += front[:, None] * rng.uniform(0, 0.003, (distinct, SPECIES))
    fractions /= fractions.sum(axis=1, keepdims=True)
    exact = 300 + 2050 * burnt + rng.uniform(0, 30, distinct)
    guesses = exact * (1 + (1e-5 + 0.1 * front) * rng.uniform(-1, 1, distinct))
    # The enthalpies come from known temperatures, species by species.
    cold, hot = (np.polynomial.polynomial.polyval(exact, POLYNOMIALS[:, r].T) for r in range(2))
    enthalpies = (fractions.T * np.where(exact < SWITCH, cold, hot)).sum(axis=0)
    where = sample(cells, 2**16)
    temperatures = Output(cells, np.float64, where, exact[where % distinct], tolerance=1e-9)
    args = (np.resize(x, (cells, *x.shape[1:])) for x in (fractions, enthalpies, guesses))
    return Problem((*args, temperatures), (cells,), (cells,))


APPLICATION = Application(
    "flame_temperature",
    (Kind.DATA_DEPENDENT, Kind.TABLE, Kind.PRIVATE, Kind.SHORT_ROWS),
    flame_temperature,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (75,), "cpu": (150_000,), "gpu": (3 * 2**22,)},
    common=COMMON,
    constants={
        "SPECIES": SPECIES,
        "SWITCH": str(SWITCH),
        "TOLERANCE": str(TOLERANCE),
        "MOST_STEPS": MOST_STEPS,
        "FITS": ", ".join(f"{x:.17e}" for x in POLYNOMIALS.flat),
        # In ISPC, a literal is a double only with this letter.
        "DOUBLE_FITS": ", ".join(f"{x:.17e}".replace("e", "d") for x in POLYNOMIALS.flat),
    },
)
