"""Computes `running_rank` and `running_count` from the geometry and a record of who has left."""

from __future__ import annotations

import math

from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Block, Buffer, Const, Function, Instr, Value, i64
from numba_ka.ir.passes.declarations import geometry
from numba_ka.ir.passes.state_machine import cut_at_barriers
from numba_ka.specialization import Specialization


def group_extents(function: Function, builder: Builder, specialization: Specialization) -> list[Value]:
    """The group's extents, without the items outside ndrange."""
    extents: list[Value] = []
    for axis, size in enumerate(specialization.groupsize):
        if specialization.whole_groups or size == 1:
            extents.append(i64(size))
            continue
        first = builder.binary("mul", builder.emit("group_id", "i64", attr=axis), size)
        left = builder.binary("sub", geometry(function, "ndrange", axis), first)
        extents.append(builder.math("smax", builder.math("smin", left, size), 1))
    return extents


@ir_pass
def lower_running(function: Function, specialization: Specialization) -> None:
    if not function.uses("running_rank", "running_count"):
        return
    early_exit = cut_at_barriers(function, specialization).early_exit
    start = Block()
    builder = Builder(start.instrs)
    extents = group_extents(function, builder, specialization)
    rank = builder.row_major(
        [builder.emit("local_id", "i64", attr=axis) for axis in range(len(extents))], extents
    )
    count = extents[0]
    for extent in extents[1:]:
        count = builder.binary("mul", count, extent)
    words = -(-math.prod(specialization.groupsize) // 32)
    gone = Buffer("shared", 4 * words, 4)  # a bit for each item that has left

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op == "ret" and early_exit:
            word = builder.emit(
                "ptradd", "ptr", gone, builder.binary("mul", builder.binary("lshr", rank, 5), 4)
            )
            bit = builder.binary(
                "shl", Const("i32", 1), builder.resize(builder.binary("and", rank, 31), "i32")
            )
            builder.emit("atomic", "i32", word, bit, attr="or")
        if instr.op not in ("running_rank", "running_count"):
            return None
        total = rank if instr.op == "running_rank" else count
        if not early_exit:
            return total
        left = builder.binary("sub", total, _count_gone(builder, gone, words, total))
        return builder.math("smax", left, 0)  # tells range analysis that it is never negative

    rewrite(function, expand)
    if early_exit:
        clear, ready = Block(), Block()
        builder.branch(builder.compare("eq", rank, 0), clear, ready)
        builder = Builder(clear.instrs)
        for word in range(words):
            builder.emit(
                "store", "void", builder.emit("ptradd", "ptr", gone, i64(4 * word)), Const("i32", 0), attr=4
            )
        builder.jump(ready)
        builder = Builder(ready.instrs)
        builder.emit("barrier", "void")
        builder.jump(function.blocks[0])
        function.blocks[:0] = [start, clear, ready]
    else:
        function.blocks[0].instrs[:0] = start.instrs


def _count_gone(builder: Builder, gone: Buffer, words: int, below: Value) -> Value:
    total: Value = Const("i32", 0)
    for word in range(words):
        bits = builder.emit("load", "i32", builder.emit("ptradd", "ptr", gone, i64(4 * word)), attr=4)
        width = builder.math("smax", builder.math("smin", builder.binary("sub", below, 32 * word), 32), 0)
        mask = builder.resize(builder.binary("sub", builder.binary("shl", i64(1), width), 1), "i32")
        total = builder.binary("add", total, builder.math("ctpop", builder.binary("and", bits, mask)))
    return builder.resize(total, "i64")
