"""Hydrology: a finite-volume step of a flood over dry land, with HLL fluxes. Rows of three, Python floats."""

import math

import numpy as np
from numba.extending import register_jitable

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

GRAVITY, DRAG = 9.81, 0.004
DRY = 0.001  # metres
DT, DX = 0.05, 2.0


@register_jitable
def cell(water, bed, y, x):
    """The depth, the two velocities and the height of the ground."""
    h, hu, hv = water[y, x, 0], water[y, x, 1], water[y, x, 2]
    if h < DRY:
        return h, 0.0, 0.0, bed[y, x]
    return h, hu / h, hv / h, bed[y, x]


@register_jitable
def turned(state):
    h, u, v, z = state
    return h, v, u, z


@register_jitable
def flux(left, right):
    """Of mass, of normal momentum less the pressure on either side, and of tangential momentum."""
    hl, ul, vl, zl = left
    hr, ur, vr, zr = right
    # Hydrostatic reconstruction keeps a lake at rest.
    hl, hr = max(hl - max(zr - zl, 0), 0), max(hr - max(zl - zr, 0), 0)
    if hl + hr == 0:
        return 0.0, 0.0, 0.0, 0.0
    cl, cr = math.sqrt(GRAVITY * hl), math.sqrt(GRAVITY * hr)
    sl, sr = min(ul - cl, ur - cr, 0), max(ul + cl, ur + cr, 0)
    ql, qr = hl * ul, hr * ur
    pl, pr = 0.5 * GRAVITY * hl**2, 0.5 * GRAVITY * hr**2
    mass = (sr * ql - sl * qr + sl * sr * (hr - hl)) / (sr - sl)
    momentum = (sr * (ql * ul + pl) - sl * (qr * ur + pr) + sl * sr * (qr - ql)) / (sr - sl)
    return mass, momentum - pl, momentum - pr, mass * (vl if mass > 0 else vr)


@register_jitable
def advance(water, bed, out, dt, dx, y, x):
    here = cell(water, bed, y, x)
    west, east = flux(cell(water, bed, y, x - 1), here), flux(here, cell(water, bed, y, x + 1))
    south = flux(turned(cell(water, bed, y - 1, x)), turned(here))
    north = flux(turned(here), turned(cell(water, bed, y + 1, x)))
    h = water[y, x, 0] - dt / dx * (east[0] - west[0] + north[0] - south[0])
    hu = water[y, x, 1] - dt / dx * (east[1] - west[2] + north[3] - south[3])
    hv = water[y, x, 2] - dt / dx * (east[3] - west[3] + north[1] - south[2])
    friction = 1 + dt * DRAG * math.sqrt(hu**2 + hv**2) / max(h, DRY) ** 2
    out[y, x, 0], out[y, x, 1], out[y, x, 2] = h, hu / friction, hv / friction


@ka.kernel
def shallow_water(water: ka.Const, bed: ka.Const, out, dt, dx):
    y, x = ka.indices()
    advance(water, bed, out, dt, dx, y, x)


@serial
def loop(water, bed, out, dt, dx):
    for y in range(1, bed.shape[0] - 1):
        for x in range(1, bed.shape[1] - 1):
            advance(water, bed, out, dt, dx, y, x)


# Text for all three twins.
PHYSICS = """
struct Cell { float h, u, v, z; };
struct Flux { float mass, left, right, tangential; };

DEVICE Cell cell(float h, float hu, float hv, float z) {
    float inverse = 1 / MAX(h, DRY);
    inverse = SELECT(h < DRY, 0.0f, inverse);
    Cell c = {h, hu * inverse, hv * inverse, z};
    return c;
}

DEVICE Cell turned(Cell c) {
    Cell t = {c.h, c.v, c.u, c.z};
    return t;
}

DEVICE Flux flux(Cell l, Cell r) {
    float hl = MAX(l.h - MAX(r.z - l.z, 0.0f), 0.0f), hr = MAX(r.h - MAX(l.z - r.z, 0.0f), 0.0f);
    Flux f = {0, 0, 0, 0};
    if (SKIP(hl + hr == 0)) return f;
    float cl = SQRT(GRAVITY * hl), cr = SQRT(GRAVITY * hr);
    float sl = MIN(MIN(l.u - cl, r.u - cr), 0.0f), sr = MAX(MAX(l.u + cl, r.u + cr), 0.0f);
    float ql = hl * l.u, qr = hr * r.u, pl = 0.5f * GRAVITY * hl * hl, pr = 0.5f * GRAVITY * hr * hr;
    float inverse = 1 / MAX(sr - sl, 1e-30f);
    float momentum = (sr * (ql * l.u + pl) - sl * (qr * r.u + pr) + sl * sr * (qr - ql)) * inverse;
    f.mass = (sr * ql - sl * qr + sl * sr * (hr - hl)) * inverse;
    f.left = momentum - pl, f.right = momentum - pr, f.tangential = f.mass * SELECT(f.mass > 0, l.v, r.v);
    return f;
}

DEVICE void advance(float &h, float &hu, float &hv, Flux west, Flux east, Flux south, Flux north,
                    float ratio, float drag) {
    h -= ratio * (east.mass - west.mass + north.mass - south.mass);
    hu -= ratio * (east.left - west.right + north.tangential - south.tangential);
    hv -= ratio * (east.tangential - west.tangential + north.left - south.right);
    float square = MAX(h, DRY) * MAX(h, DRY);
    float kept = square / (square + drag * SQRT(hu * hu + hv * hv));
    hu *= kept, hv *= kept;
}
"""

