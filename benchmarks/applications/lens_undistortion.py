"""Photogrammetry: a lens's distortion taken out of an RGB photograph. Bilinear gathers of bytes in threes."""

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform


@ka.kernel
def lens_undistortion(image: ka.Const, camera: ka.Const, distortion: ka.Const, out):
    row, column = ka.indices()
    fx, fy, cx, cy = camera
    k1, k2, p1, p2, k3 = distortion
    x, y = (column - cx) / fx, (row - cy) / fy
    r2 = x * x + y * y
    radial = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
    u = cx + fx * (x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x))
    v = cy + fy * (y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y))
    if 0 <= u < image.shape[1] - 1 and 0 <= v < image.shape[0] - 1:
        i, j = int(v), int(u)
        s, t = u - j, v - i
        for c in range(3):
            top = (1 - s) * image[i, j, c] + s * image[i, j + 1, c]
            bottom = (1 - s) * image[i + 1, j, c] + s * image[i + 1, j + 1, c]
            out[row, column, c] = int((1 - t) * top + t * bottom + 0.5)
    else:
        out[row, column] = 0


@serial
def loop(image, camera, distortion, out):
    fx, fy, cx, cy = camera
    k1, k2, p1, p2, k3 = distortion
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            x, y = (column - cx) / fx, (row - cy) / fy
            r2 = x * x + y * y
            radial = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
            u = cx + fx * (x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x))
            v = cy + fy * (y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y))
            if 0 <= u < image.shape[1] - 1 and 0 <= v < image.shape[0] - 1:
                i, j = int(v), int(u)
                s, t = u - j, v - i
                for c in range(3):
                    top = (1 - s) * image[i, j, c] + s * image[i, j + 1, c]
                    bottom = (1 - s) * image[i + 1, j, c] + s * image[i + 1, j + 1, c]
                    out[row, column, c] = int((1 - t) * top + t * bottom + 0.5)
            else:
                out[row, column] = 0


# Text for all three twins. The two images have one shape.
GEOMETRY = """
struct Source { int at, inside; float s, t; };

DEVICE Source source(UNIFORM int row, int column, const UNIFORM float camera[], const UNIFORM float d[],
                     UNIFORM int h, UNIFORM int w, UNIFORM float per_fx, UNIFORM float per_fy) {
    UNIFORM float y = (row - camera[3]) * per_fy;
    float x = (column - camera[2]) * per_fx;
    float r2 = x * x + y * y;
    float scale = 1 + 2 * d[2] * y + 2 * d[3] * x + r2 * (d[0] + r2 * (d[1] + r2 * d[4]));
    float u = camera[2] + camera[0] * (x * scale + d[3] * r2);
    float v = camera[3] + camera[1] * (y * scale + d[2] * r2);
    int i = v, j = u, inside = MASK((u >= 0) & (u < w - 1) & (v >= 0) & (v < h - 1));
    Source found = {3 * (i * w + j) & inside, inside, u - j, v - i};
    return found;
}
"""

# The CPU's twins copy eight bytes of each of a pixel's two rows, the lower from two bytes earlier so that it
# stays within the image. That costs less than four gathers.
BLEND = """
#define STRIP 256
#define BYTE(word) TO_FLOATS(word & 255 * unit)

// Each channel keeps its place in the word, which only scales it.
DEVICE Ints blend(Ints top0, Ints top1, Ints bottom0, Ints bottom1, Floats s, Floats t) {
    Ints b = (top0 >> 24 & 255) | top1 << 8, c = (bottom0 >> 16 & 65535) | bottom1 << 16, d = bottom1 >> 8;
    Ints pixel = top0 & 0;
    Floats both = s * t;
    Floats right = s - both, down = t - both, neither = 1 - s - t + both;
    for (UNIFORM int k = 0, unit = 1; k < 3; k++, unit <<= 8) {
        Floats sum = 0.5f * unit + neither * BYTE(top0) + right * BYTE(b) + down * BYTE(c);
        pixel |= TO_INTS(sum + both * BYTE(d)) & 255 * unit;
    }
    return pixel;
}
"""

