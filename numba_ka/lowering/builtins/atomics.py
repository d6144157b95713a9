"""`ka.atomic`, on top of the atomic primitives."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from numba_ka.language import atomic
from numba_ka.lowering.builtins.indexing import selection
from numba_ka.lowering.emit import access
from numba_ka.lowering.emit.conversions import check_convertible
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import VOID, TypedValue, scalar_type
from numba_ka.typing.explanations import name_of
from numba_ka.typing.operations import Operation, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import NONE, Array, Refusal, Type, as_number, describe, expect, loaded_type

# The primitive's variant for signed, unsigned and float elements.
_VARIANTS = {
    atomic.add: ("add", "add", "fadd"),
    atomic.sub: ("add", "add", "fadd"),
    atomic.min: ("smin", "umin", "fmin"),
    atomic.max: ("smax", "umax", "fmax"),
    atomic.and_: ("and", "and", None),
    atomic.or_: ("or", "or", None),
    atomic.xor: ("xor", "xor", None),
    atomic.exch: ("xchg", "xchg", "xchg"),
}


def _on_element(
    function: Any, array: Type, index: Type, values: list[Type], act: Callable[..., Any]
) -> Operation:
    """`act(code, address, element type, *values)` on `array[index]`, with the values in that type."""
    name = name_of(function)
    if not isinstance(array, Array):
        raise Refusal(
            f"{name} takes an array and an index, not {describe(array)}: write (x, i, ...), not x[i]."
        )
    if array.dtype.kind not in "iuf" or array.dtype.itemsize not in (4, 8):
        raise Refusal(f"{name} needs 32- or 64-bit integers or floats, not a {array}.")
    if array.alignment < array.dtype.itemsize:
        raise Refusal(f"{name} needs an aligned array. Copy the data, or align the record's dtype.")
    if "ka.private" in array.origins:
        raise Refusal(
            f"{name} needs a global or shared array. No other item sees a private one: assign to it."
        )
    if function is not atomic.load:
        access.check_writable(array)
    view, is_element = selection(array, index)
    if not is_element:
        raise Refusal(f"{name} needs one integer index for each axis of the {array}.")
    number = loaded_type(array.dtype)
    for value in values:
        check_convertible(value, number)

    def emit(code: Emitter, target: TypedValue, chosen: TypedValue, *items: TypedValue) -> Any:
        address = code.run(view, [target, chosen]).ll
        return act(code, address, scalar_type(number), *(code.convert(item, number) for item in items))

    return Operation(NONE if function is atomic.store else number, emit)


def _declare(function: Any, variants: tuple[str | None, ...]) -> None:
    @rule(function)
    def update(typer: Typer, array: Type, index: Type, value: Type) -> Operation:
        def act(code: Emitter, address: Any, element: Any, item: TypedValue) -> Any:
            operand = (
                code.scalar(code.apply(operator.neg, item), as_number(item.type))
                if function is atomic.sub
                else item.ll
            )
            return code.primitive(f"atomic.{variant}.{element}", element, address, operand)

        operation = _on_element(function, array, index, [value], act)
        variant = variants["iuf".index(expect(array, Array).dtype.kind)]
        if variant is None:
            raise Refusal(f"{name_of(function)} needs integers, not a {array}.")
        return operation


for _function, _variants in _VARIANTS.items():
    _declare(_function, _variants)


def _on_bits(primitive: str, gives_value: bool = True) -> Callable[..., Any]:
    def act(code: Emitter, address: Any, element: Any, *items: TypedValue) -> Any:
        bits = ir.IntType(32 if str(element) in ("float", "i32") else 64)
        operands = [code.builder.bitcast(item.ll, bits) for item in items]
        old = code.primitive(f"{primitive}.{bits}", bits if gives_value else VOID, address, *operands)
        return code.builder.bitcast(old, element) if gives_value else None

    return act


@rule(atomic.cas)
def _compare_and_swap(typer: Typer, array: Type, index: Type, expected: Type, value: Type) -> Operation:
    return _on_element(atomic.cas, array, index, [expected, value], _on_bits("atomic_cas"))


@rule(atomic.load)
def _load(typer: Typer, array: Type, index: Type) -> Operation:
    return _on_element(atomic.load, array, index, [], _on_bits("atomic_load"))


@rule(atomic.store)
def _store(typer: Typer, array: Type, index: Type, value: Type) -> Operation:
    return _on_element(atomic.store, array, index, [value], _on_bits("atomic_store", gives_value=False))
