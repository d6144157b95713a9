"""For pytest plug-ins that stand in for a GPU: each launch compiles, and the plug-in checks the code.

Nothing runs, so the tests' own verdicts mean nothing. Their array checks are switched off, so that they get
to their later kernels, and only what the plug-in finds can fail a test.
"""

import contextlib

import numpy as np
import pytest

from numba_ka.errors import CompileError
from numba_ka.interface import registry
from numba_ka.interface.arrays import ArrayView
from numba_ka.interface.base import Executable
from numba_ka.interface.request import check_memory

checked, failures = [], []


class Idle(Executable):
    def launch(self, launch):
        pass


class Shadow:
    """Goes before a back end's class. A subclass defines `check(program, variant)`."""

    refusals = ()  # the errors that are no failure

    def build(self, request):
        program = request.program()
        check_memory(program.facts, self)
        try:
            self.check(program, request.variant)
        except self.refusals:
            raise
        except Exception as failure:  # kept apart, since the test may expect an exception of this kind
            failures.append(f"{request.name}: {failure!r}")
            raise CompileError("see the failures") from failure
        checked.append(request.name)
        return Idle(request.name, program.facts)

    def upload(self, data, launch):
        return ArrayView.of_numpy(data)

    def download(self, source, data, launch):
        pass

    def wait(self, launch):
        pass


def install(name, backend):
    registry._opened[name, 0] = backend
    np.testing.assert_array_equal = np.testing.assert_allclose = lambda *args, **keywords: None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with contextlib.suppress(Exception, pytest.fail.Exception):
        yield
    found = "\n".join(failures)
    failures.clear()
    assert not found


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"{len(checked)} kernels were compiled and checked")
