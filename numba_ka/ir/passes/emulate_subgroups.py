"""Emulates `shuffle` and `ballot` with shared memory and subgroup barriers."""

from __future__ import annotations

import math

from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Buffer, Const, Function, Instr, Value, byte_size
from numba_ka.specialization import Specialization


def local_index(builder: Builder, groupsize: tuple[int, ...]) -> Value:
    position = [builder.emit("local_id", "i64", attr=axis) for axis in range(len(groupsize))]
    return builder.row_major(position, groupsize)


@ir_pass
def emulate_subgroups(function: Function, specialization: Specialization) -> None:
    """For subgroups of up to 32 items. Each has a place of its own, so subgroups need not keep in step."""
    size = specialization.traits.subgroup_size
    subgroups = -(-math.prod(specialization.groupsize) // size)
    width = max((byte_size(i.type) for i in function.instructions() if i.op == "shuffle"), default=4)
    lanes, masks = Buffer("shared", subgroups * size * width, 8), Buffer("shared", subgroups * 4, 4)

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op not in ("shuffle", "ballot"):
            return None
        index = local_index(builder, specialization.groupsize)

        def place(buffer: Buffer, position: Value, step: int) -> Value:
            return builder.emit("ptradd", "ptr", buffer, builder.binary("mul", position, step))

        if instr.op == "shuffle":
            value, lane = instr.args
            source = builder.binary(
                "add", builder.binary("and", index, -size), builder.binary("and", lane, size - 1)
            )
            builder.emit("store", "void", place(lanes, index, width), value, attr=width)
            builder.emit("subgroup_barrier", "void")
            result: Value = builder.emit("load", instr.type, place(lanes, source, width), attr=width)
        else:
            mask = place(masks, builder.binary("udiv", index, size), 4)
            builder.emit("store", "void", mask, Const("i32", 0), attr=4)
            builder.emit("subgroup_barrier", "void")
            builder.emit("atomic", "i32", mask, lane_bit(builder, instr.args[0], index, size), attr="or")
            builder.emit("subgroup_barrier", "void")
            result = builder.resize(builder.emit("load", "i32", mask, attr=4), "i64", "zext")
        builder.emit("subgroup_barrier", "void")
        return result

    rewrite(function, expand)


def lane_bit(builder: Builder, truth: Value, index: Value, size: int) -> Value:
    """An item's share of a ballot, as i32."""
    lane = builder.resize(builder.binary("and", index, size - 1), "i32")
    return builder.binary("shl", builder.resize(truth, "i32", "zext"), lane)
