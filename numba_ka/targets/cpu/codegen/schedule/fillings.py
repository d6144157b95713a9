"""Fills a thread's tables before the items that read them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from numba_ka.ir.model import Function, Param
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.position_counter import FIRST, LAST
from numba_ka.targets.cpu.codegen.emit.text import Reg, constant
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.schedule.body import Body
from numba_ka.targets.cpu.codegen.schedule.row_loop import lanes_within

STRIP = 2048  # columns
GRAIN = 32  # entries; a table holds a multiple, since whole vectors fill it


def fill(context: Context, filling: Function, start: Reg, stop: Reg) -> None:
    code, gang = context.code, Gang.of_row(1, min(2 * context.machine.lanes, GRAIN))
    normalize(filling)
    body, origin = Body(filling, context.specialization), code.binary("and", start, -gang.lanes)
    with context.remarks.silence(), code.count(origin, stop, gang.lanes, unroll=False) as first:
        mask = lanes_within(code, gang.lanes, first, start, stop) if filling.uses("load") else None
        body.write(context, gang, mask, {"global_id": [first]}, {}, whole_kernel=True)


@contextmanager
def each_filled_range(
    context: Context, filling: Function, origin: Param, extents: Sequence[Reg]
) -> Iterator[tuple[Reg, Reg]]:
    """A loop over the parts of the thread's range, during which the tables hold their columns.

    Rows that are wider than a strip take each strip in turn. Within one row, only its own columns are filled.
    """
    code, width = context.code, extents[-1]
    top = code.binary("sub", FIRST, left := code.binary("urem", FIRST, width))
    length, is_wide = code.binary("sub", LAST, top), code.compare("sgt", width, STRIP)
    left = code.select(code.compare("sle", length, width), left, constant("i64", 0))
    right = code.intrinsic("smin", length, width)
    with code.count(code.binary("and", left, -STRIP), right, STRIP, unroll=False) as strip:
        context.inputs[origin], end = strip, code.intrinsic("smin", code.offset(strip, STRIP), right)
        fill(context, filling, code.intrinsic("smax", strip, left), end)
        with code.count(top, LAST, code.select(is_wide, width, length), unroll=False) as row:
            start = code.intrinsic("smax", code.offset(row, strip), FIRST)
            stop = code.intrinsic("smin", code.offset(row, code.select(is_wide, end, length)), LAST)
            with code.when(code.compare("slt", start, stop)):
                yield start, stop
