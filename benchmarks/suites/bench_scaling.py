"""How time changes with threads and with items. `prange` shows what the machine itself allows."""

import statistics
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numba
import pytest

from benchmarks import kernels
from benchmarks.contestants import host
from benchmarks.contestants.entry import Missing, wall_time


def enter_twice(row):
    """One thread on each of two cores, with a launch each. A shared machine's cores are not equally fast."""
    first, second = (enter_with_threads(row, "ka-1") for _ in range(2))
    beside = ThreadPoolExecutor(1, initializer=numba.set_num_threads, initargs=(1,))

    def timer(launch):
        other = beside.submit(wall_time, second.variants[""])
        return statistics.harmonic_mean([wall_time(launch), other.result()])

    return replace(first, timer=timer)


def enter_with_threads(row, contestant):
    if contestant == "ka-each":
        return enter_twice(row)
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


@pytest.mark.parametrize("contestant", ["ka-1", "ka-each", "ka-2", "prange-1", "prange-2"])
@pytest.mark.parametrize("row", kernels.compute_bound())
def test_threads(side_by_side, row, contestant):
    side_by_side(enter_with_threads)


@pytest.mark.parametrize("contestant", ["ka-1x", "ka-10x"])
@pytest.mark.parametrize("row", kernels.STREAMING)
def test_items(side_by_side, row, contestant):
    side_by_side(enter_with_items)
