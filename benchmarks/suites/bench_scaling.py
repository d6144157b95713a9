"""How time changes with threads and with items. `prange` shows what the machine itself allows."""

import numba
import pytest

from benchmarks import kernels
from benchmarks.contestants import host
from benchmarks.contestants.entry import Missing


@pytest.mark.parametrize("contestant", ["ka-1", "ka-2", "prange-1", "prange-2"])
@pytest.mark.parametrize("row", kernels.compute_bound())
def test_threads(stopwatch, request, row, contestant):
    name, threads = contestant.split("-")
    available = numba.get_num_threads()
    if int(threads) > available:
        raise Missing(f"needs {threads} threads, and Numba has {available}")
    numba.set_num_threads(int(threads))
    request.addfinalizer(lambda: numba.set_num_threads(available))
    case = kernels.load(row)
    stopwatch.race(host.enter(name, case, case.problem("cpu")))


@pytest.mark.parametrize("contestant", ["ka-1x", "ka-10x"])
@pytest.mark.parametrize("row", kernels.STREAMING)
def test_items(stopwatch, row, contestant):
    case = kernels.load(row)
    items = kernels.BEYOND_CACHES * (10 if contestant == "ka-10x" else 1)
    stopwatch.race(host.enter("ka", case, case.build(items)))
