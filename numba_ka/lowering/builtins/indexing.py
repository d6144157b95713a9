"""Indexing of arrays and records: elements, views and fields."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from numba import types as nb

from numba_ka import element_types
from numba_ka.lowering.builtins.arithmetic import llvm_intrinsic
from numba_ka.lowering.builtins.iteration import Flat
from numba_ka.lowering.emit import access
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import I64, POINTER, TypedValue, make
from numba_ka.typing import extents
from numba_ka.typing.operations import Operation, rule
from numba_ka.typing.steps import Syntax
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import (
    FRESH,
    NONE,
    Array,
    Known,
    List,
    Record,
    Reference,
    Refusal,
    Slice,
    Tuple,
    Type,
    constant_of,
    describe,
    expect,
    is_constant,
    is_integer,
    is_integral,
    number_type,
)

ASSIGN = "assignment to a view"
_OWN = ("ka.private", FRESH)
_ELLIPSIS = Known(Ellipsis)
_WHOLE = Slice((NONE, NONE, NONE))


@rule(slice)
def _slice(typer: Typer, first: Type, /, *others: Type) -> Operation:
    bounds = (first, *others)
    for bound in bounds:
        if bound != NONE and not is_integral(bound):
            raise Refusal(f"a slice takes integers, not {describe(bound)}. Use `//` to divide, or int().")
    members = (*bounds, NONE)[:3] if others else (NONE, first, NONE)
    if isinstance(members[2], Known) and members[2].value == 0:
        raise Refusal("the step of a slice must not be zero.")
    return Operation(Slice(members), lambda code, *values: values)


@rule(Syntax.WINDOW, takes_none=True)
def _window(typer: Typer, part: Slice, terms: Tuple, *operands: Type) -> Operation:
    length = 0
    if all(isinstance(operand, Known) and is_integer(operand) for operand in operands):
        numbers = [int(constant_of(operand)) for operand in operands]
        length = sum(factor * math.prod(numbers[n] for n in places) for factor, places in constant_of(terms))
    result = Slice(part.members, length) if length > 0 and NONE not in part.members[:2] else part
    return Operation(result, lambda code, value, *_: value.parts)


def index_entries(index: Any) -> list[Any]:
    """The entries of an index, which is a type or a value."""
    is_tuple = isinstance(index.type if isinstance(index, TypedValue) else index, Tuple)
    return list(index.members) if is_tuple else [index]


def _expanded(array: Array, entries: Sequence[Type]) -> list[tuple[Type, int | None]]:
    """An entry for each axis and each new one, with its place among those that were written."""
    for entry in entries:
        if isinstance(entry, Array | Tuple | List):
            raise Refusal(f"here an index must be an integer or a slice, not {describe(entry)}. Use a loop.")
        if entry not in (NONE, _ELLIPSIS) and not isinstance(entry, Slice):
            access.check_index(entry)
    used = sum(entry not in (NONE, _ELLIPSIS) for entry in entries)
    if used > array.ndim or entries.count(_ELLIPSIS) > 1:
        raise Refusal(f"too many indices: {used} for a {array}.")
    numbered: list[tuple[Type, int | None]] = [(entry, place) for place, entry in enumerate(entries)]
    gap = entries.index(_ELLIPSIS) if _ELLIPSIS in entries else len(entries)
    numbered[gap : gap + 1] = [(_WHOLE, None)] * (array.ndim - used)
    return numbered


def _is_unit_step(part: Type) -> bool:
    step = expect(part, Slice).members[2]
    return isinstance(step, Known) and step.value in (None, 1)


def _view_layout(array: Array, entries: list[Type]) -> str:
    """A view stays contiguous if it takes integers, one plain slice and whole axes, slowest axis first."""
    ordered = [entry for entry in entries if entry != NONE][:: -1 if array.layout == "F" else 1]
    while ordered and not isinstance(ordered[0], Slice):
        del ordered[0]
    if ordered and not (_is_unit_step(ordered[0]) and all(entry == _WHOLE for entry in ordered[1:])):
        return "A"
    return array.layout


def _view_shape(array: Array, entries: list[Type]) -> extents.Shape:
    axes = iter(array.shape)
    pairs = [(_WHOLE, 1) if entry == NONE else (entry, next(axes)) for entry in entries]
    return tuple(_sliced(extent, entry) for entry, extent in pairs if isinstance(entry, Slice))


def _sliced(extent: extents.Extent, part: Slice) -> extents.Extent:
    if is_constant(part):
        bounds = (None if bound == NONE else int(constant_of(bound)) for bound in part.members)
        return extents.sliced(extent, slice(*bounds))
    return None if part.tag is None else extents.Window(part.tag)


def _slice_bounds(code: Emitter, part: TypedValue, extent: Any) -> tuple[Any, Any, Any]:
    """The first position, the length and the step, clamped as Python does."""
    builder = code.builder
    start, stop, stride = part.members
    step = I64(1) if stride.type == NONE else code.scalar(stride, nb.int64)
    if number_type(stride.type) == nb.uint64:
        step = llvm_intrinsic(code, "umin", step, I64(2**63 - 1))
    if isinstance(stride.type, Known):
        is_falling = bool(stride.type.value and stride.type.value < 0)
        by_direction = lambda rising, falling: falling if is_falling else rising  # noqa: E731
    else:
        negative = builder.icmp_signed("<", step, I64(0))
        by_direction = lambda rising, falling: builder.select(negative, falling, rising)  # noqa: E731
        if code.checks_bounds:
            code.raise_if(builder.icmp_signed("==", step, I64(0)), ValueError, "slice step cannot be zero")
    low, high = by_direction(I64(0), I64(-1)), by_direction(extent, builder.sub(extent, I64(1)))

    def clamped(bound: TypedValue, default: Any) -> Any:
        if bound.type == NONE:
            return default
        place = code.scalar(bound, nb.int64)
        if number_type(bound.type) == nb.uint64:
            place = llvm_intrinsic(code, "umin", place, extent)
        from_end = llvm_intrinsic(code, "smax", builder.add(place, extent), low)
        from_start = llvm_intrinsic(code, "smin", place, high)
        return builder.select(builder.icmp_signed("<", place, I64(0)), from_end, from_start)

    first, last = clamped(start, by_direction(low, high)), clamped(stop, by_direction(high, low))
    distance = by_direction(builder.sub(last, first), builder.sub(first, last))
    distance = llvm_intrinsic(code, "smax", distance, I64(0))
    if not _is_unit_step(part.type):
        size = make(nb.uint64, by_direction(step, builder.neg(step)))
        rounded_up = make(nb.uint64, builder.add(distance, builder.sub(size.ll, I64(1))))
        distance = code.apply(operator.floordiv, rounded_up, size).ll
    return first, distance, step


def _view(array: Array, index: Type) -> Operation:
    """The part of `array` that `index` selects, as an array, which has no axes if it is one element."""
    expanded = _expanded(array, index_entries(index))
    entries = [entry for entry, _ in expanded]
    known = _view_shape(array, entries)

    def emit(code: Emitter, source: TypedValue, chosen: TypedValue) -> Any:
        given = index_entries(chosen)
        address, offsets, shape, strides = source.ll, [], [], []
        marks_indices = code.specialization.options.derivative and array.origins.isdisjoint(_OWN)
        axes = iter(enumerate(zip(source.shape, source.strides, strict=True)))
        for entry, place in expanded:
            axis, (extent, stride) = (0, (I64(1), I64(0))) if entry == NONE else next(axes)
            if place is not None and entry not in (NONE, _WHOLE):
                if not isinstance(entry, Slice):
                    first = access.position(code, given[place], source.shape, axis)
                    if marks_indices:  # from which a derivative tells whose element it is
                        address = code.primitive("indexed", POINTER, address, first, stride)
                    else:
                        offsets.append(access.product(code, first, stride))
                    continue
                first, extent, step = _slice_bounds(code, given[place], extent)
                offsets.append(access.product(code, first, stride))
                stride = access.product(code, stride, step)
            shape.append(extent)
            strides.append(stride)
        return access.moved(code, address, offsets), shape, strides

    return Operation(replace(array, ndim=len(known), layout=_view_layout(array, entries), shape=known), emit)


def _field_view(holder: Reference, name: str) -> Operation:
    fields: Any = holder.dtype.fields or {}
    if name not in fields:
        raise Refusal(
            f"there is no field {name!r} in a {holder}. Its fields are: {', '.join(fields) or 'none'}."
        )
    dtype, offset = fields[name][:2]
    if element_types.is_opaque(dtype.base):
        raise Refusal(
            f"the field {name!r} has dtype {dtype.base}, which a kernel cannot use. "
            "Pass that field as an array of integers."
        )
    outer = holder.shape if isinstance(holder, Array) else ()
    alignment = access.element_alignment(holder.alignment, offset, dtype.base.itemsize)
    known, layout = (*outer, *dtype.shape), "A" if outer else "C"
    view = Array(dtype.base, alignment, holder.origins, holder.read_only, len(known), layout, known)

    def emit(code: Emitter, source: TypedValue, _: TypedValue) -> Any:
        inner = [I64(extent) for extent in dtype.shape]
        shape, strides = (source.shape, source.strides) if outer else ((), ())
        inner_strides = access.contiguous_strides(code, inner, dtype.base.itemsize)
        return access.moved(code, source.ll, [I64(offset)]), shape, inner, strides, inner_strides

    return Operation(view, emit)


def _flat_view(flat: Flat, index: Type) -> Operation:
    access.check_index(index)
    array = expect(flat.members[0], Array)

    def emit(code: Emitter, value: TypedValue, chosen: TypedValue) -> Any:
        source = value.members[0]
        rest = access.position(code, chosen, [access.size_of(code, source.shape)], 0)
        if array.layout == "C":
            return access.moved(code, source.ll, [access.product(code, rest, I64(array.dtype.itemsize))])
        places: list[Any] = []
        for extent in source.shape[:0:-1]:
            rest, place = code.apply(divmod, make(nb.uint64, rest), make(nb.uint64, extent)).parts
            places.insert(0, place)
        return access.address_of(code, source, [rest, *places])

    return Operation(replace(array, ndim=0), emit)


def selection(holder: Array | Record | Flat, index: Type) -> tuple[Operation, bool]:
    """A view of what `holder[index]` names, and whether that is a single element."""
    if isinstance(holder, Flat):
        return _flat_view(holder, index), True
    if isinstance(holder, Record) and isinstance(index, Known) and is_integral(index):
        names = holder.dtype.names or ()
        index = Known(names[index.value]) if -len(names) <= index.value < len(names) else Known(str(index))
    if isinstance(index, Known) and isinstance(index.value, str):
        view = _field_view(holder, index.value)
        return view, isinstance(holder, Record) and expect(view.result, Array).ndim == 0
    if isinstance(holder, Record):
        raise Refusal(f"a record's field must be named at compile time, not by {describe(index)}.")
    view = _view(holder, index)
    return view, expect(view.result, Array).ndim == 0 and _ELLIPSIS not in index_entries(index)


@rule(operator.getitem, on=[Array | Record | Flat])
def _read(typer: Typer, holder: Array | Record | Flat, index: Type) -> Operation:
    view, is_element = selection(holder, index)
    if not is_element:
        return view
    element = expect(view.result, Array)

    def emit(code: Emitter, *values: TypedValue) -> TypedValue:
        return access.load(code, element, code.run(view, values).ll)

    return Operation(access.element_type(element), emit)


@rule(operator.setitem, on=[Array | Record | Flat])
def _write(typer: Typer, holder: Array | Record | Flat, index: Type, value: Type) -> Operation:
    view, is_element = selection(holder, index)
    part = expect(view.result, Array)
    access.check_writable(part)
    if is_element and isinstance(value, Array) and value.ndim:
        raise Refusal(f"a {value} cannot be stored in a single element. Index it too.")
    if part.ndim or isinstance(value, Array):
        assignment = typer.resolve(ASSIGN, (part, value))
        return assignment.taking(lambda code, target, chosen, item: [code.run(view, [target, chosen]), item])
    access.check_storable(part, value)

    def emit(code: Emitter, target: TypedValue, chosen: TypedValue, item: TypedValue) -> None:
        access.store(code, part, code.run(view, [target, chosen]).ll, item)

    return Operation(NONE, emit)
