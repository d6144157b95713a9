"""Which values become constants once loops are written out, and which loops that takes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable

from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.tables import table_of
from numba_ka.ir.model import TRUE, Block, Instr, Param, Value, defined_by
from numba_ka.ir.ops import PURE


class BindingTimes:
    """A value is *static* if constants and the rounds of loops decide it. It needs normal loop form.

    A loop is static if a static test ends it, or if it is `peeled`: its first rounds are all that matter.
    """

    def __init__(self, flow: ControlFlow, peeled: Collection[Loop] = ()) -> None:
        self._flow, self._peeled = flow, peeled
        self._home = {instr: block for block in flow.order for instr in block.instrs}
        self._tests = {loop: _ending_tests(loop, flow) for loop in flow.loops.values()}
        self._inputs: dict[Value, list[Value]] = {}
        self._dynamic: set[Value | Loop] = set()
        users: dict[Value | Loop, list[Value]] = defaultdict(list)
        pending: list[Value | Loop] = []
        for instr, block in self._home.items():
            inputs = self._inputs_of(instr, block)
            if inputs is None or any(isinstance(value, Param) for value in inputs):
                pending.append(instr)
                continue
            self._inputs[instr] = inputs
            for value in inputs:
                users[value].append(instr)
            if instr.op == "phi" and block in flow.loops:
                users[flow.loops[block]].append(instr)
        undecided = [loop for loop in self._tests if loop not in peeled]
        while True:
            while pending:
                if (found := pending.pop()) not in self._dynamic:
                    self._dynamic.add(found)
                    pending += users[found]
            pending += [loop for loop in undecided if not self.is_counted(loop)]
            if not pending:
                return
            undecided = [loop for loop in undecided if self.is_counted(loop)]

    def is_static(self, value: Value) -> bool:
        return value not in self._dynamic and not isinstance(value, Param)

    def is_counted(self, loop: Loop) -> bool:
        """Whether a static test ends the loop."""
        return any(map(self.is_static, self._tests[loop]))

    def loops_behind(self, values: Iterable[Value]) -> frozenset[Loop]:
        """The loops to write out so that these static values become constants."""
        loops: set[Loop] = set()
        pending, seen = list(values), set[Value]()
        while pending:
            value = pending.pop()
            if value in seen or not isinstance(value, Instr):
                continue
            seen.add(value)
            pending += self._inputs[value]
            if value.op == "phi" and (loop := self._flow.loops.get(self._home[value])):
                loops.add(loop)
                pending += () if loop in self._peeled else filter(self.is_static, self._tests[loop])
        return frozenset(loops)

    def _inputs_of(self, instr: Instr, block: Block) -> list[Value] | None:
        """The values that decide an instruction's, or None if others do too."""
        if instr.op != "phi":
            return instr.args if (instr.op in PURE and instr.args) or table_of(instr) else None
        flow = self._flow
        if block in flow.loops:
            return instr.args
        loop = flow.loop_of.get(instr.blocks[0])
        if loop is None or block in loop.blocks:
            return [*instr.args, *_choosing_tests(block, flow)]
        leaves_once = loop.parent is flow.loop_of.get(block) and flow.dominates(
            instr.blocks[0], loop.latches[0]
        )
        return [*instr.args, *instr.blocks[0].terminator.args] if leaves_once else None


def _ending_tests(loop: Loop, flow: ControlFlow) -> list[Value]:
    """The conditions that each round meets, any one of which can end the loop."""
    tests = []
    for source, target in loop.exits:
        if flow.loop_of[source] is not loop or not flow.dominates(source, loop.latches[0]):
            continue
        pending = [(source.terminator.args[0], source.successors[0] is target)]
        while pending:
            test, leaves_if = pending.pop()
            if both := defined_by(test, "or" if leaves_if else "and"):
                pending += [(part, leaves_if) for part in both.args]
            elif (negation := defined_by(test, "xor")) and negation.args[1] == TRUE:
                pending.append((negation.args[0], not leaves_if))
            else:
                tests.append(test)
    return tests


def _choosing_tests(join: Block, flow: ControlFlow) -> list[Value]:
    """The conditions that decide by which edge an item comes to a block."""
    between, pending = {flow.idom[join], join}, list(flow.predecessors[join])
    while pending:
        if (block := pending.pop()) not in between:
            between.add(block)
            pending += flow.predecessors[block]
    forks = (block for block in between if block is not join and len(block.successors) == 2)
    return [block.terminator.args[0] for block in forks if between.issuperset(block.successors)]
