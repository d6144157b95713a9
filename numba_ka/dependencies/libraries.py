"""Tells the user's objects from those of libraries, about which a name and a version say everything."""

from __future__ import annotations

import inspect
import os
import sys
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

# pytest rewrites `assert` into calls that the front end drops.
_PACKAGES = ("numpy", "numba", "numba_cuda", "llvmlite", "_pytest")
_COMPILER = tuple(
    f"numba_ka.{part}"
    for part in (
        *("numba_bridge", "language", "ir", "typing", "lowering"),
        *("interface", "native", "targets", "cuda_compat"),
    )
)
_HEAP_TYPE = 1 << 9
_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")


def package_of(module: object) -> str:
    return str(module).partition(".")[0]


def is_library_module(name: object) -> bool:
    if name == "numba_ka" or str(name).startswith(_COMPILER):
        return True
    package = package_of(name)
    if package in sys.stdlib_module_names:  # a user's module may shadow one of these
        file = getattr(sys.modules.get(package), "__file__", None)
        return file is None or file.startswith(_STANDARD_LIBRARY)
    return package in _PACKAGES


def library_name(value: Any) -> str | None:
    """The name under which any process finds `value` in a library."""
    if name := special_name(value):
        return name
    module = getattr(
        value, "__module__", "numpy" if isinstance(value, np.ufunc) else None
    )  # older ones lack it
    if not is_library_module(module):
        return None
    return public_name(
        value, module, getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    )


def special_name(value: Any) -> str | None:
    """The name of a ufunc of `scipy.special`, which with $SCIPY_ARRAY_API set is wrapped in a function."""
    is_wrapper = isinstance(value, FunctionType) and package_of(value.__globals__.get("__name__")) == "scipy"
    if not isinstance(inspect.unwrap(value) if is_wrapper else value, np.ufunc):
        return None
    return public_name(value, "scipy.special", value.__name__)


def public_name(value: object, module: object, name: object) -> str | None:
    if not isinstance(name, str) or not isinstance(module, str):
        return None
    found: object = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return f"{module}.{name}" if found is value else None


def is_library(value: object) -> bool:
    """Whether a library defines this function, class or module, or the class of this object."""
    if isinstance(value, FunctionType):
        return is_library_module(value.__globals__.get("__name__"))
    if isinstance(value, ModuleType):
        return is_library_module(value.__name__)
    cls = value if isinstance(value, type) else type(value)
    # One that `exec` or `make_dataclass` made for a user names `builtins` or `types` as its module.
    if cls.__flags__ & _HEAP_TYPE and cls.__module__ in ("builtins", "types"):
        return library_name(cls) is not None
    return is_library_module(cls.__module__)
