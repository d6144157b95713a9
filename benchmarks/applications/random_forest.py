"""Machine learning: each sample walks unbalanced decision trees, in loops that depend on its features."""

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

TREES = 16
FEATURES = 12
LEAF = -1


@ka.kernel
def random_forest(
    samples: ka.Const,
    roots: ka.Const,
    feature: ka.Const,
    threshold: ka.Const,
    left: ka.Const,
    right: ka.Const,
    value: ka.Const,
    out,
):
    i = ka.index()
    total = 0.0
    for tree in range(roots.size):
        node = roots[tree]
        while feature[node] != LEAF:
            node = left[node] if samples[i, feature[node]] <= threshold[node] else right[node]
        total += value[node]
    out[i] = total / roots.size


@serial
def loop(samples, roots, feature, threshold, left, right, value, out):
    for i in range(out.size):
        total = 0.0
        for tree in range(roots.size):
            node = roots[tree]
            while feature[node] != LEAF:
                node = left[node] if samples[i, feature[node]] <= threshold[node] else right[node]
            total += value[node]
        out[i] = total / roots.size


COMMON = """
#define FOREST const int *__restrict__ roots, const int *__restrict__ feature, \\
    const float *__restrict__ threshold, const int *__restrict__ left, const int *__restrict__ right, \\
    const float *__restrict__ value

DEVICE float predict(const float *__restrict__ x, FOREST, int trees) {
    float total = 0.0f;
    for (int tree = 0; tree < trees; tree++) {
        int node = roots[tree];
        for (int f = feature[node]; f != LEAF; f = feature[node])
            node = (x[f] <= threshold[node] ? left : right)[node];
        total += value[node];
    }
    return total / trees;
}
"""

CPP = """
extern "C" void random_forest(const float *__restrict__ samples, FOREST, float *__restrict__ out, int n,
                              int trees) {
    for (int i = 0; i < n; i++)
        out[i] = predict(samples + i * FEATURES, roots, feature, threshold, left, right, value, trees);
}
"""

CUDA = """
extern "C" __global__ void random_forest(const float *__restrict__ samples, FOREST, float *__restrict__ out,
                                         int n, int trees) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = predict(samples + i * FEATURES, roots, feature, threshold, left, right, value, trees);
}
"""

ISPC = """
export void random_forest(const uniform float samples[], const uniform int roots[],
                          const uniform int feature[], const uniform float threshold[],
                          const uniform int left[], const uniform int right[], const uniform float value[],
                          uniform float out[], uniform int n, uniform int trees) {
    foreach (i = 0 ... n) {
        float total = 0.0f;
        for (uniform int tree = 0; tree < trees; tree++) {
            int node = roots[tree];
            int f = feature[roots[tree]];
            while (f != LEAF) {
                int low = left[node], high = right[node];
                node = select(samples[i * FEATURES + f] <= threshold[node], low, high);
                f = feature[node];
            }
            total += value[node];
        }
        out[i] = total / trees;
    }
}
"""


def grow_forest(largest_share: float) -> tuple[np.ndarray, ...]:
    """Cuts the unit cube at random, until no leaf has more than this share of the samples."""
    rng = np.random.default_rng(1)
    nodes: list[tuple[int, float, int, int]] = []

    def grow(low: np.ndarray, high: np.ndarray) -> int:
        node = len(nodes)
        nodes.append((LEAF, 0.0, LEAF, LEAF))
        if (high - low).prod() > largest_share:
            axis = int(rng.integers(FEATURES))
            cut = low[axis] + rng.uniform(0.05, 0.95) * (high[axis] - low[axis])
            below, above = high.copy(), low.copy()
            below[axis] = above[axis] = cut
            nodes[node] = axis, cut, grow(low, below), grow(above, high)
        return node

    roots = [grow(np.zeros(FEATURES), np.ones(FEATURES)) for _ in range(TREES)]
    feature, threshold, left, right = zip(*nodes, strict=True)
    return np.int32(roots), np.int32(feature), np.float32(threshold), np.int32(left), np.int32(right)


def build(n: int, leaves: int) -> Problem:
    roots, feature, threshold, left, right = forest = grow_forest(2 / leaves)
    samples, value = uniform((n, FEATURES), seed=2), uniform(feature.size, seed=3)
    where = sample(n, 2**12)
    nodes = np.tile(roots, (where.size, 1))
    while (inner := feature[nodes] != LEAF).any():
        goes_left = samples[where[:, None], feature[nodes]] <= threshold[nodes]
        nodes = np.where(inner, np.where(goes_left, left[nodes], right[nodes]), nodes)
    out = Output(n, np.float32, where, value[nodes].mean(axis=1, dtype=np.float64), tolerance=1e-6)
    return Problem((samples, *forest, value, out), (n,), (n, TREES))


APPLICATION = Application(
    "random_forest",
    (Kind.DATA_DEPENDENT,),
    random_forest,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (77, 16), "cpu": (2**12, 512), "gpu": (2**19, 512)},
    common=COMMON,
    constants={"FEATURES": FEATURES, "LEAF": LEAF},
)
