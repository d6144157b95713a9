"""Audio: the blocks of an IMA ADPCM recording, from nibbles to int16. Constant tables and saturation."""

import numpy as np
from numba.extending import register_jitable

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample

# As in the standard, 89 steps grow by a tenth each. These are not its exact roundings.
STEPS = np.geomspace(7, 32767, 89).round().astype(np.int16)
ADJUSTMENTS = np.array([-1, -1, -1, -1, 2, 4, 6, 8], np.int8)


@register_jitable
def expand(code, value, index):
    step = STEPS[index]
    difference = step >> 3
    if code & 4:
        difference += step
    if code & 2:
        difference += step >> 1
    if code & 1:
        difference += step >> 2
    value = value - difference if code & 8 else value + difference
    return min(max(value, -32768), 32767), min(max(index + ADJUSTMENTS[code & 7], 0), 88)


@ka.kernel
def adpcm_decoding(blocks: ka.Const, samples):
    b = ka.index()
    block, out = blocks[b], samples[b]
    value, index = np.int16(block[0] | block[1] << 8), block[2]
    out[0] = value
    for k, byte in enumerate(block[4:]):
        value, index = expand(byte & 15, value, index)
        out[2 * k + 1] = value
        value, index = expand(byte >> 4, value, index)
        out[2 * k + 2] = value


@serial
def loop(blocks, samples):
    for b in range(len(blocks)):
        block, out = blocks[b], samples[b]
        value, index = np.int16(block[0] | block[1] << 8), block[2]
        out[0] = value
        for k, byte in enumerate(block[4:]):
            value, index = expand(byte & 15, value, index)
            out[2 * k + 1] = value
            value, index = expand(byte >> 4, value, index)
            out[2 * k + 2] = value


def transitions() -> list[int]:
    """The twins' table. For each index and code: the difference, above 11 bits for the next index's row."""
    step, code = STEPS.astype(np.int64)[:, None], np.arange(16)
    size = (step >> 3) + sum((code >> bit & 1) * (step >> 2 - bit) for bit in range(3))
    following = np.clip(np.arange(STEPS.size)[:, None] + ADJUSTMENTS[code & 7], 0, 88)
    return (np.where(code & 8, -size, size) << 11 | 16 * following).ravel().tolist()


COMMON = """
// A block's `size` in bytes is a multiple of 32.
#define PARAMETERS const uint8_t *__restrict__ blocks, int16_t *__restrict__ samples, int n, int size
TABLE int transitions[89 * 16] = {TRANSITIONS};
"""

