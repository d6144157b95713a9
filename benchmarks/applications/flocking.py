"""Animal behaviour: Reynolds's boids steer by their neighbours. Ragged loops over a periodic cell list."""

import math

import numpy as np
from numba.extending import register_jitable

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample

# A cell is as wide as a bird can see.
SIGHT, PERSONAL_SPACE = 40.0, 8.0
COHESION, ALIGNMENT, SEPARATION = 0.005, 0.05, 0.05
SLOWEST, FASTEST = 3.0, 6.0


@register_jitable
def steer(positions, velocities, starts, side, i):
    """The birds are sorted by cell."""
    x, y = positions[i]
    vx, vy = velocities[i]
    box = side * SIGHT
    column, row = int(x / SIGHT), int(y / SIGHT)
    centre_x = centre_y = heading_x = heading_y = away_x = away_y = 0.0
    seen = 0
    for a in range(row - 1, row + 2):
        for b in range(column - 1, column + 2):
            cell = a % side * side + b % side
            for j in range(starts[cell], starts[cell + 1]):
                dx, dy = positions[j, 0] - x, positions[j, 1] - y
                dx -= box * round(dx / box)
                dy -= box * round(dy / box)
                r2 = dx * dx + dy * dy
                if r2 < PERSONAL_SPACE**2:
                    away_x -= dx
                    away_y -= dy
                elif r2 < SIGHT**2:
                    centre_x += dx
                    centre_y += dy
                    heading_x += velocities[j, 0]
                    heading_y += velocities[j, 1]
                    seen += 1
    if seen > 0:
        vx += COHESION * centre_x / seen + ALIGNMENT * (heading_x / seen - vx)
        vy += COHESION * centre_y / seen + ALIGNMENT * (heading_y / seen - vy)
    vx += SEPARATION * away_x
    vy += SEPARATION * away_y
    speed = math.sqrt(vx * vx + vy * vy)
    scale = min(max(speed, SLOWEST), FASTEST) / speed
    return vx * scale, vy * scale


@ka.kernel
def flocking(positions: ka.Const, velocities: ka.Const, starts: ka.Const, steered, side):
    i = ka.index()
    steered[i, 0], steered[i, 1] = steer(positions, velocities, starts, side, i)


@serial
def loop(positions, velocities, starts, steered, side):
    for i in range(len(positions)):
        steered[i, 0], steered[i, 1] = steer(positions, velocities, starts, side, i)


# Text for all three twins, in which a `Real` holds one bird or a vector of birds.
STEER = """
struct Sums { Real centre_x, centre_y, heading_x, heading_y, away_x, away_y, seen; };

DEVICE void look(Sums &s, Real x, Real y, UNIFORM int first, UNIFORM int end, Pairs positions,
                 Pairs velocities) {
    for (UNIFORM int j = first; j < end; j++) {
        UNIFORM Pair p = positions[j], v = velocities[j];
        Real dx = p.x - x, dy = p.y - y;
        Real r2 = dx * dx + dy * dy;
        Real near = FLAG(r2 < PERSONAL_SPACE * PERSONAL_SPACE);
        Real seen = FLAG(r2 < SIGHT * SIGHT) - near;
        s.away_x -= near * dx, s.away_y -= near * dy, s.centre_x += seen * dx, s.centre_y += seen * dy;
        s.heading_x += seen * v.x, s.heading_y += seen * v.y, s.seen += seen;
    }
}

// Three cells of a row are one run of birds. Across the box's edge the bird moves, not each neighbour.
DEVICE void steer(Real x, Real y, Real &vx, Real &vy, UNIFORM int row, UNIFORM int column, UNIFORM int side,
                  Pairs positions, Pairs velocities, Starts starts) {
    Real zero = ZERO;
    Sums s = {zero, zero, zero, zero, zero, zero, zero};
    UNIFORM float box = side * SIGHT;
    for (UNIFORM int a = row - 1; a <= row + 1; a++) {
        UNIFORM int turns = a < 0 ? 1 : a == side ? -1 : 0;
        Starts cells = starts + (a + turns * side) * side;
        Real image = y + turns * box;
        look(s, x, image, cells[max(column - 1, 0)], cells[min(column + 2, side)], positions, velocities);
        if (column == 0) look(s, x + box, image, cells[side - 1], cells[side], positions, velocities);
        if (column == side - 1) look(s, x - box, image, cells[0], cells[1], positions, velocities);
    }
    Real share = 1.0f / max(s.seen, zero + 1.0f), kept = 1.0f - ALIGNMENT * FLAG(s.seen > 0.0f);
    vx = kept * vx + share * (COHESION * s.centre_x + ALIGNMENT * s.heading_x) + SEPARATION * s.away_x;
    vy = kept * vy + share * (COHESION * s.centre_y + ALIGNMENT * s.heading_y) + SEPARATION * s.away_y;
    Real speed = root(vx * vx + vy * vy);
    Real scale = min(max(speed, zero + SLOWEST), zero + FASTEST) / speed;
    vx *= scale, vy *= scale;
}
"""

COMMON = """
struct alignas(8) Pair { float x, y; };
typedef const Pair *__restrict__ Pairs;
typedef const int *__restrict__ Starts;
#define PARAMETERS Pairs positions, Pairs velocities, Starts starts, Pair *__restrict__ steered, int side
#define UNIFORM
#define ZERO Real{}
#define FLAG(test) ((test) ? ZERO + 1.0f : ZERO)
"""

