"""Contestants that work on NumPy arrays: our CPU target, `numba.prange` and a plain `@njit` loop."""

from __future__ import annotations

from functools import partial

import numba

import numba_ka as ka
from benchmarks.application import Application
from benchmarks.case import Case
from benchmarks.contestants.entry import Entry, poison_in_place
from benchmarks.problem import Problem


def enter(contestant: str, case: Case | Application, problem: Problem) -> Entry:
    args = problem.host_args()
    if contestant == "ka":
        launch = partial(case.kernel, *args, ndrange=problem.ndrange, backend="cpu")
        cpu = ka.backend("cpu")
        device = f"numba-ka {ka.__version__}, {cpu!r}, {cpu.threads} threads"
    elif contestant == "njit":
        launch, device = partial(case.loop, *args), f"Numba {numba.__version__}"
    else:
        launch = partial(case.prange, *args)
        threads = numba.get_num_threads()  # Also starts the threading layer, which has no name before.
        device = f"Numba {numba.__version__}, {threads} threads on {numba.threading_layer()}"
    return Entry({"": launch}, partial(poison_in_place, problem, args), partial(problem.check, args), device)
