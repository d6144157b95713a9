"""Takes out of a loop the loads that give the same in each round. LLVM cannot, once they are gathers."""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.read_only import invariant_loads
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rename_predecessor
from numba_ka.ir.model import FLOATS, TRUE, Block, Const, Function, Instr, Value, operands_first
from numba_ka.ir.ops import MEETINGS, PURE, can_speculate
from numba_ka.ir.passes.loop_form import normalize, preheader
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
    header, entry = loop.header, preheader(loop, flow)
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
    if not moved:
        return False

    loading, after = Block(), Block()
    builder = Builder(entry.instrs, entry.instrs.pop().location)
    inside = set[Value](instrs)
    first: dict[Value, Value] = {phi: phi.incoming(entry) for phi in header.phis}
    enters: Value = TRUE
    if tests_first:
        enters = _copy(header.terminator.args[0], inside, first, entry)
        if header.successors[0] not in loop.blocks:
            enters = builder.binary("xor", enters, 1)
    builder.branch(enters, loading, after)
    replacements: dict[Value, Value] = {}
    for load in moved:
        idle = Const(load.type, 0.0 if load.type in FLOATS else 0)
        incoming = {entry: idle, loading: _copy(load, inside, first, loading)}
        replacements[load] = Builder(after.instrs, load.location).phi(incoming)
    Builder(loading.instrs, builder.location).jump(after)
    Builder(after.instrs, builder.location).jump(header)
    rename_predecessor(header, entry, after)
    function.blocks += [loading, after]
    function.replace(replacements)
    return True


def _copy(value: Value, inside: set[Value], copies: dict[Value, Value], block: Block) -> Value:
    """Computes at the end of a block what a loop's first round would."""
    for instr in operands_first(value, copies, inside.__contains__):
        if instr in inside:
            copies[instr] = twin = instr.copy()
            twin.args = [copies.get(arg, arg) for arg in instr.args]
            block.instrs.append(twin)
    return copies.get(value, value)
