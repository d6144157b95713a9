"""A version of a kernel for ordinary data, whose indices are not negative and whose integers are not huge.

Each assumption is tested by an `expect`. Where one fails, the items start again in the general version, so
none may come after anything that an item cannot do twice.
"""

from __future__ import annotations

from itertools import takewhile

from numba_ka.ir.analysis.addresses import split_neighbour
from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.data_flow import derived_from_data
from numba_ka.ir.analysis.float_signs import FloatSigns
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.analysis.wraparound import is_wraparound
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.expansions.remainders import within_a_period
from numba_ka.ir.model import FALSE, Block, Const, Function, Instr, Param, Value, constant_of, defined_by
from numba_ka.ir.ops import HOST_CALLS, OPS, can_speculate, pointers_accessed
from numba_ka.ir.passes.loop_form import normalize, preheader
from numba_ka.ir.passes.simplify import simplify_with_ranges
from numba_ka.specialization import Specialization

_ORDINARY_BITS = 30  # leaves room in 32 bits for a neighbour's index
_SHORT_LOOP = 32  # instructions; on a GPU such a loop waits for its loads, and gains nothing unless it stores


@ir_pass
def assume_ordinary(
    function: Function, specialization: Specialization, *, in_loops: bool = True, periods: bool = False
) -> bool:
    """Says whether it found anything to assume. With `periods`, no `floor_rem` is further than one off."""
    if not may_assume_ordinary(function, periods):
        return False
    bits = _ORDINARY_BITS if specialization.small else 62
    _assume_not_empty(function)
    _assume_counters_ordinary(function, specialization, bits, 0 if in_loops else _SHORT_LOOP)
    simplify_with_ranges(function, specialization)
    flow = ControlFlow(function)
    early = before_any_effect(function, flow, specialization)
    if not in_loops:
        early -= {instr for block in flow.loop_of for instr in block.instrs}
    indices = _Indices(flow, early & derived_from_data(function), bits)
    ranges = Ranges(function, specialization, flow)
    remainders, signs = _Remainders(flow, ranges), FloatSigns(function.instructions(), ranges)

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op == "fptosi" and instr.type == "i64" and instr in early:
            return _small_integer(instr.args[0], signs.of(instr.args[0]) > 0, builder)
        if instr.op == "floor_rem" and periods and instr in early and not isinstance(instr.args[1], Const):
            return remainders.wrapped_once(instr, builder)
        return indices.unwrapped(instr, builder) if is_wraparound(instr) else None

    rewrite(function, expand)
    simplify_with_ranges(function, specialization)
    return function.uses("expect")


def may_assume_ordinary(function: Function, periods: bool = False) -> bool:
    from_data = derived_from_data(function)
    return not function.uses(*HOST_CALLS) and any(
        (instr.op, instr.type) == ("fptosi", "i64")
        or (instr.op == "floor_rem" and periods)
        or (instr in from_data and is_wraparound(instr))
        for instr in function.instructions()
    )


@ir_pass
def merge_expectations(function: Function) -> None:
    """Tests with only arithmetic between them share one branch. None passes a division that it may guard."""
    for block in function.blocks:
        instrs, block.instrs = block.instrs, []
        builder = Builder(block.instrs)
        pending: Value | None = None
        for instr in instrs:
            builder.location = instr.location
            if instr.op == "expect":
                pending = instr.args[0] if pending is None else builder.binary("and", pending, instr.args[0])
                continue
            if pending is not None and not can_speculate(instr):
                builder.emit("expect", "void", pending)
                pending = None
            block.instrs.append(instr)


def _assume_not_empty(function: Function) -> None:
    """Where it shows that `x.size - 1` is not negative."""
    lessened = {
        i.args[0]: None for i in function.instructions() if i.op == "add" and constant_of(i.args[1]) == -1
    }
    builder, extents = Builder([]), dict[Value, Value]()
    for extent in lessened:
        if isinstance(extent, Param) and extent.parameter.role == "shape":
            builder.emit("expect", "void", builder.compare("sgt", extent, 0))
            extents[extent] = builder.math("smax", extent, 1)
    function.replace(extents)
    function.blocks[0].instrs[:0] = builder.instrs


def _assume_counters_ordinary(
    function: Function, specialization: Specialization, bits: int, least_size: int
) -> None:
    """One test before `for k in range(starts[i], starts[i + 1])` serves each round's `x[k]`."""
    if not ControlFlow(function).loops:
        return
    flow = normalize(function)
    from_data = derived_from_data(function)
    indices = {instr.args[2] for instr in function.instructions() if is_wraparound(instr)}
    early = before_any_effect(function, flow, specialization)
    for loop in flow.loops.values():
        entry, ops = preheader(loop, flow), [instr.op for block in loop.blocks for instr in block.instrs]
        gains = len(ops) > least_size or "store" in ops
        for phi in loop.header.phis if entry.terminator in early and gains else ():
            rises = (constant_of(loop.increment(phi) or phi) or 0) > 0
            if rises and phi in indices and phi.incoming(entry) in from_data:
                builder, place = Builder([], phi.location), phi.blocks.index(entry)
                builder.emit("expect", "void", builder.compare("ult", phi.args[place], 1 << bits))
                phi.args[place] = builder.emit("freeze", "i64", phi.args[place], attr=bits)
                entry.instrs[-1:-1] = builder.instrs


