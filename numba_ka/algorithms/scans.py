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
from numba_ka.algorithms.sweeps import Step, Sweep, arranged_lines, has_own_runs, own_runs
from numba_ka.algorithms.tuples import each

_BLOCK = (0, 1, 2, 3)
_SERIAL_RUN = 2**15
_TILE_BYTES = 60  # for each item; the odd number of elements in it keeps items on different memory banks
_MOST_RUNS = 4096


def _elements_an_item(itemsize: int) -> int:
    return _TILE_BYTES // max(itemsize, 4) | 1


@ka.kernel
def scan_own_runs(
    op: Any,
    number: Any,
    in_step: ka.Static[bool],
    x: ka.Const[Any],
    carries: ka.Const[Any],
    out: Any,
    run: int,
) -> None:
    """The arrays are (*outer, along, line), and the items (*outer, run, line)."""
    item = ka.indices()
    outer, line = item[:-2], item[-1]
    source, target = x[outer], out[outer]
    start = item[-2] * run
    stop = min(start + run, len(source))
    total = number(source[start, line])
    if start > 0:
        total = number(op(carries[outer + (item[-2] - 1, line)], total))
    target[start, line] = total
    blocks = (stop - start - 1) // len(_BLOCK)
    for done in range(blocks):
        # A block is scanned on its own first, so that the next block waits for only one operation.
        first = start + 1 + done * len(_BLOCK)
        a, b = number(source[first, line]), number(source[first + 1, line])
        c, d = number(source[first + 2, line]), number(source[first + 3, line])
        b = number(op(a, b))
        c = number(op(b, c))
        d = number(op(c, d))
        target[first, line], target[first + 1, line] = number(op(total, a)), number(op(total, b))
        target[first + 2, line] = number(op(total, c))
        target[first + 3, line] = total = number(op(total, d))
        if in_step:
            ka.synchronize()
    for position in range(start + 1 + blocks * len(_BLOCK), stop):
        target[position, line] = total = number(op(total, number(source[position, line])))


def _running(op: Any, values: Any) -> Any:
    if len(values) == 1:
        return values
    half = len(values) // 2
    left = _running(op, values[:half])
    return left + _running(op, (op(left[-1], values[half]),) + values[half + 1 :])


@ka.kernel
def scan_shared_runs(
    op: Any, number: Any, steps: ka.Static[Any], x: ka.Const[Any], carries: ka.Const[Any], out: Any, run: int
) -> None:
    """The arrays are (*outer, line, along), and the groups (*outer, run, line).

    A tile goes through shared memory, so that accesses coalesce although each item scans consecutive elements.
    """
    group, lane, lanes = ka.indices(ka.Group), ka.indices(ka.Local)[-1], ka.groupsize()[-1]
    line = group[:-2] + group[-1:]
    source, target = x[line], out[line]
    tile, totals = ka.shared(lanes * len(steps), number), ka.shared(lanes, number)
    start = group[-2] * run
    stop = min(start + run, source.size)

    def combine(a: Any, b: Any) -> Any:
        return number(op(a, b))

    carry = carries[line + (group[-2] - 1,)] if start > 0 else number(0)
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
        lanes = 32 if length < 2048 and lines[-1] > 1 else 256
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
        totalling.reduce(place, None, op, [x], totals)
        scan_into(place, carries, op, totals)
    else:  # never read
        carries = place.empty((1,) * len(layout.shape), working)
    kernel, option = scan_own_runs, geometry["groupsize"] != 1 and not place.gpu
    if sweep.lanes:
        kernel, option = scan_shared_runs, tuple(range(_elements_an_item(working.itemsize)))
    layouts = map(sweep.oriented, (source, carries.layout, target))
    views = map(Operand.view, (x, carries, out), layouts)
    kernel(op.function, working.type, option, *views, sweep.run, backend=place.backend, **geometry)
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
        return place.result(scan_into(place, target, combine, source))
    (flat,) = layouts_of(collapsed(axes_of([values.layout]), 1))
    if len(flat.shape) > 1:
        map_into(place, out.reshaped(*values.shape), None, values)
        return place.result(scan_into(place, out, combine, out))
    return place.result(scan_into(place, out, combine, values.seen_as(flat)))


def scan(op: Function, x: Any, axis: int | None = None, *, backend: Choice = None) -> Any:
    """Each element combined with all before it by `op`, which must be associative but need not commute.

    Without `axis`, `x` is flattened in C order.
    """
    return _scan("scan", op, x, axis, backend)


def cumsum(x: Any, axis: int | None = None, *, backend: Choice = None) -> Any:
    """As `numpy.cumsum`."""
    return _scan("cumsum", np.add, x, axis, backend)
