"""Turns the two branches of a cheap `a and b`, or `a or b`, into one."""

from __future__ import annotations

from numba_ka.lowering.analysis.control import ControlFlow
from numba_ka.lowering.ssa.edit import Builder, forget_predecessor, rename_predecessor
from numba_ka.lowering.ssa.model import DIVISIONS, PURE, TRUE, Block, Function
from numba_ka.lowering.transforms.simplify import simplify

_SAFE_AHEAD = PURE - DIVISIONS - {"math", "fdiv"}
_MOST_AHEAD = 8  # instructions


def merge_loop_conditions(function: Function) -> None:
    """A loop that had an exit for each half of its condition then has one."""
    while _merge_one(function, ControlFlow(function)):
        simplify(function)


def _merge_one(function: Function, flow: ControlFlow) -> bool:
    for loop in flow.loops.values():
        for first, outside in loop.exits:
            (second,) = (block for block in first.successors if block is not outside)
            if flow.predecessors[second] == [first] and _can_merge(first, second, outside):
                _merge(first, second, outside)
                function.blocks.remove(second)
                return True
    return False


def _can_merge(first: Block, second: Block, outside: Block) -> bool:
    ahead = second.instrs[:-1]
    return (
        len(second.successors) == 2
        and outside in second.successors
        and len(ahead) <= _MOST_AHEAD
        and all(instr.op in _SAFE_AHEAD for instr in ahead)
        and all(phi.incoming(first) == phi.incoming(second) for phi in outside.phis)
    )


def _merge(first: Block, second: Block, outside: Block) -> None:
    (inside,) = (block for block in second.successors if block is not outside)
    branches = first.instrs.pop(), second.terminator
    first.instrs += second.instrs[:-1]
    builder = Builder(first.instrs, branches[1].location)
    stays = (
        b.args[0] if b.blocks[1] is outside else builder.binary("xor", b.args[0], TRUE) for b in branches
    )
    builder.branch(builder.binary("and", *stays), inside, outside)
    forget_predecessor(outside, second)
    rename_predecessor(inside, second, first)
