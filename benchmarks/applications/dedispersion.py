"""Radio astronomy: a pulsar search sums a spectrogram of bytes along trial delays. Periodic indices."""

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform


@ka.kernel
def dedispersion(power: ka.Const, delays: ka.Const, series):
    trial, t = ka.indices()
    channels, n = power.shape
    total = 0
    for c in range(channels):
        total += power[c, (t + delays[trial, c]) % n]
    series[trial, t] = total


@serial
def loop(power, delays, series):
    channels, n = power.shape
    for trial in range(len(delays)):
        for t in range(n):
            total = 0
            for c in range(channels):
                total += power[c, (t + delays[trial, c]) % n]
            series[trial, t] = total


COMMON = """
// Delays are from 0 up to `n`. There are at most 256 channels, so a sum fits 16 bits.
#define PARAMETERS const uint8_t *__restrict__ power, const int *__restrict__ delays, \\
    float *__restrict__ series, int trials, int channels, int n
"""

CPP = """
#ifdef __AVX512BW__
const int LANES = 32;
#else
const int LANES = 16;
#endif
const int VECTORS = 4, SPAN = 2 * LANES * VECTORS;
typedef uint16_t Pairs __attribute__((vector_size(2 * LANES), aligned(1), may_alias));
#define EACH(k, n) _Pragma("GCC unroll 8") for (int k = 0; k < n; k++)

// Bytes are summed in pairs, without widening. The odd ones are also summed alone, and taken out at the end.
extern "C" void dedispersion(PARAMETERS) {
    // A span that would cross the end of its row is read from a copy of the two ends, joined.
    uint8_t seams[256][2 * SPAN];
    for (int c = 0, end = min(SPAN, n); c < channels; c++) {
        const uint8_t *row = power + (long)c * n;
        memcpy(seams[c] + SPAN - end, row + n - end, end), memcpy(seams[c] + SPAN, row, end);
    }
    for (int first = 0; first < n; first += SPAN)
        for (int trial = 0; trial < trials; trial++) {
            Pairs both[VECTORS] = {}, odd[VECTORS] = {};
            const uint8_t *row = power;
            #pragma GCC unroll 2
            for (int c = 0; c < channels; c++, row += n) {
                int at = first + delays[trial * channels + c];
                at -= at >= n ? n : 0;
                const uint8_t *from = at + SPAN > n ? seams[c] + (at + SPAN - n) : row + at;
                EACH(v, VECTORS) {
                    Pairs pairs = ((const Pairs *)from)[v];
                    both[v] += pairs, odd[v] += pairs >> 8;
                }
            }
            uint16_t evens[SPAN / 2], odds[SPAN / 2];
            EACH(v, VECTORS) ((Pairs *)evens)[v] = both[v] - (odd[v] << 8), ((Pairs *)odds)[v] = odd[v];
            float *to = series + (long)trial * n + first;
            int size = min(SPAN, n - first);
            for (int k = 0; k < size / 2; k++) to[2 * k] = evens[k], to[2 * k + 1] = odds[k];
            if (size % 2) to[size - 1] = evens[size / 2];
        }
}
"""

CUDA = """
#define EACH(k, n) _Pragma("unroll") for (int k = 0; k < n; k++)

// A thread takes four words of four samples, so most blocks are spare. `n` is a multiple of 4096.
extern "C" __global__ void dedispersion(PARAMETERS) {
    if (blockIdx.x >= gridDim.x / 16) return;
    int trial = blockIdx.y * blockDim.y + threadIdx.y, thread = blockIdx.x * blockDim.x + threadIdx.x;
    int words = n / 4, first = thread / 32 * 128 + thread % 32;
    const uint32_t *row = (const uint32_t *)power;
    uint32_t even[4] = {}, odd[4] = {};
    _Pragma("unroll 4")
    for (int c = 0; c < channels; c++, row += words) {
        int delay = delays[trial * channels + c], at = first + (delay >> 2);
        at -= at >= words ? words : 0;
        uint32_t low[4], high[4];
        if (at + 97 < words) {
            EACH(k, 4) low[k] = row[at + 32 * k], high[k] = row[at + 32 * k + 1];
        } else {
            EACH(k, 4) {
                int a = at + 32 * k, b = a + 1;
                low[k] = row[a < words ? a : a - words], high[k] = row[b < words ? b : b - words];
            }
        }
        EACH(k, 4) {
            uint32_t four = __funnelshift_r(low[k], high[k], 8 * delay);
            even[k] += four & 0x00FF00FF, odd[k] += __byte_perm(four, 0, 0x4341);
        }
    }
    float4 *to = (float4 *)(series + (size_t)trial * n) + first;
    EACH(k, 4) to[32 * k] = make_float4(even[k] & 0xFFFF, odd[k] & 0xFFFF, even[k] >> 16, odd[k] >> 16);
}
"""

