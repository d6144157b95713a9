"""Aerodynamics: Euler's fluxes through the edges of an unstructured mesh. Scatter-add to rows of four."""

import numpy as np
from numba import float32, float64, get_num_threads, prange, uint32
from numba.extending import register_jitable

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import parallel, serial
from benchmarks.problem import Output, Problem, sample, uniform

GAMMA, SMOOTHING = 1.4, 0.05


@register_jitable
def euler_flux(state, dx, dy):
    density, mx, my, energy = state
    pressure = (GAMMA - 1) * (energy - 0.5 * (mx * mx + my * my) / density)
    volume = (mx * dy - my * dx) / density
    return (
        volume * density,
        volume * mx + pressure * dy,
        volume * my - pressure * dx,
        volume * (energy + pressure),
    )


@ka.kernel
def airfoil_fluxes(ends: ka.Const, sides: ka.Const, nodes: ka.Const, q: ka.Const, radii: ka.Const, residuals):
    edge = ka.index()
    a, b = ends[edge]
    left, right = sides[edge]
    dx, dy = nodes[a, 0] - nodes[b, 0], nodes[a, 1] - nodes[b, 1]
    f, g = euler_flux(q[left], dx, dy), euler_flux(q[right], dx, dy)
    viscosity = 0.5 * SMOOTHING * (radii[left] + radii[right])
    for k in range(4):
        flux = 0.5 * (f[k] + g[k]) + viscosity * (q[left, k] - q[right, k])
        ka.atomic.add(residuals, (left, k), flux)
        ka.atomic.sub(residuals, (right, k), flux)


@serial
def loop(ends, sides, nodes, q, radii, residuals):
    for edge in range(len(ends)):
        a, b = ends[edge]
        left, right = sides[edge]
        dx, dy = nodes[a, 0] - nodes[b, 0], nodes[a, 1] - nodes[b, 1]
        # Numba indexes only a tuple of one type.
        f, g = euler_flux(q[left], float64(dx), dy), euler_flux(q[right], float64(dx), dy)
        viscosity = 0.5 * SMOOTHING * (radii[left] + radii[right])
        for k in range(4):
            flux = 0.5 * (f[k] + g[k]) + viscosity * (q[left, k] - q[right, k])
            residuals[left, k] += flux
            residuals[right, k] -= flux


@register_jitable
def one_side(q, cell, dx, dy, viscosity):
    """A cell's share of an edge's flux, all in float32."""
    density, mx, my, energy = q[cell, 0], q[cell, 1], q[cell, 2], q[cell, 3]
    inverse = float32(1) / density
    pressure = float32(GAMMA - 1) * (energy - float32(0.5) * (mx * mx + my * my) * inverse)
    volume = (mx * dy - my * dx) * inverse
    rate = volume + viscosity
    return (
        rate * density,
        rate * mx + pressure * dy,
        rate * my - pressure * dx,
        rate * energy + volume * pressure,
    )


@serial
def accumulate(ends, sides, nodes, q, radii, residuals):
    """Unsigned indices spare a test."""
    for edge in range(len(ends)):
        a, b = uint32(ends[edge, 0]), uint32(ends[edge, 1])
        left, right = uint32(sides[edge, 0]), uint32(sides[edge, 1])
        dx, dy = float32(0.5) * (nodes[a, 0] - nodes[b, 0]), float32(0.5) * (nodes[a, 1] - nodes[b, 1])
        viscosity = float32(0.5 * SMOOTHING) * (radii[left] + radii[right])
        f, g = one_side(q, left, dx, dy, viscosity), one_side(q, right, dx, dy, -viscosity)
        for k in range(4):
            residuals[left, k] += f[k] + g[k]
        for k in range(4):
            residuals[right, k] -= f[k] + g[k]


@serial
def clear_span(cells, copy):
    low, high = len(copy), -1
    for k in range(cells.size):
        low, high = min(low, cells[k]), max(high, cells[k])
    copy.reshape(-1)[4 * low : 4 * high + 4] = 0
    return low, high + 1


