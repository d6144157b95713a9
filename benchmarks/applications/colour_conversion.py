"""Video: interleaved RGB to full-range YCbCr in fixed point, on bytes in rows of three."""

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform


@ka.function
def clamp(value):
    return min(max(value, 0), 255)


@ka.kernel
def colour_conversion(rgb: ka.Const, out):
    y, x = ka.indices()
    r, g, b = rgb[y, x, 0], rgb[y, x, 1], rgb[y, x, 2]
    out[y, x, 0] = clamp((77 * r + 150 * g + 29 * b + 128) >> 8)
    out[y, x, 1] = clamp(((-43 * r - 85 * g + 128 * b + 128) >> 8) + 128)
    out[y, x, 2] = clamp(((128 * r - 107 * g - 21 * b + 128) >> 8) + 128)


@serial
def loop(rgb, out):
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            r, g, b = rgb[y, x, 0], rgb[y, x, 1], rgb[y, x, 2]
            out[y, x, 0] = min(max((77 * r + 150 * g + 29 * b + 128) >> 8, 0), 255)
            out[y, x, 1] = min(max(((-43 * r - 85 * g + 128 * b + 128) >> 8) + 128, 0), 255)
            out[y, x, 2] = min(max(((128 * r - 107 * g - 21 * b + 128) >> 8) + 128, 0), 255)


CPP = """
// Only chroma can leave the range, and only upwards. Clamping it first keeps all within 16 bits.
DEVICE uint8_t chroma(int16_t sum) { return (uint16_t)(min<int16_t>(sum, 32639) + 32896) >> 8; }

extern "C" void colour_conversion(const uint8_t *__restrict__ rgb, uint8_t *__restrict__ out, int h, int w) {
    for (int i = 0; i < h * w; i++) {
        uint8_t r = rgb[3 * i], g = rgb[3 * i + 1], b = rgb[3 * i + 2];
        out[3 * i] = (uint16_t)(77 * r + 150 * g + 29 * b + 128) >> 8;
        out[3 * i + 1] = chroma(-43 * r - 85 * g + 128 * b);
        out[3 * i + 2] = chroma(128 * r - 107 * g - 21 * b);
    }
}
"""

CUDA = """
extern "C" __global__ void colour_conversion(
    const uint8_t *__restrict__ rgb, uint8_t *__restrict__ out, int h, int w
) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    rgb += 3 * (y * w + x);
    out += 3 * (y * w + x);
    int r = rgb[0], g = rgb[1], b = rgb[2];
    // Only chroma can leave the range, and only upwards.
    out[0] = (77 * r + 150 * g + 29 * b + 128) >> 8;
    out[1] = min(((-43 * r - 85 * g + 128 * b + 128) >> 8) + 128, 255);
    out[2] = min(((128 * r - 107 * g - 21 * b + 128) >> 8) + 128, 255);
}
"""

ISPC = """
// From the low three bytes of a word to the same. Only chroma can leave the range, and only upwards.
static inline uint32 convert(uint32 pixel) {
    int r = pixel & 255, g = (pixel >> 8) & 255, b = (pixel >> 16) & 255;
    int luma = (77 * r + 150 * g + 29 * b + 128) >> 8;
    int cb = min(-43 * r - 85 * g + 128 * b + 32896, 65535) & 0xFF00;
    int cr = min(128 * r - 107 * g - 21 * b + 32896, 65535) & 0xFF00;
    return luma | cb | (cr << 8);
}

export void colour_conversion(uniform uint8 rgb[], uniform uint8 out[], uniform int h, uniform int w) {
    // There is no gather or scatter of bytes, so each instance takes four pixels as three words.
    uniform int whole = h * w - h * w % (4 * programCount);
    for (uniform int i = 0; i < whole; i += 4 * programCount) {
        int a, b, c;
        aos_to_soa3((uniform int *uniform)(rgb + 3 * i), &a, &b, &c);
        uint32 p0 = convert(a), p1 = convert(((uint32)a >> 24) | (b << 8));
        uint32 p2 = convert(((uint32)b >> 16) | (c << 16)), p3 = convert((uint32)c >> 8);
        a = p0 | (p1 << 24);
        b = (p1 >> 8) | (p2 << 16);
        c = (p2 >> 16) | (p3 << 8);
        soa_to_aos3(a, b, c, (uniform int *uniform)(out + 3 * i));
    }
    foreach (i = whole ... h * w) {
        uint32 pixel = convert(rgb[3 * i] | ((uint32)rgb[3 * i + 1] << 8) | ((uint32)rgb[3 * i + 2] << 16));
        for (uniform int k = 0; k < 3; k++) out[3 * i + k] = (uint8)(pixel >> (8 * k));
    }
}
"""


def build(h: int, w: int) -> Problem:
    rgb = uniform((h, w, 3), seed=1, high=256, dtype=np.uint8)
    rgb[0, 0], rgb[-1, -1] = (255, 0, 0), (0, 0, 255)  # these need the clamp
    where = np.unravel_index(sample(h * w, 2**14), (h, w))
    matrix = np.array([[77, 150, 29], [-43, -85, 128], [128, -107, -21]])
    expected = np.clip((rgb[where] @ matrix.T + 128) // 256 + (0, 128, 128), 0, 255)
    return Problem((rgb, Output(rgb.shape, np.uint8, where, expected)), (h, w), extents=(h, w))


APPLICATION = Application(
    "colour_conversion",
    (Kind.SMALL_INTEGERS, Kind.SHORT_ROWS),
    colour_conversion,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (7, 43), "cpu": (1080, 1920), "gpu": (4320, 7680)},
)
