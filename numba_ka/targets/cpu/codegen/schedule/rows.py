"""The loop over a range of items, for kernels that never look at their groups."""

from __future__ import annotations

from contextlib import nullcontext
from functools import partial, reduce

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.model import Const, Function, Value
from numba_ka.ir.passes.axes import renumber_axes
from numba_ka.ir.passes.declarations import fix_sizes, geometry
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Parameter
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.position_counter import FIRST, LAST, each_row
from numba_ka.targets.cpu.codegen.emit.text import Reg
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.passes.checkerboard import keep_one_colour
from numba_ka.targets.cpu.codegen.passes.column_states import cut_at_columns, find_column_loops
from numba_ka.targets.cpu.codegen.passes.delinearise import delinearise, find_divisors
from numba_ka.targets.cpu.codegen.passes.fast_math import settle_fast_math
from numba_ka.targets.cpu.codegen.passes.flatten import flatten_items, launch_shaped_extents
from numba_ka.targets.cpu.codegen.passes.interchange import find_interchange
from numba_ka.targets.cpu.codegen.passes.multiply_adds import settle_multiply_adds
from numba_ka.targets.cpu.codegen.passes.position_tables import tabulate_positions
from numba_ka.targets.cpu.codegen.passes.relinearise import relinearise_addresses
from numba_ka.targets.cpu.codegen.passes.row_walks import unroll_row_walks
from numba_ka.targets.cpu.codegen.schedule.body import Body
from numba_ka.targets.cpu.codegen.schedule.columns import suit_strips, with_short_sums, write_columns
from numba_ka.targets.cpu.codegen.schedule.fillings import STRIP, each_filled_range
from numba_ka.targets.cpu.codegen.schedule.interior_loop import InteriorLoop
from numba_ka.targets.cpu.codegen.schedule.row_loop import RowLoop
from numba_ka.targets.cpu.codegen.schedule.row_tiles import each_block
from numba_ka.targets.cpu.codegen.schedule.row_values import row_values
from numba_ka.targets.cpu.codegen.schedule.staged_rows import StagedRows
from numba_ka.targets.cpu.codegen.schedule.strategies import Contenders
from numba_ka.targets.cpu.codegen.schedule.strips import Strips
from numba_ka.targets.cpu.codegen.schedule.traversal import choose_traversal
from numba_ka.targets.cpu.codegen.schedule.version_choice import VersionChoice
from numba_ka.targets.cpu.codegen.schedule.width import stack_rows

_BLOCK_COLUMNS = 64
_BAND, _BAND_WITH_LOOPS = 16, 8  # rows; one thread runs a whole block
_SHORTEST_ROW = 48  # items
_SHORT_BODY = 200  # instructions
_Planned = RowLoop | InteriorLoop | Contenders | Strips


def write_rows(context: Context, function: Function, short_rows: bool) -> None:
    specialization, rank = context.specialization, len(context.specialization.groupsize)
    normalize(function)
    axes, blocked = choose_traversal(Body(function, specialization), rank)
    if short_rows and axes[-1] == rank - 1:
        _write_flattened(context, function, rank)
        return
    renumber_axes(function, axes)
    extents = [context.inputs[geometry(function, "ndrange", axis)] for axis in axes]
    if rank == 1 and (divisors := _divisors_into_rows(context, function)):
        _write_delinearised(context, function, divisors, extents[0])
        return
    direction = f"along axis {axes[-1]}"
    if (
        context.specialization.traits.registers
        and not blocked
        and any(
            write(context, function, extents, direction)
            for write in (_write_one_colour, _write_in_stages, _write_with_columns, _write_with_tables)
        )
    ):
        return
    row = _plan(context, function, rank, direction, blocked)
    if blocked and isinstance(row, RowLoop):
        _write_blocks(context, row, extents)
    else:
        _write_in_order(context, row, extents)


