"""`ka.algorithms` beside NumPy on the CPU, and beside CuPy on a GPU. Every call allocates its result."""

import functools
import importlib

import numpy as np
import pytest

import numba_ka as ka
from benchmarks.algorithm_calls import CALLS, CPU_BITS, GPU_BITS, make_input
from benchmarks.contestants import cuda
from benchmarks.contestants.entry import Entry, wall_time


@functools.lru_cache(maxsize=1)
def problem(row, package):
    """The input and the expected result. Sums are checked against float64 ones."""
    xp, call = importlib.import_module(package), CALLS[row]
    x = make_input(xp, call, CPU_BITS if package == "numpy" else GPU_BITS)
    return xp, x, call.peer(xp, x.astype(xp.float64) if call.tolerance else x)


@pytest.mark.parametrize("contestant", ["numpy", "ka", "cupy", "ka-cuda"])
@pytest.mark.parametrize("row", CALLS)
def test_call(stopwatch, monkeypatch, row, contestant):
    monkeypatch.delenv("KA_BACKEND", raising=False)
    call, is_ours = CALLS[row], contestant.startswith("ka")
    if contestant in ("numpy", "ka"):
        package, timer, device = "numpy", wall_time, f"NumPy {np.__version__}; {ka.backend().threads} threads"
    else:
        package, timer, device = "cupy", cuda.event_time, cuda.describe_device()
    xp, x, expected = problem(row, package)
    run = functools.partial(call.ours, x) if is_ours else functools.partial(call.peer, xp, x)

    def check():
        # NumPy adds one element at a time in a cumsum, which loses more than we may.
        tolerance = call.tolerance if is_ours else 100 * call.tolerance
        assert (
            xp.allclose(run(), expected, tolerance, atol=0) if tolerance else xp.array_equal(run(), expected)
        )

    stopwatch.race(Entry({"": run}, lambda: None, check, device, timer))
