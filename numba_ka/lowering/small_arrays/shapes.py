"""Constant shapes: asking for them, broadcasting them, and explaining why there is none."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np
from numba import types as nb

from numba_ka.language._stub import intrinsic
from numba_ka.lowering.emit import elements
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import I64, TypedValue, make
from numba_ka.structures import is_stand_in
from numba_ka.typing.extents import Long, Shape, Window, shape_text
from numba_ka.typing.operations import Operation, rule
from numba_ka.typing.steps import Syntax
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import (
    NONE,
    Array,
    Known,
    List,
    Range,
    Refusal,
    Tuple,
    Type,
    constant_of,
    describe,
    expect,
    is_constant,
    is_number,
)

Reader = Callable[[elements.Index], TypedValue]


def is_array_like(type_: Type) -> bool:
    """An array of numbers, or what NumPy would make one of."""
    if isinstance(type_, Tuple | List) and not is_stand_in(type_.tag):
        return all(is_number(member) or is_array_like(member) for member in type_.members)
    return isinstance(type_, Range) or (isinstance(type_, Array) and type_.dtype.names is None)


def as_array(typer: Typer, type_: Type) -> Operation:
    """Makes an array of a tuple, list or range, and leaves all else as it is."""
    if isinstance(type_, Array) or not is_array_like(type_):
        return Operation(type_, lambda code, value: value)
    return typer.resolve(np.array, [type_])


def on_arrays(typer: Typer, arguments: Sequence[Type], build: Callable[..., Operation]) -> Operation:
    """What `build` makes for the arguments, once `as_array` has had them."""
    conversions = [as_array(typer, argument) for argument in arguments]
    operation = build(*(conversion.result for conversion in conversions))
    return operation.taking(
        lambda code, *values: [code.run(c, [value]) for c, value in zip(conversions, values, strict=True)]
    )


def unknown_shape(typer: Typer, shape: str) -> Refusal:
    typer.demands.lacks_a_number = True
    return Refusal(
        f"a kernel has no heap, so a new array's shape must be known at compile time, but it is {shape}. "
        "Build it from constants and the lengths of arguments' axes, up to 1,024 elements in all, or loop "
        "over the elements."
    )


def constant_shape(typer: Typer, shape: Shape) -> tuple[int, ...]:
    """The lengths, which `check_windows` must confirm at run time."""
    typer.demands.ask(shape)
    lengths = tuple(e.length if isinstance(e, Window) else e for e in shape)
    if not all(isinstance(length, int | Long) for length in lengths):
        raise unknown_shape(typer, shape_text(shape))
    numbers = tuple(e.sample if isinstance(e, Long) else e for e in lengths if isinstance(e, int | Long))
    if any(isinstance(length, Long) for length in lengths):
        raise elements.too_large(shape_text(shape), math.prod(numbers))
    return numbers


def check_windows(code: Emitter, array: TypedValue) -> None:
    for extent, known in zip(array.shape, expect(array.type, Array).shape, strict=True):
        if isinstance(known, Window):
            message = f"a slice was to have {known.length} elements, but it reaches beyond its array"
            code.raise_if(code.builder.icmp_signed("!=", extent, I64(known.length)), ValueError, message)


@intrinsic
def fixed(array: Any, loose: int | None = None) -> Any:
    """`array`, or one made of a tuple or list, with a constant shape. The axis `loose` need not be."""
    raise NotImplementedError


@rule(fixed)
def _fix(typer: Typer, given: Type, loose: Type = NONE) -> Operation:
    def build(array: Type, *_: Type) -> Operation:
        if not is_array_like(array):
            raise Refusal(f"expected an array of numbers, not {describe(array)}.")
        known = expect(array, Array).shape
        typer.demands.ask(known)
        free = None if loose == NONE or not known else constant_of(loose) % len(known)
        if free is not None and isinstance(known[free], Window):
            free = None
        lengths = iter(constant_shape(typer, tuple(e for axis, e in enumerate(known) if axis != free)))
        shape = tuple(extent if axis == free else next(lengths) for axis, extent in enumerate(known))

        def emit(code: Emitter, value: TypedValue, *_: TypedValue) -> Any:
            check_windows(code, value)
            pairs = zip(shape, value.shape, strict=True)
            return value.ll, [I64(e) if isinstance(e, int) else part for e, part in pairs], value.strides

        return Operation(replace(expect(array, Array), shape=shape), emit)

    return on_arrays(typer, [given], build).taking(lambda code, value, *_: [value])


@intrinsic
def require(holds: Any, message: str) -> None:
    """A CompileError if constants show that it does not hold, and otherwise a ValueError."""
    raise NotImplementedError


@rule(require)
def _require(typer: Typer, holds: Type, message: Type) -> Operation:
    if isinstance(holds, Known) and holds.value:
        return Operation(NONE)
    if isinstance(holds, Known) and is_constant(message):
        raise Refusal(constant_of(message))

    def emit(code: Emitter, test: TypedValue, text: TypedValue) -> None:
        with code.failing_if(code.builder.not_(code.scalar(test, nb.boolean))):
            code.apply(Syntax.RAISE, code.apply(ValueError, text))

    return Operation(NONE, emit)


def mismatch(shapes: Sequence[Shape]) -> Refusal:
    return Refusal(
        f"the shapes {' and '.join(map(shape_text, shapes))} do not broadcast together. "
        "Counted from the last, their axes must be equal or 1."
    )


def broadcast(typer: Typer, shapes: Sequence[Shape]) -> tuple[int, ...]:
    """An axis whose length is known only at run time takes that of another array's, as it must."""
    if typer.demands.ask(extent for shape in shapes for extent in shape):
        raise unknown_shape(typer, " or ".join(map(shape_text, shapes)))
    result = []
    for column in zip_longest(*map(reversed, shapes), fillvalue=1):
        lengths = {e.length if isinstance(e, Window) else e for e in column} - {1, None}
        if len(lengths) > 1:
            raise mismatch(shapes)
        result.append(lengths.pop() if lengths else None if None in column else 1)
    return constant_shape(typer, tuple(reversed(result)))


