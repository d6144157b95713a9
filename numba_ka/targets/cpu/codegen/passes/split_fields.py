"""Gives each field of a shared array of short rows, such as the parts of a complex number, its own plane."""

from __future__ import annotations

import math

from numba_ka.ir.analysis.addresses import split_offset, split_pointer
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Buffer, Function, Instr, Value, byte_size, i64
from numba_ka.ir.ops import ACCESSES, accessed_type
from numba_ka.ir.passes.simplify import simplify

_MOST_FIELDS = 4


@ir_pass
def split_shared_fields(function: Function) -> None:
    """Neighbouring items then use neighbouring elements, and need no shuffles."""
    layouts = {
        buffer: layout
        for buffer, accesses in _accesses(function).items()
        if (layout := _row_layout(buffer, accesses))
    }

    def expand(instr: Instr, builder: Builder) -> None:
        start = split_pointer(instr.args[0])[0] if instr.op in ACCESSES else None
        if not isinstance(start, Buffer) or start not in layouts:
            return
        (size, fields), (constant, terms) = layouts[start], split_offset(instr.args[0])
        row, field = divmod(constant // size, fields)
        offset: Value = i64(field * start.size // fields + row * size)
        for value, scale in terms:
            offset = builder.binary("add", builder.binary("mul", value, scale // fields), offset)
        instr.args[0] = builder.emit("ptradd", "ptr", start, offset)
        instr.attr = size if instr.op in ("load", "store") else instr.attr

    if layouts:
        rewrite(function, expand)
        simplify(function)


def _accesses(function: Function) -> dict[Buffer, list[Instr]]:
    """For each shared buffer whose address goes only to accesses, and only through `ptradd`."""
    found: dict[Buffer, list[Instr]] = {buffer: [] for buffer in function.buffers("shared")}
    points_to = PointsTo(function)
    for instr in function.instructions() if found else ():
        for position, arg in enumerate(instr.args):
            for root in points_to.of(arg) if arg.type == "ptr" and instr.op != "ptradd" else ():
                if isinstance(root, Buffer) and root in found:
                    if instr.op in ACCESSES and position == 0:
                        found[root].append(instr)
                    else:
                        del found[root]
    return found


def _row_layout(buffer: Buffer, accesses: list[Instr]) -> tuple[int, int] | None:
    """The size of a field and their number, if every access names its field by a constant."""
    sizes = {byte_size(accessed_type(access)) for access in accesses}
    offsets = [split_offset(access.args[0]) for access in accesses]
    stride = math.gcd(*(scale for _, terms in offsets for _, scale in terms))
    if len(sizes) != 1 or not stride or buffer.size % stride:
        return None
    (size,) = sizes
    whole = stride % size == 0 and all(constant % size == 0 for constant, _ in offsets)
    return (size, stride // size) if whole and 1 < stride // size <= _MOST_FIELDS else None
