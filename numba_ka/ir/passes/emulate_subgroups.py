"""Emulates `shuffle` and `ballot` with shared memory and subgroup barriers."""

from __future__ import annotations

import math

from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.expansions.subgroups import local_index, mask_type
from numba_ka.ir.model import Buffer, Const, Function, Instr, Value, byte_size
from numba_ka.specialization import Specialization


@ir_pass
def emulate_subgroups(function: Function, specialization: Specialization) -> None:
    """Each subgroup has a place of its own, so they need not keep in step."""
    size = specialization.traits.subgroup_size
    subgroups = -(-math.prod(specialization.groupsize) // size)
    width = max((byte_size(i.type) for i in function.instructions() if i.op == "shuffle"), default=4)
    word = mask_type(size)
    step = byte_size(word)
    lanes, masks = Buffer("shared", subgroups * size * width, 8), Buffer("shared", subgroups * step, step)

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op not in ("shuffle", "ballot"):
            return None
        index = local_index(builder, specialization, "i64")

        def place(buffer: Buffer, position: Value, stride: int) -> Value:
            return builder.emit("ptradd", "ptr", buffer, builder.binary("mul", position, stride))

        if instr.op == "shuffle":
            value, lane = instr.args
            source = builder.binary(
                "add", builder.binary("and", index, -size), builder.binary("and", lane, size - 1)
            )
            builder.emit("store", "void", place(lanes, index, width), value, attr=width)
            builder.emit("subgroup_barrier", "void")
            result: Value = builder.emit("load", instr.type, place(lanes, source, width), attr=width)
        else:
            mask = place(masks, builder.binary("udiv", index, size), step)
            builder.emit("store", "void", mask, Const(word, 0), attr=step)
            builder.emit("subgroup_barrier", "void")
            builder.emit("atomic", word, mask, lane_bit(builder, instr.args[0], index, size), attr="or")
            builder.emit("subgroup_barrier", "void")
            result = builder.resize(builder.emit("load", word, mask, attr=step), "i64", "zext")
        builder.emit("subgroup_barrier", "void")
        return result

    rewrite(function, expand)


def lane_bit(builder: Builder, truth: Value, index: Value, size: int) -> Value:
    """An item's share of a ballot."""
    word = mask_type(size)
    lane = builder.resize(builder.binary("and", index, size - 1), word)
    return builder.binary("shl", builder.resize(truth, word, "zext"), lane)
