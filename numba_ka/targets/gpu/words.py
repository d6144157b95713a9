"""Moves the bytes of a row as whole words, which LLVM then joins into the widest accesses."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce

from numba_ka.ir.analysis.addresses import alignment_of, split_offset
from numba_ka.ir.analysis.interleave_groups import InterleaveGroup, find_interleave_groups
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Cursor, merge_into_last, rewrite
from numba_ka.ir.model import Function, Instr, Value, i64
from numba_ka.specialization import Specialization

_WORD, _WIDEST = 4, 16  # bytes
_Arm = Callable[[], list[Value]]


@ir_pass
def load_words(function: Function, specialization: Specialization) -> None:
    """Only words that are aligned, and lie between the first and the last byte that an item reads."""
    points_to = PointsTo(function)
    members: dict[Instr, tuple[InterleaveGroup, int]] = {}
    words: dict[InterleaveGroup, dict[int, Value]] = {}

    def is_narrow(access: Instr) -> bool:
        return (
            access.op == "load"
            and access.type in ("i8", "i16")
            and points_to.spaces(access.args[0]) == {"global"}
        )

    def is_aligned(group: InterleaveGroup) -> bool:
        return alignment_of(group.fields[0].access.args[0], specialization) >= _WORD

    for block in function.blocks:
        for group in find_interleave_groups(block, points_to, specialization.disjoint, is_narrow):
            scales = [scale for _, scale in split_offset(group.fields[0].access.args[0])[1]]
            if is_aligned(group) or (_is_whole_words(group) and group.extent in scales):
                whole = group.extent - group.extent % _WORD
                members |= {access: (group, offset) for offset, access in group.fields if offset < whole}

    def expand(instr: Instr, cursor: Cursor) -> Value | None:
        if instr not in members:
            return None
        group, offset = members[instr]
        if group not in words:
            row = cursor.emit("ptradd", "ptr", instr.args[0], i64(-offset))
            starts = dict.fromkeys(at - at % _WORD for at, access in group.fields if access in members)
            words[group] = dict(
                zip(starts, _load_row(cursor, group, row, list(starts), is_aligned(group)), strict=True)
            )
        word = words[group][offset - offset % _WORD]
        return cursor.resize(cursor.binary("lshr", word, 8 * (offset % _WORD)), instr.type)

    if members:
        rewrite(function, expand)


def _is_whole_words(group: InterleaveGroup) -> bool:
    return (
        len({offset for offset, _ in group.fields}) * group.size == group.extent and group.extent % _WORD == 0
    )


def _load_row(
    cursor: Cursor, group: InterleaveGroup, row: Value, starts: list[int], is_aligned: bool
) -> list[Value]:
    def load(start: int, size: int) -> Value:
        return cursor.emit("load", f"i{8 * size}", cursor.emit("ptradd", "ptr", row, i64(start)), attr=size)

    def as_words() -> list[Value]:
        return [load(start, _WORD) for start in starts]

    def singly() -> list[Value]:
        # LLVM would merge unaligned loads of words with the other arm, and then split them all.
        places = range(0, _WORD, group.size)
        return [_join(cursor, {at: load(start + at, group.size) for at in places}) for start in starts]

    return as_words() if is_aligned else _by_alignment(cursor, row, _WORD, as_words, singly)


def _join(cursor: Cursor, parts: dict[int, Value]) -> Value:
    """The word that has each part at its offset."""
    shifted = (cursor.binary("shl", cursor.resize(part, "i32", "zext"), 8 * at) for at, part in parts.items())
    return reduce(partial(cursor.binary, "or"), shifted)


def _by_alignment(cursor: Cursor, address: Value, unit: int, aligned: _Arm, other: _Arm) -> list[Value]:
    """Runs one arm, and gives its values."""
    arms, after = {cursor.new_block(): aligned, cursor.new_block(): other}, cursor.new_block()
    low_bits = cursor.binary("and", cursor.emit("ptrtoint", "i64", address), unit - 1)
    cursor.branch(cursor.compare("eq", low_bits, 0), *arms)
    results = []
    for block, write in arms.items():
        cursor.move_to(block)
        results.append(write())
        cursor.jump(after)
    cursor.move_to(after)
    return [cursor.phi(dict(zip(arms, values, strict=True))) for values in zip(*results, strict=True)]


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

    rows = {
        group: group.accesses
        for block in function.blocks
        for group in find_interleave_groups(block, points_to, specialization.disjoint, is_narrow)
        if _is_whole_words(group)
    }
    merge_into_last(function, rows, partial(_store_row, specialization=specialization))


def _store_row(cursor: Cursor, group: InterleaveGroup, specialization: Specialization) -> None:
    row, unit = group.fields[0].access.args[0], math.gcd(group.extent, _WIDEST)

    def as_words() -> list[Value]:
        values = {offset: store.args[1] for offset, store in group.fields}
        for start in range(0, group.extent, _WORD):
            word = _join(cursor, {at: values[start + at] for at in range(0, _WORD, group.size)})
            place = cursor.emit("ptradd", "ptr", row, i64(start))
            cursor.emit("store", "void", place, word, attr=math.gcd(start, unit))
        return []

    def singly() -> list[Value]:
        cursor.instrs += [store.copy() for store in group.accesses]
        return []

    if alignment_of(row, specialization) >= unit:
        as_words()
    else:
        _by_alignment(cursor, row, unit, as_words, singly)
