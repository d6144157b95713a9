"""One launch that reduces runs of the last axis: the step from which reductions and scans are built.

Its arrays have the axes (*outer, line, along). A line is cut into runs, and each run gives one total.
Either the items of a group share a run, or each item has its own and neighbouring items take neighbouring
lines. No total starts from an identity, so any associative operator will do.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numba_ka as ka
from numba_ka.algorithms.dtypes import Function, Operator
from numba_ka.algorithms.layouts import Axis, Layout, Shape, collapsed, covering, in_memory_order
from numba_ka.algorithms.placement import Operand, Place
from numba_ka.algorithms.tuples import each, mapped, pairwise

FEW_LINES = 8  # too few to give one to each item
SHORT_RUN = 32  # too short to share

# Elements are loaded and summed in blocks, which keeps loads in flight and rounding errors small.
_BLOCK = tuple(range(8))
_MAPPED_BLOCK = tuple(range(4))  # each element compiles a copy of the user's function


def _fold(load: Any, op: Any, block: Any, blocks: Any, start: Any, stop: Any, step: Any, total: Any) -> Any:
    """Combines `load(i)` over a range that starts with `blocks` whole blocks. `total` only gives the type."""
    for number in range(blocks):
        part = _block_total(load, op, block, start + number * len(block) * step, step)
        total = part if number == 0 else op(total, part)
    return _fold_rest(load, op, start, start + blocks * len(block) * step, stop, step, total)


def _block_total(load: Any, op: Any, block: Any, first: Any, step: Any) -> Any:
    return pairwise(op, each(lambda k: load(first + k * step), block))


def _fold_rest(load: Any, op: Any, start: Any, position: Any, stop: Any, step: Any, total: Any) -> Any:
    while position < stop:
        value = load(position)
        total = value if position == start else op(total, value)
        position += step
    return total


@ka.kernel
def reduce_shared_runs(
    f: Any, op: Any, number: Any, commutes: ka.Static[bool], operands: ka.Const[Any], out: Any,
    length: int, run: int, init: Any, last: bool,
) -> None:  # fmt: skip
    """The arrays are (*outer, line, along), and the groups (*outer, run, line)."""
    group, lane, lanes = ka.indices(ka.Group), ka.indices(ka.Local)[-1], ka.groupsize()[-1]
    line = group[:-2] + group[-1:]
    block = _BLOCK if f is None else _MAPPED_BLOCK
    first = group[-2] * run
    stop = min(first + run, length)

    def load(position: int) -> Any:
        return number(mapped(f, operands, line + (position,)))

    def combine(a: Any, b: Any) -> Any:
        return number(op(a, b))

    if commutes:
        start, step, blocks = first + lane, lanes, (stop - first) // (len(block) * lanes)
    else:
        share = (stop - first + lanes - 1) // lanes
        start, step = first + lane * share, 1
        stop = min(start + share, stop)
        blocks = (stop - start) // len(block)
    if start >= stop:
        return
    total = _fold(load, combine, block, blocks, start, stop, step, number(0))
    total = number(ka.group.sum(total)) if op is operator.add else ka.group.reduce(total, combine)
    if lane == 0:
        out[line + (group[-2],)] = _finished(combine, number, init, total, last)


@ka.kernel
def reduce_own_runs(
    f: Any, op: Any, number: Any, in_step: ka.Static[bool], operands: ka.Const[Any], out: Any,
    length: int, run: int, init: Any, last: bool,
) -> None:  # fmt: skip
    """The arrays are (*outer, along, line), and the items (*outer, run, line).

    `in_step` makes a group finish each block together, so that a CPU goes through memory along the rows.
    """
    item = ka.indices()
    block = _BLOCK if f is None else _MAPPED_BLOCK
    start = item[-2] * run
    stop = min(start + run, length)
    blocks = (stop - start) // len(block)

    def load(position: int) -> Any:
        return number(mapped(f, operands, item[:-2] + (position, item[-1])))

    def combine(a: Any, b: Any) -> Any:
        return number(op(a, b))

    total = number(0)
    for done in range(blocks):
        part = _block_total(load, combine, block, start + done * len(block), 1)
        total = part if done == 0 else combine(total, part)
        if in_step:
            ka.synchronize()
    total = _fold_rest(load, combine, start, start + blocks * len(block), stop, 1, total)
    out[item] = _finished(combine, number, init, total, last)


def _finished(combine: Any, number: Any, init: Any, total: Any, last: bool) -> Any:
    if init is None:
        return total
    return combine(number(init), total) if last else total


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
        groupsize: Shape = (1024,)
        if gpu:
            groupsize = (256,) if lines >= 128 else (8, 32) if self.runs > 1 else (8, 1, 32)
        return {"ndrange": (*outer, self.runs, lines), "groupsize": groupsize}


def arranged_lines(kept: Sequence[Axis], arrays: int) -> list[Axis]:
    """At least two axes, with the one that neighbouring items should take last."""
    lines = collapsed(in_memory_order(kept), arrays, rank=2)
    if lines[-1].extent < FEW_LINES:
        longest = max(reversed(range(len(lines))), key=lambda position: lines[position].extent)
        lines.append(lines.pop(longest))
    return lines


def has_own_runs(axes: Sequence[Axis]) -> bool:
    line, along = axes[-2:]
    return line.extent >= FEW_LINES and (along.extent < SHORT_RUN or line.step < along.step)


def own_runs(lines: Shape, length: int, gpu: bool) -> Sweep:
    """Lines are cut only as far as it takes to keep the device busy."""
    runs = covering(2**18 if gpu else 2**15, math.prod(lines))
    return Sweep(lines, length, min(max(8 * covering(length, 8 * runs), 64), 4096), 0)


def choose_sweep(axes: Sequence[Axis], gpu: bool) -> Sweep:
    lines, length = tuple(axis.extent for axis in axes[:-1]), axes[-1].extent
    if has_own_runs(axes):
        return own_runs(lines, length, gpu)
    if not gpu:
        return Sweep(lines, length, 2048, 16)
    return Sweep(lines, length, 16384, 32 if length < 2048 and lines[-1] > 1 else 256)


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

    def reduce(
        self, place: Place, f: Function | None, op: Operator, operands: Sequence[Operand], out: Operand,
        init: Any = None, last: bool = False,
    ) -> None:  # fmt: skip
        """`init` comes before each total, but only in the `last` step."""
        sweep = self.sweep
        kernel, option = (
            (reduce_shared_runs, op.commutes) if sweep.lanes else (reduce_own_runs, not place.gpu)
        )
        views = tuple(map(Operand.view, operands, self.sources))
        kernel(
            *(f, op.function, op.working_dtype.type, option, views, out.view(self.target)),
            *(sweep.length, sweep.run, init, last),
            backend=place.backend,
            **self.geometry,
        )
