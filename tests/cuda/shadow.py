"""A pytest plug-in that stands in for a GPU: each launch compiles to PTX, which is assembled and read.

Nothing runs, so the tests' own verdicts mean nothing. Their array checks are switched off, so that they get
to their later kernels, and only what this module finds can fail a test.
"""

import contextlib
import re

import numpy as np
import pytest

from numba_ka.errors import CompileError
from numba_ka.interface import registry
from numba_ka.interface.arrays import ArrayView
from numba_ka.interface.base import Executable
from numba_ka.interface.request import check_memory
from numba_ka.ir.variants import INTEGER_MATH
from numba_ka.targets.cuda import BACKEND, toolkit
from numba_ka.targets.cuda.codegen import generate

assembled, failures = [], []


def check(program, overlaps):
    function = program.function
    types = {value.type for instr in function.instructions() for value in (instr, *instr.args)}
    calls_library, meets = function.uses("math"), function.uses("barrier", "group_reduce")
    calls = {instr.variant for instr in function.instructions() if instr.op == "math"}
    ptx = generate(program, 90, overlaps).ptx
    assert toolkit.assemble(ptx, 90).startswith(b"\x7fELF")
    assert re.search(r"\.(reqntid|maxntid)", ptx), "no launch bounds"
    assert ".extern .func" not in ptx, "an unresolved function"
    assert not re.search(r"neg\.s\d", ptx), "a negation that the assembler can lose"
    barriers = len(re.findall(r"bar(?:rier)?\.sync", ptx))
    shares_table = bool(function.buffers("constant")) and "st.shared" in ptx  # one barrier follows the copy
    assert barriers > 0 if meets else barriers <= shares_table, "barriers came or went"
    if not calls_library:  # libdevice has its own ways
        assert "double" in types or ".f64" not in ptx, "float64 from nowhere"
        exact = not re.search(r"\.(approx|ftz|full)", ptx)
        assert exact or program.specialization.options.fastmath, "inexact arithmetic"
    if not program.specialization.options.fma and not calls - {"sqrt", *INTEGER_MATH}:
        # The assembler may fuse whatever names no rounding mode.
        assert not re.search(r"\s(add|sub|mul)\.f(32|64)|fma\.|\.approx|\.full", ptx), "may fuse"


class Idle(Executable):
    def launch(self, launch):
        pass


class Shadow(BACKEND):
    def build(self, request):
        program = request.program()
        check_memory(program.facts, self)
        try:
            check(program, request.variant)
        except Exception as failure:  # kept apart, since the test may expect an exception of this kind
            failures.append(f"{request.name}: {failure!r}")
            raise CompileError("see the failures") from failure
        assembled.append(request.name)
        return Idle(request.name, program.facts)

    def upload(self, data, launch):
        return ArrayView.of_numpy(data)

    def download(self, source, data, launch):
        pass

    def wait(self, launch):
        pass


def pytest_configure():
    registry._opened["cuda", 0] = Shadow(None)
    np.testing.assert_array_equal = np.testing.assert_allclose = lambda *args, **keywords: None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with contextlib.suppress(Exception, pytest.fail.Exception):
        yield
    found = "\n".join(failures)
    failures.clear()
    assert not found


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"{len(assembled)} kernels were assembled for sm_90")
