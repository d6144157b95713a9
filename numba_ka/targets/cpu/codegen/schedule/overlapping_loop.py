"""A loop over a row that needs no masks, for kernels whose items may run twice.

A vector starts at any item, and the last one overlaps the one before. The few items whose indices wrap or are
clamped run singly, so the vectors need no test for that.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from numba_ka.ir.analysis.interleave_groups import accessed_element
from numba_ka.ir.analysis.read_only import invariant_loads
from numba_ka.ir.model import BITS, Function, Instr
from numba_ka.ir.ops import ACCESSES, PURE
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.optimism import merge_expectations
from numba_ka.specialization import Specialization
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.machine import Machine
from numba_ka.targets.cpu.codegen.emit.text import Reg
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.passes.multiply_adds import settle_multiply_adds
from numba_ka.targets.cpu.codegen.passes.row_interior import (
    RowInterior,
    find_row_interior,
    keep_row_interior,
)
from numba_ka.targets.cpu.codegen.schedule.body import Body
from numba_ka.targets.cpu.codegen.schedule.row_loop import RowLoop, make_usual
from numba_ka.targets.cpu.codegen.schedule.width import dense_lanes, plan

_WIDEST_HALO = 3  # items at each end
_MANY_GUESSES = 6  # accesses
_SHORT_BODY = 300  # instructions
_SHORTEST_ROW = 20  # items
_FAR = 2**62


class OverlappingLoop(NamedTuple):
    """Outside the `interior` of its general version, items run singly."""

    row: RowLoop
    interior: RowInterior | None

    @classmethod
    def of(cls, context: Context, body: Body, rank: int) -> OverlappingLoop | None:
        specialization, machine = context.specialization, context.machine
        if not _may_repeat(body.function, specialization):
            return None
        settled = body.function.copy()
        settle_multiply_adds(settled, machine.fma)
        probe = Gang.of_row(rank, machine.lanes)
        guessed = [
            i for i in body.home if i.op in ACCESSES and (p := body.shapes(probe).of(i.args[0])) and p.guess
        ]
        interior, inner = (
            find_row_interior(settled, rank - 1, _SHORTEST_ROW) if guessed else None,
            settled.copy(),
        )
        if interior and interior.has_halo(_widest_halo(body, guessed, machine, rank)):
            keep_row_interior(inner, find_row_interior(inner, rank - 1, _SHORTEST_ROW))
        elif guessed or rank == 1:  # one row has but one end
            return None
        elif body.flow.loops and _masks_cheaply(machine, (i for i in body.home if i.op == "load")):
            return None  # a narrow masked vector is less work than a wide one
        general = body
        if make_usual(context, inner, rank) or interior:
            merge_expectations(inner)
            normalize(inner)
            body, general = Body(inner, specialization), Body(settled, specialization)
        usual, aligned = plan(context, body, partial(Gang.of_row, rank), None)
        if interior:  # a row that is shorter than a vector runs masked
            aligned = Gang.of_row(
                rank, min(aligned.lanes, max(2 * machine.lanes, dense_lanes(usual, context, probe)))
            )
        gang = aligned._replace(aligned=False)
        if gang.lanes == 1 or _forms(usual, gang) != _forms(usual, aligned):
            return None
        return cls(RowLoop(context, usual, gang, general, Gang.of_row(rank, machine.lanes)), interior)

    def write(self, outer: Sequence[Reg], start: Reg, stop: Reg, prefetch: bool = True) -> None:
        row, code, lanes = self.row, self.row.context.code, self.row.gang.lanes
        low, high = self._bounds(start, stop)
        position, limit = code.initialised(start), code.initialised(high)
        edge, end, head = code.fresh("edge"), code.fresh("end"), code.start_loop()
        here, last = code.get(position), code.offset(high, -lanes)
        has_room = code.compare("sle", low, last)
        code.branch(code.compare("sge", here, stop), end)

        def retreat(failed: Reg) -> None:
            """The last vector may have left finished items half done. They run again, but it must not."""
            code.set(position, failed)
            code.set(limit, code.select(code.compare("eq", failed, last), low, high))
            code.jump(edge)

        is_inside = code.compare("sge", here, low), code.compare("slt", here, code.get(limit))
        with code.when(code.both(has_room, *is_inside)):
            row.write_whole(outer, here, high, prefetch, retreat)
            code.set(position, high)
            code.jump(head)
        if self.interior:
            at_an_end = code.binary(
                "or",
                code.compare("slt", here, low),
                code.compare("sge", code.offset(here, _WIDEST_HALO), stop),
            )
            with code.when(code.both(has_room, at_an_end)), row.context.remarks.silence():
                single = Gang.of_row(len(outer) + 1, 1)
                row.general.write(row.context, single, None, {"global_id": [*outer, here]}, {}, True)
                code.set(position, code.offset(here, 1))
                code.jump(head)
        code.jump(edge, then=edge)
        here = code.get(position)
        code.set(position, row.write_masked(outer, code.binary("and", here, -row.edge.lanes), here, stop))
        code.jump(head, then=end)

    def _bounds(self, start: Reg, stop: Reg) -> tuple[Reg, Reg]:
        if self.interior is None:
            return start, stop
        code = self.row.context.code
        with code.scope():
            values = self.row.general.values(self.row.context, self.row.edge)
            for limit, distance in self.interior.furthest.items():
                bounded = code.intrinsic("smin", code.intrinsic("smax", values.scalar(limit), -_FAR), _FAR)
                stop = code.intrinsic("smin", stop, code.offset(bounded, -distance))
        return code.intrinsic("smax", start, self.interior.least), stop


def _widest_halo(body: Body, guessed: list[Instr], machine: Machine, rank: int) -> int:
    """How many single items cost less than a vector whose accesses wrap."""
    if body.flow.loops:
        return 0
    if not _masks_cheaply(machine, guessed):
        return _WIDEST_HALO
    is_worthwhile = len(body.home) <= _SHORT_BODY and (rank > 1 or len(guessed) >= _MANY_GUESSES)
    return (_WIDEST_HALO - 1) * is_worthwhile


def _masks_cheaply(machine: Machine, accesses: Iterable[Instr]) -> bool:
    return all(machine.masks_cheaply(BITS[accessed_element(i)], i.op == "store") for i in accesses)


def _may_repeat(function: Function, specialization: Specialization) -> bool:
    """Whether it only stores, to arrays that it never reads."""
    harmless, loads = (
        (*PURE, "phi", "br", "ret", "global_id", "store"),
        invariant_loads(function, specialization),
    )
    return not function.buffers("private") and all(
        instr.op in harmless or instr in loads for instr in function.instructions()
    )


def _forms(body: Body, gang: Gang) -> list[object]:
    patterns = (body.shapes(gang).of(instr) for instr in body.home if instr.type != "void")
    return [pattern and (pattern.parts, pattern.offsets, pattern.guess) for pattern in patterns]
