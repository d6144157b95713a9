"""Metal fatigue: the damage from each history of strains, by rainflow counting. A private stack of int16."""

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample

LONGEST = 256  # samples in a history, all of which may stay on the stack


@ka.kernel
def rainflow_counting(strains: ka.Const, scale, damage):
    spot = ka.index()
    stack = ka.private(LONGEST, np.int16)
    n, total = 0, 0.0
    for strain in strains[:, spot]:
        if n >= 2 and (strain - stack[n - 1]) * (stack[n - 1] - stack[n - 2]) >= 0:
            n -= 1  # the last point was no reversal
        stack[n] = strain
        n += 1
        while n >= 4:
            inner = abs(stack[n - 2] - stack[n - 3])
            if inner > abs(stack[n - 1] - stack[n - 2]) or inner > abs(stack[n - 3] - stack[n - 4]):
                break
            total += (scale * inner) ** 3  # Miner's rule, with the slope of a welded joint
            stack[n - 3] = stack[n - 1]
            n -= 2
    for k in range(1, n):
        total += 0.5 * (scale * abs(stack[k] - stack[k - 1])) ** 3
    damage[spot] = total


@serial
def loop(strains, scale, damage):
    stack = np.empty(LONGEST, np.int16)
    for spot in range(damage.size):
        n, total = 0, 0.0
        for strain in strains[:, spot]:
            if n >= 2 and (strain - stack[n - 1]) * (stack[n - 1] - stack[n - 2]) >= 0:
                n -= 1
            stack[n] = strain
            n += 1
            while n >= 4:
                inner = abs(stack[n - 2] - stack[n - 3])
                if inner > abs(stack[n - 1] - stack[n - 2]) or inner > abs(stack[n - 3] - stack[n - 4]):
                    break
                total += (scale * inner) ** 3
                stack[n - 3] = stack[n - 1]
                n -= 2
        for k in range(1, n):
            total += 0.5 * (scale * abs(stack[k] - stack[k - 1])) ** 3
        damage[spot] = total


COMMON = """
#define PARAMETERS const int16_t *__restrict__ strains, float scale, float *__restrict__ damage, \\
    int samples, int spots
"""

# Text for the CPU's twins. They work on the ranges between reversals, and take no branch on a strain.
COUNT = """
static const Int TILE = 64, CHAINS = 4;
#define EACH_CHAIN UNROLL for (Long c = 0; c < CHAINS; c++)

// `swings` has the range that ends at each sample, or zero. The histories take turns, so their loads overlap.
DEVICE void count(const Short swings[], Long samples, Long cubes[]) {
    // A stack grows over the ranges that it has read. Nothing closes against the sentinels at either end.
    Int ranges[CHAINS][LONGEST + 4];
    Long next[CHAINS], top[CHAINS], sums[CHAINS];
    EACH_CHAIN ranges[c][0] = -2, ranges[c][1] = -1, next[c] = 2;
    for (Long t = 0; t < samples; t++) EACH_CHAIN {
        Int swing = swings[t * TILE + c];
        ranges[c][next[c]] = swing, next[c] += ONE_IF(swing != 0);
    }
    EACH_CHAIN ranges[c][next[c]] = -3, next[c] = 2, top[c] = 1, sums[c] = 0;
    for (Int running = -1; running;) {
        for (Int burst = 0; burst < 8; burst++) EACH_CHAIN {
            Long before = ranges[c][top[c] - 1], inner = ranges[c][top[c]], after = ranges[c][next[c]];
            Long open = ((before - inner) | (after - inner)) >> 63;
            Long closed = inner & ~open, pushed = open & ~(after >> 63);
            sums[c] += closed * closed * closed;
            ranges[c][next[c]] = ranges[c][top[c] + 1] = after + ((before - inner) & ~open);
            next[c] -= pushed, top[c] += 2 * ~open - pushed;
        }
        running = 0;
        EACH_CHAIN running |= ~ranges[c][next[c]] >> 31;
    }
    EACH_CHAIN {
        cubes[c] = 2 * sums[c];
        for (Long k = 2; k <= top[c]; k++) cubes[c] += (Long)ranges[c][k] * ranges[c][k] * ranges[c][k];
    }
}
"""

CPP = (
    """
typedef uint16_t Short;
typedef int Int;
typedef int64_t Long;
#define UNROLL _Pragma("GCC unroll 8")
#define ONE_IF(condition) (condition)
"""
    + COUNT
    + """
extern "C" void rainflow_counting(PARAMETERS) {
    alignas(64) Short swings[LONGEST * TILE] = {};
    for (int first = 0; first < spots; first += TILE) {
        int size = min(TILE, spots - first), runs[TILE] = {};
        const int16_t *row = strains + first;
        for (int t = 0; t < samples - 1; t++, row += spots) {
            __builtin_prefetch(row + TILE), __builtin_prefetch(row + TILE + TILE / 2);
            for (int k = 0; k < size; k++) {
                int step = row[spots + k] - row[k], run = runs[k], ended = run & -((float)step * run < 0);
                swings[t * TILE + k] = abs(ended), runs[k] = run + step - ended;
            }
        }
        for (int k = 0; k < size; k++) swings[(samples - 1) * TILE + k] = abs(runs[k]);
        Long cubes[TILE];
        for (int k = 0; k < size; k += CHAINS) count(swings + k, samples, cubes + k);
        for (int k = 0; k < size; k++) damage[first + k] = 0.5f * scale * scale * scale * cubes[k];
    }
}
"""
)

