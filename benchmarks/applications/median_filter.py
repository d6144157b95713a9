"""Medical imaging: the 5x5 median of a padded uint8 image, by a selection network over a private window."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

SIDE = 5
AREA = SIDE * SIDE


@ka.kernel
def median_filter(image: ka.Const, out):
    y, x = ka.indices()
    window = ka.private(AREA, np.uint8)
    for dy in range(SIDE):
        for dx in range(SIDE):
            window[dy * SIDE + dx] = image[y + dy, x + dx]
    for i in range(AREA // 2 + 1):
        for j in range(i + 1, AREA):
            a, b = window[i], window[j]
            window[i] = min(a, b)
            window[j] = max(a, b)
    out[y, x] = window[AREA // 2]


@serial
def loop(image, out):
    window = np.empty(AREA, np.uint8)
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            for dy in range(SIDE):
                for dx in range(SIDE):
                    window[dy * SIDE + dx] = image[y + dy, x + dx]
            for i in range(AREA // 2 + 1):
                for j in range(i + 1, AREA):
                    a, b = window[i], window[j]
                    window[i] = min(a, b)
                    window[j] = max(a, b)
            out[y, x] = window[AREA // 2]


CPP = """
extern "C" void median_filter(const uint8_t *__restrict__ image, uint8_t *__restrict__ out, int h, int w) {
    int pitch = w + SIDE - 1;
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++) {
            uint8_t window[AREA];
            #pragma GCC unroll 25
            for (int k = 0; k < AREA; k++) window[k] = image[(y + k / SIDE) * pitch + x + k % SIDE];
            #pragma GCC unroll 25
            for (int i = 0; i <= AREA / 2; i++)
                #pragma GCC unroll 25
                for (int j = 0; j < AREA; j++)
                    if (j > i) {
                        uint8_t a = window[i], b = window[j];
                        window[i] = min(a, b);
                        window[j] = max(a, b);
                    }
            out[y * w + x] = window[AREA / 2];
        }
}
"""

CUDA = """
extern "C" __global__ void median_filter(
    const uint8_t *__restrict__ image, uint8_t *__restrict__ out, int h, int w
) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int window[AREA];
    #pragma unroll
    for (int dy = 0; dy < SIDE; dy++) {
        const uint8_t *row = image + ((y + dy) * (w + SIDE - 1) + x);
        #pragma unroll
        for (int dx = 0; dx < SIDE; dx++) window[dy * SIDE + dx] = row[dx];
    }
    #pragma unroll
    for (int i = 0; i <= AREA / 2; i++) {
        #pragma unroll
        for (int j = i + 1; j < AREA; j++) {
            int a = window[i], b = window[j];
            window[i] = min(a, b);
            window[j] = max(a, b);
        }
    }
    out[y * w + x] = window[AREA / 2];
}
"""

ISPC = """
export void median_filter(const uniform uint8 image[], uniform uint8 out[], uniform int h, uniform int w) {
    uniform int pitch = w + SIDE - 1;
    for (uniform int y = 0; y < h; y++) {
        foreach (x = 0 ... w) {
            uint8 window[AREA];
            #pragma unroll
            for (uniform int k = 0; k < AREA; k++) window[k] = image[(y + k / SIDE) * pitch + k % SIDE + x];
            #pragma unroll
            for (uniform int i = 0; i <= AREA / 2; i++) {
                #pragma unroll
                for (uniform int j = 0; j < AREA; j++) {
                    if (j > i) {
                        uint8 a = window[i], b = window[j];
                        window[i] = min(a, b);
                        window[j] = max(a, b);
                    }
                }
            }
            out[y * w + x] = window[AREA / 2];
        }
    }
}
"""


def build(h: int, w: int) -> Problem:
    image = uniform((h + SIDE - 1, w + SIDE - 1), seed=1, high=256, dtype=np.uint8)
    where = np.unravel_index(sample(h * w, 2**14), (h, w))
    expected = np.median(sliding_window_view(image, (SIDE, SIDE))[where], axis=(1, 2)).astype(np.uint8)
    return Problem((image, Output((h, w), np.uint8, where, expected)), (h, w), extents=(h, w))


APPLICATION = Application(
    "median_filter",
    (Kind.PRIVATE, Kind.SMALL_INTEGERS),
    median_filter,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (3, 19), "cpu": (512, 1024), "gpu": (2048, 4096)},
    constants={"SIDE": SIDE, "AREA": AREA},
)
