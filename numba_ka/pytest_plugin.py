"""The `ka_backend` fixture and the checker's options. Every pytest run imports this, so it imports little."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack

import pytest

import numba_ka as ka

_FIXTURE = "ka_backend"
_NAMES = pytest.StashKey[list[str]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("numba-ka").addoption
    add(
        "--ka-backends",
        metavar="NAME,...",
        help="the back ends for the ka_backend fixture; by default $KA_BACKEND, or else all on this machine",
    )
    add(
        "--ka-keep-going",
        action="store_true",
        help="on the debug back end, go on after races and uninitialised reads, and list them at the end",
    )
    add(
        "--ka-waive",
        action="append",
        metavar="WHAT",
        help="on the debug back end, pass over same-value, new-arrays, an array's name, or FILE:LINE",
    )


class _Checking:
    """Holds the options for all tests, in all threads and processes, and reports what was found."""

    def __init__(self, config: pytest.Config) -> None:
        from numba_ka.targets.debug import session

        try:
            self._policy = session.requested(
                config.option.ka_keep_going or None, config.option.ka_waive or ()
            )
        except ka.LaunchError as error:
            raise pytest.UsageError(str(error)) from None
        self._stack = ExitStack()
        self._summary = self._stack.enter_context(session.whole_program(self._policy))
        config.add_cleanup(self._stack.close)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._stack.close()
        if self._summary.findings and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._policy.keep_going:
            terminalreporter.section("numba-ka", red=bool(self._summary.findings))
            terminalreporter.line(str(self._summary))


def pytest_configure(config: pytest.Config) -> None:
    is_asked = config.option.ka_keep_going or config.option.ka_waive or os.environ.get("KA_KEEP_GOING") == "1"
    if is_asked and not hasattr(config, "workerinput"):  # xdist's workers inherit the environment
        config.pluginmanager.register(_Checking(config))


def _backend_names(config: pytest.Config) -> list[str]:
    if _NAMES not in config.stash:
        chosen = config.getoption("--ka-backends") or os.environ.get("KA_BACKEND", "")
        config.stash[_NAMES] = chosen.replace(",", " ").split() or ka.backends()
    return config.stash[_NAMES]


def _has_own_values(test: pytest.Item) -> bool:
    for marker in test.iter_markers("parametrize"):
        names = marker.args[0] if marker.args else marker.kwargs["argnames"]
        if _FIXTURE in (names.replace(",", " ").split() if isinstance(names, str) else names):
            return True
    return False


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if _FIXTURE in metafunc.fixturenames and not _has_own_values(metafunc.definition):
        metafunc.parametrize(_FIXTURE, _backend_names(metafunc.config), indirect=True)


@pytest.fixture
def ka_backend(request: pytest.FixtureRequest) -> Iterator[str]:
    """Runs the test once for each back end, and gives its name. Launches with NumPy arrays go to it."""
    with ka.use(request.param):
        yield request.param
