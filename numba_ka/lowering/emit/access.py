"""Addresses of elements, and every load and store."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types as nb

from numba_ka import element_types
from numba_ka.element_types import ElementType
from numba_ka.ir.reports.sites import BoundsSite
from numba_ka.lowering.emit.checks import mark_access
from numba_ka.lowering.emit.conversions import check_convertible
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.reports import report_error
from numba_ka.lowering.emit.values import I1, I8, I64, VOID, TypedValue, make, named_type
from numba_ka.typing.explanations import uncalled
from numba_ka.typing.types import (
    Array,
    Known,
    Record,
    Reference,
    Refusal,
    Tuple,
    Type,
    describe,
    element_number,
    expect,
    is_integer,
    is_signed,
    loaded_type,
    number_type,
)

_FLOAT32_DIGITS = 24


def element_alignment(alignment: int, *offsets: int) -> int:
    """What remains of `alignment` after moving by any multiples of `offsets`."""
    return min([alignment, *(offset & -offset for offset in offsets if offset)])


def product(code: Emitter, left: Any, right: Any) -> Any:
    """An i64 product, folded where that is free."""
    if isinstance(left, ir.Constant):
        left, right = right, left
    if isinstance(left, ir.Constant):
        return I64((left.constant or 0) * (right.constant or 0))
    return left if isinstance(right, ir.Constant) and right.constant == 1 else code.builder.mul(left, right)


def size_of(code: Emitter, shape: Sequence[Any]) -> Any:
    size = I64(1)
    for extent in shape:
        size = product(code, size, extent)
    return size


def contiguous_strides(code: Emitter, shape: Sequence[Any], itemsize: int, layout: str = "C") -> list[Any]:
    strides = [I64(itemsize)]
    for extent in shape[:-1] if layout == "F" else shape[:0:-1]:
        strides.append(product(code, strides[-1], extent))
    return strides[: len(shape)][:: 1 if layout == "F" else -1]


def moved(code: Emitter, address: Any, offsets: Sequence[Any]) -> Any:
    """`address` plus some i64 byte offsets."""
    if all(isinstance(offset, ir.Constant) for offset in offsets):
        offsets = [I64(total)] if (total := sum(offset.constant or 0 for offset in offsets)) else []
    if not offsets:
        return address
    total = offsets[0]
    for offset in offsets[1:]:
        total = code.builder.add(total, offset)
    return code.builder.gep(address, [total], source_etype=I8)


def mark_punned(code: Emitter, address: Any) -> None:
    """Tells a derivative that this array's floats may be accessed as integers, or the other way round."""
    if code.specialization.options.derivative:
        code.primitive("punned", VOID, address)


def check_index(type_: Type) -> None:
    if is_integer(type_):
        return
    remedy = " Use `//` to divide, or convert it with int()." if number_type(type_) else uncalled(type_)
    raise Refusal(f"an index must be an integer, not {describe(type_)}.{remedy}")


def position(code: Emitter, index: TypedValue, shape: Sequence[Any], axis: int) -> Any:
    """The i64 position that an integer index means. Every bounds check is made here."""
    builder, extent = code.builder, shape[axis]
    place = code.scalar(index, nb.int64)
    if isinstance(index.type, Known):
        place = builder.add(place, extent) if index.type.value < 0 else place
    elif is_signed(index.type):
        place = builder.select(builder.icmp_signed("<", place, I64(0)), builder.add(place, extent), place)
    if code.checks_bounds:
        with code.failing_if(builder.icmp_unsigned(">=", place, extent)):
            extents = make(Tuple((nb.int64,) * len(shape)), list(shape))
            report_error(code, BoundsSite, [index, extents], code.subject(), axis)
    return place


def address_of(code: Emitter, array: TypedValue, places: Sequence[Any]) -> Any:
    pairs = zip(places, array.strides, strict=False)
    return moved(code, array.ll, [product(code, place, stride) for place, stride in pairs])


def element_type(holder: Reference) -> Type:
    """The type of what is read from an element. A record stays where it is."""
    if holder.dtype.names is not None:
        return Record(holder.dtype, holder.alignment, holder.origins, holder.read_only)
    return element_number(holder) if isinstance(holder, Array) else loaded_type(holder.dtype)


def check_writable(holder: Reference) -> None:
    if holder.read_only:
        raise Refusal(
            f"{holder.read_only}, so it is read-only and cannot be written. Write to another array."
        )


def check_storable(holder: Reference, value: Type) -> None:
    check_writable(holder)
    if holder.dtype.names is None:
        check_convertible(value, loaded_type(holder.dtype))
    elif not isinstance(value, Record) or value.dtype != holder.dtype:
        raise Refusal(f"a record takes one of the same dtype, a tuple or a number, not {describe(value)}.")


