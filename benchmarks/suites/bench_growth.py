"""The first launch of generated kernels at two sizes, in a process that has compiled before."""

from functools import partial

import numpy as np
import pytest

import numba_ka as ka
from benchmarks.contestants.entry import wall_time
from benchmarks.generated import KINDS, value_of_item

ROUNDS = 3
ITEMS = 2000


def first_launch(kind, factor):
    value = value_of_item(kind, factor)

    @ka.kernel(cache=False)
    def generated(x: ka.Const, out):
        out[ka.index()] = value(x, ka.index())

    x, out = np.arange(ITEMS) % 300, np.zeros(ITEMS, np.int64)
    seconds = wall_time(partial(generated, x, out, ndrange=ITEMS, backend="cpu"))
    assert out.tolist() == [value(x, i) for i in range(ITEMS)]
    return seconds


@pytest.mark.parametrize("contestant", ["ka-1x", "ka-10x"])
@pytest.mark.parametrize("row", KINDS)
def test_first_launch(stopwatch, row, contestant):
    stopwatch.repeat(partial(first_launch, row, 10 if contestant == "ka-10x" else 1), ROUNDS)
