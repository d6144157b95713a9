"""The values that each integer can take, sharpened by the branches that lead to its use.

A range holds for items that really reach the place, and says nothing of masked-off SIMD lanes.
"""

from __future__ import annotations

from collections.abc import Mapping

from numba_ka.ir.analysis import intervals
from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.fingerprint import fingerprint
from numba_ka.ir.analysis.intervals import NEGATED, SWAPPED, WHOLE, Interval
from numba_ka.ir.analysis.recurrences import Cell, Recurrence, components
from numba_ka.ir.model import (
    BITS,
    FALSE,
    INTEGERS,
    TRUE,
    Block,
    Const,
    Function,
    Instr,
    Param,
    Value,
    constant_of,
    defined_by,
)
from numba_ka.ir.ops import INTEGER_BINARY, PURE
from numba_ka.specialization import SMALL_LIMIT, ScalarSpec, Specialization, leaves

# For each value, the comparisons (predicate, other operand) known to hold.
Facts = dict[Value, tuple[tuple[str, Value], ...]]

_LARGE_LIMIT = 2**62
_UPPER_THRESHOLDS = (0, 1, SMALL_LIMIT, 2**31 - 1, _LARGE_LIMIT, 2**63 - 1)
_THRESHOLDS = tuple(sorted({*_UPPER_THRESHOLDS, *(-1 - bound for bound in _UPPER_THRESHOLDS)}))
# A counter with steps this small would need 2**48 rounds to travel this far.
_COUNTER_STEP, _COUNTER_REACH = 2**10, 2**58


def assuming(facts: Facts, condition: Value, truth: bool) -> Facts:
    """The facts, with those that follow from a condition."""
    facts = dict(facts)
    pending = [(condition, truth)]
    while pending:
        value, truth = pending.pop()
        if not isinstance(value, Instr) or value in facts:
            continue
        facts[value] = (("eq", TRUE if truth else FALSE),)
        if value.op == "icmp" and value.args[0].type in INTEGERS - {"i1"}:
            left, right = value.args
            predicate = value.predicate if truth else NEGATED[value.predicate]
            facts[left] = (*facts.get(left, ()), (predicate, right))
            facts[right] = (*facts.get(right, ()), (SWAPPED[predicate], left))
        elif value.op == ("and" if truth else "or"):
            pending += [(arg, truth) for arg in value.args]
        elif value.op == "xor" and value.args[1] == TRUE:
            pending.append((value.args[0], not truth))
    return facts


