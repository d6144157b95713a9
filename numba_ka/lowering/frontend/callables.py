"""Calls that no rule covers: helpers, casts, constructors, and whatever is registered with Numba."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import numpy as np
from numba.core import types as nb
from numba.core.typing.templates import builtin_registry

from numba_ka.lowering.frontend.mathematics import cast
from numba_ka.lowering.frontend.reports import construct_error, is_exception_class
from numba_ka.lowering.frontend.tuples import construct_named
from numba_ka.typing.constants import as_dtype
from numba_ka.typing.operations import RULES, Operation
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import Known, Refusal, Type


def _is_plain_helper(function: Any) -> bool:
    """A function of the user's own, for which Numba has no overload."""
    if not isinstance(function, FunctionType) or function in RULES:
        return False
    module = function.__globals__.get("__name__", "")
    package = module.partition(".")[0]
    file = function.__code__.co_filename
    if package in ("numpy", "numba") or (
        package in sys.stdlib_module_names and file.startswith(sys.base_prefix)
    ):
        return False
    return not any(function is value for value, _ in builtin_registry.globals)


def resolve_call(
    typer: Typer, function: Any, arguments: Sequence[Type], keywords: tuple[str, ...]
) -> Operation | None:
    if _is_plain_helper(function):
        return typer.helper(function, arguments, keywords)
    if type(function).__name__ == "Kernel" and type(function).__module__.startswith("numba_ka"):
        raise Refusal("a kernel cannot launch a kernel. Declare the callee with @ka.function.")
    if isinstance(getattr(function, "py_func", None), FunctionType) and getattr(
        function, "_can_compile", True
    ):
        if getattr(function, "locals", None):
            raise Refusal(f"{function.__name__}() fixes types with `locals=`. Cast those variables instead.")
        return typer.helper(function.py_func, arguments, keywords)
    if is_exception_class(function):
        return construct_error(function, arguments, keywords)
    if isinstance(function, type) and issubclass(function, tuple) and hasattr(function, "_fields"):
        return construct_named(typer, function, arguments, keywords)
    is_numpy_class = isinstance(function, type) and issubclass(function, np.number | np.bool_)
    if (is_numpy_class or isinstance(function, nb.Number | nb.Boolean)) and len(arguments) == 1:
        return cast(arguments[0], as_dtype(Known(function)))
    # Numba's registries take a while to load, so only kernels that need them do.
    from numba_ka.lowering.frontend.extensions import resolve_extension

    return resolve_extension(typer, function, arguments, keywords)
