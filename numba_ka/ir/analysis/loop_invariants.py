"""Which values differ between the rounds of an innermost loop."""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.model import Function, Value
from numba_ka.ir.ops import can_speculate


def changing_values(function: Function) -> set[Value]:
    """The instructions of innermost loops that could not be hoisted out of them."""
    flow, changing = ControlFlow(function), set[Value]()
    for block in flow.order:
        loop = flow.loop_of.get(block)
        for instr in block.instrs if loop and not loop.children else ():
            if not (can_speculate(instr) and changing.isdisjoint(instr.args)):
                changing.add(instr)
    return changing
