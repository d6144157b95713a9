"""The cost of a warm launch of 256 items with three arrays, beside plain Numba calls that do the same."""

import timeit

import numba
import numpy as np
import pytest

import numba_ka as ka

ITEMS = 256
CALLS = 1000


@ka.kernel
def add(a: ka.Const, b: ka.Const, out):
    i = ka.index()
    out[i] = a[i] + b[i]


def add_in_a_loop(a, b, out):
    for i in numba.prange(out.size):
        out[i] = a[i] + b[i]


@pytest.mark.parametrize("contestant", ["njit", "ka", "ka-bound", "ka-torch", "prange"])
@pytest.mark.parametrize("row", ["launch"])
def test_launch(stopwatch, monkeypatch, row, contestant):
    monkeypatch.delenv("KA_BACKEND", raising=False)
    a = np.arange(ITEMS, dtype=np.float32)
    b, out = 2 * a, np.full_like(a, np.nan)
    if contestant == "ka-torch":
        a, b, out = map(pytest.importorskip("torch", reason="pip install torch").asarray, (a, b, out))
    if contestant in ("ka", "ka-torch"):
        call, statement = add, f"call(a, b, out, ndrange={ITEMS})"
    elif contestant == "ka-bound":
        call, statement = add.bind(a, b, out, ndrange=ITEMS), "call()"
    else:
        call, statement = numba.njit(add_in_a_loop, parallel=contestant == "prange"), "call(a, b, out)"
    # A statement, since a wrapping function would add its own cost to both sides of the ratio.
    timer = timeit.Timer(statement, globals={"call": call, "a": a, "b": b, "out": out})
    timer.timeit(CALLS)
    np.testing.assert_array_equal(out, 3 * a)
    stopwatch.repeat(lambda: timer.timeit(CALLS) / CALLS, rounds=200)
