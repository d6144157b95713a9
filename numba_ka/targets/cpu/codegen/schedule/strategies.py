"""The versions of a kernel without groups whose loops gather: vectors, scalars and a wavefront."""

from __future__ import annotations

from collections.abc import Sequence

from numba_ka.ir.analysis.cfg import Loop
from numba_ka.ir.model import Instr
from numba_ka.ir.ops import ACCESSES
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.ops import CALL
from numba_ka.targets.cpu.codegen.emit.position_counter import FIRST, LAST, each_row
from numba_ka.targets.cpu.codegen.emit.text import Reg
from numba_ka.targets.cpu.codegen.emit.tournament import each_turn
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.memory.accesses import is_scattered
from numba_ka.targets.cpu.codegen.passes.multiply_adds import settle_multiply_adds
from numba_ka.targets.cpu.codegen.schedule.body import Body
from numba_ka.targets.cpu.codegen.schedule.row_loop import RowLoop
from numba_ka.targets.cpu.codegen.schedule.wavefront import Wavefront, plan_wavefront
from numba_ka.targets.cpu.codegen.schedule.width import LONG_BODY, MOST_REGISTERS, choose_lanes, may_spin

_VECTORS, _SCALARS = 0, 1  # the wavefront comes third
# A loop with so little to do needs the loads of several vectors in flight: instructions, for each register.
_SHORT_LOOP = 5
_BARE_LOOP, _LONG_LOOP = 32, 200  # instructions


def gathering_loops(context: Context, body: Body, rank: int, only_divergent: bool) -> list[Loop]:
    """Those in which neighbours' addresses lie apart, if the kernel may have two versions."""
    if len(body.home) > LONG_BODY // 2 or context.prints or body.function.uses(CALL) or may_spin(body):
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


class Contenders:
    """All versions give the same results, and the fastest runs."""

    def __init__(self, context: Context, body: Body, rank: int, loops: list[Loop]) -> None:
        self.context, machine, function = context, context.machine, body.function
        probe = Gang.of_row(rank, machine.lanes)
        divergent = body.shapes(probe).divergence.loops.intersection(loops)
        longest = max((sum(len(block.instrs) for block in loop.blocks) for loop in divergent), default=0)
        registers = MOST_REGISTERS if longest <= _SHORT_LOOP * machine.registers else 1
        if registers == 1 and longest <= _LONG_LOOP and not function.buffers("private"):
            registers = 2 if machine.lanes <= 8 else 1
        # What is left of a row runs in narrow vectors, and bare walks along many lists crowd the cache.
        if rank > 1 or (longest <= _BARE_LOOP and choose_lanes(body, machine, probe) == 1):
            registers = min(registers, 2)
        settle_multiply_adds(function, machine.fma)
        body = Body(function, context.specialization)
        self.vectors = RowLoop.of(context, body, rank, machine.lanes * registers if divergent else None)
        self.scalars, self.lanes = RowLoop.of(context, body, rank, 1), self.vectors.gang.lanes

        def uneven_loops(body: Body) -> list[Loop]:
            gathering = gathering_loops(context, body, rank, only_divergent=False)
            return [loop for loop in gathering if loop in body.shapes(probe).divergence.loops]

        self.wavefront = plan_wavefront(context, function, rank, uneven_loops) if divergent else None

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
