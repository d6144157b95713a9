"""The assignment step of k-means: each item keeps its point in a private array."""

import math

import numpy as np
from numba import float32, prange

import numba_ka as ka
from benchmarks.case import Case, parallel
from benchmarks.problem import Output, Problem, sample, uniform

FEATURES = 8
BLOCK = 256


@ka.kernel
def kmeans(points: ka.Const, centres: ka.Const, out):
    i = ka.index()
    point = ka.private(FEATURES, points.dtype)
    for f in range(FEATURES):
        point[f] = points[i, f]
    nearest, least = 0, math.inf
    for c in range(centres.shape[0]):
        distance = 0.0
        for f in range(FEATURES):
            offset = point[f] - centres[c, f]
            distance += offset * offset
        if distance < least:
            nearest, least = c, distance
    out[i] = nearest


C_SOURCE = """
KERNEL kmeans(IN(float) points, IN(float) centres, OUT(int) out, int count) {
    size_t i = get_global_id(0);
    float point[FEATURES], least = INFINITY;
    #pragma unroll
    for (int f = 0; f < FEATURES; f++) point[f] = points[i * FEATURES + f];
    int nearest = 0;
    for (int c = 0; c < count; c++) {
        float distance = 0.0f;
        #pragma unroll
        for (int f = 0; f < FEATURES; f++) {
            float offset = point[f] - centres[c * FEATURES + f];
            distance += offset * offset;
        }
        if (distance < least) {
            nearest = c;
            least = distance;
        }
    }
    out[i] = nearest;
}
"""


@parallel
def loop(points, centres, out):
    # A block of points, transposed, makes the innermost loop one that LLVM vectorises.
    for block in prange((out.size + BLOCK - 1) // BLOCK):
        source, nearest = points[block * BLOCK :], out[block * BLOCK : (block + 1) * BLOCK]
        features, least = np.empty((FEATURES, BLOCK), points.dtype), np.empty(BLOCK, points.dtype)
        for i in range(nearest.size):
            nearest[i], least[i] = 0, math.inf
            for f in range(FEATURES):
                features[f, i] = source[i, f]
        for c in range(centres.shape[0]):
            for i in range(nearest.size):
                distance = float32(0)
                for f in range(FEATURES):
                    offset = features[f, i] - centres[c, f]
                    distance += offset * offset
                if distance < least[i]:
                    nearest[i], least[i] = c, distance


def build(n: int, count: int) -> Problem:
    points, centres = uniform((n, FEATURES), seed=1), uniform((count, FEATURES), seed=2)
    where = sample(n, 2**13)
    distances = ((points[where, None].astype(np.float64) - centres) ** 2).sum(axis=2)
    # Rounding may decide a near tie either way.
    out = Output(n, np.int32, where, distances.argmin(axis=1), outliers=3e-4)
    return Problem((points, centres, out), (n,), extents=(count,))


CASE = Case(
    "kmeans",
    kmeans,
    C_SOURCE,
    loop,
    build,
    sizes={"tiny": (203, 5), "cpu": (2**18, 64), "gpu": (2**24, 64)},
    constants={"FEATURES": FEATURES},
    compute_bound=True,
)
