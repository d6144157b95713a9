"""Photography: smoothing that keeps edges, on bytes with clamped borders. Python floats and `exp`."""

import math

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

RADIUS = 3
SIGMA_SPACE, SIGMA_RANGE = 2.0, 25.0


@ka.kernel
def bilateral_filter(image: ka.Const, out, sigma_space, sigma_range):
    y, x = ka.indices()
    h, w = image.shape
    centre = np.float32(image[y, x])
    total = weights = 0.0
    for dy in range(-RADIUS, RADIUS + 1):
        for dx in range(-RADIUS, RADIUS + 1):
            value = np.float32(image[min(max(y + dy, 0), h - 1), min(max(x + dx, 0), w - 1)])
            distance = (dx * dx + dy * dy) / (2 * sigma_space**2)
            weight = math.exp(-distance - (value - centre) ** 2 / (2 * sigma_range**2))
            total += weight * value
            weights += weight
    out[y, x] = round(total / weights)


@serial
def loop(image, out, sigma_space, sigma_range):
    h, w = image.shape
    for y in range(h):
        for x in range(w):
            centre = np.float32(image[y, x])
            total = weights = 0.0
            for dy in range(-RADIUS, RADIUS + 1):
                for dx in range(-RADIUS, RADIUS + 1):
                    value = np.float32(image[min(max(y + dy, 0), h - 1), min(max(x + dx, 0), w - 1)])
                    distance = (dx * dx + dy * dy) / (2 * sigma_space**2)
                    weight = math.exp(-distance - (value - centre) ** 2 / (2 * sigma_range**2))
                    total += weight * value
                    weights += weight
            out[y, x] = round(total / weights)


COMMON = """
// The doubles are unused: `space` and `range` are the factors of the two squares in a power of two.
#define PARAMETERS const uint8_t *__restrict__ image, uint8_t *__restrict__ out, double, double, \\
    int h, int w, float space, float range
"""

CPP = """
// For x <= 0, as accurate as float32 allows. The library's would keep the loop from vectorising.
DEVICE float power_of_two(float x) {
    x = max(x, -100.0f);
    float whole = rintf(x), f = x - whole, scale;
    int bits = ((int)whole + 127) << 23;
    memcpy(&scale, &bits, 4);
    return scale * (POLYNOMIAL);
}

extern "C" void bilateral_filter(PARAMETERS) {
    // A strip of a row becomes floats once, with its clamped ends, and then serves every `dx`.
    const int STRIP = 512;
    float row[STRIP + 2 * RADIUS], centres[STRIP], totals[STRIP], weights[STRIP];
    for (int y = 0; y < h; y++)
        for (int first = 0; first < w; first += STRIP) {
            int size = min(STRIP, w - first);
            for (int x = 0; x < size; x++) centres[x] = image[y * w + first + x], totals[x] = weights[x] = 0;
            for (int dy = -RADIUS; dy <= RADIUS; dy++) {
                const uint8_t *from = image + min(max(y + dy, 0), h - 1) * w;
                for (int x = 0; x < size; x++) row[RADIUS + x] = from[first + x];
                for (int k = 0; k < RADIUS; k++) {
                    row[k] = from[max(first - RADIUS + k, 0)];
                    row[RADIUS + size + k] = from[min(first + size + k, w - 1)];
                }
                for (int x = 0; x < size; x++) {
                    float total = totals[x], sum = weights[x];
                    #pragma GCC unroll 16
                    for (int dx = -RADIUS; dx <= RADIUS; dx++) {
                        float value = row[RADIUS + x + dx], step = value - centres[x];
                        float weight = power_of_two(space * (dx * dx + dy * dy) + range * step * step);
                        total += weight * value, sum += weight;
                    }
                    totals[x] = total, weights[x] = sum;
                }
            }
            for (int x = 0; x < size; x++) out[y * w + first + x] = (int)rintf(totals[x] / weights[x]);
        }
}
"""

CUDA = """
extern "C" __global__ void bilateral_filter(PARAMETERS) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    float centre = image[y * w + x], total = 0.0f, weights = 0.0f;
    #pragma unroll
    for (int dy = -RADIUS; dy <= RADIUS; dy++) {
        const uint8_t *row = image + min(max(y + dy, 0), h - 1) * w;
        #pragma unroll
        for (int dx = -RADIUS; dx <= RADIUS; dx++) {
            float value = row[min(max(x + dx, 0), w - 1)], step = value - centre;
            float weight = exp2f(space * (dx * dx + dy * dy) + range * step * step);
            total += weight * value, weights += weight;
        }
    }
    out[y * w + x] = __float2int_rn(total / weights);
}
"""

