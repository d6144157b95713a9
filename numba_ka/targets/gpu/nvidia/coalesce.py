"""Sends the stores to short rows, as of `out[i, 0]` to `out[i, 8]`, through shared memory.

Each such store writes a little of many cache lines, and all of them go on to the L2 cache. Where a warp's
rows lie side by side, its lanes exchange their fields and write whole lines instead.
"""

from __future__ import annotations

from functools import partial

from numba_ka.ir.analysis.addresses import split_offset
from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.interleave_groups import InterleaveGroup, find_interleave_groups
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Cursor, merge_into_last
from numba_ka.ir.model import Buffer, Function, Instr, Value, defined_by, i64
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.grid import WIDE
from numba_ka.targets.gpu.nvidia.hardware import WARP
from numba_ka.targets.gpu.nvidia.ops import CONVERGED
from numba_ka.targets.gpu.nvidia.shared_room import free_bytes
from numba_ka.targets.gpu.thread_numbers import thread_number

_MOST_GROUPS = 16
_MOST_LOADS = 4  # for each such store


@ir_pass
def coalesce_rows(function: Function, specialization: Specialization, threads: int) -> None:
    """For a kernel without groups, whose blocks have at most so many threads."""
    points_to, axis = PointsTo(function), len(specialization.groupsize) - 1

    def is_candidate(access: Instr) -> bool:
        return access.op == "store" and points_to.spaces(access.args[0]) == {"global"}

    rows = {
        group: group.accesses
        for block in function.blocks
        for group in find_interleave_groups(block, points_to, specialization.disjoint, is_candidate)
        if _is_whole_row(group, axis) and threads * _pitch(group) * group.size <= free_bytes(function)
    }
    if not 0 < len(rows) <= _MOST_GROUPS or _mostly_loads(
        function, {i for row in rows.values() for i in row}
    ):
        return
    room = WARP * max(_pitch(group) * group.size for group in rows)
    room += -room % WIDE
    buffer = Buffer("shared", room * -(-threads // WARP), WIDE)
    merge_into_last(function, rows, partial(_store_rows, buffer=buffer, room=room, threads=threads))


def _mostly_loads(function: Function, stores: set[Instr]) -> bool:
    """Such a kernel has a better use for the L1 cache, of which shared memory takes a part."""
    flow = ControlFlow(function)
    runs = {instr: flow.assumed_runs(block) for block in flow.order for instr in block.instrs}
    loads = sum(count for instr, count in runs.items() if instr.op == "load")
    return loads > _MOST_LOADS * sum(runs[store] for store in stores)


def _is_whole_row(group: InterleaveGroup, axis: int) -> bool:
    """Whether the next item's fields are likely to follow, and a row is longer than one wide store."""
    if len(group.fields) * group.size != group.extent or group.extent <= WIDE:
        return False
    if group.size == 1 and group.extent % WIDE == 0:  # see `store_words`
        return False
    if any(field.access.alignment < group.size for field in group.fields):
        return False
    _, terms = split_offset(group.fields[0].access.args[0])
    return any(
        scale == group.extent and (position := defined_by(value, "global_id")) and position.axis == axis
        for value, scale in terms
    )


def _pitch(group: InterleaveGroup) -> int:
    """An odd number of elements a row keeps the lanes in different banks."""
    return len(group.fields) | 1


def _store_rows(cursor: Cursor, group: InterleaveGroup, buffer: Buffer, room: int, threads: int) -> None:
    def address(start: Value, index: Value, size: int) -> Value:
        return cursor.emit("ptradd", "ptr", start, cursor.binary("mul", index, size))

    count, size, row = len(group.fields), group.size, group.fields[0].access.args[0]
    together, exchange, apart, after = (cursor.new_block() for _ in range(4))
    thread = cursor.resize(thread_number(cursor, threads), "i64", "zext")
    lane = cursor.binary("and", thread, WARP - 1)
    cursor.branch(cursor.emit(CONVERGED, "i1"), together, apart)

    cursor.move_to(together)
    first_row = address(row, lane, -group.extent)
    mine = cursor.emit("ptrtoint", "i64", first_row)
    differs = cursor.compare("ne", mine, cursor.emit("shuffle", "i64", mine, i64(0)))
    cursor.branch(cursor.compare("eq", cursor.emit("ballot", "i64", differs), 0), exchange, apart)

    cursor.move_to(exchange)
    rows = address(buffer, cursor.binary("udiv", thread, WARP), room)
    own = address(rows, lane, _pitch(group) * size)
    for offset, store in group.fields:
        bits = cursor.reinterpret(store.args[1], f"i{8 * size}")
        cursor.emit("store", "void", cursor.emit("ptradd", "ptr", own, i64(offset)), bits, attr=size)
    cursor.emit("subgroup_barrier", "void")
    for first in range(0, count * WARP, WARP):
        element = cursor.binary("add", lane, first)
        padding = cursor.binary("mul", cursor.binary("udiv", element, count), _pitch(group) - count)
        source = address(rows, cursor.binary("add", element, padding), size)
        bits = cursor.emit("load", f"i{8 * size}", source, attr=size)
        cursor.emit("store", "void", address(first_row, element, size), bits, attr=size)
    cursor.emit("subgroup_barrier", "void")
    cursor.jump(after)

    cursor.move_to(apart)
    cursor.instrs += [store.copy() for store in group.accesses]
    cursor.jump(after)
    cursor.move_to(after)
