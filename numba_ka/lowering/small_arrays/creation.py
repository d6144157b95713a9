"""The functions that make an array: from values, from a shape, or from another array."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numba import types as nb

from numba_ka import element_types
from numba_ka.lowering.builtins.counted_loops import tabulate
from numba_ka.lowering.emit import access, elements
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import I64, POINTER, TypedValue
from numba_ka.lowering.small_arrays import shapes
from numba_ka.lowering.small_arrays.shapes import is_array_like
from numba_ka.structures import is_stand_in
from numba_ka.typing.constants import as_dtype
from numba_ka.typing.extents import shape_text
from numba_ka.typing.operations import MethodName, Operation, implements, rule
from numba_ka.typing.steps import Syntax
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import (
    NONE,
    WEAK_FLOAT,
    Array,
    Composite,
    Generator,
    Known,
    List,
    Range,
    Refusal,
    Tuple,
    Type,
    constant_of,
    describe,
    element_number,
    expect,
    is_constant,
    is_integer,
    is_number,
    is_real,
)

Element = Type | np.dtype[Any]


@rule(Syntax.LIST)
def _list(typer: Typer, *members: Type) -> Operation:
    return Operation(List(members), lambda code, *values: values)


@rule(Syntax.EXTEND, on=[List, Tuple])
def _extend(typer: Typer, items: List, more: Tuple) -> Operation:
    return Operation(List(items.members + more.members), lambda code, *values: values)


def _declare_as_tuple(function: Any, *guards: Any) -> None:
    @rule(function, on=[List, *guards])
    def read(typer: Typer, items: List, /, *others: Type, **keywords: Type) -> Operation:
        same = Tuple(items.members)
        operation = typer.resolve(function, (same, *others, *keywords.values()), tuple(keywords))
        return operation.taking(lambda code, value, *rest: [TypedValue(same, value.parts), *rest])


for _function in (
    Syntax.ITERATE,
    Syntax.UNPACK,
    operator.contains,
    len,
    bool,
    sum,
    min,
    max,
    any,
    all,
    math.prod,
):
    _declare_as_tuple(_function)
_declare_as_tuple(operator.getitem, is_integer)


@rule(getattr, on=[List], first=True)
def _change_list(typer: Typer, items: List, name: Type, /) -> Operation:
    raise Refusal(
        "a list that changes needs heap allocation, which a kernel cannot do. "
        "Use a comprehension, or assign to the elements of an array."
    )


def element_of(array: Array) -> Element:
    return element_number(array) if array.weak else array.dtype


def _chosen(dtype: Type, default: Element) -> Element:
    return default if dtype == NONE else as_dtype(dtype)


def _nested_shape(typer: Typer, values: Type) -> tuple[int, ...]:
    if isinstance(values, Array):
        return shapes.constant_shape(typer, values.shape)
    if is_number(values):
        return ()
    if not isinstance(values, Tuple | List) or is_stand_in(values.tag):
        remedy = " Put tuple() around it." if isinstance(values, Generator) else ""
        raise Refusal(
            f"an array is made of numbers, arrays, tuples and lists, not {describe(values)}.{remedy}"
        )
    inner = list(dict.fromkeys(_nested_shape(typer, member) for member in values.members))
    if len(inner) > 1:
        raise Refusal(
            f"the rows of an array must have one shape, not {' and '.join(map(shape_text, inner))}."
        )
    return len(values.members), *(inner[0] if inner else ())


def _leaves(values: Any, index: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Any]]:
    """The numbers and arrays in a type or a value, each with its place."""
    if not isinstance(getattr(values, "type", values), Composite):
        yield index, values
        return
    for place, member in enumerate(values.members):
        yield from _leaves(member, (*index, place))


def common_element(typer: Typer, parts: list[Type]) -> Element:
    """That of an array that holds these numbers and the elements of these arrays."""
    arrays = [part for part in parts if isinstance(part, Array)]
    if len(arrays) == len(parts) and len({(array.dtype, array.weak) for array in arrays}) < 2:
        return element_of(arrays[0]) if arrays else WEAK_FLOAT
    numbers = [element_number(part) if isinstance(part, Array) else part for part in parts]
    return typer.rules.merge(numbers)


@rule(np.array)
def _array(typer: Typer, object: Type, dtype: Type = NONE) -> Operation:
    if isinstance(object, Range):
        numbers = typer.resolve(np.arange, (*object.members, dtype))
        return numbers.taking(lambda code, value, *_: [*value.members, TypedValue(dtype)])
    shape, parts = _nested_shape(typer, object), [leaf for _, leaf in _leaves(object)]
    result = elements.fresh_type(typer, _chosen(dtype, common_element(typer, parts)), shape)
    for part in parts:
        access.check_storable(result, access.element_type(part) if isinstance(part, Array) else part)

    def emit(code: Emitter, values: TypedValue, *_: TypedValue) -> TypedValue:
        array = elements.allocate(code, result)
        for index, leaf in _leaves(values):
            _fill(code, array, list(map(I64, index)), leaf)
        return array

    return Operation(result, emit)


def _fill(code: Emitter, array: TypedValue, start: elements.Index, part: TypedValue) -> None:
    shape = elements.lengths(array.type)[len(start) :]
    read = shapes.reader(code, part, shape)
    elements.for_each(code, shape, lambda index: elements.store(code, array, [*start, *index], read(index)))


@rule(np.asarray)
def _as_array(typer: Typer, a: Type, dtype: Type = NONE) -> Operation:
    if isinstance(a, Array) and (dtype == NONE or as_dtype(dtype) == a.dtype):
        same = a if dtype == NONE else replace(a, weak=False)
        return Operation(same, lambda code, value, *_: value.parts)
    return _array(typer, a, dtype)


@rule(MethodName("copy"), np.copy, on=[Array | Tuple | List])
def _copy(typer: Typer, a: Type) -> Operation:
    return _array(typer, a)


@rule(MethodName("astype"), np.astype, on=[Array])
def _as_type(typer: Typer, array: Array, dtype: Type) -> Operation:
    return _array(typer, array, Known(as_dtype(dtype)))


@implements(MethodName("flatten"), on=[Array])
def _flatten(array: Any) -> Any:
    return array.copy().ravel()


def cast(typer: Typer, function: Any, arguments: tuple[Type, ...]) -> Operation | None:
    """`np.float32(array)` and the like."""
    is_cast = element_types.is_scalar_class(function) and issubclass(function, np.generic)
    if is_cast and len(arguments) == 1 and is_array_like(arguments[0]):
        return _as_array(typer, arguments[0], Known(function))
    return None


def given_shape(typer: Typer, shape: Type) -> tuple[int, ...]:
    lengths = shape.members if isinstance(shape, Tuple | List) else (shape,)
    if not all(map(is_integer, lengths)):
        raise Refusal(f"a shape is an integer or a tuple of them, not {describe(shape)}.")
    known = tuple(int(length.value) if isinstance(length, Known) else None for length in lengths)
    if any(length and length < 0 for length in known):
        raise Refusal(f"the shape {shape_text(known)} has a negative extent. Use extents from 0 up.")
    return shapes.constant_shape(typer, known)


def _filled(typer: Typer, element: Element, shape: tuple[int, ...], value: int | None) -> Operation:
    result = elements.fresh_type(typer, element, shape)
    if value is not None and result.dtype.names:
        raise Refusal("records cannot be filled with a number. Use np.empty(), and assign their fields.")

    def emit(code: Emitter, *_: TypedValue) -> TypedValue:
        if value is None:
            return elements.allocate(code, result, unwritten=True)
        return elements.tabulate(code, result, lambda index: code.constant(value))

    return Operation(result, emit)


def _declare_filled(function: Any, like: Any, value: int | None) -> None:
    @rule(function)
    def from_shape(typer: Typer, shape: Type, dtype: Type = NONE) -> Operation:
        return _filled(typer, _chosen(dtype, WEAK_FLOAT), given_shape(typer, shape), value)

    @rule(like)
    def from_model(typer: Typer, a: Type, dtype: Type = NONE, *, shape: Type = NONE) -> Operation:
        model = a if isinstance(a, Array) else expect(typer.result(np.array, a), Array)
        if shape != NONE:
            return _filled(typer, _chosen(dtype, element_of(model)), given_shape(typer, shape), value)
        filled = _filled(
            typer, _chosen(dtype, element_of(model)), shapes.constant_shape(typer, model.shape), value
        )

        def emit(code: Emitter, given: TypedValue, *_: TypedValue) -> TypedValue:
            if isinstance(a, Array):
                shapes.check_windows(code, given)
            return code.run(filled, ())

        return Operation(filled.result, emit)


_declare_filled(np.empty, np.empty_like, None)
_declare_filled(np.zeros, np.zeros_like, 0)
_declare_filled(np.ones, np.ones_like, 1)


@implements(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return _full_like(np.array(fill_value), fill_value, dtype, shape=shape)


@implements(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    result = np.zeros_like(a, dtype, shape=shape)
    result[...] = fill_value
    return result


@implements(np.eye)
def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Any:
    ones = tabulate(np.empty((N, N if M is None else M), np.bool_).shape, lambda i, j: float(j - i == k))
    return ones if dtype is None else ones.astype(dtype)


@implements(np.identity)
def _identity(n: Any, dtype: Any = None) -> Any:
    return np.eye(n, dtype=dtype)


@rule(np.arange)
def _arange(typer: Typer, start: Type, stop: Type = NONE, step: Type = NONE, dtype: Type = NONE) -> Operation:
    bounds = [bound for bound in (start, stop, step) if bound != NONE]
    if not all(map(is_real, bounds)):
        raise Refusal(f"np.arange() takes real numbers, not ({', '.join(map(describe, bounds))}).")
    if not all(map(is_constant, bounds)):
        raise shapes.unknown_shape(typer, "(?,)")
    first, last = (0, constant_of(start)) if stop == NONE else (constant_of(start), constant_of(stop))
    stride = 1 if step == NONE else constant_of(step)
    count = (float(last) - float(first)) / float(stride) if stride else math.nan
    if not math.isfinite(count):
        raise Refusal("np.arange() needs finite bounds, and a step that is not zero.")
    element = _chosen(dtype, typer.rules.inexact(*bounds) if not all(map(is_integer, bounds)) else nb.int64)
    kind = elements.fresh_type(typer, element, (max(math.ceil(count), 0),)).dtype
    values = np.arange(first, last, stride, dtype=kind)
    result = elements.fresh_type(typer, element, values.shape)
    return Operation(result, lambda code, *_: elements.copy(code, result, code.constant(values)))


@implements(np.linspace)
def _linspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    is_scalar = np.asarray(start).ndim + np.asarray(stop).ndim == 0
    shapes.require(is_scalar, "in a kernel, np.linspace() goes from a number to a number.")
    step = (stop - start) / max(num - bool(endpoint), 1)
    is_closed = bool(endpoint) and num > 1
    shape = np.empty(num, np.bool_).shape
    return tabulate(shape, lambda k: stop if is_closed and k == num - 1 else start + k * step)


@rule(Syntax.CONVERT)
def _convert(typer: Typer, source: Array, merged: Array) -> Operation:
    result = elements.fresh_type(typer, element_of(merged), elements.lengths(merged))

    def emit(code: Emitter, value: TypedValue, _: TypedValue) -> Any:
        copy = elements.copy(code, result, value)
        return code.primitive("converted", POINTER, copy.ll, value.ll), copy.parts[1:]

    return Operation(result, emit)
