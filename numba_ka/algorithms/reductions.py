"""Reductions over any axes. The order of combination depends only on the layout and the kind of device."""

from __future__ import annotations

import builtins
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from numba_ka.algorithms import dtypes
from numba_ka.algorithms.dtypes import Function
from numba_ka.algorithms.elementwise import map_into, typed_function
from numba_ka.algorithms.layouts import Axis, Layout, Shape, axes_of, collapsed, in_memory_order, layouts_of
from numba_ka.algorithms.placement import Choice, DType, Operand, Place, scalar
from numba_ka.algorithms.run_reduction import Step, arranged_lines, choose_sweep
from numba_ka.element_types import is_scalar
from numba_ka.interface.torch_compile import untraced

Axes = int | tuple[int, ...] | None

# Each step, with the number of elements of scratch that it fills; the last one fills the result.
Plan = list[tuple[Step, int]]


def _reduce_last_axis(
    sources: Sequence[Layout], target: Layout, itemsize: int, gpu: bool
) -> Iterator[tuple[Step, int]]:
    """`target` lacks that axis."""
    kept = axes_of([target, *(layout.picked(range(len(target.shape))) for layout in sources)])
    lines = arranged_lines(kept, 1 + len(sources))
    target = layouts_of([*lines, Axis(1, lines[0].strides)])[0]
    axes = [*(Axis(line.extent, line.strides[1:]) for line in lines), axes_of(sources)[-1]]
    sweep = choose_sweep(axes, gpu, first=True)
    while sweep.runs > 1:
        totals = sweep.totals(itemsize)
        yield Step.of(sweep, layouts_of(axes), totals, gpu), math.prod(totals.shape)
        axes = axes_of([totals])
        sweep = choose_sweep(axes, gpu, first=False)
    yield Step.of(sweep, layouts_of(axes), target, gpu), math.prod(target.shape)


@lru_cache(maxsize=256)
def _plan(
    sources: tuple[Layout, ...], axes: Shape, commutes: bool, result: Layout, itemsize: int, gpu: bool
) -> Plan:
    """Reduced axes that do not merge into one take two stages: one of them, then all the rest."""
    every = axes_of(sources)
    kept = [axis for position, axis in enumerate(every) if position not in axes]
    reduced = [every[position] for position in axes]
    reduced = collapsed(in_memory_order(reduced) if commutes else reduced, len(sources))
    if len(reduced) == 1:
        return list(_reduce_last_axis(layouts_of(kept + reduced), result, itemsize, gpu))
    longest = builtins.max(reversed(range(len(reduced))), key=lambda position: reduced[position].extent)
    first = reduced.pop(longest if commutes else -1)
    rest = tuple(axis.extent for axis in reduced)
    totals = Layout.packed((*result.shape, *rest), itemsize)
    merged = Layout.packed((*result.shape, math.prod(rest)), itemsize)
    return [
        *_reduce_last_axis(layouts_of([*kept, *reduced, first]), totals, itemsize, gpu),
        *_reduce_last_axis([merged], result, itemsize, gpu),
    ]


@lru_cache(maxsize=256)
def _split_axes(shape: Shape, axis: Any) -> tuple[Shape, Shape]:
    """The reduced axes in order, and the shape of the others."""
    if not shape and axis in (0, -1):  # NumPy allows these for a 0-d array
        return (), ()
    axes = range(len(shape)) if axis is None else normalize_axis_tuple(axis, len(shape))
    return tuple(sorted(axes)), tuple(extent for position, extent in enumerate(shape) if position not in axes)


def _check_axis(place: Place, axis: object) -> None:
    entries = axis if isinstance(axis, tuple) else (axis,)
    if not builtins.all(isinstance(entry, int | np.integer) and type(entry) is not bool for entry in entries):
        raise TypeError(f"{place.name} takes None, an integer or a tuple of integers as `axis`, not {axis!r}")


