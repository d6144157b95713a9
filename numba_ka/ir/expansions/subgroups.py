"""Reduces a subgroup with shuffles and ballots. Its size may be any power of two up to 64."""

from __future__ import annotations

import math

from numba_ka.ir.edit import Builder, Cursor
from numba_ka.ir.expansions.combine import FLOAT_EXTREMES, combine
from numba_ka.ir.model import TRUE, Const, Instr, Value, i64
from numba_ka.specialization import Specialization


def local_index(builder: Builder, specialization: Specialization, type: str = "i32") -> Value:
    groupsize = specialization.groupsize
    ids = (builder.emit("local_id", "i64", attr=axis) for axis in range(len(groupsize)))
    return builder.row_major([builder.resize(id, type) for id in ids], groupsize)


def lane_of(builder: Builder, specialization: Specialization) -> Value:
    size = specialization.traits.subgroup_size
    return builder.binary("and", local_index(builder, specialization), size - 1)


def mask_type(size: int) -> str:
    """The narrowest word with a bit for each lane."""
    return "i32" if size <= 32 else "i64"


def all_lanes(size: int) -> Const:
    return i64((1 << size) - 1)


def leads(builder: Builder, specialization: Specialization, running: Value) -> Value:
    """Whether this is the first of these lanes."""
    mask = builder.resize(running, mask_type(specialization.traits.subgroup_size))
    lane = builder.resize(lane_of(builder, specialization), mask.type, "zext")
    from_here_on = builder.binary("shl", Const(mask.type, -1), lane)
    return builder.compare("eq", builder.binary("and", mask, from_here_on), mask)


def without_later_nan(builder: Builder, operation: str, value: Value, is_first: Value) -> Value:
    """In Python's `min` and `max` a NaN counts only if it comes first. Without the others they associate."""
    if operation not in FLOAT_EXTREMES:
        return value
    stays = builder.binary("or", builder.emit("fcmp", "i1", value, value, attr="ord"), is_first)
    return builder.select(stays, value, Const(value.type, math.inf if operation == "fmin" else -math.inf))


def expand_shuffle_xor(instr: Instr, builder: Builder, specialization: Specialization) -> Value:
    value, distance = instr.args
    lane = builder.binary("xor", lane_of(builder, specialization), distance)
    return builder.emit("shuffle", value.type, value, builder.resize(lane, "i64", "zext"))


def expand_subgroup_reduce(instr: Instr, builder: Builder, specialization: Specialization) -> Value:
    running = builder.emit("ballot", "i64", TRUE)
    value = without_later_nan(builder, instr.variant, instr.args[0], leads(builder, specialization, running))
    return builder.emit("tree_reduce", instr.type, value, running, attr=instr.variant)


def expand_tree_reduce(instr: Instr, cursor: Cursor, specialization: Specialization) -> Value:
    (value, running), size = instr.args, specialization.traits.subgroup_size
    lane = lane_of(cursor, specialization)
    if running == all_lanes(size):
        return butterfly(cursor, instr.variant, value, lane, size)
    whole, holes, done = cursor.new_block(), cursor.new_block(), cursor.new_block()
    running = cursor.resize(running, mask_type(size))
    cursor.branch(cursor.compare("eq", running, all_lanes(size).value), whole, holes)
    cursor.move_to(whole)
    quick = butterfly(cursor, instr.variant, value, lane, size)
    cursor.jump(done)
    cursor.move_to(holes)
    careful = _butterfly_with_holes(cursor, instr.variant, value, lane, size, running)
    cursor.jump(done)
    cursor.move_to(done)
    return cursor.phi({whole: quick, holes: careful})


def butterfly(builder: Builder, operation: str, value: Value, lane: Value, width: int) -> Value:
    """Reduces each `width` lanes, which must all be running. Each step joins two neighbouring runs."""
    for run in _run_lengths(width):
        other = builder.emit("shuffle_xor", value.type, value, Const("i32", run))
        value = _join(builder, operation, value, other, lane, run)
    return value


def _butterfly_with_holes(
    builder: Builder, operation: str, value: Value, lane: Value, width: int, running: Value
) -> Value:
    """Any running lane speaks for its run."""
    for run in _run_lengths(width):
        first = builder.binary("and", builder.binary("xor", lane, run), width - run)
        start = builder.resize(first, running.type, "zext")
        across = builder.binary("shl", Const(running.type, (1 << run) - 1), start)
        others = builder.binary("and", running, across)
        source = builder.resize(builder.math("cttz", others), "i64", "zext")
        both = _join(builder, operation, value, builder.emit("shuffle", value.type, value, source), lane, run)
        value = builder.select(builder.compare("eq", others, 0), value, both)
    return value


def _run_lengths(width: int) -> list[int]:
    return [1 << step for step in range(width.bit_length() - 1)]


def _join(builder: Builder, operation: str, own: Value, other: Value, lane: Value, run: int) -> Value:
    if operation not in FLOAT_EXTREMES:  # the rest commute
        return combine(builder, operation, own, other)
    is_later = builder.compare("ne", builder.binary("and", lane, run), 0)
    earlier, later = builder.select(is_later, other, own), builder.select(is_later, own, other)
    return combine(builder, operation, earlier, later)
