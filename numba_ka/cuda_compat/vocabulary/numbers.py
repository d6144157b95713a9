"""Arithmetic with Numba's types.

Numba chooses each call's signature. The arguments are cast to it, the front end's own rule computes the
value, and the result is cast to Numba's type.
"""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numba
import numpy as np
from numba import types as nb

from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import TypedValue
from numba_ka.lowering.extensions.callbacks import working_for
from numba_ka.numba_bridge import target
from numba_ka.numba_bridge.types import best_signature
from numba_ka.typing.numbers import strong_type, typed_constant
from numba_ka.typing.operations import RULES, Operation
from numba_ka.typing.types import (
    WEAK_COMPLEX,
    WEAK_FLOAT,
    Composite,
    Known,
    Tuple,
    Type,
    is_integer,
    is_integral,
    is_number,
    is_real,
    number_type,
)

if TYPE_CHECKING:
    from numba_ka.cuda_compat.vocabulary.typer import CudaTyper

_NUMERIC_MODULES = ("_operator", "math", "cmath")
_NUMERIC_BUILTINS = (abs, round, pow, divmod, complex)
_UNTYPED = (operator.is_, operator.is_not, operator.not_, operator.truth)
_OF_INTEGERS = (nb.float64(nb.int64), nb.float64(nb.uint64))
_INTEGER_POWERS = (nb.float32(nb.float32, nb.int32), nb.float64(nb.float64, nb.int32))


def strong(type_: Type) -> Type:
    """`type_` with Python's floats as NumPy's. Its values have the same parts."""
    if isinstance(type_, Composite):
        return type_.with_members(map(strong, type_.members))
    if isinstance(type_, Known) and type(type_.value) in (float, complex):
        return Known(np.asarray(type_.value)[()])
    return strong_type(type_) if type_ in (WEAK_FLOAT, WEAK_COMPLEX) else type_


def strengthened(operation: Operation) -> Operation:
    result = strong(operation.result)
    if result == operation.result:
        return operation
    return Operation(result, lambda code, *values: code.run(operation, values).parts)


def _cast_type(type_: Type, wanted: Any) -> Type:
    """The type of a number, or a tuple of them, after a cast. A constant stays one."""
    if isinstance(type_, Tuple):
        return type_.with_members(map(_cast_type, type_.members, wanted))
    if isinstance(type_, Known):
        with suppress(OverflowError, ValueError):
            return typed_constant(type_.value, wanted, adapts=True)
    return wanted


def _cast(code: Emitter, value: TypedValue, type_: Type) -> TypedValue:
    if isinstance(type_, Tuple):
        members = map(partial(_cast, code), value.members, type_.members)
        return TypedValue(type_, tuple(part for member in members for part in member.parts))
    return TypedValue(type_) if isinstance(type_, Known) else code.convert(value, type_)


def with_signature(
    typer: CudaTyper, function: Any, arguments: Sequence[Type], formals: Sequence[Any], result: Any
) -> Operation:
    """The front end's own `function`, between casts to `formals` and to `result`."""
    operands = list(map(_cast_type, arguments, formals))
    inner = typer.library.resolve(function, operands)
    outcome = _cast_type(inner.result, result)

    def emit(code: Emitter, *values: TypedValue) -> TypedValue:
        return _cast(code, code.run(inner, list(map(partial(_cast, code), values, operands))), outcome)

    return Operation(outcome, emit)


def in_floats(
    function: Any, typer: CudaTyper, *arguments: Type, more: Sequence[Any] = ()
) -> Operation | None:
    """The float32 form, the float64 form or one of `more` signatures, whichever Numba finds to fit best."""
    if not all(map(is_real, arguments)):
        return None
    forms = [*(number(*[number] * len(arguments)) for number in (nb.float32, nb.float64)), *more]
    best = best_signature(forms, [*map(strong_type, arguments)])
    formals = [nb.float64] if best in _OF_INTEGERS else best.args
    return with_signature(typer, function, arguments, formals, best.return_type)


def _extreme(on_integers: Any, on_floats: Any, typer: CudaTyper, *arguments: Type) -> Operation | None:
    """Of two floats, a GPU takes the one that is not nan. With more arguments it follows Python."""
    if len(arguments) < 2 or not all(map(is_real, arguments)):
        return None
    numbers = list(map(strong_type, arguments))
    number = typer.rules.merge(numbers)
    function = on_floats if len(numbers) == 2 and not any(map(is_integral, numbers)) else on_integers
    return with_signature(typer, function, arguments, [number] * len(numbers), number)


