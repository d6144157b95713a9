"""Takes out of a loop the loads that give the same in each round. LLVM cannot, once they are gathers."""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.read_only import invariant_loads
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.model import Block, Function, Instr, Value
from numba_ka.ir.ops import MEETINGS, PURE, can_speculate
from numba_ka.ir.passes.loop_form import load_before, normalize
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Specialization

_MOST_LEVELS = 3


@ir_pass
def hoist_loads(function: Function, specialization: Specialization) -> None:
    """A load moves only if the first round would run it, so an item still reads nothing new."""
    for _ in range(_MOST_LEVELS if ControlFlow(function).loops else 0):
        flow = normalize(function)
        uniformity = Uniformity(function, flow)
        loads = {
            load for load in invariant_loads(function, specialization) if not uniformity.is_uniform(load)
        }
        changed: set[Block] = set()
        for loop in reversed(flow.loops.values()):
            if changed.isdisjoint(loop.blocks) and _hoist(function, flow, loop, loads):
                changed |= loop.blocks
        simplify(function)
        if not changed:
            return


def _hoist(function: Function, flow: ControlFlow, loop: Loop, loads: set[Instr]) -> bool:
    header = loop.header
    blocks = sorted(loop.blocks, key=flow.position.__getitem__)
    instrs = [instr for block in blocks for instr in block.instrs]
    if any(instr.op in MEETINGS for instr in instrs):
        return False
    tests_first = any(source is header for source, _ in loop.exits) and all(
        instr.op in PURE for instr in header.instrs[len(header.phis) : -1]
    )
    ends = [*loop.latches, *(source for source, _ in loop.exits if not (tests_first and source is header))]
    varying, moved = set[Value](instrs), list[Instr]()
    for block in blocks:
        certain = flow.loop_of[block] is loop and all(flow.dominates(block, end) for end in ends)
        for instr in block.instrs:
            if (can_speculate(instr) or (certain and instr in loads)) and varying.isdisjoint(instr.args):
                varying.remove(instr)
                moved += [instr] * (instr.op == "load")
    if moved:
        function.replace(dict(load_before(function, flow, loop, moved, tests_first).items()))
    return bool(moved)