COMMON = (
    """
#define PARAMETERS const uint8_t *__restrict__ image, const float *__restrict__ camera, \\
    const float *__restrict__ distortion, uint8_t *__restrict__ out, int h, int w, float per_fx, float per_fy
#define UNIFORM
#define MASK(condition) -(int)(condition)
"""
    + GEOMETRY
)

CPP = (
    """
typedef int Ints __attribute__((vector_size(32), may_alias));
typedef float Floats __attribute__((vector_size(32), may_alias));
typedef int64_t Longs __attribute__((vector_size(32)));
typedef uint8_t Bytes __attribute__((vector_size(16), aligned(1), may_alias));
typedef int64_t Unaligned __attribute__((aligned(1), may_alias));
#define TO_FLOATS(x) __builtin_convertvector(x, Floats)
#define TO_INTS(x) __builtin_convertvector(x, Ints)
"""
    + BLEND
    + """
DEVICE void fetch(const uint8_t *image, const int *at, Ints &first, Ints &second) {
    auto load = [&](int p) { return *(const Unaligned *)(image + at[p]); };
    Floats a = (Floats)Longs{load(0), load(1), load(4), load(5)};
    Floats b = (Floats)Longs{load(2), load(3), load(6), load(7)};
    first = (Ints)__builtin_shufflevector(a, b, 0, 2, 8, 10, 4, 6, 12, 14);
    second = (Ints)__builtin_shufflevector(a, b, 1, 3, 9, 11, 5, 7, 13, 15);
}

extern "C" void lens_undistortion(PARAMETERS) {
    alignas(64) int at[STRIP], inside[STRIP], pixels[STRIP];
    alignas(64) float s[STRIP], t[STRIP];
    for (int row = 0; row < h; row++)
        for (int first = 0; first < w; first += STRIP) {
            int size = min(STRIP, w - first), padded = (size + 7) & -8;
            for (int p = 0; p < padded; p++) {
                Source found = source(row, first + p, camera, distortion, h, w, per_fx, per_fy);
                at[p] = found.at, inside[p] = found.inside, s[p] = found.s, t[p] = found.t;
            }
            for (long p = 0; p < size; p += 8) {
                Ints a, b, c, d;
                fetch(image, at + p, a, b), fetch(image + 3 * w - 2, at + p, c, d);
                Ints mixed = blend(a, b, c, d, *(Floats *)(s + p), *(Floats *)(t + p));
                *(Ints *)(pixels + p) = mixed & *(Ints *)(inside + p);
            }
            uint8_t *to = out + 3 * (row * w + first);
            const Bytes packing = {0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14};
            long p = 0;
            for (; p + 6 <= size; p += 4)
                *(Bytes *)(to + 3 * p) = __builtin_shuffle(*(Bytes *)(pixels + p), packing);
            for (; p < size; p++) memcpy(to + 3 * p, pixels + p, 3);
        }
}
"""
)

CUDA = """
DEVICE float mix(float a, float b, float t) { return a + t * (b - a); }

extern "C" __global__ void lens_undistortion(PARAMETERS) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    Source found = source(row, column, camera, distortion, h, w, per_fx, per_fy);
    const uint8_t *upper = image + found.at, *lower = upper + 3 * w;
    out += 3 * (row * w + column);
    for (int c = 0; c < 3; c++) {
        float top = mix(upper[c], upper[c + 3], found.s), bottom = mix(lower[c], lower[c + 3], found.s);
        out[c] = (int)(mix(top, bottom, found.t) + 0.5f) & found.inside;
    }
}
"""