def reduce_operands(
    place: Place, f: Function | None, op: dtypes.Operator, operands: Sequence[Operand], init: Any, axis: Axes
) -> Operand:
    if axis is not None:
        _check_axis(place, axis)
    sources: tuple[Layout, ...]
    shape, sources = operands[0].shape, (operands[0].layout,)
    if len(operands) > 1:
        shape = np.broadcast_shapes(*(operand.shape for operand in operands))
        sources = tuple(operand.layout.broadcast(shape) for operand in operands)
    axes, kept = _split_axes(shape, axis)
    if init is None and builtins.any(shape[position] == 0 for position in axes):
        raise ValueError(f"{place.name} has no result for a zero-size array or axis; reduce with an `init`")
    working = op.working_dtype
    start = None if init is None else working.type(init)
    result = place.empty(kept, op.dtype)
    if 0 in shape or (op.owes_leading_nan and start != start):
        return map_into(place, result, None, scalar(start)) if result.size else result
    *steps, (final, _) = _plan(sources, axes, op.commutes, result.layout, working.itemsize, place.gpu)
    first_f, first_operands = f, operands
    for step, size in steps:
        totals = place.empty((size,), working)
        step.reduce(place, f, op, operands, totals, start)
        f, operands = None, [totals]
    final.reduce(place, f, op, operands, result, start, last=True)
    if op.owes_leading_nan and init is None:
        others = [position for position in range(len(shape)) if position not in axes]
        leaders = (o.seen_as(s.picked(others)) for o, s in zip(first_operands, sources, strict=True))
        map_into(place, result, _unless_led_by_nan(first_f), result, *leaders)
    return result


def _unless_led_by_nan(f: Function | None) -> Function:
    def choose(total: Any, *leading: Any) -> Any:
        first = leading[0] if f is None else f(*leading)
        return first if first != first else total

    return choose


def _operator(place: Place, op: Function, elements: DType, init: Any) -> dtypes.Operator:
    dtypes.check_callable(place.name, "op", op)
    if not is_scalar(init) and init is not None:
        raise TypeError(f"{place.name} takes a number or None as `init`, not a {type(init).__name__}")
    return dtypes.make_operator(op, elements, init)


@untraced
def mapreduce(
    f: Function, op: Function, x: Any, init: Any, axis: Axes = None, *, backend: Choice = None
) -> Any:
    """`reduce(op, map(f, x), init, axis)`, without the array in between.

    `x` may be a tuple of arrays and scalars, which broadcast and give `f` one argument each.
    """
    place = Place("mapreduce", x if isinstance(x, tuple) else (x,), backend)
    dtypes.check_callable(place.name, "f", f)
    if not place.given:
        raise TypeError(f"{place.name} needs at least one array in `x`")
    f, elements = typed_function(f, place.given)
    combine = _operator(place, op, elements, init)
    return place.result(reduce_operands(place, f, combine, place.operands(), init, axis))


def _reduce(name: str, op: Function, x: Any, init: Any, axis: Axes, backend: Choice) -> Any:
    place = Place(name, (x,), backend)
    operands = place.arrays()
    combine = _operator(place, op, operands[0].dtype, init)
    return place.result(reduce_operands(place, None, combine, operands, init, axis))


@untraced
def reduce(op: Function, x: Any, init: Any, axis: Axes = None, *, backend: Choice = None) -> Any:
    """`init` and then the elements of `x`, in C order, combined by `op`.

    `op` must be associative, but need not commute. `init` is used once for each result, and may be None.
    """
    return _reduce("reduce", op, x, init, axis, backend)


@untraced
def sum(x: Any, axis: Axes = None, *, backend: Choice = None) -> Any:
    """As `numpy.sum`."""
    return _reduce("sum", np.add, x, 0, axis, backend)


@untraced
def min(x: Any, axis: Axes = None, *, backend: Choice = None) -> Any:
    """As `numpy.min`: NaN wins."""
    return _reduce("min", np.minimum, x, None, axis, backend)


@untraced
def max(x: Any, axis: Axes = None, *, backend: Choice = None) -> Any:
    """As `numpy.max`: NaN wins."""
    return _reduce("max", np.maximum, x, None, axis, backend)


@untraced
def any(x: Any, axis: Axes = None, *, backend: Choice = None) -> Any:
    """As `numpy.any`."""
    return _reduce("any", np.logical_or, x, False, axis, backend)


@untraced
def all(x: Any, axis: Axes = None, *, backend: Choice = None) -> Any:
    """As `numpy.all`."""
    return _reduce("all", np.logical_and, x, True, axis, backend)
