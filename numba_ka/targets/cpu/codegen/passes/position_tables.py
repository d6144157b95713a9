"""Turns what is costly, and the same at one position of every row or group, into tables along that axis.

Examples are a window's `cos(2 * pi * x / n)` and the twiddle factors of an FFT.
"""

from __future__ import annotations

from collections.abc import Callable

from numba_ka.ir.analysis.addresses import split_offset
from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.read_only import invariant_loads
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import FLOATS, Block, Buffer, Function, Instr, Value, byte_size
from numba_ka.ir.ops import can_speculate
from numba_ka.ir.passes.simplify import simplify
from numba_ka.ir.variants import LIBRARY_MATH
from numba_ka.specialization import Specialization

_MOST_BYTES = 128 * 1024  # of all tables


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

    tables: dict[Value, Buffer] = {}
    for result in _find_results(function, specialization, is_position):
        size = entries * byte_size(result.type)
        if sum(table.size for table in tables.values()) + size <= _MOST_BYTES:
            tables[result] = Buffer("shared", size, byte_size(result.type))
    if not tables:
        return None

    def entry(builder: Builder, index: Value, result: Value) -> Value:
        distance = builder.binary("mul", builder.binary("sub", index, origin), byte_size(result.type))
        return builder.emit("ptradd", "ptr", tables[result], distance)

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr not in tables:
            return None
        index = builder.emit(position[0], "i64", attr=position[1])
        return builder.emit("load", instr.type, entry(builder, index, instr), attr=byte_size(instr.type))

    builder = Builder([])
    index = builder.emit("global_id", "i64", attr=0)
    copies: dict[Value, Value] = {instr: index for instr in function.instructions() if is_position(instr)}
    for kept, table in tables.items():
        value = builder.recompute(kept, copies)
        builder.emit("store", "void", entry(builder, index, kept), value, attr=table.alignment)
    builder.emit("ret", "void")
    rewrite(function, expand)
    simplify(function)
    return Function(list(function.params), [Block(builder.instrs)], function.name)


def _find_results(
    function: Function, specialization: Specialization, is_position: Callable[[Instr], bool]
) -> list[Instr]:
    """The last costly floats that the position and the launch alone decide."""
    flow = ControlFlow(function)
    invariant = invariant_loads(function, specialization)
    ends = [block for block in flow.order if not block.successors]
    settled, moving, costly = dict[Instr, None](), set[Value](), set[Value]()
    for block in flow.order:
        certain = bool(invariant and ends) and all(flow.dominates(block, end) for end in ends)
        for instr in block.instrs:
            may_move = can_speculate(instr) or (certain and instr in invariant)
            operands = (arg for arg in instr.args if isinstance(arg, Instr))
            if is_position(instr) or (instr.args and may_move and all(arg in settled for arg in operands)):
                settled[instr] = None
                if is_position(instr) or not moving.isdisjoint(instr.args):
                    moving.add(instr)
                    if not costly.isdisjoint(instr.args) or _is_costly(instr, is_position, moving):
                        costly.add(instr)
    results, pending = set[Value](), [a for i in function.instructions() if i not in settled for a in i.args]
    while pending:  # past integers, since range analysis cannot see into a table
        if isinstance(value := pending.pop(), Instr) and value in costly and value not in results:
            results.add(value)
            pending += [] if value.type in FLOATS else value.args
    return [instr for instr in settled if instr in results and instr.type in FLOATS]


def _is_costly(instr: Instr, is_position: Callable[[Instr], bool], moving: set[Value]) -> bool:
    if instr.op != "load":
        return instr.operation in (*LIBRARY_MATH, "fdiv", "sqrt")
    terms = [(term, scale) for term, scale in split_offset(instr.args[0])[1] if term in moving]
    return any(not (isinstance(t, Instr) and is_position(t)) or s != byte_size(instr.type) for t, s in terms)
