"""Remote sensing: a synthetic-aperture image by backprojection. Complex echoes, and ranges in float64."""

import math

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

# In metres.
WAVELENGTH, BIN = 0.031, 0.15
SPACING = 0.25
ORBIT, HEIGHT = 7000.0, 5000.0


@ka.kernel
def radar_backprojection(echoes: ka.Const, antennas: ka.Const, image, spacing, nearest):
    row, column = ka.indices()
    h, w = image.shape
    x, y = (column - w / 2) * spacing, (row - h / 2) * spacing
    total = np.complex64(0)
    for pulse in range(echoes.shape[0]):
        dx, dy, dz = antennas[pulse, 0] - x, antennas[pulse, 1] - y, antennas[pulse, 2]
        distance = math.sqrt(dx * dx + dy * dy + dz * dz)
        place = (distance - nearest) / BIN
        if 0 <= place < echoes.shape[1] - 1:
            k = int(place)
            f = np.float32(place - k)
            echo = (1 - f) * echoes[pulse, k] + f * echoes[pulse, k + 1]
            turns = distance * (2 / WAVELENGTH)
            phase = 2 * math.pi * np.float32(turns - math.floor(turns))
            total += echo * complex(math.cos(phase), math.sin(phase))
    image[row, column] = total


@serial
def loop(echoes, antennas, image, spacing, nearest):
    h, w = image.shape
    for row in range(h):
        for column in range(w):
            x, y = (column - w / 2) * spacing, (row - h / 2) * spacing
            total = np.complex64(0)
            for pulse in range(echoes.shape[0]):
                dx, dy, dz = antennas[pulse, 0] - x, antennas[pulse, 1] - y, antennas[pulse, 2]
                distance = math.sqrt(dx * dx + dy * dy + dz * dz)
                place = (distance - nearest) / BIN
                if 0 <= place < echoes.shape[1] - 1:
                    k = int(place)
                    f = np.float32(place - k)
                    echo = (np.float32(1) - f) * echoes[pulse, k] + f * echoes[pulse, k + 1]
                    turns = distance * (2 / WAVELENGTH)
                    phase = np.float32(2 * math.pi * (turns - math.floor(turns)))
                    total += echo * complex(math.cos(phase), math.sin(phase))
            image[row, column] = total


COMMON = """
#define PARAMETERS const float *__restrict__ echoes, const double *__restrict__ antennas, \\
    float *__restrict__ image, double spacing, double nearest, int pulses, int bins, int h, int w
"""

