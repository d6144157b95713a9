"""Social networks: the share of their friends that two people have in common. A merge of ragged lists."""

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample

COMMUNITY = 512


@ka.kernel
def jaccard_similarity(offsets: ka.Const, neighbours: ka.Const, pairs: ka.Const, scores):
    pair = ka.index()
    u, v = pairs[pair]
    a, b = neighbours[offsets[u] : offsets[u + 1]], neighbours[offsets[v] : offsets[v + 1]]
    i = j = common = 0
    while i < len(a) and j < len(b):
        if a[i] < b[j]:
            i += 1
        elif a[i] > b[j]:
            j += 1
        else:
            common += 1
            i += 1
            j += 1
    scores[pair] = common / max(len(a) + len(b) - common, 1)


@serial
def loop(offsets, neighbours, pairs, scores):
    for pair in range(len(pairs)):
        u, v = pairs[pair]
        a, b = neighbours[offsets[u] : offsets[u + 1]], neighbours[offsets[v] : offsets[v + 1]]
        i = j = common = 0
        while i < len(a) and j < len(b):
            if a[i] < b[j]:
                i += 1
            elif a[i] > b[j]:
                j += 1
            else:
                common += 1
                i += 1
                j += 1
        scores[pair] = common / max(len(a) + len(b) - common, 1)


COMMON = """
#define PARAMETERS const int *__restrict__ offsets, const int *__restrict__ neighbours, \\
    const int *__restrict__ pairs, float *__restrict__ scores, int n
"""

CPP = """
const int CHAINS = 5;
#define EACH_CHAIN _Pragma("GCC unroll 8") for (int c = 0; c < CHAINS; c++)
#define RUNNING (i[c] < i_end[c] && j[c] < j_end[c])
#define STEP { uint32_t a = neighbours[i[c]], b = neighbours[j[c]]; i[c] += a <= b, j[c] += b <= a; }
// A match moves both cursors, so the matches are the moves less the steps.
#define SCORE { \\
    int common = i[c] + j[c] - origin[c] - steps; \\
    scores[pair[c]] = (float)common / max(sizes[c] - common, 1); \\
}

// Merges without branches take turns, so that their loads overlap. One that ends takes the next pair.
extern "C" void jaccard_similarity(PARAMETERS) {
    long i[CHAINS] = {}, j[CHAINS] = {}, i_end[CHAINS] = {}, j_end[CHAINS] = {}, origin[CHAINS], steps = 0;
    int pair[CHAINS], sizes[CHAINS], next = 0;
    EACH_CHAIN pair[c] = -1;
    for (;; steps++) {
        EACH_CHAIN while (__builtin_expect(!RUNNING, 0)) {
            if (pair[c] >= 0) SCORE
            pair[c] = -1;
            if (next == n) goto drain;
            int u = pairs[2 * next], v = pairs[2 * next + 1];
            i[c] = offsets[u], i_end[c] = offsets[u + 1], j[c] = offsets[v], j_end[c] = offsets[v + 1];
            origin[c] = i[c] + j[c] - steps, sizes[c] = i_end[c] - i[c] + j_end[c] - j[c], pair[c] = next++;
        }
        EACH_CHAIN STEP
    }
drain:
    EACH_CHAIN if (pair[c] >= 0) {
        for (; RUNNING; origin[c]++) STEP
        SCORE
    }
}
"""

CUDA = """
extern "C" __global__ void jaccard_similarity(PARAMETERS) {
    int pair = blockIdx.x * blockDim.x + threadIdx.x;
    int2 ends = ((const int2 *)pairs)[pair];
    int i = offsets[ends.x], i_end = offsets[ends.x + 1], j = offsets[ends.y], j_end = offsets[ends.y + 1];
    int sizes = i_end - i + j_end - j, common = 0, a = 0, b = 0;
    // Only a list that has moved is read again.
    for (bool left = true, right = true; i < i_end && j < j_end; i += left, j += right) {
        if (left) a = neighbours[i];
        if (right) b = neighbours[j];
        left = a <= b, right = b <= a, common += a == b;
    }
    scores[pair] = (float)common / max(sizes - common, 1);
}
"""

