"""Privacy: the SHA-256 digests of short identifiers. Bytes, a private schedule and a constant table."""

import hashlib

import numpy as np
from numba import uint32

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

WIDTH = 32  # bytes in a row, so that any identifier fits one block with its padding
PRIMES = [p for p in range(2, 312) if all(p % d for d in range(2, p))]
INITIAL = tuple(np.uint32(p ** (1 / 2) % 1 * 2**32) for p in PRIMES[:8])
ROUNDS = tuple(np.uint32(p ** (1 / 3) % 1 * 2**32) for p in PRIMES)
ROUND_ARRAY = np.array(ROUNDS)


def rotate(x, n):
    return (x >> n) | (x << (32 - n))


@ka.kernel
def sha256(texts: ka.Const, lengths: ka.Const, digests):
    i = ka.index()
    length = lengths[i]
    w = ka.private(64, np.uint32)
    w[:16] = 0
    for j in range(length):
        w[j // 4] |= texts[i, j] << (24 - 8 * (j % 4))
    w[length // 4] |= 0x80 << (24 - 8 * (length % 4))
    w[15] = 8 * length
    for t in range(16, 64):
        s0 = rotate(w[t - 15], 7) ^ rotate(w[t - 15], 18) ^ (w[t - 15] >> 3)
        s1 = rotate(w[t - 2], 17) ^ rotate(w[t - 2], 19) ^ (w[t - 2] >> 10)
        w[t] = w[t - 16] + s0 + w[t - 7] + s1
    a, b, c, d, e, f, g, h = INITIAL
    for t in range(64):
        t1 = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g)) + ROUNDS[t] + w[t]
        t2 = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c))
        a, b, c, d, e, f, g, h = t1 + t2, a, b, c, d + t1, e, f, g
    for k, word in enumerate((a, b, c, d, e, f, g, h)):
        digests[i, k] = INITIAL[k] + word


@serial
def rotate32(x, n):
    return uint32((x >> n) | (x << (32 - n)))


