"""Reductions over any axes. The order of combination depends only on the layout and the kind of device."""

from __future__ import annotations

import builtins
import math
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from numba_ka.algorithms import dtypes
from numba_ka.algorithms.dtypes import Function
from numba_ka.algorithms.elementwise import map_into, typed_function
from numba_ka.algorithms.layouts import Axis, Layout, Shape, axes_of, collapsed, in_memory_order, layouts_of
from numba_ka.algorithms.placement import Choice, DType, Operand, Place, empty_beside, form_of, scalar
from numba_ka.algorithms.run_reduction import Reducer, Step, arranged_lines, choose_sweep
from numba_ka.element_types import is_scalar
from numba_ka.interface.base import Backend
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


class _Reduction(NamedTuple):
    """The launches of one reduction, each with the shape and dtype that it fills. It holds no array."""

    backend: Backend
    stages: list[tuple[Reducer, Shape, DType]]

    def run(self, model: Any, operands: Sequence[Any]) -> Any:
        for reducer, shape, dtype in self.stages:
            totals = empty_beside(model, self.backend, shape, dtype)
            reducer(operands, totals)
            operands = (totals,)
        return totals


_MOST_REDUCTIONS = 256
_reductions: dict[Hashable, _Reduction] = {}


def _reduction(
    place: Place, f: Function | None, op: dtypes.Operator, sources: tuple[Layout, ...], start: Any, axis: Axes
) -> _Reduction:
    axes, kept = _split_axes(sources[0].shape, axis)
    working, result = op.working_dtype, Layout.packed(kept, op.dtype.itemsize)
    *steps, (final, _) = _plan(sources, axes, op.commutes, result, working.itemsize, place.gpu)
    stages: list[tuple[Reducer, Shape, DType]] = []
    for step, size in steps:
        stages.append((step.prepared(place, f, op, start), (size,), working))
        f = None
    return _Reduction(place.backend, [*stages, (final.prepared(place, f, op, start, True), kept, op.dtype)])


def _start(op: dtypes.Operator, init: Any) -> Any:
    return None if init is None else op.working_dtype.type(init)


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
    start = _start(op, init)
    if 0 in shape or (op.owes_leading_nan and start != start):
        result = place.empty(kept, op.dtype)
        return map_into(place, result, None, scalar(start)) if result.size else result
    totals = _reduction(place, f, op, sources, start, axis).run(place.model, [o.data for o in operands])
    result = Operand(totals, Layout.packed(kept, op.dtype.itemsize), op.dtype)
    if op.owes_leading_nan and init is None:
        others = [position for position in range(len(shape)) if position not in axes]
        leaders = (o.seen_as(s.picked(others)) for o, s in zip(operands, sources, strict=True))
        map_into(place, result, _unless_led_by_nan(f), result, *leaders)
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


def _reduce_by_ufunc(name: str, op: Function, x: Any, init: Any, axis: Axes, backend: Choice) -> Any:
    """Planning costs more than a small reduction, so an array like an earlier one reuses its launches."""
    form = form_of(x, backend) if axis is None or type(axis) is int else None
    if form is None:
        return _reduce(name, op, x, init, axis, backend)
    if reduction := _reductions.get((name, axis, form)):
        totals = reduction.run(x, (x,))
        return totals[()] if type(x) is np.ndarray and not totals.ndim else totals
    result = _reduce(name, op, x, init, axis, backend)
    if 0 not in x.shape:
        if len(_reductions) >= _MOST_REDUCTIONS:
            _reductions.clear()
        place = Place(name, (x,), backend)
        (operand,) = place.arrays()
        combine = _operator(place, op, operand.dtype, init)
        reduction = _reduction(place, None, combine, (operand.layout,), _start(combine, init), axis)
        _reductions[name, axis, form] = reduction
    return result


@untraced
def reduce(op: Function, x: Any, init: Any, axis: Axes = None, *, backend: Choice = None) -> Any:
    """`init` and then the elements of `x`, in C order, combined by `op`.

    `op` must be associative, but need not commute. `init` is used once for each result, and may be None.
    """
    return _reduce("reduce", op, x, init, axis, backend)


@untraced
def sum(x: Any, axis: Axes = None, *, backend: Choice = None) -> Any:
    """As `numpy.sum`."""
    return _reduce_by_ufunc("sum", np.add, x, 0, axis, backend)


@untraced
def min(x: Any, axis: Axes = None, *, backend: Choice = None) -> Any:
    """As `numpy.min`: NaN wins."""
    return _reduce_by_ufunc("min", np.minimum, x, None, axis, backend)


@untraced
def max(x: Any, axis: Axes = None, *, backend: Choice = None) -> Any:
    """As `numpy.max`: NaN wins."""
    return _reduce_by_ufunc("max", np.maximum, x, None, axis, backend)


@untraced
def any(x: Any, axis: Axes = None, *, backend: Choice = None) -> Any:
    """As `numpy.any`."""
    return _reduce_by_ufunc("any", np.logical_or, x, False, axis, backend)


@untraced
def all(x: Any, axis: Axes = None, *, backend: Choice = None) -> Any:
    """As `numpy.all`."""
    return _reduce_by_ufunc("all", np.logical_and, x, True, axis, backend)
