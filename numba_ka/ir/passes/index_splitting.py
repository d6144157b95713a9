"""Index-set splitting: a version of a kernel for the interior of a row.

There no index wraps or is clamped, and each guard on the position has the outcome that it has far from the
ends. Which items those are is computed for each row, so a wrong guess at an outcome costs only time.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from numba_ka.ir.analysis.affine import LARGEST_TERM, POSITION, ZERO, Affine, AffineIndices
from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.intervals import SWAPPED
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.analysis.wraparound import is_wraparound
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Block, Const, Flags, Function, Instr, Param, Value, defined_by, i64
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Specialization

_NEAR = 256  # items from the position
_SHORTEST_ROW = 20  # a constant limit below this is near the start of a row, or else met too often
_MANY = 16  # indices; fewer are tested one by one, which keeps the ends of a row in whole vectors


class RowInterior(NamedTuple):
    bounds: Function  # one block, which needs the position on the other axes
    low: Value  # the first position
    high: Value  # and the one after the last
    has_ends: bool  # whether most rows have items outside; a range that starts late is meant to skip them
    doubtful: bool  # whether much of a row may well lie outside


@ir_pass
def keep_row_interior(function: Function, specialization: Specialization, axis: int) -> RowInterior | None:
    """Whoever runs the result must leave out the other items."""
    found = _Splitting(function, specialization, axis)
    return found.apply(function) if found.replacements else None


@ir_pass
def keep_box_interior(function: Function, specialization: Specialization) -> list[RowInterior | None]:
    """The same on each axis, with bounds that the launch alone decides."""
    interiors = []
    for axis in range(len(specialization.groupsize)):
        found = _Splitting(function, specialization, axis, alone=True)
        interiors.append(found.apply(function) if found.replacements else None)
    return interiors


@ir_pass
def assume_row_interior(
    function: Function, specialization: Specialization, axis: int, fewest: int = _MANY
) -> bool:
    """Says whether it found enough to assume. Its `expect` stands at the start."""
    found = _Splitting(function, specialization, axis, only_likely=True)
    if len(found.replacements) < fewest:
        return False
    interior = found.apply(function)
    builder = Builder(interior.bounds.blocks[0].instrs[:-1])
    position = builder.emit("global_id", "i64", attr=axis)
    inside = builder.compare("sge", position, interior.low), builder.compare("slt", position, interior.high)
    builder.emit("expect", "void", builder.binary("and", *inside))
    function.blocks[0].instrs[:0] = builder.instrs
    simplify(function)
    return True


def _has_role(value: Value, *roles: str) -> bool:
    return isinstance(value, Param) and value.parameter.role in roles


def _unless_zero(divisor: Value) -> Value | None:
    """The `n` of `1 if n == 0 else n`."""
    choice = defined_by(divisor, "select")
    test = choice and defined_by(choice.args[0], "icmp")
    return (
        choice.args[2]
        if choice and test and (test.predicate, test.args) == ("eq", [choice.args[2], i64(0)])
        else None
    )


def _counts(flow: ControlFlow) -> set[Value]:
    """The ends of loops from a constant. In `range(min(x + 1, taps))`, most items take all the rounds."""
    tests = (defined_by(arg, "icmp") for header in flow.loops for arg in header.terminator.args)
    return {
        test.args[1]
        for test in tests
        if test and (phi := defined_by(test.args[0], "phi")) and any(isinstance(a, Const) for a in phi.args)
    }


class _Splitting:
    def __init__(
        self,
        function: Function,
        specialization: Specialization,
        axis: int,
        only_likely: bool = False,
        alone: bool = False,
    ) -> None:
        flow = ControlFlow(function)
        self.indices, self.ranges = (
            AffineIndices(function, flow, axis, alone),
            Ranges(function, specialization, flow),
        )
        self.only_likely, self.doubtful = only_likely, False
        self.tested: list[Affine] = []  # the indices that must stay between the ends
        self.replacements: dict[Value, Value] = {}
        self.lowered: dict[Instr, Value] = {}  # the remainders that subtract a period, as `(x - 1 + n) % n`
        self.margins: dict[Hashable, Affine] = {}  # none is negative in the interior
        self.terms: dict[Value, None] = {}  # none may be huge
        self.ends: set[Value] = set()  # the arguments that are used like the length of a row
        self.counts = _counts(flow)
        self.periodic = {  # each position whose neighbours wrap, with their period
            (step.args[0], instr.args[1])
            for instr in function.instructions()
            if instr.op == "floor_rem" and (step := defined_by(instr.args[0], "add"))
        }
        for _ in range(2):  # `x + 1 < n` shows what an earlier `x < n` means
            for block in flow.order:
                for instr in block.instrs:
                    if instr not in self.replacements:
                        self.indices.visit(instr, block)
                        self._settle(instr, block)

    def _settle(self, instr: Instr, block: Block) -> None:
        name, args = instr.operation, instr.args
        if is_wraparound(instr):
            if (index := self.indices.of(args[2], block)) and self._keeps_its_sign(index):
                self._replace(instr, args[2], index, [(ZERO, index, 0)], self._is_near(index))
            return
        if name == "select" and isinstance(outcome := self.replacements.get(args[0]), Const):
            chosen = args[1 if outcome.value else 2]
            self._replace(instr, chosen, self.indices.of(chosen, block), [], likely=True)
        elif name == "abs" and (index := self.indices.of(args[0], block)):
            if index.step == 1 and self._is_near(index):
                self._replace(instr, args[0], index, [(ZERO, index, 0)], likely=True)
        elif name in ("icmp", "smin", "smax", "floor_rem", "urem", "and"):
            self._settle_against_limit(instr, block)

    def _settle_against_limit(self, instr: Instr, block: Block) -> None:
        name, args = instr.operation, instr.args
        index, limit = (self.indices.of(arg, block) for arg in args)
        if name.endswith("rem") and (divisor := _unless_zero(args[1])):  # no interior has a period of 0
            limit = self.indices.of(divisor, block)
        if index is None or limit is None:
            return
        side = int(bool(limit.step) and name in ("icmp", "smin", "smax"))
        index, limit = (limit, index) if side else (index, limit)
        if not self.indices.of_launch.issuperset(limit.scales):
            return
        if name == "smin" and instr in self.counts and abs(index.step) == 1:
            self._replace(instr, args[1 - side], limit, [(limit, index, 0)], likely=False)
        elif name == "floor_rem" and defined_by(args[0], "global_id") and not index.step:
            if (args[0], args[1]) in self.periodic:  # a row of a torus is its own
                self._replace(instr, args[0], index, [(ZERO, index, 0), (index, limit, 1)], likely=True)
        elif index.step != 1:
            return
        elif name == "icmp":
            self._settle_guard(instr, SWAPPED[instr.predicate] if side else instr.predicate, index, limit)
        elif name == "smax":
            if self._is_start(limit):
                self._replace(instr, args[side], index, [(limit, index, 0)], self._is_near(index))
        elif name == "smin":
            if self._is_end(limit, index):
                self._replace(instr, args[side], index, [(index, limit, 0)], self._is_near(index))
        elif name != "and" or not (limit.scales or limit.fixed & limit.fixed + 1):
            self._settle_remainder(instr, index, limit.moved(name == "and"))

    def _settle_remainder(self, instr: Instr, index: Affine, period: Affine) -> None:
        lowered = index.plus(period, -1)
        adds_period = period.key <= index.key if period.scales else abs(lowered.fixed) < abs(index.fixed)
        if adds_period and self._is_near(lowered):
            index, self.lowered[instr] = lowered, instr.args[1] if period.scales else i64(period.fixed)
        else:
            self.lowered.pop(instr, None)
        if self._is_near(index) and self._is_end(period, index):
            orders = [(ZERO, index, 0), (index, period, 1)]
            self._replace(instr, instr.args[0], index, orders, bool(period.scales) or instr.op != "and")

    def _settle_guard(self, test: Instr, predicate: str, index: Affine, limit: Affine) -> None:
        if predicate[0] == "u":
            return
        if self._is_start(limit):
            order = limit, index, int(predicate not in ("slt", "sge"))
            outcome, likely = predicate in ("sgt", "sge", "ne"), self._is_near(index)
        elif self._is_end(limit, index):
            order = index, limit, int(predicate not in ("sgt", "sle"))
            outcome = predicate in ("slt", "sle", "ne")
            likely = self._is_near(index) and any(_has_role(v, "shape", "ndrange") for v in limit.scales)
        else:
            return
        self._replace(test, Const("i1", outcome), None, [order], likely)

    def _keeps_its_sign(self, index: Affine) -> bool:
        """`a[y - 1, x]` is meant to wrap, unless the range starts later."""
        return abs(index.step) == 1 or (
            not index.step and any(_has_role(value, "range_start") for value in index.scales)
        )

    def _is_start(self, limit: Affine) -> bool:
        return not limit.scales and limit.fixed < _SHORTEST_ROW

    def _is_end(self, limit: Affine, index: Affine) -> bool:
        """An argument by itself, as in `x >= margin`, could be either."""
        if not limit.scales:
            return limit.fixed >= _SHORTEST_ROW
        rising = [value for value, scale in limit.scales.items() if scale > 0]
        if len(rising) != 1 or limit.scales[rising[0]] != 1:
            return False
        reach = self.indices.extreme(index.plus(limit, -1), greatest=True)
        others = [value for value in reach.scales if not _has_role(value, "range_start")]
        if _has_role(rising[0], "shape", "ndrange") or reach.fixed or len(others) > 2:
            self.ends.add(rising[0])
        return rising[0] in self.ends

    def _is_near(self, index: Affine) -> bool:
        def is_small(value: Value) -> bool:
            if value is POSITION or _has_role(value, "range_start"):
                return True
            if (counter := self.indices.counters.get(value)) and counter.first.scales:
                return not counter.first.plus(counter.last).scales  # a window around the position
            return max(map(abs, self.ranges.of(value))) <= _NEAR

        return not index.step or (abs(index.fixed) <= _NEAR and all(map(is_small, index.scales)))

    def _replace(
        self,
        instr: Instr,
        value: Value,
        index: Affine | None,
        orders: list[tuple[Affine, Affine, int]],
        likely: bool,
    ) -> None:
        """For the items where each order's first sum is below its second, by at least its third."""
        extreme = self.indices.extreme
        sides = [
            extreme(side, greatest) for order in orders for side in order[:2] for greatest in (False, True)
        ]
        if (self.only_likely and not likely) or not all(side.is_modest for side in sides):
            return
        self.terms |= {term: None for side in sides for term in side.without(POSITION).scales}
        for lesser, greater, gap in orders:
            self.tested += [side for side in (lesser, greater) if side.step]
            margin = extreme(greater.plus(lesser, -1), greatest=False).moved(-gap)
            if margin.fixed <= self.margins.get(margin.key, margin).fixed:
                self.margins[margin.key] = margin
        self.replacements[instr], self.doubtful = value, self.doubtful or not likely
        if index:
            self.indices.sums[instr] = index

    def apply(self, function: Function) -> RowInterior:
        builder, copies = Builder([]), dict[Value, Value]()
        for term in self.terms:
            builder.recompute(term, copies, without=Flags.NO_WRAP)

        def total(index: Affine) -> Value:
            result: Value = i64(index.fixed)
            for term, scale in index.scales.items():
                result = builder.binary("add", builder.binary("mul", copies.get(term, term), scale), result)
            return result

        low: Value = i64(0)
        high: Value = i64(2**62)
        tests = [
            builder.compare("ult", builder.binary("add", copies.get(t, t), LARGEST_TERM), 2 * LARGEST_TERM)
            for t in self.terms
        ]
        for margin in self.margins.values():
            rest = margin.without(POSITION)
            if margin.step > 0:
                low = builder.math("smax", low, total(ZERO.plus(rest, -1)))
            elif margin.step < 0:
                high = builder.math("smin", high, total(rest.moved(1)))
            else:
                tests.append(builder.compare("sge", total(rest), 0))
        for test in tests:
            high = builder.select(test, high, 0)
        builder.emit("ret", "void")
        for instr, period in self.lowered.items():
            if self.replacements.pop(instr, None):
                instr.op, instr.args[1] = "sub", period
        function.replace(self.replacements)
        simplify(function)
        bounds = Function(function.params, [Block(builder.instrs)])
        has_ends = any(
            margin.step < 0 or not any(_has_role(term, "range_start") for term in margin.scales)
            for margin in self.margins.values()
        )
        # With no neighbour in sight, the limit may be that of a smaller array, as in an overlay.
        is_stencil = any(index.fixed or len(index.scales) > 1 for index in self.tested)
        return RowInterior(bounds, low, high, has_ends, self.doubtful or (has_ends and not is_stencil))