ISPC = """
static const uniform int STRIP = 512;

// For x <= 0, as accurate as float32 allows. The library's `exp` pays for cases that cannot arise here.
static inline float power_of_two(float x) {
    x = max(x, -100.0f);
    float whole = round(x);
    float f = x - whole;
    return floatbits(((int)whole + 127) << 23) * (POLYNOMIAL);
}

export void bilateral_filter(const uniform uint8 image[], uniform uint8 out[], uniform double sigma_space,
                             uniform double sigma_range, uniform int h, uniform int w, uniform float space,
                             uniform float range) {
    // A strip of a row becomes floats once, with its clamped ends, and then serves every `dx`.
    uniform float row[STRIP + 2 * RADIUS], centres[STRIP], totals[STRIP], weights[STRIP];
    for (uniform int y = 0; y < h; y++)
        for (uniform int first = 0; first < w; first += STRIP) {
            uniform int size = min(STRIP, w - first);
            foreach (x = 0 ... size) {
                centres[x] = (int)image[y * w + first + x];
                totals[x] = 0;
                weights[x] = 0;
            }
            for (uniform int dy = -RADIUS; dy <= RADIUS; dy++) {
                const uniform uint8 *uniform from = image + clamp(y + dy, 0, h - 1) * w;
                foreach (x = 0 ... size) row[RADIUS + x] = (int)from[first + x];
                for (uniform int k = 0; k < RADIUS; k++) {
                    row[k] = from[max(first - RADIUS + k, 0)];
                    row[RADIUS + size + k] = from[min(first + size + k, w - 1)];
                }
                foreach (x = 0 ... size) {
                    float centre = centres[x], total = totals[x], sum = weights[x];
                    #pragma unroll
                    for (uniform int dx = -RADIUS; dx <= RADIUS; dx++) {
                        float value = row[RADIUS + dx + x];
                        float step = value - centre;
                        float weight = power_of_two(space * (dx * dx + dy * dy) + range * step * step);
                        total += weight * value;
                        sum += weight;
                    }
                    totals[x] = total;
                    weights[x] = sum;
                }
            }
            foreach (x = 0 ... size) out[y * w + first + x] = (uint8)(int)round(totals[x] / weights[x]);
        }
}
"""


def power_polynomial() -> str:
    """2**f from -1/2 to 1/2, as C in Horner's form."""
    fit = np.polynomial.Chebyshev.interpolate(np.exp2, 5, domain=(-0.5, 0.5))
    *rest, last = fit.convert(kind=np.polynomial.Polynomial).coef
    return "".join(f"{c:.9e}f + f * (" for c in rest) + f"{last:.9e}f" + ")" * len(rest)


def build(h: int, w: int) -> Problem:
    # Flat patches with sharp edges between them, and noise.
    patches = uniform((h // 11 + 1, w // 17 + 1), seed=1, high=215, dtype=np.uint8)
    image = patches.repeat(11, 0).repeat(17, 1)[:h, :w] + uniform((h, w), seed=2, high=40, dtype=np.uint8)
    y, x = where = np.ix_(sample(h, 2**6), sample(w, 2**8))
    dy, dx = np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1].reshape(2, -1, 1, 1)
    values = image[(y + dy).clip(0, h - 1), (x + dx).clip(0, w - 1)].astype(np.float64)
    space, tone = -0.5 / SIGMA_SPACE**2, -0.5 / SIGMA_RANGE**2
    weights = np.exp(space * (dx**2 + dy**2) + tone * (values - image[where]) ** 2)
    expected = np.rint(np.average(values, axis=0, weights=weights)).astype(np.uint8)
    # A mean near a half may round either way.
    out = Output((h, w), np.uint8, where, expected, outliers=3e-3)
    factors = np.float32(space / math.log(2)), np.float32(tone / math.log(2))
    return Problem((image, out, SIGMA_SPACE, SIGMA_RANGE), (h, w), (h, w, *factors))


APPLICATION = Application(
    "bilateral_filter",
    (Kind.SMALL_INTEGERS, Kind.PYTHON_FLOATS),
    bilateral_filter,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (13, 43), "cpu": (360, 480), "gpu": (3072, 4096)},
    common=COMMON,
    constants={"RADIUS": RADIUS, "POLYNOMIAL": power_polynomial()},
)
