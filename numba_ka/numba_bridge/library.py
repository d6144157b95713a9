"""Where Numba keeps its own implementations, its types and its version."""

from __future__ import annotations

import importlib.util
from importlib.machinery import PathFinder
from typing import Any

# The packages under `numba` whose Python functions are compiled into kernels.
IMPLEMENTATIONS = ("core", "cpython", "np", "misc")


def is_type(value: object) -> bool:
    return type(value).__module__.partition(".")[0] == "numba" and hasattr(value, "is_precise")


def version_file(package: str) -> bytes:
    """The file that states the version of Numba or llvmlite, read without importing either."""
    home: Any = importlib.util.find_spec(package)
    version: Any = PathFinder.find_spec(f"{package}._version", home.submodule_search_locations)
    return version.loader.get_data(version.origin)
