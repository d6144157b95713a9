"""Marks the small arrays that a choice between paths gives, for `ir/passes/array_joins.py`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numba_ka import element_types
from numba_ka.lowering.emit.values import I64, POINTER, TypedValue, make, named_type
from numba_ka.typing.extents import constants
from numba_ka.typing.types import FRESH, Array, Composite, references_in

if TYPE_CHECKING:
    from numba_ka.lowering.emit.emitter import Emitter

# The most elements whose operations are written out one by one, so that they may be registers.
MOST_UNROLLED = 64


def mark_joins(code: Emitter, value: TypedValue, new_parts: Sequence[Any] | None = None) -> TypedValue:
    """If only some of its parts have come from the choice, they are `new_parts`."""
    type_ = value.type
    if not code.specialization.traits.registers or not any(FRESH in r.origins for r in references_in(type_)):
        return value
    if isinstance(type_, Composite):
        return make(type_, [mark_joins(code, member, new_parts) for member in value.members])
    if not isinstance(type_, Array) or type_.dtype.names or (shape := constants(type_.shape)) is None:
        return value
    if math.prod(shape) > MOST_UNROLLED or not (new_parts is None or any(value.ll is p for p in new_parts)):
        return value
    axes = [number for axis in zip(value.shape, value.strides, strict=True) for number in axis]
    size = type_.dtype.itemsize // (2 if type_.dtype.kind == "c" else 1)
    axes += [I64(type_.dtype.itemsize // size), I64(size)]
    scalar = named_type(element_types.of(type_.dtype).stored)(0)
    address = code.primitive("joined", POINTER, value.ll, scalar, I64(min(type_.alignment, size)), *axes)
    return make(type_, address, value.parts[1:])
