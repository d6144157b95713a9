"""Takes a strip of items through one round of a kernel's loop after another. See `passes.interchange`."""

from __future__ import annotations

from collections.abc import Sequence

from numba_ka.ir.model import Function
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.polling import Toll, pay
from numba_ka.targets.cpu.codegen.emit.text import Reg
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.passes.interchange import Interchange, keep_one_round, round_parameter
from numba_ka.targets.cpu.codegen.schedule.body import Body
from numba_ka.targets.cpu.codegen.schedule.row_loop import RowLoop

_STRIP = 1024  # items


class Strips:
    def __init__(self, context: Context, function: Function, found: Interchange, rank: int) -> None:
        self.context, specialization = context, context.specialization
        with context.code.scope():
            values = Body(function, specialization).values(context, Gang.of_row(rank, 1))
            self.first_round, self.end_round = values.scalar(found.start), values.scalar(found.stop)
        self.round = function.param(round_parameter(function, specialization, found))
        context.rounds.add(self.round)
        context.strip = _STRIP
        keep_one_round(function, found.loop, self.round)
        self.row = RowLoop.of(context, Body(function, specialization), rank)

    def write(self, outer: Sequence[Reg], start: Reg, stop: Reg) -> None:
        code = self.context.code
        with (
            code.when(code.compare("slt", self.first_round, self.end_round)),
            code.count(code.binary("and", start, -self.row.gang.lanes), stop, _STRIP, unroll=False) as strip,
            code.count(self.first_round, self.end_round, 1, unroll=False) as number,
        ):
            self.context.inputs[self.round] = number
            first = code.intrinsic("smax", strip, start)
            self.row.write(
                outer, first, code.intrinsic("smin", code.offset(strip, _STRIP), stop), prefetch=False
            )
            pay(self.context, Toll(_STRIP * self.row.general.tolls.work // self.row.gang.lanes, polls=True))
