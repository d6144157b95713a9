"""Finds the lane pattern of every value in one state, and with it the branches that need masks."""

from __future__ import annotations

from dataclasses import replace

from numba_ka.ir.analysis.addresses import split_pointer
from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.uniformity import Divergence
from numba_ka.ir.model import Block, Buffer, Const, Instr, Value
from numba_ka.ir.ops import PURE, Uniform, ops_where
from numba_ka.targets.cpu.codegen.emit.ops import ANY_LANE
from numba_ka.targets.cpu.codegen.lanes import patterns
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.lanes.patterns import Derivation, Pattern

# A guess is written where it is used, with all the guesses that it rests on. A long chain seldom holds.
_LONGEST_GUESS = 32
_SAME_IN_ALL_LANES = ops_where(
    lambda op: op.uniformity in (Uniform.IN_SUBGROUP, Uniform.IN_GROUP) or op.name == ANY_LANE
)


class Shapes:
    def __init__(self, flow: ControlFlow, gang: Gang, guesses: bool = True) -> None:
        self.gang, self._guesses = gang, guesses
        self.divergence = Divergence(flow)
        self.rules: dict[Value, Derivation | None] = {}
        self._uniform = Pattern.single((0,) * gang.lanes)
        self._inputs: dict[Instr, list[Pattern | None]] = {}
        self._chain: dict[Value, int] = {}  # for a guess, how many lead up to it
        changed = True
        while changed:
            joins = len(self.divergence.joins)
            changed = any([self._visit(block) for block in flow.order])  # noqa: C419 - visits every block
            changed = bool(flow.loops) and (changed or joins != len(self.divergence.joins))

    def of(self, value: Value) -> Pattern | None:
        """None if the lanes are unrelated."""
        if not isinstance(value, Instr):
            return patterns.of_constant(value, self.gang.lanes) if isinstance(value, Const) else self._uniform
        rule = self.rules[value]
        return rule and rule.pattern

    def is_uniform(self, value: Value) -> bool:
        pattern = self.of(value)
        return pattern is not None and pattern.uniform

    def _visit(self, block: Block) -> bool:
        """Whether a phi changed."""
        changed = False
        for instr in block.instrs:
            if instr.op == "phi":
                pattern = self._merge(instr, block)
                changed |= instr not in self.rules or pattern != self.of(instr)
                self.rules[instr] = Derivation(pattern) if pattern else None
            elif instr.type != "void":
                inputs = [self.of(arg) for arg in instr.args]
                chain = 1 + max((self._chain.get(arg, 0) for arg in instr.args), default=0)
                if chain > _LONGEST_GUESS:
                    inputs = [None] * len(inputs)
                if self._inputs.get(instr) != inputs:
                    self._inputs[instr] = inputs
                    self.rules[instr] = self._rule(instr, inputs)
                pattern = self.of(instr)
                self._chain[instr] = chain if pattern and pattern.guess else 0
        if len(block.successors) == 2 and not self.is_uniform(block.terminator.args[0]):
            self.divergence.add_branch(block)
        return changed

    def _merge(self, phi: Instr, block: Block) -> Pattern | None:
        if block in self.divergence.joins:
            return None
        first, *others = (self.of(v) for v in (*phi.args, phi) if not isinstance(v, Instr) or v in self.rules)
        for other in others:
            first = patterns.merge(first, other)
        return first and replace(first, base=None)

    def _rule(self, instr: Instr, inputs: list[Pattern | None]) -> Derivation | None:
        op = instr.op
        if op in ("local_id", "global_id") and self.gang.lanes > 1:
            offsets = self.gang.offsets(instr.axis)
            if self.gang.fixed[instr.axis]:
                return Derivation(Pattern.known(offsets))
            zeros = self.gang.shape[instr.axis].bit_length() - 1 if self.gang.aligned else 0
            return Derivation(Pattern.single(offsets, zeros))
        if self.gang.lanes == 1 or op in _SAME_IN_ALL_LANES or (op == "restore" and instr.slot.uniform):
            return Derivation(self._uniform)
        if op == "shuffle":
            return Derivation(self._uniform) if self.is_uniform(instr.args[1]) else None
        operands = [pattern for pattern in inputs if pattern is not None]
        if len(operands) < len(inputs):
            return None
        if op == "load":
            if isinstance(start := split_pointer(instr.args[0])[0], Buffer) and start.space == "private":
                return None  # also before each item has its own part
            return None if operands[0].guess else patterns.spread(operands)
        rule = patterns.derive(instr, operands) if op in PURE else None
        return None if rule and rule.pattern.guess and not self._guesses else rule
