"""Machine learning: the sums from which a level of a boosted tree picks its splits. Scatter-add by bytes."""

import numpy as np
from numba import get_num_threads, prange

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import parallel, serial
from benchmarks.problem import Output, Problem, uniform

BINS = 256


@ka.kernel
def gradient_histograms(bins: ka.Const, nodes: ka.Const, gradients: ka.Const, hessians: ka.Const, sums):
    i = ka.index()
    node = nodes[i]
    for feature in range(bins.shape[1]):
        b = bins[i, feature]
        ka.atomic.add(sums, (node, feature, b, 0), gradients[i])
        ka.atomic.add(sums, (node, feature, b, 1), hessians[i])


@serial
def loop(bins, nodes, gradients, hessians, sums):
    for i in range(nodes.size):
        node, gradient, hessian = nodes[i], gradients[i], hessians[i]
        for feature in range(bins.shape[1]):
            b = bins[i, feature]
            sums[node, feature, b, 0] += gradient
            sums[node, feature, b, 1] += hessian


@serial
def add_rows(bins, nodes, gradients, hessians, grid):
    """A pair of sums is one complex number here, so that its two halves have one address."""
    for i in range(nodes.size):
        histograms, pair = grid[nodes[i]], np.complex64(complex(gradients[i], hessians[i]))
        for feature in range(bins.shape[1]):
            histograms[feature, bins[i, feature]] += pair


@parallel
def parallel_loop(bins, nodes, gradients, hessians, sums):
    threads, (count, features, _, _) = get_num_threads(), sums.shape
    grids = np.empty((threads, count, features, BINS), np.complex64)
    for thread in prange(threads):
        rows = slice(nodes.size * thread // threads, nodes.size * (thread + 1) // threads)
        grids[thread] = 0
        add_rows(bins[rows], nodes[rows], gradients[rows], hessians[rows], grids[thread])
    flat, parts = sums.reshape(-1), grids.reshape(threads, -1).view(np.float32)
    for row in prange(count * features):
        to = flat[2 * BINS * row : 2 * BINS * (row + 1)]
        for thread in range(threads):
            part = parts[thread, 2 * BINS * row : 2 * BINS * (row + 1)]
            for k in range(to.size):
                to[k] += part[k]


COMMON = """
#define PARAMETERS const uint8_t *__restrict__ bins, const int *__restrict__ nodes, \\
    const float *__restrict__ gradients, const float *__restrict__ hessians, float *__restrict__ sums, \\
    int n, int features
"""

CPP = """
typedef float Pair __attribute__((vector_size(8)));

extern "C" void gradient_histograms(PARAMETERS) {
    for (int i = 0; i < n; i++, bins += features) {
        Pair pair = {gradients[i], hessians[i]}, *histogram = (Pair *)sums + nodes[i] * features * BINS;
        #pragma GCC unroll 4
        for (int feature = 0; feature < features; feature++, histogram += BINS)
            histogram[bins[feature]] += pair;
    }
}
"""

CUDA = """
// A level's histograms are far too large for shared memory.
extern "C" __global__ void gradient_histograms(PARAMETERS) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float2 pair = make_float2(gradients[i], hessians[i]);
    float2 *histogram = (float2 *)sums + nodes[i] * features * BINS;
    const uint8_t *row = bins + i * features;
    for (int feature = 0; feature < features; feature++, histogram += BINS) {
        float2 *to = histogram + row[feature];
#if __CUDA_ARCH__ >= 900
        atomicAdd(to, pair);
#else
        atomicAdd(&to->x, pair.x);
        atomicAdd(&to->y, pair.y);
#endif
    }
}
"""

ISPC = """
export void gradient_histograms(const uniform uint8 bins[], const uniform int nodes[],
                                const uniform float gradients[], const uniform float hessians[],
                                uniform float sums[], uniform int n, uniform int features) {
    // A gather and a scatter for each sum would cost more than one short vector for each pair.
    for (uniform int i = 0; i < n; i++) {
        const uniform uint8 *uniform row = bins + i * features;
        uniform float *uniform histogram = sums + nodes[i] * features * 2 * BINS;
        uniform float gradient = gradients[i], hessian = hessians[i];
        #pragma unroll 4
        for (uniform int feature = 0; feature < features; feature++) {
            uniform float *uniform to = histogram + 2 * (uniform int64)row[feature];
            uniform float first = to[0] + gradient, second = to[1] + hessian;
            to[0] = first;
            to[1] = second;
            histogram += 2 * BINS;
        }
    }
}
"""


def build(rows: int, features: int, count: int, copies: int) -> Problem:
    # Most features are cut at quantiles, and every fourth is a category with few values.
    levels = np.where(np.arange(features) % 4 == 3, 12, BINS)
    bins = (uniform((rows, features), seed=1, high=2**20, dtype=np.int32) % levels).astype(np.uint8)
    nodes = uniform(rows, seed=2, high=count, dtype=np.int32)
    predictions = uniform(rows, seed=3, low=0.02, high=0.98)
    gradients, hessians = predictions - (uniform(rows, seed=4) < 0.3), predictions * (1 - predictions)
    cells = ((nodes[:, None] * features + np.arange(features)) * BINS + bins).ravel()
    shape = count, features, BINS, 2
    totals = [np.bincount(cells, x.repeat(features), count * features * BINS) for x in (gradients, hessians)]
    expected = copies * np.stack(totals, axis=1).reshape(shape)
    sums = Output(shape, np.float32, ..., expected, tolerance=2e-4, accumulates=True)
    args = np.tile(bins, (copies, 1)), *(np.tile(x, copies) for x in (nodes, gradients, hessians)), sums
    return Problem(args, (rows * copies,), (rows * copies, features))


APPLICATION = Application(
    "gradient_histograms",
    (Kind.SCATTER, Kind.SMALL_INTEGERS, Kind.SHORT_ROWS),
    gradient_histograms,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (203, 7, 3, 1), "cpu": (2**16, 28, 8, 1), "gpu": (2**18, 28, 64, 4)},
    common=COMMON,
    constants={"BINS": BINS},
    prange=parallel_loop,
)