CPP = (
    """
const int LANES = 8;
typedef float Real __attribute__((vector_size(4 * LANES)));

DEVICE Real root(Real v) {
    Real roots;
    for (int l = 0; l < LANES; l++) roots[l] = sqrtf(v[l]);
    return roots;
}
"""
    + STEER
    + """
// The lanes are birds of one cell, which share their candidates. Spare lanes repeat the last bird.
extern "C" void flocking(PARAMETERS) {
    for (int row = 0, cell = 0; row < side; row++)
        for (int column = 0; column < side; column++, cell++)
            for (int first = starts[cell], end = starts[cell + 1]; first < end; first += LANES) {
                Real x, y, vx, vy;
                for (int l = 0; l < LANES; l++) {
                    int i = min(first + l, end - 1);
                    x[l] = positions[i].x, y[l] = positions[i].y;
                    vx[l] = velocities[i].x, vy[l] = velocities[i].y;
                }
                steer(x, y, vx, vy, row, column, side, positions, velocities, starts);
                for (int l = 0; l < LANES; l++) steered[min(first + l, end - 1)] = {vx[l], vy[l]};
            }
}
"""
)

CUDA = (
    """
typedef float Real;
#define root sqrtf
"""
    + STEER
    + """
extern "C" __global__ void flocking(PARAMETERS) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    Pair p = positions[i], v = velocities[i];
    int row = min((int)(p.y * (1 / SIGHT)), side - 1), column = min((int)(p.x * (1 / SIGHT)), side - 1);
    steer(p.x, p.y, v.x, v.y, row, column, side, positions, velocities, starts);
    steered[i] = v;
}
"""
)

ISPC = (
    """
struct Pair { float x, y; };
typedef float Real;
typedef const uniform Pair *uniform Pairs;
typedef const uniform int *uniform Starts;
#define UNIFORM uniform
#define ZERO 0.0f
#define FLAG(test) select(test, 1.0f, 0.0f)
#define DEVICE static inline
#define root sqrt
"""
    + STEER
    + """
// The lanes are birds of one cell, which share their candidates. Spare lanes repeat the last bird.
export void flocking(Pairs positions, Pairs velocities, Starts starts, uniform Pair steered[],
                     uniform int side) {
    for (uniform int row = 0, cell = 0; row < side; row++)
        for (uniform int column = 0; column < side; column++, cell++)
            for (uniform int first = starts[cell]; first < starts[cell + 1]; first += programCount) {
                int i = min(first + programIndex, starts[cell + 1] - 1);
                float x = positions[i].x, y = positions[i].y, vx = velocities[i].x, vy = velocities[i].y;
                steer(x, y, vx, vy, row, column, side, positions, velocities, starts);
                steered[i].x = vx, steered[i].y = vy;
            }
}
"""
)


def build(birds: int, side: int) -> Problem:
    # Some cells are crowded and some empty.
    rng, box = np.random.default_rng(1), side * SIGHT
    density = rng.gamma(4, size=side**2)
    counts = rng.multinomial(birds, density / density.sum())
    starts = np.r_[0, counts.cumsum()].astype(np.int32)
    row, column = np.divmod(np.repeat(np.arange(side**2), counts), side)
    positions = (SIGHT * (np.c_[column, row] + rng.uniform(0.001, 0.999, (birds, 2)))).astype(np.float32)
    velocities = rng.normal(1, 3, (birds, 2)).astype(np.float32)

    # Vectors are complex numbers here, and each bird has nine cells of candidates, padded to the fullest.
    i, slots = sample(birds, 2**12), np.arange(counts.max())
    down, across = np.mgrid[-1:2, -1:2].reshape(2, 9)
    cells = ((row[i, None] + down) % side * side + (column[i, None] + across) % side)[..., None]
    j = np.where(slots < counts[cells], starts[cells] + slots, i[:, None, None]).reshape(i.size, -1)
    d = ((positions[j].astype(np.float64) - positions[i, None] + box / 2) % box - box / 2) @ [1, 1j]
    own, others = velocities[i] @ [1, 1j], velocities[j] @ [1, 1j]
    near = abs(d) < PERSONAL_SPACE
    seen = ~near & (abs(d) < SIGHT)
    pull = (seen * (COHESION * d + ALIGNMENT * (others - own[:, None]))).sum(axis=1)
    v = own + pull / np.maximum(seen.sum(axis=1), 1) - SEPARATION * (near * d).sum(axis=1)
    v *= abs(v).clip(SLOWEST, FASTEST) / abs(v)
    # Rounding may put a neighbour on the other side of a radius.
    steered = Output((birds, 2), np.float32, i, np.c_[v.real, v.imag], tolerance=1e-4, outliers=2e-3)
    return Problem((positions, velocities, starts, steered, side), (birds,))


APPLICATION = Application(
    "flocking",
    (Kind.DATA_DEPENDENT, Kind.PERIODIC, Kind.SHORT_ROWS, Kind.PYTHON_FLOATS),
    flocking,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (101, 5), "cpu": (60_000, 100), "gpu": (2**22, 836)},
    common=COMMON,
    constants={
        "SIGHT": f"{SIGHT}f",
        "PERSONAL_SPACE": f"{PERSONAL_SPACE}f",
        "COHESION": f"{COHESION}f",
        "ALIGNMENT": f"{ALIGNMENT}f",
        "SEPARATION": f"{SEPARATION}f",
        "SLOWEST": f"{SLOWEST}f",
        "FASTEST": f"{FASTEST}f",
    },
)