CPP = """
typedef int Ints __attribute__((vector_size(32)));
#define SHUFFLE __builtin_shufflevector
#define EACH(k, n) _Pragma("GCC unroll 8") for (int k = 0; k < n; k++)

#ifdef __AVX2__
#include <immintrin.h>
DEVICE Ints gather(const void *words, Ints at) {
    return (Ints)_mm256_i32gather_epi32((const int *)words, (__m256i)at, 4);
}
#else
DEVICE Ints gather(const void *words, Ints at) {
    EACH(l, 8) at[l] = ((const int *)words)[at[l]];
    return at;
}
#endif

// Each half of the vectors is a 4x4 matrix.
DEVICE void transpose(Ints v[]) {
    Ints a = SHUFFLE(v[0], v[1], 0, 8, 1, 9, 4, 12, 5, 13);
    Ints b = SHUFFLE(v[0], v[1], 2, 10, 3, 11, 6, 14, 7, 15);
    Ints c = SHUFFLE(v[2], v[3], 0, 8, 1, 9, 4, 12, 5, 13);
    Ints d = SHUFFLE(v[2], v[3], 2, 10, 3, 11, 6, 14, 7, 15);
    v[0] = SHUFFLE(a, c, 0, 1, 8, 9, 4, 5, 12, 13), v[1] = SHUFFLE(a, c, 2, 3, 10, 11, 6, 7, 14, 15);
    v[2] = SHUFFLE(b, d, 0, 1, 8, 9, 4, 5, 12, 13), v[3] = SHUFFLE(b, d, 2, 3, 10, 11, 6, 7, 14, 15);
}

// The lanes are blocks, in several vectors so that their look-ups overlap. Spare lanes repeat the last block.
extern "C" void adpcm_decoding(PARAMETERS) {
    const int CHAINS = 3;
    const Ints lowest = Ints{} - 32768, highest = Ints{} + 32767;
    for (int first = 0; first < n; first += 8 * CHAINS) {
        Ints start[CHAINS], value[CHAINS], row[CHAINS];
        int16_t *out[CHAINS][8];
        EACH(c, CHAINS) {
            EACH(l, 8) {
                long b = min(first + 8 * c + l, n - 1);
                start[c][l] = b * (size / 4), out[c][l] = samples + b * (2 * size - 7);
            }
            Ints header = gather(blocks, start[c]);
            value[c] = header << 16 >> 16, row[c] = header >> 12 & 0xFF0;
            EACH(l, 8) *out[c][l] = value[c][l];
        }
        for (int word = 1; word < size / 4; word++) {
            Ints codes[CHAINS], pairs[CHAINS][4];
            EACH(c, CHAINS) codes[c] = gather(blocks + 4 * word, start[c]);
            EACH(k, 8) EACH(c, CHAINS) {
                Ints entry = gather(transitions, row[c] | (codes[c] >> 4 * k & 15));
                Ints sum = value[c] + (entry >> 11);
                sum = sum < lowest ? lowest : sum;
                value[c] = sum > highest ? highest : sum, row[c] = entry & 2047;
                pairs[c][k / 2] = k % 2 ? pairs[c][k / 2] | value[c] << 16 : value[c] & 65535;
            }
            EACH(c, CHAINS) {
                transpose(pairs[c]);
                EACH(l, 8) memcpy(out[c][l] + 8 * word - 7, (char *)&pairs[c][l % 4] + 16 * (l / 4), 16);
            }
        }
    }
}
"""

CUDA = """
// A thread decodes 32 bytes into shared memory, and then its warp writes each thread's samples together.
extern "C" __global__ void __launch_bounds__(256) adpcm_decoding(PARAMETERS) {
    __shared__ int table[89 * 16];
    __shared__ uint32_t tile[256][33];
    for (int k = threadIdx.x; k < 89 * 16; k += blockDim.x) table[k] = transitions[k];
    __syncthreads();
    int b = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x % 32, length = 2 * size - 7;
    const uint4 *from = (const uint4 *)(blocks + (size_t)b * size);
    uint32_t *mine = tile[threadIdx.x];
    int value = 0, row = 0;
    for (int part = 0; part < size / 32; part++) {
        uint4 low = from[2 * part], high = from[2 * part + 1];
        uint32_t words[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
        _Pragma("unroll") for (int w = 0; w < 8; w++) {
            if (w == 0 && part == 0) {
                // The header stands for eight samples, of which only the last exists.
                value = (int16_t)words[0], row = words[0] >> 12 & 0xFF0, mine[3] = words[0] << 16;
                continue;
            }
            _Pragma("unroll") for (int k = 0; k < 8; k++) {
                int entry = table[row | (words[w] >> 4 * k & 15)], previous = value;
                value = min(max(value + (entry >> 11), -32768), 32767), row = entry & 2047;
                if (k % 2) mine[4 * w + k / 2] = __byte_perm(previous, value, 0x5410);
            }
        }
        __syncwarp();
        int at = 64 * part - 7 + lane;
        int16_t *to = samples + (int64_t)(b - lane) * length;
        _Pragma("unroll 8") for (int other = 0; other < 32; other++, to += length) {
            const int16_t *decoded = (const int16_t *)tile[threadIdx.x - lane + other];
            if (at >= 0) to[at] = decoded[lane];
            to[at + 32] = decoded[lane + 32];
        }
        __syncwarp();
    }
}
"""

