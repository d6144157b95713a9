"""A version of a kernel for the items away from the ends of a row, where no index wraps or is clamped."""

from __future__ import annotations

from typing import NamedTuple

from numba_ka.ir.analysis.launch_constants import launch_constants
from numba_ka.ir.analysis.wraparound import is_wraparound
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Flags, Function, Param, Value, constant_of, i64, operands_first
from numba_ka.ir.ops import can_speculate
from numba_ka.ir.passes.simplify import simplify

_FURTHEST = 256  # items
_FEWEST = 16  # indices; fewer are tested one by one, which keeps the ends of a row in whole vectors
_SHORTEST_ROW = 128  # a constant limit below this is met too often


class RowInterior(NamedTuple):
    least: int  # that an item's position must be
    furthest: dict[Value, int]  # how far it must stay below each limit
    replacements: dict[Value, Value]  # for the indices that then neither wrap nor are clamped

    def has_halo(self, widest: int) -> bool:
        """Whether a stencil reaches so few items past the ends of an array's rows."""
        ahead = max(self.furthest.values(), default=0)
        both_ways = self.least > 0 and ahead > 0  # a short last extent is a constant
        return 0 < max(self.least, ahead) <= widest and (
            both_ways or all(map(_follows_an_extent, self.furthest))
        )


def _follows_an_extent(limit: Value) -> bool:
    inputs = [limit, *(arg for step in operands_first(limit, ()) for arg in step.args)]
    return any(isinstance(value, Param) and value.parameter.role == "shape" for value in inputs)


def _period(name: str, operand: Value) -> Value | None:
    number = constant_of(operand) or 0
    if name == "and" and 0 < number < _FURTHEST and not number & number + 1:
        return i64(number + 1)
    return operand if name == "floor_rem" or (name == "urem" and number > 0) else None


def find_row_interior(function: Function, axis: int, shortest: int = _SHORTEST_ROW) -> RowInterior:
    """Constant limits below `shortest` are left alone."""
    distances: dict[Value, int] = {}  # from the item's position, of each index that follows it
    fixed = launch_constants(function, can_speculate)
    replacements: dict[Value, Value] = {}
    least, furthest = 0, dict[Value, int]()

    def stay_below(limit: Value, distance: int) -> bool:
        if limit in fixed or (constant_of(limit) or 0) >= shortest:
            furthest[limit] = max(distance, furthest.get(limit, distance))
        return limit in furthest

    for instr in function.instructions():
        name, args = instr.operation, instr.args
        if name == "global_id" and instr.axis == axis:
            distances[instr] = 0
        elif is_wraparound(instr) and args[2] in distances:
            least = max(least, -distances[args[2]])
            replacements[instr], distances[instr] = args[2], distances[args[2]]
        elif len(args) == 2 and not distances.keys().isdisjoint(args):
            index, other = args if args[0] in distances else args[::-1]
            distance, number = distances[index], constant_of(other)
            is_near = number is not None and abs(number) + abs(distance) <= _FURTHEST
            if name == "add" and is_near:
                distances[instr] = distance + number
                continue
            if name == "smax" and is_near:
                least = max(least, number - distance)
            elif index is args[0] and (period := _period(name, other)) and stay_below(period, distance):
                least = max(least, -distance)
            elif not (name == "smin" and stay_below(other, distance - 1)):
                continue
            replacements[instr], distances[instr] = index, distance
    return RowInterior(least, furthest, replacements)


@ir_pass
def keep_row_interior(function: Function, interior: RowInterior) -> None:
    """Whoever runs the result must leave out the other items."""
    function.replace(interior.replacements)
    simplify(function)


@ir_pass
def assume_row_interior(function: Function, axis: int) -> bool:
    """Says whether it found enough to assume. Each `expect` stands at the start."""
    least, furthest, replacements = find_row_interior(function, axis)
    if len(replacements) < _FEWEST:
        return False
    builder = Builder([])
    position = builder.emit("global_id", "i64", attr=axis)
    if least:
        builder.emit("expect", "void", builder.compare("sge", position, i64(least)))
    copies: dict[Value, Value] = {}
    for limit, distance in furthest.items():
        bound = builder.recompute(limit, copies, without=Flags.NO_WRAP)
        reach = builder.binary("add", position, distance)
        builder.emit("expect", "void", builder.compare("slt", reach, bound))
    function.replace(replacements)
    function.blocks[0].instrs[:0] = builder.instrs
    simplify(function)
    return True
