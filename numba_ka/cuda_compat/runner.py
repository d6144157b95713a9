"""Runs a whole program with `numba.cuda` served from numba-ka."""

from __future__ import annotations

import multiprocessing.spawn
import os
import pkgutil
import runpy
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

from numba_ka.cuda_compat import frameworks
from numba_ka.cuda_compat.switch import serving
from numba_ka.errors import BackendUnavailable
from numba_ka.interface import registry


@contextmanager
def serving_program(backend: str | None, serve: Iterable[str] = (), real_gpu: bool = False) -> Iterator[None]:
    """`serve` names the frameworks to stand in for. With `real_gpu`, only kernels leave the GPU."""
    name, wanted = registry.backend(backend).name, frameworks.parse(serve)
    if wanted and (real_gpu or name.partition(":")[0] == "cuda"):
        raise BackendUnavailable(f"served {wanted[0]} keeps its arrays on the host, so it cannot use a GPU's")
    with ExitStack() as stack:
        stack.enter_context(serving(name, host_calls=not real_gpu))
        if name in registry.INSPECTORS and not os.environ.get(registry.DEVICE_VARIABLE):
            stack.enter_context(mock.patch.dict(os.environ, {registry.DEVICE_VARIABLE: "1"}))
        for framework in wanted:
            stack.enter_context(frameworks.serving(framework))
        stack.enter_context(_passed_to_children(_Inheritance(name, wanted, real_gpu)))
        yield


class _Inheritance:
    """Unpickled, it serves the rest of that process."""

    switch = ExitStack()

    def __init__(self, *options: Any) -> None:
        self._options = options

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.switch.enter_context(serving_program(*state["_options"]))


def _passed_to_children(inheritance: _Inheritance) -> AbstractContextManager[Any]:
    """A child that is not forked reads this data before it imports the program, whose kernels need it."""
    prepare = multiprocessing.spawn.get_preparation_data
    multiprocessing.set_forkserver_preload([])  # or else that server imports the program first
    return mock.patch.object(
        multiprocessing.spawn, "get_preparation_data", lambda name: {**prepare(name), "numba_ka": inheritance}
    )


def become_program(name: str, argv: Sequence[str], *, is_module: bool) -> None:
    """Do as `python name *argv` or `python -m name *argv` would. Exceptions and `SystemExit` pass.

    Nothing is undone, since the program's threads and exit handlers outlast this call.
    """
    sys.argv = [name, *argv]
    main = sys.modules["__main__"] = ModuleType("__main__")
    run_module = runpy._run_module_as_main  # type: ignore[attr-defined]  # what `python -m` calls
    if is_module:
        run_module(name)
    elif pkgutil.get_importer(name):  # a folder or an archive
        sys.path.insert(0, name)
        run_module("__main__", False)
    else:
        sys.path.insert(0, os.path.dirname(os.path.realpath(name)))
        main.__file__ = name
        exec(compile(Path(name).read_bytes(), name, "exec", dont_inherit=True), vars(main))


def run_script(path: str | os.PathLike[str], argv: Sequence[str] = (), backend: str | None = None) -> None:
    """Run a script within `serving_program`, and then restore this process."""
    name, folder = os.fspath(path), os.path.dirname(os.path.realpath(path))
    os.stat(name)  # a missing file is reported before Numba is loaded
    with serving_program(backend), mock.patch.multiple(sys, argv=[name, *argv], path=[folder, *sys.path]):
        runpy.run_path(name, run_name="__main__")
