"""European call and put prices: `log`, `exp`, `sqrt` and division for every option."""

import math

import numpy as np
from numba import float32, prange

import numba_ka as ka
from benchmarks.case import Case, parallel, serial
from benchmarks.problem import Output, Problem, sample, uniform

# The normal distribution by formula 26.2.17 of Abramowitz and Stegun, good to 7.5e-8.
P, B1, B2, B3, B4, B5 = 0.2316419, 0.31938153, -0.356563782, 1.781477937, -1.821255978, 1.330274429
PEAK = 0.3989422804


@ka.function
def normal_cdf(d):
    t = 1.0 / (1.0 + P * abs(d))
    tail = PEAK * math.exp(-0.5 * d * d) * t * (B1 + t * (B2 + t * (B3 + t * (B4 + t * B5))))
    return 1.0 - tail if d > 0 else tail


@ka.kernel
def black_scholes(spot: ka.Const, strike: ka.Const, years: ka.Const, rate, volatility, call, put):
    i = ka.index()
    spread = volatility * math.sqrt(years[i])
    d1 = (math.log(spot[i] / strike[i]) + (rate + 0.5 * volatility * volatility) * years[i]) / spread
    discounted = strike[i] * math.exp(-rate * years[i])
    price = spot[i] * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
    call[i], put[i] = price, price - spot[i] + discounted


C_SOURCE = """
HELPER float normal_cdf(float d) {
    float t = 1.0f / (1.0f + P * fabs(d));
    float tail = PEAK * exp(-0.5f * d * d) * t * (B1 + t * (B2 + t * (B3 + t * (B4 + t * B5))));
    return d > 0.0f ? 1.0f - tail : tail;
}

KERNEL black_scholes(IN(float) spot, IN(float) strike, IN(float) years, float rate, float volatility,
                     OUT(float) call, OUT(float) put) {
    size_t i = get_global_id(0);
    float spread = volatility * sqrt(years[i]);
    float d1 = (log(spot[i] / strike[i]) + (rate + 0.5f * volatility * volatility) * years[i]) / spread;
    float discounted = strike[i] * exp(-rate * years[i]);
    float price = spot[i] * normal_cdf(d1) - discounted * normal_cdf(d1 - spread);
    call[i] = price;
    put[i] = price - spot[i] + discounted;
}
"""


def float32_pricer(jit):
    """The formula for plain Numba, where each literal needs a cast to stay float32."""
    p, b1, b2, b3, b4, b5, peak, half, one = np.float32([P, B1, B2, B3, B4, B5, PEAK, 0.5, 1])

    @jit
    def cdf(d):
        t = one / (one + p * abs(d))
        tail = peak * math.exp(-half * d * d) * t * (b1 + t * (b2 + t * (b3 + t * (b4 + t * b5))))
        return one - tail if d > float32(0) else tail

    @jit
    def prices(spot, strike, years, rate, volatility):
        spread = volatility * math.sqrt(years)
        d1 = (math.log(spot / strike) + (rate + half * volatility * volatility) * years) / spread
        discounted = strike * math.exp(-rate * years)
        price = spot * cdf(d1) - discounted * cdf(d1 - spread)
        return price, price - spot + discounted

    return prices


def numba_cuda(cuda):
    prices = float32_pricer(cuda.jit(device=True))

    @cuda.jit
    def black_scholes(spot, strike, years, rate, volatility, call, put):
        i = cuda.grid(1)
        call[i], put[i] = prices(spot[i], strike[i], years[i], rate, volatility)

    return black_scholes


host_prices = float32_pricer(serial)


@parallel
def loop(spot, strike, years, rate, volatility, call, put):
    for i in prange(spot.size):
        call[i], put[i] = host_prices(spot[i], strike[i], years[i], rate, volatility)


def build(n: int) -> Problem:
    inputs = uniform(n, 1, low=5, high=30), uniform(n, 2, low=1, high=100), uniform(n, 3, low=0.25, high=10)
    rate, volatility = np.float32(0.02), np.float32(0.3)
    where = sample(n, 2**14)
    spot, strike, years = (values[where].astype(np.float64) for values in inputs)
    cdf = np.vectorize(lambda d: math.erfc(-d / math.sqrt(2)) / 2)
    spread, discounted = volatility * np.sqrt(years), strike * np.exp(-rate * years)
    d1 = np.log(spot / discounted) / spread + spread / 2
    call = spot * cdf(d1) - discounted * cdf(d1 - spread)
    put = discounted * cdf(spread - d1) - spot * cdf(-d1)
    outputs = (Output(n, np.float32, where, prices, tolerance=2e-5) for prices in (call, put))
    return Problem((*inputs, rate, volatility, *outputs), (n,))


COEFFICIENTS = {"P": P, "B1": B1, "B2": B2, "B3": B3, "B4": B4, "B5": B5, "PEAK": PEAK}

CASE = Case(
    "black_scholes",
    black_scholes,
    C_SOURCE,
    loop,
    build,
    sizes={"tiny": (515,), "cpu": (2**20,), "gpu": (2**26,)},
    constants={name: f"({value}f)" for name, value in COEFFICIENTS.items()},
    numba_cuda=numba_cuda,
    compute_bound=True,
)
