"""Inclusive scans. Groups may not wait for one another, so long lines are read twice.

One sweep gives the total of each run. A scan of those gives what each run starts from.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import numba_ka as ka
from numba_ka.algorithms import dtypes
from numba_ka.algorithms.dtypes import Function, Operator
from numba_ka.algorithms.elementwise import map_into
from numba_ka.algorithms.layouts import Layout, axes_of, collapsed, covering, layouts_of
from numba_ka.algorithms.placement import Choice, Operand, Place
from numba_ka.algorithms.run_reduction import (
    GPU_GROUP,
    Step,
    Sweep,
    arranged_lines,
    cast_result,
    goes_in_step,
    has_own_runs,
    own_runs,
)
from numba_ka.algorithms.tuples import each
from numba_ka.interface.torch_compile import untraced

_BLOCK = (0, 1, 2, 3)
_SERIAL_RUN = 2**15
_TILE_BYTES = 60  # for each item; the odd number of elements in it keeps items on different memory banks
_MOST_RUNS = 4096
_FILLED_BY_ONE = 1024


def _elements_an_item(itemsize: int) -> int:
    return _TILE_BYTES // max(itemsize, 4) | 1


@ka.kernel
def scan_own_runs(op: Any, number: Any, x: ka.Const[Any], carries: ka.Const[Any], out: Any, run: int) -> None:
    """The arrays are (*outer, along, line), and the items (*outer, run, line)."""
    # Asking for its group keeps a lone item from being packed into a vector with others.
    item = ka.indices(ka.Group) if ka.groupsize()[-1] == 1 else ka.indices()
    outer, line = item[:-2], item[-1]
    source, target = x[outer], out[outer]
    start = item[-2] * run
    stop = min(start + run, len(source))
    combine = cast_result(op, number)
    total = number(source[start, line])
    if start > 0:
        total = combine(carries[(*outer, item[-2] - 1, line)], total)
    target[start, line] = total
    blocks = (stop - start - 1) // len(_BLOCK)
    for done in range(blocks):
        first = start + 1 + done * len(_BLOCK)
        total = _scan_block(combine, number, source[:, line], target[:, line], first, total)
        if goes_in_step():
            ka.synchronize()
    for position in range(start + 1 + blocks * len(_BLOCK), stop):
        target[position, line] = total = combine(total, number(source[position, line]))


def _scan_block(op: Any, number: Any, source: Any, target: Any, first: int, total: Any) -> Any:
    """The block is scanned on its own first, so that the next one waits for only one operation."""
    own = _running(op, each(lambda k: number(source[first + k]), _BLOCK))

    def put(k: int) -> Any:
        target[first + k] = result = op(total, own[k])
        return result

    return each(put, _BLOCK)[-1]


def _running(op: Any, values: Any) -> Any:
    if len(values) == 1:
        return values
    half = len(values) // 2
    left = _running(op, values[:half])
    return left + _running(op, (op(left[-1], values[half]), *values[half + 1 :]))


@ka.kernel
def scan_shared_runs(
    op: Any, number: Any, x: ka.Const[Any], carries: ka.Const[Any], out: Any, run: int, steps: ka.Static[Any]
) -> None:
    """The arrays are (*outer, line, along), and the groups (*outer, run, line).

    A tile goes through shared memory, so that accesses coalesce although each item scans a run of it.
    """
    group, lane, lanes = ka.indices(ka.Group), ka.indices(ka.Local)[-1], ka.groupsize()[-1]
    line = group[:-2] + group[-1:]
    source, target = x[line], out[line]
    tile, totals = ka.shared(lanes * len(steps), number), ka.shared(lanes, number)
    start = group[-2] * run
    stop = min(start + run, source.size)
    combine = cast_result(op, number)
    carry = carries[(*line, group[-2] - 1)] if start > 0 else number(0)
    for first in range(start, stop, tile.size):
        _load_tile(source, first, stop, tile, steps)
        ka.synchronize()
        own = _running(combine, each(lambda k: tile[lane * len(steps) + k], steps))
        through = ka.group.scan(own[-1], combine)
        totals[lane] = combine(carry, through) if first > 0 else through
        ka.synchronize()
        before = totals[lane - 1] if lane > 0 else carry
        _put_back(combine, before, first > 0 or lane > 0, own, tile[lane * len(steps) :], steps)
        carry = totals[lanes - 1]
        ka.synchronize()
        for k in range(len(steps)):
            if first + k * lanes + lane < stop:
                target[first + k * lanes + lane] = tile[k * lanes + lane]


def _load_tile(source: Any, first: int, stop: int, tile: Any, steps: Any) -> None:
    """Beyond the end it is filled with ones; what comes of that is dropped."""
    lane, lanes = ka.indices(ka.Local)[-1], ka.groupsize()[-1]

    def load(k: int) -> None:
        position = first + k * lanes + lane
        tile[k * lanes + lane] = source[position] if position < stop else 1

    each(load, steps)


def _put_back(op: Any, before: Any, follows: bool, own: Any, slots: Any, steps: Any) -> None:
    def put(k: int) -> None:
        slots[k] = op(before, own[k]) if follows else own[k]

    each(put, steps)


@ka.kernel
def spread_leading_nan(out: Any) -> None:
    """The array is (*lines, along). A few items share each line, and mostly have nothing to do."""
    item = ka.indices()
    line = out[item[:-1]]
    if line[0] != line[0]:
        line[1 + item[-1] :: ka.ndrange()[-1]] = line[0]


class _Level(NamedTuple):
    """A scan of lines, and the step that first finds the totals of their runs."""

    sweep: Sweep
    source: Layout
    target: Layout
    totals: Layout
    totalling: Step
    geometry: dict[str, Any]


@lru_cache(maxsize=256)
def _plan(source: Layout, target: Layout, itemsize: int, gpu: bool) -> _Level:
    *kept, along = axes_of([source, target])
    axes = [*arranged_lines(kept, 2), along]
    source, target = layouts_of(axes)
    lines, length = source.shape[:-1], along.extent
    if has_own_runs(axes):
        sweep = own_runs(lines, length, gpu)
    elif gpu:
        lanes = 32 if length < 2048 and lines[-1] > 1 else GPU_GROUP
        tile = lanes * _elements_an_item(itemsize)
        runs = covering(min(_MOST_RUNS, tile), math.prod(lines))
        sweep = Sweep(lines, length, tile * covering(length, tile * runs), lanes)
    else:
        sweep = Sweep(lines, length, length if math.prod(lines) >= 256 else _SERIAL_RUN, 16)
    totals = sweep.totals(itemsize)
    totalling = Step.of(sweep, [source], totals, gpu)
    if sweep.lanes and not gpu:  # one item scans a run far quicker than several
        sweep = sweep._replace(lanes=0)
        return _Level(sweep, source, target, totals, totalling, {**sweep.geometry(gpu), "groupsize": 1})
    return _Level(sweep, source, target, totals, totalling, sweep.geometry(gpu))


def scan_into(place: Place, out: Operand, op: Operator, x: Operand) -> Operand:
    """Along the last axis. `out` may be `x`."""
    working = op.working_dtype
    sweep, source, target, layout, totalling, geometry = _plan(
        x.layout, out.layout, working.itemsize, place.gpu
    )
    if sweep.runs > 1:
        totals, carries = (place.empty(layout.shape, working).seen_as(layout) for _ in range(2))
        totalling.prepared(place, None, op)([x.data], totals.data)
        scan_into(place, carries, op, totals)
    else:  # never read
        carries = place.empty((1,) * len(layout.shape), working)
    layouts = map(sweep.oriented, (source, carries.layout, target))
    arguments = op.function, working.type, *map(Operand.view, (x, carries, out), layouts), sweep.run
    if sweep.lanes:
        steps = tuple(range(_elements_an_item(working.itemsize)))
        scan_shared_runs(*arguments, steps, backend=place.backend, **geometry)
    else:
        scan_own_runs(*arguments, backend=place.backend, **geometry)
    return out


def _scan_lines(place: Place, out: Operand, op: Operator, x: Operand) -> Operand:
    scan_into(place, out, op, x)
    if op.owes_leading_nan:
        *kept, along = axes_of([out.layout])
        (layout,) = layouts_of([*collapsed(kept, 1), along])
        ndrange = *layout.shape[:-1], covering(along.extent, _FILLED_BY_ONE)
        spread_leading_nan(out.view(layout), ndrange=ndrange, backend=place.backend)
    return out


def _scan(name: str, op: Function, x: Any, axis: int | None, backend: Choice) -> Any:
    place = Place(name, (x,), backend)
    dtypes.check_callable(place.name, "op", op)
    (values,) = place.arrays()
    combine = dtypes.make_operator(op, values.dtype)
    if axis is not None and not values.shape:
        values = values.reshaped(1)
    if axis is not None:
        axis = normalize_axis_index(axis, len(values.shape))
    out = place.empty((values.size,) if axis is None else values.shape, combine.dtype)
    if not out.size:
        return place.result(out)
    if axis is not None:
        source, target = (array.seen_as(array.layout.moved_last(axis)) for array in (values, out))
        return place.result(_scan_lines(place, target, combine, source))
    (flat,) = layouts_of(collapsed(axes_of([values.layout]), 1))
    if len(flat.shape) > 1:
        map_into(place, out.reshaped(*values.shape), None, values)
        return place.result(_scan_lines(place, out, combine, out))
    return place.result(_scan_lines(place, out, combine, values.seen_as(flat)))


@untraced
def scan(op: Function, x: Any, axis: int | None = None, *, backend: Choice = None) -> Any:
    """Each element combined with all before it by `op`, which must be associative but need not commute.

    Without `axis`, `x` is flattened in C order.
    """
    return _scan("scan", op, x, axis, backend)


@untraced
def cumsum(x: Any, axis: int | None = None, *, backend: Choice = None) -> Any:
    """As `numpy.cumsum`."""
    return _scan("cumsum", np.add, x, axis, backend)
