"""Conversions between types: where values merge, where they are stored, and in casts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba import types as nb

from numba_ka.lowering.emit.checks import check_cast
from numba_ka.lowering.emit.values import I1, I32, I64, TypedValue, make, scalar_type, zero
from numba_ka.typing.numbers import cast_constant
from numba_ka.typing.steps import Syntax
from numba_ka.typing.types import (
    NONE,
    Array,
    Composite,
    Conflict,
    Known,
    Number,
    Optional,
    Reference,
    Refusal,
    StringChoice,
    Type,
    as_number,
    describe,
    expect,
    is_complex,
    is_number,
)

if TYPE_CHECKING:
    from numba_ka.lowering.emit.emitter import Emitter


def convert(code: Emitter, value: TypedValue, target: Type) -> TypedValue:
    source = value.type
    if isinstance(target, Conflict):
        return TypedValue(target)
    if isinstance(target, Optional) and not isinstance(source, Optional):
        return zero(target) if source == NONE else make(target, I1(1), code.convert(value, target.members[1]))
    if isinstance(source, Optional) and not isinstance(target, Optional):
        present, inner = value.members
        code.raise_if(code.builder.not_(present.ll), TypeError, f"expected {describe(inner.type)}, got None")
        return code.convert(inner, target)
    if is_number(source) and is_number(target):
        return make(target, _convert_number(code, value, as_number(target)))
    if isinstance(target, StringChoice):
        return make(target, _string_position(code, value, target.options))
    if isinstance(source, Composite) and isinstance(target, Composite):
        return make(target, [code.convert(*pair) for pair in zip(value.members, target.members, strict=True)])
    if isinstance(source, Array) and isinstance(target, Array) and source.dtype != target.dtype:
        return TypedValue(target, code.apply(Syntax.CONVERT, value, zero(target)).parts)
    if isinstance(source, Reference) and isinstance(target, Reference):
        return TypedValue(target, value.parts)
    raise Refusal(f"{describe(source)} cannot be converted to {describe(target)}.")


def _string_position(code: Emitter, value: TypedValue, options: tuple[str, ...]) -> Any:
    if isinstance(value.type, Known):
        return I64(options.index(value.type.value))
    position = I64(0)
    for old, string in enumerate(expect(value.type, StringChoice).options):
        chosen = code.builder.icmp_signed("==", value.ll, I64(old))
        position = code.builder.select(chosen, I64(options.index(string)), position)
    return position


def check_convertible(source: Type, target: Number) -> None:
    """Refuse to make a number of type `target` from what is none, or to drop an imaginary part."""
    if not is_number(source):
        raise Refusal(f"expected a number of type {target}, not {describe(source)}.")
    if is_complex(source) and not isinstance(target, nb.Complex | nb.Boolean):
        raise Refusal(f"a complex number cannot be converted to {target}. Take its .real, .imag or abs().")


def _convert_number(code: Emitter, value: TypedValue, target: Number) -> Any:
    check_convertible(value.type, target)
    source = as_number(value.type)
    if isinstance(value.type, Known):
        try:
            constant = cast_constant(value.type.value, target)
        except (OverflowError, ValueError):
            value = code.convert(value, source)  # a float that fits no integer is a fault at run time
        else:
            parts = (constant.real, constant.imag) if is_complex(target) else (constant,)
            return [ir.Constant(scalar_type(target), part) for part in parts]
    part = source.underlying_float if isinstance(source, nb.Complex) else source
    if isinstance(target, nb.Complex):
        halves = [_convert_real(code, half, part, target.underlying_float) for half in value.parts]
        return [*halves, scalar_type(target)(0)][:2]
    halves = [_convert_real(code, half, part, target) for half in value.parts]
    return code.builder.or_(*halves) if is_complex(source) else halves


def _convert_real(code: Emitter, item: Any, source: Number, target: Number) -> Any:
    builder, wanted = code.builder, scalar_type(target)
    signed = getattr(source, "signed", False)
    if item.type == wanted:
        return item
    if isinstance(source, nb.Float):
        if isinstance(target, nb.Boolean):
            return builder.fcmp_unordered("!=", item, item.type(0))
        if isinstance(target, nb.Integer):
            return _float_to_integer(code, item, target)
        return (builder.fpext if target.bitwidth > source.bitwidth else builder.fptrunc)(item, wanted)
    if isinstance(target, nb.Boolean):
        return builder.icmp_signed("!=", item, item.type(0))
    if isinstance(target, nb.Float):
        if item.type.width < 32:
            return builder.sitofp(_convert_real(code, item, source, nb.int32), wanted)
        return (builder.sitofp if signed else builder.uitofp)(item, wanted)
    if wanted.width < item.type.width:
        return builder.trunc(item, wanted)
    return (builder.sext if signed else builder.zext)(item, wanted)


def _float_to_integer(code: Emitter, item: Any, target: nb.Integer) -> Any:
    """Every cast of a float to an integer. The result is unspecified if it does not fit."""
    builder, wanted = code.builder, scalar_type(target)
    check_cast(code, item, target)
    if target.bitwidth < 32:
        return builder.trunc(code.freeze(builder.fptosi(item, I32)), wanted)
    return code.freeze((builder.fptosi if target.signed else builder.fptoui)(item, wanted))