# The CPU's twins go down a strip of columns, and compute each cell's velocities and each face's flux once.
ROWS = """
#define STRIP 512
#define PITCH (STRIP + 80)
#define CELL(row, x) {row[0][x], row[1][x], row[2][x], row[3][x]}
#define PUT_CELL(row, x, c) row[0][x] = c.h, row[1][x] = c.u, row[2][x] = c.v, row[3][x] = c.z
#define PUT_FLUX(row, x, f) \\
    row[0][x] = f.mass, row[1][x] = f.left, row[2][x] = f.right, row[3][x] = f.tangential
"""

COMMON = """
// The doubles are unused: `ratio` is dt / dx, and `drag` is dt * DRAG.
#define PARAMETERS const float *__restrict__ water, const float *__restrict__ bed, \\
    float *__restrict__ out, double, double, int ny, int nx, float ratio, float drag
#define SELECT(condition, a, b) ((condition) ? (a) : (b))
#define SQRT sqrtf
#define MIN min
#define MAX max
"""

CPP = (
    """
#define SKIP(condition) false
"""
    + PHYSICS
    + ROWS
    + """
extern "C" void shallow_water(PARAMETERS) {
    alignas(64) float cells[2][4][PITCH], vertical[2][4][PITCH], sideways[4][PITCH];
    for (int first = 0; first < nx - 2; first += STRIP)
        for (int y = 0; y < ny; y++) {
            int size = min(STRIP, nx - 2 - first);
            auto above = cells[y & 1], row = cells[~y & 1];
            auto tops = vertical[y & 1], bottoms = vertical[~y & 1];
            const float *from = water + 3L * (y * nx + first), *ground = bed + y * nx + first;
            #pragma GCC ivdep
            for (int x = 0; x < size + 2; x++) {
                Cell c = cell(from[3 * x], from[3 * x + 1], from[3 * x + 2], ground[x]);
                PUT_CELL(above, x, c);
            }
            if (y == 0) continue;
            #pragma GCC ivdep
            for (int x = 0; x < size; x++) {
                Flux f = flux(turned(CELL(row, x + 1)), turned(CELL(above, x + 1)));
                PUT_FLUX(tops, x, f);
            }
            if (y == 1) continue;
            // Were it to see that one cell serves two rounds, g++ would carry it over and not vectorise.
            auto same = row;
            asm("" : "+r"(same));
            #pragma GCC ivdep
            for (int x = 0; x < size + 1; x++) {
                Flux f = flux(CELL(row, x), CELL(same, x + 1));
                PUT_FLUX(sideways, x, f);
            }
            from -= 3 * (nx - 1);
            float *to = out + (from - water);
            #pragma GCC ivdep
            for (int x = 0; x < size; x++) {
                float h = from[3 * x], hu = from[3 * x + 1], hv = from[3 * x + 2];
                advance(h, hu, hv, CELL(sideways, x), CELL(sideways, x + 1), CELL(bottoms, x), CELL(tops, x),
                        ratio, drag);
                to[3 * x] = h, to[3 * x + 1] = hu, to[3 * x + 2] = hv;
            }
        }
}
"""
)

CUDA = (
    """
#define SKIP(condition) (condition)
"""
    + PHYSICS
    + """
#define AT(k) cell(water[3 * (k)], water[3 * (k) + 1], water[3 * (k) + 2], bed[k])

extern "C" __global__ void shallow_water(PARAMETERS) {
    int at = (blockIdx.y * blockDim.y + threadIdx.y + 1) * nx + blockIdx.x * blockDim.x + threadIdx.x + 1;
    water += 3LL * at, out += 3LL * at, bed += at;
    float h = water[0], hu = water[1], hv = water[2];
    Cell here = AT(0), west = AT(-1), east = AT(1), south = turned(AT(-nx)), north = turned(AT(nx));
    advance(h, hu, hv, flux(west, here), flux(here, east), flux(south, turned(here)),
            flux(turned(here), north), ratio, drag);
    out[0] = h, out[1] = hu, out[2] = hv;
}
"""
)

