"""Turns the two exits of a loop with a cheap `a and b` into one."""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, forget_predecessor
from numba_ka.ir.model import Block, Function, Value
from numba_ka.ir.ops import ops_where
from numba_ka.ir.passes.simplify import simplify
from numba_ka.ir.variants import LIBRARY_MATH

_CHEAP = ops_where(lambda op: op.pure and not op.traps and op.name != "fdiv")
_LONGEST_TEST = 8  # instructions


@ir_pass
def merge_exit_tests(function: Function) -> None:
    """Give `while a and b` one branch, if `b` is cheap: each branch may split a warp or a vector."""
    flow = ControlFlow(function)
    for header, loop in flow.loops.items():
        branch = header.terminator
        if not branch.args or branch.blocks[1] in loop.blocks:
            continue
        second, leave = branch.blocks
        if len(flow.predecessors[second]) > 1 or len(second.successors) < 2 or not _is_cheap(second):
            continue
        if _arrival(flow, header) != _arrival(flow, second):
            continue
        if len(flow.predecessors[leave]) > 1:  # or else nothing reaches it any more
            forget_predecessor(leave, header)
        header.instrs.pop()
        Builder(header.instrs, branch.location).jump(second)
        last = second.instrs.pop()
        last.args[0] = Builder(second.instrs, last.location).binary("and", branch.args[0], last.args[0])
        second.instrs.append(last)
    simplify(function)


def _arrival(flow: ControlFlow, source: Block) -> tuple[Block, list[Value]]:
    """Where a failed test leads, past an exit block of its own, and the values that it brings there."""
    target = source.successors[1]
    if (
        len(flow.predecessors[target]) > 1
        or len(target.successors) != 1
        or target.instrs[len(target.phis) : -1]
    ):
        return target, [phi.incoming(source) for phi in target.phis]
    passed: dict[Value, Value] = {phi: phi.args[0] for phi in target.phis}
    (join,) = target.successors
    return join, [passed.get(phi.incoming(target), phi.incoming(target)) for phi in join.phis]


def _is_cheap(block: Block) -> bool:
    body = block.instrs[:-1]
    return len(body) <= _LONGEST_TEST and all(
        i.op in _CHEAP and i.operation not in LIBRARY_MATH for i in body
    )
