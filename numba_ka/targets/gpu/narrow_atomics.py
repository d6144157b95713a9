"""Atomics on 8 and 16 bits, for devices that have them only on words of 32.

Each acts on the aligned word around its element, and puts the other bytes back as it found them in the same
step. So it undoes no store to a neighbour, and the word never leaves the element's page.
"""

from __future__ import annotations

from collections.abc import Collection

from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Cursor, rewrite
from numba_ka.ir.expansions.atomics import update_bits
from numba_ka.ir.expansions.combine import combine
from numba_ka.ir.model import BITS, Buffer, Const, Function, Instr, Value, i64
from numba_ka.ir.ops import accessed_type

_WORD, _BYTES = "i32", 4


@ir_pass
def widen_atomics(function: Function, ops: Collection[str]) -> None:
    """`ops` are those that the device lacks for narrow elements."""
    narrow = {i for i in function.instructions() if i.op in ops and accessed_type(i) in ("i8", "i16")}
    if not narrow:
        return
    points_to = PointsTo(function)
    roots = {root for instr in narrow for root in points_to.of(instr.args[0])}
    function.replace({root: _in_whole_words(root) for root in roots if isinstance(root, Buffer)})
    rewrite(function, lambda instr, cursor: _on_word(instr, cursor) if instr in narrow else None)


def _in_whole_words(buffer: Buffer) -> Buffer:
    padding, alignment = -buffer.size % _BYTES, max(buffer.alignment, _BYTES)
    data = buffer.data and buffer.data + bytes(padding)
    return Buffer(buffer.space, buffer.size + padding, alignment, buffer.location, buffer.shape, data)


def _on_word(instr: Instr, cursor: Cursor) -> Value:
    pointer, *operands = instr.args
    type = accessed_type(instr)
    byte = cursor.binary("and", cursor.emit("ptrtoint", "i64", pointer), _BYTES - 1)
    start = cursor.emit("ptradd", "ptr", pointer, cursor.binary("sub", i64(0), byte))
    shift = cursor.binary("shl", cursor.resize(byte, _WORD), 3)
    others = cursor.binary("xor", cursor.binary("shl", Const(_WORD, (1 << BITS[type]) - 1), shift), -1)

    def placed(element: Value) -> Value:
        return cursor.binary("shl", cursor.resize(element, _WORD, "zext"), shift)

    def taken(word: Value) -> Value:
        return cursor.resize(cursor.binary("lshr", word, shift), type)

    def changed(word: Value) -> Value:
        return cursor.binary("or", cursor.binary("and", word, others), placed(new_element(taken(word))))

    def new_element(old: Value) -> Value:
        if instr.op == "atomic_cas":
            return cursor.select(cursor.compare("eq", old, operands[0]), operands[1], old)
        return combine(cursor, instr.variant, old, operands[0]) if instr.op == "atomic" else operands[0]

    if instr.op == "atomic_load":
        return taken(cursor.emit("atomic_load", _WORD, start))
    if instr.attr in ("and", "or", "xor"):
        bits = placed(operands[0])
        bits = cursor.binary("or", bits, others) if instr.attr == "and" else bits
        return taken(cursor.emit("atomic", _WORD, start, bits, attr=instr.attr))
    always_writes = instr.op == "atomic_store" or instr.attr in ("add", "xchg")
    return taken(update_bits(cursor, start, _WORD, changed, always_writes))
