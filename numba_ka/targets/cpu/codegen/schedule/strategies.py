"""A vector and a scalar version of a kernel without groups whose loops follow the data. The faster runs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from numba_ka.ir.analysis.cfg import Loop
from numba_ka.ir.model import Function
from numba_ka.ir.ops import ACCESSES, HOST_CALLS
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.text import Reg
from numba_ka.targets.cpu.codegen.emit.tournament import run_fastest
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.passes.multiply_adds import settle_multiply_adds
from numba_ka.targets.cpu.codegen.schedule.body import Body
from numba_ka.targets.cpu.codegen.schedule.row_loop import RowLoop
from numba_ka.targets.cpu.codegen.schedule.width import LONG_BODY, may_spin

# A loop with so little to do needs the loads of several vectors in flight: instructions, for each register.
_SHORT_LOOP = 5


def gathering_loops(context: Context, body: Body, rank: int) -> list[Loop]:
    """Those whose length and addresses differ between neighbours, if the kernel may have two versions."""
    if len(body.home) > LONG_BODY // 2 or body.function.uses(*HOST_CALLS) or may_spin(body):
        return []
    shapes = body.shapes(Gang.of_row(rank, context.machine.lanes))
    gathering = {block for i, block in body.home.items() if i.op in ACCESSES and shapes.of(i.args[0]) is None}
    loops = (loop for loop in body.flow.loops.values() if loop in shapes.divergence.loops)
    return [loop for loop in loops if not gathering.isdisjoint(loop.blocks)]


class Contenders:
    """Both versions give the same results."""

    def __init__(self, context: Context, function: Function, rank: int, loops: list[Loop]) -> None:
        longest = max(sum(len(block.instrs) for block in loop.blocks) for loop in loops)
        machine = context.machine
        is_short = longest <= _SHORT_LOOP * machine.registers
        self.context, self.lanes = context, machine.lanes * (machine.registers // 8 if is_short else 1)
        settle_multiply_adds(function, machine.fma)
        self.vectors, self.scalars = (RowLoop.of(context, function, rank, lanes) for lanes in (self.lanes, 1))

    def write(self, outer: Sequence[Reg], start: Reg, stop: Reg) -> None:
        def write_scalars(start: Reg, stop: Reg) -> None:
            with self.context.remarks.silence():
                self.scalars.write(outer, start, stop)

        run_fastest(
            self.context, [partial(self.vectors.write, outer), write_scalars], self.lanes, start, stop
        )
