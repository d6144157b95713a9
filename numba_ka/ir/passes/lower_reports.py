"""Turns each `report` into a record in a buffer, with 32-bit atomics only. See `buffer_layout`."""

from __future__ import annotations

from numba_ka.errors import CompileError
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, split_block
from numba_ka.ir.model import Block, Const, Function, Instr, Value, i64
from numba_ka.ir.program import Facts
from numba_ka.ir.reports.buffer_layout import (
    BUFFER,
    CAPACITY,
    DROPPED,
    ERROR_START,
    FAILED,
    LARGEST_RECORD,
    LINES_START,
    TAG,
    USED,
)

_ONE = Const("i32", 1)


@ir_pass
def lower_reports(function: Function, facts: Facts) -> None:
    """A function that has `facts.reports` gains the parameters BUFFER and TAG, in that order."""
    if not facts.reports:
        return
    buffer, tag = function.param(BUFFER), function.param(TAG)
    for block in function.blocks:  # grows as blocks are split
        position = next((n for n, instr in enumerate(block.instrs) if instr.op == "report"), None)
        if position is None:
            continue
        report = block.instrs.pop(position)
        cells = 2 + 2 * len(report.args)
        if cells > LARGEST_RECORD:
            raise CompileError(
                f"This passes {len(report.args):,} numbers to the host, but a device allows "
                f"{LARGEST_RECORD // 2 - 1:,} at a time. Split it up.",
                location=report.location,
            )
        rest, write = split_block(function, block, position), Block()
        block.instrs.pop()
        builder = Builder(block.instrs, report.location)
        if facts.reports[report.site][0].fatal:
            taken = builder.emit("atomic", "i32", _cell(builder, buffer, FAILED), _ONE, attr="xchg")
            record = _cell(builder, buffer, ERROR_START)
            builder.branch(builder.compare("eq", taken, 0), write, rest)
        else:
            record = _reserve_line(function, builder, buffer, cells, write, rest)
        _write_record(Builder(write.instrs, report.location), record, tag, report).jump(rest)
        function.blocks.append(write)


def _cell(builder: Builder, base: Value, position: int) -> Value:
    return builder.emit("ptradd", "ptr", base, i64(4 * position))


def _reserve_line(
    function: Function, builder: Builder, buffer: Value, cells: int, write: Block, rest: Block
) -> Value:
    """Go to `write` with room for a record, or count the line as dropped."""
    reserve, drop = Block(), Block()
    function.blocks += [reserve, drop]
    used = _cell(builder, buffer, USED)
    capacity = builder.emit("load", "i32", _cell(builder, buffer, CAPACITY), attr=4)
    # Looking first keeps the count from wrapping, however much is printed.
    builder.branch(builder.compare("ult", builder.emit("atomic_load", "i32", used), capacity), reserve, drop)

    builder = Builder(reserve.instrs, builder.location)
    start = builder.emit("atomic", "i32", used, Const("i32", cells), attr="add")
    offset = builder.binary("mul", builder.resize(start, "i64", "zext"), 4)
    record = builder.emit("ptradd", "ptr", _cell(builder, buffer, LINES_START), offset)
    builder.branch(builder.compare("ult", start, capacity), write, drop)

    builder = Builder(drop.instrs, builder.location)
    builder.emit("atomic", "i32", _cell(builder, buffer, DROPPED), _ONE, attr="add")
    builder.jump(rest)
    return record


def _write_record(builder: Builder, record: Value, tag: Value, report: Instr) -> Builder:
    builder.emit("store", "void", record, tag, attr=4)
    builder.emit("store", "void", _cell(builder, record, 1), Const("i32", report.site), attr=4)
    for position, word in enumerate(report.args, 1):
        builder.emit("store", "void", _cell(builder, record, 2 * position), word, attr=8)
    return builder
