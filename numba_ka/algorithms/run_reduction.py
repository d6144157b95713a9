"""One launch that reduces runs of the last axis: the step from which reductions and scans are built.

Its arrays have the axes (*outer, line, along). A line is cut into runs, and each run gives one total.
Either the items of a group share a run, or each item has its own and neighbouring items take neighbouring
lines. No total starts from an identity, so any associative operator will do.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import numba_ka as ka
from numba_ka.algorithms.dtypes import Function, Operator
from numba_ka.algorithms.layouts import Axis, Layout, Shape, collapsed, covering, in_memory_order
from numba_ka.algorithms.placement import Place, view_as
from numba_ka.algorithms.tuples import each, mapped, pairwise

_FEW_LINES = 8  # too few to give one to each item
GPU_GROUP, _CPU_GROUP = 256, 1024
_GPU_RUN = 32768
_SHORT_RUN = 32  # too short to share

# Elements are loaded and summed in blocks, which keeps loads in flight and rounding errors small.
_BLOCK = tuple(range(8))
_SMALL_BLOCK = tuple(range(4))  # each element compiles a copy of `f`, and short rows hold no more

Reducer = Callable[[Sequence[Any], Any], None]  # takes the data of the operands and of the result


class Recipe(NamedTuple):
    """What a kernel computes. All of it is known at compile time."""

    f: Function | None
    op: Function
    commutes: bool
    number: type  # of each element after `f`, and of a block's total
    wide: type  # of the total of several blocks
    lanes: int  # the items that share a run: a group, or else a subgroup


def cast_result(op: Any, number: Any) -> Any:
    return lambda a, b: number(op(a, b))


def _fold(
    recipe: Any, element: Any, block: Any, blocks: Any, start: Any, stop: Any, step: Any, in_step: bool
) -> Any:
    """Combines `element(i)` over a range that starts with `blocks` whole blocks."""
    combine = cast_result(recipe.op, recipe.wide)
    total = recipe.wide(0)
    for done in range(blocks):
        part = _block_total(recipe, element, block, start + done * len(block) * step, step)
        total = part if done == 0 else combine(total, part)
        if in_step:
            ka.synchronize()
    position = start + blocks * len(block) * step
    while position < stop:
        value = recipe.wide(recipe.number(element(position)))
        total = value if position == start else combine(total, value)
        position += step
    return total


def _block_total(recipe: Any, element: Any, block: Any, first: Any, step: Any) -> Any:
    values = each(lambda k: recipe.number(element(first + k * step)), block)
    return recipe.wide(pairwise(cast_result(recipe.op, recipe.number), values))


def _finished(recipe: Any, init: Any, total: Any, last: bool) -> Any:
    if init is None:
        return total
    return recipe.wide(recipe.op(recipe.wide(init), total)) if last else total


@ka.kernel
def reduce_shared_runs(
    recipe: ka.Static[Recipe], operands: ka.Const[Any], out: Any, length: int, run: int, init: Any, last: bool
) -> None:
    """The arrays are (*outer, line, along), and the items (*outer, run, line and lane)."""
    group, lanes = ka.indices(ka.Group), recipe.lanes
    team: Any
    if lanes == ka.groupsize()[-1]:
        team, lane, line = ka.group, ka.index(ka.Local), (*group[:-2], group[-1])
    else:
        team, lane, line = ka.subgroup, ka.subgroup.lane(), (*group[:-2], ka.indices()[-1] // lanes)
    block = _BLOCK if recipe.f is None and lanes > 32 else _SMALL_BLOCK
    first = group[-2] * run
    stop = min(first + run, length)

    def element(position: int) -> Any:
        return mapped(recipe.f, operands, (*line, position))

    if recipe.commutes:
        start, step, blocks = first + lane, lanes, (stop - first) // (len(block) * lanes)
    else:
        share = (stop - first + lanes - 1) // lanes
        start, step = first + lane * share, 1
        stop = min(start + share, stop)
        blocks = (stop - start) // len(block)
    if start >= stop:
        return
    total = _fold(recipe, element, block, blocks, start, stop, step, False)
    if recipe.op is operator.add:
        total = team.sum(total)
    else:
        total = team.reduce(total, cast_result(recipe.op, recipe.wide))
    if lane == 0:
        out[(*line, group[-2])] = _finished(recipe, init, total, last)


@ka.kernel
def reduce_own_runs(
    recipe: ka.Static[Recipe], operands: ka.Const[Any], out: Any, length: int, run: int, init: Any, last: bool
) -> None:
    """The arrays are (*outer, along, line), and the items (*outer, run, line)."""
    item = ka.indices()
    block = _BLOCK if recipe.f is None else _SMALL_BLOCK
    start = item[-2] * run
    stop = min(start + run, length)

    def element(position: int) -> Any:
        return mapped(recipe.f, operands, (*item[:-2], position, item[-1]))

    total = _fold(recipe, element, block, (stop - start) // len(block), start, stop, 1, goes_in_step())
    out[item] = _finished(recipe, init, total, last)


def goes_in_step() -> bool:
    """A CPU's groups finish each block together, so that they go through memory along the rows."""
    return ka.groupsize()[-1] == _CPU_GROUP


