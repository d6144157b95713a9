"""Indexing with a small array of integers, and assignment through a mask."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from numba_ka.lowering.builtins.counted_loops import accumulate
from numba_ka.lowering.builtins.indexing import index_entries
from numba_ka.lowering.emit import access, elements
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import TypedValue, make
from numba_ka.lowering.small_arrays import shapes
from numba_ka.lowering.small_arrays.creation import element_of
from numba_ka.lowering.small_arrays.shapes import fixed, require
from numba_ka.typing.operations import Operation, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import (
    NONE,
    Array,
    List,
    Refusal,
    Slice,
    Tuple,
    Type,
    expect,
    is_integer,
    is_number,
)

_WHOLE = Slice((NONE, NONE, NONE))
Locator = Callable[[elements.Index], elements.Index]


def _has_array(index: Type) -> bool:
    return any(isinstance(entry, Array | List) for entry in index_entries(index))


class _Gather:
    """`array[index]` is `view` with one axis in another order."""

    def __init__(self, typer: Typer, array: Array, index: Type) -> None:
        entries = index_entries(index)
        places = [n for n, entry in enumerate(entries) if isinstance(entry, Array | List)]
        advanced = [n for n, entry in enumerate(entries) if n in places or is_integer(entry)]
        are_plain = all(n in advanced or isinstance(entry, Slice) for n, entry in enumerate(entries))
        if len(places) > 1 or not are_plain or advanced[-1] - advanced[0] >= len(advanced):
            raise Refusal(
                "in a kernel, an index may hold one array, with integers beside it and slices around those. "
                "Index in two steps, or in a loop."
            )
        self._place, self.axis = places[0], advanced[0]
        self._order = typer.resolve(np.array, [entries[self._place]])  # a copy, which no store changes
        order = expect(self._order.result, Array)
        if order.dtype.kind not in "iu":
            remedy = " Use np.where(mask, a, b), or a loop." if order.dtype.kind == "b" else ""
            raise Refusal(f"an array that is an index must hold integers, not {order.dtype}.{remedy}")
        entries[self._place] = _WHOLE
        self._view = typer.resolve(operator.getitem, (array, Tuple(tuple(entries))))
        self.view = expect(self._view.result, Array)
        known = (*self.view.shape[: self.axis], *order.shape, *self.view.shape[self.axis + 1 :])
        self.shape = shapes.constant_shape(typer, known)

    def locate(self, code: Emitter, array: TypedValue, index: TypedValue) -> tuple[TypedValue, Locator]:
        """The view, and for each index of the result the one in the view."""
        entries = index_entries(index)
        order = code.run(self._order, [entries[self._place]])
        entries[self._place] = TypedValue(_WHOLE)
        view = code.run(self._view, [array, make(Tuple(tuple(e.type for e in entries)), entries)])
        others = tuple(None if axis == self.axis else extent for axis, extent in enumerate(self.view.shape))
        shapes.check_windows(code, TypedValue(replace(self.view, shape=others), view.parts))
        start, stop = self.axis, self.axis + len(order.shape)

        def locator(at: elements.Index) -> elements.Index:
            place = access.position(code, elements.load(code, order, at[start:stop]), view.shape, start)
            return [*at[:start], place, *at[stop:]]

        return view, locator


@rule(operator.getitem, on=[Array, _has_array], first=True)
def _gather(typer: Typer, array: Array, index: Type) -> Operation:
    gather = _Gather(typer, array, index)
    result = elements.fresh_type(typer, element_of(array), gather.shape)

    def emit(code: Emitter, source: TypedValue, chosen: TypedValue) -> TypedValue:
        view, locator = gather.locate(code, source, chosen)
        if not gather.shape:
            return elements.load(code, view, locator([]))
        return elements.tabulate(code, result, lambda at: elements.load(code, view, locator(at)))

    return Operation(result if gather.shape else access.element_type(array), emit)


def _assign_where(array: Any, mask: Any, value: Any) -> None:
    chosen = fixed(mask).copy()
    require(array.shape == chosen.shape, f"a mask of shape {chosen.shape} does not fit its array.")

    def assign(_: None, place: int) -> None:
        if chosen.flat[place]:
            array.flat[place] = value

    accumulate(chosen.size, None, assign)


@rule(operator.setitem, on=[Array, _has_array], first=True)
def _scatter(typer: Typer, array: Array, index: Type, value: Type) -> Any:
    access.check_writable(array)
    if isinstance(index, Array) and index.dtype.kind == "b" and is_number(value):
        return _assign_where
    gather = _Gather(typer, array, index)
    # A copy, since the stores may change the array that it comes from.
    values = typer.resolve(np.array, [value])
    source = expect(values.result, Array)
    access.check_storable(array, access.element_type(source))
    if not shapes.fits(source.shape, gather.shape):
        raise shapes.mismatch([source.shape, gather.shape])

    def emit(code: Emitter, target: TypedValue, chosen: TypedValue, given: TypedValue) -> None:
        view, locator = gather.locate(code, target, chosen)
        read = shapes.reader(code, code.run(values, [given]), gather.shape)
        elements.for_each(code, gather.shape, lambda at: elements.store(code, view, locator(at), read(at)))

    return Operation(NONE, emit)
