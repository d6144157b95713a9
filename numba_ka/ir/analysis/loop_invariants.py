"""Which values differ between the rounds of a loop."""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.read_only import invariant_loads
from numba_ka.ir.model import Function, Instr, Value
from numba_ka.ir.ops import can_speculate
from numba_ka.specialization import Specialization


def changing_values(function: Function) -> set[Value]:
    """The instructions of innermost loops that could not be hoisted out of them."""
    flow, changing = ControlFlow(function), set[Value]()
    for block in flow.order:
        loop = flow.loop_of.get(block)
        for instr in block.instrs if loop and not loop.children else ():
            if not (can_speculate(instr) and changing.isdisjoint(instr.args)):
                changing.add(instr)
    return changing


def hoistable_values(function: Function, specialization: Specialization) -> set[Value]:
    """The arithmetic and the loads that give the same in each round of their own loop."""
    flow, loads = ControlFlow(function), invariant_loads(function, specialization)
    home = {instr: block for block in flow.order for instr in block.instrs}
    found: set[Value] = set()
    for instr, block in home.items():
        if (loop := flow.loop_of.get(block)) and (can_speculate(instr) or instr in loads):
            inner = (arg for arg in instr.args if isinstance(arg, Instr) and home[arg] in loop.blocks)
            if all(arg in found and flow.loop_of[home[arg]] is loop for arg in inner):
                found.add(instr)
    return found
