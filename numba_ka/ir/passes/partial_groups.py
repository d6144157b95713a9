"""Keeps the items that lie outside ndrange from running, on a device that only starts whole groups."""

from __future__ import annotations

from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import TRUE, Block, Function, Instr, Value
from numba_ka.ir.passes.declarations import geometry
from numba_ka.specialization import Specialization


@ir_pass
def exclude_outside_items(function: Function, specialization: Specialization, uses_groups: bool) -> None:
    """Make them return at once. The test reads `global_id`, or with `uses_groups` the group and local ids."""
    axes = [axis for axis, size in enumerate(specialization.groupsize) if size > 1 or not uses_groups]
    if specialization.whole_groups or not axes:
        return
    test, leave = Block(), Block([Instr("ret", "void")])
    builder = Builder(test.instrs)
    inside: Value = TRUE
    for axis in axes:
        if uses_groups:
            group = builder.emit("group_id", "i64", attr=axis)
            first = builder.binary("mul", group, specialization.groupsize[axis])
            position = builder.binary("add", first, builder.emit("local_id", "i64", attr=axis))
        else:
            position = builder.emit("global_id", "i64", attr=axis)
        within = builder.compare("slt", position, geometry(function, "ndrange", axis))
        inside = within if inside is TRUE else builder.binary("and", inside, within)
    builder.branch(inside, function.blocks[0], leave)
    function.blocks = [test, *function.blocks, leave]
