"""All kernels on one NVIDIA GPU, through the CUDA target and through OpenCL C."""

import pytest

from benchmarks import applications, kernels
from benchmarks.contestants import cuda, opencl
from benchmarks.suites.bench_cuda import resident


@pytest.mark.parametrize("contestant", ["cuda", "opencl"])
@pytest.mark.parametrize("row", kernels.ALL + applications.ALL)
def test_kernel(stopwatch, row, contestant):
    case, problem, args = resident(row)
    if contestant == "cuda":
        stopwatch.race(cuda.enter("ka", case, problem, args))
    else:
        stopwatch.race(opencl.enter_on_gpu(case.kernel, problem))
