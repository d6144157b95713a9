"""Telecommunications: Viterbi's decoder for short frames of soft bytes. Private arrays and a table."""

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample

POLYNOMIALS = 0o171, 0o133
STATES = 64
BITS = 64
STEPS = BITS + 6  # a tail of zeros leads back to state 0
UNREACHED = -4096
# The two symbols that are sent for each value of the encoder's register, whose lowest bit is the newest.
SIGNS = tuple(tuple(1 - 2 * ((r & p).bit_count() % 2) for p in POLYNOMIALS) for r in range(2 * STATES))
SIGN_ARRAY = np.array(SIGNS)


@ka.kernel
def viterbi(symbols: ka.Const, bits):
    frame = ka.index()
    metrics, updated = ka.private(STATES, np.int32), ka.private(STATES, np.int32)
    decisions = ka.private(STEPS, np.int64)
    metrics[:] = UNREACHED
    metrics[0] = 0
    for t in range(STEPS):
        a, b = symbols[frame, t, 0], symbols[frame, t, 1]
        chosen = 0
        for state in range(STATES):
            # Both polynomials tap the oldest bit, so the two ways into a state have opposite symbols.
            branch = SIGNS[state][0] * a + SIGNS[state][1] * b
            low, high = metrics[state // 2] + branch, metrics[(state + STATES) // 2] - branch
            updated[state] = max(low, high)
            if high > low:
                chosen |= 1 << state
        decisions[t] = chosen
        metrics[:] = updated
    state = 0
    for t in range(STEPS - 1, -1, -1):
        if t < BITS:
            bits[frame, t] = state & 1
        state = (state + STATES * (decisions[t] >> state & 1)) // 2


@serial
def loop(symbols, bits):
    metrics, updated = np.empty(STATES, np.int32), np.empty(STATES, np.int32)
    decisions = np.empty(STEPS, np.int64)
    for frame in range(len(symbols)):
        metrics[:] = UNREACHED
        metrics[0] = 0
        for t in range(STEPS):
            a, b = symbols[frame, t, 0], symbols[frame, t, 1]
            chosen = 0
            for state in range(STATES):
                branch = SIGN_ARRAY[state, 0] * a + SIGN_ARRAY[state, 1] * b
                low, high = metrics[state // 2] + branch, metrics[(state + STATES) // 2] - branch
                updated[state] = max(low, high)
                if high > low:
                    chosen |= 1 << state
            decisions[t] = chosen
            metrics, updated = updated, metrics
        state = 0
        for t in range(STEPS - 1, -1, -1):
            if t < BITS:
                bits[frame, t] = state & 1
            state = (state + STATES * (decisions[t] >> state & 1)) // 2


COMMON = """
static_assert(STATES == 64 && BITS == 64 && STEPS * 256 - UNREACHED < 32768, "metrics have 16 bits");
// Butterfly j leads from states j and j + 32 to states 2j and 2j + 1. These are the symbols from j to 2j.
TABLE int first_signs[32] = {FIRST_SIGNS}, second_signs[32] = {SECOND_SIGNS};
"""

CPP = """
#ifdef __AVX512BW__
const int LANES = 32;
#else
const int LANES = 16;
#endif
typedef int16_t Shorts __attribute__((vector_size(2 * LANES)));

extern "C" void viterbi(const int16_t *__restrict__ symbols, uint8_t *__restrict__ bits, int n) {
    // The lanes are frames.
    Shorts pairs[STEPS], metrics[2][STATES], decisions[STEPS][4];
    for (int first = 0; first < n; first += LANES) {
        for (int lane = 0; lane < LANES; lane++) {
            const int16_t *row = symbols + min(first + lane, n - 1) * STEPS;
            #pragma GCC unroll 10
            for (int t = 0; t < STEPS; t++) ((int16_t *)pairs)[t * LANES + lane] = row[t];
        }
        for (int state = 0; state < STATES; state++) metrics[0][state] = Shorts{} + UNREACHED;
        metrics[0][0] = Shorts{};
        for (int t = 0; t < STEPS; t++) {
            const Shorts *from = metrics[t & 1];
            Shorts *to = metrics[~t & 1], a = pairs[t] << 8 >> 8, b = pairs[t] >> 8, word = {};
            #pragma GCC unroll 32
            for (int j = 31; j >= 0; j--) {
                Shorts branch = (int16_t)first_signs[j] * a + (int16_t)second_signs[j] * b;
                Shorts low = from[j], high = from[j + 32];
                Shorts odd_low = low - branch, odd_high = high + branch;
                low += branch, high -= branch;
                to[2 * j + 1] = odd_high > odd_low ? odd_high : odd_low;
                to[2 * j] = high > low ? high : low;
                word = word + word - (odd_high > odd_low);
                word = word + word - (high > low);
                if (j % 8 == 0) decisions[t][j / 8] = word, word = Shorts{};
            }
        }
        // The decision at step t is the bit that was sent six steps before.
        uint32_t states[LANES] = {}, found[2][LANES] = {};
        for (int t = STEPS - 1; t >= STEPS - BITS; t--) {
            const int16_t *words = (const int16_t *)decisions[t];
            uint32_t *to = found[(t - (STEPS - BITS)) / 32];
            #pragma GCC unroll 1
            for (int lane = 0; lane < LANES; lane++) {
                uint32_t low = (uint16_t)words[lane] | (uint32_t)words[LANES + lane] << 16;
                uint32_t high = (uint16_t)words[2 * LANES + lane] | (uint32_t)words[3 * LANES + lane] << 16;
                uint32_t state = states[lane], bit = (state & 32 ? high : low) >> (state & 31) & 1;
                states[lane] = state >> 1 | bit << 5, to[lane] = 2 * to[lane] + bit;
            }
        }
        // A product spreads eight bits over eight bytes.
        for (int lane = 0; lane < min(LANES, n - first); lane++)
            for (int k = 0; k < 8; k++) {
                uint64_t byte = found[k / 4][lane] >> k % 4 * 8 & 255;
                uint64_t spread = __builtin_bswap64(byte * 0x8040201008040201 >> 7 & 0x0101010101010101);
                memcpy(bits + (first + lane) * BITS + 8 * k, &spread, 8);
            }
    }
}
"""

CUDA = """
// A register holds two biased metrics, so that plain adds serve both: those of states j and j + 16.
DEVICE uint2 step(uint32_t (&low)[16], uint32_t (&high)[16], int a, int b) {
    uint32_t even[16], odd[16];
    uint2 chosen = {0, 0};
    #pragma unroll
    for (int j = 0; j < 16; j++) {
        uint32_t branch = a * (first_signs[j] + 65536 * first_signs[j + 16])
                          + b * (second_signs[j] + 65536 * second_signs[j + 16]);
        uint32_t p = low[j] + branch, q = high[j] - branch, r = low[j] - branch, s = high[j] + branch;
        even[j] = __vmaxu2(p, q), odd[j] = __vmaxu2(r, s);
        chosen.x = chosen.x >> 1 | (q - p + 0x7fff7fff) & 0x80008000;
        chosen.y = chosen.y >> 1 | (s - r + 0x7fff7fff) & 0x80008000;
    }
    #pragma unroll
    for (int j = 0; j < 16; j++) {
        uint32_t near = j & 1 ? odd[j / 2] : even[j / 2], far = j & 1 ? odd[j / 2 + 8] : even[j / 2 + 8];
        low[j] = __byte_perm(near, far, 0x5410), high[j] = __byte_perm(near, far, 0x7632);
    }
    return chosen;
}

extern "C" __global__ void viterbi(const char4 *__restrict__ symbols, uint4 *__restrict__ bits, int n) {
    int frame = blockIdx.x * blockDim.x + threadIdx.x;
    uint32_t low[16], high[16];
    uint2 decisions[STEPS];
    #pragma unroll
    for (int j = 0; j < 16; j++) low[j] = high[j] = (32768 + UNREACHED) * 0x10001u;
    low[0] += -UNREACHED;
    for (int t = 0; t < STEPS; t += 2) {
        char4 four = symbols[frame * (STEPS / 2) + t / 2];
        decisions[t] = step(low, high, four.x, four.y);
        decisions[t + 1] = step(low, high, four.z, four.w);
    }
    // The decision at step t is the bit that was sent six steps before.
    uint32_t state = 0;
    for (int piece = BITS / 16 - 1; piece >= 0; piece--) {
        uint32_t words[4] = {};
        #pragma unroll
        for (int k = 15; k >= 0; k--) {
            uint2 chosen = decisions[STEPS - BITS + 16 * piece + k];
            uint32_t bit = (state & 1 ? chosen.y : chosen.x) >> (state >> 1) & 1;
            state = state >> 1 | bit << 5, words[k / 4] |= bit << k % 4 * 8;
        }
        bits[frame * (BITS / 16) + piece] = make_uint4(words[0], words[1], words[2], words[3]);
    }
}
"""

ISPC = """
static const uniform int16 first_signs[32] = {FIRST_SIGNS};
static const uniform int16 second_signs[32] = {SECOND_SIGNS};

export void viterbi(const uniform int16 symbols[], uniform uint32 bits[], uniform int n) {
    // The lanes are frames. Butterfly j leads from states j and j + 32 to states 2j and 2j + 1.
    int16 pairs[STEPS], metrics[2][STATES], decisions[STEPS][4];
    for (uniform int first = 0; first < n; first += programCount) {
        for (uniform int lane = 0; lane < programCount; lane++) {
            const uniform int16 *uniform row = symbols + min(first + lane, n - 1) * STEPS;
            uniform int16 *uniform column = (uniform int16 *uniform)&pairs[0] + lane;
            #pragma unroll 10
            for (uniform int t = 0; t < STEPS; t++) column[t * programCount] = row[t];
        }
        for (uniform int state = 0; state < STATES; state++) metrics[0][state] = state ? UNREACHED : 0;
        for (uniform int t = 0; t < STEPS; t++) {
            const varying int16 *uniform from = metrics[t & 1];
            varying int16 *uniform to = metrics[~t & 1];
            int16 a = (int8)pairs[t], b = pairs[t] >> (int16)8, word = 0;
            #pragma unroll
            for (uniform int j = 31; j >= 0; j--) {
                int16 branch = first_signs[j] * a + second_signs[j] * b;
                int16 low = from[j] + branch, high = from[j + 32] - branch;
                int16 odd_low = from[j] - branch, odd_high = from[j + 32] + branch;
                to[2 * j + 1] = max(odd_low, odd_high), to[2 * j] = max(low, high);
                uniform int flag = (uniform int)1 << j % 8 * 2;
                word |= select(odd_high > odd_low, (int16)(2 * flag), (int16)0);
                word |= select(high > low, (int16)flag, (int16)0);
                if (j % 8 == 0) decisions[t][j / 8] = word, word = 0;
            }
        }
        // The decision at step t is the bit that was sent six steps before.
        uint32 state = 0, found[BITS / 4];
        for (uniform int piece = BITS / 4 - 1; piece >= 0; piece--) {
            uint32 four = 0;
            #pragma unroll
            for (uniform int k = 3; k >= 0; k--) {
                const varying int16 *uniform words = decisions[STEPS - BITS + 4 * piece + k];
                uint32 low = (uint32)(uint16)words[0] | (uint32)(uint16)words[1] << 16;
                uint32 high = (uint32)(uint16)words[2] | (uint32)(uint16)words[3] << 16;
                uint32 bit = (uint32)select(state >= 32, (int)high, (int)low) >> (state & 31) & 1;
                state = state >> 1 | bit << 5, four = four << 8 | bit;
            }
            found[piece] = four;
        }
        for (uniform int lane = 0; lane < min(programCount, n - first); lane++) {
            const uniform uint32 *uniform column = (uniform uint32 *uniform)&found[0] + lane;
            uniform uint32 *uniform row = bits + (first + lane) * (BITS / 4);
            #pragma unroll
            for (uniform int piece = 0; piece < BITS / 4; piece++) row[piece] = column[piece * programCount];
        }
    }
}
"""


def likeliest_messages(symbols: np.ndarray) -> np.ndarray:
    """By register exchange: each state keeps its whole path, so nothing is traced back."""
    metrics = np.where(np.arange(STATES) == 0, 0, -np.inf) + np.zeros((len(symbols), 1))
    paths = np.zeros(metrics.shape, np.uint64)
    for t in range(STEPS):
        ways = (metrics.repeat(2, axis=1) + symbols[:, t] @ SIGN_ARRAY.T).reshape(-1, 2, STATES)
        metrics = ways.max(axis=1)
        paths = np.take_along_axis(paths, (ways.argmax(axis=1) * STATES + np.arange(STATES)) // 2, axis=1)
        if t < BITS:
            paths[:, 1::2] |= np.uint64(1 << t)
    return (paths[:, :1] >> np.arange(BITS, dtype=np.uint64) & np.uint64(1)).astype(np.uint8)


def build(n: int) -> Problem:
    rng = np.random.default_rng(1)
    messages = rng.integers(2, size=(min(n, 8191), BITS))
    registers = sum(np.pad(messages, ((0, 0), (age, STEPS - BITS - age))) << age for age in range(7))
    # So much noise that some frames are decoded wrongly.
    received = 32 * rng.normal(SIGN_ARRAY[registers], 0.85)
    symbols = np.resize(np.rint(received).clip(-127, 127).astype(np.int8), (n, STEPS, 2))
    where = sample(n, 2**10)
    bits = Output((n, BITS), np.uint8, where, likeliest_messages(symbols[where]))
    return Problem((symbols, bits), (n,), (n,))


APPLICATION = Application(
    "viterbi",
    (Kind.PRIVATE, Kind.SMALL_INTEGERS, Kind.TABLE, Kind.SHORT_ROWS),
    viterbi,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (19,), "cpu": (2**12,), "gpu": (2**18,)},
    common=COMMON,
    constants={
        "STATES": STATES,
        "BITS": BITS,
        "STEPS": STEPS,
        "UNREACHED": f"({UNREACHED})",
        "FIRST_SIGNS": ", ".join(map(str, SIGN_ARRAY[:STATES:2, 0])),
        "SECOND_SIGNS": ", ".join(map(str, SIGN_ARRAY[:STATES:2, 1])),
    },
)
