"""Signal processing: a batch of 256-point complex FFTs in shared memory. Periodic indices and a table."""

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

BITS = 8
SIZE = 1 << BITS


@ka.kernel(groupsize=(1, SIZE // 2))
def fft(x: ka.Const, out, twiddles: ka.Const):
    """Stockham, radix 2: one group for each row."""
    row, t = ka.indices()
    buffer = ka.shared((2, SIZE), x.dtype)
    buffer[0, t], buffer[0, t + SIZE // 2] = x[row, t], x[row, t + SIZE // 2]
    for stage in range(BITS):
        ka.synchronize()
        span, source, target = 1 << stage, buffer[stage % 2], buffer[1 - stage % 2]
        k = t % span
        w = twiddles[k * (SIZE // 2 // span)]
        a, b = source[t], w * source[t + SIZE // 2]
        target[2 * t - k], target[2 * t - k + span] = a + b, a - b
    ka.synchronize()
    out[row, t], out[row, t + SIZE // 2] = buffer[BITS % 2, t], buffer[BITS % 2, t + SIZE // 2]


@serial
def loop(x, out, twiddles):
    source, target = np.empty(SIZE, x.dtype), np.empty(SIZE, x.dtype)
    for row in range(len(x)):
        for t in range(SIZE):
            source[t] = x[row, t]
        for stage in range(BITS):
            span = 1 << stage
            for t in range(SIZE // 2):
                k = t & (span - 1)
                a, b = source[t], twiddles[k << (BITS - 1 - stage)] * source[t + SIZE // 2]
                target[2 * t - k], target[2 * t - k + span] = a + b, a - b
            source, target = target, source
        for t in range(SIZE):
            out[row, t] = source[t]


# Both CPU twins keep real and imaginary parts apart, and lay each stage's twiddles out in order.
CPP = """
struct Row { float re[SIZE], im[SIZE]; };

template <int span> DEVICE void stages(Row &__restrict__ source, Row &__restrict__ target, const Row *w) {
    for (int first = 0; first < HALF; first += span) {
        for (int k = 0; k < span; k++) {
            int t = first + k;
            float re = w->re[k] * source.re[t + HALF] - w->im[k] * source.im[t + HALF];
            float im = w->re[k] * source.im[t + HALF] + w->im[k] * source.re[t + HALF];
            target.re[first + t] = source.re[t] + re, target.re[first + t + span] = source.re[t] - re;
            target.im[first + t] = source.im[t] + im, target.im[first + t + span] = source.im[t] - im;
        }
    }
    if constexpr (span < HALF) stages<2 * span>(target, source, w + 1);
}

extern "C" void fft(const float *__restrict__ x, float *__restrict__ out, const float *__restrict__ twiddles,
                    int rows) {
    alignas(64) Row w[BITS], buffer[2];
    for (int stage = 0; stage < BITS; stage++) {
        for (int k = 0; k < 1 << stage; k++) {
            w[stage].re[k] = twiddles[k * (SIZE >> stage)];
            w[stage].im[k] = twiddles[k * (SIZE >> stage) + 1];
        }
    }
    for (int row = 0; row < rows; row++, x += 2 * SIZE, out += 2 * SIZE) {
        for (int t = 0; t < SIZE; t++) buffer[0].re[t] = x[2 * t], buffer[0].im[t] = x[2 * t + 1];
        stages<1>(buffer[0], buffer[1], w);
        const Row &result = buffer[BITS % 2];
        for (int t = 0; t < SIZE; t++) out[2 * t] = result.re[t], out[2 * t + 1] = result.im[t];
    }
}
"""

CUDA = """
extern "C" __global__ void __launch_bounds__(HALF) fft(const float2 *__restrict__ x, float2 *__restrict__ out,
                                                       const float2 *__restrict__ twiddles, int rows) {
    __shared__ float2 buffer[2][SIZE];
    int t = threadIdx.x, at = blockIdx.y * SIZE + t;
    buffer[0][t] = x[at], buffer[0][t + HALF] = x[at + HALF];
    #pragma unroll
    for (int stage = 0; stage < BITS; stage++) {
        __syncthreads();
        int span = 1 << stage, k = t & (span - 1);
        float2 w = twiddles[k << (BITS - 1 - stage)];
        float2 a = buffer[stage & 1][t], b = buffer[stage & 1][t + HALF];
        float re = w.x * b.x - w.y * b.y, im = w.x * b.y + w.y * b.x;
        buffer[~stage & 1][2 * t - k] = make_float2(a.x + re, a.y + im);
        buffer[~stage & 1][2 * t - k + span] = make_float2(a.x - re, a.y - im);
    }
    __syncthreads();
    out[at] = buffer[BITS % 2][t], out[at + HALF] = buffer[BITS % 2][t + HALF];
}
"""

ISPC = """
// Writes runs of `span` values from a and from b in turn, as butterflies t to t + programCount do.
static inline void put(uniform float target[], uniform int t, uniform int span, float a, float b) {
    if (span >= programCount) {
        uniform int at = 2 * t - (t & (span - 1));
        target[at + programIndex] = a, target[at + span + programIndex] = b;
    } else {
        int run = programIndex / span;
        int from = (run & 1) * programCount + (run >> 1) * span + (programIndex & (span - 1));
        target[2 * t + programIndex] = shuffle(a, b, from);
        target[2 * t + programCount + programIndex] = shuffle(a, b, from + programCount / 2);
    }
}

export void fft(const uniform float x[], uniform float out[], const uniform float twiddles[],
                uniform int rows) {
    uniform float w[BITS][2][HALF], buffer[2][2][SIZE];
    for (uniform int stage = 0; stage < BITS; stage++) {
        foreach (t = 0 ... HALF) {
            int at = (t & (((uniform int)1 << stage) - 1)) << (BITS - stage);
            w[stage][0][t] = twiddles[at], w[stage][1][t] = twiddles[at + 1];
        }
    }
    for (uniform int row = 0; row < rows; row++) {
        for (uniform int t = 0; t < SIZE; t += programCount) {
            uniform int at = 2 * (row * SIZE + t);
            float a = x[at + programIndex], b = x[at + programCount + programIndex];
            buffer[0][0][t + programIndex] = shuffle(a, b, 2 * programIndex);
            buffer[0][1][t + programIndex] = shuffle(a, b, 2 * programIndex + 1);
        }
        #pragma unroll
        for (uniform int stage = 0; stage < BITS; stage++) {
            uniform int span = (uniform int)1 << stage, from = stage & 1;
            for (uniform int t = 0; t < HALF; t += programCount) {
                int i = t + programIndex;
                float wr = w[stage][0][i], ar = buffer[from][0][i], br = buffer[from][0][i + HALF];
                float wi = w[stage][1][i], ai = buffer[from][1][i], bi = buffer[from][1][i + HALF];
                float re = wr * br - wi * bi, im = wr * bi + wi * br;
                put(buffer[1 - from][0], t, span, ar + re, ar - re);
                put(buffer[1 - from][1], t, span, ai + im, ai - im);
            }
        }
        for (uniform int t = 0; t < SIZE; t += programCount) {
            int i = t + programIndex;
            put(out + 2 * row * SIZE, t, 1, buffer[BITS % 2][0][i], buffer[BITS % 2][1][i]);
        }
    }
}
"""


def build(rows: int) -> Problem:
    x = uniform((rows, 2 * SIZE), seed=1, low=-1).view(np.complex64)
    twiddles = np.exp(-2j * np.pi * np.arange(SIZE // 2) / SIZE).astype(np.complex64)
    where = sample(rows, 2**8)
    out = Output(x.shape, np.complex64, where, np.fft.fft(x[where].astype(complex)), tolerance=1e-5)
    return Problem((x, out, twiddles), (rows, SIZE // 2), (rows,))


APPLICATION = Application(
    "fft",
    (Kind.PERIODIC, Kind.TABLE),
    fft,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (3,), "cpu": (2**12,), "gpu": (60_000,)},
    constants={"BITS": BITS, "SIZE": SIZE, "HALF": SIZE // 2},
    groupsize=(1, SIZE // 2),
)
