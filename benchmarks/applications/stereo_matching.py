"""Computer vision: the disparity with the least sum of absolute differences over a window of bytes.

Both images are padded, so that every window lies inside them.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

DISPARITIES = 16
SIDE = 5
MARGIN = DISPARITIES + SIDE - 2


@ka.kernel
def stereo_matching(left: ka.Const, right: ka.Const, out):
    y, x = ka.indices()
    best, best_cost = 0, 1 << 30
    for d in range(DISPARITIES):
        cost = 0
        for dy in range(SIDE):
            for dx in range(SIDE):
                cost += abs(int(left[y + dy, x + dx + d]) - int(right[y + dy, x + dx]))
        if cost < best_cost:
            best, best_cost = d, cost
    out[y, x] = best


@serial
def loop(left, right, out):
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            best, best_cost = 0, 1 << 30
            for d in range(DISPARITIES):
                cost = 0
                for dy in range(SIDE):
                    for dx in range(SIDE):
                        cost += abs(np.int64(left[y + dy, x + dx + d]) - np.int64(right[y + dy, x + dx]))
                if cost < best_cost:
                    best, best_cost = d, cost
            out[y, x] = best


CPP = """
// The loop along a strip of pixels is innermost, where it vectorises.
#define STRIP 256

extern "C" void stereo_matching(
    const uint8_t *__restrict__ left, const uint8_t *__restrict__ right, uint8_t *__restrict__ out,
    int h, int w
) {
    int pitch = w + MARGIN;
    for (int y = 0; y < h; y++)
        for (int first = 0; first < w; first += STRIP) {
            int count = min(STRIP, w - first);
            const uint8_t *l = left + y * pitch + first, *r = right + y * pitch + first;
            int16_t best_cost[STRIP];
            uint8_t best[STRIP] = {};
            for (int x = 0; x < STRIP; x++) best_cost[x] = INT16_MAX;
            for (int d = 0; d < DISPARITIES; d++)
                for (int x = 0; x < count; x++) {
                    int16_t cost = 0;
                    #pragma GCC unroll 25
                    for (int k = 0; k < SIDE * SIDE; k++) {
                        int at = k / SIDE * pitch + k % SIDE + x;
                        uint8_t a = l[at + d], b = r[at];
                        cost += (uint8_t)(max(a, b) - min(a, b));
                    }
                    best[x] = cost < best_cost[x] ? (uint8_t)d : best[x];
                    best_cost[x] = min(best_cost[x], cost);
                }
            memcpy(out + y * w + first, best, count);
        }
}
"""

CUDA = """
extern "C" __global__ void stereo_matching(
    const uint8_t *__restrict__ left, const uint8_t *__restrict__ right, uint8_t *__restrict__ out,
    int h, int w
) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int best = 0, best_cost = 1 << 30;
    #pragma unroll
    for (int d = 0; d < DISPARITIES; d++) {
        int cost = 0;
        #pragma unroll
        for (int dy = 0; dy < SIDE; dy++) {
            int at = (y + dy) * (w + MARGIN) + x;
            const uint8_t *l = left + at, *r = right + at;
            #pragma unroll
            for (int dx = 0; dx < SIDE; dx++) cost += abs(l[dx + d] - r[dx]);
        }
        if (cost < best_cost) {
            best = d;
            best_cost = cost;
        }
    }
    out[y * w + x] = best;
}
"""

ISPC = """
export void stereo_matching(
    const uniform uint8 left[], const uniform uint8 right[], uniform uint8 out[], uniform int h, uniform int w
) {
    uniform int pitch = w + MARGIN;
    for (uniform int y = 0; y < h; y++) {
        foreach (x = 0 ... w) {
            int16 best = 0, best_cost = 32767;
            for (uniform int d = 0; d < DISPARITIES; d++) {
                int16 cost = 0;
                #pragma unroll
                for (uniform int dy = 0; dy < SIDE; dy++) {
                    const uniform uint8 *uniform l = left + (y + dy) * pitch + d;
                    const uniform uint8 *uniform r = right + (y + dy) * pitch;
                    #pragma unroll
                    for (uniform int dx = 0; dx < SIDE; dx++) {
                        uint8 a = l[x + dx], b = r[x + dx];
                        cost += (int16)(uint8)(max(a, b) - min(a, b));
                    }
                }
                best = select(cost < best_cost, (int16)d, best);
                best_cost = min(best_cost, cost);
            }
            out[y * w + x] = (uint8)best;
        }
    }
}
"""


def build(h: int, w: int) -> Problem:
    shape = (h + SIDE - 1, w + MARGIN)
    right = uniform(shape, seed=1, high=224, dtype=np.uint8)
    # A noisy view of the same scene, whose depth changes every few rows.
    left = uniform(shape, seed=2, high=32, dtype=np.uint8)
    for y, row in enumerate(right):
        left[y] += np.roll(row, y // 3 % DISPARITIES)
    y, x = where = np.unravel_index(sample(h * w, 2**13), (h, w))
    candidates = sliding_window_view(left, (SIDE, SIDE))[y[:, None], x[:, None] + np.arange(DISPARITIES)]
    windows = sliding_window_view(right, (SIDE, SIDE))[where].astype(np.int16)
    expected = np.abs(candidates - windows[:, None]).sum(axis=(2, 3)).argmin(axis=1)
    return Problem((left, right, Output((h, w), np.uint8, where, expected)), (h, w), extents=(h, w))


APPLICATION = Application(
    "stereo_matching",
    (Kind.SMALL_INTEGERS,),
    stereo_matching,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (3, 13), "cpu": (240, 640), "gpu": (2048, 4096)},
    constants={"DISPARITIES": DISPARITIES, "SIDE": SIDE, "MARGIN": MARGIN},
)
