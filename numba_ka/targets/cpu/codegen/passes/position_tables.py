"""Turns what is costly, and the same at one position of every row or group, into tables along that axis.

Examples are a window's `cos(2 * pi * x / n)` and the twiddle factors of an FFT.
"""

from __future__ import annotations

from collections.abc import Callable

from numba_ka.ir.analysis.addresses import split_neighbour, split_offset
from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.data_flow import derived_from_data
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.analysis.read_only import invariant_loads
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import FLOATS, Block, Buffer, Function, Instr, Value, byte_size, defined_by
from numba_ka.ir.ops import DIVISIONS, PURE, can_speculate
from numba_ka.ir.passes.simplify import simplify
from numba_ka.ir.variants import LIBRARY_MATH
from numba_ka.specialization import Specialization

_MOST_BYTES = 128 * 1024  # of all tables
_SIDES = {"eq": [0.0, 1.0], "ne": [1.0, 0.0]}


@ir_pass
def tabulate_positions(
    function: Function,
    specialization: Specialization,
    position: tuple[str, int],
    entries: int,
    origin: Value,
) -> Function | None:
    """Gives the kernel whose item n fills the tables for position n, which is their entry n - `origin`.

    `position` is an op and its axis. Fill only those at which some item runs, since it repeats their loads.
    """

    def is_position(instr: Instr) -> bool:
        return (instr.op, instr.attr) == position

    flow = ControlFlow(function)
    along_lanes = position[0] == "global_id" or position[1] == len(specialization.groupsize) - 1
    if not (costly := _find_costly(function, flow, specialization, is_position, along_lanes)):
        return None
    ranges = Ranges(function, specialization, flow)
    tables, types = dict[Value, Buffer](), _choose_results(function, costly, ranges)
    for result, type in types.items():
        if sum(table.size for table in tables.values()) + entries * byte_size(type) <= _MOST_BYTES:
            tables[result] = Buffer("shared", entries * byte_size(type), byte_size(type))
    if not tables:
        return None

    def entry(builder: Builder, index: Value, result: Value) -> Value:
        distance = builder.binary("mul", builder.binary("sub", index, origin), byte_size(types[result]))
        return builder.emit("ptradd", "ptr", tables[result], distance)

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr not in tables:
            return None
        index = builder.emit(position[0], "i64", attr=position[1])
        value = builder.emit("load", types[instr], entry(builder, index, instr), attr=tables[instr].alignment)
        return (
            value
            if instr.type in FLOATS
            else builder.vouch(builder.resize(value, instr.type), ranges.of(instr))
        )

    builder = Builder([])
    index = builder.emit("global_id", "i64", attr=0)
    copies: dict[Value, Value] = {instr: index for instr in function.instructions() if is_position(instr)}
    for kept, table in tables.items():
        value = builder.resize(builder.recompute(kept, copies), types[kept])
        builder.emit("store", "void", entry(builder, index, kept), value, attr=table.alignment)
    builder.emit("ret", "void")
    rewrite(function, expand)
    simplify(function)
    return Function(list(function.params), [Block(builder.instrs)], function.name)


def _find_costly(
    function: Function,
    flow: ControlFlow,
    specialization: Specialization,
    is_position: Callable[[Instr], bool],
    along_lanes: bool,
) -> list[Instr]:
    """The values that the position and the launch alone decide, by some costly step."""
    invariant = invariant_loads(function, specialization)
    ends = [block for block in flow.order if not block.successors]
    certain = {block for block in flow.order if ends and all(flow.dominates(block, end) for end in ends)}
    usual = _usual_blocks(function, flow)
    settled, moving, costly = set[Value](), set[Value](), dict[Instr, None]()
    for block in flow.order:
        for instr in block.instrs:
            if is_position(instr):
                settled.add(instr)
                moving.add(instr)
            elif (
                instr.args
                and (can_speculate(instr) or (block in certain and (instr in invariant or instr.op in PURE)))
                and all(arg in settled for arg in instr.args if isinstance(arg, Instr))
            ):
                settled.add(instr)
                if not moving.isdisjoint(instr.args):
                    moving.add(instr)
                    if any(arg in costly for arg in instr.args) or (
                        block in usual and _is_costly(instr, moving, along_lanes)
                    ):
                        costly[instr] = None
    return list(costly)


def _usual_blocks(function: Function, flow: ControlFlow) -> set[Block]:
    """Those that most items are likely to reach, since neither data nor a test like `y == 0` guards them."""
    from_data, shares = derived_from_data(function), {flow.order[0]: 1.0}
    for block in flow.order:
        sides, loop = [1.0] * len(block.successors), flow.loop_of.get(block)
        if len(sides) == 2 and (loop is None or loop.blocks.issuperset(block.successors)):
            test = defined_by(condition := block.terminator.args[0], "icmp")
            sides = (
                [0.5, 0.5] if condition in from_data else _SIDES.get(test.predicate if test else "", sides)
            )
        for target, side in zip(block.successors, sides, strict=True):
            shares[target] = shares.get(target, 0.0) + side * min(shares[block], 1.0) * (
                flow.position[target] > flow.position[block]
            )
    return {block for block, share in shares.items() if share >= 1}


def _is_costly(instr: Instr, moving: set[Value], along_lanes: bool) -> bool:
    """A load is, unless it is contiguous or one for a whole row of lanes."""
    if instr.op == "load":
        terms = [(term, scale) for term, scale in split_offset(instr.args[0])[1] if term in moving]
        return along_lanes and any(not _is_an_id(t) or scale != byte_size(instr.type) for t, scale in terms)
    if instr.op in ("sdiv", "udiv") and not can_speculate(instr):
        return not _is_an_id(split_neighbour(instr.args[0])[0])  # `x // tile` is mostly one for all lanes
    return instr.operation in (*LIBRARY_MATH, "fdiv", "sqrt")


def _is_an_id(value: Value) -> bool:
    return isinstance(value, Instr) and not value.args


def _choose_results(function: Function, costly: list[Instr], ranges: Ranges) -> dict[Value, str]:
    """The last of them that a table holds well, each with the type of its entries."""
    candidates, seen, types = set[Value](costly), set[Value](), dict[Value, str]()
    pending = [arg for instr in function.instructions() if instr not in candidates for arg in instr.args]
    while pending:
        if isinstance(value := pending.pop(), Instr) and value in candidates and value not in seen:
            seen.add(value)
            if value.type in FLOATS or value.op in DIVISIONS:
                types[value] = value.type
            elif value.type in ("i32", "i64") and ranges.fits(value, "i32") and not value.op.endswith("ext"):
                types[value] = "i32"
            else:
                pending += value.args
    return {instr: types[instr] for instr in costly if instr in types}
