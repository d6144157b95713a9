"""Reactor physics: neutrons look up cross sections. A binary search, ragged loops and short rows."""

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

REACTIONS = 5
NUCLIDES = 68
# Fuel, cladding, water and structures: the nuclides in each, and its share of the lookups.
COUNTS = (34, 5, 4, 4, 27, 21, 21, 21, 21, 21, 9, 9)
SHARES = (14, 5, 28, 13, 15, 6, 7, 5, 1, 2, 3, 1)


@ka.kernel
def cross_sections(
    energies: ka.Const,
    materials: ka.Const,
    union: ka.Const,
    places: ka.Const,
    tables: ka.Const,
    starts: ka.Const,
    nuclides: ka.Const,
    densities: ka.Const,
    out,
):
    """`union` merges all nuclides' energies, and `places` has each one's interval in each nuclide's table.

    A row of a table is an energy and then a cross section for each reaction.
    """
    i = ka.index()
    energy, material = energies[i], materials[i]
    low, high = 0, union.size - 1
    while high - low > 1:
        middle = (low + high) // 2
        if union[middle] > energy:
            high = middle
        else:
            low = middle
    total = ka.private(REACTIONS, np.float64)
    total[:] = 0.0
    for j in range(starts[material], starts[material + 1]):
        nuclide = nuclides[j]
        place = places[low, nuclide]
        below, above = tables[nuclide, place], tables[nuclide, place + 1]
        f = (energy - below[0]) / (above[0] - below[0])
        for r in range(REACTIONS):
            total[r] += densities[j] * (below[r + 1] + f * (above[r + 1] - below[r + 1]))
    out[i] = total


@serial
def loop(energies, materials, union, places, tables, starts, nuclides, densities, out):
    total = np.empty(REACTIONS)
    for i in range(energies.size):
        energy, material = energies[i], materials[i]
        low, high = 0, union.size - 1
        while high - low > 1:
            middle = (low + high) // 2
            if union[middle] > energy:
                high = middle
            else:
                low = middle
        total[:] = 0.0
        for j in range(starts[material], starts[material + 1]):
            nuclide = nuclides[j]
            place = places[low, nuclide]
            below, above = tables[nuclide, place], tables[nuclide, place + 1]
            f = (energy - below[0]) / (above[0] - below[0])
            for r in range(REACTIONS):
                total[r] += densities[j] * (below[r + 1] + f * (above[r + 1] - below[r + 1]))
        for r in range(REACTIONS):
            out[i, r] = total[r]


COMMON = """
#define PARAMETERS const double *__restrict__ energies, const int *__restrict__ materials, \\
    const double *__restrict__ merged, const int *__restrict__ places, const double *__restrict__ tables, \\
    const int *__restrict__ starts, const int *__restrict__ nuclides, \\
    const double *__restrict__ densities, double *__restrict__ out, int n, int intervals, int points
static_assert(REACTIONS == 5, "the twins load a row in pieces of a fixed size");
"""

CPP = """
typedef double Four __attribute__((vector_size(32), aligned(8)));

extern "C" void cross_sections(PARAMETERS) {
    // Searches without branches all take the same number of steps, so a batch of them overlaps its loads.
    const int BATCH = 64;
    int lows[BATCH];
    for (int first = 0; first < n; first += BATCH) {
        int size = min(BATCH, n - first);
        for (int p = 0; p < size; p++) lows[p] = 0;
        for (int span = intervals; span > 1; span -= span / 2)
            for (int p = 0; p < size; p++)
                lows[p] += (merged[lows[p] + span / 2] <= energies[first + p]) * (span / 2);
        for (int p = 0; p < size; p++) {
            int i = first + p;
            const int *row = places + lows[p] * NUCLIDES;
            const int *later = places + lows[min(p + 2, size - 1)] * NUCLIDES;
            for (int k = 0; k < NUCLIDES; k += 16) __builtin_prefetch(later + k);
            Four four = {};
            double fifth = 0;
            for (int j = starts[materials[i]]; j < starts[materials[i] + 1]; j++) {
                const double *below = tables + (nuclides[j] * points + row[nuclides[j]]) * 6;
                const double *above = below + 6;
                double f = (energies[i] - below[0]) / (above[0] - below[0]);
                Four low = *(const Four *)(below + 1), high = *(const Four *)(above + 1);
                four += densities[j] * (low + f * (high - low));
                fifth += densities[j] * (below[5] + f * (above[5] - below[5]));
            }
            *(Four *)(out + 5 * i) = four;
            out[5 * i + 4] = fifth;
        }
    }
}
"""

