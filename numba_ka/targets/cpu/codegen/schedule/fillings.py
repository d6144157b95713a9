"""Fills a thread's tables before the items that read them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from numba_ka.ir.model import Function, Param
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.position_counter import FIRST, LAST, each_row
from numba_ka.targets.cpu.codegen.emit.text import Reg, constant
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.schedule.body import Body
from numba_ka.targets.cpu.codegen.schedule.row_loop import lanes_within

STRIP = 2048  # columns


class _RowWriter(Protocol):
    def write(self, outer: Sequence[Reg], start: Reg, stop: Reg) -> None: ...


def fill(context: Context, filling: Function, start: Reg, stop: Reg) -> None:
    code, gang = context.code, Gang.of_row(1, 2 * context.machine.lanes)
    normalize(filling)
    body, origin = Body(filling, context.specialization), code.binary("and", start, -gang.lanes)
    with context.remarks.silence(), code.count(origin, stop, gang.lanes, unroll=False) as first:
        mask = lanes_within(code, gang.lanes, first, start, stop) if filling.uses("load") else None
        body.write(context, gang, mask, {"global_id": [first]}, {}, whole_kernel=True)


def write_in_strips(
    context: Context, rows: _RowWriter, filling: Function, origin: Param, extents: Sequence[Reg]
) -> None:
    """All the rows of a range take each strip of columns in turn. Within one row, only its own are filled."""
    code, width = context.code, extents[-1]
    left = code.binary("urem", FIRST, width)
    right = code.binary("add", left, code.binary("sub", LAST, FIRST))
    left = code.select(code.compare("sle", right, width), left, constant("i64", 0))
    right = code.intrinsic("smin", right, width)
    with code.count(code.binary("and", left, -STRIP), right, STRIP, unroll=False) as strip:
        context.inputs[origin], end = strip, code.intrinsic("smin", code.offset(strip, STRIP), right)
        fill(context, filling, code.intrinsic("smax", strip, left), end)
        with each_row(code, extents, FIRST, LAST) as (outer, start, stop):
            start, stop = code.intrinsic("smax", start, strip), code.intrinsic("smin", stop, end)
            with code.when(code.compare("slt", start, stop)):
                rows.write(outer, start, stop)
