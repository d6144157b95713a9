"""Fresh arrays, and code that visits the elements of an array."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numba_ka import limits
from numba_ka.lowering.emit import access
from numba_ka.lowering.emit.checks import mark_array
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.joins import MOST_UNROLLED
from numba_ka.lowering.emit.values import I64, POINTER, TypedValue, make
from numba_ka.typing.extents import constants, shape_text
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import (
    FRESH,
    WEAK_COMPLEX,
    WEAK_FLOAT,
    Array,
    Refusal,
    Type,
    as_number,
    dtype_of,
    expect,
    heap_refusal,
)

Index = Sequence[Any]  # an i64 for each axis


def too_large(shape: str, size: int) -> Refusal:
    return Refusal(f"a kernel has no heap for an array of shape {shape}: {limits.ELEMENTS.message(size)}")


def fresh_type(typer: Typer, element: Type | np.dtype[Any], shape: Sequence[int]) -> Array:
    """That of a new array of a dtype, or of numbers of the type `element`."""
    if typer.specialization.options.number_rules != "ka":
        raise heap_refusal("in numba.cuda, a new array")
    if (size := math.prod(shape)) > limits.ELEMENTS.most:
        raise too_large(shape_text(tuple(shape)), size)
    dtype = element if isinstance(element, np.dtype) else dtype_of(as_number(element))
    weak = not isinstance(element, np.dtype) and as_number(element) in (WEAK_FLOAT, WEAK_COMPLEX)
    typer.size.add(min(size, MOST_UNROLLED))
    alignment = access.element_alignment(16, dtype.itemsize)
    return Array(dtype, alignment, frozenset([FRESH]), "", len(shape), "C", tuple(shape), weak)


def lengths(array: Type) -> tuple[int, ...]:
    """The shape of an array for which it is known to be constant."""
    shape = constants(expect(array, Array).shape)
    assert shape is not None
    return shape


def allocate(code: Emitter, array: Array, *, unwritten: bool = False) -> TypedValue:
    """The caller writes every element, unless it is to stay `unwritten`."""
    shape, itemsize = list(map(I64, lengths(array))), array.dtype.itemsize
    name = "fresh.unwritten" if unwritten else "fresh"
    address = code.primitive(name, POINTER, I64(array.alignment), I64(itemsize), *shape)
    if unwritten:
        mark_array(code, address, array.dtype, "np.empty")
    return make(array, address, shape, access.contiguous_strides(code, shape, itemsize))


def is_unrolled(code: Emitter, count: int) -> bool:
    """Code that keeps its arrays in memory anyway is better off short."""
    traits = code.specialization.traits
    return count <= (MOST_UNROLLED if traits.registers else traits.unrolled_elements)


def count_up(code: Emitter, stop: Any, body: Callable[[Any], object]) -> None:
    builder = code.builder
    counter = code.variable(I64(0))
    head, inside, after = (builder.append_basic_block(name) for name in ("head", "element", "done"))
    builder.branch(head)
    builder.position_at_end(head)
    place = builder.load(counter, typ=I64)
    builder.cbranch(builder.icmp_signed("<", place, stop), inside, after)
    builder.position_at_end(inside)
    body(place)
    builder.store(builder.add(place, I64(1)), counter)
    builder.branch(head)
    builder.position_at_end(after)


def for_each(code: Emitter, shape: Sequence[int], body: Callable[[Index], object]) -> None:
    """Writes `body` for each index, in row-major order."""
    if is_unrolled(code, math.prod(shape)):
        for index in itertools.product(*map(range, shape)):
            body(list(map(I64, index)))
        return

    def nest(index: Index) -> None:
        if len(index) == len(shape):
            body(index)
        else:
            count_up(code, I64(shape[len(index)]), lambda place: nest([*index, place]))

    nest([])


def _address(code: Emitter, array: TypedValue, index: Index) -> Any:
    """Strides that the type implies are constants already, which leaves less for LLVM to fold."""
    type_ = expect(array.type, Array)
    shape = constants(type_.shape)
    if shape is None or type_.layout == "A":
        return access.address_of(code, array, index)
    strides = access.contiguous_strides(code, list(map(I64, shape)), type_.dtype.itemsize, type_.layout)
    return access.address_of(code, make(type_, array.ll, array.shape, strides), index)


def load(code: Emitter, array: TypedValue, index: Index) -> TypedValue:
    return access.load(code, expect(array.type, Array), _address(code, array, index))


def store(code: Emitter, array: TypedValue, index: Index, value: TypedValue) -> None:
    access.store(code, expect(array.type, Array), _address(code, array, index), value)


def tabulate(code: Emitter, array: Array, element: Callable[[Index], TypedValue]) -> TypedValue:
    """A fresh array that has `element(index)` at each index."""
    result = allocate(code, array)
    for_each(code, lengths(array), lambda index: store(code, result, index, element(index)))
    return result


def copy(code: Emitter, array: Array, source: TypedValue) -> TypedValue:
    return tabulate(code, array, lambda index: load(code, source, index))