CUDA = """
extern "C" __global__ void cross_sections(PARAMETERS) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    double energy = energies[i], total[REACTIONS] = {};
    int low = 0, material = materials[i];
    for (int span = intervals; span > 1; span -= span / 2)
        if (merged[low + span / 2] <= energy) low += span / 2;
    const int *row = places + low * NUCLIDES;
    for (int j = starts[material], end = starts[material + 1]; j < end; j++) {
        int nuclide = nuclides[j];
        const double2 *pairs = (const double2 *)tables + (nuclide * points + row[nuclide]) * 3;
        double2 b0 = pairs[0], b1 = pairs[1], b2 = pairs[2], a0 = pairs[3], a1 = pairs[4], a2 = pairs[5];
        double f = (energy - b0.x) / (a0.x - b0.x), density = densities[j];
        total[0] += density * (b0.y + f * (a0.y - b0.y));
        total[1] += density * (b1.x + f * (a1.x - b1.x));
        total[2] += density * (b1.y + f * (a1.y - b1.y));
        total[3] += density * (b2.x + f * (a2.x - b2.x));
        total[4] += density * (b2.y + f * (a2.y - b2.y));
    }
    #pragma unroll
    for (int r = 0; r < REACTIONS; r++) out[i * REACTIONS + r] = total[r];
}
"""

ISPC = """
static const uniform int BATCH = 64;

export void cross_sections(const uniform double energies[], const uniform int materials[],
                           const uniform double merged[], const uniform int places[],
                           const uniform double tables[], const uniform int starts[],
                           const uniform int nuclides[], const uniform double densities[],
                           uniform double out[], uniform int n, uniform int intervals, uniform int points) {
    // The lanes are neutrons in the search. After it they are reactions, which lie side by side.
    uniform int lows[BATCH];
    for (uniform int first = 0; first < n; first += BATCH) {
        uniform int size = min(BATCH, n - first);
        foreach (p = 0 ... size) lows[p] = 0;
        for (uniform int span = intervals; span > 1; span -= span / 2)
            foreach (p = 0 ... size) {
                int middle = lows[p] + span / 2;
                lows[p] = select(merged[middle] <= energies[first + p], middle, lows[p]);
            }
        for (uniform int p = 0; p < size; p++) {
            uniform int i = first + p;
            uniform int begin = starts[materials[i]], end = starts[materials[i] + 1];
            uniform double energy = energies[i];
            const uniform int *uniform row = places + lows[p] * NUCLIDES;
            const uniform int *uniform later = places + lows[min(p + 2, size - 1)] * NUCLIDES;
            for (uniform int k = 0; k < NUCLIDES; k += 16) prefetch_l1(later + k);
            foreach (r = 0 ... REACTIONS) {
                double total = 0;
                for (uniform int j = begin; j < end; j++) {
                    uniform int place = nuclides[j] * points + row[nuclides[j]];
                    const uniform double *uniform below = tables + place * (REACTIONS + 1);
                    const uniform double *uniform above = below + REACTIONS + 1;
                    uniform double f = (energy - below[0]) / (above[0] - below[0]);
                    double low = below[r + 1];
                    total += densities[j] * (low + f * (above[r + 1] - low));
                }
                out[i * REACTIONS + r] = total;
            }
        }
    }
}
"""


def build(n: int, points: int) -> Problem:
    rng = np.random.default_rng(1)
    tables = rng.random((NUCLIDES, points, 1 + REACTIONS))
    grids = tables[:, :, 0]
    grids.sort()
    grids[:, 0], grids[:, -1] = 0, 1
    union = np.unique(grids)
    places = np.stack([grid[1:-1].searchsorted(union, "right") for grid in grids], axis=1).astype(np.int32)
    starts = np.cumsum((0, *COUNTS), dtype=np.int32)
    nuclides = np.concatenate([rng.permutation(NUCLIDES)[:count] for count in COUNTS]).astype(np.int32)
    densities = rng.random(nuclides.size)
    energies = uniform(n, seed=2, dtype=np.float64)
    owners = np.repeat(np.arange(len(COUNTS), dtype=np.int32), SHARES)
    materials = owners[uniform(n, seed=3, high=owners.size, dtype=np.int32)]
    where = sample(n, 2**12)
    mixtures = np.zeros((len(COUNTS), NUCLIDES))
    mixtures[np.repeat(np.arange(len(COUNTS)), COUNTS), nuclides] = densities
    each = [[np.interp(energies[where], table[:, 0], column) for column in table.T[1:]] for table in tables]
    expected = np.einsum("in,nri->ir", mixtures[materials[where]], np.array(each))
    out = Output((n, REACTIONS), np.float64, where, expected, tolerance=1e-12)
    args = energies, materials, union, places, tables, starts, nuclides, densities, out
    return Problem(args, (n,), (n, union.size - 1, points))


APPLICATION = Application(
    "cross_sections",
    (Kind.DATA_DEPENDENT, Kind.SHORT_ROWS, Kind.PRIVATE),
    cross_sections,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (203, 7), "cpu": (2**14, 300), "gpu": (2**20, 2000)},
    common=COMMON,
    constants={"REACTIONS": REACTIONS, "NUCLIDES": NUCLIDES},
)
