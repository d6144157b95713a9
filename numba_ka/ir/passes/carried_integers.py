"""Assumes that the integers which a loop adds to, such as the error in Bresenham's line, stay small.

Each round tests its results. See `optimism`. Items that have had an effect cannot start again, so where their
test fails, they go on in a copy of the loop that assumes nothing.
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
from numba_ka.ir.edit import Builder, forget_predecessor, split_block
from numba_ka.ir.model import Block, Const, Function, Instr, Value, defined_by
from numba_ka.ir.ops import HOST_CALLS
from numba_ka.ir.passes.loop_form import copy_loop, normalize, preheader
from numba_ka.ir.passes.optimism import before_any_effect
from numba_ka.ir.passes.simplify import simplify_with_ranges
from numba_ka.specialization import Specialization

_BITS = 28  # so that a sum of eight fits 32
_SMALL, _NEARLY_SMALL = (-(2**_BITS), 2**_BITS - 1), (-(2**34), 2**34)
_SLOW_STEP = (-(2**12), 2**12)  # greater ones might soon fail the test
_ADDITIVE = ("phi", "select", "add", "sub", "smin", "smax", "abs", "ashr", "lshr", "sdiv", "udiv")
_LONGEST_COPY = 100  # instructions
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
    for loop, late in carries.late.items():
        carries.fall_back(function, loop, late)
    if tests or carries.late:
        simplify_with_ranges(function, specialization)
    return bool(tests or carries.late)


class _Carries:
    def __init__(self, function: Function, specialization: Specialization) -> None:
        self.flow = flow = normalize(function)
        self.ranges, self.uniformity = Ranges(function, specialization, flow), Uniformity(function, flow)
        self.early = before_any_effect(function, flow, specialization)
        self.home: dict[Value, Block] = {instr: block for block in flow.order for instr in block.instrs}
        self.late: dict[Loop, dict[Block, list[_Use]]] = {}  # the tests that follow an effect
        self.tested: set[_Use] = set()  # cycles may share a step
        self.users = function.users()

    def find_tests(self) -> dict[Block, list[_Use]]:
        """The uses that are to be tested at the end of each block."""
        longs: dict[Value, list[Value]] = {
            i: i.args for block in self.flow.order for i in block.instrs if i.type == "i64"
        }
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
        choices = {  # as in `error += dy if c else 0`
            choice: None
            for instr in cycle
            for arg in instr.args
            if (choice := defined_by(arg, "select"))
            and self.home[choice] in outermost.blocks
            and all(self.home.get(side) not in outermost.blocks for side in choice.args[1:])
        }
        for instr in [*cycle, *choices]:
            for position, arg in enumerate(instr.args):
                if arg in members or arg in choices or arg.type != "i64":
                    continue
                interval = self.ranges.of(arg, self.home[instr] if instr.op != "phi" else None)
                if isinstance(arg, Instr) and self.home[arg] in outermost.blocks:
                    if not within(interval, _SLOW_STEP if instr.op in ("add", "sub") else _SMALL):
                        return None
                elif not within(interval, _SMALL):
                    if isinstance(arg, Const) or not within(interval, _NEARLY_SMALL):
                        return None
                    if (instr, position) not in self.tested:
                        tests.append((preheader(outermost, flow), (instr, position)))
        is_early = all(block.terminator in self.early for block, _ in tests)
        size = sum(len(block.instrs) for block in outermost.blocks)
        if not is_early and (outermost.children or size > _LONGEST_COPY):
            return None
        self.tested.update(use for _, use in tests)
        if is_early:
            return tests
        for block, use in tests:
            self.late.setdefault(outermost, defaultdict(list))[block].append(use)
        return None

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
        if uses:
            builder = Builder([], block.terminator.location)
            builder.emit("expect", "void", _are_small(builder, uses))
            _vouch(builder, uses)
            block.instrs[-1:-1] = builder.instrs

    def fall_back(self, function: Function, loop: Loop, tests: dict[Block, list[_Use]]) -> None:
        blocks, _ = copy_loop(function, loop, self.flow, {})
        header, entry = blocks[loop.header], preheader(loop, self.flow)
        if entry not in tests:
            forget_predecessor(header, entry)
        for block, uses in tests.items():
            if block is not entry:
                for phi, twin in zip(loop.header.phis, header.phis, strict=True):
                    twin.args.append(phi.incoming(block))
                    twin.blocks.append(block)
            passed = split_block(function, block, len(block.instrs) - 1)
            builder = Builder(block.instrs, block.instrs.pop().location)
            builder.branch(_are_small(builder, uses), passed, header)
            _vouch(builder := Builder([], builder.location), uses)
            passed.instrs[:0] = builder.instrs


def _are_small(builder: Builder, uses: list[_Use]) -> Value:
    """With a bias that makes each positive, one comparison serves all."""
    values = dict.fromkeys(user.args[position] for user, position in uses)
    union = reduce(partial(builder.binary, "or"), [builder.binary("add", v, 2**_BITS) for v in values])
    return builder.compare("ult", union, 2 ** (_BITS + 1))


def _vouch(builder: Builder, uses: list[_Use]) -> None:
    values = dict.fromkeys(user.args[position] for user, position in uses)
    known = {value: builder.emit("freeze", "i64", value, attr=-_BITS) for value in values}
    for user, position in uses:
        user.args[position] = known[user.args[position]]
