"""Types and values on their way between the front end and Numba's own data models."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, assert_never

import numpy as np
from llvmlite import ir
from numba import types as nb

from numba_ka import element_types
from numba_ka.lowering.emit.access import element_alignment
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import I64, POINTER, TypedValue, make
from numba_ka.numba_bridge import instructions
from numba_ka.numba_bridge import types as numba_types
from numba_ka.typing.constants import type_of
from numba_ka.typing.numbers import strong_type
from numba_ka.typing.types import (
    NONE,
    Address,
    Array,
    Composite,
    Conflict,
    IntegerChoice,
    Known,
    Optional,
    Range,
    Record,
    Reference,
    Refusal,
    StringChoice,
    Tuple,
    Type,
    describe,
    expect,
    is_huge,
    is_number,
)

_UNSHAREABLE = nb.Opaque("kernel value")
_READ_ONLY = "this is a view of a ka.Const array, or one that NumPy would not write"


def element_type(dtype: np.dtype[Any]) -> Any:
    if element_types.is_storage(dtype):
        return getattr(nb, dtype.name, None) or numba_types.ForeignFloat(dtype.name, 8 * dtype.itemsize)
    try:
        return numba_types.from_dtype(dtype)
    except numba_types.NoDtype:
        if dtype.names is None:
            raise
        return numba_types.record_of(dtype, element_type)


def _constant_type(value: Any) -> Any:
    if value is None:
        return nb.none
    if type(value) in (int, bool, str) and not is_huge(Known(value)):
        return nb.literal(value)
    if isinstance(value, np.dtype):
        return nb.DType(element_type(value))
    if element_types.is_scalar_class(value):
        return nb.NumberClass(element_type(np.dtype(value)))
    if isinstance(value, nb.Type):
        return nb.NumberClass(value) if isinstance(value, nb.Number | nb.Boolean) else nb.TypeRef(value)
    return strong_type(Known(value)) if is_number(Known(value)) else _UNSHAREABLE


def numba_type(type_: Type) -> Any:
    """The type that Numba's templates and overloads are shown."""
    if isinstance(type_, Known):
        return _constant_type(type_.value)
    if isinstance(type_, nb.Number | nb.Boolean | IntegerChoice):
        return strong_type(type_)
    if isinstance(type_, Array):
        aligned = type_.alignment >= type_.dtype.alignment
        return nb.Array(
            element_type(type_.dtype), type_.ndim, type_.layout, bool(type_.read_only), None, aligned
        )
    if isinstance(type_, Record):
        return element_type(type_.dtype)
    if isinstance(type_, Tuple):
        return nb.BaseTuple.from_types([nb.unliteral(numba_type(m)) for m in type_.members], type_.tag)
    if isinstance(type_, Optional):
        return nb.Optional(numba_type(type_.members[1]))
    if isinstance(type_, Range):
        return nb.range_state64_type
    if isinstance(type_, nb.Type):
        return type_
    if isinstance(type_, Composite | StringChoice | Conflict | Address):
        return _UNSHAREABLE
    assert_never(type_)


def _references(source: object, seen: set[int]) -> list[Reference]:
    """The memory that `source` leads to, also from inside one of Numba's types, such as an iterator."""
    if isinstance(source, nb.Array):
        return [expect(own_type(source), Array)]
    if isinstance(source, Composite):
        return _references(source.members, seen)
    if isinstance(source, tuple | list):
        return [found for part in source for found in _references(part, seen)]
    if isinstance(source, nb.Type) and id(source) not in seen:
        seen.add(id(source))
        return _references(list(vars(source).values()), seen)
    return [source] if isinstance(source, Reference) else []


def own_type(type_: Any, sources: Sequence[Type] = ()) -> Type:
    """The type of a value from Numba. A reference inherits the limits of the `sources` it may be in."""
    if isinstance(type_, nb.Array | nb.Record):
        references = _references(list(sources), set())
        dtype = numba_types.as_dtype(type_.dtype if isinstance(type_, nb.Array) else type_)
        natural = dtype.alignment if getattr(type_, "aligned", True) else 1
        alignment = element_alignment(natural, *(source.alignment for source in references))
        origins = frozenset().union(*(source.origins for source in references)) or frozenset(["an extension"])
        reasons = [source.read_only for source in references] + ["" if type_.mutable else _READ_ONLY]
        if isinstance(type_, nb.Record):
            return Record(dtype, alignment, origins, max(reasons[:-1], default=""))
        return Array(dtype, alignment, origins, next(filter(None, reasons), ""), type_.ndim, type_.layout)
    if isinstance(type_, nb.BaseTuple):
        return Tuple(tuple(own_type(m, sources) for m in type_.types), getattr(type_, "instance_class", None))
    if isinstance(type_, nb.Optional):
        return Optional((nb.boolean, own_type(type_.type, sources)))
    if isinstance(type_, nb.Omitted):
        return type_of(type_.value, freeze=True)
    if isinstance(type_, nb.IntegerLiteral | nb.BooleanLiteral | nb.StringLiteral):
        return Known(type_.literal_value)
    if isinstance(type_, nb.DType | nb.NumberClass):
        dtype = numba_types.as_dtype(type_.dtype)
        return Known(dtype if isinstance(type_, nb.DType) else dtype.type)
    return NONE if type_ == nb.none else type_


