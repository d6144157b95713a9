"""Animation: linear blend skinning, with rows of three and four, byte indices and a private matrix."""

import math

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

BONES = 80
PATCH = 16


@ka.kernel
def skinning(
    positions: ka.Const,
    normals: ka.Const,
    weights: ka.Const,
    bones: ka.Const,
    matrices: ka.Const,
    out_positions,
    out_normals,
):
    i = ka.index()
    m = ka.private((3, 4), np.float32)
    m[:] = 0
    for k in range(4):
        for row in range(3):
            for column in range(4):
                m[row, column] += weights[i, k] * matrices[bones[i, k], row, column]
    x, y, z = positions[i, 0], positions[i, 1], positions[i, 2]
    for row in range(3):
        out_positions[i, row] = m[row, 0] * x + m[row, 1] * y + m[row, 2] * z + m[row, 3]
    x, y, z = normals[i, 0], normals[i, 1], normals[i, 2]
    nx = m[0, 0] * x + m[0, 1] * y + m[0, 2] * z
    ny = m[1, 0] * x + m[1, 1] * y + m[1, 2] * z
    nz = m[2, 0] * x + m[2, 1] * y + m[2, 2] * z
    scale = 1 / math.sqrt(nx * nx + ny * ny + nz * nz)
    out_normals[i, 0] = nx * scale
    out_normals[i, 1] = ny * scale
    out_normals[i, 2] = nz * scale


@serial
def loop(positions, normals, weights, bones, matrices, out_positions, out_normals):
    m = np.empty((3, 4), np.float32)
    for i in range(len(positions)):
        m[:] = 0
        for k in range(4):
            for row in range(3):
                for column in range(4):
                    m[row, column] += weights[i, k] * matrices[bones[i, k], row, column]
        x, y, z = positions[i, 0], positions[i, 1], positions[i, 2]
        for row in range(3):
            out_positions[i, row] = m[row, 0] * x + m[row, 1] * y + m[row, 2] * z + m[row, 3]
        x, y, z = normals[i, 0], normals[i, 1], normals[i, 2]
        nx = m[0, 0] * x + m[0, 1] * y + m[0, 2] * z
        ny = m[1, 0] * x + m[1, 1] * y + m[1, 2] * z
        nz = m[2, 0] * x + m[2, 1] * y + m[2, 2] * z
        scale = 1 / math.sqrt(nx * nx + ny * ny + nz * nz)
        out_normals[i, 0] = nx * scale
        out_normals[i, 1] = ny * scale
        out_normals[i, 2] = nz * scale


COMMON = """
// `a`, `b` and `c` are the rows of the blended matrix.
DEVICE void transform(const float *a, const float *b, const float *c, const float *position,
                      const float *normal, float *out_position, float *out_normal) {
    float x = position[0], y = position[1], z = position[2];
    out_position[0] = a[0] * x + a[1] * y + a[2] * z + a[3];
    out_position[1] = b[0] * x + b[1] * y + b[2] * z + b[3];
    out_position[2] = c[0] * x + c[1] * y + c[2] * z + c[3];
    x = normal[0], y = normal[1], z = normal[2];
    float nx = a[0] * x + a[1] * y + a[2] * z;
    float ny = b[0] * x + b[1] * y + b[2] * z;
    float nz = c[0] * x + c[1] * y + c[2] * z;
    float scale = 1.0f / sqrtf(nx * nx + ny * ny + nz * nz);
    out_normal[0] = nx * scale, out_normal[1] = ny * scale, out_normal[2] = nz * scale;
}
"""

CPP = """
extern "C" void skinning(const float *__restrict__ positions, const float *__restrict__ normals,
                         const float *__restrict__ weights, const uint8_t *__restrict__ bones,
                         const float *__restrict__ matrices, float *__restrict__ out_positions,
                         float *__restrict__ out_normals, int n) {
    // Blending vectorises along a matrix's rows, and the rest across vertices.
    const int BATCH = 64;
    float m[3][BATCH][4];
    for (int first = 0; first < n; first += BATCH) {
        int size = min(BATCH, n - first);
        for (int v = 0; v < size; v++) {
            const float *w = weights + 4 * (first + v);
            const uint8_t *bone = bones + 4 * (first + v);
            const float *a = matrices + 12 * bone[0], *b = matrices + 12 * bone[1];
            const float *c = matrices + 12 * bone[2], *d = matrices + 12 * bone[3];
            for (int row = 0; row < 3; row++) {
                #pragma GCC unroll 1
                for (int column = 0; column < 4; column++) {
                    int e = 4 * row + column;
                    m[row][v][column] = w[0] * a[e] + w[1] * b[e] + w[2] * c[e] + w[3] * d[e];
                }
            }
        }
        for (int v = 0; v < size; v++) {
            int at = 3 * (first + v);
            transform(m[0][v], m[1][v], m[2][v], positions + at, normals + at, out_positions + at,
                      out_normals + at);
        }
    }
}
"""

