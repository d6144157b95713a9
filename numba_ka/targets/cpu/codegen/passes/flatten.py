"""Numbers the items along one axis, for launches whose rows do not suit a vector."""

from __future__ import annotations

import math
from collections.abc import Sequence

from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Block, Function, Instr, Value, i64
from numba_ka.ir.passes.declarations import geometry
from numba_ka.specialization import ArraySpec, Specialization, leaves


def _unravel(
    function: Function, op: str, extents: Sequence[Value], kept: int = 0
) -> tuple[Block, list[Value]]:
    """Derive the ids after the `kept` axes from one, in a new entry block that still lacks its terminator."""
    entry = Block()
    builder = Builder(entry.instrs)
    rest: Value = builder.emit(op, "i64", attr=kept)
    position: list[Value] = []
    for extent in reversed(extents[kept + 1 :]):
        position.insert(0, builder.binary("urem", rest, extent))
        rest = builder.binary("udiv", rest, extent)
    position.insert(0, rest)
    rewrite(
        function,
        lambda instr, _: position[instr.axis - kept] if instr.op == op and instr.axis >= kept else None,
    )
    function.blocks.insert(0, entry)
    return entry, position


@ir_pass
def flatten_items(function: Function, rank: int, kept: int = 0) -> None:
    extents = [geometry(function, "ndrange", axis) for axis in range(rank)]
    entry, _ = _unravel(function, "global_id", extents, kept)
    Builder(entry.instrs).jump(function.blocks[1])


def launch_shaped_extents(function: Function, specialization: Specialization) -> dict[Value, Value]:
    """For C-ordered arrays of the launch's rank, the extents that place a row, each with ndrange's own."""
    rank, specs = len(specialization.groupsize), dict(leaves(specialization.arguments))
    found: dict[Value, Value] = {}
    for param in list(function.params):
        role, _, path, axis = param.parameter
        spec = specs.get(path) if role == "shape" and axis else None
        if isinstance(spec, ArraySpec) and spec.ndim == rank and spec.layout == "C":
            found[param] = geometry(function, "ndrange", axis)
    return found


@ir_pass
def flatten_group(function: Function, specialization: Specialization) -> tuple[int]:
    """Gives the new group size. Items outside ndrange return at once."""
    groupsize = specialization.groupsize
    entry, position = _unravel(function, "local_id", [i64(size) for size in groupsize])
    builder = Builder(entry.instrs)
    inside: Value = builder.compare("eq", i64(0), 0)
    for axis, size in enumerate(() if specialization.whole_groups else groupsize):
        first = builder.binary("mul", builder.emit("group_id", "i64", attr=axis), size)
        within = builder.compare(
            "slt", builder.binary("add", first, position[axis]), geometry(function, "ndrange", axis)
        )
        inside = builder.binary("and", inside, within)
    function.blocks.append(Block([Instr("ret", "void")]))
    builder.branch(inside, function.blocks[1], function.blocks[-1])
    return (math.prod(groupsize),)
