"""The cost of a warm launch of 256 items, by the way in which an array and a number reach the kernel."""

import dataclasses
import timeit

import numba
import numpy as np
import pytest
from numba.experimental import jitclass

import numba_ka as ka

ITEMS = 256
CALLS = 1000
WEIGHTS = np.arange(float(ITEMS))


def from_fields(self, out):
    out[ka.index()] = self.gain * self.weights[ka.index()]


@ka.kernel
def from_arguments(gain, weights, out):
    out[ka.index()] = gain * weights[ka.index()]


@ka.kernel
def from_global(gain, out):
    out[ka.index()] = gain * WEIGHTS[ka.index()]


@dataclasses.dataclass(frozen=True)
class Frozen:
    gain: float
    weights: np.ndarray
    scale = ka.kernel(from_fields)


@jitclass({"gain": numba.float64, "weights": numba.float64[::1]})
class Jitted:
    def __init__(self, gain, weights):
        self.gain, self.weights = gain, weights


def launch_of(contestant):
    """What to call, and the arguments before `out`."""
    if contestant == "series":
        return from_arguments, (
            2.0,
            pytest.importorskip("pandas", reason="pip install pandas").Series(WEIGHTS),
        )
    record = np.array([(2.0, WEIGHTS)], [("gain", "f8"), ("weights", "f8", ITEMS)])[0]
    return {
        "plain": lambda: (from_arguments, (2.0, WEIGHTS)),
        "global": lambda: (from_global, (2.0,)),
        "dataclass": lambda: (Frozen.scale, (Frozen(2.0, WEIGHTS),)),
        "method": lambda: (Frozen(2.0, WEIGHTS).scale, ()),
        "record": lambda: (Frozen.scale, (record,)),
        "jitclass": lambda: (Frozen.scale, (Jitted(2.0, WEIGHTS),)),
    }[contestant]()


@pytest.mark.parametrize(
    "contestant", ["plain", "global", "dataclass", "method", "record", "jitclass", "series"]
)
@pytest.mark.parametrize("row", ["launch"])
def test_arguments(stopwatch, monkeypatch, row, contestant):
    monkeypatch.delenv("KA_BACKEND", raising=False)
    (call, arguments), out = launch_of(contestant), np.zeros(ITEMS)
    names = {f"argument{position}": value for position, value in enumerate((*arguments, out))}
    timer = timeit.Timer(f"call({', '.join(names)}, ndrange={ITEMS})", globals={"call": call, **names})
    timer.timeit(CALLS)
    np.testing.assert_array_equal(out, 2 * WEIGHTS)
    stopwatch.repeat(lambda: timer.timeit(CALLS) / CALLS, rounds=50)
