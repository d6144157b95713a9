"""Small arrays put together from others."""

from __future__ import annotations

from typing import Any

import numpy as np

from numba_ka.lowering.emit import elements
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import I64, TypedValue
from numba_ka.lowering.small_arrays.creation import common_element
from numba_ka.lowering.small_arrays.reductions import constant_axes
from numba_ka.typing.extents import shape_text
from numba_ka.typing.operations import Operation, implements, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import Known, List, Refusal, Tuple, Type, is_integer

_FIRST = Known(0)


def _join(typer: Typer, arrays: Tuple | List, axis: Type, is_new: bool) -> Operation:
    """Along an axis of theirs, or along one that `is_new`."""
    parts = [typer.resolve(np.array, [member]) for member in arrays.members]
    types: list[Type] = [part.result for part in parts]
    given = list(map(elements.lengths, types))
    if not given or not is_integer(axis):
        raise Refusal("joining needs at least one array, and an integer for the axis.")
    (place,) = constant_axes(axis, len(given[0]) + is_new)
    own = [(*shape[:place], 1, *shape[place:]) if is_new else shape for shape in given]
    if len({(len(shape), *shape[:place], *shape[place + 1 :]) for shape in own}) > 1:
        raise Refusal(
            f"the shapes {' and '.join(map(shape_text, given))} cannot be joined along axis {place}."
        )
    shape = (*own[0][:place], sum(shape[place] for shape in own), *own[0][place + 1 :])
    result = elements.fresh_type(typer, common_element(typer, types), shape)

    def emit(code: Emitter, values: TypedValue, *_: TypedValue) -> TypedValue:
        joined, start = elements.allocate(code, result), 0
        for part, value, extents in zip(parts, values.members, own, strict=True):
            _place(code, joined, code.run(part, [value]), extents, place, start)
            start += extents[place]
        return joined

    return Operation(result, emit)


def _place(
    code: Emitter, joined: TypedValue, part: TypedValue, shape: tuple[int, ...], axis: int, start: int
) -> None:
    def body(index: elements.Index) -> None:
        before, after = index[:axis], index[axis + 1 :]
        value = elements.load(code, part, index if len(part.shape) == len(shape) else [*before, *after])
        elements.store(code, joined, [*before, code.builder.add(index[axis], I64(start)), *after], value)

    elements.for_each(code, shape, body)


@rule(np.concatenate, on=[Tuple | List])
def _concatenate(typer: Typer, arrays: Tuple | List, /, axis: Type = _FIRST) -> Operation:
    return _join(typer, arrays, axis, is_new=False)


@rule(np.stack, on=[Tuple | List])
def _stack(typer: Typer, arrays: Tuple | List, axis: Type = _FIRST) -> Operation:
    return _join(typer, arrays, axis, is_new=True)


@implements(np.append)
def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    if axis is None:
        return np.concatenate((np.array(arr).ravel(), np.array(values).ravel()))
    return np.concatenate((arr, values), axis)


def _as_rows(array: Any) -> Any:
    return array.reshape(1, -1) if array.ndim < 2 else array


@implements(np.vstack, on=[Tuple | List])
def _vstack(tup: Any) -> Any:
    return np.concatenate(tuple(_as_rows(np.array(part)) for part in (*tup,)))


@implements(np.column_stack, on=[Tuple | List])
def _column_stack(tup: Any) -> Any:
    return np.concatenate(tuple(_as_rows(np.array(part).T).T for part in (*tup,)), 1)


@implements(np.hstack, on=[Tuple | List])
def _hstack(tup: Any) -> Any:
    if np.array((*tup,)[0]).ndim > 1:
        return np.concatenate(tup, 1)
    return np.concatenate(tuple(np.array(part).ravel() for part in (*tup,)))
