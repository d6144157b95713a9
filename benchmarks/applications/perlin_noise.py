"""Procedural textures: octaves of Perlin's noise. Periodic indices into a table, and Python floats."""

import math

import numpy as np
from numba.extending import register_jitable

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample

OCTAVES = 4
PERIOD = 256
PERMUTATION_ARRAY = np.random.default_rng(1).permutation(PERIOD)
PERMUTATION = tuple(PERMUTATION_ARRAY.tolist())


@register_jitable
def fade(t):
    return t * t * t * (t * (t * 6.0 - 15.0) + 10.0)


@register_jitable
def lerp(t, a, b):
    return a + t * (b - a)


@register_jitable
def slope(code, x, y, z):
    """The product of an offset with one of the twelve directions to a cube's edges."""
    h = code & 15
    u = x if h < 8 else y
    v = y if h < 4 else x if h == 12 or h == 14 else z
    return (-u if h & 1 else u) + (-v if h & 2 else v)


@register_jitable
def noise(table, x, y, z):
    i, j, k = math.floor(x), math.floor(y), math.floor(z)
    x, y, z = x - i, y - j, z - k
    a, b = table[i % PERIOD] + j, table[(i + 1) % PERIOD] + j
    aa, ab = table[a % PERIOD] + k, table[(a + 1) % PERIOD] + k
    ba, bb = table[b % PERIOD] + k, table[(b + 1) % PERIOD] + k
    u, v, w = fade(x), fade(y), fade(z)
    near = lerp(
        v,
        lerp(u, slope(table[aa % PERIOD], x, y, z), slope(table[ba % PERIOD], x - 1, y, z)),
        lerp(u, slope(table[ab % PERIOD], x, y - 1, z), slope(table[bb % PERIOD], x - 1, y - 1, z)),
    )
    aa, ab, ba, bb, z = aa + 1, ab + 1, ba + 1, bb + 1, z - 1
    far = lerp(
        v,
        lerp(u, slope(table[aa % PERIOD], x, y, z), slope(table[ba % PERIOD], x - 1, y, z)),
        lerp(u, slope(table[ab % PERIOD], x, y - 1, z), slope(table[bb % PERIOD], x - 1, y - 1, z)),
    )
    return lerp(w, near, far)


@ka.kernel
def perlin_noise(points: ka.Const, out):
    i = ka.index()
    x, y, z = points[i, 0], points[i, 1], points[i, 2]
    total, frequency, amplitude = 0.0, 1.0, 1.0
    for _ in range(OCTAVES):
        total += amplitude * noise(PERMUTATION, frequency * x, frequency * y, frequency * z)
        frequency *= 2.0
        amplitude *= 0.5
    out[i] = total


@serial
def loop(points, out):
    for i in range(out.size):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        total, frequency, amplitude = 0.0, 1.0, 1.0
        for _ in range(OCTAVES):
            total += amplitude * noise(PERMUTATION_ARRAY, frequency * x, frequency * y, frequency * z)
            frequency *= 2.0
            amplitude *= 0.5
        out[i] = total


# Neighbouring entries are always needed together, so each word of the twins' table holds two.
PAIRS = PERMUTATION_ARRAY | np.roll(PERMUTATION_ARRAY, -1) << 8

NOISE = """
DEVICE float fade(float t) { return t * t * t * (t * (t * 6.0f - 15.0f) + 10.0f); }
DEVICE float lerp(float t, float a, float b) { return a + t * (b - a); }

DEVICE float slope(int h, float x, float y, float z) {
    float u = SELECT((h & 8) == 0, x, y);
    float v = SELECT((h & 12) == 0, y, SELECT((h & 13) == 12, x, z));
    return SELECT((h & 1) == 0, u, -u) + SELECT((h & 2) == 0, v, -v);
}

DEVICE float face(int aa, int ab, int ba, int bb, float x, float y, float z, float u, float v) {
    return lerp(v, lerp(u, slope(aa, x, y, z), slope(ba, x - 1.0f, y, z)),
                lerp(u, slope(ab, x, y - 1.0f, z), slope(bb, x - 1.0f, y - 1.0f, z)));
}

DEVICE float noise(Pairs table, float x, float y, float z) {
    float fx = FLOOR(x), fy = FLOOR(y), fz = FLOOR(z);
    int i = (int)fx, j = (int)fy, k = (int)fz;
    x -= fx, y -= fy, z -= fz;
    int first = table[i & 255];
    int a = table[(first + j) & 255], b = table[((first >> 8) + j) & 255];
    int aa = table[(a + k) & 255], ab = table[((a >> 8) + k) & 255];
    int ba = table[(b + k) & 255], bb = table[((b >> 8) + k) & 255];
    float u = fade(x), v = fade(y);
    return lerp(fade(z), face(aa, ab, ba, bb, x, y, z, u, v),
                face(aa >> 8, ab >> 8, ba >> 8, bb >> 8, x, y, z - 1.0f, u, v));
}
"""

