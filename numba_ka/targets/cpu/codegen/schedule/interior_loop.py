"""A loop over the interior of a row, whose vectors start at any item and need no masks or tests.

The few items at the ends run singly. If items may run twice, the last vector overlaps the one before.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from numba_ka.ir.analysis.addresses import split_pointer
from numba_ka.ir.analysis.interleave_groups import accessed_element
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.analysis.read_only import invariant_loads
from numba_ka.ir.model import BITS, Function, Instr
from numba_ka.ir.ops import ACCESSES
from numba_ka.ir.passes.index_splitting import RowInterior, keep_row_interior
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.optimism import merge_expectations
from numba_ka.ir.passes.window_loops import assume_modest_windows
from numba_ka.specialization import Specialization
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.machine import Machine
from numba_ka.targets.cpu.codegen.emit.ops import PLAIN
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.passes.multiply_adds import settle_multiply_adds
from numba_ka.targets.cpu.codegen.passes.rebase_neighbours import rebase_neighbours
from numba_ka.targets.cpu.codegen.passes.speculate_loads import speculate_enclosed_loads
from numba_ka.targets.cpu.codegen.schedule.body import Body
from numba_ka.targets.cpu.codegen.schedule.row_loop import RowLoop, make_usual
from numba_ka.targets.cpu.codegen.schedule.row_values import row_values
from numba_ka.targets.cpu.codegen.schedule.version_choice import VersionChoice
from numba_ka.targets.cpu.codegen.schedule.width import LONG_BODY, dense_lanes, plan

_SHORT_BODY = 300  # instructions


class InteriorLoop(NamedTuple):
    """`row` has the interior's version, and the general one. `fallback` takes long stretches outside."""

    row: RowLoop
    interior: RowInterior | None
    fallback: RowLoop | None
    overlaps: bool
    singles: int  # so many items cost less one by one than in a masked vector

    @classmethod
    def of(cls, context: Context, body: Body, rank: int) -> InteriorLoop | None:
        specialization, machine, function = context.specialization, context.machine, body.function
        if function.buffers("private") or any(instr.op not in PLAIN for instr in body.home):
            return None
        settled, probe = function.copy(), Gang.of_row(rank, machine.lanes)
        settle_multiply_adds(settled, machine.fma)
        inner, overlaps = settled.copy(), rank > 1 and _may_repeat(function, specialization)
        assume_modest_windows(inner, specialization)
        interior = keep_row_interior(inner, specialization, rank - 1)
        masks_cheaply = _masks_cheaply(machine, (i for i in body.home if i.op == "load"))
        # One row has but one end. With loops, a narrow masked vector is less work than a wide one.
        if not interior and (not overlaps or (body.flow.loops and masks_cheaply)):
            return None
        is_long = len(body.home) > _SHORT_BODY and masks_cheaply  # then a test for each vector costs little
        if interior and (
            (interior.has_ends and is_long) or (interior.doubtful and len(body.home) > LONG_BODY // 2)
        ):
            return None
        normalize(inner)
        if VersionChoice(context, Body(inner, specialization), rank).wants_versions(blocked=False):
            return None
        usual = general = body
        if make_usual(context, inner, rank) or interior:
            merge_expectations(inner)
            speculate_enclosed_loads(inner, specialization)
            rebase_neighbours(inner)
            normalize(inner)
            usual, general = Body(inner, specialization), Body(settled, specialization)
        usual, aligned = plan(context, usual, partial(Gang.of_row, rank), None)
        if rank > 1:  # a row that is shorter than a vector runs masked
            widest = max(2 * machine.lanes, dense_lanes(usual, context, probe))
            aligned = Gang.of_row(rank, min(aligned.lanes, widest))
        gang = aligned._replace(aligned=False)
        if gang.lanes == 1 or _forms(usual, gang) != _forms(usual, aligned) or _guesses(usual, gang):
            return None
        singles = 0
        if interior and interior.has_ends and not body.flow.loops:
            singles = 2 * (rank > 1) if masks_cheaply else 3
        fallback = None
        if interior and interior.doubtful:
            with context.remarks.silence():
                fallback = RowLoop.of(context, general, rank)
        row = RowLoop(context, usual, gang, general, probe._replace(aligned=False))
        return cls(row, interior, fallback, overlaps, singles)

    def write(self, outer: Sequence[Reg], start: Reg, stop: Reg, prefetch: bool = True) -> None:
        row, code, lanes = self.row, self.row.context.code, self.row.gang.lanes
        low, high = self._bounds(outer, start, stop)
        # Where an end takes a masked vector anyway, that may as well be full.
        before = code.binary("sub", low, start)
        filled = code.offset(
            start, code.binary("and", code.offset(before, row.edge.lanes - 1), -row.edge.lanes)
        )
        low = code.select(code.compare("sle", before, self.singles), low, filled)
        position, resumption = code.initialised(start), code.initialised(low)
        outside, end, head = code.fresh("outside"), code.fresh("end"), code.start_loop()

        def retreat(failed: Reg) -> None:
            """An overlapping vector may have left finished items half done, so they too run again."""
            code.set(position, failed)
            code.set(resumption, code.offset(failed, lanes))
            code.jump(outside)

        def has_room(first: Reg) -> Reg:
            return code.compare("sle", first, code.offset(high, -lanes))

        here = code.get(position)
        with code.when(code.both(code.compare("eq", here, code.get(resumption)), has_room(here))):
            whole = code.binary("and", code.binary("sub", high, here), -lanes)
            last = code.offset(here, whole)
            if self.overlaps:
                masked_end = code.compare("sgt", code.binary("sub", stop, high), self.singles)
                fits = code.compare("sle", code.binary("sub", stop, last), row.edge.lanes)
                last = code.select(code.binary("and", masked_end, fits), last, high)
            row.write_whole(outer, here, last, prefetch, retreat, self.overlaps)
            code.set(position, last)
            code.set(resumption, stop)
        code.jump(outside, then=outside)
        here, resumed = code.get(position), code.get(resumption)
        code.branch(code.compare("sge", here, stop), end)
        following = code.select(has_room(resumed), resumed, stop)
        with row.context.remarks.silence():
            self._write_outside(outer, here, following)
        code.set(position, following)
        code.jump(head, then=end)

    def _write_outside(self, outer: Sequence[Reg], start: Reg, stop: Reg) -> None:
        row, code = self.row, self.row.context.code

        def singly() -> None:
            with code.count(start, stop, 1, unroll=False) as item:
                ids = {"global_id": [*outer, item]}
                row.general.write(row.context, Gang.of_row(len(outer) + 1, 1), None, ids, {}, True)

        def in_vectors() -> None:
            place = [_pinned(code, index) for index in outer]
            with code.apart(self.singles > 0):  # then most rows need none
                if self.fallback:
                    self.fallback.write(place, start, stop, prefetch=False)
                    return
                with code.count(start, stop, row.edge.lanes, unroll=False) as first:
                    row.write_masked(place, first, start, stop)

        if self.singles:
            code.either(
                code.compare("sle", code.binary("sub", stop, start), self.singles), singly, in_vectors
            )
        else:
            in_vectors()

    def _bounds(self, outer: Sequence[Reg], start: Reg, stop: Reg) -> tuple[Reg, Reg]:
        if self.interior is None:
            return start, stop
        context, code = self.row.context, self.row.context.code
        low, high = row_values(context, self.interior.bounds, outer, self.interior.low, self.interior.high)
        return code.intrinsic("smax", start, low), code.intrinsic("smin", stop, high)


def _pinned(code: Code, number: Reg) -> Reg:
    """The same, but LLVM cannot compute what follows from it any earlier, which would be for every row."""
    effects = "nounwind willreturn memory(inaccessiblemem: readwrite)"
    return code.let("i64", 0, f'call i64 asm sideeffect "", "=r,0"({number}) {effects}')


def _masks_cheaply(machine: Machine, accesses: Iterable[Instr]) -> bool:
    return all(machine.masks_cheaply(BITS[accessed_element(i)], i.op == "store") for i in accesses)


def _may_repeat(function: Function, specialization: Specialization) -> bool:
    """Whether it never reads what it writes."""
    loads, points_to = invariant_loads(function, specialization), PointsTo(function)
    stores = (instr for instr in function.instructions() if instr.op == "store")
    unwritten = {*function.buffers()}.difference(*(points_to.of(store.args[0]) for store in stores))
    return all(
        instr in loads or split_pointer(instr.args[0])[0] in unwritten
        for instr in function.instructions()
        if instr.op == "load"
    )


def _guesses(body: Body, gang: Gang) -> bool:
    """An index that still wraps may do so between aligned vectors."""
    return any((p := body.shapes(gang).of(i.args[0])) and p.guess for i in body.home if i.op in ACCESSES)


def _forms(body: Body, gang: Gang) -> list[object]:
    patterns = (body.shapes(gang).of(instr) for instr in body.home if instr.type != "void")
    return [pattern and (pattern.parts, pattern.offsets, pattern.guess) for pattern in patterns]
