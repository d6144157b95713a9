"""Bounds for integers that feed themselves, through a loop's phis or through a private array.

Intervals alone cannot bound `total += x[k]` or `best = max(best, x[k])`. But each update passes the greatest
value so far by at most some step, and counted loops limit the number of updates.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.intervals import WHOLE, Interval
from numba_ka.ir.model import Block, Const, Instr, Value, constant_of, defined_by

RangeAt = Callable[[Value, Block], Interval]

_UP, _DOWN = 1, -1
_MANY = 2**40  # rounds, for judging which of two bounds is the better


class Cell(NamedTuple):
    """An array that is only ever read by these loads and written by these stores."""

    loads: list[Instr]
    stores: list[Instr]


class _Bound(NamedTuple):
    """A value is at most `max(greatest so far + step, fixed)`. Downwards, all signs are turned."""

    step: float
    fixed: float

    def plus(self, amount: int) -> _Bound:
        return _Bound(self.step + amount, self.fixed + amount)


def components(nodes: Iterable[Value], operands: Callable[[Value], Iterable[Value]]) -> Iterator[list[Value]]:
    """The strongly connected components of a graph, each after those of its operands."""
    number: dict[Value, float] = {}
    stack: list[Value] = []
    for root in nodes:
        if root in number:
            continue
        number[root] = 0
        stack.append(root)
        path = [(root, 0, iter(operands(root)))]
        while path:
            node, place, pending = path[-1]
            for other in pending:
                if other not in number:
                    number[other] = len(stack)
                    path.append((other, len(stack), iter(operands(other))))
                    stack.append(other)
                    break
                number[node] = min(number[node], number[other])
            else:
                path.pop()
                if number[node] < place:
                    number[path[-1][0]] = min(number[path[-1][0]], number[node])
                    continue
                found = stack[place:]
                del stack[place:]
                number.update(dict.fromkeys(found, math.inf))
                yield found


def most_rounds(loop: Loop, block: Block, range_at: RangeAt) -> float:
    """How many rounds of one run of a loop can reach one of its blocks."""
    rounds = math.inf
    if len(loop.latches) > 1:
        return rounds
    (latch,) = loop.latches
    for counter in loop.header.phis:
        increment = loop.increment(counter)
        if increment is None or counter.type == "i1":
            continue
        (least, most), (low, high) = range_at(increment, latch), range_at(counter, latch)
        if least <= 0 <= most or low + least < WHOLE[counter.type][0] or high + most > WHOLE[counter.type][1]:
            continue
        step, (low, high) = min(abs(least), abs(most)), range_at(counter, block)
        rounds = min(rounds, (high - low) // step + 1)
        if least > 0 and len(counter.args) == 2 and (limit := _limit_of(loop, counter)):
            start = counter.args[counter.blocks[0] is latch]
            distance = _distance(limit, start, lambda value: range_at(value, loop.header))
            if distance < math.inf:
                rounds = min(rounds, max(-(-distance // step), 0) + (block is loop.header))
    return rounds


def _limit_of(loop: Loop, counter: Instr) -> Value | None:
    branch = loop.header.terminator
    test = defined_by(branch.args[0], "icmp") if branch.args else None
    stops = (
        test and test.predicate == "slt" and test.args[0] is counter and branch.blocks[1] not in loop.blocks
    )
    return test.args[1] if test and stops else None


def _distance(upper: Value, lower: Value, range_of: Callable[[Value], Interval], depth: int = 6) -> float:
    """A bound on `upper - lower`, as for `range(max(y - 2, 0), min(y + 3, h))`."""
    if upper == lower:
        return 0
    for side, value in enumerate((upper, lower) if depth else ()):
        instr = defined_by(value, "add", "math")
        if instr is None:
            continue
        pairs = [(arg, lower) if side == 0 else (upper, arg) for arg in instr.args]
        if instr.operation == ("smin", "smax")[side]:
            return min(_distance(*pair, range_of, depth - 1) for pair in pairs)
        if isinstance(amount := instr.args[-1], Const) and instr.op == "add":
            low, high = range_of(instr.args[0])
            if WHOLE[instr.type][0] <= low + amount.value and high + amount.value <= WHOLE[instr.type][1]:
                return _distance(*pairs[0], range_of, depth - 1) + constant_of(amount) * (1 - 2 * side)
    return math.inf


class Recurrence:
    """One component of the graph of values. `members` stand in the order of the function."""

    def __init__(
        self,
        members: Sequence[Instr],
        cells: Sequence[Cell],
        home: Mapping[Instr, Block],
        flow: ControlFlow,
        range_at: RangeAt,
    ) -> None:
        self.members, self.home, self.flow, self.range_at = members, home, flow, range_at
        phis = [instr for instr in members if instr.op == "phi" and home[instr] in flow.loops]
        self.carriers = {*phis, *(load for cell in cells for load in cell.loads)}
        # An array lasts for the whole function. Phis start anew with the outermost of their loops.
        self.outside = None if cells else flow.loops[home[phis[0]]].parent
        # The phis of one edge change together.
        self.updates: dict[object, tuple[Block, list[Value]]] = {
            store: (home[store], [store.args[1]]) for cell in cells for store in cell.stores
        }
        for phi in phis:
            for value, source in zip(phi.args, phi.blocks, strict=True):
                self.updates.setdefault((source, home[phi]), (source, []))[1].append(value)
        self._runs: dict[Block, float] = {}
        self._rounds = min(max((self._count(block) for block, _ in self.updates.values()), default=1), _MANY)
        self._bounds: dict[int, dict[Value, _Bound]] = {_UP: {}, _DOWN: {}}
        self._relied_on: set[Instr] = set()  # the results of these must not wrap

    def interval(self) -> Interval | None:
        """Of all that the phis and arrays ever hold."""
        reach = {sign: self._reach(sign) for sign in (_UP, _DOWN)}
        if not all(map(math.isfinite, reach.values())):
            return None
        for instr in self._relied_on:
            low, high = (0, WHOLE[instr.type][1]) if instr.op == "zext" else WHOLE[instr.type]
            for sign, limit in ((_UP, high), (_DOWN, -low)):
                step, fixed = min(self._derive(instr, sign), key=self._estimate)
                if max(reach[sign] + step, fixed) > limit:
                    return None
        return -int(reach[_DOWN]), int(reach[_UP])

    def _count(self, block: Block) -> float:
        if block not in self._runs:
            runs: float = 1
            loop = self.flow.loop_of.get(block)
            while loop is not None and loop is not self.outside and runs < 2**64:
                runs, loop = runs * max(most_rounds(loop, block, self.range_at), 1), loop.parent
            self._runs[block] = runs if runs < 2**64 else math.inf
        return self._runs[block]

    def _reach(self, sign: int) -> float:
        bounds = self._bounds[sign]
        for instr in self.members:
            if instr in self.carriers:
                bounds[instr] = _Bound(0, -math.inf)
                continue
            known = _Bound(-math.inf, self._top(instr, self.home[instr], sign))
            bounds[instr] = min([known, *self._derive(instr, sign)], key=self._estimate)
            if bounds[instr] is not known and instr.op in ("add", "sub", "trunc", "zext"):
                self._relied_on.add(instr)
        start: float = -math.inf
        growth: float = 0
        for block, values in self.updates.values():
            step, fixed = _either(self._bound(value, block, sign) for value in values)
            start, growth = max(start, fixed), growth + (step * self._count(block) if step > 0 else 0)
        return start + growth

    def _estimate(self, bound: _Bound) -> float:
        return max(bound.fixed, max(bound.step, 0) * self._rounds) if bound.step > -math.inf else bound.fixed

    def _top(self, value: Value, block: Block, sign: int) -> int:
        return sign * self.range_at(value, block)[sign > 0]

    def _bound(self, value: Value, block: Block, sign: int) -> _Bound:
        return self._bounds[sign].get(value) or _Bound(-math.inf, self._top(value, block, sign))

    def _derive(self, instr: Instr, sign: int) -> list[_Bound]:
        """Bounds that each hold, provided that the instruction does not wrap."""
        block, name, args = self.home[instr], instr.operation, instr.args
        if name in ("add", "sub"):
            amount = self._top(args[1], block, sign if name == "add" else -sign)
            found = [self._bound(args[0], block, sign).plus(amount)]
            if name == "add":
                found.append(self._bound(args[1], block, sign).plus(self._top(args[0], block, sign)))
            return found
        if name == "phi":
            return [_either(self._bound(*pair, sign) for pair in zip(args, instr.blocks, strict=True))]
        if name not in ("select", "smin", "smax", "sext", "zext", "trunc", "freeze") or args[-1].type == "i1":
            return []
        operands = [self._bound(arg, block, sign) for arg in args[name == "select" :]]
        return operands if name == ("smin" if sign > 0 else "smax") else [_either(operands)]


def _either(bounds: Iterable[_Bound]) -> _Bound:
    return _Bound(*map(max, zip(*bounds, strict=True)))