ISPC = (
    """
#define DEVICE static inline
#define UNIFORM uniform
#define MASK(condition) select(condition, -1, 0)
#define Ints int
#define Floats float
#define TO_FLOATS(x) (float)(x)
#define TO_INTS(x) (int)(x)
"""
    + GEOMETRY
    + BLEND
    + """
export void lens_undistortion(uniform uint8 image[], const uniform float camera[],
                              const uniform float distortion[], uniform uint8 out[], uniform int h,
                              uniform int w, uniform float per_fx, uniform float per_fy) {
    uniform int at[STRIP], inside[STRIP], near[4 * STRIP], pixels[STRIP];
    uniform float s[STRIP], t[STRIP], lens[9];
    for (uniform int k = 0; k < 9; k++) lens[k] = k < 4 ? camera[k] : distortion[k - 4];
    for (uniform int row = 0; row < h; row++)
        for (uniform int first = 0; first < w; first += STRIP) {
            uniform int size = min(STRIP, w - first);
            foreach (p = 0 ... size) {
                Source found = source(row, first + p, lens, lens + 4, h, w, per_fx, per_fy);
                at[p] = found.at, inside[p] = found.inside, s[p] = found.s, t[p] = found.t;
            }
            #pragma unroll 4
            for (uniform int p = 0; p < size; p++) {
                uniform uint8 *uniform from = image + at[p];
                memcpy(&near[4 * p], from, 8);
                memcpy(&near[4 * p + 2], from + 3 * w - 2, 8);
            }
            for (uniform int start = 0; start < size; start += programCount) {
                int p = start + programIndex, a, b, c, d;
                aos_to_soa4(near + 4 * start, &a, &b, &c, &d);
                pixels[p] = blend(a, b, c, d, s[p], t[p]) & inside[p];
            }
            uniform uint8 *uniform to = out + 3 * (row * w + first);
            #pragma unroll 4
            for (uniform int p = 0; p < size - 1; p++) memcpy(to + 3 * p, &pixels[p], 4);
            memcpy(to + 3 * (size - 1), &pixels[size - 1], 3);
        }
}
"""
)


def build(h: int, w: int) -> Problem:
    image = uniform((h, w, 3), seed=1, high=256, dtype=np.uint8)
    camera = np.array([0.8 * w, 0.81 * w, 0.51 * w, 0.48 * h], np.float32)
    distortion = np.array([0.12, -0.05, 0.002, -0.001, 0.01], np.float32)  # it leaves a black margin
    (fx, fy, cx, cy), (k1, k2, p1, p2, k3) = camera.tolist(), distortion.tolist()
    row, column = np.divmod(sample(h * w, 2**16), w)
    # Brown's model in complex numbers.
    z, p = (column - cx) / fx + 1j * (row - cy) / fy, complex(p2, p1)
    z = z * np.polyval([k3, k2, k1, 1], abs(z) ** 2) + 2 * p * abs(z) ** 2 + p.conjugate() * z**2
    u, v = cx + fx * z.real, cy + fy * z.imag
    margin = np.minimum.reduce([u, w - 1 - u, v, h - 1 - v])
    total = 0
    for i, j in np.ndindex(2, 2):
        y, x = np.floor(v).astype(np.int64) + i, np.floor(u).astype(np.int64) + j
        total += ((margin > 0) * (1 - abs(y - v)) * (1 - abs(x - u)))[:, None] * image[y % h, x % w]
    # Coordinates in float32 may move a value by one level, or a pixel over the image's edge.
    clear = abs(margin) > 0.01
    out = Output(image.shape, np.uint8, (row[clear], column[clear]), np.rint(total[clear]), tolerance=0.011)
    return Problem((image, camera, distortion, out), (h, w), (h, w, *(1 / camera[:2])))


APPLICATION = Application(
    "lens_undistortion",
    (Kind.SMALL_INTEGERS, Kind.SHORT_ROWS),
    lens_undistortion,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (11, 19), "cpu": (750, 1000), "gpu": (6144, 9216)},
    common=COMMON,
)