def _repointed(code: Emitter, address: Any, pointer: Any) -> Any:
    """llvmlite takes typed and opaque pointers for equal, and would skip the cast."""
    cast = ir.CastInstr(code.builder.block, "bitcast", address, pointer)
    code.builder._insert(cast)
    return cast


def packed(code: Emitter, type_: Any, parts: Iterator[Any]) -> Any:
    """A value of the LLVM type `type_`, from its scalars."""
    if not isinstance(type_, ir.Aggregate):
        return next(parts)
    item = ir.Constant(type_, None)
    for index, element in enumerate(type_.elements):
        item = code.builder.insert_value(item, packed(code, element, parts), index)
    return item


def unpacked(code: Emitter, item: Any) -> Any:
    if not isinstance(item.type, ir.Aggregate):
        return item
    return [unpacked(code, code.builder.extract_value(item, n)) for n in range(len(item.type.elements))]


def to_numba(code: Emitter, value: TypedValue, wanted: Any) -> Any:
    """`value` in Numba's data model, as the Numba type `wanted`."""
    builder, type_ = code.builder, value.type
    if isinstance(wanted, nb.Optional) and not isinstance(type_, Optional):
        value = code.convert(value, own_type(wanted))
        type_ = value.type
    if is_number(type_) and isinstance(wanted, nb.Number | nb.Boolean):
        parts = code.convert(value, nb.unliteral(wanted)).parts
        return instructions.make_complex(builder, parts) if len(parts) > 1 else parts[0]
    if isinstance(type_, Known) and isinstance(wanted, nb.Dummy | nb.Opaque | nb.DType):
        return instructions.null(wanted)
    if isinstance(type_, Tuple) and isinstance(wanted, nb.BaseTuple):
        pairs = zip(value.members, wanted.types, strict=True)
        return instructions.make_tuple(builder, wanted, [to_numba(code, *pair) for pair in pairs])
    natural = numba_type(type_)
    if isinstance(type_, Record):
        return _repointed(code, value.ll, instructions.llvm_type(natural))
    holds_bits = isinstance(type_, Array) and element_types.is_storage(type_.dtype)
    if natural == _UNSHAREABLE or isinstance(type_, Known) or holds_bits:
        raise Refusal(f"{describe(type_)} cannot be passed to a low-level Numba extension.")
    if isinstance(type_, nb.Type):
        item = packed(code, instructions.llvm_type(natural), iter(value.parts))
        return instructions.cast(builder, item, natural, wanted)
    if isinstance(type_, Array):
        data = _repointed(code, value.ll, instructions.data_pointer_type(natural))
        size = I64(type_.dtype.itemsize)
        item = instructions.make_array(builder, natural, data, value.shape, value.strides, size)
    elif isinstance(type_, Range):
        bounds = [code.scalar(bound, nb.int64) for bound in value.members]
        item = instructions.make_range(builder, natural, bounds)
    else:
        present = to_numba(code, value.members[1], natural.type)
        item = instructions.make_optional(builder, natural, value.ll, present)
    return instructions.cast(builder, item, natural, wanted)


def from_numba(code: Emitter, item: Any, given: Any, type_: Type | None = None) -> TypedValue:
    """A value of the Numba type `given`, as `type_` or else as `own_type(given)`."""
    builder, type_ = code.builder, type_ or own_type(given)
    if isinstance(type_, Known) or isinstance(given, nb.Omitted):
        return TypedValue(type_)
    if isinstance(type_, nb.Complex):
        return make(type_, instructions.members(builder, item, 2))
    if isinstance(type_, Tuple):
        members = zip(
            instructions.members(builder, item, len(given)), given.types, type_.members, strict=True
        )
        return make(type_, [from_numba(code, *member) for member in members])
    if isinstance(type_, Record):
        return make(type_, _repointed(code, item, POINTER))
    if isinstance(type_, Optional):
        is_present, present = instructions.optional_parts(builder, given, item)
        return make(type_, is_present, from_numba(code, present, given.type, type_.members[1]))
    if isinstance(type_, Array):
        data, shape, strides = instructions.array_parts(builder, given, item)
        return make(type_, _repointed(code, data, POINTER), shape, strides)
    return make(type_, unpacked(code, item))
