"""Statistical physics: a Metropolis sweep over one colour of a periodic 3-d lattice of spins in bytes."""

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

BETA = 0.2217  # near the critical point
SEED = 20_250_917
# Philox4x32-10, which is what `ka.random` draws from.
MULTIPLIERS, KEY_STEPS, ROUNDS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85), 10


@ka.kernel
def ising_model(spins: ka.Const, others: ka.Const, acceptance: ka.Const, out, colour, seed):
    """`spins` has the sites of one colour of the chequerboard, and `others` the rest."""
    z, y, x = ka.indices()
    nz, ny, nx = spins.shape
    side = 1 if (z + y + colour) % 2 else -1
    field = (
        others[(z - 1) % nz, y, x]
        + others[(z + 1) % nz, y, x]
        + others[z, (y - 1) % ny, x]
        + others[z, (y + 1) % ny, x]
        + others[z, y, x]
        + others[z, y, (x + side) % nx]
    )
    spin = spins[z, y, x]
    if ka.random.uniform(seed, ka.index()) < acceptance[(spin * field + 6) // 2]:
        spin = -spin
    out[z, y, x] = spin


def draw(seed, counter):
    """`ka.random.uniform`, for a uint64 counter or an array of them."""
    mask, half = np.uint64(2**32 - 1), np.uint64(32)
    a, b, c, d = counter & mask, counter >> half, np.uint64(0), np.uint64(0)
    for r in range(ROUNDS):
        first, second = a * np.uint64(MULTIPLIERS[0]), c * np.uint64(MULTIPLIERS[1])
        a = (second >> half ^ b ^ np.uint64(seed + r * KEY_STEPS[0])) & mask
        c = (first >> half ^ d ^ np.uint64((seed >> 32) + r * KEY_STEPS[1])) & mask
        b, d = second, first
    return (a >> np.uint64(8)) / 2**24


jitted_draw = serial(draw)


@serial
def loop(spins, others, acceptance, out, colour, seed):
    nz, ny, nx = spins.shape
    for z in range(nz):
        for y in range(ny):
            side = 1 if (z + y + colour) % 2 else -1
            for x in range(nx):
                field = (
                    others[(z - 1) % nz, y, x]
                    + others[(z + 1) % nz, y, x]
                    + others[z, (y - 1) % ny, x]
                    + others[z, (y + 1) % ny, x]
                    + others[z, y, x]
                    + others[z, y, (x + side) % nx]
                )
                spin = spins[z, y, x]
                if jitted_draw(seed, np.uint64((z * ny + y) * nx + x)) < acceptance[(spin * field + 6) // 2]:
                    spin = -spin
                out[z, y, x] = spin


COMMON = """
#define PARAMETERS const int8_t *__restrict__ spins, const int8_t *__restrict__ others, \\
    const float *__restrict__ acceptance, int8_t *__restrict__ out, int colour, uint32_t seed, int nz, \\
    int ny, int nx

DEVICE int before(int i, int n) { return (i == 0 ? n : i) - 1; }
DEVICE int after(int i, int n) { return i + 1 == n ? 0 : i + 1; }
"""

CPP = """
#include <immintrin.h>
// g++ finds no good code for the widening products, so this asks for them.
#if defined(__AVX512F__)
const int LANES = 16;
#define PRODUCT(a, m) (Longs)_mm512_mul_epu32((__m512i)(a), _mm512_set1_epi32(m))
#elif defined(__AVX2__)
const int LANES = 8;
#define PRODUCT(a, m) (Longs)_mm256_mul_epu32((__m256i)(a), _mm256_set1_epi32(m))
#else
const int LANES = 4;
#define PRODUCT(a, m) (Longs)_mm_mul_epu32((__m128i)(a), _mm_set1_epi32(m))
#endif
typedef uint64_t Longs __attribute__((vector_size(4 * LANES)));

// The words stay in 64-bit lanes, where the products are. Their upper halves are never read.
DEVICE Longs draw(uint32_t seed, Longs a) {
    Longs b = {}, c = {}, d = {};
    for (uint32_t r = 0; r < ROUNDS; r++) {
        Longs first = PRODUCT(a, MULTIPLIER0), second = PRODUCT(c, MULTIPLIER1);
        a = second >> 32 ^ (b ^ (seed + r * KEY_STEP0));
        c = first >> 32 ^ (d ^ (r * KEY_STEP1));
        b = second, d = first;
    }
    return a;
}

extern "C" void ising_model(PARAMETERS) {
    // A draw becomes the highest alignment at which it flips a spin, so that the rest works on bytes.
    const int STRIP = 256;
    uint32_t words[STRIP];
    int8_t accepted[STRIP], beside[STRIP];
    Longs evens;
    for (int k = 0; k < LANES / 2; k++) evens[k] = 2 * k;
    float limits[3] = {acceptance[4], acceptance[5], acceptance[6]};
    for (int z = 0; z < nz; z++)
        for (int y = 0; y < ny; y++)
            for (int first = 0; first < nx; first += STRIP) {
                int size = min(STRIP, nx - first), row = (z * ny + y) * nx, at = row + first;
                for (int x = 0; x < size; x += LANES) {
                    Longs even = evens + (at + x);
                    Longs both = (draw(seed, even) & 0xFFFFFFFF) | draw(seed, even + 1) << 32;
                    memcpy(words + x, &both, sizeof both);
                }
                for (int x = 0; x < size; x++) {
                    float u = (int)(words[x] >> 8) * (1.0f / 16777216);
                    accepted[x] = 2 * ((u < limits[0]) + (u < limits[1]) + (u < limits[2]));
                }
                if ((z + y + colour) & 1) {
                    memcpy(beside, others + at + 1, size - 1);
                    beside[size - 1] = others[row + after(first + size - 1, nx)];
                } else {
                    memcpy(beside + 1, others + at, size - 1);
                    beside[0] = others[row + before(first, nx)];
                }
                const int8_t *below = others + (before(z, nz) * ny + y) * nx + first;
                const int8_t *above = others + (after(z, nz) * ny + y) * nx + first;
                const int8_t *south = others + (z * ny + before(y, ny)) * nx + first;
                const int8_t *north = others + (z * ny + after(y, ny)) * nx + first;
                for (int x = 0; x < size; x++) {
                    int8_t field = below[x] + above[x] + south[x] + north[x] + others[at + x] + beside[x];
                    int8_t spin = spins[at + x], flipped = -spin, opposite = -field;
                    int8_t alignment = spin < 0 ? opposite : field;
                    out[at + x] = alignment <= accepted[x] ? flipped : spin;
                }
            }
}
"""

CUDA = """
DEVICE float draw(uint32_t seed, uint32_t counter) {
    uint32_t a = counter, b = 0, c = 0, d = 0;
    for (uint32_t r = 0; r < ROUNDS; r++) {
        uint32_t first = __umulhi(a, MULTIPLIER0) ^ d, second = __umulhi(c, MULTIPLIER1) ^ b;
        b = c * MULTIPLIER1, d = a * MULTIPLIER0;
        a = second ^ (seed + r * KEY_STEP0), c = first ^ (r * KEY_STEP1);
    }
    return (int)(a >> 8) * (1.0f / 16777216);
}

extern "C" __global__ void ising_model(PARAMETERS) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z;
    int row = (z * ny + y) * nx, at = row + x;
    int field = others[(before(z, nz) * ny + y) * nx + x] + others[(after(z, nz) * ny + y) * nx + x]
                + others[(z * ny + before(y, ny)) * nx + x] + others[(z * ny + after(y, ny)) * nx + x]
                + others[at] + others[row + ((z + y + colour) & 1 ? after(x, nx) : before(x, nx))];
    int spin = spins[at];
    out[at] = draw(seed, at) < acceptance[(spin * field + 6) >> 1] ? -spin : spin;
}
"""

ISPC = """
static const uniform int STRIP = 256;

// The words stay in 64-bit lanes, where the products are. Their upper halves are never read.
static inline float draw(uniform uint32 seed, uint32 counter) {
    uint64 a = counter, b = 0, c = 0, d = 0;
    #pragma unroll
    for (uniform uint32 r = 0; r < ROUNDS; r++) {
        uint64 first = (a & 0xFFFFFFFFull) * MULTIPLIER0, second = (c & 0xFFFFFFFFull) * MULTIPLIER1;
        a = (second >> 32) ^ (b ^ (uniform uint64)(seed + r * KEY_STEP0));
        c = (first >> 32) ^ (d ^ (uniform uint64)(r * KEY_STEP1));
        b = second, d = first;
    }
    return (int)((uint32)a >> 8) * (1.0f / 16777216);
}

static inline uniform int before(uniform int i, uniform int n) { return (i == 0 ? n : i) - 1; }
static inline uniform int after(uniform int i, uniform int n) { return i + 1 == n ? 0 : i + 1; }

export void ising_model(const uniform int8 spins[], const uniform int8 others[],
                        const uniform float acceptance[], uniform int8 out[], uniform int colour,
                        uniform uint32 seed, uniform int nz, uniform int ny, uniform int nx) {
    // A draw becomes the highest alignment at which it flips a spin, so that the rest works on bytes.
    uniform int8 accepted[STRIP], beside[STRIP];
    uniform float limits[3] = {acceptance[4], acceptance[5], acceptance[6]};
    for (uniform int z = 0; z < nz; z++)
        for (uniform int y = 0; y < ny; y++)
            for (uniform int first = 0; first < nx; first += STRIP) {
                uniform int size = min(STRIP, nx - first), row = (z * ny + y) * nx;
                uniform int at = row + first;
                foreach (x = 0 ... size) {
                    float u = draw(seed, at + x);
                    accepted[x] = 2 * ((int)(u < limits[0]) + (int)(u < limits[1]) + (int)(u < limits[2]));
                }
                if ((z + y + colour) & 1) {
                    memcpy(beside, (void *uniform)(others + at + 1), size - 1);
                    beside[size - 1] = others[row + after(first + size - 1, nx)];
                } else {
                    memcpy(beside + 1, (void *uniform)(others + at), size - 1);
                    beside[0] = others[row + before(first, nx)];
                }
                const uniform int8 *uniform below = others + (before(z, nz) * ny + y) * nx + first;
                const uniform int8 *uniform above = others + (after(z, nz) * ny + y) * nx + first;
                const uniform int8 *uniform south = others + (z * ny + before(y, ny)) * nx + first;
                const uniform int8 *uniform north = others + (z * ny + after(y, ny)) * nx + first;
                foreach (x = 0 ... size) {
                    int8 field = below[x] + above[x] + south[x] + north[x] + others[at + x] + beside[x];
                    int8 spin = spins[at + x];
                    int8 alignment = select(spin < (int8)0, -field, field);
                    out[at + x] = select(alignment <= accepted[x], -spin, spin);
                }
            }
}
"""


def build(nz: int, ny: int, nx: int) -> Problem:
    shape, colour = (nz, ny, nx), 1
    spins, others = (2 * uniform(shape, seed, high=2, dtype=np.int8) - 1 for seed in (1, 2))
    acceptance = np.minimum(1, np.exp(-2 * BETA * np.arange(-6, 7, 2))).astype(np.float32)
    sites = sample(spins.size, 2**16)
    z, y, x = where = np.unravel_index(sites, shape)
    # In the whole lattice, whose rows are twice as long.
    at = np.array([z, y, 2 * x + (z + y + colour) % 2])
    field = np.zeros(sites.size, np.int64)
    for step in np.r_[np.eye(3, dtype=np.int64), -np.eye(3, dtype=np.int64)]:
        k, j, i = at + step[:, None]
        field += others[k % nz, j % ny, i // 2 % nx]
    flips = draw(SEED, sites.astype(np.uint64)) < acceptance[spins[where] * field // 2 + 3]
    out = Output(shape, np.int8, where, np.where(flips, -spins[where], spins[where]))
    return Problem((spins, others, acceptance, out, colour, SEED), shape, shape)


APPLICATION = Application(
    "ising_model",
    (Kind.PERIODIC, Kind.SMALL_INTEGERS),
    ising_model,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (4, 6, 19), "cpu": (48, 96, 96), "gpu": (320, 384, 384)},
    common=COMMON,
    constants={
        "ROUNDS": ROUNDS,
        **{f"MULTIPLIER{k}": f"{value:#x}u" for k, value in enumerate(MULTIPLIERS)},
        **{f"KEY_STEP{k}": f"{value:#x}u" for k, value in enumerate(KEY_STEPS)},
    },
)
