"""Cellular automata: one generation of Life on a torus of bytes, whose sides are not powers of two."""

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform


@ka.kernel
def game_of_life(grid: ka.Const, out):
    y, x = ka.indices()
    h, w = grid.shape
    neighbours = 0
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            if dy != 0 or dx != 0:
                neighbours += grid[(y + dy) % h, (x + dx) % w]
    out[y, x] = neighbours == 3 or (neighbours == 2 and grid[y, x] == 1)


@serial
def loop(grid, out):
    h, w = grid.shape
    for y in range(h):
        for x in range(w):
            neighbours = 0
            for dy in range(-1, 2):
                for dx in range(-1, 2):
                    if dy != 0 or dx != 0:
                        neighbours += grid[(y + dy) % h, (x + dx) % w]
            out[y, x] = neighbours == 3 or (neighbours == 2 and grid[y, x] == 1)


COMMON = """
DEVICE int before(int i, int n) { return i == 0 ? n - 1 : i - 1; }
DEVICE int after(int i, int n) { return i == n - 1 ? 0 : i + 1; }

template <class Count>
DEVICE uint8_t next_state(const uint8_t *up, const uint8_t *row, const uint8_t *down, int l, int x, int r) {
    Count neighbours = up[l] + up[x] + up[r] + row[l] + row[r] + down[l] + down[x] + down[r];
    return (neighbours == 3) | ((neighbours == 2) & (row[x] == 1));
}
"""

CPP = """
extern "C" void game_of_life(const uint8_t *__restrict__ grid, uint8_t *__restrict__ out, int h, int w) {
    for (int y = 0; y < h; y++, out += w) {
        const uint8_t *up = grid + before(y, h) * w, *row = grid + y * w, *down = grid + after(y, h) * w;
        out[0] = next_state<uint8_t>(up, row, down, w - 1, 0, after(0, w));
        for (int x = 1; x < w - 1; x++) out[x] = next_state<uint8_t>(up, row, down, x - 1, x, x + 1);
        out[w - 1] = next_state<uint8_t>(up, row, down, before(w - 1, w), w - 1, 0);
    }
}
"""

CUDA = """
extern "C" __global__ void game_of_life(
    const uint8_t *__restrict__ grid, uint8_t *__restrict__ out, int h, int w
) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    const uint8_t *up = grid + before(y, h) * w, *row = grid + y * w, *down = grid + after(y, h) * w;
    out[y * w + x] = next_state<int>(up, row, down, before(x, w), x, after(x, w));
}
"""

ISPC = """
// A macro serves both the uniform edges and the varying middle.
#define UPDATE(BYTE, l, x, r) { \\
    BYTE neighbours = up[l] + up[x] + up[r] + row[l] + row[r] + down[l] + down[x] + down[r]; \\
    to[x] = (BYTE)((neighbours == (BYTE)3) | ((neighbours == (BYTE)2) & (row[x] == (BYTE)1))); \\
}

export void game_of_life(const uniform uint8 grid[], uniform uint8 out[], uniform int h, uniform int w) {
    for (uniform int y = 0; y < h; y++) {
        const uniform uint8 *uniform up = grid + (y == 0 ? h - 1 : y - 1) * w;
        const uniform uint8 *uniform row = grid + y * w;
        const uniform uint8 *uniform down = grid + (y == h - 1 ? 0 : y + 1) * w;
        uniform uint8 *uniform to = out + y * w;
        UPDATE(uniform uint8, w - 1, 0, min(1, w - 1))
        foreach (x = 1 ... w - 1) UPDATE(uint8, x - 1, x, x + 1)
        UPDATE(uniform uint8, max(w - 2, 0), w - 1, 0)
    }
}
"""


def build(h: int, w: int) -> Problem:
    grid = uniform((h, w), seed=1, high=1.5, dtype=np.uint8)  # a third are alive
    y, x = where = np.ix_(sample(h, 2**7), sample(w, 2**9))
    block = sum(grid[(y + dy) % h, (x + dx) % w] for dy in (-1, 0, 1) for dx in (-1, 0, 1))
    expected = (block == 3) | ((block == 4) & (grid[where] == 1))
    return Problem((grid, Output((h, w), np.uint8, where, expected.astype(np.uint8))), (h, w), extents=(h, w))


APPLICATION = Application(
    "game_of_life",
    (Kind.SMALL_INTEGERS, Kind.PERIODIC),
    game_of_life,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (7, 43), "cpu": (3000, 4000), "gpu": (7200, 7680)},
    common=COMMON,
)
