"""Molecular dynamics: pair forces in a periodic box, from ragged lists, rows of three and Python floats."""

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample

SIGMA = 0.95
EPSILON = 1.2
CUTOFF = 2.4
SKIN = 0.3
JITTER = 0.08


@ka.kernel
def lennard_jones(
    positions: ka.Const, starts: ka.Const, neighbours: ka.Const, forces, box, cutoff, sigma, epsilon
):
    i = ka.index()
    fx = fy = fz = 0.0
    for k in range(starts[i], starts[i + 1]):
        j = neighbours[k]
        dx = positions[i, 0] - positions[j, 0]
        dy = positions[i, 1] - positions[j, 1]
        dz = positions[i, 2] - positions[j, 2]
        dx -= box * round(dx / box)
        dy -= box * round(dy / box)
        dz -= box * round(dz / box)
        r2 = dx * dx + dy * dy + dz * dz
        if r2 < cutoff**2:
            s6 = (sigma**2 / r2) ** 3
            f = 24 * epsilon * s6 * (2 * s6 - 1) / r2
            fx += f * dx
            fy += f * dy
            fz += f * dz
    forces[i, 0] = fx
    forces[i, 1] = fy
    forces[i, 2] = fz


@serial
def loop(positions, starts, neighbours, forces, box, cutoff, sigma, epsilon):
    for i in range(len(positions)):
        fx = fy = fz = 0.0
        for k in range(starts[i], starts[i + 1]):
            j = neighbours[k]
            dx = positions[i, 0] - positions[j, 0]
            dy = positions[i, 1] - positions[j, 1]
            dz = positions[i, 2] - positions[j, 2]
            dx -= box * round(dx / box)
            dy -= box * round(dy / box)
            dz -= box * round(dz / box)
            r2 = dx * dx + dy * dy + dz * dz
            if r2 < cutoff**2:
                s6 = (sigma**2 / r2) ** 3
                f = 24 * epsilon * s6 * (2 * s6 - 1) / r2
                fx += f * dx
                fy += f * dy
                fz += f * dz
        forces[i, 0] = fx
        forces[i, 1] = fy
        forces[i, 2] = fz


COMMON = """
// The four doubles are unused: what follows them is the same in float32.
#define PARAMETERS const float *__restrict__ positions, const int *__restrict__ starts, \\
    const int *__restrict__ neighbours, float *__restrict__ forces, double, double, double, double, int n, \\
    float box, float per_box, float cutoff2, float sigma2, float epsilon24

DEVICE float nearest_image(float d, float box, float per_box) { return d - box * rintf(d * per_box); }

DEVICE float force_over_distance(float r2, float sigma2, float epsilon24) {
    float per_r2 = 1.0f / r2, s2 = sigma2 * per_r2, s6 = s2 * s2 * s2;
    return epsilon24 * s6 * (2.0f * s6 - 1.0f) * per_r2;
}
"""

CPP = """
extern "C" void lennard_jones(PARAMETERS) {
    // Packed neighbours and a sum for each lane let the arithmetic vectorise without reassociation.
    const int LANES = 8, BATCH = 128;
    float xs[BATCH + LANES] = {}, ys[BATCH + LANES] = {}, zs[BATCH + LANES] = {};
    for (int i = 0; i < n; i++) {
        float x = positions[3 * i], y = positions[3 * i + 1], z = positions[3 * i + 2];
        float fx[LANES] = {}, fy[LANES] = {}, fz[LANES] = {};
        for (int first = starts[i], end = starts[i + 1]; first < end; first += BATCH) {
            int count = min(BATCH, end - first);
            for (int k = 0; k < count; k++) {
                const float *other = positions + 3 * neighbours[first + k];
                xs[k] = other[0], ys[k] = other[1], zs[k] = other[2];
            }
            for (int k = 0; k < count; k += LANES) {
                #pragma GCC unroll 1
                for (int lane = 0; lane < LANES; lane++) {
                    float dx = nearest_image(x - xs[k + lane], box, per_box);
                    float dy = nearest_image(y - ys[k + lane], box, per_box);
                    float dz = nearest_image(z - zs[k + lane], box, per_box);
                    float r2 = dx * dx + dy * dy + dz * dz;
                    float f = force_over_distance(r2, sigma2, epsilon24);
                    f = (r2 < cutoff2) & (k + lane < count) ? f : 0.0f;
                    fx[lane] += f * dx, fy[lane] += f * dy, fz[lane] += f * dz;
                }
            }
        }
        float sx = 0.0f, sy = 0.0f, sz = 0.0f;
        for (int lane = 0; lane < LANES; lane++) sx += fx[lane], sy += fy[lane], sz += fz[lane];
        forces[3 * i] = sx, forces[3 * i + 1] = sy, forces[3 * i + 2] = sz;
    }
}
"""

