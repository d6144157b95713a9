"""Tests once, before a loop, whether its counter can be a negative index."""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Const, Function, Instr, Value, i64
from numba_ka.ir.ops import MEETINGS
from numba_ka.ir.passes.loop_form import copy_loop, normalize, preheader
from numba_ka.ir.passes.simplify import simplify

_LARGEST_LOOP = 200  # instructions


@ir_pass
def split_loops_by_sign(function: Function) -> None:
    """Give a loop such as `for k in range(starts[i], starts[i + 1]): x[k]` a copy for starts from 0 up.

    Range analysis can then drop the wraparound from that copy.
    """
    flow = normalize(function)
    for loop in flow.loops.values():
        if not loop.children and (start := _doubtful_start(loop, flow)) is not None:
            entry = preheader(loop, flow)
            blocks, _ = copy_loop(function, loop, flow, {})
            builder = Builder(entry.instrs, entry.instrs.pop().location)
            builder.branch(builder.compare("sge", start, 0), blocks[loop.header], loop.header)
    simplify(function)


def _doubtful_start(loop: Loop, flow: ControlFlow) -> Value | None:
    instrs = [instr for block in loop.blocks for instr in block.instrs]
    if len(instrs) > _LARGEST_LOOP or any(instr.op in MEETINGS for instr in instrs):
        return None
    tested = {i.args[0] for i in instrs if i.op == "icmp" and i.predicate == "slt" and i.args[1] == i64(0)}
    for phi in loop.header.phis:
        start, following = phi.incoming(preheader(loop, flow)), phi.incoming(loop.latches[0])
        counts = isinstance(following, Instr) and following.op == "add" and phi in following.args
        if phi in tested and counts and not isinstance(start, Const):
            return start
    return None
