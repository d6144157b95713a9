"""Industrial inspection: edge points vote for the lines through them. Scatter-add and constant tables."""

import math

import numpy as np
from numba import int32, prange, uint32

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import parallel, serial
from benchmarks.problem import Output, Problem

ANGLES = 180
COSINES = tuple(math.cos(math.pi * angle / ANGLES) for angle in range(ANGLES))
SINES = tuple(math.sin(math.pi * angle / ANGLES) for angle in range(ANGLES))
COSINE_ARRAY, SINE_ARRAY = np.array([COSINES, SINES], np.float32)
SEGMENTS = 40
BATCH = 256


@ka.kernel
def hough_lines(points: ka.Const, votes):
    i = ka.index()
    x, y = points[i, 0], points[i, 1]
    middle = votes.shape[1] // 2
    for angle in range(ANGLES):
        distance = round(x * COSINES[angle] + y * SINES[angle])
        ka.atomic.add(votes, (angle, middle + distance), 1)


@serial
def loop(points, votes):
    middle = votes.shape[1] // 2
    for i in range(len(points)):
        x, y = points[i, 0], points[i, 1]
        for angle in range(ANGLES):
            distance = round(x * COSINE_ARRAY[angle] + y * SINE_ARRAY[angle])
            votes[angle, middle + distance] += 1


@serial
def vote(xs, ys, cosine, sine, row):
    """The bins are unsigned to spare a test for negative indices."""
    middle = int32(row.size // 2)
    bins = np.empty(BATCH, np.uint32)
    for first in range(0, xs.size, BATCH):
        x, y = xs[first : first + BATCH], ys[first : first + BATCH]
        for p in range(x.size):
            bins[p] = uint32(middle + int32(np.rint(x[p] * cosine + y[p] * sine)))
        for p in range(x.size):
            row[bins[p]] += 1


@parallel
def parallel_loop(points, votes):
    xs, ys = points[:, 0].copy(), points[:, 1].copy()
    # Each thread's grid is its own rows of the result, so there is nothing to merge.
    for angle in prange(ANGLES):
        vote(xs, ys, COSINE_ARRAY[angle], SINE_ARRAY[angle], votes[angle])


COMMON = """
TABLE float cosines[ANGLES] = {COSINES}, sines[ANGLES] = {SINES};
"""

CPP = """
extern "C" void hough_lines(const float *__restrict__ points, int *__restrict__ votes, int n, int width) {
    // One row at a time stays in the cache. Finding its bins vectorises, and adding to them cannot.
    const int BATCH = 1024;
    float xs[BATCH], ys[BATCH];
    int bins[BATCH];
    for (int first = 0; first < n; first += BATCH) {
        int size = min(BATCH, n - first);
        for (int p = 0; p < size; p++) xs[p] = points[2 * (first + p)], ys[p] = points[2 * (first + p) + 1];
        for (int angle = 0; angle < ANGLES; angle++) {
            int *row = votes + angle * width + width / 2;
            for (int p = 0; p < size; p++)
                bins[p] = (int)rintf(xs[p] * cosines[angle] + ys[p] * sines[angle]);
            #pragma GCC unroll 4
            for (int p = 0; p < size; p++) row[bins[p]]++;
        }
    }
}
"""

CUDA = """
extern "C" __global__ void hough_lines(const float2 *__restrict__ points, int *__restrict__ votes, int n,
                                       int width) {
    float2 point = points[blockIdx.x * blockDim.x + threadIdx.x];
    int *row = votes + width / 2;
    #pragma unroll
    for (int angle = 0; angle < ANGLES; angle++, row += width)
        atomicAdd(row + __float2int_rn(point.x * cosines[angle] + point.y * sines[angle]), 1);
}
"""

ISPC = """
static const uniform float cosines[ANGLES] = {COSINES};
static const uniform float sines[ANGLES] = {SINES};
static const uniform int BATCH = 1024;

export void hough_lines(const uniform float points[], uniform int votes[], uniform int n, uniform int width) {
    // One row at a time stays in the cache. Lanes may share a bin, so the gang only finds the bins.
    uniform float xs[BATCH], ys[BATCH];
    uniform int bins[BATCH];
    for (uniform int first = 0; first < n; first += BATCH) {
        uniform int size = min(BATCH, n - first);
        foreach (p = 0 ... size) {
            xs[p] = points[2 * (first + p)];
            ys[p] = points[2 * (first + p) + 1];
        }
        for (uniform int angle = 0; angle < ANGLES; angle++) {
            uniform int *uniform row = votes + angle * width + width / 2;
            uniform float cosine = cosines[angle], sine = sines[angle];
            foreach (p = 0 ... size) bins[p] = (int)round(xs[p] * cosine + ys[p] * sine);
            #pragma unroll 4
            for (uniform int p = 0; p < size; p++) row[bins[p]]++;
        }
    }
}
"""


def edge_points(count: int, h: int, w: int) -> np.ndarray:
    """Points on straight edges and in clutter, measured from the image's centre, in the order of a scan."""
    rng = np.random.default_rng(1)
    corner = np.array([w, h]) / 2
    start, end = rng.uniform(-corner, corner, (2, SEGMENTS, 2))[:, rng.integers(SEGMENTS, size=count)]
    points = start + rng.random((count, 1)) * (end - start) + rng.uniform(-0.5, 0.5, (count, 2))
    points[::2] = rng.uniform(-corner, corner, points[::2].shape)
    return points[np.lexsort((points[:, 0], np.floor(points[:, 1])))].astype(np.float32)


def build(count: int, h: int, w: int, copies: int) -> Problem:
    points = edge_points(count, h, w)
    middle = math.ceil(math.hypot(h, w) / 2) + 1
    width = 2 * middle + 1
    bins = middle + np.rint(np.array([COSINES, SINES]).T @ points.T).astype(np.int64)
    expected = copies * np.array([np.bincount(row, minlength=width) for row in bins])
    # Rounding may move a vote to the next bin.
    votes = Output((ANGLES, width), np.int32, ..., expected, outliers=2e-3, accumulates=True)
    n = count * copies
    return Problem((np.tile(points, (copies, 1)), votes), (n,), (n, width))


APPLICATION = Application(
    "hough_lines",
    (Kind.SCATTER, Kind.TABLE, Kind.SHORT_ROWS),
    hough_lines,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (37, 21, 31, 1), "cpu": (2**14, 720, 1280, 1), "gpu": (2**15, 1080, 1920, 8)},
    common=COMMON,
    constants={
        "ANGLES": ANGLES,
        "COSINES": ", ".join(f"{value:.9e}f" for value in COSINES),
        "SINES": ", ".join(f"{value:.9e}f" for value in SINES),
    },
    prange=parallel_loop,
)
