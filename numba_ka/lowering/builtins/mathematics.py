"""Casts, and the functions of `math` and NumPy that are a single instruction or library call."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types as nb

from numba_ka import element_types
from numba_ka.ir.variants import LIBRARY_MATH
from numba_ka.lowering.builtins.arithmetic import REALS, library_math, llvm_intrinsic
from numba_ka.lowering.emit.access import narrow, widen
from numba_ka.lowering.emit.conversions import check_convertible
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.rule_warnings import check_merge
from numba_ka.lowering.emit.values import I32, I64, TypedValue, make
from numba_ka.typing.numbers import complex_type, typed_constant
from numba_ka.typing.operations import Attribute, MethodName, Operation, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import (
    WEAK_COMPLEX,
    WEAK_FLOAT,
    Known,
    Number,
    Type,
    as_number,
    expect,
    is_complex,
    is_integral,
    is_number,
    is_real,
    loaded_type,
    number_type,
)

_ZERO = Known(0)
_NAMED_ALIKE = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh"),
)
# For each C function, its spellings. The first one folds constants.
_UNARY: dict[str, tuple[Any, ...]] = {
    "sqrt": (math.sqrt, np.sqrt),
    "fabs": (math.fabs, np.fabs),
    "rint": (np.rint,),
    "tgamma": (math.gamma,),
    **{name: (getattr(math, name),) for name in ("erf", "erfc", "lgamma")},
    **{name: (getattr(math, name), getattr(np, name)) for name in _NAMED_ALIKE},
}
_BINARY: dict[str, tuple[Any, ...]] = {
    "copysign": (math.copysign, np.copysign),
    "atan2": (math.atan2, np.arctan2),
    "hypot": (math.hypot, np.hypot),
    "remainder": (math.remainder,),
    "fmod": (math.fmod,),
    "nextafter": (None, math.nextafter, np.nextafter),
    "minnum": (np.fmin,),
    "maxnum": (np.fmax,),
}


def _math_operation(name: str, number: Number, count: int, fold: Callable[..., Any] | None) -> Operation:
    call = library_math if name in LIBRARY_MATH else llvm_intrinsic
    return Operation(number, lambda code, *xs: call(code, name, *(x.ll for x in xs)), (number,) * count, fold)


def _declare_unary(name: str, *spellings: Any) -> None:
    @rule(*spellings, on=[is_real])
    def unary(typer: Typer, x: Type, /) -> Operation:
        return _math_operation(name, typer.rules.inexact(x), 1, spellings[0])


def _declare_binary(name: str, *spellings: Any) -> None:
    @rule(*filter(None, spellings), on=REALS)
    def binary(typer: Typer, x: Type, y: Type, /) -> Operation | None:
        if name in ("minnum", "maxnum") and is_integral(x) and is_integral(y):
            return typer.resolve(min if name == "minnum" else max, (x, y))
        return _math_operation(name, typer.rules.inexact(x, y), 2, spellings[0])


def _declare_rounding(name: str, to_integer: Any, to_float: Any) -> None:
    @rule(to_integer, to_float, on=[is_integral])
    def whole(typer: Typer, x: Type, /) -> Operation:
        return typer.resolve(operator.pos, [x])

    @rule(to_float, on=[is_real])
    def as_float(typer: Typer, x: Type, /) -> Operation:
        return _math_operation(name, typer.rules.inexact(x), 1, to_float)

    @rule(to_integer, on=[is_real])
    def as_integer(typer: Typer, x: Type, /) -> Operation:
        number = typer.rules.inexact(x)
        return Operation(
            nb.int64,
            lambda code, value: make(number, llvm_intrinsic(code, name, value.ll)),
            (number,),
            lambda value: float(to_integer(value)),
        )


for _name, _spellings in _UNARY.items():
    _declare_unary(_name, *_spellings)
for _name, _spellings in _BINARY.items():
    _declare_binary(_name, *_spellings)
for _name in ("floor", "ceil", "trunc"):
    _declare_rounding(_name, getattr(math, _name), getattr(np, _name))
_declare_rounding("rint", round, np.round)


@rule(math.pow, on=REALS)
def _float_power(typer: Typer, base: Type, exponent: Type, /) -> Operation:
    number = typer.rules.inexact(base, exponent)
    if isinstance(base, Known) and isinstance(exponent, Known):
        return _math_operation("pow", number, 2, math.pow)
    power = typer.resolve(operator.pow, (number, exponent))
    return power.taking(lambda code, x, y: [code.convert(x, number), y])


@rule(getattr(math, "fma", "math.fma"), on=[is_real] * 3)
def _fused(typer: Typer, x: Type, y: Type, z: Type, /) -> Operation:
    return _math_operation("fma", typer.rules.inexact(x, y, z), 3, None)


@rule(np.signbit, on=[is_real])
def _sign_bit(typer: Typer, x: Type, /) -> Operation:
    number = typer.rules.inexact(x)
    bits = I32 if number.bitwidth == 32 else I64

    def emit(code: Emitter, value: TypedValue) -> Any:
        return code.builder.icmp_signed("<", code.builder.bitcast(value.ll, bits), bits(0))

    return Operation(nb.boolean, emit, (number,), np.signbit)


@rule(np.bitwise_count, MethodName("bit_count"), on=[is_integral])
def _count_bits(typer: Typer, x: Type, /) -> Operation:
    def emit(code: Emitter, value: TypedValue) -> Any:
        return llvm_intrinsic(code, "ctpop", code.apply(abs, value).ll)

    number = nb.uint64 if number_type(x) == nb.uint64 else nb.int64
    return Operation(nb.int64, emit, (number,), int.bit_count)


@rule(MethodName("bit_length"), on=[is_integral])
def _bit_length(typer: Typer, x: Type, /) -> Operation:
    def emit(code: Emitter, value: TypedValue) -> Any:
        zeros = llvm_intrinsic(
            code, "ctlz", code.apply(abs, value).ll, extra=(code.scalar(code.constant(False), nb.boolean),)
        )
        return code.builder.sub(I64(64), zeros)

    number = nb.uint64 if number_type(x) == nb.uint64 else nb.int64
    return Operation(nb.int64, emit, (number,), int.bit_length)


@rule(np.where, on=[is_number] * 3)
def _where(typer: Typer, condition: Type, yes: Type, no: Type, /) -> Operation:
    merged = typer.rules.merge([yes, no])

    def emit(code: Emitter, test: TypedValue, a: TypedValue, b: TypedValue) -> TypedValue:
        check_merge(code, a, merged, test.ll)
        check_merge(code, b, merged, code.builder.not_(test.ll))
        return code.select(test.ll, code.convert(a, merged), code.convert(b, merged))

    return Operation(merged, emit, (nb.boolean, yes, no))


def cast(value: Type, dtype: np.dtype[Any]) -> Operation:
    """A cast such as `np.float32(value)`."""
    number = loaded_type(dtype)
    check_convertible(value, number)
    if (row := element_types.of(dtype)).conversions:
        return Operation(number, lambda code, x: widen(code, row, narrow(code, row, x)))
    if isinstance(value, Known):
        try:
            return Operation(typed_constant(value.value, number, adapts=False))
        except (OverflowError, ValueError):
            pass
    return Operation(number, lambda code, x: x)


def _python_cast(value: Type, number: Number) -> Operation:
    check_convertible(value, number)
    return Operation(number, lambda code, x: x, (number,), lambda x: x)


@rule(int, operator.index, on=[is_number])
def _int(typer: Typer, value: Type, /) -> Operation:
    return _python_cast(value, nb.uint64 if number_type(value) == nb.uint64 else nb.int64)


@rule(float, on=[is_number])
def _float(typer: Typer, value: Type, /) -> Operation:
    return _python_cast(value, WEAK_FLOAT)


@rule(bool, operator.truth, on=[is_number])
def _bool(typer: Typer, value: Type, /) -> Operation:
    return _python_cast(value, nb.boolean)


@rule(complex, on=REALS)
def _complex(typer: Typer, real: Type, imag: Type = _ZERO) -> Operation:
    part = expect(typer.rules.inexact(real, imag), nb.Float)

    def emit(code: Emitter, a: TypedValue, b: TypedValue | None = None) -> Any:
        return code.convert(a, part), code.convert(b or code.constant(0), part)

    return Operation(complex_type(part), emit)


@rule(complex, on=[is_complex])
def _python_complex(typer: Typer, value: Type, /) -> Operation:
    return _python_cast(value, WEAK_COMPLEX)


def _declare_part(index: int, *spellings: Any) -> None:
    @rule(*spellings, on=[is_number])
    def part(typer: Typer, value: Type) -> Operation:
        if isinstance(value, Known):
            return Operation(Known((value.value.real, value.value.imag)[index]))
        if isinstance(value, nb.Complex):
            return Operation(value.underlying_float, lambda code, z: z.parts[index])
        return Operation(as_number(value), lambda code, x: code.constant(0) if index else x)


_declare_part(0, Attribute("real"), np.real)
_declare_part(1, Attribute("imag"), np.imag)
