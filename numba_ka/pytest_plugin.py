"""The `ka_backend` fixture. Every pytest run imports this, so it imports no more until it is used."""

from __future__ import annotations

import os
from collections.abc import Iterator

import pytest

import numba_ka as ka

_FIXTURE = "ka_backend"
_NAMES = pytest.StashKey[list[str]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("numba-ka").addoption(
        "--ka-backends",
        metavar="NAME,...",
        help="the back ends for the ka_backend fixture; by default $KA_BACKEND, or else all on this machine",
    )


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
