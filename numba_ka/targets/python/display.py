"""A kernel's values as the Python objects that a debugger shows, and back again for numbers."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numba import types as nb

from numba_ka import element_types
from numba_ka.ir.model import wrap
from numba_ka.lowering.emit.values import part_types, scalar_type
from numba_ka.typing.numbers import cast_constant
from numba_ka.typing.types import (
    WEAK_COMPLEX,
    WEAK_FLOAT,
    Array,
    Known,
    Number,
    Optional,
    Range,
    Record,
    Slice,
    StringChoice,
    Text,
    Tuple,
    Type,
    as_number,
    describe,
    dtype_of,
    number_type,
)

# Python's own numbers stand for the types that they have as arguments. The others are NumPy's.
_PYTHON_CLASSES = {nb.boolean: bool, nb.int64: int, WEAK_FLOAT: float, WEAK_COMPLEX: complex}


class Opaque:
    """A value that has no Python counterpart."""

    def __init__(self, type_: Type) -> None:
        self.type = type_

    def __repr__(self) -> str:
        return f"<{describe(self.type)}>"


def number_class(number: Number) -> Any:
    return _PYTHON_CLASSES.get(number) or dtype_of(number).type


def present(type_: Type, memory: object, *parts: Any) -> Any:
    """The value that has these parts. An array is a view, and keeps `memory` alive."""
    return _take(type_, memory, iter(parts))


def _take(type_: Type, memory: object, parts: Iterator[Any]) -> Any:
    if isinstance(type_, Known):
        return type_.value
    if isinstance(type_, Tuple | Range | Slice | Optional | Text):
        return _assemble(type_, [_take(member, memory, parts) for member in type_.members])
    own = list(itertools.islice(parts, len(part_types(type_))))
    if isinstance(type_, Array | Record):
        return _view(type_, memory, *own)
    if isinstance(type_, StringChoice):
        return type_.options[own[0]]
    number = number_type(type_)
    if number is None:
        return Opaque(type_)
    return number_class(number)(complex(*own) if len(own) == 2 else cast_constant(own[0], number))


def _assemble(type_: Type, members: Sequence[Any]) -> Any:
    if isinstance(type_, Tuple):
        return type_.tag._make(members) if type_.tag else tuple(members)
    if isinstance(type_, Optional):
        return members[1] if members[0] else None
    if isinstance(type_, Text):
        return "".join(map(format, members, type_.tag))
    if isinstance(type_, Slice):
        return slice(*members)
    return range(*map(int, members)) if members[2] else range(0)


def _view(type_: Array | Record, memory: object, address: int, *layout: int) -> Any:
    if not address:  # this path has not assigned it
        return None
    rank = len(layout) // 2
    interface = {
        "version": 3,
        "data": (address, bool(type_.read_only)),
        "typestr": f"|V{type_.dtype.itemsize}",
        "shape": layout[:rank],
        "strides": layout[rank:],
    }
    array = np.asarray(SimpleNamespace(__array_interface__=interface, memory=memory)).view(type_.dtype)
    return array[()] if isinstance(type_, Record) else array


def absorb(variable: str, type_: Type, value: Any) -> Any:
    """What the user has assigned to a variable in a debugger, in the type that the variable has."""
    number = as_number(type_)
    if not element_types.is_scalar(value) or np.iscomplexobj(value):
        raise TypeError(f"`{variable}` has the type {number}, so a debugger cannot set it to {value!r}")
    part = cast_constant(value, number)
    return part if isinstance(number, nb.Float) else wrap(part, str(scalar_type(number)))
