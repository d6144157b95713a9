"""Computes what is the same for a whole row of items."""

from __future__ import annotations

from collections.abc import Sequence

from numba_ka.ir.model import Function, Value
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.text import Reg
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.schedule.body import Body


def row_values(context: Context, function: Function, outer: Sequence[Reg], *wanted: Value) -> list[Reg]:
    """The function is one block of arithmetic, and `outer` is the row's position."""
    with context.code.scope():
        values = Body(function, context.specialization).values(context, Gang.of_row(len(outer) + 1, 1))
        for instr in function.instructions():
            if instr.op == "global_id":
                values.bind_scalars(instr, [outer[instr.axis]])
            elif instr.args:
                values.scalars(instr)
        return list(map(values.scalar, wanted))
