"""Robotics: a laser's beams mark the cells that they cross, along Bresenham's lines. Ragged scatter-add."""

import numpy as np
from numba import get_num_threads, prange, uint64

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import parallel, serial
from benchmarks.problem import Output, Problem

RESOLUTION = 0.05  # metres
WALLS = 24


@ka.kernel
def occupancy_grid(sensors: ka.Const, points: ka.Const, misses, hits, resolution):
    scan, beam = ka.indices()
    x, y = int(sensors[scan, 0] / resolution), int(sensors[scan, 1] / resolution)
    end_x, end_y = int(points[scan, beam, 0] / resolution), int(points[scan, beam, 1] / resolution)
    dx, dy = abs(end_x - x), -abs(end_y - y)
    step_x, step_y = 1 if x < end_x else -1, 1 if y < end_y else -1
    error = dx + dy
    while x != end_x or y != end_y:
        ka.atomic.add(misses, (y, x), 1)
        twice = 2 * error
        if twice >= dy:
            error += dy
            x += step_x
        if twice <= dx:
            error += dx
            y += step_y
    ka.atomic.add(hits, (y, x), 1)


@serial
def loop(sensors, points, misses, hits, resolution):
    for scan in range(points.shape[0]):
        for beam in range(points.shape[1]):
            x, y = int(sensors[scan, 0] / resolution), int(sensors[scan, 1] / resolution)
            end_x, end_y = int(points[scan, beam, 0] / resolution), int(points[scan, beam, 1] / resolution)
            dx, dy = abs(end_x - x), -abs(end_y - y)
            step_x, step_y = 1 if x < end_x else -1, 1 if y < end_y else -1
            error = dx + dy
            while x != end_x or y != end_y:
                misses[y, x] += 1
                twice = 2 * error
                if twice >= dy:
                    error += dy
                    x += step_x
                if twice <= dx:
                    error += dx
                    y += step_y
            hits[y, x] += 1


@serial
def trace(sensors, points, misses, hits, width, resolution):
    """The twins' walk, on flat grids. Cells are unsigned to spare a test for negative indices."""
    for scan in range(points.shape[0]):
        x, y = int(sensors[scan, 0] / resolution), int(sensors[scan, 1] / resolution)
        for beam in range(points.shape[1]):
            dx, dy = int(points[scan, beam, 0] / resolution) - x, int(points[scan, beam, 1] / resolution) - y
            along, across = 1 if dx > 0 else -1, width if dy > 0 else -width
            length, rise = abs(dx), abs(dy)
            if rise > length:
                along, across, length, rise = across, along, rise, length
            cell, offset, slope = y * width + x, 2**31, int(rise * 2.0**32 / max(length, 1)) + 1
            for _ in range(length):
                misses[uint64(cell + (offset >> 32) * across)] += 1
                cell += along
                offset += slope
            hits[(y + dy) * width + x + dx] += 1


