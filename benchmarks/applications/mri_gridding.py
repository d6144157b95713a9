"""Magnetic resonance: radial samples spread over a periodic grid. Complex scatter-add and a table."""

import math

import numpy as np
from numba import get_num_threads, prange, uint64
from numba.extending import register_jitable

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import parallel, serial
from benchmarks.problem import Output, Problem, uniform

WIDTH, STEPS, BETA = 6, 32, 13.9
# Half of Kaiser and Bessel's window, with STEPS points to a cell, falling to zero.
RADII = np.minimum(np.arange(WIDTH // 2 * STEPS + 2) / (WIDTH // 2 * STEPS), 1)
WINDOW = ((np.i0(BETA * np.sqrt(1 - RADII**2)) - 1) / (np.i0(BETA) - 1)).astype(np.float32)


@register_jitable
def window(distance):
    place = abs(distance) * STEPS
    k = int(place)
    return WINDOW[k] + (place - k) * (WINDOW[k + 1] - WINDOW[k])


@ka.kernel
def mri_gridding(trajectory: ka.Const, samples: ka.Const, areas: ka.Const, grid):
    i = ka.index()
    h, w = grid.shape
    y, x = trajectory[i]
    top, left = math.ceil(y - WIDTH / 2), math.ceil(x - WIDTH / 2)
    across = ka.private(WIDTH, np.float32)
    for k in range(WIDTH):
        across[k] = window(left + k - x)
    for j in range(WIDTH):
        value = samples[i] * areas[i] * window(top + j - y)
        for k in range(WIDTH):
            ka.atomic.add(grid, ((top + j) % h, (left + k) % w), value * across[k])


@serial
def loop(trajectory, samples, areas, grid):
    h, w = grid.shape
    across, columns = np.empty(WIDTH, np.float32), np.empty(WIDTH, np.int64)
    for i in range(samples.size):
        y, x = trajectory[i]
        top, left = math.ceil(y - WIDTH / 2), math.ceil(x - WIDTH / 2)
        for k in range(WIDTH):
            across[k], columns[k] = window(left + k - x), (left + k) % w
        for j in range(WIDTH):
            value, row = samples[i] * areas[i] * np.float32(window(top + j - y)), grid[(top + j) % h]
            for k in range(WIDTH):
                row[columns[k]] += value * across[k]


# The weights of a sample's cells lie whole cells apart in the window, so here they are one row.
ROWS = WINDOW[np.abs(np.arange(STEPS + 2)[:, None] + STEPS * (np.arange(WIDTH) - WIDTH // 2))]


@register_jitable
def weights(offset):
    place = offset * np.float32(STEPS)
    k, fraction = uint64(int(place)), place - np.floor(place)

    def at(j):
        return ROWS[k, j] + fraction * (ROWS[k + uint64(1), j] - ROWS[k, j])

    return at(0), at(1), at(2), at(3), at(4), at(5)


@serial
def spread(trajectory, samples, areas, padded, h, w):
    """Onto a flat grid of floats with WIDTH more rows and columns. Unsigned indices spare a test."""
    padded[:] = 0
    for i in range(samples.size):
        y, x = trajectory[i, 0] - np.float32(WIDTH / 2), trajectory[i, 1] - np.float32(WIDTH / 2)
        top, left = np.ceil(y), np.ceil(x)
        down, across = weights(top - y), weights(left - x)
        re, im = samples[i].real * areas[i], samples[i].imag * areas[i]
        corner = int(top) % h * (w + WIDTH) + int(left) % w
        for j in range(WIDTH):
            to, a, b = uint64(2 * (corner + j * (w + WIDTH))), re * down[j], im * down[j]
            for k in range(WIDTH):
                padded[to + uint64(2 * k)] += a * across[k]
                padded[to + uint64(2 * k + 1)] += b * across[k]


@parallel
def parallel_loop(trajectory, samples, areas, grid):
    threads, (h, w) = get_num_threads(), grid.shape
    grids = np.empty((threads, h + WIDTH, w + WIDTH), np.complex64)
    floats = grids.reshape(threads, -1).view(np.float32)
    for thread in prange(threads):
        part = slice(samples.size * thread // threads, samples.size * (thread + 1) // threads)
        spread(trajectory[part], samples[part], areas[part], floats[thread], h, w)
    for y in prange(h):
        for thread in range(threads):
            for source in range(y, h + WIDTH, h):
                to, row = grid[y], grids[thread, source]
                for x in range(w):
                    to[x] += row[x]
                for x in range(w, w + WIDTH):
                    to[x % w] += row[x]


COMMON = """
static_assert(WIDTH == 6, "a row of cells is twelve floats");
#define PARAMETERS const float *__restrict__ trajectory, const float *__restrict__ samples, \\
    const float *__restrict__ areas, float *__restrict__ grid, int n, int h, int w

// Each row has the weights of a sample's six cells, and two zeros.
alignas(32) TABLE float rows[STEPS + 2][8] = {ROWS};

DEVICE int wrapped(int i, int n) {
    i += i < 0 ? n : 0;
    return (uint32_t)i < (uint32_t)n ? i : (i % n + n) % n;
}
"""

CPP = """
typedef float Four __attribute__((vector_size(16), aligned(4)));
typedef float Eight __attribute__((vector_size(32), aligned(4)));

DEVICE Eight weights(int k, float fraction) {
    const Eight *row = (const Eight *)rows[k];
    return row[0] + fraction * (row[1] - row[0]);
}

extern "C" void mri_gridding(PARAMETERS) {
    // A batch of samples is placed in a loop that vectorises.
    const int BATCH = 64;
    int tops[BATCH], lefts[BATCH], ys[BATCH], xs[BATCH];
    float ts[BATCH], ss[BATCH];
    for (int first = 0; first < n; first += BATCH, trajectory += 2 * BATCH) {
        int size = min(BATCH, n - first);
        for (int b = 0; b < size; b++) {
            float y = trajectory[2 * b] - 3, x = trajectory[2 * b + 1] - 3;
            int top = ceilf(y), left = ceilf(x);
            tops[b] = top < 0 ? top + h : top, lefts[b] = left < 0 ? left + w : left;
            y = (top - y) * STEPS, x = (left - x) * STEPS;
            ys[b] = y, xs[b] = x, ts[b] = y - ys[b], ss[b] = x - xs[b];
        }
        for (int turn = 0; turn < BATCH; turn++) {
            // Successive samples overlap, and a load waits long for a store that it straddles.
            long b = turn % 8 * 8 + turn / 8, i = first + b;
            if (b >= size) continue;
            Eight down = weights(ys[b], ts[b]), across = weights(xs[b], ss[b]) * areas[i];
            int top = tops[b], left = lefts[b];
            float re = samples[2 * i], im = samples[2 * i + 1];
            if (top >= 0 && top <= h - WIDTH && left >= 0 && left <= w - WIDTH) {
                Eight value = {re, im, re, im, re, im, re, im};
                Eight low = __builtin_shufflevector(across, across, 0, 0, 1, 1, 2, 2, 3, 3) * value;
                Four high = __builtin_shufflevector(across, across, 4, 4, 5, 5) * Four{re, im, re, im};
                float *to = grid + 2L * (top * w + left);
                for (int j = 0; j < WIDTH; j++, to += 2L * w)
                    *(Eight *)to += down[j] * low, *(Four *)(to + 8) += down[j] * high;
                continue;
            }
            top = wrapped(top, h), left = wrapped(left, w);
            for (int j = 0; j < WIDTH; j++, top = top + 1 == h ? 0 : top + 1)
                for (int k = 0, at = left; k < WIDTH; k++, at = at + 1 == w ? 0 : at + 1) {
                    float *to = grid + 2L * (top * w + at), weight = down[j] * across[k];
                    to[0] += weight * re, to[1] += weight * im;
                }
        }
    }
}
"""

CUDA = """
extern "C" __global__ void mri_gridding(PARAMETERS) {
    // Six neighbouring threads take the columns of one sample, so that their adds share sectors.
    for (uint32_t task = threadIdx.x; task < WIDTH * blockDim.x; task += blockDim.x) {
        int i = blockIdx.x * blockDim.x + task / WIDTH, k = task % WIDTH;
        float2 point = ((const float2 *)trajectory)[i], value = ((const float2 *)samples)[i];
        float y = point.x - 3, x = point.y - 3;
        int top = wrapped(ceilf(y), h), column = wrapped((int)ceilf(x) + k, w);
        y = (ceilf(y) - y) * STEPS, x = (ceilf(x) - x) * STEPS;
        const float *down = rows[(int)y], *across = rows[(int)x] + k;
        y -= floorf(y), x -= floorf(x);
        float scale = areas[i] * (across[0] + x * (across[8] - across[0]));
        for (int j = 0; j < WIDTH; j++, top = top + 1 == h ? 0 : top + 1) {
            float weight = scale * (down[j] + y * (down[j + 8] - down[j]));
            float2 *to = (float2 *)grid + (top * w + column);
#if __CUDA_ARCH__ >= 900
            atomicAdd(to, make_float2(weight * value.x, weight * value.y));
#else
            atomicAdd(&to->x, weight * value.x);
            atomicAdd(&to->y, weight * value.y);
#endif
        }
    }
}
"""

ISPC = """
static const uniform int BATCH = 64;
// Each row has the weights of a sample's six cells, and two zeros. In `doubled`, each stands twice.
static const uniform float rows[] = {ROWS}, doubled[] = {DOUBLED};

// The lanes are first the samples of a batch, and then the twelve floats of a row of cells.
export void mri_gridding(const uniform float trajectory[], const uniform float samples[],
                         const uniform float areas[], uniform float grid[], uniform int n, uniform int h,
                         uniform int w) {
    uniform int corners[2 * BATCH], steps[2 * BATCH];
    uniform float fractions[2 * BATCH], down[8];
    for (uniform int first = 0; first < n; first += BATCH) {
        uniform int size = min(BATCH, n - first);
        foreach (k = 0 ... 2 * size) {
            float start = trajectory[2 * first + k] - 3;
            int corner = ceil(start);
            float place = (corner - start) * STEPS;
            corners[k] = corner + select(corner < 0, select((k & 1) == 0, h, w), 0);
            steps[k] = place, fractions[k] = place - floor(place);
        }
        for (uniform int b = 0; b < size; b++) {
            uniform int i = first + b, top = corners[2 * b], left = corners[2 * b + 1];
            const uniform float *uniform row = rows + 8 * steps[2 * b];
            const uniform float *uniform column = doubled + 16 * steps[2 * b + 1];
            uniform float y = fractions[2 * b], x = fractions[2 * b + 1];
            uniform float re = areas[i] * samples[2 * i], im = areas[i] * samples[2 * i + 1];
            foreach (j = 0 ... 8) down[j] = row[j] + y * (row[j + 8] - row[j]);
            if (top >= 0 && top <= h - WIDTH && left >= 0 && left <= w - WIDTH) {
                uniform float *uniform to = grid + 2 * (top * w + left);
                foreach (k = 0 ... 2 * WIDTH) {
                    float weight = column[k] + x * (column[k + 16] - column[k]);
                    float part = weight * select((k & 1) == 0, re, im);
                    for (uniform int j = 0; j < WIDTH; j++) (to + 2 * j * w)[k] += down[j] * part;
                }
                continue;
            }
            top = (top % h + h) % h, left = (left % w + w) % w;
            for (uniform int j = 0; j < WIDTH; j++, top = top + 1 == h ? 0 : top + 1)
                for (uniform int k = 0, at = left; k < 2 * WIDTH; k += 2, at = at + 1 == w ? 0 : at + 1) {
                    uniform float weight = down[j] * (column[k] + x * (column[k + 16] - column[k]));
                    grid[2 * (top * w + at)] += weight * re, grid[2 * (top * w + at) + 1] += weight * im;
                }
        }
    }
}
"""


def build(spokes: int, length: int, h: int, w: int, copies: int) -> Problem:
    # Spokes a golden angle apart, in cells from the zero frequency, which is the grid's corner.
    angles, radii = np.arange(spokes)[:, None] * np.pi * (5**0.5 - 1) / 2, np.arange(length) / length - 0.5
    points = np.stack([h * radii * np.sin(angles), w * radii * np.cos(angles)], axis=-1)
    trajectory = points.reshape(-1, 2).astype(np.float32)
    samples = uniform(2 * spokes * length, seed=1, low=-1, high=1).view(np.complex64)
    areas = np.tile(np.maximum(np.abs(radii), 0.25 / length), spokes).astype(np.float32)
    cells = np.floor(trajectory.T).astype(np.int64)[:, None] + np.arange(1, WIDTH + 1)[:, None] - WIDTH // 2
    down, across = np.interp(np.abs(cells - trajectory.T[:, None]), np.arange(WINDOW.size) / STEPS, WINDOW)
    expected, columns = np.zeros(h * w, np.complex128), cells[1] % w
    for row, weight in zip(cells[0] % h, down, strict=True):
        np.add.at(expected, (row * w + columns).ravel(), (copies * samples * areas * weight * across).ravel())
    grid = Output((h, w), np.complex64, ..., expected.reshape(h, w), tolerance=5e-4, accumulates=True)
    args = (np.concatenate([x] * copies) for x in (trajectory, samples, areas))
    return Problem((*args, grid), (copies * samples.size,), (copies * samples.size, h, w))


APPLICATION = Application(
    "mri_gridding",
    (Kind.SCATTER, Kind.PERIODIC, Kind.TABLE, Kind.PRIVATE, Kind.SHORT_ROWS),
    mri_gridding,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (5, 15, 17, 22, 1), "cpu": (300, 384, 384, 384, 1), "gpu": (800, 1024, 1000, 1000, 4)},
    common=COMMON,
    constants={
        "WIDTH": WIDTH,
        "STEPS": STEPS,
        "ROWS": ", ".join(f"{x:.9e}f" for x in np.pad(ROWS, [(0, 0), (0, 2)]).flat),
        "DOUBLED": ", ".join(f"{x:.9e}f" for x in np.pad(ROWS, [(0, 0), (0, 2)]).repeat(2)),
    },
    prange=parallel_loop,
)
