"""`ka.atomic`, on top of the atomic primitives."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir

from numba_ka import element_types
from numba_ka.language import atomic
from numba_ka.lowering.builtins.indexing import selection
from numba_ka.lowering.emit import access
from numba_ka.lowering.emit.conversions import check_convertible
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import FLOAT, I8, I32, I64, VOID, TypedValue, make, named_type
from numba_ka.typing.explanations import name_of
from numba_ka.typing.operations import Operation, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import NONE, Array, Refusal, Type, describe, expect, loaded_type

_WIDEST = 8  # bytes that a device can swap at once


class _Update(NamedTuple):
    combine: Any  # what a kernel would call on the old value and the operand
    variants: dict[str, str | None]  # for each kind of element that it takes. None asks for a loop


# Any byte but 0 is a true bool, so `and` and `xor` of the bytes would be wrong.
_UPDATES = {
    atomic.add: _Update(operator.add, {"b": "or", "i": "add", "u": "add", "f": "fadd", "c": "fadd"}),
    atomic.sub: _Update(operator.sub, {"i": "add", "u": "add", "f": "fadd", "c": "fadd"}),
    atomic.min: _Update(min, {"b": "umin", "i": "smin", "u": "umin", "f": "fmin"}),
    atomic.max: _Update(max, {"b": "or", "i": "smax", "u": "umax", "f": "fmax"}),
    atomic.and_: _Update(operator.and_, {"b": "umin", "i": "and", "u": "and"}),
    atomic.or_: _Update(operator.or_, {"b": "or", "i": "or", "u": "or"}),
    atomic.xor: _Update(operator.xor, {"b": None, "i": "xor", "u": "xor"}),
}
_KIND_NAMES = {"biu": "integers or bools", "biuf": "real numbers", "iufc": "numbers other than bools"}


class _Element:
    """One element of an array. As bits, it is an integer of its own width."""

    def __init__(self, code: Emitter, array: Array, address: Any) -> None:
        self.code, self.builder, self.array, self.address = code, code.builder, array, address
        self.row, self.number = element_types.of(array.dtype), loaded_type(array.dtype)
        self.word = ir.IntType(self.row.bits)

    def load(self) -> TypedValue:
        return access.load(self.code, self.array, self.address)

    def store(self, value: TypedValue) -> None:
        access.store(self.code, self.array, self.address, value)

    def bits_of(self, value: TypedValue) -> Any:
        if self.row.conversions:
            return access.narrow(self.code, self.row, value)
        builder, parts = self.builder, self.code.convert(value, self.number).parts
        if self.row.kind == "c":
            real, imag = (builder.zext(builder.bitcast(part, I32), I64) for part in parts)
            return builder.or_(real, builder.shl(imag, I64(32)))
        return builder.zext(parts[0], I8) if self.row.kind == "b" else builder.bitcast(parts[0], self.word)

    def value_of(self, bits: Any) -> TypedValue:
        builder, row = self.builder, self.row
        if row.conversions:
            return make(self.number, access.widen(self.code, row, bits))
        if row.kind == "c":
            halves = (builder.trunc(half, I32) for half in (bits, builder.lshr(bits, I64(32))))
            return make(self.number, [builder.bitcast(half, FLOAT) for half in halves])
        if row.kind == "b":
            return make(self.number, builder.icmp_signed("!=", bits, I8(0)))
        return make(self.number, builder.bitcast(bits, named_type(row.stored)))

    def on_bits(self, primitive: str, *operands: Any) -> Any:
        if self.row.kind in "fc":
            access.mark_punned(self.code, self.address)
        result = VOID if primitive == "atomic_store" else self.word
        return self.code.primitive(f"{primitive}.{self.word}", result, self.address, *operands)

    def check_alignment(self) -> None:
        """NumPy promises a complex number only the alignment of its parts."""
        if self.array.alignment < (size := self.array.dtype.itemsize):
            excess = self.builder.and_(self.builder.ptrtoint(self.address, I64), I64(size - 1))
            message = f"this atomic needs an element that is aligned to {size} bytes; copy the array"
            self.code.raise_if(self.builder.icmp_signed("!=", excess, I64(0)), ValueError, message)

    def update(self, variant: str, operand: TypedValue) -> TypedValue:
        """By the primitive. Each part of a complex number is updated on its own."""
        if self.row.kind not in "fc":
            return self.value_of(self.on_bits(f"atomic.{variant}", self.bits_of(operand)))
        olds = []
        for place, part in enumerate(operand.parts):
            address = access.moved(self.code, self.address, [I64(self.row.bits // 16)] * place)
            olds.append(self.code.primitive(f"atomic.{variant}.{part.type}", part.type, address, part))
        return make(self.number, olds)

    def update_in_loop(self, change: Callable[[TypedValue], TypedValue]) -> TypedValue:
        """By compare-and-swap. Nothing is written if the bits would stay as they are."""
        builder = self.builder
        first, before = self.on_bits("atomic_load"), builder.block
        retry, swap, done = (builder.append_basic_block(name) for name in ("retry", "swap", "done"))
        builder.branch(retry)
        builder.position_at_end(retry)
        seen = builder.phi(self.word)
        old = self.value_of(seen)
        new = self.bits_of(change(old))
        builder.cbranch(builder.icmp_signed("!=", new, seen), swap, done)
        builder.position_at_end(swap)
        found = self.on_bits("atomic_cas", seen, new)
        builder.cbranch(builder.icmp_signed("==", found, seen), done, retry)
        seen.add_incoming(first, before)
        seen.add_incoming(found, swap)
        builder.position_at_end(done)
        return old


def _is_private(function: Any, array: Array) -> bool:
    """No other item sees such an array, and a GPU has no atomics for it."""
    private = {origin for origin in array.origins if origin.startswith("ka.") and origin != "ka.shared"}
    if private and private != array.origins:
        raise Refusal(
            f"{name_of(function)} must know at compile time whether its array is private. "
            "Call it once for the private array, and once for the other."
        )
    return bool(private)


def _checked_array(function: Any, array: Type) -> Array:
    name = name_of(function)
    if not isinstance(array, Array):
        raise Refusal(
            f"{name} takes an array and an index, not {describe(array)}: write (x, i, ...), not x[i]."
        )
    if array.dtype.names is not None:
        field = array.dtype.names[0]
        raise Refusal(f"{name} needs numbers, not a {array}. Pass one field of it, such as x[{field!r}].")
    row, size = element_types.of(array.dtype), array.dtype.itemsize
    if function in _UPDATES and row.kind not in (kinds := "".join(_UPDATES[function].variants)):
        raise Refusal(f"{name} needs {_KIND_NAMES[kinds]}, not a {array}.")
    if function not in _UPDATES and size > _WIDEST:
        raise Refusal(
            f"{name} takes elements of at most {_WIDEST} bytes, not a {array}. "
            "Use complex64, or call it on x.real and x.imag."
        )
    if array.alignment < (size // 2 if row.kind == "c" else size) and not _is_private(function, array):
        raise Refusal(f"{name} needs an aligned array. Copy the data, or align the record's dtype.")
    if function is not atomic.load:
        access.check_writable(array)
    return array


def _on_element(
    function: Any, array: Type, index: Type, values: list[Type], act: Callable[..., Any]
) -> Operation:
    """`act(element, is_private, *values)` on `array[index]`."""
    array = _checked_array(function, array)
    view, is_element = selection(array, index)
    if not is_element:
        raise Refusal(f"{name_of(function)} needs one integer index for each axis of the {array}.")
    number, is_private = loaded_type(array.dtype), _is_private(function, array)
    for value in values:
        check_convertible(value, number)

    def emit(code: Emitter, target: TypedValue, chosen: TypedValue, *items: TypedValue) -> Any:
        element = _Element(code, expect(view.result, Array), code.run(view, [target, chosen]).ll)
        if function not in _UPDATES and not is_private:
            element.check_alignment()
        return act(element, is_private, *items)

    return Operation(NONE if function is atomic.store else number, emit)


def _declare_update(function: Any, update: _Update) -> None:
    def act(element: _Element, is_private: bool, value: TypedValue) -> TypedValue:
        code, variant = element.code, update.variants[element.row.kind]
        if element.row.conversions and variant != "fadd":  # from float64 it must round only once
            value = element.value_of(element.bits_of(value))
        operand = code.convert(value, element.number)
        if is_private:
            old = element.load()
            element.store(code.apply(update.combine, old, operand))
            return old
        if variant is None or element.row.conversions:
            return element.update_in_loop(lambda old: code.apply(update.combine, old, operand))
        return element.update(
            variant, code.apply(operator.neg, operand) if function is atomic.sub else operand
        )

    @rule(function)
    def declared(typer: Typer, array: Type, index: Type, value: Type) -> Operation:
        return _on_element(function, array, index, [value], act)


for _function, _update in _UPDATES.items():
    _declare_update(_function, _update)


@rule(atomic.exch)
def _exchange(typer: Typer, array: Type, index: Type, value: Type) -> Operation:
    def act(element: _Element, is_private: bool, new: TypedValue) -> TypedValue:
        if not is_private:
            return element.value_of(element.on_bits("atomic.xchg", element.bits_of(new)))
        old = element.load()
        element.store(new)
        return old

    return _on_element(atomic.exch, array, index, [value], act)


@rule(atomic.cas)
def _compare_and_swap(typer: Typer, array: Type, index: Type, expected: Type, value: Type) -> Operation:
    def act(element: _Element, is_private: bool, wanted: TypedValue, new: TypedValue) -> TypedValue:
        bits, code = [element.bits_of(wanted), element.bits_of(new)], element.code
        is_widened = element.row.kind == "f" and element.row.bits < 32  # a NaN's bits do not survive that
        if not (is_private or is_widened or element.row.kind == "b"):
            return element.value_of(element.on_bits("atomic_cas", *bits))

        def swapped(old: TypedValue) -> TypedValue:
            matches = element.builder.icmp_signed("==", element.bits_of(old), bits[0])
            if is_widened:
                nans = (
                    element.builder.fcmp_unordered("uno", number.parts[0], number.parts[0])
                    for number in (old, element.value_of(bits[0]))
                )
                matches = element.builder.or_(matches, element.builder.and_(*nans))
            return code.select(matches, element.value_of(bits[1]), old)

        if not is_private:  # a bool that loads as true must match True, whatever its byte
            return element.update_in_loop(swapped)
        old = element.load()
        element.store(swapped(old))
        return old

    return _on_element(atomic.cas, array, index, [expected, value], act)


@rule(atomic.load)
def _load(typer: Typer, array: Type, index: Type) -> Operation:
    def act(element: _Element, is_private: bool) -> TypedValue:
        return element.load() if is_private else element.value_of(element.on_bits("atomic_load"))

    return _on_element(atomic.load, array, index, [], act)


@rule(atomic.store)
def _store(typer: Typer, array: Type, index: Type, value: Type) -> Operation:
    def act(element: _Element, is_private: bool, new: TypedValue) -> None:
        if is_private:
            element.store(new)
        else:
            element.on_bits("atomic_store", element.bits_of(new))

    return _on_element(atomic.store, array, index, [value], act)