@serial
def loop(texts, lengths, digests):
    w = np.empty(64, np.uint32)
    for i in range(lengths.size):
        length = lengths[i]
        w[:16] = 0
        for j in range(length):
            w[j // 4] |= texts[i, j] << (24 - 8 * (j % 4))
        w[length // 4] |= 0x80 << (24 - 8 * (length % 4))
        w[15] = 8 * length
        for t in range(16, 64):
            s0 = rotate32(w[t - 15], 7) ^ rotate32(w[t - 15], 18) ^ uint32(w[t - 15] >> 3)
            s1 = rotate32(w[t - 2], 17) ^ rotate32(w[t - 2], 19) ^ uint32(w[t - 2] >> 10)
            w[t] = w[t - 16] + s0 + w[t - 7] + s1
        a, b, c, d, e, f, g, h = INITIAL
        for t in range(64):
            s1 = rotate32(e, 6) ^ rotate32(e, 11) ^ rotate32(e, 25)
            s0 = rotate32(a, 2) ^ rotate32(a, 13) ^ rotate32(a, 22)
            t1 = h + s1 + ((e & f) ^ (~e & g)) + ROUND_ARRAY[t] + w[t]
            t2 = s0 + ((a & b) ^ (a & c) ^ (b & c))
            a, b, c, d, e, f, g, h = uint32(t1 + t2), a, b, c, uint32(d + t1), e, f, g
        for k, word in enumerate((a, b, c, d, e, f, g, h)):
            digests[i, k] = INITIAL[k] + word


COMMON = """
// Without unrolling, the schedule would leave the registers.
#ifdef __CUDACC__
#define UNROLL _Pragma("unroll")
#else
#define UNROLL _Pragma("GCC unroll 64")
#endif

TABLE uint32_t initial[8] = {INITIAL}, rounds[64] = {ROUNDS};

template <class Word> DEVICE Word rotate(Word x, int n) { return (x >> n) | (x << (32 - n)); }

// Turns a word as it lies in memory into one of the padded block. `left` bytes of text remain.
template <class Word, class Count> DEVICE Word padded(Word x, Count left) {
    x = (rotate(x, 8) & 0xFF00FF00u) | (rotate(x, 24) & 0x00FF00FFu);
    Word end = 0x80000000u >> (Word)(8 * (left & 3));
    return left >= 4 ? x : left < 0 ? Word{} : (x & (0u - 2u * end)) | end;
}

// `w` holds the row's words on entry. Only the last sixteen words of the schedule are kept.
template <class Word, class Count> DEVICE void digest(Word *w, Count length, Word *out) {
    UNROLL
    for (int j = 0; j < 15; j++)
        w[j] = j <= WORDS ? padded(j < WORDS ? w[j] : Word{}, length - 4 * j) : Word{};
    w[15] = (Word)(8 * length);
    Word s[8];
    UNROLL
    for (int k = 0; k < 8; k++) s[k] = Word{} + initial[k];
    UNROLL
    for (int t = 0; t < 64; t++) {
        if (t >= 16) {
            Word x = w[(t - 15) & 15], y = w[(t - 2) & 15];
            w[t & 15] += (rotate(x, 7) ^ rotate(x, 18) ^ (x >> 3)) + w[(t - 7) & 15]
                + (rotate(y, 17) ^ rotate(y, 19) ^ (y >> 10));
        }
        Word a = s[0], b = s[1], c = s[2], e = s[4], f = s[5], g = s[6];
        Word t1 = s[7] + rounds[t] + w[t & 15] + (g ^ (e & (f ^ g)))
            + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25));
        Word t2 = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) | (c & (a | b)));
        s[7] = g, s[6] = f, s[5] = e, s[4] = s[3] + t1, s[3] = c, s[2] = b, s[1] = a, s[0] = t1 + t2;
    }
    UNROLL
    for (int k = 0; k < 8; k++) out[k] = s[k] + initial[k];
}
"""

CPP = """
// One hash is a chain of dependent steps, so the lanes are texts.
#ifdef __AVX512F__
const int LANES = 16;
#else
const int LANES = 8;
#endif
typedef uint32_t Words __attribute__((vector_size(4 * LANES)));
typedef int Counts __attribute__((vector_size(4 * LANES)));

DEVICE void hash_rows(const uint32_t *__restrict__ texts, const uint8_t *__restrict__ lengths,
                      uint32_t *__restrict__ digests, int size) {
    uint32_t columns[WORDS][LANES] = {}, results[8][LANES];
    int counts[LANES] = {};
    for (int lane = 0; lane < size; lane++) {
        counts[lane] = lengths[lane];
        for (int j = 0; j < WORDS; j++) columns[j][lane] = texts[lane * WORDS + j];
    }
    Words w[16], out[8];
    Counts length;
    memcpy(w, columns, sizeof columns);
    memcpy(&length, counts, sizeof counts);
    digest(w, length, out);
    memcpy(results, out, sizeof results);
    for (int lane = 0; lane < size; lane++)
        for (int k = 0; k < 8; k++) digests[lane * 8 + k] = results[k][lane];
}

extern "C" void sha256(const uint32_t *__restrict__ texts, const uint8_t *__restrict__ lengths,
                       uint32_t *__restrict__ digests, int n) {
    int i = 0;
    for (; i + LANES <= n; i += LANES) hash_rows(texts + i * WORDS, lengths + i, digests + i * 8, LANES);
    if (i < n) hash_rows(texts + i * WORDS, lengths + i, digests + i * 8, n - i);
}
"""

CUDA = """
extern "C" __global__ void sha256(const uint4 *__restrict__ texts, const uint8_t *__restrict__ lengths,
                                  uint4 *__restrict__ digests, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    uint32_t w[16], out[8];
    UNROLL
    for (int q = 0; q < WORDS / 4; q++) {
        uint4 four = texts[i * (WORDS / 4) + q];
        w[4 * q] = four.x, w[4 * q + 1] = four.y, w[4 * q + 2] = four.z, w[4 * q + 3] = four.w;
    }
    digest(w, (int)lengths[i], out);
    digests[2 * i] = make_uint4(out[0], out[1], out[2], out[3]);
    digests[2 * i + 1] = make_uint4(out[4], out[5], out[6], out[7]);
}
"""

ISPC = """
static const uniform uint32 initial[8] = {INITIAL};
static const uniform uint32 rounds[64] = {ROUNDS};

static inline uint32 ror(uint32 x, uniform int n) { return (x >> n) | (x << (32 - n)); }

// Turns a word as it lies in memory into one of the padded block. `left` bytes of text remain.
static inline uint32 padded(uint32 x, int left) {
    x = (ror(x, 8) & 0xFF00FF00u) | (ror(x, 24) & 0x00FF00FFu);
    uint32 end = 0x80000000u >> (uint32)(8 * (left & 3));
    uint32 last = (x & (0u - 2u * end)) | end;
    return (uint32)select(left >= 4, (int)x, select(left < 0, 0, (int)last));
}

export void sha256(const uniform uint32 texts[], const uniform uint8 lengths[], uniform uint32 digests[],
                   uniform int n) {
    foreach (i = 0 ... n) {
        int length = lengths[i];
        // Only the last sixteen words of the schedule are kept.
        uint32 w[16];
        #pragma unroll
        for (uniform int j = 0; j < WORDS; j++) w[j] = padded(texts[i * WORDS + j], length - 4 * j);
        w[WORDS] = padded(0, length - 4 * WORDS);
        #pragma unroll
        for (uniform int j = WORDS + 1; j < 15; j++) w[j] = 0;
        w[15] = 8 * length;
        uint32 a = initial[0], b = initial[1], c = initial[2], d = initial[3];
        uint32 e = initial[4], f = initial[5], g = initial[6], h = initial[7];
        #pragma unroll 64
        for (uniform int t = 0; t < 64; t++) {
            if (t >= 16) {
                uint32 x = w[(t - 15) & 15], y = w[(t - 2) & 15];
                w[t & 15] += (ror(x, 7) ^ ror(x, 18) ^ (x >> 3)) + w[(t - 7) & 15]
                    + (ror(y, 17) ^ ror(y, 19) ^ (y >> 10));
            }
            uint32 t1 = h + rounds[t] + w[t & 15] + (g ^ (e & (f ^ g)))
                + (ror(e, 6) ^ ror(e, 11) ^ ror(e, 25));
            uint32 t2 = (ror(a, 2) ^ ror(a, 13) ^ ror(a, 22)) + ((a & b) | (c & (a | b)));
            h = g; g = f; f = e; e = d + t1; d = c; c = b; b = a; a = t1 + t2;
        }
        uint32 state[8] = {a, b, c, d, e, f, g, h};
        #pragma unroll
        for (uniform int k = 0; k < 8; k++) digests[i * 8 + k] = state[k] + initial[k];
    }
}
"""


def build(n: int) -> Problem:
    texts = uniform((n, WIDTH), seed=1, low=33, high=127, dtype=np.uint8)
    lengths = uniform(n, seed=2, low=6, high=WIDTH + 1, dtype=np.uint8)
    where = sample(n, 2**12)
    hashes = b"".join(hashlib.sha256(texts[i, : lengths[i]].tobytes()).digest() for i in where)
    expected = np.frombuffer(hashes, ">u4").astype(np.uint32).reshape(-1, 8)
    return Problem((texts, lengths, Output((n, 8), np.uint32, where, expected)), (n,), (n,))


APPLICATION = Application(
    "sha256",
    (Kind.PRIVATE, Kind.TABLE, Kind.SMALL_INTEGERS, Kind.DATA_DEPENDENT),
    sha256,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (203,), "cpu": (2**16,), "gpu": (2**22,)},
    common=COMMON,
    constants={
        "WORDS": WIDTH // 4,
        "INITIAL": ", ".join(f"{word:#x}u" for word in INITIAL),
        "ROUNDS": ", ".join(f"{word:#x}u" for word in ROUNDS),
    },
)
