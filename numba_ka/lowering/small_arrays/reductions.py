"""Reductions along constant axes, each of which applies the reduction of a whole view."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from numba_ka.language._stub import intrinsic
from numba_ka.lowering.builtins.counted_loops import tabulate
from numba_ka.lowering.emit.values import TypedValue
from numba_ka.lowering.library.partials import root_of_squares
from numba_ka.lowering.small_arrays import shapes
from numba_ka.lowering.small_arrays.shapes import is_array_like
from numba_ka.typing.operations import MethodName, Operation, implements, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import (
    NONE,
    Array,
    Known,
    Refusal,
    Tuple,
    Type,
    describe,
    is_integer,
)

_FALSE = Known(False)


def constant_axes(axis: Type, ndim: int) -> list[int]:
    if axis == NONE:
        return list(range(ndim))
    given = axis.members if isinstance(axis, Tuple) else (axis,)
    numbers = [int(n.value) for n in given if isinstance(n, Known) and is_integer(n)]
    if len(numbers) < len(given):
        raise Refusal(f"an axis must be an integer that is known at compile time, not {describe(axis)}.")
    if not all(-ndim <= n < ndim for n in numbers) or len({n % ndim for n in numbers}) < len(numbers):
        listed = ", ".join(map(str, numbers))
        raise Refusal(f"a {ndim}-d array has no axis {listed}. Name each axis once, from 0 to {ndim - 1}.")
    return [number % ndim for number in numbers]


@intrinsic
def _arranged(array: Any, axis: Any, keepdims: Any) -> Any:
    """A view with the axes to reduce last, the shape of the others, and that of the result."""
    raise NotImplementedError


@rule(_arranged)
def _arrange(typer: Typer, array: Array, axis: Type, keepdims: Type) -> Operation:
    if not isinstance(keepdims, Known):
        raise Refusal("`keepdims` must be known at compile time, since it decides the result's shape.")
    reduced = constant_axes(axis, array.ndim)
    kept = [n for n in range(array.ndim) if n not in reduced]
    known = tuple(1 if n in reduced else extent for n, extent in enumerate(array.shape))
    full = shapes.constant_shape(typer, known)
    outer = Tuple(tuple(Known(full[n]) for n in kept))
    order = Tuple(tuple(map(Known, kept + reduced)))
    view = typer.resolve(np.transpose, (array, order))

    def emit(code: Any, value: TypedValue, *_: TypedValue) -> Any:
        shapes.check_windows(code, TypedValue(replace(array, shape=known), value.parts))
        return code.run(view, [value, TypedValue(order)]).parts

    result = Tuple(tuple(map(Known, full))) if keepdims.value else outer
    return Operation(Tuple((view.result, outer, result)), emit)


def along(reduce: Any, a: Any, axis: Any, keepdims: Any) -> Any:
    view, outer, shape = _arranged(np.asarray(a), axis, keepdims)
    if len(shape) == 0:
        return reduce(view)
    return tabulate(outer, lambda *index: reduce(view[(*index, ...)])).reshape(shape)


def _declare(name: str, *functions: Any) -> None:
    whole = functions[0]

    def reduction(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
        return along(lambda view: whole(view), a, axis, keepdims)

    def spread(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
        def of_view(view: Any) -> Any:
            variance = np.var(view) * (view.size / (view.size - ddof))
            return variance if name == "var" else root_of_squares(variance)

        return along(of_view, a, axis, keepdims)

    keys = (*functions, *[MethodName(name)] * hasattr(np.ndarray, name))
    implements(*keys, on=[is_array_like])(spread if name in ("var", "std") else reduction)


for _name in ("sum", "prod", "mean", "var", "std", "any", "all", "argmin", "argmax", "count_nonzero"):
    _declare(_name, getattr(np, _name))
_declare("min", np.min, np.amin)
_declare("max", np.max, np.amax)
