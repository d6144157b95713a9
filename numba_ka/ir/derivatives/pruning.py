"""Writes both sweeps, keeps what the derivative needs of them, and gives up the plan's false hopes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from numba_ka.ir.analysis.cfg import Loop
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.analysis.recurrences import most_rounds
from numba_ka.ir.derivatives.accumulators import find_accumulators
from numba_ka.ir.derivatives.activity import Activity
from numba_ka.ir.derivatives.collectives import REDUCTIONS
from numba_ka.ir.derivatives.cotangents import Sharing
from numba_ka.ir.derivatives.pointers import root_of
from numba_ka.ir.derivatives.recall import Plan, Recall, Writes
from numba_ka.ir.derivatives.regions import Regions
from numba_ka.ir.derivatives.reverse import Sweep
from numba_ka.ir.derivatives.shadows import Shadows
from numba_ka.ir.derivatives.slices import Slice
from numba_ka.ir.model import FLOATS, Flags, Function, Instr, Value, constant_of
from numba_ka.ir.ops import GROUP_OPS, OPS, PURE, pointers_read
from numba_ka.ir.passes.mem2reg import promote_variables
from numba_ka.ir.reports.sites import Site
from numba_ka.source import Location


class Taped(NamedTuple):
    """A value that each round of a loop pushes."""

    loop: Location
    runs: float  # the most rounds for one item


def write_sweeps(
    activity: Activity, shadows: Shadows, flags: Flags, sites: dict[int, Site]
) -> dict[int, Taped]:
    """Replaces the function's code. Gives what is on the tape, by the number of its `pop`."""
    regions = activity.memory.regions
    activity.require_repeatable()
    plan = Plan(find_accumulators(activity))
    _decide_exactly(regions)
    writes = Writes(Sharing(activity, shadows))
    while True:
        attempt = _Attempt(writes, plan, shadows, flags, sites)
        if not attempt.revise_plan():
            break
    ranges = Ranges(regions.function, shadows.specialization, regions.flow)
    owners = {number: attempt.recall.owners[number] for number in sorted(attempt.popped)}
    taped = {
        number: Taped(
            owner.header.terminator.location,
            math.prod(most_rounds(loop, loop.header, ranges.of) for loop in _nest(owner)),
        )
        for number, owner in owners.items()
    }
    attempt.slice.keep_only(attempt.function)
    regions.function.blocks = attempt.function.blocks
    return taped


def _nest(loop: Loop | None) -> Iterator[Loop]:
    while loop is not None:
        yield loop
        loop = loop.parent


def _decide_exactly(regions: Regions) -> None:
    """A replay must have the forward sweep's branches, addresses and ties, so nothing may fuse there."""
    inside = {instr for loop in regions.loops for block in loop.blocks for instr in block.instrs}
    pending: list[Value] = [
        arg
        for instr in inside
        for arg in instr.args
        if instr.op in ("br", "shuffle") or _may_tie(instr) or (arg.type == "ptr" and instr.type != "ptr")
    ]
    while pending:
        if isinstance(value := pending.pop(), Instr) and value in inside:
            inside.remove(value)
            if value.type in FLOATS:
                value.flags = Flags.NONE
            pending += value.args if value.op in PURE or value.op == "phi" else ()


def _may_tie(instr: Instr) -> bool:
    """Whether an operand may have to equal a value from the tape, as the winner of a maximum does."""
    if instr.op == "fcmp":
        return instr.predicate[1:] in ("eq", "ne") or all(constant_of(arg) is None for arg in instr.args)
    return instr.op in REDUCTIONS and instr.variant in ("fmin", "fmax")


class _Attempt:
    def __init__(
        self, writes: Writes, plan: Plan, shadows: Shadows, flags: Flags, sites: dict[int, Site]
    ) -> None:
        kernel = writes.regions.function
        reports = (instr for instr in kernel.instructions() if instr.op == "report")
        prints = {report for report in reports if not sites[constant_of(report.args[0])].fatal}
        self.writes, self.plan = writes, plan
        self.recall = recall = Recall(writes, plan, prints)
        cursor, entry = recall.cursor, recall.variables.start()
        shadows.name_buffers(cursor, sites)
        shadows.clear_buffers(cursor)
        if any(buffer.space == "shared" for buffer in shadows.buffers):
            cursor.emit("barrier", "void")
        recall.forward()
        sweep = Sweep(recall, shadows, flags)
        if writes.regions.live:
            cursor.emit("turn", "void")
            sweep.write()
        self.function = Function(kernel.params, [entry], kernel.name)
        promote_variables(self.function)
        self._originals = {twin: instr for instr, twin in recall.twins.items()}
        self._products = sweep.cotangents.products
        self._overwritten: set[Instr] = set()  # the kernel's writes after a read that is made again
        self.slice = self._needed()
        self.popped = {instr.number for instr in self.slice.instrs if instr.op == "pop"}

    def _implied(self, instr: Instr) -> list[Instr]:
        recall, writes = self.recall, self.writes
        if instr.op == "pop":
            return recall.pushes.get(instr.number, [])
        if (read := recall.reloads.get(instr) or self._products.get(instr)) is None:
            before = writes.before(self._originals[instr]) if instr in self._originals else []
        else:
            roots = set(map(root_of, pointers_read(instr)))
            before = [w for w in writes.before(read) if any(w in writes.memory.writes[r] for r in roots)]
            self._overwritten.update(w for root in roots for w in writes.after(read, root))
        return [recall.twins[write] for write in before]

    def _needed(self) -> Slice:
        recall, instrs = self.recall, list(self.function.instructions())
        optional = {twin for twin in self._originals if recall.is_optional(twin)} | {*recall.undoing.values()}
        needed = Slice(self.function.blocks, self._implied)
        needed.add(needed.endless_branches())
        needed.add(
            i for i in instrs if OPS[i.op].has_effect and i.op not in ("br", "push") and i not in optional
        )
        barriers = [instr for instr in instrs if instr in optional and instr.op in GROUP_OPS]
        needed.add_control(barriers)
        size = 0
        while size != (size := len(needed.instrs)):
            made = [write for write in self._overwritten if recall.twins[write] in needed.instrs]
            needed.add([recall.undoing[write] for write in made if write in recall.undoing])
        for instr in (instr for instr in barriers if instr not in needed.instrs):
            instr.op, instr.type, instr.args, instr.attr = "barrier", "void", [], None
            needed.instrs.add(instr)
        return needed

    def revise_plan(self) -> bool:
        """A loop with a tape runs backwards, and has run in the forward sweep, where its results are free."""
        plan, recall = self.plan, self.recall
        size = len(plan.in_order), len(plan.skipped)
        for number in self.popped:
            owner = recall.owners[number]
            if number not in recall.pushes:
                plan.skipped.add(owner)
                continue
            for loop in _nest(owner):
                plan.in_order.pop(loop, None)
                plan.skipped.update([loop] * bool(loop.parent))
        return size != (len(plan.in_order), len(plan.skipped))
