"""The tree reduction on the `debug` back end, beside numba.cuda's simulator and the unchecked `cpu`."""

import importlib.util
import os
import subprocess
import sys
from functools import partial

import pytest

import numba_ka as ka
from benchmarks.contestants.entry import Entry, Missing, poison_in_place
from benchmarks.kernels.tree_reduction import CASE
from benchmarks.tables import DEBUG_ITEMS

SIMULATOR_ROUNDS = 3


@pytest.mark.parametrize("contestant", ["debug", "cpu"])
@pytest.mark.parametrize("row", DEBUG_ITEMS)
def test_compiled(stopwatch, row, contestant):
    problem = CASE.build(DEBUG_ITEMS[row])
    args = problem.host_args()
    launch = partial(CASE.kernel, *args, ndrange=problem.ndrange, backend=contestant)
    device = f"numba-ka {ka.__version__}, {ka.backend(contestant)!r}"
    poison, check = partial(poison_in_place, problem, args), partial(problem.check, args)
    stopwatch.race(Entry({"": launch}, poison, check, device))


@pytest.mark.parametrize("contestant", ["simulator"])
@pytest.mark.parametrize("row", list(DEBUG_ITEMS)[:1])
def test_simulator(stopwatch, row, contestant):
    if importlib.util.find_spec("numba_cuda") is None:
        raise Missing("pip install 'numba-ka[cuda]'")
    command = [sys.executable, "-m", "benchmarks.suites.simulated", str(DEBUG_ITEMS[row])]
    environment = {**os.environ, "NUMBA_ENABLE_CUDASIM": "1"}

    def timed_run():
        return float(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)

    stopwatch.repeat(timed_run, SIMULATOR_ROUNDS)
