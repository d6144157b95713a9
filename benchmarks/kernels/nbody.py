"""All-pairs gravity, with the bodies staged through shared memory. A body is x, y, z and mass."""

import math

import numpy as np
from numba import float32, prange

import numba_ka as ka
from benchmarks.case import Case, parallel_any_order
from benchmarks.problem import Output, Problem, sample, uniform

TILE = 128


@ka.kernel(groupsize=TILE, full_groups=True)
def nbody(bodies: ka.Const, softening, out):
    i, local = ka.index(), ka.index(ka.Local)
    n = bodies.shape[0]
    tile = ka.shared((TILE, 4), bodies.dtype)
    own = min(i, n - 1)
    x, y, z = bodies[own, 0], bodies[own, 1], bodies[own, 2]
    ax = ay = az = 0.0
    for start in range(0, n, TILE):
        for field in range(4):
            tile[local, field] = bodies[start + local, field] if start + local < n else 0.0
        ka.synchronize()
        for k in range(TILE):
            dx, dy, dz = tile[k, 0] - x, tile[k, 1] - y, tile[k, 2] - z
            inverse = 1.0 / math.sqrt(dx * dx + dy * dy + dz * dz + softening)
            pull = tile[k, 3] * inverse * inverse * inverse
            ax += pull * dx
            ay += pull * dy
            az += pull * dz
        ka.synchronize()
    if i < n:
        out[i, 0], out[i, 1], out[i, 2] = ax, ay, az


C_SOURCE = """
KERNEL nbody(IN(float4) bodies, float softening, OUT(float) out, int n) {
    index_t i = get_global_id(0), l = get_local_id(0);
    __local float4 tile[TILE];
    const float4 own = bodies[i < n ? i : n - 1], massless = {0.0f, 0.0f, 0.0f, 0.0f};
    float x = own.x, y = own.y, z = own.z, ax = 0.0f, ay = 0.0f, az = 0.0f;
    for (int start = 0; start < n; start += TILE) {
        tile[l] = start + l < n ? bodies[start + l] : massless;
        SYNCHRONIZE();
        #pragma unroll
        for (int k = 0; k < TILE; k++) {
            float dx = tile[k].x - x, dy = tile[k].y - y, dz = tile[k].z - z;
            float inverse = 1.0f / sqrt(dx * dx + dy * dy + dz * dz + softening);
            float pull = tile[k].w * inverse * inverse * inverse;
            ax += pull * dx;
            ay += pull * dy;
            az += pull * dz;
        }
        SYNCHRONIZE();
    }
    if (i < n) {
        out[3 * i] = ax;
        out[3 * i + 1] = ay;
        out[3 * i + 2] = az;
    }
}
"""


def numba_cuda(cuda):
    @cuda.jit
    def nbody(bodies, softening, out):
        i, thread = cuda.grid(1), cuda.threadIdx.x
        n = bodies.shape[0]
        tile = cuda.shared.array((TILE, 4), float32)
        own = bodies[min(i, n - 1)]
        x, y, z = own[0], own[1], own[2]
        ax = ay = az = float32(0)
        for start in range(0, n, TILE):
            for field in range(4):
                tile[thread, field] = bodies[start + thread, field] if start + thread < n else float32(0)
            cuda.syncthreads()
            for k in range(TILE):
                dx, dy, dz = tile[k, 0] - x, tile[k, 1] - y, tile[k, 2] - z
                inverse = float32(1) / math.sqrt(dx * dx + dy * dy + dz * dz + softening)
                pull = tile[k, 3] * inverse * inverse * inverse
                ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
            cuda.syncthreads()
        if i < n:
            out[i, 0], out[i, 1], out[i, 2] = ax, ay, az

    return nbody


@parallel_any_order
def loop(bodies, softening, out):
    xs, ys, zs, masses = bodies[:, 0].copy(), bodies[:, 1].copy(), bodies[:, 2].copy(), bodies[:, 3].copy()
    for i in prange(xs.size):
        ax = ay = az = float32(0)
        for k in range(xs.size):
            dx, dy, dz = xs[k] - xs[i], ys[k] - ys[i], zs[k] - zs[i]
            inverse = float32(1) / math.sqrt(dx * dx + dy * dy + dz * dz + softening)
            pull = masses[k] * inverse * inverse * inverse
            ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
        out[i, 0], out[i, 1], out[i, 2] = ax, ay, az


def build(n: int) -> Problem:
    bodies, softening = uniform((n, 4), seed=1), np.float32(0.01)
    bodies[:, 3] /= n
    where = sample(n, 2**21 // n)
    offsets = bodies[:, :3].astype(np.float64) - bodies[where, None, :3]
    pulls = bodies[:, 3] / ((offsets**2).sum(axis=2) + softening) ** 1.5
    out = Output((n, 3), np.float32, where, np.einsum("ik,ikc->ic", pulls, offsets), tolerance=1e-4)
    return Problem((bodies, softening, out), (n,), extents=(n,))


CASE = Case(
    "nbody",
    nbody,
    C_SOURCE,
    loop,
    build,
    sizes={"tiny": (133,), "cpu": (4096,), "gpu": (2**16,)},
    groupsize=(TILE,),
    constants={"TILE": TILE},
    numba_cuda=numba_cuda,
    compute_bound=True,
)
