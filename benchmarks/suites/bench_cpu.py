"""The kernels on CPUs."""

import pytest

from benchmarks import kernels
from benchmarks.contestants import host, opencl


def enter(row, contestant):
    case = kernels.load(row)
    memory = host if contestant in ("ka", "prange") else opencl
    return memory.enter(contestant, case, case.problem("cpu"))


@pytest.mark.parametrize("contestant", ["ka", "prange", "pocl", "intel", "ka-pocl", "ka-intel"])
@pytest.mark.parametrize("row", kernels.ALL)
def test_kernel(side_by_side, row, contestant):
    side_by_side(enter)
