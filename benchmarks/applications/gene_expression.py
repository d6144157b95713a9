"""Systems biology: Gillespie's simulation of a gene that represses itself. Random loops and a table."""

import math

import numpy as np
from numba.extending import register_jitable

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

SPECIES, REACTIONS, GENES = 4, 8, 10
# What each reaction does to the free genes, the mRNA, the protein and its dimer.
CHANGES = np.array(
    [
        [-1, 0, 0, -1],  # repression
        [1, 0, 0, 1],  # release
        [0, 1, 0, 0],  # transcription
        [0, 0, 1, 0],  # translation
        [0, 0, -2, 1],  # dimerisation
        [0, 0, 2, -1],  # dissociation
        [0, -1, 0, 0],  # decay of mRNA
        [0, 0, -1, 0],  # decay of protein
    ],
    np.int8,
)
TYPICAL_RATES = np.array([0.2, 1.0, 0.3, 2.0, 0.1, 1.0, 0.5, 0.2], np.float32)


@register_jitable
def xorshift(state):
    """The next state, and a number from 0 up to 1."""
    state = np.uint32(state ^ state << 13)
    state = np.uint32(state ^ state >> 17)
    state = np.uint32(state ^ state << 5)
    return state, np.float32(state >> 8) / 2**24


@register_jitable
def gillespie(rates, state, duration, x, propensities):
    x[:] = 0
    x[0] = GENES
    t = 0.0
    while True:
        genes, mrna, protein, dimers = x
        propensities[0] = rates[0] * genes * dimers
        propensities[1] = rates[1] * (GENES - genes)
        propensities[2] = rates[2] * genes
        propensities[3] = rates[3] * mrna
        propensities[4] = rates[4] * protein * (protein - 1) / 2
        propensities[5] = rates[5] * dimers
        propensities[6] = rates[6] * mrna
        propensities[7] = rates[7] * protein
        total = propensities.sum()
        state, u = xorshift(state)
        t -= math.log(1 - u) / total
        if t > duration:
            break
        state, u = xorshift(state)
        reaction, below = 0, propensities[0]
        while below <= u * total and reaction < REACTIONS - 1:
            reaction += 1
            below += propensities[reaction]
        for s in range(SPECIES):
            x[s] += CHANGES[reaction, s]


@ka.kernel
def gene_expression(rates: ka.Const, seeds: ka.Const, molecules, duration):
    cell = ka.index()
    x = ka.private(SPECIES, np.int32)
    propensities = ka.private(REACTIONS, np.float32)
    gillespie(rates[cell], seeds[cell], duration, x, propensities)
    molecules[cell] = x


@serial
def loop(rates, seeds, molecules, duration):
    x, propensities = np.empty(SPECIES, np.int32), np.empty(REACTIONS, np.float32)
    for cell in range(len(seeds)):
        gillespie(rates[cell], seeds[cell], duration, x, propensities)
        molecules[cell] = x


# Text for all three twins. `RATE(r)` and `X(s)` are a cell's rates and counts, wherever the twin keeps them.
REACT = """
#define DRAW(state) (state ^= state << 13, state ^= state >> 17, state ^= state << 5, \\
    (float)(int)(state >> 8) * (1.0f / 16777216))

// A species' changes are the nibbles of a word, from the top down. Once past `duration`, nothing changes.
#define CHANGE(s) ((int)(CHANGES_##s << 4 * passed) >> 28 & live)
#define REACT(state, t) { \\
    float genes = X(0), mrna = X(1), protein = X(2), dimers = X(3), below[8]; \\
    below[0] = RATE(0) * genes * dimers; \\
    below[1] = below[0] + RATE(1) * (GENES - genes); \\
    below[2] = below[1] + RATE(2) * genes; \\
    below[3] = below[2] + RATE(3) * mrna; \\
    below[4] = below[3] + RATE(4) * (0.5f * protein * (protein - 1.0f)); \\
    below[5] = below[4] + RATE(5) * dimers; \\
    below[6] = below[5] + RATE(6) * mrna; \\
    below[7] = below[6] + RATE(7) * protein; \\
    t -= logarithm(1.0f - DRAW(state)) / below[7]; \\
    float chosen = DRAW(state) * below[7]; \\
    int passed = 0, live = t <= duration ? -1 : 0; \\
    EACH(r, 7) passed += below[r] <= chosen ? 1 : 0; \\
    X(0) += CHANGE(0), X(1) += CHANGE(1), X(2) += CHANGE(2), X(3) += CHANGE(3); \\
}
"""