@parallel
def parallel_loop(ends, sides, nodes, q, radii, residuals):
    # A thread's edges touch only a span of the cells, so the rest of its copy is never used.
    threads, cells = get_num_threads(), len(q)
    copies, spans = np.empty((threads, cells, 4), np.float32), np.empty((threads, 2), np.int64)
    for thread in prange(threads):
        part = slice(len(ends) * thread // threads, len(ends) * (thread + 1) // threads)
        spans[thread, 0], spans[thread, 1] = clear_span(sides[part].reshape(-1), copies[thread])
        accumulate(ends[part], sides[part], nodes, q, radii, copies[thread])
    for share in prange(threads):
        for thread in range(threads):
            low = max(spans[thread, 0], cells * share // threads)
            high = min(spans[thread, 1], cells * (share + 1) // threads)
            to, source = residuals[low:high].reshape(-1), copies[thread, low:high].reshape(-1)
            for k in range(to.size):
                to[k] += source[k]


# Text for all three twins. A `Real` holds one edge or a vector of them.
FLUX = """
DEVICE void edge_flux(const Real l[], const Real r[], Real dx, Real dy, Real radii, Real flux[]) {
    dx *= 0.5f, dy *= 0.5f;
    Real per_l = 1.0f / l[0], per_r = 1.0f / r[0], viscosity = 0.5f * SMOOTHING * radii;
    Real pl = (GAMMA - 1) * (l[3] - 0.5f * per_l * (l[1] * l[1] + l[2] * l[2]));
    Real pr = (GAMMA - 1) * (r[3] - 0.5f * per_r * (r[1] * r[1] + r[2] * r[2]));
    Real vl = per_l * (l[1] * dy - l[2] * dx), vr = per_r * (r[1] * dy - r[2] * dx);
    Real a = vl + viscosity, b = vr - viscosity;
    flux[0] = a * l[0] + b * r[0];
    flux[1] = a * l[1] + b * r[1] + (pl + pr) * dy;
    flux[2] = a * l[2] + b * r[2] - (pl + pr) * dx;
    flux[3] = a * l[3] + b * r[3] + vl * pl + vr * pr;
}
"""

COMMON = """
#define PARAMETERS const int *__restrict__ ends, const int *__restrict__ sides, \\
    const float *__restrict__ nodes, const float *__restrict__ q, const float *__restrict__ radii, \\
    float *__restrict__ residuals, int n
"""

CPP = (
    """
typedef float Real __attribute__((vector_size(32)));
typedef float Four __attribute__((vector_size(16), aligned(4), may_alias));
typedef double Pairs __attribute__((vector_size(32)));
typedef double Pair __attribute__((aligned(4), may_alias));
#define SHUFFLE __builtin_shufflevector
#define EACH(k, n) _Pragma("GCC unroll 8") for (int k = 0; k < n; k++)
"""
    + FLUX
    + """
// Each half of the vectors is a 4x4 matrix.
DEVICE void transpose(Real v[]) {
    Real a = SHUFFLE(v[0], v[1], 0, 8, 1, 9, 4, 12, 5, 13);
    Real b = SHUFFLE(v[0], v[1], 2, 10, 3, 11, 6, 14, 7, 15);
    Real c = SHUFFLE(v[2], v[3], 0, 8, 1, 9, 4, 12, 5, 13);
    Real d = SHUFFLE(v[2], v[3], 2, 10, 3, 11, 6, 14, 7, 15);
    v[0] = SHUFFLE(a, c, 0, 1, 8, 9, 4, 5, 12, 13), v[1] = SHUFFLE(a, c, 2, 3, 10, 11, 6, 7, 14, 15);
    v[2] = SHUFFLE(b, d, 0, 1, 8, 9, 4, 5, 12, 13), v[3] = SHUFFLE(b, d, 2, 3, 10, 11, 6, 7, 14, 15);
}

DEVICE Real load_side(const int *cells, const float *q, const float *radii, Real state[]) {
    const Four *rows = (const Four *)q;
    EACH(k, 4) state[k] = SHUFFLE(rows[cells[2 * k]], rows[cells[2 * k + 8]], 0, 1, 2, 3, 4, 5, 6, 7);
    transpose(state);
    auto at = [&](int k) { return radii[cells[2 * k]]; };
    return Real{at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)};
}

DEVICE Real load_points(const int *ends, const float *nodes) {
    const Pair *points = (const Pair *)nodes;
    return (Real)Pairs{points[ends[0]], points[ends[2]], points[ends[8]], points[ends[10]]};
}

// The lanes are eight edges, of which the first `n` count.
DEVICE void eight_edges(PARAMETERS) {
    Real l[4], r[4], flux[4];
    Real a = load_points(ends, nodes) - load_points(ends + 1, nodes);
    Real b = load_points(ends + 4, nodes) - load_points(ends + 5, nodes);
    Real dx = SHUFFLE(a, b, 0, 2, 8, 10, 4, 6, 12, 14), dy = SHUFFLE(a, b, 1, 3, 9, 11, 5, 7, 13, 15);
    Real sum = load_side(sides, q, radii, l) + load_side(sides + 1, q, radii, r);
    edge_flux(l, r, dx, dy, sum, flux);
    transpose(flux);
    EACH(k, 8) if (k < n) {
        Real both = flux[k % 4];
        Four row = k < 4 ? SHUFFLE(both, both, 0, 1, 2, 3) : SHUFFLE(both, both, 4, 5, 6, 7);
        ((Four *)residuals)[sides[2 * k]] += row, ((Four *)residuals)[sides[2 * k + 1]] -= row;
    }
}

extern "C" void airfoil_fluxes(PARAMETERS) {
    for (; n >= 8; n -= 8, ends += 16, sides += 16) eight_edges(ends, sides, nodes, q, radii, residuals, 8);
    int last_ends[16] = {}, last_sides[16] = {};
    memcpy(last_ends, ends, 8 * n), memcpy(last_sides, sides, 8 * n);
    eight_edges(last_ends, last_sides, nodes, q, radii, residuals, n);
}
"""
)

CUDA = (
    """
typedef float Real;
"""
    + FLUX
    + """
DEVICE void add_row(float *row, const float flux[], float sign) {
#if __CUDA_ARCH__ >= 900
    atomicAdd((float4 *)row, make_float4(sign * flux[0], sign * flux[1], sign * flux[2], sign * flux[3]));
#else
    for (int k = 0; k < 4; k++) atomicAdd(row + k, sign * flux[k]);
#endif
}

extern "C" __global__ void airfoil_fluxes(PARAMETERS) {
    int edge = blockIdx.x * blockDim.x + threadIdx.x;
    int2 end = ((const int2 *)ends)[edge], side = ((const int2 *)sides)[edge];
    float2 a = ((const float2 *)nodes)[end.x], b = ((const float2 *)nodes)[end.y];
    float4 left = ((const float4 *)q)[side.x], right = ((const float4 *)q)[side.y];
    float l[] = {left.x, left.y, left.z, left.w}, r[] = {right.x, right.y, right.z, right.w}, flux[4];
    edge_flux(l, r, a.x - b.x, a.y - b.y, radii[side.x] + radii[side.y], flux);
    add_row(residuals + 4 * side.x, flux, 1.0f);
    add_row(residuals + 4 * side.y, flux, -1.0f);
}
"""
)

ISPC = (
    """
typedef varying float Real;
typedef float<4> Four;
#define DEVICE static inline
"""
    + FLUX
    + """
static const uniform int BATCH = 64;

// Whole rows are copied and then transposed, which costs less than a gather for each field.
export void airfoil_fluxes(const uniform int ends[], const uniform int sides[], uniform float nodes[],
                           uniform float q[], const uniform float radii[], uniform float residuals[],
                           uniform int n) {
    uniform float lefts[4 * BATCH], rights[4 * BATCH], points[4 * BATCH], sums[BATCH], fluxes[4 * BATCH];
    for (uniform int first = 0; first < n; first += BATCH, ends += 2 * BATCH, sides += 2 * BATCH) {
        uniform int size = min(BATCH, n - first);
        for (uniform int64 e = 0; e < size; e++) {
            uniform int64 left = sides[2 * e], right = sides[2 * e + 1], a = ends[2 * e], b = ends[2 * e + 1];
            memcpy(&lefts[4 * e], q + 4 * left, 16);
            memcpy(&rights[4 * e], q + 4 * right, 16);
            memcpy(&points[4 * e], nodes + 2 * a, 8);
            memcpy(&points[4 * e + 2], nodes + 2 * b, 8);
            sums[e] = radii[left] + radii[right];
        }
        for (uniform int e = 0; e < size; e += programCount) {
            float l[4], r[4], flux[4], ax, ay, bx, by;
            aos_to_soa4(lefts + 4 * e, &l[0], &l[1], &l[2], &l[3]);
            aos_to_soa4(rights + 4 * e, &r[0], &r[1], &r[2], &r[3]);
            aos_to_soa4(points + 4 * e, &ax, &ay, &bx, &by);
            edge_flux(l, r, ax - bx, ay - by, sums[e + programIndex], flux);
            soa_to_aos4(flux[0], flux[1], flux[2], flux[3], fluxes + 4 * e);
        }
        for (uniform int64 e = 0; e < size; e++) {
            uniform int64 left = sides[2 * e], right = sides[2 * e + 1];
            uniform Four flux, row;
            memcpy(&flux, &fluxes[4 * e], 16);
            memcpy(&row, residuals + 4 * left, 16);
            row += flux;
            memcpy(residuals + 4 * left, &row, 16);
            memcpy(&row, residuals + 4 * right, 16);
            row -= flux;
            memcpy(residuals + 4 * right, &row, 16);
        }
    }
}
"""
)


def build(rings: int, around: int) -> Problem:
    # Rings of quadrilaterals about Joukowski's airfoil. Their numbers are local but irregular, as after
    # a mesher's reordering.
    rng, cells = np.random.default_rng(1), rings * around
    node_order, cell_order = (np.argsort(np.arange(around) + 32 * rng.random(around)) for _ in range(2))
    circle = np.exp(2j * np.pi * np.argsort(node_order) / around).astype(np.complex64)
    z = np.geomspace(1.12, 4, rings + 1, dtype=np.float32)[:, None] * circle + np.complex64(-0.1 + 0.1j)
    nodes = (z + 1 / z).view(np.float32).reshape(-1, 2)
    starts = around * np.arange(rings + 1, dtype=np.int32)[:, None]
    node, cell = starts + node_order.astype(np.int32), starts[:-1] + cell_order.astype(np.int32)
    ends, sides = np.empty((2, 2 * rings - 1, around, 2), np.int32)
    ends[::2, :, 0], ends[::2, :, 1] = node[1:], node[:-1]
    sides[::2, :, 0], sides[::2, :, 1] = np.roll(cell, 1, axis=1), cell
    ends[1::2, :, 0], ends[1::2, :, 1] = node[1:-1], np.roll(node[1:-1], -1, axis=1)
    sides[1::2, :, 0], sides[1::2, :, 1] = cell[:-1], cell[1:]
    ends, sides = ends.reshape(-1, 2), sides.reshape(-1, 2)
    q = uniform((cells, 4), seed=2, low=0.8, high=1.2) * np.array([1, 0.47, 0.05, 2.6], np.float32)
    radii = uniform(cells, seed=3, low=20 / around, high=40 / around)  # spectral radii, which scale smoothing
    # The flux as a tensor in primitive variables, for the edges of the checked cells.
    where = sample(cells, 2**14)
    near = np.isin(sides, where, kind="table").any(axis=1)
    pairs, points = sides[near], nodes[ends[near]].astype(np.float64)
    states, normals = q[pairs].astype(np.float64), (points[:, 0] - points[:, 1]) @ [[0, -1], [1, 0]]
    velocity = states[..., 1:3] / states[..., :1]
    pressure = (GAMMA - 1) * (states[..., 3] - states[..., 0] * (velocity**2).sum(axis=-1) / 2)
    tensor = states[..., None] * velocity[:, :, None]
    tensor[:, :, 1:3] += pressure[..., None, None] * np.eye(2)
    tensor[:, :, 3] += pressure[..., None] * velocity
    flux = np.einsum("eskd,ed->ek", tensor, normals) / 2
    flux += SMOOTHING * radii[pairs].mean(axis=1, keepdims=True) * (states[:, 0] - states[:, 1])
    expected = np.zeros((cells, 4))
    np.add.at(expected, pairs, flux[:, None] * [[1], [-1]])
    residuals = Output((cells, 4), np.float32, where, expected[where], tolerance=2e-5, accumulates=True)
    return Problem((ends, sides, nodes, q, radii, residuals), (len(ends),), (len(ends),))


APPLICATION = Application(
    "airfoil_fluxes",
    (Kind.SCATTER, Kind.SHORT_ROWS, Kind.PYTHON_FLOATS),
    airfoil_fluxes,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (5, 19), "cpu": (300, 900), "gpu": (2500, 4096)},
    common=COMMON,
    constants={"GAMMA": f"{GAMMA}f", "SMOOTHING": f"{SMOOTHING}f"},
    prange=parallel_loop,
)
