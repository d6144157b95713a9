"""Keeps the fields of a short row in registers across branches, as in `for d in range(3): if p[i, d] ...`.

The row is then loaded in one place and stored in another, where its fields can move together. Alone, each
would be a gather or a masked store, and the next field's load would wait for that store.
Where only some items change a row that is their own, the others of their vector store what they loaded.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from contextlib import nullcontext
from typing import NamedTuple

from numba_ka.ir.analysis.addresses import split_offset, split_pointer
from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.own_elements import is_own_element
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, Cursor, rewrite
from numba_ka.ir.model import FALSE, Block, Const, Function, Instr, Param, Slot, Value, byte_size, i64
from numba_ka.ir.ops import PURE, accessed_type, pointers_accessed, pointers_written
from numba_ka.ir.passes.mem2reg import promote_variables
from numba_ka.specialization import Specialization
from numba_ka.targets.cpu.codegen.emit.ops import ANY_LANE

_MOST_FIELDS = 9
_MOST_BLOCKS = 64
# Nothing here orders memory or ends the launch.
_HARMLESS = (*PURE, "phi", "br", "ret", "load", "store", "atomic")


class _Access(NamedTuple):
    instr: Instr
    block: Block
    offset: int


class _Row(NamedTuple):
    first: _Access
    end: Block  # which every path from the first access reaches after all the others
    slots: dict[int, Slot]  # by offset, for the fields that every such path accesses
    stored: list[int]  # those that are written at the end
    changed: Slot | None  # whether an item has written any, unless every path does


@ir_pass
def promote_rows(function: Function, specialization: Specialization, singles: bool) -> None:
    """No item accesses an element that it would not have. With `singles`, one element counts as a row."""
    if len(function.blocks) == 1 or not specialization.disjoint:
        return
    if not all(instr.op in _HARMLESS for instr in function.instructions()):
        return
    flow, rows = ControlFlow(function), dict[Instr, tuple[_Row, int]]()
    for accesses in _families(function, flow):
        is_own = is_own_element(accesses[0].instr.args[0], len(specialization.groupsize))
        row = _plan(accesses, flow, is_own)
        if row and (len(row.slots) > 1 or (singles and row.stored)):
            rows |= {access.instr: (row, access.offset) for access in accesses}
    endings: dict[Instr, list[_Row]] = {}
    for instr, (row, _) in rows.items():
        if instr is row.first.instr:
            endings.setdefault(row.end.terminator, []).append(row)

    def expand(instr: Instr, builder: Cursor) -> Value | None:
        for row in endings.get(instr, ()):
            _write_back(builder, row)
        if instr not in rows:
            return None
        row, own = rows[instr]
        for offset, slot in row.slots.items() if instr is row.first.instr else ():
            value = builder.emit("load", slot.type, _field(builder, row, offset), attr=_alignment(row))
            builder.emit("save", "void", value, attr=slot)
        if row.changed and (instr is row.first.instr or instr.op == "store"):
            builder.emit("save", "void", Const("i1", instr.op == "store"), attr=row.changed)
        if own not in row.slots:
            return None
        if instr.op == "load":
            return builder.emit("restore", instr.type, attr=row.slots[own])
        builder.emit("save", "void", instr.args[1], attr=row.slots[own])
        return FALSE if own in row.stored else None

    if rows:
        rewrite(function, expand)
        promote_variables(function)


def _write_back(cursor: Cursor, row: _Row) -> None:
    changed = row.changed and cursor.emit(ANY_LANE, "i1", cursor.emit("restore", "i1", attr=row.changed))
    with cursor.only_if(changed) if changed else nullcontext():
        for offset in row.stored:
            value = cursor.emit("restore", row.slots[offset].type, attr=row.slots[offset])
            cursor.emit("store", "void", _field(cursor, row, offset), value, attr=_alignment(row))


def _field(builder: Builder, row: _Row, offset: int) -> Value:
    return builder.emit("ptradd", "ptr", row.first.instr.args[0], i64(offset - row.first.offset))


def _alignment(row: _Row) -> int:
    return min(row.first.instr.alignment, byte_size(accessed_type(row.first.instr)))


def _families(function: Function, flow: ControlFlow) -> list[list[_Access]]:
    """The accesses to one row, in order, if nothing else in the kernel could see or change its fields."""
    points_to, written = PointsTo(function), set[Value]()
    arrays: dict[Value, dict[Hashable, list[_Access]]] = {}
    for block in flow.order:
        for instr in block.instrs:
            for pointer in pointers_accessed(instr):
                if "unknown" in points_to.spaces(pointer):
                    return []
                offset, terms = split_offset(pointer)
                plain = instr.op != "atomic" and isinstance(split_pointer(pointer)[0], Param)
                key = (accessed_type(instr), frozenset(terms)) if plain else None
                for root in points_to.of(pointer):
                    arrays.setdefault(root, {}).setdefault(key, []).append(_Access(instr, block, offset))
            written.update(root for pointer in pointers_written(instr) for root in points_to.of(pointer))
    return [
        accesses
        for root, families in arrays.items()
        if root not in written or len(families) == 1
        for key, accesses in families.items()
        if key is not None and _is_short_row(accesses)
    ]


def _is_short_row(accesses: list[_Access]) -> bool:
    size, offsets = byte_size(accessed_type(accesses[0].instr)), {access.offset for access in accesses}
    stride = math.gcd(*(scale for _, scale in split_offset(accesses[0].instr.args[0])[1]))
    extent = max(offsets) + size - min(offsets)
    whole = all((offset - min(offsets)) % size == 0 for offset in offsets)
    return whole and extent <= min(stride, _MOST_FIELDS * size)


def _plan(accesses: list[_Access], flow: ControlFlow, is_own: bool) -> _Row | None:
    first, blocks = accesses[0], {access.block for access in accesses}
    if len(blocks) == 1 or not all(flow.dominates(first.block, block) for block in blocks):
        return None
    start, loop = flow.position[first.block], flow.loop_of.get(first.block)
    # For each block ahead, what every path to it has done: (op, offset), with "load" for any access.
    pending: dict[Block, set[tuple[str, int]]] = {first.block: set()}
    for block in flow.order[start : start + _MOST_BLOCKS]:
        if block not in pending:
            continue
        if not flow.dominates(first.block, block):
            return None
        done = pending.pop(block)
        done |= {(op, a.offset) for a in accesses if a.block is block for op in ("load", a.instr.op)}
        blocks.discard(block)
        if not (pending or blocks) and flow.loop_of.get(block) is loop:
            slots = {at: Slot(accessed_type(first.instr)) for op, at in sorted(done) if op == "load"}
            stored = [at for op, at in sorted(done) if op == "store"]
            written = {access.offset for access in accesses if access.instr.op == "store"}
            if is_own and (rewritten := [at for at in slots if at in written]) != stored:
                return _Row(first, block, slots, rewritten, None if stored else Slot("i1"))
            return _Row(first, block, slots, stored, None)
        if not block.successors or any(flow.position[target] <= start for target in block.successors):
            return None
        for target in block.successors:
            if flow.position[target] > flow.position[block]:
                pending[target] = pending.get(target, done) & done
    return None