COMMON = (
    """
#define SELECT(condition, a, b) ((condition) ? (a) : (b))
#define FLOOR floorf
typedef const int *Pairs;
TABLE int pairs[256] = {PAIRS};
"""
    + NOISE
    + """
DEVICE float octaves(Pairs table, float x, float y, float z) {
    float total = 0.0f, amplitude = 1.0f;
    #ifdef __CUDACC__
    #pragma unroll
    #else
    #pragma GCC unroll 16
    #endif
    for (int octave = 0; octave < OCTAVES; octave++) {
        total += amplitude * noise(table, x, y, z);
        x *= 2.0f, y *= 2.0f, z *= 2.0f, amplitude *= 0.5f;
    }
    return total;
}
"""
)

CPP = """
extern "C" void perlin_noise(const float *__restrict__ points, float *__restrict__ out, int n) {
    for (int i = 0; i < n; i++, points += 3) out[i] = octaves(pairs, points[0], points[1], points[2]);
}
"""

CUDA = """
extern "C" __global__ void perlin_noise(const float *__restrict__ points, float *__restrict__ out, int n) {
    __shared__ int table[256];
    for (int k = threadIdx.x; k < 256; k += blockDim.x) table[k] = pairs[k];
    __syncthreads();
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = octaves(table, points[3 * i], points[3 * i + 1], points[3 * i + 2]);
}
"""

ISPC = (
    """
#define DEVICE static inline
#define SELECT select
#define FLOOR floor
typedef const uniform int *uniform Pairs;
static const uniform int pairs[256] = {PAIRS};
"""
    + NOISE
    + """
static inline float octaves(float x, float y, float z) {
    float total = 0.0f;
    uniform float amplitude = 1.0f;
    #pragma unroll
    for (uniform int octave = 0; octave < OCTAVES; octave++) {
        total += amplitude * noise(pairs, x, y, z);
        x *= 2.0f, y *= 2.0f, z *= 2.0f, amplitude *= 0.5f;
    }
    return total;
}

export void perlin_noise(uniform float points[], uniform float out[], uniform int n) {
    uniform int first = 0;
    for (; first + programCount <= n; first += programCount) {
        float x, y, z;
        aos_to_soa3(points + 3 * first, &x, &y, &z);
        out[first + programIndex] = octaves(x, y, z);
    }
    foreach (i = first ... n) out[i] = octaves(points[3 * i], points[3 * i + 1], points[3 * i + 2]);
}
"""
)


def expected_noise(points: np.ndarray) -> np.ndarray:
    directions = np.array([[slope(code, *axis) for axis in np.eye(3)] for code in range(16)])
    total = np.zeros(len(points))
    for corner in np.ndindex(2, 2, 2):
        cells = np.floor(points).astype(np.int64) + corner
        codes = np.zeros(len(points), np.int64)
        for along in cells.T:
            codes = PERMUTATION_ARRAY[(codes + along) % PERIOD]
        offsets = points - cells
        total += fade(1 - np.abs(offsets)).prod(axis=1) * (directions[codes % 16] * offsets).sum(axis=1)
    return total


def build(h: int, w: int) -> Problem:
    # The texels of a planet's map, on a sphere around the origin.
    latitude, longitude = np.linspace(-1.5, 1.5, h)[:, None], np.linspace(0, 2 * np.pi, w, endpoint=False)
    texels = np.empty((h, w, 3), np.float32)
    texels[..., 0] = 9 * np.cos(latitude) * np.cos(longitude)
    texels[..., 1] = 9 * np.cos(latitude) * np.sin(longitude)
    texels[..., 2] = 9 * np.sin(latitude)
    n = h * w
    points, where = texels.reshape(n, 3), sample(n, 2**14)
    chosen = points[where].astype(np.float64)
    expected = np.sum([expected_noise(chosen * 2**octave) / 2**octave for octave in range(OCTAVES)], axis=0)
    return Problem((points, Output(n, np.float32, where, expected, tolerance=1e-4)), (n,), (n,))


APPLICATION = Application(
    "perlin_noise",
    (Kind.PERIODIC, Kind.TABLE, Kind.PYTHON_FLOATS, Kind.SHORT_ROWS),
    perlin_noise,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (7, 11), "cpu": (192, 384), "gpu": (2048, 4096)},
    common=COMMON,
    constants={"OCTAVES": OCTAVES, "PAIRS": ", ".join(map(str, PAIRS))},
)
