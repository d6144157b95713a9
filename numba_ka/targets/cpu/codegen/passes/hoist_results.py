"""Takes out of a loop the integers that leave it and are the same in each round.

In `if e[k] > a[i]: out[i] = k; break`, both accesses share an offset. As a result of a loop that items leave
at different times, it would lose its lane pattern, and the store would be a scatter.
"""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.model import Flags, Function, Instr, operands_first
from numba_ka.ir.ops import can_speculate, is_repeatable
from numba_ka.ir.passes.loop_form import normalize, preheader
from numba_ka.ir.passes.simplify import simplify


@ir_pass
def hoist_invariant_results(function: Function) -> None:
    flow = normalize(function)
    while sum(_hoist(flow, loop) for loop in reversed(flow.loops.values())):
        simplify(function)
        flow = normalize(function)


def _hoist(flow: ControlFlow, loop: Loop) -> bool:
    inside, moved = {instr for block in loop.blocks for instr in block.instrs}, dict[Instr, None]()
    for phi in (phi for _, target in loop.exits for phi in target.phis):
        steps = operands_first(phi.args[0], (), lambda step: step in inside and _may_move(step))
        if all(_may_move(step) for step in steps if step in inside):
            moved |= dict.fromkeys(step for step in steps if step in inside)
    for block in loop.blocks if moved else ():
        block.instrs = [instr for instr in block.instrs if instr not in moved]
    for instr in moved:
        instr.flags &= ~Flags.NO_WRAP  # which a branch may have vouched for
    preheader(loop, flow).instrs[-1:-1] = moved
    return bool(moved)


def _may_move(instr: Instr) -> bool:
    is_vouched = instr.op == "freeze" and instr.attr is not None
    return can_speculate(instr) and is_repeatable(instr) and not is_vouched