def _plan(context: Context, function: Function, rank: int, direction: str, blocked: bool = False) -> _Planned:
    tunes = context.specialization.traits.registers
    if tunes and (found := find_interchange(function, context.specialization, context.privatised)):
        strips = Strips(context, function, found, rank)
        context.remarks.summarise(
            f"No groups: strips of items take each round of the loop in turn, {strips.row.gang.lanes} at a "
            f"time, {direction}."
        )
        return strips
    rolled = function.copy()
    if tunes:
        unroll_row_walks(function, context.specialization, rank - 1)
        normalize(function)
    body = Body(function, context.specialization)
    if tunes and not blocked and (inner := InteriorLoop.of(context, body, rank)):
        context.remarks.summarise(f"No groups: items run {inner.row.gang.lanes} at a time, {direction}.")
        return inner
    if tunes and (choice := VersionChoice(context, body, rank)).wants_versions(blocked):
        both = Contenders(context, rolled, rank, choice.vector_lanes())
        others = "or regrouped after each round of a loop, " * bool(both.wavefront) + "or singly"
        context.remarks.summarise(
            f"No groups: items run {both.lanes} at a time, {others} if that is faster, {direction}."
        )
        if both.packets:
            context.remarks.summarise("Neighbours that walk the same tree or list run as packets.")
        return both
    row = RowLoop.of(context, body, rank)
    context.remarks.summarise(f"No groups: items run {row.gang.lanes} at a time, {direction}.")
    return row


def _write_flattened(context: Context, function: Function, rank: int) -> None:
    """Where the arrays have the shape of the launch, an item's number is also its elements' place."""
    code = context.code

    def write(version: Function, kept: int = 0) -> None:
        sizes = [context.inputs[geometry(version, "ndrange", axis)] for axis in range(rank)]
        length = reduce(partial(code.binary, "mul"), sizes[kept:])
        flatten_items(version, rank, kept)
        fix_sizes(version, context.specialization)
        relinearise_addresses(version)
        simplify(version)
        normalize(version)
        _write_in_order(
            context, _plan(context, version, kept + 1, "in row-major order"), [*sizes[:kept], length]
        )

    def write_for_any_shapes() -> None:
        with context.remarks.silence():
            write(function, kept=rank - 2)  # a row of pixels is in line, whatever the image's width

    extents = launch_shaped_extents(function, context.specialization)
    dense = function.copy()
    dense.replace(extents)
    tests = (code.compare("eq", context.inputs[a], context.inputs[b]) for a, b in extents.items())
    code.either(code.both(*tests), partial(write, dense), write_for_any_shapes)


def _write_one_colour(context: Context, function: Function, extents: list[Reg], direction: str) -> bool:
    """Says whether the kernel works on a checkerboard."""
    specialization, code, rank = context.specialization, context.code, len(extents)
    half = function.copy()
    parity = keep_one_colour(half, specialization, rank - 1)
    if not parity or VersionChoice(context, Body(function, specialization), rank).wants_versions(False):
        return False
    normalize(half)
    loop = RowLoop.of(context, Body(half, specialization), rank)
    context.remarks.summarise(
        f"No groups: every other item has work, and {loop.gang.lanes} run at a time, {direction}."
    )
    with each_row(code, extents, FIRST, LAST) as (outer, *ends):
        (odd,) = row_values(context, parity.function, outer, parity.value)
        start, stop = (code.binary("lshr", code.binary("sub", code.offset(end, 1), odd), 1) for end in ends)
        with code.when(code.compare("slt", start, stop)):
            loop.write(outer, start, stop)
    return True


def _write_with_columns(context: Context, function: Function, extents: list[Reg], direction: str) -> bool:
    """Says whether the kernel has a version for strips. It rounds as the other does."""
    specialization, rank = context.specialization, len(extents)
    if context.prints or not ControlFlow(function).loops:
        return False
    settled, probe = function.copy(), Gang.of_row(rank, context.machine.lanes)
    settle_fast_math(settled)
    settle_multiply_adds(settled, context.machine.fma)
    normalize(settled)
    body = Body(settled, specialization)
    loops = find_column_loops(settled, body.shapes(probe))
    if not loops or VersionChoice(context, body, rank).wants_versions(blocked=False):
        return False
    narrow, is_short = with_short_sums(context, settled)
    own = find_column_loops(narrow, Body(narrow, specialization).shapes(probe))
    if not (states := cut_at_columns(narrow, specialization, own, rank - 1)):
        return False

    def in_strips() -> None:
        with context.remarks.silence():
            write_columns(context, states, extents)

    def in_registers() -> None:
        _write_in_order(context, _plan(context, settled, rank, direction), extents)

    suit = context.code.binary("and", suit_strips(context, body, loops[0], extents), is_short)
    with context.code.when(suit):
        in_strips()
    with context.code.when(context.code.negate(suit)):
        in_registers()
    context.remarks.summarise("Where columns are long, strips of items take each round of a loop together.")
    return True