class Ranges:
    """With `cells`, a load from one of those arrays is taken to give something that was stored there."""

    def __init__(
        self,
        function: Function,
        specialization: Specialization,
        flow: ControlFlow,
        cells: Mapping[Value, Cell] | None = None,
    ) -> None:
        self._specialization = specialization
        self._limit = SMALL_LIMIT if specialization.small else _LARGE_LIMIT
        self._flow = flow
        self._known: dict[Value, Interval] = {
            p: self._of_param(p) for p in function.params if p.type in INTEGERS
        }
        self._facts: dict[Block, Facts] = {}
        self._edge_facts: dict[tuple[Block, Block], Facts] = {}
        for block in flow.order:
            sources = flow.predecessors[block]
            if len(sources) == 1:
                self._facts[block] = self._on_edge(sources[0], block)
            else:
                self._facts[block] = self._facts[flow.idom[block]] if sources else {}
        if cells or not flow.loops:
            self._find(cells)
            return
        code, instrs = fingerprint(flow)
        if (key := (Ranges, specialization, code)) not in function.solved:
            self._find(None)
            function.solved[key] = [self._known.get(instr) for instr in instrs]
        self._known.update(pair for pair in zip(instrs, function.solved[key], strict=True) if pair[1])

    def _find(self, cells: Mapping[Value, Cell] | None) -> None:
        self._solve()
        if cells or any(_accumulates(loop) for loop in self._flow.loops.values()):
            self._bound_recurrences(cells or {})

    def of(self, value: Value, block: Block | None = None) -> Interval:
        """The range of an integer where it is defined, or at a use in `block`."""
        facts = {} if block is None else self._facts[block]
        return self._at(value, facts) or self._at(value, {}) or WHOLE[value.type]

    def facts(self, block: Block) -> Facts:
        return self._facts[block]

    def fits(self, value: Value, type: str, block: Block | None = None) -> bool:
        return intervals.within(self.of(value, block), WHOLE[type])

    def _of_param(self, param: Param) -> Interval:
        role, _, path, axis = param.parameter
        if role == "range_start":
            return (1, self._limit) if self._specialization.range_signs[axis] > 0 else (-self._limit, 0)
        if role in ("ndrange", "shape"):
            return int(role == "ndrange"), self._limit
        if role == "num_groups":
            sizes = self._specialization.groupsize  # which lack the axes that a target has merged
            return 1, self._limit // (sizes[axis] if axis < len(sizes) else 1) + 1
        spec = dict(leaves(self._specialization.arguments)).get(path)
        if role == "value" and isinstance(spec, ScalarSpec) and spec.small:
            return intervals.fit((0, SMALL_LIMIT), param.type)
        return WHOLE[param.type]

    def _on_edge(self, source: Block, target: Block) -> Facts:
        branch = source.terminator
        if not branch.args:
            return self._facts[source]
        if (source, target) not in self._edge_facts:
            taken = target is branch.blocks[0]
            self._edge_facts[source, target] = assuming(self._facts[source], branch.args[0], taken)
        return self._edge_facts[source, target]

    def _solve(self) -> None:
        for block in self._flow.order:
            loop = self._flow.loop_of.get(block)
            if loop is None:
                for instr in block.instrs:
                    if instr.type in INTEGERS and (interval := self._define(instr, block)):
                        self._known[instr] = interval
            elif loop.parent is None and block is loop.header:
                self._solve_nest(sorted(loop.blocks, key=self._flow.position.__getitem__))

    def _solve_nest(self, blocks: list[Block]) -> None:
        work = [(instr, block) for block in blocks for instr in block.instrs if instr.type in INTEGERS]
        changed = True
        while changed:
            changed = False
            for instr, block in work:
                old, new = self._known.get(instr), self._define(instr, block)
                if new is None or (old is not None and intervals.within(new, old)):
                    continue
                if old is not None:
                    new = intervals.union(old, new)
                    if instr.op == "phi" and block in self._flow.loops:
                        new = self._widen(instr, block, old, new)
                if new != old:
                    self._known[instr], changed = new, True
        for _ in range(2):  # win back what widening gave away
            for instr, block in work:
                old, new = self._known.get(instr), self._define(instr, block)
                if old and new:
                    self._known[instr] = intervals.intersection(old, new) or old

    def _widen(self, phi: Instr, header: Block, old: Interval, new: Interval) -> Interval:
        low = old[0] if new[0] == old[0] else max(t for t in _THRESHOLDS if t <= new[0])
        high = old[1] if new[1] == old[1] else min(t for t in _THRESHOLDS if t >= new[1])
        widened = intervals.intersection((low, high), WHOLE[phi.type]) or new
        reach = self._counter_reach(phi, header)
        return intervals.union(old, intervals.intersection(widened, reach or widened) or widened)

    def _counter_reach(self, phi: Instr, header: Block) -> Interval | None:
        """Bounds of a 64-bit loop variable that only ever moves by small steps."""
        if phi.type != "i64":
            return None
        loop = self._flow.loops[header]
        inside = {instr for block in loop.blocks for instr in block.instrs}
        start: Interval = (0, 0)
        seen: set[Value] = set()
        pending: list[Value] = [phi]
        while pending:
            value = pending.pop()
            if value in seen:
                continue
            seen.add(value)
            if not isinstance(value, Instr) or value not in inside:
                start = intervals.union(start, self._at(value, {}) or start)
            elif value.op in ("phi", "select"):
                pending += value.args[value.op == "select" :]
            elif value.op in ("add", "sub") and _is_small_step(value.args[1]):
                pending.append(value.args[0])
            else:
                return None
        # One that starts near an end of the type may wrap around to the other.
        return intervals.fit((start[0] - _COUNTER_REACH, start[1] + _COUNTER_REACH), phi.type)

    def _bound_recurrences(self, cells: Mapping[Value, Cell]) -> None:
        """Sharpen each cycle of values after all that it depends on, and then all that depends on it."""
        flow = self._flow
        home = {instr: block for block in flow.order for instr in block.instrs}
        place = {instr: number for number, instr in enumerate(home)}
        array_of = {load: array for array, cell in cells.items() for load in cell.loads}
        sharpened: set[Value] = set()

        def operands(value: Value) -> list[Value]:
            if isinstance(value, Instr):
                args = [array_of[value]] if value in array_of else value.args
            else:
                args = [store.args[1] for store in cells[value].stores]
            return [arg for arg in args if arg in cells or (arg in home and arg in self._known)]

        def sharpen(value: Value, interval: Interval | None) -> None:
            old = self._known[value]
            if interval and (new := intervals.intersection(old, interval)) and new != old:
                self._known[value] = new
                sharpened.add(value)

        for component in components([instr for instr in home if instr in self._known], operands):
            members = sorted(
                (value for value in component if isinstance(value, Instr)), key=place.__getitem__
            )
            held = [cells[value] for value in component if value in cells]
            if len(component) > 1 or held:
                for instr in members:
                    sharpen(instr, self._define(instr, home[instr]))
                recurrence = Recurrence(members, held, home, flow, self.of)
                interval = recurrence.interval()
                for carrier in recurrence.carriers & self._known.keys():
                    sharpen(carrier, interval)
            for instr in members:
                if not sharpened.isdisjoint(instr.args):
                    sharpen(instr, self._define(instr, home[instr]))

    def _define(self, instr: Instr, block: Block) -> Interval | None:
        if instr.op != "phi":
            return self._evaluate(instr, self._facts[block], depth=1)
        result = None
        for value, source in zip(instr.args, instr.blocks, strict=True):
            if incoming := self._at(value, self._on_edge(source, block)):
                result = incoming if result is None else intervals.union(result, incoming)
        return result

    def _at(self, value: Value, facts: Facts, depth: int = 1) -> Interval | None:
        """None where no item can be."""
        if isinstance(value, Const):
            return value.value, value.value
        result = self._known.get(value)
        if result is None or not facts:
            return result
        # A branch may have tested an operand after this value was computed from it.
        if (
            depth
            and isinstance(value, Instr)
            and value.op in PURE
            and any(arg in facts for arg in value.args)
        ):
            again = self._evaluate(value, facts, depth - 1)
            result = again and intervals.intersection(result, again)
        for predicate, other in facts.get(value, ()):
            if result and (bound := self._at(other, {})):
                result = intervals.restrict(result, predicate, bound)
        return result

    def _evaluate(self, instr: Instr, facts: Facts, depth: int) -> Interval | None:
        op, type = instr.op, instr.type
        if op == "select":
            return self._select(instr, facts, depth)
        if op not in PURE or not instr.args or any(arg.type not in INTEGERS for arg in instr.args):
            return self._of_source(instr)
        found = [self._at(arg, facts, depth) for arg in instr.args]
        operands = [interval for interval in found if interval]
        if len(operands) < len(found):
            return None
        first, source = operands[0], instr.args[0].type
        if op == "icmp":
            return _compare(instr, operands, facts)
        if op in INTEGER_BINARY or (op == "math" and len(operands) == 2):
            result = intervals.binary(instr.operation, first, operands[1], type)
            if op == "mul" and instr.args[0] is instr.args[1] and result != WHOLE[type]:
                return max(result[0], 0), result[1]
            if op == "add" and operands[1][0] > 0 and _is_remainder_by(*instr.args):
                return intervals.intersection(result, (1, result[1])) if result != WHOLE[type] else result
            if op == "sub" and min(first[0], operands[1][0]) >= 0 and self._is_part_of(instr, facts):
                return intervals.intersection(result, (0, result[1]))
            return _difference(instr, result, operands, facts) if op == "sub" else result
        if op == "zext":
            return intervals.as_unsigned(first, source)
        if op == "sext":
            return (-first[1], -first[0]) if source == "i1" else first
        if op == "freeze" and instr.attr is not None:
            vouched = min(instr.number, 0) and -(2**-instr.number), 2 ** abs(instr.number) - 1
            return intervals.intersection(first, vouched) or vouched
        if op in ("trunc", "freeze"):
            return intervals.fit(first, type)
        if op == "math" and instr.variant == "abs":
            return intervals.fit((0, max(-first[0], first[1])), type)
        if op == "math" and instr.variant in ("ctpop", "ctlz", "cttz"):
            return intervals.fit((0, BITS[type]), type)
        return WHOLE[type]

    def _is_part_of(self, difference: Instr, facts: Facts) -> bool:
        """Whether it subtracts no more than there is, as in a butterfly's `2 * t - t % span`."""
        whole, part = difference.args
        if (remainder := defined_by(part, "and", "urem")) is None:
            return False
        root, factor = remainder.args[0], 1
        if (product := defined_by(whole, "mul")) and product.args[0] is root:
            whole, factor = root, constant_of(product.args[1]) or 0
        low, high = self._at(root, facts, 0) or (-1, 0)
        return whole is root and low >= 0 and factor > 0 and high * factor <= WHOLE[root.type][1]

    def _select(self, instr: Instr, facts: Facts, depth: int) -> Interval | None:
        condition = self._at(instr.args[0], facts, 0)
        result = None
        for truth, arm in ((True, instr.args[1]), (False, instr.args[2])):
            if condition and condition[0] <= truth <= condition[1]:
                chosen = self._at(arm, assuming(facts, instr.args[0], truth), depth)
                result = intervals.union(result, chosen) if result and chosen else result or chosen
        return result

    def _of_source(self, instr: Instr) -> Interval:
        groupsize = self._specialization.groupsize
        if instr.op == "global_id":
            return 0, self._limit
        if instr.op == "local_id":
            return 0, groupsize[instr.axis] - 1
        if instr.op == "group_id":
            return 0, self._limit // groupsize[instr.axis]
        if instr.op == "restore":
            return instr.slot.interval or WHOLE[instr.type]
        return WHOLE[instr.type]


