"""Geography: the exact test of a spatial join, by counting crossings. Ragged loops and rows of two."""

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

RADIUS = 0.01


@ka.kernel
def point_in_polygon(points: ka.Const, candidates: ka.Const, starts: ka.Const, vertices: ka.Const, out):
    i = ka.index()
    x, y = points[i, 0], points[i, 1]
    polygon = candidates[i]
    inside = False
    # A ring's last vertex repeats its first.
    for k in range(starts[polygon], starts[polygon + 1] - 1):
        x0, y0 = vertices[k, 0], vertices[k, 1]
        x1, y1 = vertices[k + 1, 0], vertices[k + 1, 1]
        if (y0 > y) != (y1 > y) and x < x0 + (x1 - x0) * (y - y0) / (y1 - y0):
            inside = not inside
    out[i] = inside


@serial
def loop(points, candidates, starts, vertices, out):
    for i in range(out.size):
        x, y = points[i, 0], points[i, 1]
        polygon = candidates[i]
        inside = False
        for k in range(starts[polygon], starts[polygon + 1] - 1):
            x0, y0 = vertices[k, 0], vertices[k, 1]
            x1, y1 = vertices[k + 1, 0], vertices[k + 1, 1]
            if (y0 > y) != (y1 > y) and x < x0 + (x1 - x0) * (y - y0) / (y1 - y0):
                inside = not inside
        out[i] = inside


COMMON = """
// Multiplying through by y1 - y0 spares the division and the branch.
DEVICE bool crosses(double x, double y, double x0, double y0, double x1, double y1) {
    bool left = (x - x0) * (y1 - y0) < (x1 - x0) * (y - y0);
    return ((y0 > y) != (y1 > y)) & (left == (y1 > y));
}
"""

CPP = """
extern "C" void point_in_polygon(const double *__restrict__ points, const int *__restrict__ candidates,
                                 const int *__restrict__ starts, const double *__restrict__ vertices,
                                 uint8_t *__restrict__ out, int n) {
    // Whole batches of edges leave no remainder loop. Only the last rings lack the room for them.
    const int BATCH = 8;
    int highest = 0;
    for (int i = 0; i < n; i++) highest = max(highest, candidates[i]);
    int readable = starts[highest + 1];
    for (int i = 0; i < n; i++) {
        double x = points[2 * i], y = points[2 * i + 1];
        int64_t k = starts[candidates[i]], last = starts[candidates[i] + 1] - 1;
        int64_t crossings = 0, sums[BATCH] = {};
        for (int64_t end = min<int64_t>(last, readable - BATCH); k < end; k += BATCH) {
            #pragma GCC unroll 1
            for (int64_t lane = 0; lane < BATCH; lane++) {
                const double *v = vertices + 2 * (k + lane);
                sums[lane] += crosses(x, y, v[0], v[1], v[2], v[3]) & (k + lane < last);
            }
        }
        for (; k < last; k++) {
            const double *v = vertices + 2 * k;
            crossings += crosses(x, y, v[0], v[1], v[2], v[3]);
        }
        for (int lane = 0; lane < BATCH; lane++) crossings += sums[lane];
        out[i] = crossings & 1;
    }
}
"""

CUDA = """
extern "C" __global__ void point_in_polygon(
    const double2 *__restrict__ points, const int *__restrict__ candidates, const int *__restrict__ starts,
    const double2 *__restrict__ vertices, uint8_t *__restrict__ out, int n
) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int polygon = candidates[i], first = starts[polygon], end = starts[polygon + 1];
    double2 point = points[i], from = vertices[first];
    bool inside = false;
    for (int k = first + 1; k < end; k++) {
        double2 to = vertices[k];
        inside ^= crosses(point.x, point.y, from.x, from.y, to.x, to.y);
        from = to;
    }
    out[i] = inside;
}
"""

ISPC = """
export void point_in_polygon(const uniform double points[], const uniform int candidates[],
                             const uniform int starts[], const uniform double vertices[], uniform uint8 out[],
                             uniform int n) {
    for (uniform int i = 0; i < n; i++) {
        uniform double x = points[2 * i], y = points[2 * i + 1];
        uniform int first = starts[candidates[i]], last = starts[candidates[i] + 1] - 1;
        uniform int crossings = 0;
        // The gang walks along coordinates and only even lanes count, which is cheaper than gathers.
        foreach (k = 2 * first ... 2 * last - 1) {
            double x0 = vertices[k], y0 = vertices[k + 1], x1 = vertices[k + 2], y1 = vertices[k + 3];
            bool left = (x - x0) * (y1 - y0) < (x1 - x0) * (y - y0);
            crossings += popcnt(((programIndex & 1) == 0) & ((y0 > y) ^ (y1 > y)) & !(left ^ (y1 > y)));
        }
        out[i] = crossings & 1;
    }
}
"""


def build(n: int, polygons: int) -> Problem:
    rng = np.random.default_rng(1)
    # Most outlines are short and a few are long, as on a map of parcels.
    sides = np.clip(rng.lognormal(3, 0.6, polygons), 4, 200).astype(np.int64)
    starts = np.r_[0, (sides + 1).cumsum()].astype(np.int32)
    centres = rng.uniform(5, 15, polygons) + 1j * rng.uniform(45, 55, polygons)
    owner = np.repeat(np.arange(polygons), sides + 1)
    turn = (np.arange(owner.size) - starts[owner] + rng.uniform(0, 0.8, owner.size)) / sides[owner]
    rings = centres[owner] + RADIUS * rng.uniform(0.7, 1, owner.size) * np.exp(2j * np.pi * turn)
    rings[starts[1:] - 1] = rings[starts[:-1]]
    # An index of bounding boxes has paired each point with a polygon.
    candidates = uniform(n, seed=2, high=polygons, dtype=np.int32)
    points = uniform((n, 2), seed=3, low=-RADIUS, high=RADIUS, dtype=np.float64)
    places = points.view(np.complex128)[:, 0]
    places += centres[candidates]
    where = sample(n, 2**13)
    chosen = candidates[where, None]
    corners = np.minimum(starts[chosen] + np.arange(sides.max() + 1), starts[chosen + 1] - 1)
    rays = rings[corners] - places[where, None]
    winding = np.angle(rays[:, 1:] / rays[:, :-1]).sum(axis=1)
    out = Output(n, np.uint8, where, (winding > np.pi).astype(np.uint8))
    return Problem((points, candidates, starts, np.c_[rings.real, rings.imag], out), (n,), (n,))


APPLICATION = Application(
    "point_in_polygon",
    (Kind.DATA_DEPENDENT, Kind.SHORT_ROWS),
    point_in_polygon,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (203, 7), "cpu": (2**16, 2**10), "gpu": (2**22, 2**12)},
    common=COMMON,
)
