"""Gives every item its own part of each private buffer."""

from __future__ import annotations

from collections.abc import Callable

from numba_ka.ir.analysis.addresses import split_pointer
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Buffer, Function, Instr, Value, byte_size, i64
from numba_ka.ir.ops import ACCESSES, accessed_type
from numba_ka.ir.passes.simplify import remove_dead_code


@ir_pass
def lay_out_private(function: Function, items: int, item_number: Callable[[Builder], Value]) -> None:
    """Interleave the items' elements, so that `a[k]` with one `k` for all is a contiguous vector.

    A buffer with elements of several sizes, or whose address escapes, stays in one piece for each item.
    """
    buffers = function.buffers("private")
    if not buffers:
        return
    sizes = _element_sizes(function, buffers)
    prologue = Builder([])
    item = item_number(prologue)
    storage = {
        b: Buffer("private", (b.size + -b.size % b.alignment) * items, 64, b.location) for b in buffers
    }

    def expand(instr: Instr, builder: Builder) -> None:
        start, offsets = split_pointer(instr.args[0]) if instr.op in ACCESSES else (instr, [])
        if isinstance(start, Buffer) and start in sizes:
            distance: Value = i64(0)
            for offset in offsets:
                distance = builder.binary("add", distance, offset)
            row = builder.emit("ptradd", "ptr", storage[start], builder.binary("mul", distance, items))
            instr.args[0] = builder.emit("ptradd", "ptr", row, builder.binary("mul", item, sizes[start]))

    rewrite(function, expand)
    pieces: dict[Value, Value] = {
        buffer: prologue.emit("ptradd", "ptr", whole, prologue.binary("mul", item, whole.size // items))
        for buffer, whole in storage.items()
    }
    function.replace(pieces)
    function.blocks[0].instrs[:0] = prologue.instrs
    remove_dead_code(function)


def _element_sizes(function: Function, buffers: list[Buffer]) -> dict[Buffer, int]:
    points_to = PointsTo(function)
    found: dict[Value, set[int]] = {buffer: set() for buffer in buffers}
    for instr in function.instructions():
        for position, arg in enumerate(instr.args):
            for root in (
                points_to.of(arg) & found.keys() if arg.type == "ptr" and instr.op != "ptradd" else ()
            ):
                size = 0
                if instr.op in ACCESSES and position == 0 and split_pointer(arg)[0] is root:
                    size = byte_size(accessed_type(instr))
                aligned = instr.op not in ("load", "store") or instr.alignment >= size
                found[root].add(size if aligned else 0)
    return {
        buffer: min(found[buffer]) for buffer in buffers if len(found[buffer]) == 1 and 0 not in found[buffer]
    }