CPP = """
typedef float Four __attribute__((vector_size(16), aligned(4)));
typedef float Eight __attribute__((vector_size(32), aligned(4)));
#define AT(array) (*(Eight *)(array + p))

// Eight pixels' two echoes, by one load for each and a transposition.
DEVICE void fetch(const float *line, const int *ks, Eight parts[4]) {
    Eight rows[4];
    for (int k = 0; k < 4; k++) {
        Four low = *(const Four *)(line + 2L * ks[k]), high = *(const Four *)(line + 2L * ks[k + 4]);
        rows[k] = __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7);
    }
    Eight pairs[4];
    for (int k = 0; k < 2; k++) {
        pairs[k] = __builtin_shufflevector(rows[2 * k], rows[2 * k + 1], 0, 1, 8, 9, 4, 5, 12, 13);
        pairs[k + 2] = __builtin_shufflevector(rows[2 * k], rows[2 * k + 1], 2, 3, 10, 11, 6, 7, 14, 15);
    }
    for (int k = 0; k < 4; k += 2) {
        parts[k] = __builtin_shufflevector(pairs[k], pairs[k + 1], 0, 2, 8, 10, 4, 6, 12, 14);
        parts[k + 1] = __builtin_shufflevector(pairs[k], pairs[k + 1], 1, 3, 9, 11, 5, 7, 13, 15);
    }
}

extern "C" void radar_backprojection(PARAMETERS) {
    // A strip of pixels takes each pulse together: first the geometry in float64, and then the sums.
    const int STRIP = 128;
    double xs[STRIP];
    int ks[STRIP] = {};
    float fs[STRIP] = {}, ts[STRIP] = {}, gains[STRIP] = {}, reals[STRIP] = {}, imaginaries[STRIP] = {};
    for (int row = 0; row < h; row++)
        for (int first = 0; first < w; first += STRIP) {
            int size = min(STRIP, w - first);
            for (int p = 0; p < size; p++)
                xs[p] = (first + p - 0.5 * w) * spacing, reals[p] = imaginaries[p] = 0;
            for (int pulse = 0; pulse < pulses; pulse++) {
                const double *antenna = antennas + 3 * pulse;
                double dy = antenna[1] - (row - 0.5 * h) * spacing, rest = dy * dy + antenna[2] * antenna[2];
                for (int p = 0; p < size; p++) {
                    double dx = antenna[0] - xs[p], distance = sqrt(dx * dx + rest);
                    double place = (distance - nearest) * (1 / BIN), whole = floor(place);
                    double turns = distance * (2 / WAVELENGTH);
                    int k = whole;
                    bool inside = (uint32_t)k < (uint32_t)(bins - 1);
                    ks[p] = inside ? k : 0, gains[p] = inside ? 1.0f : 0.0f;
                    fs[p] = place - whole, ts[p] = 2 * (float)(turns - rint(turns));
                }
                const float *line = echoes + 2 * pulse * bins;
                for (int p = 0; p < size; p += 8) {
                    Eight near[4];
                    fetch(line, ks + p, near);
                    Eight f = AT(fs), halves = AT(ts) + 0x1.8p23f - 0x1.8p23f, r = AT(ts) - halves, z = r * r;
                    Eight gain = halves == 0 ? AT(gains) : -AT(gains), c = COSINE, s = r * (SINE);
                    Eight real = gain * (near[0] + f * (near[2] - near[0]));
                    Eight imaginary = gain * (near[1] + f * (near[3] - near[1]));
                    AT(reals) = AT(reals) + real * c - imaginary * s;
                    AT(imaginaries) = AT(imaginaries) + real * s + imaginary * c;
                }
            }
            float *to = image + 2 * (row * w + first);
            for (int p = 0; p < size; p++) to[2 * p] = reals[p], to[2 * p + 1] = imaginaries[p];
        }
}
"""

CUDA = """
extern "C" __global__ void radar_backprojection(PARAMETERS) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    double x = (column - 0.5 * w) * spacing, y = (row - 0.5 * h) * spacing;
    const float2 *line = (const float2 *)echoes;
    float2 total = {0, 0};
    for (int pulse = 0; pulse < pulses; pulse++, line += bins, antennas += 3) {
        double dx = antennas[0] - x, dy = antennas[1] - y, dz = antennas[2];
        double distance = sqrt(dx * dx + dy * dy + dz * dz), place = (distance - nearest) * (1 / BIN);
        int k = __double2int_rd(place);
        if ((uint32_t)k < (uint32_t)(bins - 1)) {
            double turns = distance * (2 / WAVELENGTH);
            float f = place - k, s, c;
            sincospif(2 * (float)(turns - rint(turns)), &s, &c);
            float2 a = line[k], b = line[k + 1];
            float real = a.x + f * (b.x - a.x), imaginary = a.y + f * (b.y - a.y);
            total.x = total.x + real * c - imaginary * s, total.y = total.y + real * s + imaginary * c;
        }
    }
    ((float2 *)image)[row * w + column] = total;
}
"""

