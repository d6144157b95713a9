"""Darts at a quarter circle, drawn from a uint32 hash: integer arithmetic and almost no memory."""

import numpy as np
from numba import float32, int32, prange, uint32

import numba_ka as ka
from benchmarks.case import Case, parallel, serial
from benchmarks.problem import Output, Problem, sample

# The multipliers of MurmurHash3's finaliser.
FIRST, SECOND = 0x85EBCA6B, 0xC2B2AE35
# Coordinates have 12 bits, so the test for a hit is exact whether or not multiply-add fuses.
UNIT = 2.0**-12


@ka.function
def mix(h):
    h = (h ^ (h >> 16)) * FIRST
    h = (h ^ (h >> 13)) * SECOND
    return h ^ (h >> 16)


@ka.kernel
def monte_carlo(darts, out):
    i = ka.index()
    stream = mix(np.uint32(i))
    hits = 0
    for dart in range(darts):
        bits = mix(stream + np.uint32(dart))
        x, y = np.float32(bits >> 20) * UNIT, np.float32(bits & 0xFFF) * UNIT
        if x * x + y * y < 1.0:
            hits += 1
    out[i] = hits


C_SOURCE = """
HELPER uint mix_bits(uint h) {
    h = (h ^ (h >> 16)) * FIRST;
    h = (h ^ (h >> 13)) * SECOND;
    return h ^ (h >> 16);
}

KERNEL monte_carlo(int darts, OUT(int) out) {
    size_t i = get_global_id(0);
    uint stream = mix_bits(i);
    int hits = 0;
    for (int dart = 0; dart < darts; dart++) {
        uint bits = mix_bits(stream + dart);
        float x = (bits >> 20) * UNIT, y = (bits & 0xFFF) * UNIT;
        if (x * x + y * y < 1.0f) hits++;
    }
    out[i] = hits;
}
"""


@serial
def narrow_mix(h):
    # Plain Numba widens to 64 bits; the casts keep the lanes narrow.
    h = uint32((h ^ (h >> 16)) * FIRST)
    h = uint32((h ^ (h >> 13)) * SECOND)
    return uint32(h ^ (h >> 16))


@parallel
def loop(darts, out):
    for i in prange(out.size):
        stream = narrow_mix(uint32(i))
        hits = int32(0)
        for dart in range(darts):
            bits = narrow_mix(uint32(stream + dart))
            x, y = float32(int32(bits >> 20)) * float32(UNIT), float32(int32(bits & 0xFFF)) * float32(UNIT)
            hits = int32(hits + (x * x + y * y < float32(1)))
        out[i] = hits


def numpy_mix(h: np.ndarray) -> np.ndarray:
    for shift, multiplier in ((16, FIRST), (13, SECOND), (16, 1)):
        h = (h ^ (h >> shift)) * np.uint32(multiplier)
    return h


def build(n: int, darts: int) -> Problem:
    where = sample(n, 2**12)
    bits = numpy_mix(numpy_mix(where.astype(np.uint32))[:, None] + np.arange(darts, dtype=np.uint32))
    hits = ((bits >> 20) ** 2 + (bits & 0xFFF) ** 2 < 2**24).sum(axis=1)
    return Problem((darts, Output(n, np.int32, where, hits)), (n,))


CASE = Case(
    "monte_carlo",
    monte_carlo,
    C_SOURCE,
    loop,
    build,
    sizes={"tiny": (131, 19), "cpu": (2**17, 256), "gpu": (2**24, 256)},
    constants={"FIRST": f"{FIRST}u", "SECOND": f"{SECOND}u", "UNIT": f"{UNIT}f"},
    compute_bound=True,
)