ISPC = """
static const uniform int transitions[] = {TRANSITIONS};
static const uniform int CHAINS = (TARGET_WIDTH + 31) / TARGET_WIDTH;
#define EACH(k, n) _Pragma("unroll") for (uniform int k = 0; k < n; k++)

// The lanes are blocks, in several gangs so that their look-ups overlap. Spare lanes repeat the last block.
export void adpcm_decoding(const uniform int blocks[], uniform int16 samples[], uniform int n,
                           uniform int size) {
    uniform int outs[CHAINS * TARGET_WIDTH], decoded[4 * CHAINS * TARGET_WIDTH];
    for (uniform int first = 0; first < n; first += CHAINS * programCount) {
        int start[CHAINS], value[CHAINS], row[CHAINS];
        EACH(c, CHAINS) {
            int b = min(first + c * programCount + programIndex, n - 1);
            start[c] = b * (size / 4), outs[c * programCount + programIndex] = b * (2 * size - 7);
            int header = blocks[start[c]];
            value[c] = header << 16 >> 16, row[c] = header >> 12 & 0xFF0;
            samples[b * (2 * size - 7)] = value[c];
        }
        for (uniform int word = 1; word < size / 4; word++) {
            int codes[CHAINS], pairs[CHAINS][4];
            EACH(c, CHAINS) codes[c] = (blocks + word)[start[c]];
            EACH(k, 8) EACH(c, CHAINS) {
                int entry = transitions[row[c] | (codes[c] >> 4 * k & 15)];
                value[c] = clamp(value[c] + (entry >> 11), -32768l, 32767l), row[c] = entry & 2047;
                if (k % 2) pairs[c][k / 2] |= value[c] << 16;
                else pairs[c][k / 2] = value[c] & 65535l;
            }
            EACH(c, CHAINS) {
                uniform int *uniform rows = decoded + 4 * c * programCount;
                soa_to_aos4(pairs[c][0], pairs[c][1], pairs[c][2], pairs[c][3], rows);
            }
            uniform int16 *uniform to = samples + 8 * word - 7;
            EACH(l, CHAINS * TARGET_WIDTH) memcpy(to + outs[l], &decoded[4 * l], 16);
        }
    }
}
"""


def encode(sound: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A block for each row, and the samples that the encoder expects a decoder to give."""
    heard, codes = sound.copy(), np.zeros(sound.shape, np.uint8)
    first = index = STEPS[:-1].searchsorted(np.abs(sound[:, 1] - sound[:, 0]))
    for t in range(1, sound.shape[1]):
        error, step = sound[:, t] - heard[:, t - 1], STEPS[index].astype(np.int64)
        rest = np.abs(error)
        for bit in range(3):
            fits = rest >= step >> bit
            rest, codes[:, t] = rest - fits * (step >> bit), 2 * codes[:, t] + fits
        change = np.where(error < 0, -1, 1) * (np.abs(error) - rest + step // 8)
        heard[:, t] = np.clip(heard[:, t - 1] + change, -(2**15), 2**15 - 1)
        index = np.clip(index + ADJUSTMENTS[codes[:, t]], 0, STEPS.size - 1)
        codes[error < 0, t] += 8
    headers = np.c_[sound[:, 0], first].astype("<i2").view(np.uint8)
    return np.c_[headers, codes[:, 1::2] + 16 * codes[:, 2::2]], heard


def build(count: int, size: int) -> Problem:
    # Chords with noise, from a whisper to loud enough to clip.
    rng, distinct, length = np.random.default_rng(1), min(count, 4099), 2 * size - 7
    pitches, phases = rng.uniform(0.01, 0.4, (3, distinct, 1)), rng.uniform(0, 2 * np.pi, (3, distinct, 1))
    sound = np.sin(pitches * np.arange(length) + phases).sum(axis=0) + rng.normal(0, 0.1, (distinct, length))
    sound *= rng.permutation(np.geomspace(10, 20_000, distinct))[:, None]
    blocks, heard = encode(sound.clip(-(2**15), 2**15 - 1).astype(np.int64))
    where = sample(count, 2**12)
    samples = Output((count, length), np.int16, where, heard[where % distinct])
    return Problem((np.resize(blocks, (count, size)), samples), (count,), (count, size))


APPLICATION = Application(
    "adpcm_decoding",
    (Kind.SMALL_INTEGERS, Kind.TABLE),
    adpcm_decoding,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (37, 32), "cpu": (6000, 256), "gpu": (2**19, 256)},
    common=COMMON,
    # Without the suffix, ISPC's 16-bit targets take a literal from 32768 to 65535 as negative.
    constants={"TRANSITIONS": ", ".join(f"{x}l" for x in transitions())},
)