ISPC = """
#define VECTORS (TARGET_WIDTH < 16 ? 4 : 64 / TARGET_WIDTH)
#define SPAN (2l * TARGET_WIDTH * VECTORS)
#define EACH(k, n) _Pragma("unroll") for (uniform int k = 0; k < n; k++)
typedef const uniform uint8 *uniform Bytes;

// Bytes are summed in pairs, without widening. The odd ones are also summed alone, and taken out at the end.
export void dedispersion(const uniform uint8 power[], const uniform int delays[], uniform float series[],
                         uniform int trials, uniform int channels, uniform int n) {
    // A span that would cross the end of its row is read from a copy of the two ends, joined.
    uniform uint8 seams[256][2 * SPAN];
    for (uniform int c = 0; c < channels; c++) {
        uniform int end = min((uniform int)SPAN, n);
        memcpy(&seams[c][SPAN - end], (void *uniform)&power[c * n + n - end], end);
        memcpy(&seams[c][SPAN], (void *uniform)&power[c * n], end);
    }
    uniform uint16 sums[SPAN];
    for (uniform int first = 0; first < n; first += SPAN)
        for (uniform int trial = 0; trial < trials; trial++) {
            uint16 both[VECTORS], odd[VECTORS];
            EACH(v, VECTORS) both[v] = odd[v] = 0;
            Bytes row = power;
            for (uniform int c = 0; c < channels; c++, row += n) {
                uniform int at = first + delays[trial * channels + c];
                if (at >= n) at -= n;
                Bytes from = row + at;
                if (at + SPAN > n) from = &seams[c][at + SPAN - n];
                EACH(v, VECTORS) {
                    uint16 pairs = ((const uniform uint16 *uniform)from)[v * programCount + programIndex];
                    both[v] += pairs, odd[v] += pairs >> (uniform uint16)8;
                }
            }
            EACH(v, VECTORS) {
                uint16 even = both[v] - (odd[v] << (uniform uint16)8);
                ((uniform uint32 *uniform)&sums[0])[v * programCount + programIndex] =
                    (uint32)even | (uint32)odd[v] << 16;
            }
            uniform float *uniform to = series + trial * n + first;
            foreach (k = 0 ... min((uniform int)SPAN, n - first)) to[k] = (int)sums[k];
        }
}
"""


def build(trials: int, channels: int, n: int) -> Problem:
    power = uniform((channels, n), seed=1, high=256, dtype=np.uint8)
    # The delay grows as the inverse square of the frequency, to a tenth of the record at the last trial.
    sweep = np.linspace(1500, 1200, channels) ** -2.0 - 1500**-2.0
    delays = np.rint(np.outer(np.linspace(0, n / 10, trials), sweep / sweep[-1])).astype(np.int32)
    trial, t = np.divmod(sample(trials * n, 2**14), n)
    expected = power[np.arange(channels), (t[:, None] + delays[trial]) % n].sum(axis=1)
    series = Output((trials, n), np.float32, (trial, t), expected.astype(np.float32))
    return Problem((power, delays, series), (trials, n), (trials, channels, n))


APPLICATION = Application(
    "dedispersion",
    (Kind.SMALL_INTEGERS, Kind.PERIODIC),
    dedispersion,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (5, 12, 67), "cpu": (48, 256, 6000), "gpu": (256, 256, 15 * 4096)},
    common=COMMON,
)
