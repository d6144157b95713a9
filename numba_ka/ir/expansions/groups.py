"""Reduces a group: each subgroup posts its part in shared memory, and every item combines the parts."""

from __future__ import annotations

import math

from numba_ka.ir.edit import Builder, Cursor
from numba_ka.ir.expansions.combine import FLOAT_EXTREMES, combine
from numba_ka.ir.expansions.subgroups import all_lanes, butterfly, leads, local_index, without_later_nan
from numba_ka.ir.model import FALSE, TRUE, Buffer, Const, Instr, Value, byte_size, i64
from numba_ka.specialization import Specialization

_PART_BYTES, _FLAG_BYTES = 8, 4
_ABSENT, _PRESENT, _LED_BY_NAN = (Const("i32", flag) for flag in range(3))
_FEWEST_FOR_BUTTERFLY = 16  # parts: fewer are read sooner one by one


class _Board:
    """A part for each subgroup, and then a flag for each. A function's reductions share one."""

    def __init__(self, cursor: Cursor, specialization: Specialization) -> None:
        self.cursor, size = cursor, specialization.traits.subgroup_size
        self.count = count = -(-math.prod(specialization.groupsize) // size)
        self.buffer = cursor.once(
            _Board, lambda _: Buffer("shared", count * (_PART_BYTES + _FLAG_BYTES), _PART_BYTES)
        )
        self.index = local_index(cursor, specialization)
        self.subgroup = cursor.binary("lshr", self.index, size.bit_length() - 1)

    def _place(self, builder: Builder, start: int, type: str, subgroup: Value | int) -> Value:
        number = i64(subgroup) if isinstance(subgroup, int) else builder.resize(subgroup, "i64", "zext")
        base = builder.emit("ptradd", "ptr", self.buffer, i64(start))
        return builder.emit("ptradd", "ptr", base, builder.binary("mul", number, byte_size(type)))

    def part(self, type: str, subgroup: Value | int) -> Value:
        return self.cursor.emit(
            "load", type, self._place(self.cursor, 0, type, subgroup), attr=byte_size(type)
        )

    def post(self, part: Value) -> None:
        place = self._place(self.cursor, 0, part.type, self.subgroup)
        self.cursor.emit("store", "void", place, part, attr=byte_size(part.type))

    def flag(self, subgroup: int) -> Value:
        place = self._place(self.cursor, self.count * _PART_BYTES, "i32", subgroup)
        return self.cursor.emit("load", "i32", place, attr=_FLAG_BYTES)

    def set_flag(self, builder: Builder, subgroup: Value | int, flag: Value) -> None:
        place = self._place(builder, self.count * _PART_BYTES, "i32", subgroup)
        builder.emit("store", "void", place, flag, attr=_FLAG_BYTES)


def expand_whole_group_reduce(instr: Instr, cursor: Cursor, specialization: Specialization) -> Value:
    operation, size = instr.variant, specialization.traits.subgroup_size
    board = _Board(cursor, specialization)
    whole_subgroups = math.prod(specialization.groupsize) % size == 0
    running = all_lanes(size) if whole_subgroups else cursor.emit("ballot", "i64", TRUE)
    value = without_later_nan(cursor, operation, instr.args[0], cursor.compare("eq", board.index, 0))
    part = cursor.emit("tree_reduce", instr.type, value, running, attr=operation)
    with cursor.only_if(cursor.compare("eq", cursor.binary("and", board.index, size - 1), 0)):
        board.post(part)
    cursor.emit("barrier", "void", attr="aligned")
    if whole_subgroups and _FEWEST_FOR_BUTTERFLY <= board.count <= size and board.count.bit_count() == 1:
        posted = board.part(instr.type, cursor.binary("and", board.index, board.count - 1))
        total = butterfly(cursor, operation, posted, board.index, board.count)
    else:
        total = board.part(instr.type, 0)
        for subgroup in range(1, board.count):
            total = combine(cursor, operation, total, board.part(instr.type, subgroup))
    cursor.emit("barrier", "void", attr="aligned")
    return total


def expand_group_reduce(instr: Instr, cursor: Cursor, specialization: Specialization) -> Value:
    """Between reductions every subgroup is flagged absent. Only the flags tell which item is first."""
    operation, (value,) = instr.variant, instr.args
    board = _Board(cursor, specialization)

    def clear_flags(start: Cursor) -> Value:
        with start.only_if(start.compare("eq", local_index(start, specialization), 0)):
            for subgroup in range(board.count):
                board.set_flag(start, subgroup, _ABSENT)
        return start.emit("barrier", "void", attr="aligned")

    cursor.once(expand_group_reduce, clear_flags)
    running = cursor.emit("ballot", "i64", TRUE)
    is_leader = leads(cursor, specialization, running)
    number = without_later_nan(cursor, operation, value, FALSE)
    part = cursor.emit("tree_reduce", instr.type, number, running, attr=operation)
    flag: Value = _PRESENT
    if operation in FLOAT_EXTREMES:
        flag = cursor.select(cursor.emit("fcmp", "i1", value, value, attr="ord"), _PRESENT, _LED_BY_NAN)
    cursor.emit("subgroup_barrier", "void")  # another lane may have cleared the flag
    with cursor.only_if(is_leader):
        board.post(part)
        board.set_flag(cursor, board.subgroup, flag)
    cursor.emit("barrier", "void")
    total = _combine_present(cursor, operation, board, part)
    cursor.emit("barrier", "void")
    with cursor.only_if(is_leader):
        board.set_flag(cursor, board.subgroup, _ABSENT)
    return total


def _combine_present(builder: Builder, operation: str, board: _Board, own: Value) -> Value:
    total = own
    started: Value = FALSE
    for subgroup in range(board.count):
        opening = part = board.part(own.type, subgroup)
        flag = board.flag(subgroup)
        if operation in FLOAT_EXTREMES:
            opening = builder.select(
                builder.compare("eq", flag, _LED_BY_NAN), Const(own.type, math.nan), part
            )
        joined = builder.select(started, combine(builder, operation, total, part), opening)
        is_present = builder.compare("ne", flag, _ABSENT)
        total, started = builder.select(is_present, joined, total), builder.binary("or", started, is_present)
    return total
