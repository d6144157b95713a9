"""A 5 x 5 image filter with clamped edges, from a shared tile that includes its halo."""

import numpy as np
from numba import prange

import numba_ka as ka
from benchmarks.case import Case, parallel
from benchmarks.problem import Output, Problem, sample, uniform

TILE = 16
RADIUS = 2
TAPS = 2 * RADIUS + 1
SPAN = TILE + 2 * RADIUS


@ka.kernel(groupsize=(TILE, TILE), full_groups=True)
def convolution(image: ka.Const, weights: ka.Const, out):
    i, j = ka.indices()
    li, lj = ka.indices(ka.Local)
    rows, columns = image.shape
    top, left = i - li - RADIUS, j - lj - RADIUS
    tile = ka.shared((SPAN, SPAN), image.dtype)
    for y in range(li, SPAN, TILE):
        for x in range(lj, SPAN, TILE):
            tile[y, x] = image[min(max(top + y, 0), rows - 1), min(max(left + x, 0), columns - 1)]
    ka.synchronize()
    total = 0.0
    for y in range(TAPS):
        for x in range(TAPS):
            total += weights[y, x] * tile[li + y, lj + x]
    if i < rows and j < columns:
        out[i, j] = total


C_SOURCE = """
KERNEL convolution(IN(float) image, IN(float) weights, OUT(float) out, int rows, int columns) {
    index_t i = get_global_id(1), j = get_global_id(0), li = get_local_id(1), lj = get_local_id(0);
    int top = get_group_id(1) * TILE - RADIUS, left = get_group_id(0) * TILE - RADIUS;
    __local float tile[SPAN][SPAN];
    for (int y = li; y < SPAN; y += TILE)
        for (int x = lj; x < SPAN; x += TILE)
            tile[y][x] = image[clamp(top + y, 0, rows - 1) * columns + clamp(left + x, 0, columns - 1)];
    SYNCHRONIZE();
    float total = 0.0f;
    #pragma unroll
    for (int y = 0; y < TAPS; y++) {
        #pragma unroll
        for (int x = 0; x < TAPS; x++) total += weights[y * TAPS + x] * tile[li + y][lj + x];
    }
    if (i < rows && j < columns) out[i * columns + j] = total;
}
"""


@parallel
def loop(image, weights, out):
    rows, columns = image.shape
    for i in prange(rows):
        padded, target = np.empty(columns + 2 * RADIUS, image.dtype), out[i]
        target[:] = 0
        for y in range(TAPS):
            source = image[min(max(np.int64(i) + y - RADIUS, 0), rows - 1)]
            for j in range(columns):
                padded[j + RADIUS] = source[j]
            for j in range(RADIUS):
                padded[j], padded[columns + RADIUS + j] = source[0], source[-1]
            for j in range(columns):
                total = target[j]
                for x in range(TAPS):
                    total += weights[y, x] * padded[j + x]
                target[j] = total


def build(rows: int, columns: int) -> Problem:
    image, weights = uniform((rows, columns), seed=1), uniform((TAPS, TAPS), seed=2)
    where = sample(rows, 64)
    expected = np.zeros((where.size, columns))
    for (y, x), weight in np.ndenumerate(weights):
        shifted_rows = image.take(where + y - RADIUS, axis=0, mode="clip")
        expected += weight * shifted_rows.take(np.arange(columns) + x - RADIUS, axis=1, mode="clip")
    out = Output(image.shape, np.float32, where, expected, tolerance=1e-5)
    return Problem((image, weights, out), image.shape, extents=image.shape)


CASE = Case(
    "convolution",
    convolution,
    C_SOURCE,
    loop,
    build,
    sizes={"tiny": (19, 21), "cpu": (2048, 2048), "gpu": (8192, 16384)},
    groupsize=(TILE, TILE),
    constants={"TILE": TILE, "RADIUS": RADIUS, "TAPS": TAPS, "SPAN": SPAN},
)
