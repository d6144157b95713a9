"""The assignment step of k-means: each item keeps its point in a private array."""

import math

import numpy as np
from numba import float32, prange

import numba_ka as ka
from benchmarks.case import Case, parallel
from benchmarks.problem import Output, Problem, sample, uniform

FEATURES = 8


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
    for i in prange(points.shape[0]):
        nearest, least = 0, float32(math.inf)
        for c in range(centres.shape[0]):
            distance = float32(0)
            for f in range(FEATURES):
                offset = points[i, f] - centres[c, f]
                distance += offset * offset
            if distance < least:
                nearest, least = c, distance
        out[i] = nearest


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
