"""Assumes that the integers which a loop adds to, such as the error in Bresenham's line, stay small.

Each round tests its results. See `optimism`.
"""

from __future__ import annotations

from collections import defaultdict
from functools import partial, reduce

from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.intervals import within
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.analysis.recurrences import components
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Block, Const, Function, Instr, Value
from numba_ka.ir.ops import HOST_CALLS
from numba_ka.ir.passes.loop_form import normalize, preheader
from numba_ka.ir.passes.optimism import before_any_effect
from numba_ka.ir.passes.simplify import simplify_with_ranges
from numba_ka.specialization import Specialization

_BITS = 28  # so that a sum of eight fits 32
_SMALL, _NEARLY_SMALL = (-(2**_BITS), 2**_BITS - 1), (-(2**34), 2**34)
_SLOW_STEP = (-(2**12), 2**12)  # greater ones might soon fail the test
_ADDITIVE = ("phi", "select", "add", "sub", "smin", "smax", "abs", "ashr", "lshr", "sdiv", "udiv")
_STEPS_A_TEST = 4  # that must become narrow to pay for it

_Use = tuple[Instr, int]  # of an operand, by its position


@ir_pass
def assume_small_carries(function: Function, specialization: Specialization) -> bool:
    """Says whether it found anything to assume."""
    headers = ControlFlow(function).loops
    if function.uses(*HOST_CALLS) or all(sum(p.type == "i64" for p in h.phis) < 2 for h in headers):
        return False
    carries = _Carries(function, specialization)
    for block, uses in (tests := carries.find_tests()).items():
        for uniform in (False, True):
            carries.test(block, [use for use in uses if carries.uniformity.is_uniform(use[0]) == uniform])
    if tests:
        simplify_with_ranges(function, specialization)
    return bool(tests)


class _Carries:
    def __init__(self, function: Function, specialization: Specialization) -> None:
        self.flow = flow = normalize(function)
        self.ranges, self.uniformity = Ranges(function, specialization, flow), Uniformity(function, flow)
        self.early = before_any_effect(function, flow, specialization)
        self.home = {instr: block for block in flow.order for instr in block.instrs}
        self.users: dict[Value, list[Instr]] = defaultdict(list)
        for instr in self.home:
            for arg in instr.args:
                self.users[arg].append(instr)

    def find_tests(self) -> dict[Block, list[_Use]]:
        """The uses that are to be tested at the end of each block."""
        longs: dict[Value, list[Value]] = {i: i.args for i in self.home if i.type == "i64"}
        tests: dict[Block, list[_Use]] = defaultdict(list)
        for cycle in components(longs, lambda value: [arg for arg in longs[value] if arg in longs]):
            if len(cycle) > 1:
                for block, use in self._tests_for([m for m in cycle if isinstance(m, Instr)]) or ():
                    tests[block].append(use)
        return tests

    def _tests_for(self, cycle: list[Instr]) -> list[tuple[Block, _Use]] | None:
        flow, members = self.flow, set(cycle)
        phis = [instr for instr in cycle if instr.op == "phi" and self.home[instr] in flow.loops]
        outermost = flow.loops[min((self.home[phi] for phi in phis), key=flow.position.__getitem__)]
        if not all(instr.operation in _ADDITIVE for instr in cycle) or not self._gains(
            phis, cycle, outermost
        ):
            return None
        tests = [
            (latch, (phi, phi.blocks.index(latch)))
            for phi in phis
            for latch in flow.loops[self.home[phi]].latches
            if phi.incoming(latch) in members
        ]
        for instr in cycle:
            for position, arg in enumerate(instr.args):
                if arg in members or arg.type != "i64":
                    continue
                interval = self.ranges.of(arg, self.home[instr] if instr.op != "phi" else None)
                if isinstance(arg, Instr) and self.home[arg] in outermost.blocks:
                    if not within(interval, _SLOW_STEP if instr.op in ("add", "sub") else _SMALL):
                        return None
                elif not within(interval, _SMALL):
                    if isinstance(arg, Const) or not within(interval, _NEARLY_SMALL):
                        return None
                    tests.append((preheader(outermost, flow), (instr, position)))
        return tests if all(block.terminator in self.early for block, _ in tests) else None

    def _gains(self, phis: list[Instr], cycle: list[Instr], loop: Loop) -> bool:
        """What leaves a loop in different rounds is blended in each."""
        if all(self.ranges.fits(phi, "i32") for phi in phis):
            return False
        if self.uniformity.is_uniform(phis[0]) and (len(cycle) == 2 or not self._is_uneven(loop)):
            return False
        steps = {user for member in cycle for user in self.users[member] if self.home[user] in loop.blocks}
        return len(steps) + 2 * self._is_uneven(loop) >= _STEPS_A_TEST * len(phis)

    def _is_uneven(self, loop: Loop) -> bool:
        return loop in self.uniformity.divergence.loops

    def test(self, block: Block, uses: list[_Use]) -> None:
        """With a bias that makes each positive, one comparison serves all."""
        if not uses:
            return
        builder = Builder([], block.terminator.location)
        values = dict.fromkeys(user.args[position] for user, position in uses)
        union = reduce(partial(builder.binary, "or"), [builder.binary("add", v, 2**_BITS) for v in values])
        builder.emit("expect", "void", builder.compare("ult", union, 2 ** (_BITS + 1)))
        known = {value: builder.emit("freeze", "i64", value, attr=-_BITS) for value in values}
        block.instrs[-1:-1] = builder.instrs
        for user, position in uses:
            user.args[position] = known[user.args[position]]