ISPC = """
#define SUFFIXED(literal) (literal##d)
#define REAL(literal) SUFFIXED(literal)
static const uniform int STRIP = 128;

export void radar_backprojection(const uniform float echoes[], const uniform double antennas[],
                                 uniform float image[], uniform double spacing, uniform double nearest,
                                 uniform int pulses, uniform int bins, uniform int h, uniform int w) {
    // Four gathers would cost more than a copy of each pixel's two echoes and a transposition.
    uniform double xs[STRIP];
    uniform int ks[STRIP];
    uniform float fs[STRIP], ts[STRIP], gains[STRIP], near[4 * STRIP], reals[STRIP], imaginaries[STRIP];
    for (uniform int row = 0; row < h; row++)
        for (uniform int first = 0; first < w; first += STRIP) {
            uniform int size = min(STRIP, w - first);
            uniform int padded = (size + programCount - 1) & -programCount;
            foreach (p = 0 ... padded)
                xs[p] = (first + p - 0.5d * w) * spacing, reals[p] = 0, imaginaries[p] = 0;
            for (uniform int pulse = 0; pulse < pulses; pulse++) {
                const uniform double *uniform antenna = antennas + 3 * pulse;
                uniform double dy = antenna[1] - (row - 0.5d * h) * spacing;
                uniform double along = antenna[0], rest = dy * dy + antenna[2] * antenna[2];
                foreach (p = 0 ... padded) {
                    double dx = along - xs[p];
                    double distance = sqrt(dx * dx + rest);
                    double place = (distance - nearest) * (1 / REAL(BIN));
                    double whole = floor(place), turns = distance * (2 / REAL(WAVELENGTH));
                    int k = whole;
                    bool inside = (uint32)k < (uint32)(bins - 1);
                    ks[p] = select(inside, k, 0), gains[p] = select(inside, 1.0f, 0.0f);
                    fs[p] = place - whole, ts[p] = turns - round(turns);
                }
                const uniform int64 *uniform line = (const uniform int64 *uniform)echoes + pulse * bins;
                #pragma unroll 4
                for (uniform int p = 0; p < padded; p++)
                    memcpy(near + 4 * p, (void *uniform)(line + ks[p]), 16);
                for (uniform int start = 0; start < padded; start += programCount) {
                    int p = start + programIndex;
                    float parts[4];
                    aos_to_soa4(near + 4 * start, &parts[0], &parts[1], &parts[2], &parts[3]);
                    float halves = round(2 * ts[p]);
                    float r = 2 * ts[p] - halves;
                    float z = r * r;
                    float gain = select(halves == 0, gains[p], -gains[p]), c = COSINE, s = r * (SINE);
                    float real = gain * (parts[0] + fs[p] * (parts[2] - parts[0]));
                    float imaginary = gain * (parts[1] + fs[p] * (parts[3] - parts[1]));
                    reals[p] = reals[p] + real * c - imaginary * s;
                    imaginaries[p] = imaginaries[p] + real * s + imaginary * c;
                }
            }
            uniform float *uniform to = image + 2 * (row * w + first);
            for (uniform int p = 0; p < size; p++) to[2 * p] = reals[p], to[2 * p + 1] = imaginaries[p];
        }
}
"""


def in_squares(function) -> str:
    """An even function of r from -1/2 to 1/2, to float32's accuracy, as C in Horner's form in z = r * r."""
    fit = np.polynomial.Chebyshev.interpolate(lambda z: function(np.sqrt(z)), 4, domain=(0, 0.25))
    return " + z * (".join(f"{c:.9e}f" for c in fit.convert(kind=np.polynomial.Polynomial).coef) + ")" * 4


def build(h: int, w: int, pulses: int) -> Problem:
    angles = 0.6 + np.linspace(0, 0.06, pulses)
    antennas = np.c_[ORBIT * np.cos(angles), ORBIT * np.sin(angles), np.full(pulses, HEIGHT)]
    antennas += uniform((pulses, 3), seed=1, low=-0.3, high=0.3, dtype=np.float64)
    # Two corners of the image lie outside the recorded ranges.
    bins = round(max(h, w) * SPACING / BIN)
    nearest = math.hypot(ORBIT, HEIGHT) - bins * BIN / 2
    echoes = uniform((pulses, 2 * bins), seed=2, low=-1, high=1).view(np.complex64)
    row, column = where = np.divmod(sample(h * w, 2**12), w)
    ground = np.c_[column - w / 2, row - h / 2, 0 * row] * SPACING
    expected = np.zeros(row.size, np.complex128)
    for antenna, line in zip(antennas, echoes, strict=True):
        distances = np.linalg.norm(antenna - ground, axis=1)
        found = np.interp(distances, nearest + BIN * np.arange(bins), line, left=0, right=0)
        expected += found * np.exp(4j * np.pi * distances / WAVELENGTH)
    image = Output((h, w), np.complex64, where, expected, tolerance=1e-5)
    return Problem((echoes, antennas, image, SPACING, nearest), (h, w), (pulses, bins, h, w))


APPLICATION = Application(
    "radar_backprojection",
    (Kind.SHORT_ROWS, Kind.PYTHON_FLOATS),
    radar_backprojection,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (17, 21, 5), "cpu": (96, 112, 64), "gpu": (1024, 1024, 64)},
    common=COMMON,
    constants={
        "WAVELENGTH": repr(WAVELENGTH),
        "BIN": repr(BIN),
        "COSINE": in_squares(lambda r: np.cos(np.pi * r)),
        "SINE": in_squares(lambda r: np.sin(np.pi * r) / r),
    },
)