def _int(typer: CudaTyper, *arguments: Type) -> Operation | None:
    if len(arguments) == 1 and is_integer(arguments[0]):
        return Operation(arguments[0], lambda code, value: value)
    return None


def _float(typer: CudaTyper, *arguments: Type) -> Operation | None:
    return in_floats(operator.pos, typer, *arguments, more=_OF_INTEGERS) if len(arguments) == 1 else None


def _round(typer: CudaTyper, *arguments: Type) -> Operation | None:
    """To some digits, even a float32 is scaled in float64."""
    if len(arguments) == 2 and number_type(arguments[0]) == nb.float32 and is_integer(arguments[1]):
        return with_signature(typer, round, arguments, [nb.float64, nb.int64], nb.float32)
    return None


def _complex_exp(z: Any) -> Any:
    """C leaves the signs of these zeros open. Numba follows Python, and the front end NumPy."""
    is_open = (z.real == -math.inf) & ~math.isfinite(z.imag)
    return np.where(is_open, 0j, cmath.exp(z))


def _rectangular(r: Any, phi: Any) -> Any:
    return np.where((r == 0) & ~math.isfinite(phi), 0j, cmath.rect(r, phi))


_SIGNED_ZEROS: dict[Any, Any] = {cmath.exp: _complex_exp, cmath.rect: _rectangular}

# Where `numba.cuda` differs from Numba on a CPU, or Numba has an overload instead of a signature.
_MEANINGS: dict[Any, Callable[..., Operation | None]] = {
    math.floor: partial(in_floats, np.floor, more=_OF_INTEGERS),
    math.ceil: partial(in_floats, np.ceil, more=_OF_INTEGERS),
    math.trunc: partial(in_floats, np.trunc, more=_OF_INTEGERS),
    math.fmod: partial(in_floats, math.fmod),
    math.remainder: partial(in_floats, math.remainder),
    math.pow: partial(in_floats, math.pow, more=_INTEGER_POWERS),
    min: partial(_extreme, min, np.fmin),
    max: partial(_extreme, max, np.fmax),
    int: _int,
    float: _float,
    round: _round,
}


def _is_numeric(function: Any) -> bool:
    if isinstance(function, np.ufunc) or function in _NUMERIC_BUILTINS:
        return True
    return getattr(function, "__module__", None) in _NUMERIC_MODULES and function not in _UNTYPED


def _numba_signature(typer: CudaTyper, function: Any, arguments: Sequence[Type]) -> Any:
    with working_for(typer):
        try:
            found = target.call_signature(function, [*map(strong_type, arguments)], {})
        except Exception:  # Numba lacks this call, or has it as an overload: the front end's rule decides
            return None
    if not found:
        return None
    result = found.return_type
    numbers = [*found.args, *(result if isinstance(result, nb.BaseTuple) else [result])]
    return found if all(is_number(number) and number != nb.float16 for number in numbers) else None


def _with_whole_bounds(typer: CudaTyper, function: Any, arguments: Sequence[Type]) -> Operation | None:
    """`range` and slices truncate a float, such as the one that `math.ceil` gives."""
    is_float = [is_real(bound) and not is_integral(bound) for bound in arguments]
    if not any(is_float):
        return None
    bounds = [_cast_type(b, nb.int64) if cast else b for b, cast in zip(arguments, is_float, strict=True)]
    operation = typer.library.resolve(function, bounds)
    return operation.taking(lambda code, *values: list(map(partial(_cast, code), values, bounds)))


def resolve_numeric(
    typer: CudaTyper, function: Any, arguments: Sequence[Type], keywords: tuple[str, ...]
) -> Operation | None:
    if keywords or not arguments or not isinstance(function, Hashable):
        return None
    if function in (range, slice, numba.prange):
        return _with_whole_bounds(typer, function, arguments)
    if function not in RULES or not all(map(is_number, arguments)):
        return None
    if function in _MEANINGS and (operation := _MEANINGS[function](typer, *arguments)):
        return operation
    if _is_numeric(function) and (found := _numba_signature(typer, function, arguments)):
        function = _SIGNED_ZEROS.get(function, function)
        return with_signature(typer, function, arguments, found.args, found.return_type)
    return None