CUDA = """
extern "C" __global__ void skinning(const float *__restrict__ positions, const float *__restrict__ normals,
                                    const float4 *__restrict__ weights, const uchar4 *__restrict__ bones,
                                    const float4 *__restrict__ matrices, float *__restrict__ out_positions,
                                    float *__restrict__ out_normals, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float4 w = weights[i];
    uchar4 bone = bones[i];
    float m[3][4];
    #pragma unroll
    for (int row = 0; row < 3; row++) {
        float4 a = matrices[3 * bone.x + row], b = matrices[3 * bone.y + row];
        float4 c = matrices[3 * bone.z + row], d = matrices[3 * bone.w + row];
        m[row][0] = w.x * a.x + w.y * b.x + w.z * c.x + w.w * d.x;
        m[row][1] = w.x * a.y + w.y * b.y + w.z * c.y + w.w * d.y;
        m[row][2] = w.x * a.z + w.y * b.z + w.z * c.z + w.w * d.z;
        m[row][3] = w.x * a.w + w.y * b.w + w.z * c.w + w.w * d.w;
    }
    int at = 3 * i;
    transform(m[0], m[1], m[2], positions + at, normals + at, out_positions + at, out_normals + at);
}
"""

ISPC = """
// Some targets pad short vectors, so memory holds plain floats.
typedef float<4> Row;

static inline uniform Row row_of(const uniform float matrix[], uniform int row) {
    uniform Row r = {matrix[4 * row], matrix[4 * row + 1], matrix[4 * row + 2], matrix[4 * row + 3]};
    return r;
}

static inline void load3(uniform float from[], uniform int size, float &x, float &y, float &z) {
    if (size == programCount) {
        aos_to_soa3(from, &x, &y, &z);
    } else {
        int at = 3 * min(programIndex, size - 1);
        x = from[at], y = from[at + 1], z = from[at + 2];
    }
}

static inline void store3(uniform float to[], uniform int size, float x, float y, float z) {
    if (size == programCount) {
        soa_to_aos3(x, y, z, to);
    } else if (programIndex < size) {
        to[3 * programIndex] = x, to[3 * programIndex + 1] = y, to[3 * programIndex + 2] = z;
    }
}

export void skinning(uniform float positions[], uniform float normals[], const uniform float weights[],
                     const uniform uint8 bones[], const uniform float matrices[],
                     uniform float out_positions[], uniform float out_normals[], uniform int n) {
    // Blending whole rows, one vertex at a time, spares 48 gathers.
    uniform float m[3][programCount][4];
    for (uniform int first = 0; first < n; first += programCount) {
        uniform int size = min(programCount, n - first);
        for (uniform int v = 0; v < size; v++) {
            const uniform float *uniform w = weights + 4 * (first + v);
            const uniform uint8 *uniform bone = bones + 4 * (first + v);
            const uniform float *uniform a = matrices + 12 * (uniform int)bone[0];
            const uniform float *uniform b = matrices + 12 * (uniform int)bone[1];
            const uniform float *uniform c = matrices + 12 * (uniform int)bone[2];
            const uniform float *uniform d = matrices + 12 * (uniform int)bone[3];
            #pragma unroll
            for (uniform int row = 0; row < 3; row++) {
                uniform Row sum = w[0] * row_of(a, row) + w[1] * row_of(b, row) + w[2] * row_of(c, row)
                                  + w[3] * row_of(d, row);
                m[row][v][0] = sum.x, m[row][v][1] = sum.y, m[row][v][2] = sum.z, m[row][v][3] = sum.w;
            }
        }
        float x, y, z, nx, ny, nz, p[3], q[3];
        load3(positions + 3 * first, size, x, y, z);
        load3(normals + 3 * first, size, nx, ny, nz);
        #pragma unroll
        for (uniform int row = 0; row < 3; row++) {
            float a, b, c, d;
            aos_to_soa4(&m[row][0][0], &a, &b, &c, &d);
            p[row] = a * x + b * y + c * z + d;
            q[row] = a * nx + b * ny + c * nz;
        }
        float scale = 1.0f / sqrt(q[0] * q[0] + q[1] * q[1] + q[2] * q[2]);
        store3(out_positions + 3 * first, size, p[0], p[1], p[2]);
        store3(out_normals + 3 * first, size, q[0] * scale, q[1] * scale, q[2] * scale);
    }
}
"""


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def build(vertices: int, copies: int) -> Problem:
    positions, normals = uniform((vertices, 3), seed=1, low=-1), unit(uniform((vertices, 3), seed=2, low=-1))
    weights = uniform((vertices, 4), seed=3, low=0.05)
    weights /= weights.sum(axis=1, keepdims=True)
    # A patch of neighbouring vertices draws on a few neighbouring bones.
    lowest = uniform(vertices, seed=4, high=BONES - 5, dtype=np.uint8)[np.arange(vertices) // PATCH]
    bones = lowest[:, None] + uniform((vertices, 4), seed=5, high=6, dtype=np.uint8)
    matrices = np.eye(3, 4, dtype=np.float32) + uniform((BONES, 3, 4), seed=6, low=-0.25, high=0.25)
    n = vertices * copies
    where = sample(n, 2**14)
    v = where % vertices
    blended = np.einsum("vk,vkrc->vrc", weights[v], matrices[bones[v]], dtype=np.float64)
    moved = np.einsum("vrc,vc->vr", blended[..., :3], positions[v]) + blended[..., 3]
    turned = unit(np.einsum("vrc,vc->vr", blended[..., :3], normals[v]))
    mesh = (np.tile(array, (copies, 1)) for array in (positions, normals, weights, bones))
    outputs = (Output((n, 3), np.float32, where, expected, tolerance=1e-5) for expected in (moved, turned))
    return Problem((*mesh, matrices, *outputs), (n,), (n,))


APPLICATION = Application(
    "skinning",
    (Kind.SHORT_ROWS, Kind.SMALL_INTEGERS, Kind.PRIVATE),
    skinning,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (77, 1), "cpu": (2**18, 1), "gpu": (2**18, 20)},
    common=COMMON,
)
