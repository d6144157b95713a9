"""The number rules: the type in which operands are computed, and the type into which values merge."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum
from typing import Any, TypeVar

import numpy as np
from numba import types as nb

from numba_ka import element_types
from numba_ka.numba_bridge.target import call_signature
from numba_ka.numba_bridge.types import unify
from numba_ka.typing import extents
from numba_ka.typing.types import (
    FRESH,
    NONE,
    WEAK_COMPLEX,
    WEAK_FLOAT,
    Array,
    Composite,
    Conflict,
    IntegerChoice,
    Known,
    Number,
    Optional,
    Record,
    Reference,
    StringChoice,
    Type,
    as_number,
    dtype_of,
    element_number,
    expect,
    is_complex,
    is_integral,
    is_number,
    number_type,
)

R = TypeVar("R", bound=Reference)

_COMPLEX_OF = {nb.float32: nb.complex64, nb.float64: nb.complex128, WEAK_FLOAT: WEAK_COMPLEX}
_STRONG: dict[Number, Number] = {WEAK_FLOAT: nb.float64, WEAK_COMPLEX: nb.complex128}


def complex_type(part: nb.Float) -> nb.Complex:
    return _COMPLEX_OF[part]


def _constant_span(type_: Type) -> tuple[int, int] | None:
    """The least and greatest value of a Python integer constant, or of a choice among some."""
    if isinstance(type_, IntegerChoice):
        return type_.low, type_.high
    if isinstance(type_, Known) and isinstance(type_.value, int):
        return int(type_.value), int(type_.value)
    return None


def _shared_integer_type(types: Sequence[Type]) -> nb.Integer | None:
    """The one integer type among `types`, if all the others are constants that fit it."""
    spans = [span for type_ in types if (span := _constant_span(type_))]
    typed = {number_type(type_) for type_ in types if not _constant_span(type_)}
    if len(typed) != 1 or not isinstance(only := typed.pop(), nb.Integer):
        return None
    return only if all(only.minval <= low and high <= only.maxval for low, high in spans) else None


class NumberRules:
    """float32 stays float32, and so do 32-bit integers; all other integer arithmetic is 64-bit."""

    def promote(self, *types: Type) -> nb.Number:
        """The type in which arithmetic on `types` is done."""
        numbers = [as_number(type_) for type_ in types]
        if not all(map(is_integral, numbers)):
            return self.inexact(*numbers)
        if not any(isinstance(type_, IntegerChoice) for type_ in types):
            shared = _shared_integer_type(types)
            if shared is not None and shared.bitwidth == 32:
                return shared
        return nb.uint64 if nb.uint64 in numbers else nb.int64

    def inexact(self, *types: Type) -> nb.Number:
        """The float or complex type in which a quotient or a function of `types` is computed."""
        parts = [getattr(number, "underlying_float", number) for number in map(number_type, types)]
        part = next((strong for strong in (nb.float64, nb.float32) if strong in parts), WEAK_FLOAT)
        return complex_type(part) if any(map(is_complex, types)) else part

    def shifted(self, value: Type, count: Type) -> nb.Integer:
        return expect(self.promote(value, count), nb.Integer)

    def merge_numbers(self, types: Sequence[Type]) -> Type:
        numbers = {number_type(type_) for type_ in types}
        if numbers == {nb.boolean}:
            return nb.boolean
        spans = [span for type_ in types if (span := _constant_span(type_))]
        if len(spans) == len(types):
            return IntegerChoice(min(low for low, _ in spans), max(high for _, high in spans))
        return _shared_integer_type(types) or self.promote(*types)

    def merge(self, types: Sequence[Type]) -> Type:
        """The type of a value that may come from any of `types`, in whatever order; or a `Conflict`."""
        distinct = list(dict.fromkeys(types))
        if len(distinct) == 1:
            return distinct[0]
        conflict = next((type_ for type_ in distinct if isinstance(type_, Conflict)), None)
        return conflict or self._merge_distinct(distinct) or Conflict(tuple(distinct))

    def _merge_distinct(self, types: list[Type]) -> Type | None:
        first = types[0]
        if all(map(is_number, types)):
            return self.merge_numbers(types)
        if any(type_ == NONE or isinstance(type_, Optional) for type_ in types):
            present = [t.members[1] if isinstance(t, Optional) else t for t in types if t != NONE]
            value = self.merge(present)
            return None if isinstance(value, Conflict) else Optional((nb.boolean, value))
        if all(map(_strings, types)):
            return StringChoice(tuple(sorted({name for type_ in types for name in _strings(type_)}, key=str)))
        if any(type(type_) is not type(first) for type_ in types):
            return None
        if isinstance(first, Array):
            return self._merge_arrays([expect(type_, Array) for type_ in types])
        if isinstance(first, Record):
            return _merge_references([expect(type_, Record) for type_ in types])
        composites = [t for t in types if isinstance(t, Composite)]
        if isinstance(first, Composite) and len({(t.tag, len(t.members)) for t in composites}) == 1:
            members = [self.merge(column) for column in zip(*(t.members for t in composites), strict=True)]
            return None if any(isinstance(m, Conflict) for m in members) else first.with_members(members)
        return None

    def _merge_arrays(self, arrays: list[Array]) -> Array | None:
        """Small arrays of different dtypes merge as their elements would, by way of a copy."""
        if len({array.ndim for array in arrays}) > 1:
            return None
        shape = tuple(map(extents.merged, zip(*(array.shape for array in arrays), strict=True)))
        if len({array.dtype for array in arrays}) > 1:
            is_small = any(FRESH in a.origins for a in arrays) and extents.constants(shape) is not None
            if not is_small or any(array.dtype.names for array in arrays):
                return None
            number = as_number(self.merge_numbers(list(map(element_number, arrays))))
            arrays = [a if a.dtype == dtype_of(number) else _converted(a, number) for a in arrays]
        merged = _merge_references(arrays)
        assert merged is not None
        layout = merged.layout if all(array.layout == merged.layout for array in arrays) else "A"
        return replace(merged, layout=layout, shape=shape, weak=all(array.weak for array in arrays))


def _converted(array: Array, number: Number) -> Array:
    dtype, origins = dtype_of(number), array.origins | {FRESH}
    return replace(
        array, dtype=dtype, alignment=dtype.itemsize, origins=origins, layout="C", weak=number in _STRONG
    )


def _strings(type_: Type) -> tuple[Any, ...]:
    if isinstance(type_, Known) and isinstance(type_.value, str | Enum) and not is_number(type_):
        return (type_.value,)
    return type_.options if isinstance(type_, StringChoice) else ()


def _merge_references(types: list[R]) -> R | None:
    if len({type_.dtype for type_ in types}) > 1:
        return None
    return replace(
        types[0],
        alignment=min(type_.alignment for type_ in types),
        origins=frozenset().union(*(type_.origins for type_ in types)),
        read_only=max(type_.read_only for type_ in types),
    )


def strong_type(type_: Type) -> Number:
    """A number's type as Numba itself sees it."""
    number = as_number(type_)
    return _STRONG.get(number, number)