class Sweep(NamedTuple):
    """How lines are cut up. `lanes` items share a run; with 0, each item has its own."""

    lines: Shape
    length: int
    run: int
    lanes: int

    @property
    def runs(self) -> int:
        return covering(self.length, self.run)

    def totals(self, itemsize: int) -> Layout:
        """The layout of scratch with a value for each run, which neighbouring items write side by side."""
        if self.lanes:
            return Layout.packed((*self.lines, self.runs), itemsize)
        return Layout.packed((*self.lines[:-1], self.runs, self.lines[-1]), itemsize).swapped()

    def oriented(self, layout: Layout) -> Layout:
        """As the kernel indexes it: with the axis along which neighbouring items lie last."""
        return layout if self.lanes else layout.swapped()

    def geometry(self, gpu: bool) -> dict[str, Any]:
        *outer, lines = self.lines
        if self.lanes:
            return {"ndrange": (*outer, self.runs, lines * self.lanes), "groupsize": self.lanes}
        groupsize: Shape = (_CPU_GROUP,)
        if gpu:
            groupsize = (GPU_GROUP,) if lines >= 128 else (8, 32) if self.runs > 1 else (8, 1, 32)
        return {"ndrange": (*outer, self.runs, lines), "groupsize": groupsize}


def arranged_lines(kept: Sequence[Axis], arrays: int) -> list[Axis]:
    """At least two axes, with the one that neighbouring items should take last."""
    lines = collapsed(in_memory_order(kept), arrays, rank=2)
    if lines[-1].extent < _FEW_LINES:
        longest = max(reversed(range(len(lines))), key=lambda position: lines[position].extent)
        lines.append(lines.pop(longest))
    return lines


def has_own_runs(axes: Sequence[Axis]) -> bool:
    line, along = axes[-2:]
    return line.extent >= _FEW_LINES and (along.extent < _SHORT_RUN or line.step < along.step)


def own_runs(lines: Shape, length: int, gpu: bool) -> Sweep:
    """Lines are cut only as far as it takes to keep the device busy."""
    runs = covering(2**18 if gpu else 2**15, math.prod(lines))
    return Sweep(lines, length, min(max(8 * covering(length, 8 * runs), 64), 4096), 0)


def choose_sweep(axes: Sequence[Axis], gpu: bool, *, first: bool) -> Sweep:
    """After the `first` sweep little is left, so short runs, which round less, cost nothing."""
    lines, length = tuple(axis.extent for axis in axes[:-1]), axes[-1].extent
    if has_own_runs(axes):
        return own_runs(lines, length, gpu)
    if not gpu:
        return Sweep(lines, length, 1024 if first else 128, 16)
    return Sweep(lines, length, _GPU_RUN, 32 if length < 2048 and lines[-1] > 1 else GPU_GROUP)


class Step(NamedTuple):
    """A sweep with all that its launch needs."""

    sweep: Sweep
    sources: tuple[Layout, ...]
    target: Layout
    geometry: dict[str, Any]

    @classmethod
    def of(cls, sweep: Sweep, sources: Sequence[Layout], target: Layout, gpu: bool) -> Step:
        trimmed = tuple(sweep.oriented(layout).trimmed() for layout in sources)
        return cls(sweep, trimmed, sweep.oriented(target), sweep.geometry(gpu))

    def prepared(
        self, place: Place, f: Function | None, op: Operator, init: Any = None, last: bool = False
    ) -> Reducer:
        """`init` comes before each total, but only in the `last` step."""
        (sweep, sources, target, geometry), backend = self, place.backend
        number = op.working_dtype.type
        # One wide addition a block costs nothing, and keeps a float32 sum within a few roundings.
        widens = op.function is operator.add and number is np.float32 and backend.capabilities.float64
        recipe = Recipe(f, op.function, op.commutes, number, np.float64 if widens else number, sweep.lanes)
        kernel = reduce_shared_runs if sweep.lanes else reduce_own_runs
        length, run, ndrange, groupsize = sweep.length, sweep.run, geometry["ndrange"], geometry["groupsize"]
        if place.gpu and sweep.lanes == backend.subgroup_size:
            groupsize = GPU_GROUP

        def reduce(operands: Sequence[Any], out: Any) -> None:
            views, out = tuple(map(view_as, operands, sources)), view_as(out, target)
            kernel(
                recipe,
                views,
                out,
                length,
                run,
                init,
                last,
                ndrange=ndrange,
                groupsize=groupsize,
                backend=backend,
            )

        return reduce
