"""Moves the bytes of a row as whole words, which LLVM then joins into the widest accesses."""

from __future__ import annotations

import math

from numba_ka.ir.analysis.addresses import alignment_of
from numba_ka.ir.analysis.interleave_groups import Field, InterleaveGroup, find_interleave_groups
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, Cursor, rewrite
from numba_ka.ir.model import Function, Instr, Value, i64
from numba_ka.specialization import Specialization

_WORD, _WIDEST = 4, 16  # bytes


@ir_pass
def load_words(function: Function, specialization: Specialization) -> None:
    """Only words that are aligned, and lie between the first and the last byte that an item reads."""
    points_to = PointsTo(function)
    members: dict[Instr, tuple[InterleaveGroup, Field]] = {}
    words: dict[InterleaveGroup, dict[int, Value]] = {}

    def is_narrow(access: Instr) -> bool:
        return access.op == "load" and access.type in ("i8", "i16")

    for block in function.blocks:
        for group in find_interleave_groups(block, points_to, specialization.disjoint, is_narrow):
            if alignment_of(group.fields[0].access.args[0], specialization) >= _WORD:
                whole = group.extent - group.extent % _WORD
                members |= {field.access: (group, field) for field in group.fields if field.offset < whole}

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr not in members:
            return None
        group, (offset, _) = members[instr]
        if group not in words:
            starts = (f.offset - f.offset % _WORD for f in group.fields if f.access in members)
            words[group] = {
                start: builder.emit(
                    "load",
                    "i32",
                    builder.emit("ptradd", "ptr", instr.args[0], i64(start - offset)),
                    attr=_WORD,
                )
                for start in dict.fromkeys(starts)
            }
        word = words[group][offset - offset % _WORD]
        return builder.resize(builder.binary("lshr", word, 8 * (offset % _WORD)), instr.type)

    if members:
        rewrite(function, expand)


@ir_pass
def store_words(function: Function, specialization: Specialization) -> None:
    """Where the length of an image's rows decides the alignment, a test does."""
    points_to = PointsTo(function)

    def is_narrow(access: Instr) -> bool:
        return (
            access.op == "store"
            and access.args[1].type in ("i8", "i16")
            and points_to.spaces(access.args[0]) == {"global"}
        )

    last = {
        max((field.access for field in group.fields), key=block.instrs.index): group
        for block in function.blocks
        for group in find_interleave_groups(block, points_to, specialization.disjoint, is_narrow)
        if len(group.fields) * group.size == group.extent and group.extent % _WORD == 0
    }
    waiting = {field.access for group in last.values() for field in group.fields}

    def expand(instr: Instr, cursor: Cursor) -> Value | None:
        if instr in last:
            _store_row(cursor, last[instr], specialization)
        return i64(0) if instr in waiting else None  # only drops the instruction

    if last:
        rewrite(function, expand)


def _store_row(cursor: Cursor, group: InterleaveGroup, specialization: Specialization) -> None:
    row, unit = group.fields[0].access.args[0], math.gcd(group.extent, _WIDEST)

    def as_words() -> None:
        words: dict[int, Value] = {}
        for offset, store in group.fields:
            part = cursor.binary("shl", cursor.resize(store.args[1], "i32", "zext"), 8 * (offset % _WORD))
            start = offset - offset % _WORD
            words[start] = cursor.binary("or", part, words.get(start, 0))
        for start, word in words.items():
            cursor.emit(
                "store",
                "void",
                cursor.emit("ptradd", "ptr", row, i64(start)),
                word,
                attr=math.gcd(start, unit),
            )

    if alignment_of(row, specialization) >= unit:
        as_words()
        return
    aligned, other, after = (cursor.new_block() for _ in range(3))
    low_bits = cursor.binary("and", cursor.emit("ptrtoint", "i64", row), unit - 1)
    cursor.branch(cursor.compare("eq", low_bits, 0), aligned, other)
    cursor.move_to(aligned)
    as_words()
    cursor.jump(after)
    cursor.move_to(other)
    cursor.instrs += [field.access.copy() for field in group.fields]
    cursor.jump(after)
    cursor.move_to(after)