# Text for the two CPU twins.
SIMULATE = """
// For normal positive numbers, to float32's precision, by the series of atanh. It has no branch or call.
DEVICE float logarithm(float v) {
    int exponent = ((int)intbits(v) - 0x3F3504F3) >> 23;
    float m = floatbits(intbits(v) - (exponent << 23));
    float s = (m - 1.0f) / (m + 1.0f);
    float z = s * s;
    float series = 2.0f + z * (2.0f / 3 + z * (2.0f / 5 + z * (2.0f / 7 + z * (2.0f / 9))));
    return exponent * 0.69314718f + s * series;
}

#define RATE(r) lane_rates[r][l]
#define X(s) x[s][l]

// Lanes outnumber a vector so that their chains overlap. Between bursts, those that are done take new cells.
DEVICE void simulate(const UNIFORM float rates[], const UNIFORM uint32_t seeds[], UNIFORM int molecules[],
                     UNIFORM int n, UNIFORM float duration) {
    UNIFORM float lane_rates[8][LANES], times[LANES];
    UNIFORM int x[4][LANES], cells[LANES], next = 0, done = 0;
    UNIFORM uint32_t states[LANES];
    for (UNIFORM int l = 0; l < LANES; l++) {
        cells[l] = -1, times[l] = 2 * duration + 1, states[l] = 1;
        EACH(r, 8) RATE(r) = 1.0f;
        EACH(s, 4) X(s) = 0;
    }
    while (done < n) {
        for (UNIFORM int l = 0; l < LANES; l++) {
            if (times[l] <= duration) continue;
            if (cells[l] >= 0) {
                EACH(s, 4) molecules[4 * cells[l] + s] = X(s);
                cells[l] = -1, done++;
            }
            if (next == n) continue;
            EACH(r, 8) RATE(r) = rates[8 * next + r];
            EACH(s, 4) X(s) = s ? 0 : GENES;
            times[l] = 0.0f, states[l] = seeds[next], cells[l] = next++;
        }
        for (UNIFORM int step = 0; step < BURST; step++)
            EACH_LANE(l) {
                uint32_t state = states[l];
                float t = times[l];
                REACT(state, t)
                states[l] = state, times[l] = t;
            }
    }
}
"""

COMMON = """
#define PARAMETERS const float *__restrict__ rates, const uint32_t *__restrict__ seeds, \\
    int *__restrict__ molecules, double, int n, float duration
"""

CPP = (
    """
// Scheduling interleaves the vectors' chains, which are too long for the processor to overlap.
#pragma GCC optimize("schedule-insns", "sched-pressure")
const int LANES = 32, BURST = 16;
#define UNIFORM
#define EACH(k, n) _Pragma("GCC unroll 8") for (int k = 0; k < n; k++)
#define EACH_LANE(l) _Pragma("GCC unroll 4") for (int l = 0; l < LANES; l++)
#define intbits(v) __builtin_bit_cast(int, v)
#define floatbits(v) __builtin_bit_cast(float, v)
"""
    + REACT
    + SIMULATE
    + """
extern "C" void gene_expression(PARAMETERS) { simulate(rates, seeds, molecules, n, duration); }
"""
)

CUDA = (
    REACT
    + """
#define EACH(k, n) _Pragma("unroll") for (int k = 0; k < n; k++)
#define logarithm logf
#define RATE(r) own[r]
#define X(s) x[s]

extern "C" __global__ void gene_expression(PARAMETERS) {
    int cell = blockIdx.x * blockDim.x + threadIdx.x, x[] = {GENES, 0, 0, 0};
    float4 low = ((const float4 *)rates)[2 * cell], high = ((const float4 *)rates)[2 * cell + 1];
    float own[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}, t = 0.0f;
    uint32_t state = seeds[cell];
    while (t <= duration) REACT(state, t)
    ((int4 *)molecules)[cell] = make_int4(x[0], x[1], x[2], x[3]);
}
"""
)

ISPC = (
    """
#define LANES (TARGET_WIDTH > 32 ? TARGET_WIDTH : 32)
#define BURST 16
#define UNIFORM uniform
#define DEVICE static inline
#define EACH(k, n) _Pragma("unroll") for (uniform int k = 0; k < n; k++)
#define EACH_LANE(l) foreach (l = 0 ... LANES)
typedef uint32 uint32_t;
"""
    + REACT
    + SIMULATE
    + """
export void gene_expression(const uniform float rates[], const uniform uint32 seeds[],
                            uniform int molecules[], uniform double duration64, uniform int n,
                            uniform float duration) {
    simulate(rates, seeds, molecules, n, duration);
}
"""
)


def reference(rates: np.ndarray, states: np.ndarray, duration: float) -> np.ndarray:
    """All cells in step, in float64. It uses up `states`."""

    def draw() -> np.ndarray:
        states[:] ^= states << 13
        states[:] ^= states >> 17
        states[:] ^= states << 5
        return (states >> 8) / 2**24

    x, t = np.tile([GENES, 0, 0, 0], (len(rates), 1)), np.zeros(len(rates))
    while (t <= duration).any():
        g, m, p, d = x.T
        below = (rates * np.c_[g * d, GENES - g, g, m, p * (p - 1) // 2, d, m, p]).cumsum(axis=1)
        t -= np.log1p(-draw()) / below[:, -1]
        x += CHANGES[(below > draw()[:, None] * below[:, -1:]).argmax(axis=1)] * (t <= duration)[:, None]
    return x


def build(cells: int, duration: int) -> Problem:
    # Each cell draws its rates from a prior, so some have several times as many reactions as others.
    rates = TYPICAL_RATES * 2 ** uniform((cells, REACTIONS), seed=1, low=-0.5, high=0.5)
    seeds = np.random.default_rng(2).integers(1, 2**32, cells, np.uint32)
    where = sample(cells, 2**12)
    # Rounding may pick a neighbouring reaction, or put the last one on the other side of the end.
    expected = reference(rates[where], seeds[where], duration)
    molecules = Output((cells, SPECIES), np.int32, where, expected, outliers=5e-3)
    return Problem((rates, seeds, molecules, float(duration)), (cells,), (cells, np.float32(duration)))


APPLICATION = Application(
    "gene_expression",
    (Kind.DATA_DEPENDENT, Kind.PRIVATE, Kind.TABLE),
    gene_expression,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (37, 3), "cpu": (4000, 10), "gpu": (2**18, 10)},
    common=COMMON,
    constants={
        "GENES": GENES,
        **{f"CHANGES_{s}": f"0x{''.join(f'{c & 15:X}' for c in CHANGES[:, s])}u" for s in range(SPECIES)},
    },
)
