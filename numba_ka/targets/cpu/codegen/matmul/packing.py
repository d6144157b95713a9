"""Copies blocks of any strides and element type into dense ones of the sums' type, and sums back out."""

from __future__ import annotations

from collections.abc import Callable

from numba_ka.element_types import ElementType
from numba_ka.ir.model import BITS, FLOATS
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, zero
from numba_ka.targets.cpu.codegen.lanes.arithmetic import convert_storage
from numba_ka.targets.cpu.codegen.matmul.blocking import Blocking
from numba_ka.targets.cpu.codegen.matmul.routines import Matrix, Word, call_routine, steps, word, words
from numba_ka.targets.cpu.codegen.memory.transposes import from_pieces

_PIECE_BYTES = 16  # shuffles within so many are the cheapest
_MATRIX, _DENSE = Matrix.parameter("matrix"), Reg("ptr", 0, "%dense")
_ROWS, _COLUMNS, _PITCH, _PANEL = words("rows columns pitch panel")
_ADDS = Reg("i1", 0, "%adds")


def _resized(code: Code, value: Reg, element: str, signed: bool) -> Reg:
    if element not in FLOATS:
        return code.resize(value, element, "sext" if signed else "zext")
    if value.element not in FLOATS:
        return code.cast("sitofp" if signed else "uitofp", value, element)
    if value.element == element:
        return value
    return code.cast("fpext" if element == "double" else "fptrunc", value, element)


def _load(context: Context, row: ElementType, lanes: int, address: Reg, element: str) -> Reg:
    value = context.code.load(row.stored, lanes, address, 1)
    if row.conversions:
        value = convert_storage(context, row.conversions.widen, value, row.computed.stored)
    return _resized(context.code, value, element, row.kind == "i")


def _each_run(
    code: Code, lanes: int, rows: Reg, whole: Word, visit: Callable[[Reg, Reg, int], None], first: Word = 0
) -> None:
    """Visits vectors up to the column `whole`, and then single elements."""
    with steps(code, first, rows) as row:
        with steps(code, 0, whole, lanes) as column:
            visit(row, column, lanes)
        with steps(code, whole, _COLUMNS) as column:
            visit(row, column, 0)


def _whole_columns(code: Code, type: ElementType, lanes: int) -> Reg:
    """Those that vectors can move."""
    is_contiguous = code.compare("eq", _MATRIX.column_stride, type.bits // 8)
    return code.select(is_contiguous, code.binary("and", _COLUMNS, -lanes), 0)


def pack(
    caller: Context, blocking: Blocking, type: ElementType, source: Matrix, dense: Reg, *sizes: Word
) -> None:
    """`sizes` are the rows, the columns, and the bytes from row to row and from panel to panel of `dense`.

    Each row's last vector is filled up with zeros.
    """
    lanes, element = blocking.lanes, blocking.element

    def write(context: Context) -> None:
        code = context.code

        def place(row: Word, column: Reg) -> Reg:
            panel = code.binary("mul", code.binary("udiv", column, blocking.tile_columns), _PANEL)
            within = code.binary("mul", code.binary("urem", column, blocking.tile_columns), blocking.size)
            start = code.offset(_DENSE, code.binary("mul", _PITCH, row))
            return code.offset(code.offset(start, panel), within)

        def copy(row: Reg, column: Reg, count: int) -> None:
            code.store(
                _load(context, type, count, _MATRIX.at(code, row, column), element), place(row, column)
            )

        height = _PIECE_BYTES // blocking.size
        is_transposed = code.binary(
            "and",
            code.compare("eq", _MATRIX.row_stride, type.bits // 8),
            code.compare("ne", _MATRIX.column_stride, type.bits // 8),
        )
        turned = code.select(is_transposed, code.binary("and", _ROWS, -height), 0)
        last = code.binary("and", _COLUMNS, -lanes)
        with code.when(code.compare("ne", last, _COLUMNS)), steps(code, 0, _ROWS) as row:
            code.store(zero(element, lanes), place(row, last))
        with code.when(is_transposed):
            with steps(code, 0, last, lanes) as column, steps(code, 0, turned, height) as row:
                corner = _MATRIX.starting_at(code, row, column)
                pieces = [_load(context, type, height, corner.at(code, 0, n), element) for n in range(lanes)]
                for n, vector in enumerate(from_pieces(code, pieces, context.machine.register_bits)):
                    code.store(vector, place(code.binary("add", row, n), column))
            with steps(code, last, _COLUMNS) as column, steps(code, 0, turned) as row:
                copy(row, column, 0)
        _each_run(code, lanes, _ROWS, _whole_columns(code, type, lanes), copy, first=turned)

    parameters = *_MATRIX, _DENSE, _ROWS, _COLUMNS, _PITCH, _PANEL
    call_routine(caller, f"ka_pack.{type.name}.{element}", parameters, write, *source, dense, *sizes)


def unpack(
    caller: Context,
    blocking: Blocking,
    total: ElementType,
    type: ElementType,
    target: Matrix,
    sums: Reg,
    rows: Reg,
    columns: Reg,
    adds: Reg,
) -> None:
    """Stores a block of sums to `target`, or adds it there."""
    wider = max(total.stored, type.computed.stored, key=BITS.__getitem__)

    def write(context: Context) -> None:
        code = context.code
        dense = Matrix(_DENSE, word(blocking.sum_pitch), word(blocking.size))

        def copy(row: Reg, column: Reg, count: int) -> None:
            address = _MATRIX.at(code, row, column)
            part = _load(context, total, count, dense.at(code, row, column), wider)
            add = "fadd" if wider in FLOATS else "add"
            value = code.either(
                _ADDS,
                lambda: code.binary(add, _load(context, type, count, address, wider), part),
                lambda: part,
            )
            if type.conversions:
                value = convert_storage(context, type.conversions.narrow, value, type.stored)
            code.store(_resized(code, value, type.stored, signed=True), address, 1)

        _each_run(code, blocking.lanes, _ROWS, _whole_columns(code, type, blocking.lanes), copy)

    name, parameters = f"ka_unpack.{total.name}.{type.name}", (*_MATRIX, _DENSE, _ROWS, _COLUMNS, _ADDS)
    call_routine(caller, name, parameters, write, *target, sums, rows, columns, adds)
