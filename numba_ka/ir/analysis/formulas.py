"""Value numbering across items: one item's `f(a[y, x + 1])` is the next one's `f(a[y, x])`.

A *formula* is a function of the position on the last two axes and of arrays that the kernel never writes.
A value is a formula at some *shift* from the item. Where paths join, a phi counts as a nest of selects.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from numba_ka.ir.analysis.addresses import expand_address
from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.read_only import invariant_loads
from numba_ka.ir.model import FLOATS, Block, Flags, Function, Instr, Value, defined_by, i64, wrap
from numba_ka.ir.ops import can_speculate
from numba_ka.specialization import Specialization

_FURTHEST = 2**10  # items
Shift = tuple[int, int]  # rows and columns
Product = tuple["Formula", ...]


class Index(NamedTuple):
    """A wrapping sum: the position on each axis times its stride, and the rest. A pointer has a start."""

    start: Formula | None
    strides: tuple[tuple[Product, int] | None, ...]
    rest: tuple[tuple[Product, int], ...]


@dataclass(eq=False)
class Formula:
    """What `model` computes, but from these operands. An `index` has its parts in their place."""

    number: int  # higher than those of its operands
    model: Value
    operands: Sequence[Shifted]
    moves: tuple[bool, ...]  # whether it follows the position, on each of the two axes
    index: Index | None = None

    def at(self, rows: int, columns: int) -> Shifted:
        return Shifted(self, (rows * self.moves[0], columns * self.moves[1]))


class Shifted(NamedTuple):
    formula: Formula
    shift: Shift

    def moved(self, rows: int, columns: int) -> Shifted:
        return self.formula.at(self.shift[0] + rows, self.shift[1] + columns)

    def operands(self) -> list[Shifted]:
        return [operand.moved(*self.shift) for operand in self.formula.operands]


class Formulas:
    """Those of a kernel without groups, outside its loops."""

    def __init__(self, function: Function, specialization: Specialization) -> None:
        rank = len(specialization.groupsize)
        self.flow, self.axes = ControlFlow(function), (rank - 2, rank - 1)
        self.values: dict[Value, Shifted] = {}
        self.shifts = defaultdict[Formula, set[Shift]](set)  # at which an item may compute each
        self.gates: set[Block] = set()  # those whose branch has become a select
        self.unnamed: set[Formula] = set()  # selects within a phi, whose range no instruction tells
        self._known: dict[Hashable, Formula] = {}
        loads = invariant_loads(function, specialization)
        for block in self.flow.order:
            for instr in () if block in self.flow.loop_of else block.instrs:
                if instr.op == "phi":
                    found = self._gated(instr, block)
                elif can_speculate(instr) or instr in loads:
                    found = self._index(instr) or self._apply(instr, [self.of(arg) for arg in instr.args])
                else:
                    continue
                if found:
                    self.values[instr] = found

    def of(self, value: Value) -> Shifted | None:
        if isinstance(value, Instr):
            return self.values.get(value)
        return self._intern(value, value, (), (False, False)).at(0, 0)

    @cached_property
    def certain_loads(self) -> dict[Formula, set[Shift]]:
        """The shifts at which each item loads, whichever way it goes."""
        ahead: dict[Block, set[Shifted]] = {}
        for block in reversed(self.flow.order):
            ways = [ahead.get(target, set()) for target in block.successors]
            own = {self.values[i] for i in block.instrs if i.op == "load" and i in self.values}
            ahead[block] = own | (set.intersection(*ways) if ways else set())
        found = defaultdict[Formula, set[Shift]](set)
        for formula, shift in ahead[self.flow.order[0]]:
            found[formula].add(shift)
        return dict(found)

    def _intern(
        self,
        key: Hashable,
        model: Value,
        operands: Sequence[Shifted],
        moves: tuple[bool, ...],
        index: Index | None = None,
    ) -> Formula:
        if key not in self._known:
            self._known[key] = Formula(len(self._known), model, operands, moves, index)
        return self._known[key]

    def _apply(self, model: Instr, operands: Sequence[Shifted | None]) -> Shifted | None:
        """On each axis, the first operand that moves gives the shift."""
        known = [operand for operand in operands if operand]
        if len(known) < len(operands):
            return None
        places = [[each.shift[axis] for each in known if each.formula.moves[axis]] for axis in (0, 1)]
        rows, columns = (next(iter(place), 0) for place in places)
        relative = tuple(operand.moved(-rows, -columns) for operand in known)
        flags = model.flags if model.type in FLOATS else Flags.NONE
        key = model.op, model.type, model.attr, flags, relative
        formula = self._intern(key, model, relative, tuple(map(bool, places)))
        self.shifts[formula].add((rows, columns))
        return formula.at(rows, columns)

    def _gated(self, phi: Instr, join: Block) -> Shifted | None:
        flow, head = self.flow, self.flow.idom[join]
        between, pending = {head}, list(phi.blocks)
        while pending:
            if (block := pending.pop()) not in between:
                between.add(block)
                pending += flow.predecessors[block]
        if not between.isdisjoint(flow.loop_of):
            return None
        result: dict[Block, Shifted | None] = {}
        for block in sorted(between, key=flow.position.__getitem__, reverse=True):
            ways = [
                self.of(phi.incoming(block)) if target is join else result[target]
                for target in block.successors
                if target is join or target in between
            ]
            if len(set(ways)) > 1:
                choice = Instr("select", phi.type, location=phi.location)
                ways = [self._apply(choice, [self.of(block.terminator.args[0]), *ways])]
                self.gates.add(block)
                if block is not head and ways[0]:
                    self.unnamed.add(ways[0].formula)
            result[block] = ways[0]
        return result[head]

    def _axis_of(self, value: Value) -> int | None:
        position = defined_by(value, "global_id")
        return self.axes.index(position.axis) if position and position.axis in self.axes else None

    def _fixed(self, value: Value) -> Formula | None:
        found = self.of(value)
        return found.formula if found and not any(found.formula.moves) else None

    def _index(self, instr: Instr) -> Shifted | None:
        """For an address or an integer that is affine in the position."""
        if instr.type not in ("i64", "ptr") or instr.op not in ("global_id", "add", "sub", "mul", "ptradd"):
            return None
        moving = [self.of(arg) for arg in instr.args if not self._fixed(arg)]
        if not (self._axis_of(instr) is not None or (moving and all(m and m.formula.index for m in moving))):
            return None
        sum = expand_address(instr if instr.type == "ptr" else Instr("ptradd", "ptr", [i64(0), instr]))
        strides: list[tuple[Product, int] | None] = [None, None]
        rest = Counter[Product]({(): sum.fixed})
        for factors, scale in sum.terms:
            axes = [axis for factor in factors if (axis := self._axis_of(factor)) is not None]
            fixed = [formula for factor in factors if (formula := self._fixed(factor))]
            if len(axes) > 1 or len(axes) + len(fixed) < len(factors) or (axes and strides[axes[0]]):
                return None
            product = tuple(sorted(fixed, key=_number))
            if axes:
                strides[axes[0]] = product, scale
            else:
                rest[product] += scale
        rows, columns = _take_steps(rest, strides[0], True), _take_steps(rest, strides[1], False)
        terms = sorted(
            ((p, wrap(n, "i64")) for p, n in rest.items() if n), key=lambda t: [*map(_number, t[0])]
        )
        index = Index(self._fixed(sum.start) if instr.type == "ptr" else None, tuple(strides), tuple(terms))
        if instr.type == "ptr" and index.start is None:
            return None
        return self._intern(index, instr, (), tuple(map(bool, strides)), index).at(rows, columns)


def _number(formula: Formula) -> int:
    return formula.number


def _take_steps(rest: Counter[Product], stride: tuple[Product, int] | None, nearest: bool) -> int:
    """Takes whole strides out of a sum. Along a row it rounds down, which leaves the place of a field."""
    if stride is None:
        return 0
    product, scale = stride
    steps = (rest[product] + nearest * (scale // 2)) // scale
    if abs(steps) > _FURTHEST:
        return 0
    rest[product] -= steps * scale
    return steps
