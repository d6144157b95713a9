"""Thin stand-ins for the frameworks around a program's kernels, for a machine with no GPU."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from contextlib import AbstractContextManager

from numba_ka.errors import BackendUnavailable

_MODULES = {"cupy": "cupy_modules", "cudf": "cupy_modules", "torch": "torch_cuda"}


def parse(names: Iterable[str]) -> list[str]:
    """Each string may list several, with commas."""
    wanted = list(dict.fromkeys(" ".join(names).replace(",", " ").split()))
    for name in wanted:
        if name not in _MODULES:
            raise BackendUnavailable(f"numba-ka cannot serve {name!r}, only {', '.join(_MODULES)}")
    return wanted


def serving(name: str) -> AbstractContextManager[None]:
    try:
        return importlib.import_module(f"{__name__}.{_MODULES[name]}").serving(name)
    except ModuleNotFoundError as error:
        raise BackendUnavailable(f"serving {name} needs {error.name}: pip install {error.name}") from error