def fits(source: Shape, target: Sequence[int]) -> bool:
    """Whether `source` may broadcast to `target`. As in an assignment, it may have more axes, of length 1."""
    pairs = zip_longest(reversed(source), reversed(target), fillvalue=1)
    return all(not isinstance(extent, int | Long) or extent in (1, wanted) for extent, wanted in pairs)


def reader(code: Emitter, value: TypedValue, shape: Sequence[int]) -> Reader:
    """Reads an array as if broadcast to `shape`. Anything else is the same at every index."""
    if not isinstance(array := value.type, Array):
        return lambda index: value
    check_windows(code, value)
    builder, strides = code.builder, list(value.strides)
    wanted = [*[1] * array.ndim, *shape][len(shape) :]
    known = [e.length if isinstance(e, Window) else e for e in array.shape]
    for axis in (axis for axis, extent in enumerate(known) if not isinstance(extent, int)):
        differs = builder.icmp_signed("!=", value.shape[axis], I64(wanted[axis]))
        is_wrong = builder.and_(differs, builder.icmp_signed("!=", value.shape[axis], I64(1)))
        code.raise_if(is_wrong, ValueError, f"could not broadcast an array to the shape {tuple(shape)}")
        strides[axis] = builder.select(differs, I64(0), strides[axis])
    stretched = make(array, value.ll, value.shape, strides)

    def read(index: elements.Index) -> TypedValue:
        places = [*[I64(0)] * array.ndim, *index][len(index) :]
        return elements.load(
            code, stretched, [I64(0) if e == 1 else p for e, p in zip(known, places, strict=True)]
        )

    return read
