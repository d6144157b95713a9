"""Why nothing applies to a call, in the user's terms, and the likely remedy."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from numba_ka.language._stub import public_name
from numba_ka.numba_bridge.statements import OPERATOR_SYMBOLS
from numba_ka.typing.operations import Attribute, MethodName
from numba_ka.typing.steps import Syntax
from numba_ka.typing.types import Array, Generator, Known, List, Refusal, Tuple, Type, describe, is_number

_SYNTAX = {
    **{function: f"`{symbol}`" for function, symbol in OPERATOR_SYMBOLS.items()},
    operator.getitem: "indexing",
    operator.setitem: "assigning to an item",
    setattr: "assigning to an attribute",
}
_ON_A_NUMBER = {
    operator.getitem: "Only an array, a record or a tuple has items. Is there one index too many?",
    operator.setitem: "Only an array or a record can be written. Is there one index too many?",
    Syntax.ITERATE: "To count up to a number, use range().",
    Syntax.UNPACK: "ka.index() is one number; ka.indices() has one for each axis.",
}


def name_of(function: Any) -> str:
    """A function as messages name it."""
    if isinstance(function, Syntax):
        return function.value
    if isinstance(function, Attribute | MethodName):
        return f"`.{function.name}`"
    if isinstance(function, str):
        return function
    module = getattr(function, "__module__", None) or ""
    if module.startswith("numba_ka.language"):
        return f"{public_name(function)}()"
    if inspect.isbuiltin(function) and function in _SYNTAX:
        return _SYNTAX[function]
    prefix = {"math": "math.", "cmath": "cmath.", "numpy": "np.", "_operator": "operator."}.get(module, "")
    name = getattr(function, "__name__", None)
    return f"{prefix}{name}()" if name else f"calling an object of the class {type(function).__name__}"


def is_operator(function: Any) -> bool:
    return getattr(function, "__module__", None) == "_operator"


def is_cuda_name(value: Any) -> bool:
    return str(getattr(value, "__module__", None)).startswith("numba.cuda")


def uncalled(type_: Type) -> str:
    """The remedy, if `type_` is a function that stands where its result was probably meant."""
    if isinstance(type_, Known) and inspect.isfunction(type_.value):
        return f" To use its result, call it: {name_of(type_.value)}."
    return ""


def remedy(function: Any, arguments: Sequence[Type]) -> str:
    """A sentence that starts with a space, or nothing."""
    if any(isinstance(argument, Generator) for argument in arguments):
        return " A generator can go only to sum(), min(), max(), any(), all(), math.prod() or tuple()."
    if any(isinstance(argument, List) for argument in arguments):
        return " A kernel has no heap, so a list serves only to make an array. Use a tuple, or np.array()."
    if is_cuda_name(function):
        return " It belongs to numba.cuda: use the `ka` intrinsics, or run a CUDA kernel with ka.from_cuda."
    if isinstance(function, type) and function.__module__.partition(".")[0] not in ("builtins", "numpy"):
        return " The only objects that a kernel can make are tuples and named tuples."
    on_a_number = next((text for key, text in _ON_A_NUMBER.items() if key is function), None)
    if on_a_number and is_number(arguments[0]):
        return f" {on_a_number}"
    is_math = getattr(function, "__module__", None) in ("math", "cmath")
    ufunc = {"min": "minimum", "max": "maximum"}.get(name := getattr(function, "__name__", ""), name)
    has_ufunc = (is_math or function in (min, max, round)) and hasattr(np, ufunc)
    if has_ufunc and any(isinstance(argument, Array) for argument in arguments):
        return f" Index the array, or use np.{ufunc}() on a small one."
    if not is_operator(function) and not is_math:
        return ""
    if any(isinstance(argument, Array) for argument in arguments):
        return " Index the array, or loop over its elements."
    if any(isinstance(argument, Tuple) for argument in arguments):
        return " Shapes, ka.indices() and ka.groupsize() are tuples: take one entry, as in [0]."
    return next(filter(None, map(uncalled, arguments)), "")


def unsupported(function: Any, arguments: Sequence[Type]) -> Refusal:
    listed = ", ".join(map(describe, arguments[:1] if function is Syntax.UNPACK else arguments))
    return Refusal(
        f"{name_of(function)} is not supported in a kernel for the arguments ({listed})."
        + remedy(function, arguments)
    )
