"""Graphics: closest hits through a BVH of triangles. A private stack, data-dependent loops and short rows."""

from typing import Any

import numba
import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.applications.vec import ISPC_ROWS, Vec3, vec3
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

FAR = 4.0


@ka.function
def hits_box(o, inverse, lo, hi, far):
    near = 0.0
    for d in range(3):
        a, b = (lo[d] - o[d]) * inverse[d], (hi[d] - o[d]) * inverse[d]
        near, far = max(near, min(a, b)), min(far, max(a, b))
    return near <= far


@ka.function
def hit_triangle(o, d, corners):
    a = vec3(corners[0])
    e1, e2, s = vec3(corners[1]) - a, vec3(corners[2]) - a, o - a
    p = d.cross(e2)
    inverse = 1 / e1.dot(p)
    u = s.dot(p) * inverse
    if u < 0 or u > 1:
        return np.inf
    q = s.cross(e1)
    v, t = d.dot(q) * inverse, e2.dot(q) * inverse
    return t if v >= 0 and u + v <= 1 and t > 0 else np.inf


@ka.kernel
def ray_casting(
    lo: ka.Const,
    hi: ka.Const,
    left: ka.Const,
    count: ka.Const,
    triangles: ka.Const,
    origins: ka.Const,
    directions: ka.Const,
    depth,
):
    """`left` is a node's first child, or a leaf's first triangle. `count` is 0 for an inner node."""
    r = ka.index()
    o, d = vec3(origins[r]), vec3(directions[r])
    inverse = Vec3(1 / d.x, 1 / d.y, 1 / d.z)
    stack = ka.private(32, np.int32)
    stack[0], top, best = 0, 1, FAR
    while top:
        top -= 1
        node = stack[top]
        if not hits_box(o, inverse, lo[node], hi[node], best):
            continue
        first = left[node]
        if count[node]:
            for t in range(first, first + count[node]):
                best = min(best, hit_triangle(o, d, triangles[t]))
        else:
            stack[top], stack[top + 1] = first, first + 1
            top += 2
    depth[r] = best