CUDA = """
// The stack holds the ranges between reversals, with its top two in registers above two sentinels.
extern "C" __global__ void rainflow_counting(PARAMETERS) {
    const int AHEAD = 8;
    int spot = blockIdx.x * blockDim.x + threadIdx.x, n = 0;
    const int16_t *from = strains + spot;
    float stack[LONGEST], before = -2, inner = -1, run = 0, total = 0, last = *from;
    auto push = [&](float after) {
        while (inner <= fminf(before, after)) {
            total += inner * inner * inner, after += before - inner;
            n -= 2, before = stack[n], inner = stack[n + 1];
        }
        stack[n++] = before, before = inner, inner = after;
    };
    auto take = [&](float strain) {
        float step = strain - last;
        if (step * run < 0) push(fabsf(run)), run = 0;
        run += step, last = strain;
    };
    int t = 1;
    for (; t + AHEAD <= samples; t += AHEAD) {
        int16_t loaded[AHEAD];
        _Pragma("unroll") for (int k = 0; k < AHEAD; k++) loaded[k] = *(from += spots);
        _Pragma("unroll") for (int k = 0; k < AHEAD; k++) take(loaded[k]);
    }
    for (; t < samples; t++) take(*(from += spots));
    push(fabsf(run));
    float halves = inner * inner * inner + (n > 1 ? before * before * before : 0.0f);
    for (int k = 2; k < n; k++) halves += stack[k] * stack[k] * stack[k];
    damage[spot] = scale * scale * scale * (total + 0.5f * halves);
}
"""

ISPC = (
    """
typedef uniform uint16 Short;
typedef uniform int Int;
typedef uniform int64 Long;
#define DEVICE static inline
#define UNROLL _Pragma("unroll")
#define ONE_IF(condition) ((condition) ? 1 : 0)
"""
    + COUNT
    + """
export void rainflow_counting(const uniform int16 strains[], uniform float scale, uniform float damage[],
                              uniform int samples, uniform int spots) {
    Short swings[LONGEST * TILE];
    memset(swings, 0, 2 * LONGEST * TILE);
    for (uniform int first = 0; first < spots; first += TILE) {
        uniform int size = min(TILE, spots - first), runs[TILE];
        foreach (k = 0 ... TILE) runs[k] = 0;
        const uniform int16 *uniform row = strains + first;
        for (uniform int t = 0; t < samples - 1; t++, row += spots) {
            prefetch_l2(row + TILE);
            prefetch_l2(row + TILE + TILE / 2);
            foreach (k = 0 ... size) {
                int step = (int)row[spots + k] - (int)row[k];
                int ended = select((float)step * runs[k] < 0, runs[k], 0);
                swings[t * TILE + k] = abs(ended), runs[k] += step - ended;
            }
        }
        foreach (k = 0 ... size) swings[(samples - 1) * TILE + k] = abs(runs[k]);
        Long cubes[TILE];
        for (uniform int k = 0; k < size; k += CHAINS) count(swings + k, samples, cubes + k);
        foreach (k = 0 ... size) damage[first + k] = 0.5f * scale * scale * scale * (float)cubes[k];
    }
}
"""
)


def cubed_ranges(history: np.ndarray) -> float:
    """Takes out the smallest enclosed cycle until none is left. What remains are half cycles."""
    steps = np.diff(history.astype(np.float64))
    steps = steps[steps != 0]
    ranges, total = np.abs(np.add.reduceat(steps, np.flatnonzero(np.diff(np.sign(steps), prepend=0)))), 0.0
    while (enclosed := 1 + np.flatnonzero(ranges[1:-1] <= np.minimum(ranges[:-2], ranges[2:]))).size:
        k = enclosed[ranges[enclosed].argmin()]
        total += ranges[k] ** 3
        ranges = np.r_[ranges[: k - 1], ranges[k - 1] - ranges[k] + ranges[k + 1], ranges[k + 2 :]]
    return total + (ranges**3).sum() / 2


def build(samples: int, spots: int) -> Problem:
    # Two damped modes of a structure under random loads, in a different mix at each spot.
    rng, distinct = np.random.default_rng(1), min(spots, 10_007)
    frequencies = np.fft.rfftfreq(samples)[:, None]
    modes = rng.uniform([[0.02], [0.1]], [[0.06], [0.2]], (2, distinct))
    response = sum(1 / (1 - (frequencies / f) ** 2 + 0.2j * frequencies / f) for f in modes)
    histories = np.fft.irfft(response * np.fft.rfft(rng.normal(size=(samples, distinct)), axis=0), samples, 0)
    histories *= rng.uniform(500, 3000, distinct) / histories.std(axis=0)
    strains = histories.astype(np.int16).take(np.arange(spots) % distinct, axis=1)
    scale, where = np.float32(2e-6), sample(spots, 2**8)
    expected = float(scale) ** 3 * np.array([cubed_ranges(strains[:, spot]) for spot in where])
    damage = Output(spots, np.float32, where, expected, tolerance=1e-5)
    return Problem((strains, scale, damage), (spots,), (samples, spots))


APPLICATION = Application(
    "rainflow_counting",
    (Kind.DATA_DEPENDENT, Kind.PRIVATE, Kind.SMALL_INTEGERS),
    rainflow_counting,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (45, 75), "cpu": (250, 5000), "gpu": (250, 3 * 2**18)},
    common=COMMON,
    constants={"LONGEST": LONGEST},
)
