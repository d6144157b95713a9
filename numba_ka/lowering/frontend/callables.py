"""Calls that no rule covers: helpers, casts, constructors, and whatever is registered with Numba."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import numpy as np
from numba.core import types as nb

from numba_ka.lowering.frontend.extensions import resolve_extension, templates_for
from numba_ka.lowering.frontend.mathematics import cast
from numba_ka.lowering.frontend.objects import evaluate
from numba_ka.lowering.frontend.reports import construct_error, is_exception_class
from numba_ka.lowering.frontend.tuples import construct_named
from numba_ka.typing.constants import as_dtype
from numba_ka.typing.operations import RULES, Operation
from numba_ka.typing.typer import Typer, name_of
from numba_ka.typing.types import NONE, Array, Known, Refusal, Type, describe, is_constant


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
    return not templates_for(function)


def is_breakpoint(function: Any) -> bool:
    """`breakpoint`, or the `set_trace` of pdb or a relative."""
    return function is breakpoint or getattr(function, "__name__", None) == "set_trace"


def _refuse_to_stop(code: Any) -> None:
    """The `python` back end calls the debugger instead of emitting this."""
    raise Refusal(
        'compiled code cannot stop in a debugger. Launch with backend="python", or remove the call.'
    )


def resolve_call(
    typer: Typer, function: Any, arguments: Sequence[Type], keywords: tuple[str, ...]
) -> Operation | None:
    if is_breakpoint(function):
        return None if arguments else Operation(NONE, _refuse_to_stop)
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
    if isinstance(getattr(function, "__self__", None), str | np.dtype) and not keywords:
        if not all(map(is_constant, arguments)):
            raise Refusal(f"{name_of(function)} needs constants. To show run-time values, use an f-string.")
        return evaluate(typer, function, arguments)
    is_text = any(describe(argument) in ("str", "text") for argument in arguments)
    if name_of(function).startswith("ka.") or (is_text and name_of(function).startswith("operator.")):
        return None
    is_operator = getattr(function, "__module__", None) == "_operator" and function is not operator.getitem
    if (is_operator or isinstance(function, np.ufunc)) and any(isinstance(a, Array) for a in arguments):
        raise Refusal(
            f"{name_of(function)} on a whole array needs heap allocation for its result, which a kernel "
            "cannot do. Index the array, or loop over its elements."
        )
    return resolve_extension(typer, function, arguments, keywords)
