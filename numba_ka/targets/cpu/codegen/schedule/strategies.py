"""A vector and a scalar version of a kernel without groups whose loops gather. The faster runs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from numba_ka.ir.analysis.cfg import Loop
from numba_ka.ir.model import Instr
from numba_ka.ir.ops import ACCESSES
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.ops import CALL
from numba_ka.targets.cpu.codegen.emit.text import Reg
from numba_ka.targets.cpu.codegen.emit.tournament import run_fastest
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.memory.accesses import is_scattered
from numba_ka.targets.cpu.codegen.passes.multiply_adds import settle_multiply_adds
from numba_ka.targets.cpu.codegen.schedule.body import Body
from numba_ka.targets.cpu.codegen.schedule.row_loop import RowLoop
from numba_ka.targets.cpu.codegen.schedule.width import LONG_BODY, choose_lanes, may_spin

# A loop with so little to do needs the loads of several vectors in flight: instructions, for each register.
_SHORT_LOOP = 5
_BARE_LOOP = 32  # instructions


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
    """Both versions give the same results."""

    def __init__(self, context: Context, body: Body, rank: int, loops: list[Loop]) -> None:
        self.context, machine, function = context, context.machine, body.function
        probe = Gang.of_row(rank, machine.lanes)
        divergent = body.shapes(probe).divergence.loops.intersection(loops)
        longest = max((sum(len(block.instrs) for block in loop.blocks) for loop in divergent), default=0)
        registers = machine.registers // 8 if longest <= _SHORT_LOOP * machine.registers else 1
        # What is left of a row runs in narrow vectors, and bare walks along many lists crowd the cache.
        if rank > 1 or (longest <= _BARE_LOOP and choose_lanes(body, machine, probe) == 1):
            registers = min(registers, 2)
        settle_multiply_adds(function, machine.fma)
        body = Body(function, context.specialization)
        self.vectors = RowLoop.of(context, body, rank, machine.lanes * registers if divergent else None)
        self.scalars, self.lanes = RowLoop.of(context, body, rank, 1), self.vectors.gang.lanes

    def write(self, outer: Sequence[Reg], start: Reg, stop: Reg) -> None:
        def write_scalars(start: Reg, stop: Reg) -> None:
            with self.context.remarks.silence():
                self.scalars.write(outer, start, stop)

        run_fastest(
            self.context, [partial(self.vectors.write, outer), write_scalars], self.lanes, start, stop
        )
