"""Each planted fault is reported at its lines, and each mended twin is clean."""

import inspect
import re

import pytest

import numba_ka as ka
from benchmarks import kernels
from tests.conformance.support import define
from tests.debug.planted import CASES

HELPER_LINES = {3, 7}


@pytest.mark.parametrize("name", CASES)
def test_fault_is_reported_and_its_twin_is_clean(name):
    case = CASES[name]
    with pytest.raises(ka.KernelError) as caught:
        case.launch()
    error = caught.value
    assert type(error) is case.error, str(error)
    shown = set(map(int, re.findall(r'File "<[^"]*>", line (\d+)', str(error))))
    assert shown - HELPER_LINES == case.marked_lines, str(error)
    assert bool(shown & HELPER_LINES) == ("helper" in name)
    assert {field: getattr(error, field) for field in case.fields} == case.fields
    assert error.kernel == "planted"
    case.launch(mended=True)


def barriers_of_benchmarks():
    for name in kernels.ALL:
        lines = inspect.getsource(kernels.load(name).kernel.py_func).splitlines()
        for number, line in enumerate(lines):
            if line.strip() == "ka.synchronize()":
                yield pytest.param(name, lines, number, id=f"{name}-{number}")


@pytest.mark.parametrize(("name", "lines", "number"), list(barriers_of_benchmarks()))
def test_benchmark_kernel_without_one_barrier(name, lines, number):
    case = kernels.load(name)
    source = [*lines[:number], lines[number].replace("ka.synchronize()", "pass"), *lines[number + 1 :]]
    function = case.kernel.py_func
    broken = define("\n".join(source), **function.__globals__)[function.__name__]
    problem = case.problem("tiny")
    with pytest.raises(ka.RaceError):
        broken(*problem.host_args(), ndrange=problem.ndrange, backend="debug")
