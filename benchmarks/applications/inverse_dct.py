"""Image compression: JPEG's blocks from int16 coefficients to pixels. Private arrays and a constant table."""

import math

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample

BASIS = tuple(
    tuple(math.cos((2 * x + 1) * u * math.pi / 16) * (0.5 if u else math.sqrt(0.125)) for x in range(8))
    for u in range(8)
)
BASIS_ARRAY = np.array(BASIS, np.float32)
DISTINCT_BLOCKS = 4099


@ka.kernel
def inverse_dct(coefficients: ka.Const, quantisers: ka.Const, image):
    by, bx = ka.indices()
    block = ka.private((8, 8), np.float32)
    rows = ka.private((8, 8), np.float32)
    for u in range(8):
        for v in range(8):
            block[u, v] = coefficients[by, bx, u, v] * quantisers[u, v]
    for u in range(8):
        for x in range(8):
            total = 0.0
            for v in range(8):
                total += block[u, v] * BASIS[v][x]
            rows[u, x] = total
    for y in range(8):
        for x in range(8):
            total = 0.0
            for u in range(8):
                total += rows[u, x] * BASIS[u][y]
            image[8 * by + y, 8 * bx + x] = min(max(round(total) + 128, 0), 255)


@serial
def loop(coefficients, quantisers, image):
    block = np.empty((8, 8), np.float32)
    rows = np.empty((8, 8), np.float32)
    for by in range(coefficients.shape[0]):
        for bx in range(coefficients.shape[1]):
            for u in range(8):
                for v in range(8):
                    block[u, v] = coefficients[by, bx, u, v] * quantisers[u, v]
            for u in range(8):
                for x in range(8):
                    total = 0.0
                    for v in range(8):
                        total += block[u, v] * BASIS_ARRAY[v, x]
                    rows[u, x] = total
            for y in range(8):
                for x in range(8):
                    total = 0.0
                    for u in range(8):
                        total += rows[u, x] * BASIS_ARRAY[u, y]
                    image[8 * by + y, 8 * bx + x] = min(max(round(total) + 128, 0), 255)


COMMON = """
TABLE float basis[64] = {BASIS};
"""

CPP = """
typedef float Row __attribute__((vector_size(32), aligned(4), may_alias));

extern "C" void inverse_dct(const int16_t *__restrict__ coefficients, const uint16_t *__restrict__ quantisers,
                            uint8_t *__restrict__ image, int h, int w) {
    const Row *waves = (const Row *)basis;
    float scales[64];
    for (int k = 0; k < 64; k++) scales[k] = quantisers[k];
    // Each stage takes several blocks, so that the next one broadcasts from memory and needs no shuffles.
    const int BATCH = 8;
    alignas(64) float blocks[BATCH][64], pixels[8][8 * BATCH];
    for (int by = 0; by < h; by++)
        for (int first = 0; first < w; first += BATCH) {
            int size = min(BATCH, w - first);
            for (int b = 0; b < size; b++, coefficients += 64)
                for (int k = 0; k < 64; k++) blocks[b][k] = coefficients[k] * scales[k];
            for (int b = 0; b < size; b++) {
                Row rows[8];
                #pragma GCC unroll 8
                for (int u = 0; u < 8; u++) {
                    rows[u] = blocks[b][8 * u] * waves[0];
                    for (int v = 1; v < 8; v++) rows[u] += blocks[b][8 * u + v] * waves[v];
                }
                #pragma GCC unroll 8
                for (int y = 0; y < 8; y++) {
                    Row total = Row{} + 128.5f;
                    for (int u = 0; u < 8; u++) total += rows[u] * basis[8 * u + y];
                    *(Row *)&pixels[y][8 * b] = total;
                }
            }
            for (int y = 0; y < 8; y++) {
                uint8_t *to = image + 8 * ((8 * by + y) * w + first);
                for (int x = 0; x < 8 * size; x++) to[x] = min(max((int)pixels[y][x], 0), 255);
            }
        }
}
"""