@parallel
def parallel_loop(sensors, points, misses, hits, resolution):
    threads, (h, w) = get_num_threads(), misses.shape
    grids = np.empty((threads, 2, h * w), misses.dtype)
    for thread in prange(threads):
        scans = slice(len(sensors) * thread // threads, len(sensors) * (thread + 1) // threads)
        grids[thread] = 0
        trace(sensors[scans], points[scans], grids[thread, 0], grids[thread, 1], w, resolution)
    for y in prange(h):
        for thread in range(threads):
            missed, hit = grids[thread, 0, y * w : (y + 1) * w], grids[thread, 1, y * w : (y + 1) * w]
            for x in range(w):
                misses[y, x] += missed[x]
            for x in range(w):
                hits[y, x] += hit[x]


COMMON = """
// The double is unused: `per_metre` is its inverse in float32.
#define PARAMETERS const float *__restrict__ sensors, const float *__restrict__ points, \\
    int *__restrict__ misses, int *__restrict__ hits, double, int scans, int beams, int width, float per_metre

// Each of a line's `length` steps goes `along` its longer axis, and `rise` of them also go `across`.
struct Line { int start, end, length, rise, along, across; };

DEVICE Line line_of(const float *sensor, float to_x, float to_y, int width, float per_metre) {
    int x = sensor[0] * per_metre, y = sensor[1] * per_metre;
    int end_x = to_x * per_metre, end_y = to_y * per_metre;
    int dx = abs(end_x - x), dy = abs(end_y - y);
    int step_x = x < end_x ? 1 : -1, step_y = y < end_y ? width : -width;
    return {y * width + x, end_y * width + end_x, max(dx, dy), min(dx, dy), dx < dy ? step_y : step_x,
            dx < dy ? step_x : step_y};
}
"""

CPP = """
extern "C" void occupancy_grid(PARAMETERS) {
    for (int scan = 0; scan < scans; scan++)
        for (int beam = 0; beam < beams; beam++, points += 2) {
            Line line = line_of(sensors + 2 * scan, points[0], points[1], width, per_metre);
            // A slope in fixed point, rounded up, gives Bresenham's cells with no decision in the loop.
            int64_t slope = (int64_t)(line.rise * 4294967296.0 / max(line.length, 1)) + 1, offset = 1u << 31;
            int *cell = misses + line.start;
            #pragma GCC unroll 4
            for (int k = 0; k < line.length; k++, cell += line.along, offset += slope)
                cell[(offset >> 32) * line.across]++;
            hits[line.end]++;
        }
}
"""

CUDA = """
extern "C" __global__ void occupancy_grid(PARAMETERS) {
    int beam = blockIdx.x * blockDim.x + threadIdx.x, scan = blockIdx.y * blockDim.y + threadIdx.y;
    int lane = (threadIdx.y * blockDim.x + threadIdx.x) & 31;
    float2 point = ((const float2 *)points)[scan * beams + beam];
    Line line = line_of(sensors + 2 * scan, point.x, point.y, width, per_metre);
    atomicAdd(hits + line.end, 1);
    // Neighbouring beams share most of their cells, so the first of each run of lanes adds for them all.
    int cell = line.start, error = -line.length;
    for (int left = line.length; __any_sync(~0u, left > 0); left--) {
        int own = left > 0 ? cell : -1;
        bool leads = __shfl_up_sync(~0u, own, 1) != own || lane == 0;
        uint32_t later = __ballot_sync(~0u, leads) >> lane >> 1;
        if (leads && left > 0) atomicAdd(misses + cell, later ? __ffs(later) : 32 - lane);
        cell += line.along, error += 2 * line.rise;
        if (error >= 0) cell += line.across, error -= 2 * line.length;
    }
}
"""

ISPC = """
static const uniform int BATCH = 64;

export void occupancy_grid(const uniform float sensors[], const uniform float points[], uniform int misses[],
                           uniform int hits[], uniform double resolution, uniform int scans,
                           uniform int beams, uniform int width, uniform float per_metre) {
    // Lanes may share a cell, so the gang only sets the lines up.
    uniform int ends[BATCH], lengths[BATCH], alongs[BATCH], acrosses[BATCH];
    uniform double slopes[BATCH];
    for (uniform int scan = 0; scan < scans; scan++) {
        uniform int x = sensors[2 * scan] * per_metre, y = sensors[2 * scan + 1] * per_metre;
        for (uniform int first = 0; first < beams; first += BATCH) {
            uniform int size = min(BATCH, beams - first);
            const uniform float *uniform to = points + 2 * (scan * beams + first);
            foreach (b = 0 ... size) {
                int end_x = to[2 * b] * per_metre, end_y = to[2 * b + 1] * per_metre;
                int dx = abs(end_x - x), dy = abs(end_y - y);
                int step_x = select(x < end_x, 1, -1), step_y = select(y < end_y, width, -width);
                ends[b] = end_y * width + end_x, lengths[b] = max(dx, dy);
                alongs[b] = select(dx < dy, step_y, step_x), acrosses[b] = select(dx < dy, step_x, step_y);
                slopes[b] = min(dx, dy) * 4294967296.0d / max(max(dx, dy), 1);
            }
            for (uniform int b = 0; b < size; b++) {
                // A slope in fixed point, rounded up, gives Bresenham's cells with no decision in the loop.
                uniform int64 slope = (uniform int64)slopes[b] + 1, offset = 0x80000000ull;
                uniform int64 along = alongs[b], across = acrosses[b];
                uniform int *uniform cell = misses + y * width + x;
                uniform int length = lengths[b];
                #pragma unroll 4
                for (uniform int k = 0; k < length; k++, cell += along, offset += slope)
                    cell[(offset >> 32) * across]++;
                hits[ends[b]]++;
            }
        }
    }
}
"""


def scanned_cells(scans: int, beams: int, h: int, w: int, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """The cells of the sensors, and of their beams' ends on straight walls at most `reach` cells away."""
    rng = np.random.default_rng(1)
    sensors = rng.integers(reach, (w - reach, h - reach), (scans, 2))
    angles = rng.uniform(0, 2 * np.pi, (scans, 1)) + np.linspace(0, 2 * np.pi, beams, endpoint=False)
    wall = np.arange(beams) * WALLS // beams
    normals = angles[:, wall.searchsorted(np.arange(WALLS))] + rng.uniform(-0.7, 0.9, (scans, WALLS))
    distances = rng.uniform(0.05, 0.8, (scans, WALLS)) * reach
    ranges = np.minimum(distances[:, wall] / np.cos(angles - normals[:, wall]), reach)
    offsets = ranges[..., None] * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    return sensors, sensors[:, None] + np.rint(offsets).astype(np.int64)


def build(scans: int, beams: int, h: int, w: int, reach: int, copies: int) -> Problem:
    starts, ends = scanned_cells(scans, beams, h, w, reach)
    missed = np.zeros(h * w, np.int64)
    for start, spans in zip(starts, ends - starts[:, None], strict=True):
        lengths = np.abs(spans).max(axis=1)
        beam, k = np.nonzero(np.arange(reach) < lengths[:, None])
        # The nearest cell to each point of the line, with halves going away from the sensor.
        exact = k * spans[beam].T / lengths[beam]
        x, y = start[:, None] + np.trunc(exact + np.copysign(0.5, exact)).astype(np.int64)
        np.add.at(missed, y * w + x, 1)
    hit = np.bincount((ends @ (1, w)).ravel(), minlength=h * w)
    outputs = [
        Output((h, w), np.int32, ..., copies * c.reshape(h, w), accumulates=True) for c in (missed, hit)
    ]
    # No point is so near a cell's edge that rounding could move it.
    rng = np.random.default_rng(2)
    metres = [(cells + rng.uniform(0.01, 0.99, cells.shape)) * RESOLUTION for cells in (starts, ends)]
    sensors, points = (np.concatenate([x] * copies, dtype=np.float32) for x in metres)
    extents = scans * copies, beams, w, np.float32(1 / RESOLUTION)
    return Problem((sensors, points, *outputs, RESOLUTION), (scans * copies, beams), extents)


APPLICATION = Application(
    "occupancy_grid",
    (Kind.SCATTER, Kind.DATA_DEPENDENT, Kind.SHORT_ROWS),
    occupancy_grid,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={
        "tiny": (3, 43, 29, 37, 11, 1),
        "cpu": (20, 720, 420, 500, 160, 1),
        "gpu": (256, 1024, 1500, 2000, 200, 4),
    },
    common=COMMON,
    prange=parallel_loop,
)
