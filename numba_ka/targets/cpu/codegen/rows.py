"""The loop over a range of items, for kernels that never look at their groups."""

from __future__ import annotations

from functools import partial

from numba_ka.lowering.ssa.model import Function
from numba_ka.lowering.transforms.declarations import geometry
from numba_ka.lowering.transforms.loops import normalize
from numba_ka.lowering.transforms.simplify import simplify
from numba_ka.targets.cpu.codegen.body import Body
from numba_ka.targets.cpu.codegen.context import Context
from numba_ka.targets.cpu.codegen.flatten import flatten_items
from numba_ka.targets.cpu.codegen.odometer import FIRST, LAST, Odometer
from numba_ka.targets.cpu.codegen.prefetch import Prefetcher
from numba_ka.targets.cpu.codegen.text import Reg, constants
from numba_ka.targets.cpu.codegen.tiles import Tile
from numba_ka.targets.cpu.codegen.width import plan


def write_rows(context: Context, function: Function, short_rows: bool) -> None:
    code, specialization = context.code, context.specialization
    rank = len(specialization.groupsize)
    if short_rows:
        flatten_items(function, rank)
        simplify(function)
        rank = 1
    normalize(function)
    body, tile = plan(
        context,
        Body(function, specialization),
        partial(Tile.of_row, rank),
        lambda b: b.emit("global_id", "i64", attr=rank - 1),
    )
    lanes = tile.lanes
    context.notes.summarise(f"No groups: rows of items run {lanes} at a time, with masks only at their ends.")

    def write_row(outer: list[Reg], start: Reg, stop: Reg) -> None:
        _write_row(context, body, lanes, outer, start, stop)

    if rank == 1:
        write_row([], FIRST, LAST)
        return
    *outer_extents, length = (context.inputs[geometry(function, "ndrange", axis)] for axis in range(rank))
    first_row = code.binary("udiv", FIRST, length)
    rows = Odometer(code, first_row, outer_extents)
    row_start = code.initialised(code.binary("mul", first_row, length))
    head = code.start_loop()
    origin = code.get(row_start)
    start = code.intrinsic("smax", code.binary("sub", FIRST, origin), 0)
    write_row(rows.read(), start, code.intrinsic("smin", code.binary("sub", LAST, origin), length))
    rows.advance()
    code.set(row_start, code.binary("add", origin, length))
    code.branch(code.compare("slt", code.get(row_start), LAST), head)


def _write_row(context: Context, body: Body, lanes: int, outer: list[Reg], start: Reg, stop: Reg) -> None:
    """Vectors start at multiples of their width. Whole ones run unmasked; one register does the ends."""
    code, rank, edge_lanes = context.code, len(outer) + 1, context.machine.lanes
    reports = body.function.uses("report")
    position, end = code.initialised(code.binary("and", start, -edge_lanes)), code.fresh("end")

    def write(width: int, first: Reg, mask: Reg | None) -> None:
        ids, prefetcher = {"global_id": [*outer, first]}, None if mask else Prefetcher(code)
        body.write(context, Tile.of_row(rank, width), mask, ids, {}, whole_kernel=True, prefetcher=prefetcher)
        if reports:
            context.return_if_stopped()

    if lanes == 1:
        with code.count(start, stop, 1, unroll=False) as item:
            write(1, item, None)
        return
    head = code.start_loop()
    here, whole_end = code.get(position), code.binary("and", stop, -lanes)
    aligned = code.compare("eq", code.binary("and", here, lanes - 1), 0)
    with code.when(
        code.both(aligned, code.compare("sge", here, start), code.compare("slt", here, whole_end))
    ):
        with code.count(here, whole_end, lanes, unroll=False) as first:
            write(lanes, first, None)
        code.set(position, whole_end)
    here = code.get(position)
    code.branch(code.compare("sge", here, stop), end)
    numbers = constants("i32", range(edge_lanes))
    low = code.resize(code.intrinsic("smax", code.binary("sub", start, here), 0), "i32")
    high = code.resize(code.intrinsic("smin", code.binary("sub", stop, here), edge_lanes), "i32")
    mask = code.both(code.compare("sge", numbers, low), code.compare("slt", numbers, high))
    with context.notes.silence():
        write(edge_lanes, here, mask)
    code.set(position, code.binary("add", here, edge_lanes))
    code.jump(head, then=end)
