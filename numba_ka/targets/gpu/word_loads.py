"""Loads the bytes of a row as whole words, which LLVM then joins into the widest accesses."""

from __future__ import annotations

from numba_ka.ir.analysis.addresses import alignment_of
from numba_ka.ir.analysis.interleave_groups import Field, InterleaveGroup, find_interleave_groups
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Function, Instr, Value, i64
from numba_ka.specialization import Specialization

_WORD = 4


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