@numba.njit(inline="always")
def cross(a, b):
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@numba.njit(inline="always")
def dot(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@serial
def loop(lo, hi, left, count, T, origins, directions, depth):
    stack, one, zero = np.empty(32, np.int32), np.float32(1), np.float32(0)
    for r in range(len(depth)):
        o = origins[r, 0], origins[r, 1], origins[r, 2]
        d = directions[r, 0], directions[r, 1], directions[r, 2]
        inverse = one / d[0], one / d[1], one / d[2]
        stack[0], top, best = 0, 1, np.float32(FAR)
        while top:
            top -= 1
            node, near, far = stack[top], zero, best
            for k in range(3):
                a, b = (lo[node, k] - o[k]) * inverse[k], (hi[node, k] - o[k]) * inverse[k]
                near, far = max(near, min(a, b)), min(far, max(a, b))
            if near > far:
                continue
            if count[node] == 0:
                stack[top], stack[top + 1] = left[node], left[node] + 1
                top += 2
                continue
            for i in range(left[node], left[node] + count[node]):
                e1 = T[i, 1, 0] - T[i, 0, 0], T[i, 1, 1] - T[i, 0, 1], T[i, 1, 2] - T[i, 0, 2]
                e2 = T[i, 2, 0] - T[i, 0, 0], T[i, 2, 1] - T[i, 0, 1], T[i, 2, 2] - T[i, 0, 2]
                s = o[0] - T[i, 0, 0], o[1] - T[i, 0, 1], o[2] - T[i, 0, 2]
                p = cross(d, e2)
                scale = one / dot(e1, p)
                u = dot(s, p) * scale
                if u < 0 or u > 1:
                    continue
                q = cross(s, e1)
                v, t = dot(d, q) * scale, dot(e2, q) * scale
                if v >= 0 and u + v <= 1 and t > 0:
                    best = min(best, t)
        depth[r] = best


# Valid in all three languages, given `DEVICE`.
GEOMETRY = """
struct Vec3 { float x, y, z; };
#define LOAD(array, row) vec3(array[3 * (row)], array[3 * (row) + 1], array[3 * (row) + 2])
#define TRIANGLE(t) LOAD(triangles, 3 * t), LOAD(triangles, 3 * t + 1), LOAD(triangles, 3 * t + 2)

DEVICE Vec3 vec3(float x, float y, float z) { Vec3 v = {x, y, z}; return v; }
DEVICE Vec3 minus(Vec3 a, Vec3 b) { return vec3(a.x - b.x, a.y - b.y, a.z - b.z); }
DEVICE Vec3 times(Vec3 a, Vec3 b) { return vec3(a.x * b.x, a.y * b.y, a.z * b.z); }
DEVICE float dot(Vec3 a, Vec3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
DEVICE Vec3 cross(Vec3 a, Vec3 b) {
    return vec3(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x);
}

DEVICE bool hits_box(Vec3 o, Vec3 inverse, Vec3 lo, Vec3 hi, float far) {
    Vec3 a = times(minus(lo, o), inverse), b = times(minus(hi, o), inverse);
    float near = max(max(0.0f, min(a.x, b.x)), max(min(a.y, b.y), min(a.z, b.z)));
    return near <= min(min(far, max(a.x, b.x)), min(max(a.y, b.y), max(a.z, b.z)));
}

DEVICE float closer(float best, Vec3 o, Vec3 d, Vec3 a, Vec3 b, Vec3 c) {
    Vec3 e1 = minus(b, a), e2 = minus(c, a), s = minus(o, a);
    Vec3 p = cross(d, e2);
    float inverse = 1.0f / dot(e1, p);
    float u = dot(s, p) * inverse;
    if ((u >= 0.0f) & (u <= 1.0f)) {
        Vec3 q = cross(s, e1);
        float v = dot(d, q) * inverse, t = dot(e2, q) * inverse;
        best = (v >= 0.0f) & (u + v <= 1.0f) & (t > 0.0f) ? min(best, t) : best;
    }
    return best;
}

DEVICE float trace(IN(float) lo, IN(float) hi, IN(int) left, IN(int) count, IN(float) triangles,
                   Vec3 o, Vec3 d) {
    Vec3 inverse = vec3(1.0f / d.x, 1.0f / d.y, 1.0f / d.z);
    int stack[32], top = 0, node = 0;
    float best = FAR;
    while (true) {
        if (hits_box(o, inverse, LOAD(lo, node), LOAD(hi, node), best)) {
            int first = left[node], size = count[node];
            if (size == 0) {
                stack[top++] = first;
                node = first + 1;
                continue;
            }
            for (int t = first; t < first + size; t++) best = closer(best, o, d, TRIANGLE(t));
        }
        if (top == 0) break;
        node = stack[--top];
    }
    return best;
}
"""

CPP = """
extern "C" void ray_casting(IN(float) lo, IN(float) hi, IN(int) left, IN(int) count, IN(float) triangles,
                            IN(float) origins, IN(float) directions, float *__restrict__ depth, int n) {
    for (int r = 0; r < n; r++)
        depth[r] = trace(lo, hi, left, count, triangles, LOAD(origins, r), LOAD(directions, r));
}
"""

CUDA = """
extern "C" __global__ void ray_casting(IN(float) lo, IN(float) hi, IN(int) left, IN(int) count,
                                       IN(float) triangles, IN(float) origins, IN(float) directions,
                                       float *__restrict__ depth, int n) {
    int r = blockIdx.x * blockDim.x + threadIdx.x;
    depth[r] = trace(lo, hi, left, count, triangles, LOAD(origins, r), LOAD(directions, r));
}
"""

ISPC_PRELUDE = """
#define DEVICE static inline
#define IN(type) const uniform type *uniform
"""
# The gang walks the tree as a packet: faster than a stack for each lane, even with the bounced rays.
ISPC = """
export void ray_casting(IN(float) lo, IN(float) hi, IN(int) left, IN(int) count, IN(float) triangles,
                        IN(float) origins, IN(float) directions, uniform float depth[], uniform int n) {
    for (uniform int r = 0; r < n; r += programCount) {
        float origin[3], direction[3], best = FAR;
        load3(origins, r, n, origin);
        load3(directions, r, n, direction);
        Vec3 o = LOAD(origin, 0), d = LOAD(direction, 0);
        Vec3 inverse = vec3(1.0f / d.x, 1.0f / d.y, 1.0f / d.z);
        uniform int stack[32], top = 0, node = 0;
        while (true) {
            if (any(hits_box(o, inverse, LOAD(lo, node), LOAD(hi, node), best))) {
                uniform int first = left[node], size = count[node];
                if (size == 0) {
                    stack[top++] = first;
                    node = first + 1;
                    continue;
                }
                for (uniform int t = first; t < first + size; t++) best = closer(best, o, d, TRIANGLE(t));
            }
            if (top == 0) break;
            node = stack[--top];
        }
        if (r + programIndex < n) depth[r + programIndex] = best;
    }
}
"""


def build_tree(triangles: np.ndarray, leaf: int = 4) -> tuple[np.ndarray, ...]:
    nodes: list[Any] = [None]
    order, todo = np.arange(len(triangles)), [(0, 0, len(triangles))]
    while todo:
        node, a, b = todo.pop()
        part = triangles[order[a:b]]
        lo, hi = part.min((0, 1)), part.max((0, 1))
        if b - a <= leaf:
            nodes[node] = lo, hi, a, b - a
            continue
        order[a:b] = order[a:b][part.mean(1)[:, np.argmax(hi - lo)].argsort()]
        child, middle = len(nodes), (a + b) // 2
        nodes[node] = lo, hi, child, 0
        nodes += [None, None]
        todo += [(child, a, middle), (child + 1, middle, b)]
    lo, hi, left, count = map(np.array, zip(*nodes, strict=True))
    return lo, hi, left.astype(np.int32), count.astype(np.int32), triangles[order]


def closest_hit(triangles: np.ndarray, o: np.ndarray, d: np.ndarray) -> float:
    """One ray against every triangle."""
    a, b, c = triangles.astype(float).transpose(1, 0, 2)
    t, u, v = np.linalg.solve(np.stack([np.broadcast_to(-d, a.shape), b - a, c - a], -1), (o - a)[..., None])[
        ..., 0
    ].T
    return t[(u >= 0) & (v >= 0) & (u + v <= 1) & (t > 0)].min(initial=FAR)


def build(faces: int, side: int) -> Problem:
    """`side` squared rays from a camera, then as many bounced ones."""
    rng, half = np.random.default_rng(0), side**2
    triangles = rng.random((faces, 1, 3)) + rng.normal(size=(faces, 3, 3)) * 0.3 / faces ** (1 / 3)
    tree = build_tree(triangles.astype(np.float32))
    x, y = np.meshgrid(*[np.linspace(-0.4, 0.41, side)] * 2)
    origins = np.r_[np.tile([0.5, 0.5, -1], (half, 1)), uniform((half, 3), seed=1)].astype(np.float32)
    directions = np.r_[np.c_[x.ravel(), y.ravel(), np.ones(half)], rng.normal(size=(half, 3))].astype(
        np.float32
    )
    where = sample(2 * half, 100)
    expected = np.array([closest_hit(tree[-1], origins[r], directions[r]) for r in where])
    depth = Output(2 * half, np.float32, where, expected, tolerance=1e-4)
    return Problem((*tree, origins, directions, depth), (2 * half,), (2 * half,))


APPLICATION = Application(
    "ray_casting",
    (Kind.DATA_DEPENDENT, Kind.PRIVATE, Kind.SHORT_ROWS),
    ray_casting,
    loop,
    CPP,
    CUDA,
    ISPC_PRELUDE + ISPC_ROWS + GEOMETRY + ISPC,
    build,
    sizes={"tiny": (60, 5), "cpu": (4000, 48), "gpu": (4000, 512)},
    common="#define IN(type) const type *__restrict__\n" + GEOMETRY,
    constants={"FAR": f"{FAR}f"},
)
