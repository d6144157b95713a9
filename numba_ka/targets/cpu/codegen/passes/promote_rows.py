"""Keeps the fields of a short row in registers across branches, as in `for d in range(3): if p[i, d] ...`.

The row is then loaded in one place and stored in another, where its fields can move together. Alone, each
would be a gather or a masked store, and the next field's load would wait for that store.
Where only some items change a row that is their own, the others of their vector store what they loaded.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

from numba_ka.ir.analysis.addresses import expand_address
from numba_ka.ir.analysis.cfg import ControlFlow, common_ancestor
from numba_ka.ir.analysis.own_elements import is_own_element
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, Cursor, rewrite
from numba_ka.ir.model import (
    FALSE,
    TRUE,
    Block,
    Flags,
    Function,
    Instr,
    Param,
    Slot,
    Value,
    byte_size,
    i64,
    operands_first,
)
from numba_ka.ir.ops import PURE, accessed_type, can_speculate, pointers_accessed, pointers_written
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
    start: Instr  # which comes before all the accesses, or is the first
    end: Block  # which every path from there reaches after them
    slots: dict[int, Slot]  # by offset, for the fields that every such path accesses
    stored: list[int]  # those that are written at the end
    changed: Slot | None  # whether an item has written any, unless every path does


@ir_pass
def promote_rows(function: Function, specialization: Specialization, singles: bool) -> None:
    """An item touches no new element, but may store one that it only loaded. `singles` allows rows of one."""
    if len(function.blocks) == 1 or not specialization.disjoint:
        return
    if not all(instr.op in _HARMLESS for instr in function.instructions()):
        return
    flow, rows = ControlFlow(function), dict[Instr, tuple[_Row, int]]()
    home = {instr: block for block in flow.order for instr in block.instrs}
    for accesses in _families(function, flow):
        is_own = is_own_element(accesses[0].instr.args[0], len(specialization.groupsize))
        row = _plan(accesses, flow, home, is_own)
        if row and (len(row.slots) > 1 or (singles and row.stored)):
            rows |= {access.instr: (row, access.offset) for access in accesses}
    starts, endings = defaultdict[Instr, list[_Row]](list), defaultdict[Instr, list[_Row]](list)
    for instr, (row, _) in rows.items():
        if instr is row.first.instr:
            starts[row.start].append(row)
            endings[row.end.terminator].append(row)
    origins: dict[Instr, Value] = {}  # for each row's first access, its address at the start

    def expand(instr: Instr, builder: Cursor) -> Value | None:
        for row in starts.get(instr, ()):
            is_late = partial(_is_late, flow, home, home[row.start])
            origin = builder.recompute(row.first.instr.args[0], {}, is_late, without=Flags.NO_WRAP)
            origins[row.first.instr] = origin
            _read(builder, row, origin)
        for row in endings.get(instr, ()):
            _write_back(builder, row, origins[row.first.instr])
        if instr not in rows:
            return None
        row, own = rows[instr]
        if row.changed and instr.op == "store":
            builder.emit("save", "void", TRUE, attr=row.changed)
        if own not in row.slots:
            return None
        if instr.op == "load":
            return builder.emit("restore", instr.type, attr=row.slots[own])
        builder.emit("save", "void", instr.args[1], attr=row.slots[own])
        return FALSE if own in row.stored else None

    if rows:
        function.blocks = flow.order
        rewrite(function, expand)
        promote_variables(function)


def _is_late(flow: ControlFlow, home: dict[Instr, Block], start: Block, step: Instr) -> bool:
    return step in home and not flow.dominates(home[step], start)


def _read(builder: Builder, row: _Row, origin: Value) -> None:
    for offset, slot in row.slots.items():
        value = builder.emit("load", slot.type, _field(builder, row, origin, offset), attr=_alignment(row))
        builder.emit("save", "void", value, attr=slot)
    if row.changed:
        builder.emit("save", "void", FALSE, attr=row.changed)


def _write_back(cursor: Cursor, row: _Row, origin: Value) -> None:
    changed = row.changed and cursor.emit(ANY_LANE, "i1", cursor.emit("restore", "i1", attr=row.changed))
    with cursor.only_if(changed) if changed else nullcontext():
        for offset in row.stored:
            value = cursor.emit("restore", row.slots[offset].type, attr=row.slots[offset])
            cursor.emit("store", "void", _field(cursor, row, origin, offset), value, attr=_alignment(row))


def _field(builder: Builder, row: _Row, origin: Value, offset: int) -> Value:
    return builder.emit("ptradd", "ptr", origin, i64(offset - row.first.offset))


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
                start, terms, offset = expand_address(pointer)
                plain = instr.op != "atomic" and isinstance(start, Param)
                key = (accessed_type(instr), terms) if plain else None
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
    stride = math.gcd(*(scale for _, scale in expand_address(accesses[0].instr.args[0]).terms))
    extent = max(offsets) + size - min(offsets)
    whole = all((offset - min(offsets)) % size == 0 for offset in offsets)
    return whole and extent <= min(stride, _MOST_FIELDS * size)


def _plan(accesses: list[_Access], flow: ControlFlow, home: dict[Instr, Block], is_own: bool) -> _Row | None:
    first, blocks = accesses[0], {access.block for access in accesses}
    top = common_ancestor(blocks, flow.idom, flow.position)
    is_late = partial(_is_late, flow, home, top)
    steps = filter(is_late, operands_first(first.instr.args[0], (), is_late))
    if len(blocks) == 1 or not all(map(can_speculate, steps)):
        return None
    start, loop = flow.position[top], flow.loop_of.get(top)
    opening = first.instr if first.block is top else top.terminator
    # For each block ahead, what every path to it has done: (op, offset), with "load" for any access.
    pending: dict[Block, set[tuple[str, int]]] = {top: set()}
    for block in flow.order[start : start + _MOST_BLOCKS]:
        if block not in pending:
            continue
        if not flow.dominates(top, block):
            return None
        done = pending.pop(block)
        done |= {(op, a.offset) for a in accesses if a.block is block for op in ("load", a.instr.op)}
        blocks.discard(block)
        if not (pending or blocks) and flow.loop_of.get(block) is loop:
            slots = {at: Slot(accessed_type(first.instr)) for op, at in sorted(done) if op == "load"}
            stored = [at for op, at in sorted(done) if op == "store"]
            written = {access.offset for access in accesses if access.instr.op == "store"}
            if is_own and (rewritten := [at for at in slots if at in written]) != stored:
                return _Row(first, opening, block, slots, rewritten, None if stored else Slot("i1"))
            return _Row(first, opening, block, slots, stored, None)
        if not block.successors or any(flow.position[target] <= start for target in block.successors):
            return None
        for target in block.successors:
            if flow.position[target] > flow.position[block]:
                pending[target] = pending.get(target, done) & done
    return None
