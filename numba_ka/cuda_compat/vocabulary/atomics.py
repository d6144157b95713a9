"""`cuda.atomic`. What `ka.atomic` lacks is a loop of compare-and-swap."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types as nb

from numba_ka.cuda_compat.vocabulary.names import declares
from numba_ka.element_types import kind_of
from numba_ka.language import atomic
from numba_ka.lowering.emit.values import TypedValue
from numba_ka.typing.operations import Operation
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import Array, Known, Refusal, Type, is_integer, is_real


def _at(typer: Typer, function: Any, array: Type, index: Type, *values: Type) -> Operation:
    """A lone index is cast to an integer, even from a float."""
    place = nb.int64 if is_real(index) and not is_integer(index) else index
    operation = typer.resolve(function, (array, place, *values))
    return operation.taking(lambda code, target, at, *items: [target, code.convert(at, place), *items])


def _declare_direct(name: str) -> None:
    @declares(f"atomic.{name}")
    def direct(typer: Typer, ary: Type, idx: Type, val: Type) -> Operation:
        return _at(typer, getattr(atomic, name), ary, idx, val)


for _name in ("add", "sub", "min", "max", "and_", "or_", "xor", "exch"):
    _declare_direct(_name)


@declares("atomic.cas")
def _swap(typer: Typer, ary: Type, idx: Type, old: Type, val: Type) -> Operation:
    return _at(typer, atomic.cas, ary, idx, old, val)


@declares("atomic.compare_and_swap")
def _swap_first(typer: Typer, ary: Type, old: Type, val: Type) -> Operation:
    first = Known(0)
    operation = _at(typer, atomic.cas, ary, first, old, val)
    return operation.taking(lambda code, array, *values: [array, TypedValue(first), *values])


def _update(array: Any, index: Any, value: Any, combine: Any) -> Any:
    bits = np.int64 if array.itemsize == 8 else np.int32  # a float16 is read as a float32
    operand = array.dtype.type(value)
    old = atomic.load(array, index)
    while True:
        seen = atomic.cas(array, index, old, combine(old, operand))
        if seen.view(bits) == old.view(bits):
            return old
        old = seen


def _increment(old: Any, limit: Any) -> Any:
    return np.where(old >= limit, 0, old + 1)


def _decrement(old: Any, limit: Any) -> Any:
    return np.where((old == 0) | (old > limit), limit, old - 1)


def _greater_number(old: Any, new: Any) -> Any:
    return np.where((new == new) & np.logical_not(old >= new), new, old)


def _lesser_number(old: Any, new: Any) -> Any:
    return np.where((new == new) & np.logical_not(old <= new), new, old)


def _declare_looping(name: str, combine: Any, kind: str, otherwise: Any = None) -> None:
    """Arrays of `kind` take the loop, and others the function `otherwise`."""

    @declares(f"atomic.{name}", on=[Array])
    def looping(typer: Typer, ary: Array, idx: Type, val: Type) -> Operation:
        if kind_of(ary.dtype) == kind and (kind == "f" or ary.dtype.itemsize >= 4):
            loop = _at(typer, _update, ary, idx, val, Known(combine))
            return loop.taking(lambda code, *values: [*values, TypedValue(Known(combine))])
        if otherwise is None:
            raise Refusal(f"cuda.atomic.{name}() needs uint32 or uint64 elements, not a {ary}.")
        return _at(typer, otherwise, ary, idx, val)


_declare_looping("inc", _increment, "u")
_declare_looping("dec", _decrement, "u")
_declare_looping("nanmax", _greater_number, "f", atomic.max)
_declare_looping("nanmin", _lesser_number, "f", atomic.min)
