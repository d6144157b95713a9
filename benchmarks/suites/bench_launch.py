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


@numba.njit
def launch_often(a, b, out, calls):
    for _ in range(calls):
        add(a, b, out, ndrange=out.size)


def arrays():
    a = np.arange(ITEMS, dtype=np.float32)
    return a, 2 * a, np.full_like(a, np.nan)


@pytest.fixture(autouse=True)
def on_cpu(monkeypatch):
    monkeypatch.delenv("KA_BACKEND", raising=False)


@pytest.mark.parametrize("contestant", ["njit", "ka", "ka-bound", "ka-torch", "prange"])
@pytest.mark.parametrize("row", ["launch"])
def test_launch(stopwatch, row, contestant):
    a, b, out = arrays()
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


@pytest.mark.parametrize("contestant", ["ka-njit"])
@pytest.mark.parametrize("row", ["launch"])
def test_launch_from_njit(stopwatch, row, contestant):
    a, b, out = arrays()
    timer = timeit.Timer(lambda: launch_often(a, b, out, CALLS))
    timer.timeit(1)
    np.testing.assert_array_equal(out, 3 * a)
    stopwatch.repeat(lambda: timer.timeit(1) / CALLS, rounds=200)


@pytest.mark.parametrize("contestant", ["profile-closed", "profile-open"])
@pytest.mark.parametrize("row", ["launch"])
def test_bound_launch_and_a_profile(stopwatch, row, contestant):
    """It comes last, so that the others run in a process that has never had a profile."""
    a, b, out = arrays()
    timer = timeit.Timer("call()", globals={"call": add.bind(a, b, out, ndrange=ITEMS)})

    def profiled():
        with ka.profile() as profile:
            seconds = timer.timeit(CALLS)
        assert profile.rows[0].launches == CALLS
        return seconds / CALLS

    profiled()
    np.testing.assert_array_equal(out, 3 * a)
    stopwatch.repeat(
        profiled if contestant == "profile-open" else lambda: timer.timeit(CALLS) / CALLS, rounds=200
    )
