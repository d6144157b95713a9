"""Within a block, drops the loads of what an item has just stored or loaded, and stores of what is there."""

from __future__ import annotations

from collections.abc import Hashable

from numba_ka.ir.analysis.addresses import split_constant
from numba_ka.ir.analysis.points_to import PointsTo, may_alias
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.model import Block, Function, Value, byte_size, resolve
from numba_ka.ir.ops import OPS, pointers_written
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Specialization

_MOST_ROWS = 16
_WIDEST = 8  # bytes in a scalar


@ir_pass
def forward_stores(function: Function, specialization: Specialization) -> None:
    """Small arrays leave many: `x[i] += v` updates a row, and then assigns it to itself."""
    points_to, replacements = PointsTo(function), dict[Value, Value]()
    for block in function.blocks:
        _forward(block, _Memory(points_to, specialization.disjoint), replacements)
    if replacements:
        function.replace(replacements)
        simplify(function)


def _forward(block: Block, memory: _Memory, replacements: dict[Value, Value]) -> None:
    for instr in block.instrs:
        op = OPS[instr.op]
        if instr.op == "load":
            row, offset = memory.row_of(instr.args[0])
            if (known := row.setdefault(offset, instr)) is not instr and known.type == instr.type:
                replacements[instr] = known
        elif instr.op == "store":
            (row, offset), value = memory.row_of(instr.args[0]), resolve(instr.args[1], replacements)
            if row.get(offset) == value:
                replacements[instr] = value
            else:
                memory.store(instr.args[0], value)
        elif op.host or op.meets or op.orders or (op.atomic and instr.op != "atomic"):
            memory.rows.clear()
        else:
            for pointer in pointers_written(instr):
                memory.forget(pointer)


class _Memory:
    """What is known to be there. A *row* has the addresses that differ by constants."""

    def __init__(self, points_to: PointsTo, disjoint: bool) -> None:
        self._points_to, self._disjoint = points_to, disjoint
        self.rows: dict[tuple[Value, Hashable], dict[int, Value]] = {}

    def row_of(self, pointer: Value) -> tuple[dict[int, Value], int]:
        key, offset = split_constant(pointer)
        row = self.rows[key] = self.rows.pop(key, {})
        if len(self.rows) > _MOST_ROWS:
            del self.rows[next(iter(self.rows))]
        return row, offset

    def store(self, pointer: Value, value: Value) -> None:
        row, offset = self.row_of(pointer)
        self.forget(pointer, row)
        for other in range(offset - _WIDEST + 1, offset + byte_size(value.type)):
            if other in row and other + byte_size(row[other].type) > offset:
                del row[other]
        row[offset] = value

    def forget(self, pointer: Value, kept: object = None) -> None:
        roots = self._points_to.of(pointer)
        for (start, _), row in self.rows.items():
            if row is not kept and may_alias(roots, self._points_to.of(start), self._disjoint):
                row.clear()