ISPC = (
    """
#define DEVICE static inline
#define SELECT select
#define SKIP all
#define SQRT sqrt
#define MIN min
#define MAX max
"""
    + PHYSICS
    + ROWS
    + """
export void shallow_water(uniform float water[], const uniform float bed[], uniform float out[],
                          uniform double dt, uniform double dx, uniform int ny, uniform int nx,
                          uniform float ratio, uniform float drag) {
    uniform float cells[2][4][PITCH], vertical[2][4][PITCH], sideways[4][PITCH], discharges[2][2][PITCH];
    for (uniform int first = 0; first < nx - 2; first += STRIP)
        for (uniform int y = 0; y < ny; y++) {
            uniform int size = min(STRIP, nx - 2 - first), now = y & 1, before = ~y & 1, at = y * nx + first;
            foreach (x = 0 ... size + 2) {
                float h, hu, hv;
                if (popcnt(lanemask()) == programCount)
                    aos_to_soa3(water + 3 * (at + extract(x, 0)), &h, &hu, &hv);
                else
                    h = water[3 * (at + x)], hu = water[3 * (at + x) + 1], hv = water[3 * (at + x) + 2];
                Cell c = cell(h, hu, hv, bed[at + x]);
                PUT_CELL(cells[now], x, c), discharges[now][0][x] = hu, discharges[now][1][x] = hv;
            }
            if (y == 0) continue;
            foreach (x = 0 ... size) {
                Cell south = CELL(cells[before], x + 1), north = CELL(cells[now], x + 1);
                Flux f = flux(turned(south), turned(north));
                PUT_FLUX(vertical[now], x, f);
            }
            if (y == 1) continue;
            foreach (x = 0 ... size + 1) {
                Cell west = CELL(cells[before], x), east = CELL(cells[before], x + 1);
                Flux f = flux(west, east);
                PUT_FLUX(sideways, x, f);
            }
            uniform float *uniform to = out + 3 * (at - nx + 1);
            foreach (x = 0 ... size) {
                float h = cells[before][0][x + 1];
                float hu = discharges[before][0][x + 1], hv = discharges[before][1][x + 1];
                Flux west = CELL(sideways, x), east = CELL(sideways, x + 1);
                Flux south = CELL(vertical[before], x), north = CELL(vertical[now], x);
                advance(h, hu, hv, west, east, south, north, ratio, drag);
                if (popcnt(lanemask()) == programCount) soa_to_aos3(h, hu, hv, to + 3 * extract(x, 0));
                else to[3 * x] = h, to[3 * x + 1] = hu, to[3 * x + 2] = hv;
            }
        }
}
"""
)


def outflow(inner: np.ndarray, outer: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Through one face of some cells, by HLL's three cases. A column is depth, discharges and ground."""
    sides = np.array([inner, outer])
    depth = np.maximum(sides[:, 0] + sides[:, 3] - sides[:, 3].max(axis=0), 0)[:, None]
    velocity = sides[:, 1:3] / np.where(sides[:, :1] < DRY, np.inf, sides[:, :1])
    speed, wave = (normal @ velocity)[:, None], np.sqrt(GRAVITY * depth)
    states = depth * np.concatenate([np.ones_like(depth), velocity], axis=1)
    pressures = GRAVITY / 2 * depth**2 * np.r_[0, normal][:, None]
    fluxes = speed * states + pressures
    slow, fast = (speed - wave).min(axis=0), (speed + wave).max(axis=0)
    middle = fluxes[1] - fluxes[0] - fast * (states[1] - states[0])
    middle = fluxes[0] - slow * middle / np.maximum(fast - slow, 1e-30)
    total = np.where(slow >= 0, fluxes[0], np.where(fast <= 0, fluxes[1], middle))
    tangent = 1 + int(normal[0] != 0)
    total[tangent] = total[0] * np.where(total[0] > 0, *velocity[:, tangent - 1])
    return total - pressures[0]


def build(h: int, w: int, hill: int) -> Problem:
    shape = h + 2, w + 2  # with a border of ghost cells
    across, along = (np.sin(np.arange(n, dtype=np.float32) / hill) for n in shape)
    bed = np.outer(across, 2 * along) + uniform(shape, seed=1, high=0.1)
    water = uniform((*shape, 3), seed=2, low=-1.5, high=1.5)
    water[..., 0] = np.maximum(0.9 + 0.03 * water[..., 0] - bed, 0)  # a fifth of the land is dry
    water[..., 1:] *= water[..., :1]
    y, x = where = tuple(np.add(np.divmod(sample(h * w, 2**16), w), 1))
    here = np.c_[water[where], bed[where]].T.astype(np.float64)
    new = here[:3].copy()
    for i, j in (1, 0), (-1, 0), (0, 1), (0, -1):
        new -= DT / DX * outflow(here, np.c_[water[y + j, x + i], bed[y + j, x + i]].T, np.array([i, j]))
    new[1:] /= 1 + DT * DRAG * np.hypot(*new[1:]) / np.maximum(new[0], DRY) ** 2
    out = Output(water.shape, np.float32, where, new.T, tolerance=1e-5, untouched=water.size - 3 * h * w)
    extents = *shape, np.float32(DT / DX), np.float32(DT * DRAG)
    return Problem((water, bed, out, DT, DX), (range(1, h + 1), range(1, w + 1)), extents)


APPLICATION = Application(
    "shallow_water",
    (Kind.SHORT_ROWS, Kind.PYTHON_FLOATS),
    shallow_water,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (7, 19, 3), "cpu": (600, 800, 40), "gpu": (4096, 6144, 150)},
    common=COMMON,
    constants={"GRAVITY": f"{GRAVITY}f", "DRY": f"{DRY}f"},
)
