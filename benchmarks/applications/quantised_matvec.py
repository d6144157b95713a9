"""Language models: a layer's 4-bit weights times one token, a group to a row. Nibbles into a table."""

from statistics import NormalDist

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

GROUP = 64
BLOCK = 64  # weights that share a scale; a row has whole blocks
# The sixteen values of a NormalFloat: quantiles of the normal distribution, from -1 to 1.
SHARES = np.r_[np.linspace(0.0323, 0.5, 8), np.linspace(0.5, 0.9677, 9)[1:]]
LEVELS = np.array([NormalDist().inv_cdf(p) / NormalDist().inv_cdf(0.9677) for p in SHARES], np.float32)


@ka.kernel(groupsize=GROUP)
def quantised_matvec(codes: ka.Const, scales: ka.Const, x: ka.Const, out):
    row, item = ka.index(ka.Group), ka.index(ka.Local)
    total = 0.0
    for k in range(item, codes.shape[1], GROUP):
        byte = codes[row, k]
        pair = LEVELS[byte >> 4] * x[2 * k] + LEVELS[byte & 15] * x[2 * k + 1]
        total += scales[row, 2 * k // BLOCK] * pair
    total = ka.group.sum(total)
    if item == 0:
        out[row] = total


@serial
def loop(codes, scales, x, out):
    for row in range(out.size):
        total = np.float32(0)
        for k in range(codes.shape[1]):
            byte = codes[row, k]
            pair = LEVELS[byte >> 4] * x[2 * k] + LEVELS[byte & 15] * x[2 * k + 1]
            total += scales[row, 2 * k // BLOCK] * pair
        out[row] = total


COMMON = """
static_assert(BLOCK == 64 && GROUP == 64, "a block is 32 bytes, and a group two warps");
#define PARAMETERS const uint8_t *__restrict__ codes, const float *__restrict__ scales, \\
    const float *__restrict__ x, float *__restrict__ out, int rows, int blocks
TABLE float levels[16] = {LEVELS};
"""

CPP = """
#include <vector>
#if defined(__AVX2__) && !defined(__AVX512F__)
#include <immintrin.h>
const int LANES = 8;
#define PLACE(byte) ((byte & -32) + (byte & 12) * 2 + (byte & 16) / 4 + (byte & 3))
#else
const int LANES = 16;
#define PLACE(byte) byte
#endif
typedef float Floats __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int Words __attribute__((vector_size(4 * LANES)));
typedef uint8_t Bytes __attribute__((vector_size(16), aligned(1)));

extern "C" void quantised_matvec(PARAMETERS) {
    // For each block, the values of `x` for the low nibbles and then those for the high ones.
    std::vector<float> storage(blocks * BLOCK + 16);
    float *ordered = (float *)(((uintptr_t)storage.data() + 63) & -64);
    for (int k = 0; k < blocks * BLOCK; k++) ordered[(k & -64) + (~k & 1) * 32 + PLACE(k % 64 / 2)] = x[k];
    Bytes planes[4];
    for (int k = 0; k < 64; k++) planes[k % 4][k / 4] = ((const uint8_t *)levels)[k];
    for (int row = 0; row < rows; row++) {
        Floats total = {};
        const Floats *from = (const Floats *)ordered;
        for (int block = 0; block < blocks; block++, codes += 32) {
            Floats sums[2] = {};
            for (int half = 0; half < 2; half++) {
#if defined(__AVX2__) && !defined(__AVX512F__)
                // A permutation of floats is slow, so each byte of the levels is looked up on its own.
                __m256i nibbles = _mm256_srli_epi16(_mm256_loadu_si256((__m256i *)codes), 4 * half), b[4];
                for (int k = 0; k < 4; k++)
                    b[k] = _mm256_shuffle_epi8(_mm256_broadcastsi128_si256((__m128i)planes[k]),
                                               nibbles & _mm256_set1_epi8(15));
                __m256i low[2] = {_mm256_unpacklo_epi8(b[0], b[1]), _mm256_unpackhi_epi8(b[0], b[1])};
                __m256i high[2] = {_mm256_unpacklo_epi8(b[2], b[3]), _mm256_unpackhi_epi8(b[2], b[3])};
                for (int k = 0; k < 2; k++) {
                    sums[half] += (Floats)_mm256_unpacklo_epi16(low[k], high[k]) * *from++;
                    sums[half] += (Floats)_mm256_unpackhi_epi16(low[k], high[k]) * *from++;
                }
#else
                for (int k = 0; k < 2; k++) {
                    Words bytes;
                    for (int lane = 0; lane < 16; lane++) bytes[lane] = codes[16 * k + lane];
                    sums[half] += __builtin_shuffle(*(const Floats *)levels, bytes >> 4 * half) * *from++;
                }
#endif
            }
            total += *scales++ * (sums[0] + sums[1]);
        }
        out[row] = 0;
        for (int k = 0; k < LANES; k++) out[row] += total[k];
    }
}
"""

CUDA = """
// A block takes four rows, which share their loads of `x`. So three blocks in four have no work.
extern "C" __global__ void __launch_bounds__(GROUP) quantised_matvec(PARAMETERS) {
    __shared__ float table[16], halves[2][4];
    int first = 4 * blockIdx.x, item = threadIdx.x;
    if (first >= rows) return;
    if (item < 16) table[item] = levels[item];
    __syncthreads();
    float totals[4] = {};
    _Pragma("unroll 2")
    for (int k = item; k < 8 * blocks; k += GROUP) {
        float4 a = ((const float4 *)x)[2 * k], b = ((const float4 *)x)[2 * k + 1];
        float xs[8] = {a.y, a.x, a.w, a.z, b.y, b.x, b.w, b.z};
        for (int r = 0; r < 4; r++) {
            int64_t start = (int64_t)min(first + r, rows - 1) * blocks;
            uint32_t word = ((const uint32_t *)codes + 8 * start)[k];
            // Each byte of these is the offset of a level in the table.
            uint32_t offsets[2] = {word << 2 & 0x3c3c3c3c, word >> 2 & 0x3c3c3c3c};
            float sum = 0;
            for (int j = 0; j < 8; j++)
                sum += *(float *)((char *)table + __byte_perm(offsets[j & 1], 0, 0x4440 + j / 2)) * xs[j];
            totals[r] += (scales + start)[k >> 3] * sum;
        }
    }
    for (int r = 0; r < 4; r++) {
        for (int step = 16; step; step /= 2) totals[r] += __shfl_xor_sync(~0u, totals[r], step);
        if (item % 32 == 0) halves[item / 32][r] = totals[r];
    }
    __syncthreads();
    if (item < 4 && first + item < rows) out[first + item] = halves[0][item] + halves[1][item];
}
"""

ISPC = """
static const uniform float levels[16] = {LEVELS};

static inline float level(int code) {
#if TARGET_WIDTH == 8
    float low = levels[programIndex], high = levels[programIndex + 8];
    return select(code << 28 < 0, shuffle(high, code & 7), shuffle(low, code & 7));
#elif TARGET_WIDTH >= 16 && defined(ISPC_TARGET_AVX512SKX)
    return shuffle(levels[programIndex & 15], code & 15);
#else
    return levels[code & 15];
#endif
}

export void quantised_matvec(const uniform int codes[], const uniform float scales[], const uniform float x[],
                             uniform float out[], uniform int rows, uniform int blocks) {
    // A lane has eight codes. `x` is put in that order first.
    uniform int words = 8 * blocks;
    uniform float *uniform ordered = uniform new uniform float[8 * words];
    for (uniform int k = 0; k < 8 * words; k++) ordered[(k % 8 ^ 1) * words + k / 8] = x[k];
    for (uniform int64 row = 0; row < rows; row++) {
        const uniform int *uniform from = codes + row * words;
        const uniform float *uniform scale = scales + row * blocks;
        float total = 0;
        foreach (k = 0 ... words) {
            int word = from[k];
            float sum = 0;
            for (uniform int j = 0; j < 8; j++) sum += level(word >> 4 * j) * (ordered + j * words)[k];
#if TARGET_WIDTH <= 8
            total += scale[extract(k, 0) >> 3] * sum;
#else
            total += scale[k >> 3] * sum;
#endif
        }
        out[row] = reduce_add(total);
    }
    delete ordered;
}
"""


def build(rows: int, blocks: int) -> Problem:
    codes = uniform((rows, blocks * BLOCK // 2), seed=1, high=256, dtype=np.uint8)
    scales = uniform((rows, blocks), seed=2, low=0.02, high=0.08)
    x = uniform(blocks * BLOCK, seed=3, low=-2, high=2)
    where = sample(rows, 2**9)
    nibbles = np.stack(np.divmod(codes[where], 16), axis=-1).reshape(where.size, -1)
    weights = LEVELS[nibbles].astype(np.float64) * scales[where].repeat(BLOCK, axis=1)
    out = Output(rows, np.float32, where, weights @ x, tolerance=2e-5)
    return Problem((codes, scales, x, out), (rows * GROUP,), (rows, blocks))


APPLICATION = Application(
    "quantised_matvec",
    (Kind.SMALL_INTEGERS, Kind.TABLE),
    quantised_matvec,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (3, 3), "cpu": (4096, 64), "gpu": (128256, 128)},
    common=COMMON,
    constants={"GROUP": GROUP, "BLOCK": BLOCK, "LEVELS": ", ".join(f"{x:.9e}f" for x in LEVELS)},
    groupsize=(GROUP,),
)
