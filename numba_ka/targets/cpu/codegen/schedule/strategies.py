"""The versions of a kernel without groups whose loops gather: vectors, scalars and a wavefront."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.model import Function, Instr
from numba_ka.ir.ops import ACCESSES
from numba_ka.ir.passes.if_conversion import convert_ifs
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.costs import cost_of
from numba_ka.targets.cpu.codegen.emit.machine import Machine
from numba_ka.targets.cpu.codegen.emit.ops import CALL
from numba_ka.targets.cpu.codegen.emit.position_counter import FIRST, LAST, each_row
from numba_ka.targets.cpu.codegen.emit.text import Reg
from numba_ka.targets.cpu.codegen.emit.tournament import each_turn
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.lanes.loop_nest import has_free_rounds
from numba_ka.targets.cpu.codegen.memory.accesses import is_scattered
from numba_ka.targets.cpu.codegen.passes.multiply_adds import settle_multiply_adds
from numba_ka.targets.cpu.codegen.passes.row_walks import unroll_row_walks
from numba_ka.targets.cpu.codegen.schedule.body import Body
from numba_ka.targets.cpu.codegen.schedule.row_loop import RowLoop
from numba_ka.targets.cpu.codegen.schedule.wavefront import Wavefront, plan_wavefront
from numba_ka.targets.cpu.codegen.schedule.width import LONG_BODY, MOST_REGISTERS, choose_lanes, may_spin

_VECTORS, _SCALARS = 0, 1  # the wavefront comes third
# A loop with so little to do needs the loads of several vectors in flight: instructions, for each register.
_SHORT_LOOP = 5
_WORTH_REGROUPING = 32  # instructions a round
_BARE_LOOP, _LONG_LOOP = 32, 200  # instructions


def _may_have_versions(context: Context, body: Body) -> bool:
    return not (
        len(body.home) > LONG_BODY // 2 or context.prints or body.function.uses(CALL) or may_spin(body)
    )


def uneven_loops(context: Context, body: Body, rank: int) -> list[Loop]:
    """Those whose length follows the data, and whose rounds are worth regrouping the items for."""
    if not body.flow.loops or not context.machine.compresses or not _may_have_versions(context, body):
        return []
    shapes = body.shapes(Gang.of_row(rank, context.machine.lanes))
    gathering = gathering_loops(context, body, rank, only_divergent=False)

    def computes(loop: Loop) -> bool:
        work = sum(cost_of(instr) for block in loop.blocks for instr in block.instrs)
        tests = (source.terminator.args[0] for source, _ in loop.exits)
        return work >= _WORTH_REGROUPING and any(shapes.of(test) is None for test in tests)

    uneven = (loop for loop in body.flow.loops.values() if loop in shapes.divergence.loops)
    return [loop for loop in uneven if loop in gathering or computes(loop)]


def gathering_loops(context: Context, body: Body, rank: int, only_divergent: bool) -> list[Loop]:
    """Those in which neighbours' addresses lie apart, if the kernel may have two versions."""
    if not _may_have_versions(context, body):
        return []
    machine, gang = context.machine, Gang.of_row(rank, context.machine.lanes)
    shapes, moved = body.shapes(gang), body.row_moves(gang, machine)

    def gathers(access: Instr, loop: Loop) -> bool:
        if loop in shapes.divergence.loops and shapes.of(access.args[0]) is None:
            return True
        single = (
            access.op in ("load", "store") and access not in moved and is_scattered(shapes, machine, access)
        )
        is_global = body.points_to.spaces(access.args[0]) == {"global"}
        return single and is_global and not only_divergent and not body.is_lookup(access, gang, machine)

    return [
        loop
        for loop in body.flow.loops.values()
        if any(i.op in ACCESSES and gathers(i, loop) for block in loop.blocks for i in block.instrs)
    ]


def choose_vector_lanes(body: Body, machine: Machine, rank: int, gathering: list[Loop]) -> int | None:
    """None if no such loop differs in length between items."""
    probe = Gang.of_row(rank, machine.lanes)
    if not (divergent := body.shapes(probe).divergence.loops.intersection(gathering)):
        return None
    longest = max(sum(len(block.instrs) for block in loop.blocks) for loop in divergent)
    if longest > _SHORT_LOOP * machine.registers:
        doubles = longest <= _LONG_LOOP and not machine.avx512 and not body.function.buffers("private")
        return machine.lanes * (2 if doubles else 1)
    # What is left of a row runs in narrow vectors, and bare walks along many lists crowd the cache.
    few = rank > 1 or (longest <= _BARE_LOOP and choose_lanes(body, machine, probe) == 1)
    return machine.lanes * (2 if few else MOST_REGISTERS)


class Contenders:
    """All versions give the same results, and the fastest runs."""

    def __init__(self, context: Context, function: Function, rank: int, lanes: int | None) -> None:
        self.context, specialization = context, context.specialization
        settle_multiply_adds(function, context.machine.fma)
        across, along = function.copy(), function.copy()
        unroll_row_walks(across, specialization, rank - 1)
        normalize(across)
        self.vectors = RowLoop.of(context, Body(across, specialization), rank, lanes)
        self.lanes = self.vectors.gang.lanes
        free = filter(has_free_rounds, ControlFlow(along).loops.values())
        convert_ifs(along, eager={block for loop in free for block in loop.blocks})
        normalize(along)
        self.scalars = RowLoop.of(context, Body(along, specialization), rank, 1)
        find_loops = partial(uneven_loops, context, rank=rank)
        self.wavefront = plan_wavefront(context, Body(function, specialization), rank, find_loops)

    def write(self, extents: Sequence[Reg]) -> None:
        context, code, wavefront = self.context, self.context.code, self.wavefront
        with each_turn(context, 3 if wavefront else 2, self.lanes, FIRST, LAST) as (chosen, start, stop):
            with code.when(code.compare("eq", chosen, _VECTORS)), each_row(code, extents, start, stop) as row:
                self.vectors.write(*row)
            with code.when(code.compare("ne", chosen, _VECTORS)), context.remarks.silence():
                if wavefront:
                    self._write_with(wavefront, code.compare("eq", chosen, _SCALARS), extents, start, stop)
                else:
                    self._write_scalars(extents, start, stop)

    def _write_scalars(self, extents: Sequence[Reg], start: Reg, stop: Reg) -> None:
        with each_row(self.context.code, extents, start, stop) as row:
            self.scalars.write(*row)

    def _write_with(
        self, wavefront: Wavefront, singly: Reg, extents: Sequence[Reg], start: Reg, stop: Reg
    ) -> None:
        """The scalar version also serves the items that the wavefront rejects."""
        code = self.context.code
        position, first, last = code.initialised(start), code.initialised(start), code.initialised(stop)
        wavefront.rejected.clear()
        head, scalars, end = code.start_loop(), code.fresh("scalars"), code.fresh("end")
        with code.when(code.compare("sgt", code.get(wavefront.rejected.count), 0), likely=False):
            code.set(first, number := wavefront.take_rejected(extents))
            code.set(last, code.binary("add", number, 1))
            code.jump(scalars)
        code.branch(code.compare("sge", code.get(position), stop), end)
        with code.when(code.negate(singly)):
            wavefront.write(extents, position, stop)
            code.jump(head)
        code.set(position, stop)
        code.jump(scalars, then=scalars)
        with code.scope():
            self._write_scalars(extents, code.get(first), code.get(last))
        code.jump(head, then=end)
