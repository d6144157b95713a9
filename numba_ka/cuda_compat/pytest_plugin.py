"""`pytest --ka-cuda=BACKEND`. Every pytest run imports this module, so it imports nothing until asked."""

from __future__ import annotations

from argparse import Namespace
from contextlib import ExitStack

import pytest

_SERVED = pytest.StashKey[str]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("numba-ka").addoption
    add(
        "--ka-cuda",
        metavar="BACKEND",
        help="serve numba.cuda from this numba-ka back end, such as cpu, debug, python or opencl",
    )
    add(
        "--ka-serve", action="append", metavar="NAME", help="with --ka-cuda: stand in for cupy, torch or cudf"
    )
    add("--ka-real-gpu", action="store_true", help="with --ka-cuda: leave arrays and streams on the GPU")


def _serve(config: pytest.Config, options: Namespace) -> None:
    backend = options.ka_cuda
    if backend is None and (options.ka_serve or options.ka_real_gpu):
        raise pytest.UsageError("--ka-serve and --ka-real-gpu need a back end, as in --ka-cuda=debug")
    if backend is None or _SERVED in config.stash:
        return
    from numba_ka.cuda_compat.runner import serving_program
    from numba_ka.errors import BackendUnavailable

    stack = ExitStack()
    try:
        stack.enter_context(serving_program(backend, options.ka_serve or (), options.ka_real_gpu))
    except BackendUnavailable as error:
        raise pytest.UsageError(f"--ka-cuda: {error}") from None
    config.add_cleanup(stack.close)
    config.stash[_SERVED] = backend


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may already import the kernels."""
    _serve(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    _serve(config, config.option)


def pytest_report_header(config: pytest.Config) -> list[str]:
    backend = config.stash.get(_SERVED, None)
    return [f"numba.cuda: served by numba-ka on {backend!r}"] if backend else []
