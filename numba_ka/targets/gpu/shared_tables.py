"""Copies small tables to shared memory, where a warp's scattered lookups need not go line by line."""

from __future__ import annotations

from collections import Counter

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.tables import table_of
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Cursor
from numba_ka.ir.model import Block, Buffer, Const, Function, Value
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.targets.gpu.thread_numbers import thread_count, thread_number

_WORD = 4
_LINE = 128  # bytes; lookups within one are served at once anyway
_MOST_BYTES = 4096  # of all tables together
_BYTES_A_LOOKUP = 256  # that a block may copy, for each lookup that each of its threads makes
_FEWEST_LOOKUPS = 4


@ir_pass
def share_tables(function: Function, threads: int) -> None:
    """For a kernel without groups. The copy comes before any thread can return."""
    if not function.buffers("constant"):
        return
    room, copies = _MOST_BYTES, dict[Buffer, Buffer]()
    for table, count in _scattered_lookups(function, normalize(function)).most_common():
        pays = count >= _FEWEST_LOOKUPS and _LINE < table.size <= count * _BYTES_A_LOOKUP
        if pays and table.size <= room and table.size % _WORD == 0:
            copies[table] = Buffer("shared", table.size, table.alignment)
            room -= table.size
    if not copies:
        return
    function.replace(dict(copies.items()))
    cursor = Cursor(function, Block())
    cursor.move_to(cursor.new_block())
    first, step = thread_number(cursor, threads), thread_count(cursor, threads)
    for table, copy in copies.items():
        _copy(cursor, table, copy, first, step)
    cursor.emit("barrier", "void", attr="aligned")
    cursor.jump(function.blocks[0])
    function.blocks[:0] = cursor.added


def _scattered_lookups(function: Function, flow: ControlFlow) -> Counter[Buffer]:
    uniformity, counts = Uniformity(function, flow), Counter[Buffer]()
    for block in flow.order:
        for instr in block.instrs:
            if (table := table_of(instr)) and not uniformity.is_uniform(instr):
                counts[table] += flow.assumed_runs(block)
    return counts


def _copy(cursor: Cursor, table: Buffer, copy: Buffer, first: Value, step: Value) -> None:
    entry, (test, body, after) = cursor.block, (cursor.new_block() for _ in range(3))
    cursor.jump(test)
    cursor.move_to(test)
    word = cursor.phi({entry: first, body: first})
    cursor.branch(cursor.compare("ult", word, Const("i32", table.size // _WORD)), body, after)
    cursor.move_to(body)
    offset = cursor.binary("mul", cursor.resize(word, "i64", "zext"), _WORD)
    value = cursor.emit("load", "i32", cursor.emit("ptradd", "ptr", table, offset), attr=_WORD)
    cursor.emit("store", "void", cursor.emit("ptradd", "ptr", copy, offset), value, attr=_WORD)
    word.args[1] = cursor.binary("add", word, step)
    cursor.jump(test)
    body.terminator.attr = 1  # rounds at a time: see `unroll_hints`
    cursor.move_to(after)
