"""Finance: American puts on a Cox-Ross-Rubinstein tree, with one private level of it and Python floats."""

import math

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

STEPS = 64
RATE = 0.04


@ka.kernel
def binomial_tree(spots: ka.Const, strikes: ka.Const, years: ka.Const, volatilities: ka.Const, out, rate):
    i = ka.index()
    dt = years[i] / STEPS
    up = math.exp(volatilities[i] * math.sqrt(dt))
    down = 1.0 / up
    discount = math.exp(-rate * dt)
    p = (1.0 / discount - down) / (up - down)
    values = ka.private(STEPS + 1, np.float32)
    price = lowest = spots[i] * down**STEPS
    for j in range(STEPS + 1):
        values[j] = max(strikes[i] - price, 0.0)
        price *= up * up
    for step in range(STEPS - 1, -1, -1):
        lowest *= up
        price = lowest
        for j in range(step + 1):
            held = discount * (p * values[j + 1] + (1.0 - p) * values[j])
            values[j] = max(held, strikes[i] - price)
            price *= up * up
    out[i] = values[0]


@serial
def loop(spots, strikes, years, volatilities, out, rate):
    values = np.empty(STEPS + 1, np.float32)
    for i in range(out.size):
        dt = years[i] / STEPS
        up = math.exp(volatilities[i] * math.sqrt(dt))
        down = 1.0 / up
        discount = math.exp(-rate * dt)
        p = (1.0 / discount - down) / (up - down)
        price = lowest = spots[i] * down**STEPS
        for j in range(STEPS + 1):
            values[j] = max(strikes[i] - price, 0.0)
            price *= up * up
        for step in range(STEPS - 1, -1, -1):
            lowest *= up
            price = lowest
            for j in range(step + 1):
                held = discount * (p * values[j + 1] + (1.0 - p) * values[j])
                values[j] = max(held, strikes[i] - price)
                price *= up * up
        out[i] = values[0]


COMMON = """
// The double is unused: `rate` is the same in float32.
#define PARAMETERS const float *__restrict__ spots, const float *__restrict__ strikes, \\
    const float *__restrict__ years, const float *__restrict__ volatilities, float *__restrict__ out, \\
    double, int n, float rate

// `rise` and `fall` are the discounted probabilities.
struct Tree { float up, rise, fall, lowest; };

DEVICE Tree tree_of(float spot, float years, float volatility, float rate) {
    float dt = years / STEPS, move = volatility * sqrtf(dt);
    float up = expf(move), down = 1.0f / up, discount = expf(-rate * dt);
    float rise = (1.0f - discount * down) / (up - down);
    return {up, rise, discount - rise, spot * expf(-STEPS * move)};
}
"""

CPP = """
// A level is a chain of products, so the lanes are options, and four vectors of them hide its latency.
#ifdef __AVX512F__
const int WIDTH = 16, VECTORS = 4;
#else
const int WIDTH = 8, VECTORS = 4;
#endif
typedef float Floats __attribute__((vector_size(4 * WIDTH)));

extern "C" void binomial_tree(PARAMETERS) {
    for (int first = 0; first < n; first += VECTORS * WIDTH) {
        Floats values[STEPS + 1][VECTORS], price[VECTORS];
        Floats strike[VECTORS], up[VECTORS], up2[VECTORS], rise[VECTORS], fall[VECTORS], lowest[VECTORS];
        for (int v = 0; v < VECTORS; v++) {
            for (int lane = 0; lane < WIDTH; lane++) {
                int i = min(first + v * WIDTH + lane, n - 1);
                Tree tree = tree_of(spots[i], years[i], volatilities[i], rate);
                strike[v][lane] = strikes[i], up[v][lane] = tree.up, lowest[v][lane] = tree.lowest;
                rise[v][lane] = tree.rise, fall[v][lane] = tree.fall;
            }
            up2[v] = up[v] * up[v], price[v] = lowest[v];
        }
        for (int j = 0; j <= STEPS; j++)
            for (int v = 0; v < VECTORS; v++) {
                values[j][v] = max(strike[v] - price[v], Floats{});
                price[v] *= up2[v];
            }
        for (int step = STEPS - 1; step >= 0; step--) {
            for (int v = 0; v < VECTORS; v++) price[v] = lowest[v] *= up[v];
            for (int j = 0; j <= step; j++)
                for (int v = 0; v < VECTORS; v++) {
                    Floats held = rise[v] * values[j + 1][v] + fall[v] * values[j][v];
                    values[j][v] = max(held, strike[v] - price[v]);
                    price[v] *= up2[v];
                }
        }
        memcpy(out + first, values[0], sizeof(float) * min(VECTORS * WIDTH, n - first));
    }
}
"""

