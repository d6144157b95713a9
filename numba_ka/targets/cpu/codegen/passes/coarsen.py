"""Makes one item of those along a launch's short last axes, such as the 3 of `ndrange=(n, 3)`."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack

from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, Cursor
from numba_ka.ir.model import Block, Function, Value, i64
from numba_ka.ir.passes.simplify import simplify


@ir_pass
def coarsen(function: Function, extents: Mapping[int, int]) -> None:
    """The kernel then loops over these axes, which are given with their extents."""
    entry, end = Block(), Block()
    cursor = Cursor(function, entry)
    cursor.move_to(entry)
    cursor.location = function.blocks[0].terminator.location
    with ExitStack() as loops:
        counters: dict[int, Value] = {
            axis: loops.enter_context(cursor.counting(i64(0), i64(extent), i64(1)))
            for axis, extent in extents.items()
        }
        cursor.jump(function.blocks[0])
        cursor.move_to(end)
    cursor.emit("ret", "void")
    for block in function.blocks:
        if not block.successors:
            Builder(block.instrs, block.instrs.pop().location).jump(end)
    function.replace(
        {i: counters[i.axis] for i in function.instructions() if i.op == "global_id" and i.axis in counters}
    )
    function.blocks = [entry, *function.blocks, end, *cursor.added]
    simplify(function)
