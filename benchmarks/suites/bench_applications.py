"""The application kernels on one CPU thread, and those that scatter on all."""

import numba
import pytest

from benchmarks import applications
from benchmarks.contestants import compiled, host


def enter(row, contestant):
    application = applications.load(row)
    problem = application.problem("cpu")
    if contestant in ("g++", "ispc"):
        return compiled.enter(contestant, application, problem)
    if contestant in ("ka", "njit"):
        numba.set_num_threads(1)
    return host.enter(contestant.removesuffix("-all"), application, problem)


@pytest.mark.parametrize("contestant", ["ka", "ispc", "g++", "njit"])
@pytest.mark.parametrize("row", applications.ALL)
def test_one_thread(side_by_side, row, contestant):
    side_by_side(enter)


@pytest.mark.parametrize("contestant", ["ka-all", "prange"])
@pytest.mark.parametrize("row", applications.scattering())
def test_all_threads(side_by_side, row, contestant):
    side_by_side(enter)
