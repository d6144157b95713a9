"""Pathology: Haralick's texture features for each tile of a slide. Bytes index a private matrix."""

import math

import numpy as np
from numba.extending import register_jitable

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample

TILE, LEVELS = 16, 8
PAIRS = TILE * (TILE - 1)


@register_jitable
def haralick(slide, top, left, matrix):
    """From how often each grey level has each other level on its right."""
    matrix[:] = 0
    for y in range(top, top + TILE):
        for x in range(left, left + TILE - 1):
            matrix[slide[y, x] * LEVELS // 256, slide[y, x + 1] * LEVELS // 256] += 1
    contrast = homogeneity = energy = entropy = 0.0
    for a in range(LEVELS):
        for b in range(LEVELS):
            p = matrix[a, b] / PAIRS
            contrast += p * (a - b) ** 2
            homogeneity += p / (1 + (a - b) ** 2)
            energy += p * p
            if p > 0:
                entropy -= p * math.log(p)
    return contrast, homogeneity, energy, entropy


@ka.kernel
def tissue_texture(slide: ka.Const, features):
    i, j = ka.indices()
    matrix = ka.private((LEVELS, LEVELS), np.float32)
    features[i, j] = haralick(slide, i * TILE, j * TILE, matrix)


@serial
def loop(slide, features):
    matrix = np.empty((LEVELS, LEVELS), np.float32)
    for i in range(features.shape[0]):
        for j in range(features.shape[1]):
            features[i, j] = haralick(slide, i * TILE, j * TILE, matrix)


def twins_tables() -> dict[str, str]:
    """A count's term of the entropy, and each cell's weight in the contrast and the homogeneity."""
    p = np.arange(PAIRS + 1) / PAIRS
    gaps = (np.arange(LEVELS)[:, None] - np.arange(LEVELS)).ravel() ** 2
    tables = {
        "ENTROPIES": p * np.log(1 / np.maximum(p, p[1])),
        "CONTRASTS": gaps / PAIRS,
        "LIKENESSES": 1 / (1 + gaps) / PAIRS,
    }
    return {name: ", ".join(f"{x:.12f}f" for x in table) for name, table in tables.items()}


COMMON = """
// The twins are written for tiles of 16 and for 8 levels, so a count fits a byte.
#define PARAMETERS const uint8_t *__restrict__ slide, float *__restrict__ features, int rows, int columns
TABLE float entropies[] = {ENTROPIES}, contrasts[] = {CONTRASTS}, likenesses[] = {LIKENESSES};
"""

CPP = """
// A vector's worth of tiles count in turn, so that an increment seldom waits for the last one to its cell.
extern "C" void tissue_texture(PARAMETERS) {
    const int LANES = 8;
    const long width = 16 * columns;
    for (long i = 0; i < rows; i++)
        for (int first = 0; first < columns; first += LANES) {
            int size = min(LANES, columns - first);
            uint8_t cells[16][16 * LANES];
            if (size < LANES) memset(cells, 0, sizeof cells);
            for (int y = 0; y < 16; y++) {
                const uint8_t *row = slide + (16 * i + y) * width + 16 * first;
                auto fill = [&](int from, int end) {
                    for (int x = from; x < end; x++) cells[y][x] = (row[x] >> 5) << 3 | row[x + 1] >> 5;
                };
                // The last vector overlaps the one before, to stay inside the row.
                if (size == LANES) fill(0, 16 * LANES - 32), fill(16 * LANES - 33, 16 * LANES - 1);
                else fill(0, 16 * size - 1);
            }
            int counts[LANES][64] = {};
            for (int y = 0; y < 16; y++)
                for (int x = 0; x < 15; x++) {
                    #pragma GCC unroll 8
                    for (int l = 0; l < LANES; l++) counts[l][cells[y][16 * l + x]]++;
                }
            for (int l = 0; l < size; l++) {
                typedef float Floats __attribute__((vector_size(32), aligned(4), may_alias));
                typedef int Ints __attribute__((vector_size(32), aligned(4), may_alias));
                Floats contrast = {}, homogeneity = {}, energy = {}, entropy = {};
                for (int a = 0; a < 8; a++) {
                    const int *count = counts[l] + 8 * a;
                    Floats c = __builtin_convertvector(*(const Ints *)count, Floats), terms;
                    for (int b = 0; b < 8; b++) terms[b] = entropies[count[b]];
                    contrast += c * ((const Floats *)contrasts)[a];
                    homogeneity += c * ((const Floats *)likenesses)[a];
                    energy += c * c, entropy += terms;
                }
                auto pairs = [](Floats a, Floats b) {
                    return __builtin_shufflevector(a, b, 0, 2, 8, 10, 4, 6, 12, 14)
                         + __builtin_shufflevector(a, b, 1, 3, 9, 11, 5, 7, 13, 15);
                };
                energy *= 1.0f / PAIRS / PAIRS;
                Floats sums = pairs(pairs(contrast, homogeneity), pairs(energy, entropy));
                float *to = features + 4 * (i * columns + first + l);
                for (int k = 0; k < 4; k++) to[k] = sums[k] + sums[k + 4];
            }
        }
}
"""

CUDA = """
#define EACH(k, n) _Pragma("unroll") for (int k = 0; k < n; k++)

// A thread's counts are bytes in a bank of its own, where an atomic add is cheaper than a load and a store.
extern "C" __global__ void __launch_bounds__(256) tissue_texture(PARAMETERS) {
    __shared__ uint32_t counts[16][256];
    __shared__ float terms[PAIRS + 1];
    int thread = threadIdx.y * blockDim.x + threadIdx.x;
    for (int k = thread; k <= PAIRS; k += blockDim.x * blockDim.y) terms[k] = entropies[k];
    EACH(k, 16) counts[k][thread] = 0;
    __syncthreads();
    int i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
    const uint4 *from = (const uint4 *)slide + (size_t)16 * i * columns + j;
    _Pragma("unroll 4") for (int y = 0; y < 16; y++) {
        uint4 row = from[y * columns];
        uint32_t words[] = {row.x, row.y, row.z, row.w, 0};
        EACH(w, 4) {
            // For four pairs at once: the cell's word, and its shift in that word.
            uint32_t right = __funnelshift_r(words[w], words[w + 1], 8);
            uint32_t at = (words[w] >> 4 & 0x0E0E0E0E) | (right >> 7 & 0x01010101);
            uint32_t shifts = right >> 2 & 0x18181818;
            EACH(k, 4) if (4 * w + k < 15)
                atomicAdd(&counts[at >> 8 * k & 255][thread], 1u << (shifts >> 8 * k & 31));
        }
    }
    float contrast = 0.0f, homogeneity = 0.0f, entropy = 0.0f;
    uint32_t energy = 0;
    EACH(w, 16) {
        uint32_t four = counts[w][thread];
        energy = __dp4a(four, four, energy);
        EACH(k, 4) {
            int count = four >> 8 * k & 255;
            contrast += count * contrasts[4 * w + k], homogeneity += count * likenesses[4 * w + k];
            entropy += terms[count];
        }
    }
    ((float4 *)features)[i * columns + j] =
        make_float4(contrast, homogeneity, energy * (1.0f / PAIRS / PAIRS), entropy);
}
"""

ISPC = """
static const uniform float entropies[] = {ENTROPIES}, contrasts[] = {CONTRASTS}, likenesses[] = {LIKENESSES};
static const uniform int BATCH = 8;

// A batch of tiles count in turn, so that an increment seldom waits for the last one to its cell.
export void tissue_texture(const uniform uint8 slide[], uniform float features[], uniform int rows,
                           uniform int columns) {
    uniform uint32 words[16][4 * BATCH];
    uniform int counts[BATCH][64];
    memset(words, 0, 64 * BATCH * 4);
    for (uniform int i = 0; i < rows; i++)
        for (uniform int first = 0; first < columns; first += BATCH) {
            uniform int size = min(BATCH, columns - first);
            for (uniform int y = 0; y < 16; y++) {
                const uniform uint8 *uniform row = slide + 16 * ((16 * i + y) * columns + first);
                const uniform uint32 *uniform lefts = (const uniform uint32 *uniform)row;
                const uniform uint32 *uniform rights = (const uniform uint32 *uniform)(row + 1);
                // Four pairs to a lane. The slide's last word has no byte after it.
                #define CELLS(left, right) ((left) >> 2 & 0x38383838) | ((right) >> 5 & 0x07070707)
                uniform int end = 4 * size - (i == rows - 1 && first + size == columns ? 1 : 0);
                foreach (w = 0 ... end) words[y][w] = CELLS(lefts[w], rights[w]);
                if (end % 4) words[y][end] = CELLS(lefts[end], lefts[end] >> 8);
            }
            memset(counts, 0, 64 * BATCH * 4);
            for (uniform int y = 0; y < 16; y++) {
                const uniform uint8 *uniform cells = (const uniform uint8 *uniform)&words[y][0];
                for (uniform int x = 0; x < 15; x++, cells++) {
                    #pragma unroll
                    for (uniform int l = 0; l < BATCH; l++) counts[l][cells[16 * l]]++;
                }
            }
            for (uniform int l = 0; l < size; l++) {
                float contrast = 0.0f, homogeneity = 0.0f, energy = 0.0f, entropy = 0.0f;
                foreach (k = 0 ... 64) {
                    int count = counts[l][k];
                    float c = count;
                    contrast += c * contrasts[k], homogeneity += c * likenesses[k];
                    energy += c * c, entropy += entropies[count];
                }
                uniform float *uniform to = features + 4 * (i * columns + first + l);
                to[0] = reduce_add(contrast), to[1] = reduce_add(homogeneity);
                to[2] = reduce_add(energy) * (1.0f / PAIRS / PAIRS), to[3] = reduce_add(entropy);
            }
        }
}
"""


def build(rows: int, columns: int) -> Problem:
    # Each tile has its own brightness, and a grain from faint to coarse.
    rng, distinct = np.random.default_rng(1), min(rows * columns, 4099)
    noise = rng.normal(size=(distinct, TILE + 1, TILE + 1))
    grain = noise[:, 1:, 1:] + noise[:, 1:, :-1] + noise[:, :-1, 1:] + noise[:, :-1, :-1]
    tiles = rng.uniform(60, 220, (distinct, 1, 1)) + rng.uniform(2, 30, (distinct, 1, 1)) * grain
    tiles = tiles.clip(0, 255).astype(np.uint8)
    levels = np.eye(LEVELS)[tiles // (256 // LEVELS)]
    p = np.einsum("tyxa,tyxb->tab", levels[:, :, :-1], levels[:, :, 1:]) / PAIRS
    gaps = (np.arange(LEVELS)[:, None] - np.arange(LEVELS)) ** 2
    terms = [p * gaps, p / (1 + gaps), p**2, -p * np.log(np.where(p > 0, p, 1))]
    expected = np.sum(terms, axis=(2, 3)).T
    slide = np.resize(tiles, (rows, columns, TILE, TILE)).swapaxes(1, 2).reshape(rows * TILE, columns * TILE)
    where = sample(rows * columns, 2**14)
    tile = np.divmod(where, columns)
    features = Output((rows, columns, 4), np.float32, tile, expected[where % distinct], tolerance=1e-5)
    return Problem((slide, features), (rows, columns), (rows, columns))


APPLICATION = Application(
    "tissue_texture",
    (Kind.PRIVATE, Kind.SMALL_INTEGERS),
    tissue_texture,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (3, 11), "cpu": (100, 140), "gpu": (1024, 1280)},
    common=COMMON,
    constants={"PAIRS": PAIRS, **twins_tables()},
)
