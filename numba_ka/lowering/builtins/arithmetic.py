"""Operators on real numbers. Nothing here traps, overflows into poison or branches."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, TypeGuard

import numpy as np
from llvmlite import ir
from numba import types as nb

from numba_ka.lowering.emit.checks import check_divisor, check_shift
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.rule_warnings import check_merge
from numba_ka.lowering.emit.values import TypedValue, make
from numba_ka.typing.numbers import cast_constant
from numba_ka.typing.operations import Operation, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import (
    Known,
    Number,
    Tuple,
    Type,
    as_number,
    is_huge,
    is_integral,
    is_number,
    is_real,
    is_signed,
    number_type,
)

REALS = (is_real, is_real)
INTEGERS = (is_integral, is_integral)

# Each operator's instruction for integers and for floats, and its other spellings.
_PLAIN = {
    operator.add: ("add", "fadd", operator.iadd, np.add),
    operator.sub: ("sub", "fsub", operator.isub, np.subtract),
    operator.mul: ("mul", "fmul", operator.imul, np.multiply),
}
_BITWISE = {
    operator.and_: ("and_", operator.iand, np.bitwise_and),
    operator.or_: ("or_", operator.ior, np.bitwise_or),
    operator.xor: ("xor", operator.ixor, np.bitwise_xor),
}
_COMPARISONS = {
    operator.lt: ("<", np.less),
    operator.le: ("<=", np.less_equal),
    operator.gt: (">", np.greater),
    operator.ge: (">=", np.greater_equal),
    operator.eq: ("==", np.equal),
    operator.ne: ("!=", np.not_equal),
}
_MOST_MULTIPLIED_POWER = 8
_MOST_EXACT_BITS = 1024  # `2**BITS` and `1 << BITS` of constants are exact, as they are of literals


def llvm_intrinsic(code: Emitter, name: str, *operands: Any, extra: tuple[Any, ...] = ()) -> Any:
    """One of LLVM's own intrinsics, which it can fold. Its operands and its result have one type."""
    type_ = operands[0].type
    return code.external(f"llvm.{name}.{type_.intrinsic_name}", type_, [*operands, *extra])


def library_math(code: Emitter, name: str, *operands: Any) -> Any:
    type_ = operands[0].type
    return code.primitive(f"math.{name}.{type_}", type_, *operands)


def _is_python_int(type_: Type) -> TypeGuard[Known]:
    return isinstance(type_, Known) and type(type_.value) is int


def _is_bool(*types: Type) -> bool:
    return all(number_type(type_) == nb.boolean for type_ in types)


def _declare_plain(function: Any, integer: str, real: str, in_place: Any, ufunc: Any) -> None:
    def operation(number: Number) -> Operation:
        def emit(code: Emitter, left: TypedValue, right: TypedValue) -> Any:
            if isinstance(number, nb.Float):
                return getattr(code.builder, real)(left.ll, right.ll, flags=code.float_flags)
            return getattr(code.builder, integer)(left.ll, right.ll)

        return Operation(number, emit, (number, number), function)

    @rule(function, ufunc, on=REALS)
    def plain(typer: Typer, left: Type, right: Type) -> Operation:
        return operation(typer.rules.promote(left, right))

    @rule(in_place, on=REALS)
    def updating(typer: Typer, left: Type, right: Type) -> Operation:
        is_counter = function is not operator.mul and isinstance(left, Known)
        return operation(typer.rules.promote(as_number(left) if is_counter else left, right))


def _declare_bitwise(function: Any, instruction: str, *spellings: Any) -> None:
    @rule(function, *spellings, on=INTEGERS)
    def bitwise(typer: Typer, left: Type, right: Type) -> Operation:
        number = nb.boolean if _is_bool(left, right) else typer.rules.promote(left, right)
        return Operation(
            number,
            lambda code, a, b: getattr(code.builder, instruction)(a.ll, b.ll),
            (number, number),
            function,
        )


def _declare_comparison(function: Any, predicate: str, ufunc: Any) -> None:
    def emit(code: Emitter, left: TypedValue, right: TypedValue) -> Any:
        builder = code.builder
        if isinstance(left.type, nb.Float):
            compare = builder.fcmp_unordered if predicate == "!=" else builder.fcmp_ordered
            return compare(predicate, left.ll, right.ll)
        if is_signed(left.type) and is_signed(right.type):
            return builder.icmp_signed(predicate, left.ll, right.ll)
        unsigned = builder.icmp_unsigned(predicate, left.ll, right.ll)
        if is_signed(left.type) == is_signed(right.type):
            return unsigned
        signed, if_negative = (left, function(-1, 0)) if is_signed(left.type) else (right, function(0, -1))
        negative = builder.icmp_signed("<", signed.ll, signed.ll.type(0))
        return builder.select(negative, unsigned.type(int(if_negative)), unsigned)

    @rule(function, ufunc, on=REALS)
    def comparison(typer: Typer, left: Type, right: Type) -> Operation:
        number = typer.rules.promote(left, right)
        operands: list[Type] = [number, number]
        if is_integral(number) and nb.uint64 in (number_type(left), number_type(right)):
            operands = [nb.int64 if _may_be_negative(side) else nb.uint64 for side in (left, right)]
        return Operation(nb.boolean, emit, operands, function)