ISPC = """
// Each lane merges a pair. Between bursts of steps, the lanes that have ended take the next pairs.
export void jaccard_similarity(const uniform int offsets[], const uniform int neighbours[],
                               const uniform int pairs[], uniform float scores[], uniform int n) {
    uniform int is[TARGET_WIDTH], js[TARGET_WIDTH], i_ends[TARGET_WIDTH], j_ends[TARGET_WIDTH];
    uniform int commons[TARGET_WIDTH], sizes[TARGET_WIDTH], owned[TARGET_WIDTH], next = 0;
    int lane = programIndex;
    is[lane] = js[lane] = i_ends[lane] = j_ends[lane] = commons[lane] = 0, owned[lane] = -1;
    do {
        uniform uint64 ended = 0;
        if ((is[lane] >= i_ends[lane]) | (js[lane] >= j_ends[lane])) ended = lanemask();
        for (; ended; ended &= ended - 1) {
            uniform int k = count_trailing_zeros(ended);
            if (owned[k] >= 0) scores[owned[k]] = (uniform float)commons[k] / max(sizes[k] - commons[k], 1);
            owned[k] = -1;
            if (next == n) continue;
            uniform int u = pairs[2 * next], v = pairs[2 * next + 1];
            is[k] = offsets[u], i_ends[k] = offsets[u + 1], js[k] = offsets[v], j_ends[k] = offsets[v + 1];
            commons[k] = 0, sizes[k] = i_ends[k] - is[k] + j_ends[k] - js[k], owned[k] = next++;
        }
        int i = is[lane], j = js[lane], common = commons[lane];
        for (uniform int step = 0; step < 16; step++) {
            int running = select((i < i_ends[lane]) & (j < j_ends[lane]), -1, 0);
            int a = neighbours[i & running], b = neighbours[j & running];
            i -= select(a > b, 0, running), j -= select(b > a, 0, running);
            common -= select(a == b, running, 0);
        }
        is[lane] = i, js[lane] = j, commons[lane] = common;
    } while (any(owned[lane] >= 0));
}
"""


def build(people: int, degree: int, count: int) -> Problem:
    # Popularity is log-normal, and four friendships in five are within a community.
    rng = np.random.default_rng(1)
    popularity = rng.lognormal(0, 0.7, people)
    u = np.arange(people).repeat((popularity * (degree / 2 / popularity.mean())).round().astype(np.int64))
    reach = np.where(rng.random(u.size) < 0.8, COMMUNITY * degree // 4, u.size)
    v = u[(np.arange(u.size) + rng.integers(-reach, reach)) % u.size]
    links = np.sort(np.r_[u * people + v, v * people + u][np.tile(u != v, 2)])
    sources, neighbours = np.divmod(links[np.diff(links, prepend=-1) > 0], people)
    offsets = sources.searchsorted(np.arange(people + 1))
    # The candidates for a new link are friends of friends.
    first = np.sort(rng.integers(sources.size, size=count))
    friends = neighbours[first]
    pairs = np.c_[sources[first], neighbours[rng.integers(offsets[friends], offsets[friends + 1])]]
    where = sample(count, 2**12)
    lists = [[neighbours[offsets[k] : offsets[k + 1]] for k in pair] for pair in pairs[where]]
    expected = np.array([np.intersect1d(a, b).size / np.union1d(a, b).size for a, b in lists])
    scores = Output(count, np.float32, where, expected, tolerance=1e-6)
    return Problem((*(x.astype(np.int32) for x in (offsets, neighbours, pairs)), scores), (count,), (count,))


APPLICATION = Application(
    "jaccard_similarity",
    (Kind.DATA_DEPENDENT, Kind.SHORT_ROWS),
    jaccard_similarity,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (41, 6, 75), "cpu": (2**13, 30, 2**15), "gpu": (2**17, 30, 2**21)},
    common=COMMON,
)
