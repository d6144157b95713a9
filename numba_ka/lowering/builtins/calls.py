"""Calls that no rule covers: helpers, casts, constructors, and whatever is registered with Numba."""

from __future__ import annotations

import ctypes
import functools
import operator
import random
import sys
from collections.abc import Sequence
from enum import Enum
from types import FunctionType, MethodType
from typing import Any

import numpy as np
from numba import types as nb

from numba_ka import element_types
from numba_ka.dependencies import observed
from numba_ka.dependencies.libraries import special_name
from numba_ka.lowering.builtins.mathematics import cast
from numba_ka.lowering.builtins.named_tuples import construct_named
from numba_ka.lowering.builtins.printing import construct_error, is_exception_class
from numba_ka.lowering.builtins.python_objects import evaluate
from numba_ka.lowering.builtins.structures import resolve_structure_call
from numba_ka.lowering.emit.values import TypedValue
from numba_ka.lowering.extensions.resolve import resolve_extension, source_of, templates_for
from numba_ka.named_tuples import is_named_tuple_class
from numba_ka.numba_bridge.decorated import has_fixed_signatures
from numba_ka.typing.constants import as_dtype
from numba_ka.typing.explanations import is_operator, name_of
from numba_ka.typing.operations import RULES, Operation
from numba_ka.typing.steps import Syntax
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import (
    NONE,
    Array,
    Generator,
    Known,
    List,
    Optional,
    Partial,
    Refusal,
    Tuple,
    Type,
    describe,
    expect,
    is_constant,
    is_real,
)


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


def _has_random_state(function: Any) -> bool:
    """Numba keeps that state in each CPU thread, which is no place for an item's."""
    owner = getattr(function, "__self__", function)
    modules = (getattr(function, "__module__", None), type(owner).__module__)
    return isinstance(owner, random.Random) or any(str(name).startswith("numpy.random") for name in modules)


def _needs_the_host(function: Any) -> bool:
    """A C function from ctypes, or one of this package's public functions that is no intrinsic."""
    if isinstance(function, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        return True
    if not isinstance(function, FunctionType) or name_of(function).startswith("ka."):
        return False
    homes = (sys.modules.get(name) for name in ("numba_ka", "numba_ka.algorithms"))
    return any(getattr(home, function.__name__, None) is function for home in homes)


def _held_arguments(typer: Typer, function: Any) -> tuple[Operation, tuple[str, ...]] | None:
    """What a `functools.partial` or a bound method will pass on, and the keywords of the last ones."""
    if type(function) is functools.partial:
        held = function.func, *function.args, *function.keywords.values()
        return typer.constant(held, "an argument of functools.partial"), tuple(function.keywords)
    if isinstance(function, MethodType):
        name = f"the object of the method {name_of(function)}"
        return typer.constant((function.__func__, function.__self__), name), ()
    return None


def _special(
    typer: Typer, function: Any, name: str, arguments: Sequence[Type], keywords: tuple[str, ...]
) -> Operation | None:
    """A ufunc of `scipy.special`. Its rules are declared under its name, so that SciPy need not be there."""
    present = [argument.members[1] if isinstance(argument, Optional) else argument for argument in arguments]
    if name in RULES and all(map(is_real, present)):
        return typer.resolve(name, arguments, keywords)
    if templates_for(function):
        return None
    keys = (str(key).partition("scipy.special.")[2] for key in RULES if isinstance(key, str))
    known = ", ".join(sorted(key.replace("psi", "digamma") for key in keys if key))
    raise Refusal(
        f"a kernel cannot call {name} on ({', '.join(map(describe, arguments))}). "
        f"Of that module it has, for real numbers: {known}. Write others as a @ka.function."
    )


def resolve_call(
    typer: Typer, function: Any, arguments: Sequence[Type], keywords: tuple[str, ...]
) -> Operation | None:
    if is_breakpoint(function):
        return None if arguments else Operation(NONE, _refuse_to_stop)
    if _has_random_state(function):
        raise Refusal(
            "`random` and `np.random` keep state, which a kernel cannot. "
            "Use ka.random.uniform(seed, ka.index()), ka.random.normal or ka.random.bits."
        )
    if _needs_the_host(function):
        raise Refusal(
            f"{name_of(function)} runs on the host. Call it outside the kernel, and pass its result."
        )
    observed.callee(function)
    if (name := special_name(function)) and (special := _special(typer, function, name, arguments, keywords)):
        return special
    if found := _held_arguments(typer, function):
        held, names = found
        partial = Partial(expect(held.result, Tuple).members, names)
        call = typer.resolve(Syntax.CALL, (partial, *arguments), keywords)
        return call.taking(lambda code, *values: [TypedValue(partial, code.run(held, ()).parts), *values])
    if _is_plain_helper(function):
        return typer.helper(function, arguments, keywords)
    if type(function).__name__ == "Kernel" and type(function).__module__.startswith("numba_ka"):
        raise Refusal("a kernel cannot launch a kernel. Declare the callee with @ka.function.")
    if isinstance(getattr(function, "py_func", None), FunctionType) and not has_fixed_signatures(function):
        return typer.helper(source_of(function), arguments, keywords)
    if is_exception_class(function):
        return construct_error(function, arguments, keywords)
    if isinstance(function, type) and issubclass(function, Enum) and all(map(is_constant, arguments)):
        return evaluate(typer, function, arguments)
    if is_named_tuple_class(function):
        return construct_named(typer, function, arguments, keywords)
    if operation := resolve_structure_call(typer, function, arguments, keywords):
        return operation
    is_cast = element_types.is_scalar_class(function) or isinstance(function, nb.Number | nb.Boolean)
    if is_cast and len(arguments) == 1:
        return cast(arguments[0], as_dtype(Known(function)))
    if isinstance(getattr(function, "__self__", None), str | np.dtype) and not keywords:
        if not all(map(is_constant, arguments)):
            raise Refusal(f"{name_of(function)} needs constants. To show run-time values, use an f-string.")
        return evaluate(typer, function, arguments)
    is_text = any(describe(argument) in ("str", "text") for argument in arguments)
    if name_of(function).startswith("ka.") or (is_text and is_operator(function)):
        return None
    if any(isinstance(argument, Generator) for argument in arguments):
        return None
    is_arithmetic = is_operator(function) and function not in (operator.getitem, operator.setitem)
    if is_arithmetic and any(isinstance(argument, List) for argument in arguments):
        return None
    if (is_arithmetic or isinstance(function, np.ufunc)) and any(isinstance(a, Array) for a in arguments):
        raise Refusal(
            f"{name_of(function)} on a whole array needs heap allocation for its result, which a kernel "
            "cannot do. Index the array, or loop over its elements."
        )
    return resolve_extension(typer, function, arguments, keywords)