CUDA = """
extern "C" __global__ void lennard_jones(PARAMETERS) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float x = positions[3 * i], y = positions[3 * i + 1], z = positions[3 * i + 2];
    float fx = 0.0f, fy = 0.0f, fz = 0.0f;
    for (int k = starts[i], end = starts[i + 1]; k < end; k++) {
        const float *other = positions + 3 * neighbours[k];
        float dx = nearest_image(x - other[0], box, per_box);
        float dy = nearest_image(y - other[1], box, per_box);
        float dz = nearest_image(z - other[2], box, per_box);
        float r2 = dx * dx + dy * dy + dz * dz;
        if (r2 < cutoff2) {
            float f = force_over_distance(r2, sigma2, epsilon24);
            fx += f * dx, fy += f * dy, fz += f * dz;
        }
    }
    forces[3 * i] = fx, forces[3 * i + 1] = fy, forces[3 * i + 2] = fz;
}
"""

ISPC = """
export void lennard_jones(const uniform float positions[], const uniform int starts[],
                          const uniform int neighbours[], uniform float forces[], uniform double box64,
                          uniform double cutoff64, uniform double sigma64, uniform double epsilon64,
                          uniform int n, uniform float box, uniform float per_box, uniform float cutoff2,
                          uniform float sigma2, uniform float epsilon24) {
    for (uniform int i = 0; i < n; i++) {
        uniform float x = positions[3 * i], y = positions[3 * i + 1], z = positions[3 * i + 2];
        float fx = 0.0f, fy = 0.0f, fz = 0.0f;
        foreach (k = starts[i] ... starts[i + 1]) {
            int j = 3 * neighbours[k];
            float dx = x - positions[j], dy = y - positions[j + 1], dz = z - positions[j + 2];
            dx -= box * round(dx * per_box);
            dy -= box * round(dy * per_box);
            dz -= box * round(dz * per_box);
            float r2 = dx * dx + dy * dy + dz * dz;
            float per_r2 = 1.0f / r2;
            float s2 = sigma2 * per_r2;
            float s6 = s2 * s2 * s2;
            float f = select(r2 < cutoff2, epsilon24 * s6 * (2.0f * s6 - 1.0f) * per_r2, 0.0f);
            fx += f * dx;
            fy += f * dy;
            fz += f * dz;
        }
        forces[3 * i] = reduce_add(fx);
        forces[3 * i + 1] = reduce_add(fy);
        forces[3 * i + 2] = reduce_add(fz);
    }
}
"""


def separations(positions: np.ndarray, i: np.ndarray, j: np.ndarray, box: float) -> np.ndarray:
    d = positions[i] - positions[j]
    return d - box * np.rint(d / box)


def liquid(atoms: int, side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Atoms near some sites of a cubic lattice, and the pairs within cutoff and skin, by their first atom."""
    rng = np.random.default_rng(1)
    shape = (side,) * 3
    sites = np.array(np.unravel_index(np.sort(rng.choice(side**3, atoms, replace=False)), shape))
    positions = (sites.T + 0.5 + rng.uniform(-JITTER, JITTER, (atoms, 3))).astype(np.float32, order="C")
    occupant = np.full(shape, -1)
    occupant[tuple(sites)] = np.arange(atoms)
    steps = np.mgrid[-2:3, -2:3, -2:3].reshape(3, -1)
    steps = steps[:, steps.any(axis=0)]
    near = occupant.take(np.ravel_multi_index(tuple(sites[:, :, None] + steps[:, None]), shape, mode="wrap"))
    i, j = np.nonzero(near >= 0)[0], near[near >= 0]
    listed = (separations(positions, i, j, side) ** 2).sum(axis=1) < (CUTOFF + SKIN) ** 2
    return positions, i[listed], j[listed]


def build(atoms: int, side: int, replicas: int) -> Problem:
    positions, i, j = liquid(atoms, side)
    n, box = atoms * replicas, float(side)
    starts = np.r_[0, np.tile(np.bincount(i, minlength=atoms), replicas).cumsum()].astype(np.int32)
    neighbours = (np.arange(0, n, atoms, dtype=np.int32)[:, None] + j.astype(np.int32)).ravel()
    d = separations(positions.astype(np.float64), i, j, box)
    r = np.linalg.norm(d, axis=1)
    f = 24 * EPSILON * (2 * (SIGMA / r) ** 12 - (SIGMA / r) ** 6) / r**2 * (r < CUTOFF)
    expected = np.stack([np.bincount(i, f * along, atoms) for along in d.T], axis=1)
    where = sample(n, 2**14)
    # Rounding may put a pair on the other side of the cutoff.
    forces = Output((n, 3), np.float32, where, expected[where % atoms], tolerance=1e-4, outliers=1e-3)
    args = np.tile(positions, (replicas, 1)), starts, neighbours, forces, box, CUTOFF, SIGMA, EPSILON
    return Problem(args, (n,), (n, *np.float32([box, 1 / box, CUTOFF**2, SIGMA**2, 24 * EPSILON])))


APPLICATION = Application(
    "lennard_jones",
    (Kind.DATA_DEPENDENT, Kind.SHORT_ROWS, Kind.PYTHON_FLOATS),
    lennard_jones,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (77, 6, 1), "cpu": (2**13, 22, 2), "gpu": (2**13, 22, 64)},
    common=COMMON,
)
