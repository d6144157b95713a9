"""Kernels that several test modules launch."""

import numba_ka as ka

LONG = 20_000_000  # rounds of `slow_fill` that take tens of milliseconds


@ka.kernel
def add(a: ka.Const, b: ka.Const, out):
    i = ka.indices()
    out[i] = a[i] + b[i]


@ka.kernel
def slow_fill(out, value, rounds):
    state = ka.index() | 1
    for _ in range(rounds):
        state = state * state * state + 2  # stays odd
    out[ka.index()] = value * (state & 1)


@ka.kernel
def scale_fields(records):
    record = records[ka.index()]
    record["x"] *= 3
    record["y"] *= 3


@ka.kernel(groupsize=128)
def tally(out, rounds):
    i = ka.index()
    counts = ka.shared(128, out.dtype)
    counts[i] = 0
    ka.synchronize()
    for _ in range(rounds):
        ka.atomic.add(counts, i % 5, 1)
        ka.synchronize()
        out[i] += counts[(i + 1) % 5]
        ka.synchronize()
