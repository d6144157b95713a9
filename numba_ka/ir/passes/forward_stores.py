"""Drops the loads of what an item has just stored or loaded, and stores of what is there."""

from __future__ import annotations

from collections.abc import Hashable

from numba_ka.ir.analysis.addresses import split_constant
from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.points_to import PointsTo, may_alias
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.model import Block, Function, Instr, Value, byte_size, resolve
from numba_ka.ir.ops import OPS, pointers_written
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Specialization

_MOST_ROWS = 16
_MOST_BETWEEN = 24  # blocks
_WIDEST = 8  # bytes in a scalar


@ir_pass
def forward_stores(function: Function, specialization: Specialization) -> None:
    """Small arrays leave many: `x[i] += v` updates a row, and then assigns it to itself."""
    points_to, replacements = PointsTo(function), dict[Value, Value]()
    flow, after = ControlFlow(function), dict[Block, _Memory]()
    for block in flow.order:
        memory = after[block] = _Memory(points_to, specialization.disjoint)
        if (between := _between(flow, block)) is not None:
            memory.rows = {key: dict(row) for key, row in after[flow.idom[block]].rows.items() if row}
            for instr in (instr for other in between if memory.rows for instr in other.instrs):
                memory.suffer(instr)
        _forward(block, memory, replacements)
    if replacements:
        function.replace(replacements)
        simplify(function)


def _between(flow: ControlFlow, block: Block) -> set[Block] | None:
    """The blocks that may run since its dominator. None if they are many, or a value would leave a loop."""
    upper = flow.idom.get(block)
    if upper is None or (upper in flow.loop_of and block not in flow.loop_of[upper].blocks):
        return None
    found, pending = set[Block](), list(flow.predecessors[block])
    while pending and len(found) <= _MOST_BETWEEN:
        if (other := pending.pop()) is not upper and other not in found:
            found.add(other)
            pending += flow.predecessors[other]
    return None if pending else found


def _forward(block: Block, memory: _Memory, replacements: dict[Value, Value]) -> None:
    for instr in block.instrs:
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
        else:
            memory.suffer(instr)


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

    def suffer(self, instr: Instr) -> None:
        """Forgets what it may change."""
        op = OPS[instr.op]
        if op.host or op.meets or op.orders or (op.atomic and instr.op != "atomic"):
            self.rows.clear()
        for pointer in pointers_written(instr):
            self.forget(pointer)

    def forget(self, pointer: Value, kept: object = None) -> None:
        roots = self._points_to.of(pointer)
        for (start, _), row in self.rows.items():
            if row is not kept and may_alias(roots, self._points_to.of(start), self._disjoint):
                row.clear()
