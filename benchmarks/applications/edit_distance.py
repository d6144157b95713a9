"""Bioinformatics: the Levenshtein distance of pairs of short reads, with one private row of the table."""

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

LENGTH = 32


@ka.kernel
def edit_distance(reads: ka.Const, references: ka.Const, out):
    pair = ka.index()
    row = ka.private(LENGTH + 1, np.int32)
    for j in range(LENGTH + 1):
        row[j] = j
    for i in range(LENGTH):
        diagonal = row[0]
        row[0] = i + 1
        for j in range(LENGTH):
            cost = 0 if reads[pair, i] == references[pair, j] else 1
            best = min(diagonal + cost, row[j] + 1, row[j + 1] + 1)
            diagonal = row[j + 1]
            row[j + 1] = best
    out[pair] = row[LENGTH]


@serial
def loop(reads, references, out):
    row = np.empty(LENGTH + 1, np.int32)
    for pair in range(out.size):
        for j in range(LENGTH + 1):
            row[j] = j
        for i in range(LENGTH):
            diagonal = row[0]
            row[0] = i + 1
            for j in range(LENGTH):
                cost = 0 if reads[pair, i] == references[pair, j] else 1
                best = min(diagonal + cost, row[j] + 1, row[j + 1] + 1)
                diagonal = row[j + 1]
                row[j + 1] = best
        out[pair] = row[LENGTH]


CPP = """
// Each cell needs the one before it, so the vectors run across a batch of pairs.
#define BATCH 64

extern "C" void edit_distance(
    const uint8_t *__restrict__ reads, const uint8_t *__restrict__ references, int *__restrict__ out, int n
) {
    alignas(64) uint8_t a[LENGTH][BATCH] = {}, b[LENGTH][BATCH] = {}, row[LENGTH][BATCH];
    for (int first = 0; first < n; first += BATCH) {
        int count = min(BATCH, n - first);
        for (int p = 0; p < count; p++)
            #pragma GCC unroll 32
            for (int j = 0; j < LENGTH; j++) {
                a[j][p] = reads[(first + p) * LENGTH + j];
                b[j][p] = references[(first + p) * LENGTH + j];
            }
        for (int j = 0; j < LENGTH; j++) memset(row[j], j + 1, BATCH);
        for (int i = 0; i < LENGTH; i++)
            for (int p = 0; p < BATCH; p++) {
                uint8_t diagonal = i, left = i + 1;
                #pragma GCC unroll 32
                for (int j = 0; j < LENGTH; j++) {
                    uint8_t above = row[j][p];
                    left = min<uint8_t>(diagonal + (a[i][p] != b[j][p]), min(left, above) + 1);
                    diagonal = above;
                    row[j][p] = left;
                }
            }
        for (int p = 0; p < count; p++) out[first + p] = row[LENGTH - 1][p];
    }
}
"""

CUDA = """
extern "C" __global__ void edit_distance(
    const uint8_t *__restrict__ reads, const uint8_t *__restrict__ references, int *__restrict__ out, int n
) {
    int pair = blockIdx.x * blockDim.x + threadIdx.x;
    const uint8_t *read = reads + pair * LENGTH, *reference = references + pair * LENGTH;
    int b[LENGTH], row[LENGTH];
    #pragma unroll
    for (int j = 0; j < LENGTH; j++) {
        b[j] = reference[j];
        row[j] = j + 1;
    }
    for (int i = 0; i < LENGTH; i++) {
        int letter = read[i], diagonal = i, left = i + 1;
        #pragma unroll
        for (int j = 0; j < LENGTH; j++) {
            int above = row[j];
            left = min(diagonal + (letter != b[j]), min(left, above) + 1);
            diagonal = above;
            row[j] = left;
        }
    }
    out[pair] = row[LENGTH - 1];
}
"""

ISPC = """
// There is no gather of bytes, so four letters come at a time.
static inline void load(const uniform uint8 letters[], int pair, uint8 to[]) {
    const uniform uint32 *uniform words = (const uniform uint32 *uniform)letters;
    #pragma unroll
    for (uniform int k = 0; k < LENGTH / 4; k++) {
        uint32 word = words[pair * (LENGTH / 4) + k];
        #pragma unroll
        for (uniform int byte = 0; byte < 4; byte++) to[4 * k + byte] = (uint8)(word >> (8 * byte));
    }
}

export void edit_distance(
    const uniform uint8 reads[], const uniform uint8 references[], uniform int out[], uniform int n
) {
    foreach (pair = 0 ... n) {
        uint8 a[LENGTH], b[LENGTH], row[LENGTH];
        load(reads, pair, a);
        load(references, pair, b);
        #pragma unroll
        for (uniform int j = 0; j < LENGTH; j++) row[j] = j + 1;
        for (uniform int i = 0; i < LENGTH; i++) {
            uint8 diagonal = i, left = i + 1;
            #pragma unroll
            for (uniform int j = 0; j < LENGTH; j++) {
                uint8 above = row[j];
                uint8 replaced = diagonal + (uint8)(a[i] != b[j]);
                uint8 gap = min(left, above) + (uint8)1;
                left = min(replaced, gap);
                diagonal = above;
                row[j] = left;
            }
        }
        out[pair] = row[LENGTH - 1];
    }
}
"""


def levenshtein(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    steps = np.arange(LENGTH + 1)
    row = np.tile(steps, (len(a), 1))
    for i in range(LENGTH):
        row[:, 1:] = np.minimum(row[:, :-1] + (a[:, i, None] != b), row[:, 1:] + 1)
        row[:, 0] = i + 1
        row = np.minimum.accumulate(row - steps, axis=1) + steps
    return row[:, -1]


def build(n: int) -> Problem:
    bases = np.frombuffer(b"ACGT", np.uint8)
    reads, references = (bases[uniform((n, LENGTH), seed, high=4, dtype=np.uint8)] for seed in (1, 2))
    # Every other read is its reference, moved by one letter.
    reads[::2, 1:] = references[::2, :-1]
    where = sample(n, 2**12)
    out = Output(n, np.int32, where, levenshtein(reads[where], references[where]))
    return Problem((reads, references, out), (n,), extents=(n,))


APPLICATION = Application(
    "edit_distance",
    (Kind.PRIVATE, Kind.SMALL_INTEGERS),
    edit_distance,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (9,), "cpu": (2**15,), "gpu": (2**20,)},
    constants={"LENGTH": LENGTH},
)
