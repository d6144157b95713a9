"""The kernels on an NVIDIA GPU, the card's copy rate, and the host's cost of a launch and of a small sum."""

import functools
import timeit

import numpy as np
import pytest

import numba_ka as ka
from benchmarks import applications, kernels
from benchmarks.contestants import cuda
from benchmarks.contestants.entry import Entry, Missing
from benchmarks.suites.bench_launch import ITEMS, add

LAUNCHES = 500

ADD_IN_C = """
extern "C" __global__ void add(const float *a, const float *b, float *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = a[i] + b[i];
}
"""


@functools.lru_cache(maxsize=1)
def resident(name):
    """Gigabytes take longer to make than to run, so all contestants use one copy."""
    cuda.load_cupy().get_default_memory_pool().free_all_blocks()
    case = (applications if name in applications.ALL else kernels).load(name)
    problem = case.problem("gpu")
    return case, problem, cuda.upload(problem)


@pytest.mark.parametrize(("row", "contestant"), [("triad", "copy")])
def test_copy(stopwatch, row, contestant):
    """Copies one of the triad's inputs to its output, which moves two thirds of the triad's bytes."""
    _, _, (source, _, _, target) = resident(row)
    cupy = cuda.load_cupy()
    variants = {"memcpy": lambda: target.data.copy_from_device_async(source.data, source.nbytes)}

    def check():
        assert bool(cupy.array_equal(source, target))

    stopwatch.race(
        Entry(variants, lambda: target.fill(np.nan), check, cuda.describe_device(), cuda.event_time)
    )


@pytest.mark.parametrize("contestant", ["cuda-c", "cuda-c-ieee", "numba-cuda", "ka"])
@pytest.mark.parametrize("row", kernels.CORE)
def test_kernel(stopwatch, row, contestant):
    stopwatch.race(cuda.enter(contestant, *resident(row)))


@pytest.mark.parametrize("contestant", ["cuda-c", "ka"])
@pytest.mark.parametrize("row", applications.ALL)
def test_application(stopwatch, row, contestant):
    stopwatch.race(cuda.enter(contestant, *resident(row)))


def host_time(timer):
    seconds = timer.timeit(LAUNCHES) / LAUNCHES
    cuda.load_cupy().cuda.runtime.deviceSynchronize()
    return seconds


@pytest.mark.parametrize("contestant", ["cupy", "ka"])
@pytest.mark.parametrize("row", ["small sum"])
def test_small_sum(stopwatch, row, contestant):
    x = cuda.load_cupy().arange(1000, dtype=np.float32)
    names = {"x": x, "sum": ka.algorithms.sum}
    statement = "sum(x)" if contestant == "ka" else "x.sum()"
    timer = timeit.Timer(statement, globals=names)
    host_time(timer)
    assert float(eval(statement, names)) == sum(range(1000))
    stopwatch.repeat(functools.partial(host_time, timer), rounds=20, device=cuda.describe_device())


def launch_statement(contestant, a, b, out):
    """The statement to time, and the names that it uses."""
    names = {"a": a, "b": b, "out": out, "kernel": add}
    if contestant == "cuda-c":
        names["kernel"] = cuda.load_cupy().RawKernel(ADD_IN_C, "add")
        return f"kernel((1,), ({ITEMS},), (a, b, out))", names
    cuda.require_our_target()
    if contestant == "ka-bound":
        return "bound()", {"bound": add.bind(a, b, out, ndrange=ITEMS)}
    if contestant == "ka-torch":
        try:
            import torch
        except ImportError:
            raise Missing("pip install torch") from None
        names.update(a=torch.from_dlpack(a), b=torch.from_dlpack(b), out=torch.from_dlpack(out))
    return f"kernel(a, b, out, ndrange={ITEMS})", names


@pytest.mark.parametrize("contestant", ["cuda-c", "ka", "ka-bound", "ka-torch", "ka-numba"])
@pytest.mark.parametrize("row", ["launch"])
def test_launch(stopwatch, row, contestant):
    cupy = cuda.load_cupy()
    values = np.arange(ITEMS, dtype=np.float32)
    upload = cuda.load_numba_cuda().to_device if contestant == "ka-numba" else cupy.asarray
    a, b, out = map(upload, (values, 2 * values, np.full_like(values, np.nan)))
    statement, names = launch_statement(contestant, a, b, out)
    timer = timeit.Timer(statement, globals=names)
    host_time(timer)
    np.testing.assert_array_equal(cupy.asarray(out).get(), 3 * values)
    stopwatch.repeat(functools.partial(host_time, timer), rounds=50, device=cuda.describe_device())