class NumbaRules(NumberRules):
    """The rules of `@njit` and `@cuda.jit`: a Python float is a float64. They need `load_registries`."""

    def _result(self, function: Any, types: Sequence[Type]) -> Any:
        return call_signature(function, tuple(map(strong_type, types)), {}).return_type

    def promote(self, *types: Type) -> nb.Number:
        result = types[0]
        for type_ in types[1:] or types:
            result = self._result(operator.add, (result, type_))
        return expect(result, nb.Number)

    def inexact(self, *types: Type) -> nb.Number:
        promoted = self.promote(*types)
        return nb.float64 if is_integral(promoted) else promoted

    def shifted(self, value: Type, count: Type) -> nb.Integer:
        return self._result(operator.lshift, (value, count))

    def merge_numbers(self, types: Sequence[Type]) -> Type:
        return unify(*map(strong_type, types))


def cast_constant(value: Any, number: Number) -> Any:
    """`value` as the Python number that a cast to the type `number` gives at run time."""
    if isinstance(value, np.generic) and element_types.is_storage(value.dtype):
        value = value.item()
    if isinstance(number, nb.Boolean):
        return bool(value)
    if not isinstance(number, nb.Integer):
        with np.errstate(all="ignore"):
            return np.asarray(value).astype(dtype_of(number)).item()
    if isinstance(value, float | np.floating) and not number.minval <= int(value) <= number.maxval:
        raise OverflowError(f"{value} does not fit {number}")
    return (int(value) - number.minval) % 2**number.bitwidth + number.minval


def typed_constant(value: Any, number: Number, *, adapts: bool) -> Known:
    """The constant `value` of type `number`. An int64 that `adapts` is a Python integer."""
    value = cast_constant(value, number)
    is_python = number in (nb.boolean, WEAK_FLOAT, WEAK_COMPLEX) or (adapts and number == nb.int64)
    return Known(value if is_python else dtype_of(number).type(value))