CUDA = """
extern "C" __global__ void binomial_tree(PARAMETERS) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    Tree tree = tree_of(spots[i], years[i], volatilities[i], rate);
    float strike = strikes[i], up2 = tree.up * tree.up, price = tree.lowest, values[STEPS + 1];
    #pragma unroll
    for (int j = 0; j <= STEPS; j++) {
        values[j] = fmaxf(strike - price, 0.0f);
        price *= up2;
    }
    // Constant indices keep the level in registers. Nodes beyond its end are never used, so one test
    // serves eight.
    for (int step = STEPS - 1; step >= 0; step--) {
        price = tree.lowest *= tree.up;
        #pragma unroll
        for (int first = 0; first < STEPS; first += 8) {
            if (first <= step) {
                #pragma unroll
                for (int j = first; j < first + 8; j++) {
                    values[j] = fmaxf(tree.rise * values[j + 1] + tree.fall * values[j], strike - price);
                    price *= up2;
                }
            }
        }
    }
    out[i] = values[0];
}
"""

ISPC = """
export void binomial_tree(const uniform float spots[], const uniform float strikes[],
                          const uniform float years[], const uniform float volatilities[],
                          uniform float out[], uniform double rate64, uniform int n, uniform float rate) {
    foreach (i = 0 ... n) {
        float strike = strikes[i], dt = years[i] / STEPS;
        float move = volatilities[i] * sqrt(dt);
        float up = exp(move), discount = exp(-rate * dt);
        float down = 1.0f / up, up2 = up * up;
        float rise = (1.0f - discount * down) / (up - down);
        float fall = discount - rise, lowest = spots[i] * exp(-STEPS * move);
        float price = lowest;
        float values[STEPS + 1];
        for (uniform int j = 0; j <= STEPS; j++) {
            values[j] = max(strike - price, 0.0f);
            price *= up2;
        }
        for (uniform int step = STEPS - 1; step >= 0; step--) {
            lowest *= up;
            price = lowest;
            float below = values[0];
            for (uniform int j = 0; j <= step; j++) {
                float above = values[j + 1];
                values[j] = max(rise * above + fall * below, strike - price);
                below = above;
                price *= up2;
            }
        }
        out[i] = values[0];
    }
}
"""


def build(n: int) -> Problem:
    spots, strikes = uniform(n, seed=1, low=80, high=120), uniform(n, seed=2, low=70, high=130)
    years, volatilities = uniform(n, seed=3, low=0.25, high=3), uniform(n, seed=4, low=0.15, high=0.6)
    where = sample(n, 2**12)
    dt = years[where].astype(np.float64) / STEPS
    up = np.exp(volatilities[where] * np.sqrt(dt))
    p = (np.exp(RATE * dt) - 1 / up) / (up - 1 / up)
    exercised = strikes[where] - spots[where] * up ** np.arange(-STEPS, STEPS + 1)[:, None]
    values = np.maximum(exercised[::2], 0)
    for back in range(1, STEPS + 1):
        held = np.exp(-RATE * dt) * (p * values[1:] + (1 - p) * values[:-1])
        values = np.maximum(held, exercised[back:-back:2])
    # The rounding of `up` compounds over the steps.
    out = Output(n, np.float32, where, values[0], tolerance=5e-4)
    return Problem((spots, strikes, years, volatilities, out, RATE), (n,), (n, np.float32(RATE)))


APPLICATION = Application(
    "binomial_tree",
    (Kind.PRIVATE, Kind.PYTHON_FLOATS),
    binomial_tree,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (37,), "cpu": (2**14,), "gpu": (2**20,)},
    common=COMMON,
    constants={"STEPS": STEPS},
)