def _accumulates(loop: Loop) -> bool:
    """Whether it carries an integer besides its counter."""
    return sum(phi.type in INTEGERS for phi in loop.header.phis) > 1


def _is_small_step(value: Value) -> bool:
    if isinstance(value, Const):
        return bool(abs(value.value) <= _COUNTER_STEP)
    widened = defined_by(value, "zext")
    return widened is not None and widened.args[0].type == "i1"


def _is_remainder_by(value: Value, divisor: Value) -> bool:
    """Python's `%` adds the divisor to a negative remainder."""
    remainder = defined_by(value, "srem")
    return remainder is not None and remainder.args[1] == divisor


def _compare(instr: Instr, operands: list[Interval], facts: Facts) -> Interval:
    left, right = instr.args
    if left.type == "i1":
        return 0, 1
    known = facts.get(left, ())
    for result, predicate in ((0, instr.predicate), (1, NEGATED[instr.predicate])):
        if (NEGATED[predicate], right) in known or not intervals.restrict(
            operands[0], predicate, operands[1]
        ):
            return result, result
    return 0, 1


def _difference(instr: Instr, result: Interval, operands: list[Interval], facts: Facts) -> Interval | None:
    """`a - b` under `a >= b`, as in `if l >= step: tile[l - step]`."""
    (low, high), (other_low, other_high) = operands
    for predicate, other in facts.get(instr.args[0], ()):
        if (
            other == instr.args[1]
            and predicate in ("sge", "sgt")
            and high - other_low <= WHOLE[instr.type][1]
        ):
            return intervals.intersection(
                (low - other_high, high - other_low), (int(predicate == "sgt"), 2**63)
            )
    return result
