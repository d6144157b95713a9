"""Gives `range(start, stop, step)` a plain test, where the step is no constant but cannot be negative.

Such a loop asks in each round whether its step is 0, which hides its test from the other passes.
"""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Function, Instr, defined_by, i64
from numba_ka.ir.passes.loop_form import normalize, preheader
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Specialization


@ir_pass
def hoist_step_tests(function: Function, specialization: Specialization) -> None:
    """With a step of 0, the loop stops where no counter starts below."""
    if not any(map(_counter_test, ControlFlow(function).loops.values())):
        return
    flow = normalize(function)
    ranges = Ranges(function, specialization, flow)
    for header, loop in flow.loops.items():
        if test := _counter_test(loop):
            (counter, stop), entry = test.args, preheader(loop, flow)
            assert isinstance(counter, Instr)
            following, builder = counter.incoming(loop.latches[0]), Builder([], test.location)
            assert isinstance(following, Instr)
            step, least = following.args[1], ranges.of(counter.incoming(entry), entry)[0]
            limit = builder.select(builder.compare("sgt", step, 0), stop, int(least))
            positive = builder.math("smax", step, 1)
            entry.instrs[-1:-1] = builder.instrs
            if following not in header.instrs:
                following.args[1] = positive
            header.instrs.insert(-1, plain := Instr("icmp", "i1", [counter, limit], "slt", test.location))
            header.terminator.args = [plain]
    simplify(function)


def _counter_test(loop: Loop) -> Instr | None:
    """The second part of a header's `step > 0 and counter < stop`."""
    branch = loop.header.terminator
    both = defined_by(branch.args[0], "and") if branch.args and branch.blocks[1] not in loop.blocks else None
    sign, test = (defined_by(part, "icmp") for part in both.args) if both else (None, None)
    if not (sign and test and len(loop.latches) == 1 and (sign.predicate, test.predicate) == ("sgt", "slt")):
        return None
    inside = {instr for block in loop.blocks for instr in block.instrs}
    is_invariant = inside.isdisjoint([sign.args[0], test.args[1]])
    return test if is_invariant and sign.args == [loop.increment(test.args[0]), i64(0)] else None
