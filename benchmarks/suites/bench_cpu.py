"""The kernels on CPUs. Run one contestant a process: each has its own threads and settings."""

import pytest

from benchmarks import kernels
from benchmarks.contestants import host, opencl


@pytest.mark.parametrize("contestant", ["ka", "prange", "pocl", "intel", "ka-pocl", "ka-intel"])
@pytest.mark.parametrize("row", kernels.ALL)
def test_kernel(stopwatch, row, contestant):
    case = kernels.load(row)
    memory = host if contestant in ("ka", "prange") else opencl
    stopwatch.race(memory.enter(contestant, case, case.problem("cpu")))
