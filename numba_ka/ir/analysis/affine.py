"""Indices as affine functions of an item's position along a row, and of the counters of loops."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.model import Block, Const, Function, Instr, Value, constant_of, defined_by
from numba_ka.ir.ops import can_speculate

POSITION = Instr("global_id", "i64")  # stands for each that gives the position along the row
LARGEST_TERM = 2**48  # with no value beyond this, no sum overflows
_MOST_TERMS = 8
_HEAVIEST = 2**10  # all scales together


class Affine(NamedTuple):
    """A wrapping sum of values times their scales, and a constant."""

    scales: Mapping[Value, int]
    fixed: int = 0

    def plus(self, other: Affine, factor: int = 1) -> Affine:
        scales = {**self.scales}
        for value, scale in other.scales.items():
            scales[value] = scales.get(value, 0) + factor * scale
        return Affine({v: scale for v, scale in scales.items() if scale}, self.fixed + factor * other.fixed)

    def moved(self, distance: int) -> Affine:
        return Affine(self.scales, self.fixed + distance)

    def without(self, value: Value) -> Affine:
        return Affine({v: scale for v, scale in self.scales.items() if v is not value}, self.fixed)

    @property
    def step(self) -> int:
        """From one item to the next."""
        return self.scales.get(POSITION, 0)

    @property
    def key(self) -> frozenset[tuple[Value, int]]:
        """Equal for sums a constant apart."""
        return frozenset(self.scales.items())

    @property
    def is_modest(self) -> bool:
        weight = sum(map(abs, self.scales.values()))
        return len(self.scales) <= _MOST_TERMS and weight <= _HEAVIEST and abs(self.fixed) <= LARGEST_TERM


ZERO = Affine({})


class _Counter(NamedTuple):
    loop: Loop
    first: Affine
    last: Affine


class AffineIndices:
    """Visit each instruction after its operands. The other terms of a sum are the same for the whole row."""

    def __init__(self, function: Function, flow: ControlFlow, axis: int, alone: bool = False) -> None:
        """`alone`, no sum has the position on another axis."""
        self.flow, self.axis, self.alone = flow, axis, alone
        self.of_launch: set[Value] = set(function.params)
        self.of_row: set[Value] = set(function.params)
        self.sums: dict[Value, Affine] = {}
        self.counters: dict[Value, _Counter] = {}

    def of(self, value: Value, block: Block) -> Affine | None:
        """At a use in `block`."""
        if value.type != "i64":
            return None
        if isinstance(value, Const):
            return ZERO.moved(value.value)
        if counter := self.counters.get(value):
            has_passed_the_test = block in counter.loop.blocks and block is not counter.loop.header
            return Affine({value: 1}) if has_passed_the_test else None
        return self.sums.get(value) or (Affine({value: 1}) if value in self.of_row else None)

    def extreme(self, index: Affine, greatest: bool) -> Affine:
        """Over all rounds of the loops."""
        for value, scale in index.scales.items():
            if counter := self.counters.get(value):
                index = index.without(value).plus(
                    counter.last if (scale > 0) == greatest else counter.first, scale
                )
        return index

    def visit(self, instr: Instr, block: Block) -> None:
        if instr.op == "global_id" and instr.axis == self.axis:
            self.sums[instr] = Affine({POSITION: 1})
        elif instr.op == "global_id" and not self.alone:
            self.of_row.add(instr)
        elif instr.op == "br" and block in self.flow.loops:
            self._find_counter(self.flow.loops[block])
        elif instr.args and can_speculate(instr):
            for alike in (self.of_launch, self.of_row):
                if all(arg in alike or isinstance(arg, Const) for arg in instr.args):
                    alike.add(instr)
            if (total := self._combine(instr, block)) and total.is_modest:
                self.sums[instr] = total

    def _combine(self, instr: Instr, block: Block) -> Affine | None:
        if instr.op not in ("add", "sub", "mul"):
            return None
        left, right = (self.of(arg, block) for arg in instr.args)
        if left is None or right is None:
            return None
        if instr.op == "mul":
            return None if right.scales else ZERO.plus(left, right.fixed)
        return left.plus(right, 1 if instr.op == "add" else -1)

    def _find_counter(self, loop: Loop) -> None:
        test = loop.test
        if test is None or test.predicate != "slt" or len(loop.latches) != 1:
            return
        phi, step = defined_by(test.args[0], "phi"), loop.increment(test.args[0])
        if phi is None or len(phi.args) != 2 or not 0 < (constant_of(step or phi) or 0) <= _HEAVIEST:
            return
        start = phi.args[1 - phi.blocks.index(loop.latches[0])]
        first, stop = (self.of(value, loop.header) for value in (start, test.args[1]))
        if first and stop and self.of_row.issuperset([*first.scales, *stop.scales]):
            self.counters[phi] = _Counter(loop, first, stop.moved(-1))
