"""How time changes with threads and with items. `prange` shows what the machine itself allows."""

import numba
import pytest

from benchmarks import kernels
from benchmarks.contestants import host
from benchmarks.contestants.entry import Missing


def enter_with_threads(row, contestant):
    name, threads = contestant.split("-")
    available = numba.config.NUMBA_NUM_THREADS
    if int(threads) > available:
        raise Missing(f"needs {threads} threads, and Numba has {available}")
    numba.set_num_threads(int(threads))
    case = kernels.load(row)
    return host.enter(name, case, case.problem("cpu"))


def enter_with_items(row, contestant):
    case = kernels.load(row)
    items = kernels.BEYOND_CACHES * (10 if contestant == "ka-10x" else 1)
    return host.enter("ka", case, case.build(items))


@pytest.mark.parametrize("contestant", ["ka-1", "ka-2", "prange-1", "prange-2"])
@pytest.mark.parametrize("row", kernels.compute_bound())
def test_threads(side_by_side, row, contestant):
    side_by_side(enter_with_threads)


@pytest.mark.parametrize("contestant", ["ka-1x", "ka-10x"])
@pytest.mark.parametrize("row", kernels.STREAMING)
def test_items(side_by_side, row, contestant):
    side_by_side(enter_with_items)