def _small_integer(number: Value, is_positive: bool, builder: Builder) -> Value:
    limit = Const(number.type, float(2**_ORDINARY_BITS - 2**10))
    size, bits = (number, _ORDINARY_BITS) if is_positive else (builder.math("fabs", number), -_ORDINARY_BITS)
    builder.emit("expect", "void", builder.emit("fcmp", "i1", size, limit, attr="olt"))
    whole = builder.emit("freeze", "i32", builder.emit("fptosi", "i32", number), attr=bits)
    return builder.resize(whole, "i64")


def before_any_effect(function: Function, flow: ControlFlow, specialization: Specialization) -> set[Instr]:
    """Lanes take the sides of a branch in turn, so an effect on the other side may come first too."""
    points_to = PointsTo(function)
    others = [instr for instr in function.instructions() if instr.op != "store"]
    pointers = [pointer for instr in others for pointer in pointers_accessed(instr)]
    read = {root for pointer in pointers for root in points_to.of(pointer)}
    apart = specialization.disjoint and not any("unknown" in points_to.spaces(p) for p in pointers)

    def lasts(instr: Instr) -> bool:
        if instr.op != "store":
            return OPS[instr.op].has_effect and OPS[instr.op].kind != "control" and instr.op != "expect"
        spaces = points_to.spaces(instr.args[0])
        output = apart and spaces == {"global"} and read.isdisjoint(points_to.of(instr.args[0]))
        return not (output or spaces == {"private"})

    acting = [block for block in flow.order if any(map(lasts, block.instrs))]
    after, pending = set[Block](), [target for block in acting for target in block.successors]
    while pending:
        if (block := pending.pop()) not in after:
            after.add(block)
            pending += block.successors
    firsts = [
        block for block in acting if not any(o is not block and flow.dominates(o, block) for o in acting)
    ]
    before = set(flow.order).intersection(*(flow.reaching([block]) for block in firsts))
    return {early for block in before - after for early in takewhile(lambda i: not lasts(i), block.instrs)}


class _Indices:
    """One test serves `k`, `k + 1` and `k + 2`."""

    def __init__(self, flow: ControlFlow, testable: set[Instr], bits: int) -> None:
        self.flow, self.testable, self.bits = flow, testable, bits
        self.home = {instr: block for block in flow.order for instr in block.instrs}
        self.least: dict[tuple[Value, Block], int] = {}
        for instr, block in self.home.items():
            if is_wraparound(instr):
                root, distance = split_neighbour(instr.args[2])
                self.least[root, block] = min(distance, self.least.get((root, block), distance))
        self.tested: dict[Value, list[tuple[Block, int, Value]]] = {}

    def unwrapped(self, select: Instr, builder: Builder) -> Value | None:
        block, (root, distance) = self.home[select], split_neighbour(select.args[2])
        for home, least, index in self.tested.get(root, ()):
            if least <= distance and self.flow.dominates(home, block):
                return builder.binary("add", index, distance - least)
        if select not in self.testable:
            return None
        least = self.least[root, block]
        index = builder.binary("add", root, least)
        builder.emit("expect", "void", builder.compare("ult", index, 1 << self.bits))
        index = builder.emit("freeze", "i64", index, attr=self.bits)
        self.tested.setdefault(root, []).append((block, least, index))
        return builder.binary("add", index, distance - least)


class _Remainders:
    """One test serves `(k - 1) % n`, `k % n` and `(k + 1) % n`."""

    def __init__(self, flow: ControlFlow, ranges: Ranges) -> None:
        self.flow, self.ranges = flow, ranges
        self.home = {instr: block for block in flow.order for instr in block.instrs}
        self.furthest: dict[Value, int] = {}
        for instr in self.home:
            if instr.op == "floor_rem":
                value, period = instr.args
                self.furthest[period] = max(abs(split_neighbour(value)[1]), self.furthest.get(period, 1))
        self.tested: dict[tuple[Value, Value], tuple[Block, Value, Value]] = {}

    def wrapped_once(self, remainder: Instr, builder: Builder) -> Value:
        block, (root, distance) = self.home[remainder], split_neighbour(remainder.args[0])
        key = root, remainder.args[1]
        if key not in self.tested or not self.flow.dominates(self.tested[key][0], block):
            self.tested[key] = block, *self._test(root, remainder, builder)
        _, centre, period = self.tested[key]
        value = builder.binary("add", centre, distance)
        if distance < 0:
            return builder.select(
                builder.compare("slt", value, 0), builder.binary("add", value, period), value
            )
        beyond = builder.compare("sge", value, period) if distance else FALSE
        return builder.select(beyond, builder.binary("sub", value, period), value)

    def _test(self, root: Value, remainder: Instr, builder: Builder) -> tuple[Value, Value]:
        """The root's own remainder, and the period, as range analysis can see them after the tests."""
        period = remainder.args[1]
        if (least := self.furthest[period]) > 1:
            builder.emit("expect", "void", builder.compare("sge", period, least))
            period = builder.math("smax", period, least)
        if defined_by(root, "global_id"):
            builder.emit("expect", "void", builder.compare("slt", root, period))
            return root, period
        near = within_a_period(builder, root, period)
        builder.emit("expect", "void", builder.compare("ult", near, period))
        most = self.ranges.of(remainder.args[1], self.home[remainder])[1]
        return builder.emit("freeze", near.type, near, attr=most.bit_length()), period
