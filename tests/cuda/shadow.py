"""A pytest plug-in: whatever the tests compile for the CPU is also compiled to PTX, assembled and read.

The tests run on the CPU, so they get past their assertions to all their kernels.
"""

import re
from dataclasses import replace

import pytest

from numba_ka.runtime.build import Request
from numba_ka.targets.cpu import BACKEND as CpuBackend
from numba_ka.targets.cuda import BACKEND as CudaBackend
from numba_ka.targets.cuda import toolkit
from numba_ka.targets.cuda.codegen import generate

checked = []


def check(function, specialization):
    program = Request(function, replace(specialization, traits=CudaBackend.traits)).program()
    types = {value.type for instr in program.function.instructions() for value in (instr, *instr.args)}
    exact = not specialization.options.fastmath
    calls_library = program.function.uses("math")
    meets = program.function.uses("barrier", "group_reduce")
    ptx = generate(program, 90).ptx
    assert toolkit.assemble(ptx, 90).startswith(b"\x7fELF")
    assert re.search(r"\.(reqntid|maxntid)", ptx), "no launch bounds"
    assert ".extern .func" not in ptx, "an unresolved function"
    assert meets or not re.search(r"bar(rier)?\.sync", ptx), "a barrier from nowhere"
    if not calls_library:  # libdevice has its own ways
        assert "double" in types or ".f64" not in ptx, "float64 from nowhere"
        assert not exact or not re.search(r"\.(approx|ftz|full)", ptx), "inexact arithmetic"
    assert (
        specialization.disjoint
        or not re.search(r"ld\.global\.nc", ptx)
        or calls_library
        or has_tables(program)
    )
    checked.append(function.__name__)


def has_tables(program):
    return bool(program.function.buffers("constant"))


@pytest.fixture(autouse=True)
def also_compile_to_ptx(monkeypatch):
    build, failures = CpuBackend.build, []

    def build_both(backend, request):
        executable = build(backend, request)
        try:
            check(request.function, request.specialization)
        except Exception as failure:  # the test may be expecting an exception of this kind
            failures.append(failure)
        return executable

    monkeypatch.setattr(CpuBackend, "build", build_both)
    yield
    if failures:
        raise failures[0]


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"{len(checked)} kernels were assembled for sm_90")