CUDA = """
struct __align__(16) Coefficients { int16_t at[8]; };
struct __align__(16) Quantisers { uint16_t at[8]; };

extern "C" __global__ void inverse_dct(const Coefficients *__restrict__ coefficients,
                                       const Quantisers *__restrict__ quantisers, uint2 *__restrict__ image,
                                       int h, int w) {
    int bx = blockIdx.x * blockDim.x + threadIdx.x, by = blockIdx.y * blockDim.y + threadIdx.y;
    float rows[8][8] = {};
    #pragma unroll
    for (int u = 0; u < 8; u++) {
        Coefficients row = coefficients[8 * (by * w + bx) + u];
        Quantisers scales = quantisers[u];
        #pragma unroll
        for (int v = 0; v < 8; v++) {
            float value = row.at[v] * scales.at[v];
            #pragma unroll
            for (int x = 0; x < 8; x++) rows[u][x] += value * basis[8 * v + x];
        }
    }
    #pragma unroll
    for (int y = 0; y < 8; y++) {
        uint32_t words[2] = {};
        #pragma unroll
        for (int x = 0; x < 8; x++) {
            float total = 128.0f;
            #pragma unroll
            for (int u = 0; u < 8; u++) total += rows[u][x] * basis[8 * u + y];
            // The conversion clamps at zero.
            words[x / 4] |= min(__float2uint_rn(total), 255u) << 8 * (x % 4);
        }
        image[(8 * by + y) * w + bx] = make_uint2(words[0], words[1]);
    }
}
"""

ISPC = """
static const uniform float basis[64] = {BASIS};
static const uniform int BATCH = 8;

export void inverse_dct(const uniform int16 coefficients[], const uniform uint16 quantisers[],
                        uniform uint8 image[], uniform int h, uniform int w) {
    // The gang lies along a block's rows, which spares gathers, and broadcasts coefficients from memory.
    uniform float scales[64], blocks[BATCH][64];
    foreach (k = 0 ... 64) scales[k] = (int)quantisers[k];
    for (uniform int by = 0; by < h; by++) {
        for (uniform int first = 0; first < w; first += BATCH) {
            uniform int size = min(BATCH, w - first);
            for (uniform int b = 0; b < size; b++) {
                const uniform int16 *uniform from = coefficients + 64 * (by * w + first + b);
                foreach (k = 0 ... 64) blocks[b][k] = (int)from[k] * scales[k];
            }
            for (uniform int b = 0; b < size; b++) {
                uniform uint8 *uniform to = image + 8 * (8 * by * w + first + b);
                foreach (x = 0 ... 8) {
                    float rows[8];
                    #pragma unroll
                    for (uniform int u = 0; u < 8; u++) {
                        float total = blocks[b][8 * u] * basis[x];
                        #pragma unroll
                        for (uniform int v = 1; v < 8; v++) total += blocks[b][8 * u + v] * basis[8 * v + x];
                        rows[u] = total;
                    }
                    #pragma unroll
                    for (uniform int y = 0; y < 8; y++) {
                        float total = 128.5f;
                        #pragma unroll
                        for (uniform int u = 0; u < 8; u++) total += rows[u] * basis[8 * u + y];
                        to[8 * w * y + x] = clamp((int)total, 0, 255);
                    }
                }
            }
        }
    }
}
"""


def build(h: int, w: int) -> Problem:
    # As in a photograph, higher frequencies are weaker and more coarsely quantised.
    frequency = np.add.outer(np.arange(8), np.arange(8))
    quantisers = (8 + 3 * frequency + np.arange(8)).astype(np.uint16)
    spectra = np.random.default_rng(1).laplace(0, 300 / (1 + frequency) ** 1.7, (DISTINCT_BLOCKS, 8, 8))
    blocks = np.rint(spectra / quantisers).astype(np.int16)
    basis = np.array(BASIS)
    pixels = np.clip(np.rint(basis.T @ (blocks * quantisers) @ basis) + 128, 0, 255).astype(np.uint8)
    y, x = where = np.ix_(sample(8 * h, 2**7), sample(8 * w, 2**9))
    expected = pixels[(y // 8 * w + x // 8) % DISTINCT_BLOCKS, y % 8, x % 8]
    # A value next to a half may round either way.
    image = Output((8 * h, 8 * w), np.uint8, where, expected, outliers=2e-3)
    return Problem((np.resize(blocks, (h, w, 8, 8)), quantisers, image), (h, w), (h, w))


APPLICATION = Application(
    "inverse_dct",
    (Kind.SMALL_INTEGERS, Kind.PRIVATE, Kind.TABLE),
    inverse_dct,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (3, 11), "cpu": (180, 320), "gpu": (1200, 1792)},
    common=COMMON,
    constants={"BASIS": ", ".join(f"{value:.9e}f" for value in BASIS_ARRAY.flat)},
)
