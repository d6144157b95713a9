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
from numba_ka.targets.cpu.codegen.text import Reg, constant, constants
from numba_ka.targets.cpu.codegen.tiles import Tile
from numba_ka.targets.cpu.codegen.traversal import choose_traversal
from numba_ka.targets.cpu.codegen.width import plan

_BAND, _BLOCK_COLUMNS = 32, 64


def write_rows(context: Context, function: Function, short_rows: bool) -> None:
    code, specialization = context.code, context.specialization
    rank = len(specialization.groupsize)
    normalize(function)
    axes, blocked = choose_traversal(Body(function, specialization), rank)
    if short_rows and axes[-1] == rank - 1:
        flatten_items(function, rank)
        simplify(function)
        normalize(function)
        axes = (0,)
    else:
        for instr in function.instructions():
            if instr.op == "global_id":
                instr.attr = axes.index(instr.attr)
    body, tile = plan(
        context,
        Body(function, specialization),
        partial(Tile.of_row, len(axes)),
        lambda builder: builder.emit("global_id", "i64", attr=len(axes) - 1),
    )
    direction = f"along axis {axes[-1]}" if len(axes) == rank else "in row-major order"
    context.notes.summarise(f"No groups: items run {tile.lanes} at a time, {direction}.")
    write_row = partial(_write_row, context, body, tile.lanes, None if blocked else Prefetcher(context.code))
    if len(axes) == 1:
        write_row([], FIRST, LAST)
        return
    *outer, length = (context.inputs[geometry(function, "ndrange", axis)] for axis in axes)
    first_row = code.binary("udiv", FIRST, length)
    end_row = code.binary("add", code.binary("udiv", code.binary("sub", LAST, 1), length), 1)

    def write_block(top: Reg, bottom: Reg, left: Reg, right: Reg) -> None:
        rows = Odometer(code, top, outer)
        with code.count(top, bottom, 1, unroll=False) as row:
            origin = code.binary("mul", row, length)
            start = code.intrinsic("smax", code.binary("sub", FIRST, origin), left)
            stop = code.intrinsic("smin", code.binary("sub", LAST, origin), right)
            with code.when(code.compare("slt", start, stop)):
                write_row(rows.read(), start, stop)
            rows.advance()

    if not blocked:
        write_block(first_row, end_row, constant("i64", 0), length)
        return
    width = max(tile.lanes, _BLOCK_COLUMNS)
    with (
        code.count(first_row, end_row, _BAND, unroll=False) as top,
        code.count(constant("i64", 0), length, width, unroll=False) as left,
    ):
        bottom = code.intrinsic("smin", code.binary("add", top, _BAND), end_row)
        write_block(top, bottom, left, code.intrinsic("smin", code.binary("add", left, width), length))


def _write_row(
    context: Context,
    body: Body,
    lanes: int,
    prefetcher: Prefetcher | None,
    outer: list[Reg],
    start: Reg,
    stop: Reg,
) -> None:
    """Vectors start at multiples of their width. Whole ones run unmasked; one register does the ends."""
    code, rank, edge_lanes = context.code, len(outer) + 1, context.machine.lanes
    reports = body.function.uses("report")
    position, end = code.initialised(code.binary("and", start, -edge_lanes)), code.fresh("end")

    def write(width: int, first: Reg, mask: Reg | None) -> None:
        tile, ids = Tile.of_row(rank, width), {"global_id": [*outer, first]}
        body.write(context, tile, mask, ids, {}, whole_kernel=True, prefetcher=None if mask else prefetcher)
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
