"""Quicker ways to results that are as accurate, for operations on floats that devices do slowly."""

from __future__ import annotations

from collections.abc import Container
from functools import partial

from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, Cursor, rewrite
from numba_ka.ir.model import Const, Function, Instr, Value, constant_of, defined_by
from numba_ka.ir.passes.simplify import simplify

_EXACT_INTEGERS = {"float": 2.0**23, "double": 2.0**52}
_HALF_POWERS = (-2.5, -1.5, -0.5, 1.5, 2.5)
_SAFE_BINADES = {"float": 96, "double": 960}  # within which a number's rounding error is normal too


@ir_pass
def clamp_before_converting(function: Function) -> None:
    """`min(max(round(x) + 128, 0), 255)` then needs no integer of 64 bits."""
    if not function.uses("fptosi"):
        return
    uses = function.use_counts()

    def expand(instr: Instr, builder: Builder) -> Value | None:
        inner = defined_by(instr.args[0], "math") if instr.operation in ("smin", "smax") else None
        if inner is None or {instr.variant, inner.variant} != {"smin", "smax"} or instr.type != "i64":
            return None
        limits = {clamp.variant: constant_of(clamp.args[1]) for clamp in (instr, inner)}
        total = defined_by(inner.args[0], "add")
        shift, whole = (constant_of(total.args[1]), total.args[0]) if total else (0, inner.args[0])
        frozen = defined_by(whole, "freeze")
        cast = frozen and defined_by(frozen.args[0], "fptosi")
        numbers = [shift, limits["smax"], limits["smin"]]
        if cast is None or None in numbers or max(map(abs, numbers)) >= 2**22 or numbers[1] > numbers[2]:
            return None
        if any(uses[value] > 1 for value in (inner, inner.args[0], whole)):
            return None
        return _convert_within(builder, cast.args[0], *numbers)

    rewrite(function, expand)
    simplify(function)


def _convert_within(builder: Builder, number: Value, shift: int, low: int, high: int) -> Value:
    for predicate, limit in ("ogt", low), ("olt", high):
        bound = Const(number.type, float(limit - shift))
        number = builder.select(builder.emit("fcmp", "i1", number, bound, attr=predicate), number, bound)
    above_low = builder.binary("add", builder.emit("fptosi", "i32", number), shift - low)
    known = builder.binary(
        "and", above_low, (1 << (high - low).bit_length()) - 1
    )  # only tells range analysis
    return builder.binary("add", builder.resize(known, "i64", "zext"), low)


@ir_pass
def shorten_fmod(function: Function) -> None:
    """For a device with fused multiply-adds. The library's long division is left for huge quotients."""
    if any(instr.operation == "fmod" for instr in function.instructions()):
        rewrite(function, lambda instr, cursor: _fmod(instr, cursor) if instr.operation == "fmod" else None)


def _fmod(instr: Instr, cursor: Cursor) -> Value:
    """The rounded quotient is right or one too great, and either remainder is exact."""

    def below(value: Value, limit: Value | float) -> Value:
        bound = limit if isinstance(limit, Value) else Const(instr.type, limit)
        return cursor.emit("fcmp", "i1", value, bound, attr="olt")

    dividend, divisor = (cursor.math("fabs", arg) for arg in instr.args)
    quotient = cursor.math("trunc", cursor.binary("fdiv", dividend, divisor))
    rest = cursor.math("fma", quotient, cursor.emit("fneg", instr.type, divisor), dividend)
    rest = cursor.select(below(rest, 0.0), cursor.binary("fadd", rest, divisor), rest)
    quick, before = cursor.math("copysign", rest, instr.args[0]), cursor.block
    ordinary = cursor.binary("and", below(quotient, _EXACT_INTEGERS[instr.type]), below(rest, divisor))
    with cursor.only_if(cursor.binary("xor", ordinary, 1)):
        slow, block = cursor.math("fmod", *instr.args), cursor.block
    return cursor.phi({before: quick, block: slow})


@ir_pass
def shorten_half_powers(function: Function, kept: Container[Value] = ()) -> None:
    """For a device with fused multiply-adds. `r2 ** 1.5` takes the library's `pow` only for extreme bases."""

    def applies(instr: Instr) -> bool:
        return instr.operation == "pow" and constant_of(instr.args[1]) in _HALF_POWERS and instr not in kept

    if any(map(applies, function.instructions())):
        rewrite(function, lambda instr, cursor: _half_power(instr, cursor) if applies(instr) else None)


def _half_power(instr: Instr, cursor: Cursor) -> Value:
    def compare(predicate: str, limit: float) -> Value:
        return cursor.emit("fcmp", "i1", size, Const(instr.type, limit), attr=predicate)

    exponent, size = constant_of(instr.args[1]), cursor.math("fabs", instr.args[0])
    base = cursor.binary("fadd", instr.args[0], Const(instr.type, 0.0))  # no power of -0.0 is negative here
    quick, before = _from_square_root(cursor, base, exponent), cursor.block
    limit = 2.0 ** (_SAFE_BINADES[instr.type] // max(abs(exponent), 1.5))
    tiny = compare("olt", 1 / limit)
    if exponent > 0:
        tiny = cursor.binary("and", tiny, compare("ogt", 0.0))
    with cursor.only_if(cursor.binary("or", tiny, compare("ogt", limit))):
        slow, block = cursor.math("pow", *instr.args), cursor.block
        slow.flags = instr.flags
    return cursor.phi({before: quick, block: slow})


def _from_square_root(builder: Builder, base: Value, exponent: float) -> Value:
    """It keeps what each step loses, so that only the last one rounds."""
    times, fma = partial(builder.binary, "fmul"), partial(builder.math, "fma")

    def minus(value: Value) -> Value:
        return builder.emit("fneg", base.type, value)

    high = builder.math("sqrt", base)
    lost = times(fma(minus(high), high, base), times(high, Const(base.type, 0.5)))  # of base * high
    if abs(exponent) == 2.5:
        product = times(base, high)
        high, lost = product, times(base, builder.binary("fadd", fma(base, high, minus(product)), lost))
    if exponent > 0:
        return fma(base, high, lost)
    product, one = times(base, high), Const(base.type, 1.0)
    low = builder.binary("fadd", fma(base, high, minus(product)), lost)
    inverse = builder.binary("fdiv", one, product)
    error = fma(minus(inverse), low, fma(minus(inverse), product, one))
    if exponent == -0.5:
        return fma(base, inverse, times(times(base, inverse), error))
    return fma(inverse, error, inverse)