def _may_be_negative(integer: Type) -> bool:
    return integer.value < 0 if isinstance(integer, Known) else is_signed(integer)


for _function, _plain in _PLAIN.items():
    _declare_plain(_function, *_plain)
for _function, _bitwise in _BITWISE.items():
    _declare_bitwise(_function, *_bitwise)
for _function, _comparison in _COMPARISONS.items():
    _declare_comparison(_function, *_comparison)


@rule(operator.truediv, operator.itruediv, np.divide, on=REALS)
def _divide(typer: Typer, left: Type, right: Type) -> Operation:
    number = typer.rules.inexact(left, right)

    def emit(code: Emitter, a: TypedValue, b: TypedValue) -> Any:
        return code.builder.fdiv(a.ll, b.ll, flags=code.float_flags)

    return Operation(number, emit, (number, number), operator.truediv)


def _floor_divide(code: Emitter, left: TypedValue, right: TypedValue) -> tuple[Any, Any]:
    """Every integer `//` and `%`. Both give 0 for a divisor of 0."""
    builder, signed = code.builder, is_signed(left.type)
    a, b = left.ll, right.ll
    zero, one = a.type(0), a.type(1)
    constant = b.constant if isinstance(b, ir.Constant) and (b.constant or 0) > 0 else None
    if constant and constant & (constant - 1) == 0:
        shift = builder.ashr if signed else builder.lshr
        return shift(a, a.type(constant.bit_length() - 1)), builder.and_(a, a.type(constant - 1))
    if constant is None:
        check_divisor(code, left, right)
        by_zero = traps = builder.icmp_signed("==", b, zero)
        if signed:
            by_minus_one = builder.icmp_signed("==", b, a.type(-1))
            traps = builder.or_(by_zero, by_minus_one)
        b = builder.select(traps, one, b)
    if signed:
        quotient, remainder = builder.sdiv(a, b), builder.srem(a, b)
        rounds_up = builder.icmp_signed("<", remainder, zero)
        if constant is None:
            positive = builder.icmp_signed(">", remainder, zero)
            rounds_up = builder.select(builder.icmp_signed("<", b, zero), positive, rounds_up)
        quotient = builder.select(rounds_up, builder.sub(quotient, one), quotient)
        remainder = builder.select(rounds_up, builder.add(remainder, b), remainder)
    else:
        quotient, remainder = builder.udiv(a, b), builder.urem(a, b)
    if constant is None:
        if signed:
            quotient = builder.select(by_minus_one, builder.neg(a), quotient)
        quotient = builder.select(by_zero, zero, quotient)
    return quotient, remainder


@rule(operator.floordiv, operator.ifloordiv, np.floor_divide, on=INTEGERS)
def _quotient(typer: Typer, left: Type, right: Type) -> Operation:
    number = typer.rules.promote(left, right)
    return Operation(number, lambda *call: _floor_divide(*call)[0], (number, number), operator.floordiv)


@rule(operator.mod, operator.imod, np.remainder, on=INTEGERS)
def _remainder(typer: Typer, left: Type, right: Type) -> Operation:
    number = typer.rules.promote(left, right)
    return Operation(number, lambda *call: _floor_divide(*call)[1], (number, number), operator.mod)


@rule(divmod, np.divmod, on=INTEGERS)
def _divmod(typer: Typer, left: Type, right: Type) -> Operation:
    number = typer.rules.promote(left, right)
    return Operation(Tuple((number, number)), _floor_divide, (number, number), divmod)


def _shift(typer: Typer, value: Type, count: Type, function: Callable[[int, int], int]) -> Operation:
    """Every shift. The result is unspecified if the count is negative or not below the width."""
    number = typer.rules.shifted(value, count)
    name = "shl" if function is operator.lshift else "ashr" if number.signed else "lshr"

    def fold(a: int, b: int) -> int:
        if not 0 <= b < number.bitwidth:
            raise OverflowError
        return function(a, b)

    def emit(code: Emitter, a: TypedValue, b: TypedValue) -> Any:
        check_shift(code, b)
        result = getattr(code.builder, name)(a.ll, b.ll)
        is_safe = isinstance(count, Known) and 0 <= count.value < number.bitwidth
        return result if is_safe else code.freeze(result)

    return Operation(number, emit, (number, number), fold)


@rule(operator.lshift, operator.ilshift, np.left_shift, on=INTEGERS)
def _shift_left(typer: Typer, value: Type, count: Type) -> Operation:
    if _is_python_int(value) and _is_python_int(count) and 0 <= count.value <= _MOST_EXACT_BITS:
        exact = Known(value.value << count.value)
        if count.value >= 64 or not is_huge(exact):
            return Operation(exact)
    return _shift(typer, value, count, operator.lshift)


@rule(operator.rshift, operator.irshift, np.right_shift, on=INTEGERS)
def _shift_right(typer: Typer, value: Type, count: Type) -> Operation:
    return _shift(typer, value, count, operator.rshift)


