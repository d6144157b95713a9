"""`pytest --ka-cuda=BACKEND`. Every pytest run imports this module, so it imports nothing until asked."""

from __future__ import annotations

from contextlib import ExitStack

import pytest

_SERVED = pytest.StashKey[str]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("numba-ka").addoption(
        "--ka-cuda",
        metavar="BACKEND",
        help="serve numba.cuda from this numba-ka back end, such as cpu, debug, python or opencl",
    )


def _serve(config: pytest.Config, backend: str | None) -> None:
    if backend is None or _SERVED in config.stash:
        return
    from numba_ka.cuda_compat.switch import serving
    from numba_ka.errors import BackendUnavailable

    stack = ExitStack()
    try:
        stack.enter_context(serving(backend))
    except BackendUnavailable as error:
        raise pytest.UsageError(f"--ka-cuda: {error}") from None
    config.add_cleanup(stack.close)
    config.stash[_SERVED] = backend


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may already import the kernels."""
    _serve(early_config, early_config.known_args_namespace.ka_cuda)


def pytest_configure(config: pytest.Config) -> None:
    _serve(config, config.getoption("ka_cuda"))


def pytest_report_header(config: pytest.Config) -> list[str]:
    backend = config.stash.get(_SERVED, None)
    return [f"numba.cuda: served by numba-ka on {backend!r}"] if backend else []