def _write_with_tables(context: Context, function: Function, extents: list[Reg], direction: str) -> bool:
    """Says whether all rows compute some costly function alike."""
    specialization, rank = context.specialization, len(extents)
    if rank == 1:
        return False
    reading = function.copy()
    origin = reading.param(Parameter("value", "i64", axis=1))  # it belongs to no argument
    filling = tabulate_positions(reading, specialization, ("global_id", rank - 1), STRIP, origin)
    if not filling:
        return False
    normalize(reading)
    planned = _plan(context, reading, rank, direction)
    context.remarks.summarise("What every row would compute alike is kept in tables.")
    with each_filled_range(context, filling, origin, extents) as ends:
        _write_in_order(context, planned, extents, *ends)
    return True


def _write_in_stages(context: Context, function: Function, extents: list[Reg], direction: str) -> bool:
    """Says whether neighbouring items share enough work."""
    if staged := StagedRows.of(context, function):
        context.remarks.summarise(
            f"No groups: what neighbouring items would each compute is computed once, and kept in row "
            f"buffers. Vectors run {direction}."
        )
        staged.write(extents)
    return bool(staged)


def _divisors_into_rows(context: Context, function: Function) -> list[Value]:
    """Only a short kernel that moves whole vectors notices a division for each."""
    divisors = find_divisors(function) if context.specialization.traits.registers else []
    if not divisors or any(isinstance(d, Const) and d.value < _SHORTEST_ROW for d in divisors):
        return []
    body = Body(function, context.specialization)
    if len(body.home) > _SHORT_BODY or VersionChoice(context, body, 1).wants_versions(blocked=False):
        return []
    return divisors


def _write_delinearised(context: Context, function: Function, divisors: list[Value], items: Reg) -> None:
    """The last row may be incomplete."""
    code = context.code
    with code.scope():
        values = Body(function, context.specialization).values(context, Gang.of_row(1, 1))
        length, *others = map(values.scalar, divisors)
    tests, divisor = [code.compare("sge", length, _SHORTEST_ROW)], code.intrinsic("smax", length, 1)
    for other in others:
        tests += [code.compare("sgt", other, 0), code.compare("eq", code.binary("urem", other, divisor), 0)]
    rows = function.copy()
    delinearise(rows)
    normalize(rows)

    def write_in_rows() -> None:
        extents = [code.offset(code.binary("udiv", items, length), 1), length]
        direction = "along the rows that their index is divided into"
        if not _write_with_tables(context, rows, extents, direction):
            _write_in_order(context, _plan(context, rows, 2, direction), extents)

    def write_in_line() -> None:
        with context.remarks.silence():
            _write_in_order(context, RowLoop.of(context, Body(function, context.specialization), 1), [items])

    code.either(code.both(*tests), write_in_rows, write_in_line)


def _write_in_order(
    context: Context, planned: _Planned, extents: list[Reg], first: Reg = FIRST, last: Reg = LAST
) -> None:
    if isinstance(planned, Contenders):
        planned.write(extents, first, last)
        return
    with each_row(context.code, extents, first, last) as row:
        planned.write(*row)


def _write_blocks(context: Context, planned: RowLoop, extents: list[Reg]) -> None:
    """Gangs of several rows cover what they can of a block, and single rows the rest."""
    body, row_gang = planned.general, planned.gang
    code, stacked = context.code, stack_rows(body, context.machine, row_gang)
    if stacked and planned.edge.lanes > stacked.shape[-1]:  # which is more than they leave of a row
        planned = planned._replace(edge=Gang.of_row(len(extents), stacked.shape[-1]))
    band = _BAND_WITH_LOOPS if body.flow.loops else _BAND
    with each_block(code, extents, band, max(row_gang.lanes, _BLOCK_COLUMNS)) as box:
        bottom, right = box.top, box.left  # of what the gangs cover
        if stacked:
            height, width = stacked.shape[-2:]
            context.remarks.summarise(
                f"Rows share their loads, so {height} run together, {width} items of each."
            )
            bottom, right = code.binary("and", box.bottom, -height), code.binary("and", box.right, -width)
            with (
                code.when(
                    code.both(code.compare("slt", box.top, bottom), code.compare("slt", box.left, right))
                ),
                code.count(box.left, right, width, unroll=False) as column,
                code.count(box.top, bottom, height, unroll=False) as row,
            ):
                body.write(
                    context, stacked, None, {"global_id": [*box.outer, row, column]}, {}, whole_kernel=True
                )
        with (
            context.remarks.silence() if stacked else nullcontext(),
            code.count(box.top, box.bottom, 1, unroll=False) as row,
        ):
            start = code.select(code.compare("slt", row, bottom), right, box.left)
            with code.when(code.compare("slt", start, box.right)):
                planned.write([*box.outer, row], start, box.right, prefetch=False)