def _multiplied(code: Emitter, base: TypedValue, exponent: int) -> TypedValue:
    if exponent < 0:
        return code.apply(
            operator.truediv,
            code.convert(TypedValue(Known(1)), base.type),
            _multiplied(code, base, -exponent),
        )
    if exponent < 2:
        return base if exponent else code.convert(TypedValue(Known(1)), base.type)
    half = _multiplied(code, base, exponent // 2)
    square = code.apply(operator.mul, half, half)
    return code.apply(operator.mul, square, base) if exponent % 2 else square


def _power_of_two(code: Emitter, _: TypedValue, exponent: TypedValue) -> Any:
    builder, count = code.builder, exponent.ll
    fits = builder.icmp_unsigned("<", count, count.type(count.type.width))
    return builder.select(fits, code.freeze(builder.shl(count.type(1), count)), count.type(0))


@rule(operator.pow, operator.ipow, pow, np.power, on=[is_number, is_real])
def _power(typer: Typer, base: Type, exponent: Type) -> Operation | None:
    if _is_python_int(base) and _is_python_int(exponent) and 0 <= exponent.value <= _MOST_EXACT_BITS:
        return Operation(Known(base.value**exponent.value))
    number = typer.rules.promote(base, exponent)
    constant = exponent.value if isinstance(exponent, Known) else None
    if is_integral(number) and constant is not None and constant < 0:
        number = typer.rules.inexact(base, exponent)
    fold: Any = (
        (lambda a, b: pow(a, b, 2**64)) if is_integral(number) else math.pow if is_real(base) else None
    )
    # Each multiplication rounds, and a reciprocal's power may overflow where the result would not.
    if constant is not None and (is_integral(number) or constant in range(-2, _MOST_MULTIPLIED_POWER + 1)):
        return Operation(
            number, lambda code, x, _: _multiplied(code, x, int(constant)), (number, number), fold
        )
    if is_integral(number) and isinstance(base, Known) and base.value == 2:
        return Operation(number, _power_of_two, (number, number))
    if not isinstance(number, nb.Float):
        return None

    def emit(code: Emitter, x: TypedValue, y: TypedValue) -> Any:
        return (
            llvm_intrinsic(code, "sqrt", x.ll) if constant == 0.5 else library_math(code, "pow", x.ll, y.ll)
        )

    return Operation(number, emit, (number, number), fold)


@rule(operator.neg, np.negative, on=[is_real])
def _negate(typer: Typer, value: Type) -> Operation:
    if _is_python_int(value):
        return Operation(Known(-value.value))
    number = typer.rules.promote(value)
    name = "fneg" if isinstance(number, nb.Float) else "neg"
    return Operation(number, lambda code, x: getattr(code.builder, name)(x.ll), (number,), operator.neg)


@rule(operator.pos, np.positive, on=[is_number])
def _keep_sign(typer: Typer, value: Type) -> Operation:
    number = typer.rules.promote(value)
    return Operation(number, lambda code, x: x, (number,), operator.pos)


@rule(operator.invert, np.invert, on=[is_integral])
def _invert(typer: Typer, value: Type) -> Operation:
    number, fold = (
        (nb.boolean, operator.not_) if _is_bool(value) else (typer.rules.promote(value), operator.inv)
    )
    return Operation(number, lambda code, x: code.builder.not_(x.ll), (number,), fold)


@rule(abs, operator.abs, np.absolute, on=[is_real])
def _absolute(typer: Typer, value: Type) -> Operation:
    number = typer.rules.promote(value)

    def emit(code: Emitter, x: TypedValue) -> Any:
        if isinstance(number, nb.Float):
            return llvm_intrinsic(code, "fabs", x.ll)
        return llvm_intrinsic(code, "abs", x.ll, extra=(ir.IntType(1)(0),)) if is_signed(number) else x

    return Operation(number, emit, (number,), abs)


def _declare_extreme(function: Any, beats: Any) -> None:
    @rule(function, on=REALS)
    def extreme(typer: Typer, first: Type, second: Type, /) -> Operation:
        number = nb.boolean if _is_bool(first, second) else typer.rules.promote(first, second)
        mixed = number == nb.uint64 and (_may_be_negative(first) or _may_be_negative(second))
        if mixed and isinstance(first, Known) and isinstance(second, Known):
            return Operation(Known(np.uint64(cast_constant(function(first.value, second.value), number))))

        def emit(code: Emitter, a: TypedValue, b: TypedValue) -> TypedValue:
            x, y = code.convert(a, number), code.convert(b, number)
            if isinstance(number, nb.Integer) and not mixed:
                name = ("s" if number.signed else "u") + function.__name__
                return make(number, llvm_intrinsic(code, name, x.ll, y.ll))
            if function is min:  # where a negative number always wins
                check_merge(code, a, number)
                check_merge(code, b, number)
            return code.select(code.scalar(code.apply(beats, b, a), nb.boolean), y, x)

        return Operation(number, emit) if mixed else Operation(number, emit, (number, number), function)


_declare_extreme(min, operator.lt)
_declare_extreme(max, operator.gt)