def _slots(code: Emitter, holder: Reference, address: Any) -> list[tuple[Any, int]]:
    """The address and alignment of each scalar in an element."""
    if holder.dtype.kind != "c":
        return [(address, element_alignment(holder.alignment, holder.dtype.itemsize))]
    half = holder.dtype.itemsize // 2
    alignment = element_alignment(holder.alignment, half)
    return [(address, alignment), (moved(code, address, [I64(half)]), alignment)]


def load(code: Emitter, holder: Reference, address: Any) -> TypedValue:
    """Read the element of `holder` that lies at `address`."""
    result = element_type(holder)
    if isinstance(result, Record):
        return make(result, address)
    mark_access(code, address, holder.dtype, writes=False)
    row = element_types.of(holder.dtype)
    stored = named_type(row.stored)
    parts = [
        code.builder.load(slot, align=align, typ=stored) for slot, align in _slots(code, holder, address)
    ]
    if row.kind == "b":
        return make(result, code.builder.icmp_signed("!=", parts[0], I8(0)))
    return make(result, widen(code, row, *parts) if row.conversions else parts)


def widen(code: Emitter, row: ElementType, bits: Any) -> Any:
    """The float that the bits of a storage type stand for."""
    assert row.conversions
    return code.primitive(row.conversions.widen, named_type(row.computed.stored), bits)


def narrow(code: Emitter, row: ElementType, value: TypedValue) -> Any:
    """The bits of the nearest number of a storage type."""
    assert row.conversions
    stored, number = named_type(row.stored), number_type(value.type)
    if isinstance(value.type, Known):
        return stored(int(row.nearest(np.asarray(value.type.value).item()).view(f"i{row.bits // 8}")))
    # float32 rounds an integer of over 24 bits, which does no harm if that is beyond the type's range anyway.
    if isinstance(number, nb.Integer) and min(number.bitwidth, row.largest_exponent + 1) > _FLOAT32_DIGITS:
        value = make(number, _rounded_to_odd(code, code.scalar(value, number), number.signed))
    item = code.scalar(value, number if isinstance(number, nb.Float) else nb.float32)
    return code.primitive(f"{row.conversions.narrow}.{item.type}", stored, item)


def _rounded_to_odd(code: Emitter, integer: Any, signed: bool) -> Any:
    """An integer that float32 holds. Its last bit stands for those dropped, so it makes no new tie."""
    builder, word = code.builder, integer.type
    magnitude = builder.xor(integer, builder.ashr(integer, word(word.width - 1))) if signed else integer
    zeros = builder.ctlz(builder.or_(magnitude, word(1)), I1(0))
    dropped = builder.lshr(word((1 << word.width - _FLOAT32_DIGITS) - 1), zeros)
    sticky = builder.add(builder.and_(integer, dropped), dropped)
    return builder.and_(builder.or_(integer, sticky), builder.not_(dropped))


def store(code: Emitter, holder: Reference, address: Any, value: TypedValue) -> None:
    """Write the element of `holder` that lies at `address`."""
    if holder.dtype.names is not None:
        _copy_record(code, holder, address, value)
        return
    row = element_types.of(holder.dtype)
    if row.conversions:
        parts: Sequence[Any] = [narrow(code, row, value)]
    else:
        parts = code.convert(value, loaded_type(holder.dtype)).parts
    if row.kind == "b":
        parts = [code.builder.zext(parts[0], I8)]
    mark_access(code, address, holder.dtype, writes=True)
    for part, (slot, alignment) in zip(parts, _slots(code, holder, address), strict=True):
        code.builder.store(part, slot, align=alignment)


def scalar_fields(dtype: np.dtype[Any], start: int = 0) -> list[tuple[np.dtype[Any], int]]:
    """The dtype and offset of each number in a record."""
    if dtype.subdtype:
        offsets = range(start, start + dtype.itemsize, dtype.base.itemsize)
        return [field for offset in offsets for field in scalar_fields(dtype.base, offset)]
    if element_types.is_opaque(dtype):
        unit = np.dtype(f"u{element_alignment(8, dtype.itemsize)}")
        return [(unit, offset) for offset in range(start, start + dtype.itemsize, unit.itemsize)]
    if dtype.fields is None:
        return [(dtype, start)]
    fields = [dtype.fields[name] for name in dtype.names or ()]
    return [scalar for field in fields for scalar in scalar_fields(field[0], start + field[1])]


def _copy_record(code: Emitter, holder: Reference, address: Any, record: TypedValue) -> None:
    """Copy field by field: in a view of some fields, the gaps between them belong to others."""
    for dtype, offset in scalar_fields(holder.dtype):
        copied = np.dtype(f"u{dtype.itemsize}") if element_types.is_storage(dtype) else dtype
        source, target = (
            Reference(copied, element_alignment(side.alignment, offset), side.origins)
            for side in (expect(record.type, Record), holder)
        )
        value = load(code, source, moved(code, record.ll, [I64(offset)]))
        store(code, target, moved(code, address, [I64(offset)]), value)
