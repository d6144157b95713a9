"""Shapes loops as a GPU vendor's own compiler would, where LLVM's defaults are made for CPUs."""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.model import Const, Function, Instr, defined_by
from numba_ka.ir.ops import MEETINGS

_LONGEST_UNROLLED = 64
_ROUNDS = 4


@ir_pass
def mark_unrolling(function: Function) -> None:
    """Several rounds at a time put several loads in flight. The `attr` of a back edge is their number."""
    for loop in ControlFlow(function).loops.values():
        mark_loop(loop)


def mark_loop(loop: Loop) -> None:
    if not loop.children and len(loop.latches) == 1 and _gains_from_unrolling(loop):
        back_edge = loop.latches[0].terminator
        back_edge.attr = back_edge.attr or _ROUNDS


def _gains_from_unrolling(loop: Loop) -> bool:
    instrs = [instr for block in loop.blocks for instr in block.instrs]
    if len(instrs) > _LONGEST_UNROLLED or [source for source, _ in loop.exits] != [loop.header]:
        return False
    if any(instr.op in MEETINGS for instr in instrs) or not any(i.op == "load" for i in instrs):
        return False
    test = defined_by(loop.header.terminator.args[0], "icmp")
    # LLVM unrolls a loop with constant bounds fully if it can, but not once it is given a number.
    return test is not None and not _has_constant_bounds(test)


def _has_constant_bounds(test: Instr) -> bool:
    counter = defined_by(test.args[0], "phi")
    return (
        counter is not None
        and isinstance(test.args[1], Const)
        and any(isinstance(a, Const) for a in counter.args)
    )
