"""Predictive commoning: a loop that loads `x[k]` and `x[k + 1]` keeps the second for its next round."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.read_only import invariant_loads
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.model import Const, Function, Instr, Value, byte_size, operands_first, wrap
from numba_ka.ir.ops import MEETINGS, PURE, can_speculate
from numba_ka.ir.passes.loop_form import load_before, normalize
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Specialization

_MOST_BYTES = 64  # that a loop carries
_LONGEST_ADDRESS = 24  # instructions
_Sum = frozenset[tuple[Hashable, int]]  # terms with their scales. The constant's term is None


@ir_pass
def carry_loads(function: Function, specialization: Specialization) -> None:
    """For innermost loops that end only at their header, and arrays that the kernel never writes."""
    if not any(map(_is_plain, ControlFlow(function).loops.values())):
        return
    flow, invariant = normalize(function), invariant_loads(function, specialization)
    replacements: dict[Value, Value] = {}
    for loop in filter(_is_plain, flow.loops.values()):
        rounds = _Rounds(loop, flow)
        if pairs := rounds.pairs(invariant):
            replacements |= rounds.carry(function, pairs)
    function.replace(replacements)
    simplify(function)


def _is_plain(loop: Loop) -> bool:
    if loop.children or [source for source, _ in loop.exits] != [loop.header]:
        return False
    instrs = [instr for block in loop.blocks for instr in block.instrs]
    return (
        all(map(can_speculate, loop.header.instrs[len(loop.header.phis) : -1]))
        and sum(instr.op == "load" for instr in instrs) > 1
        and not any(instr.op in MEETINGS for instr in instrs)
    )


class _Rounds:
    def __init__(self, loop: Loop, flow: ControlFlow) -> None:
        self.loop, self.flow, self.phis = loop, flow, loop.header.phis
        self.inside = {instr for block in loop.blocks for instr in block.instrs}
        self.sums: dict[tuple[Value, bool], _Sum] = {}

    def pairs(self, invariant: set[Instr]) -> dict[Instr, Instr]:
        """For a load, one that reads in each round what it reads in the next."""
        (latch,), blocks = self.loop.latches, sorted(self.loop.blocks, key=self.flow.position.__getitem__)
        always = (instr for block in blocks if self.flow.dominates(block, latch) for instr in block.instrs)
        loads = [i for i in always if i in invariant and i.type != "ptr" and self._is_computed(i.args[0])]
        places = {(load.type, self._sum(load.args[0], False)): load for load in loads}
        pairs, room = {}, _MOST_BYTES
        for load in loads:
            place = self._sum(load.args[0], True)
            source = places.get((load.type, place)) if place != self._sum(load.args[0], False) else None
            if source and (room := room - max(byte_size(load.type), 4)) >= 0:
                pairs[load] = source
        return pairs

    def _steps(self, value: Value) -> list[Instr]:
        steps = operands_first(value, self.phis, lambda instr: instr in self.inside and instr.op in PURE)
        return [step for step in steps if step in self.inside]

    def _is_computed(self, value: Value) -> bool:
        """Whether it is short arithmetic on what the header's phis hold."""
        return len(steps := self._steps(value)) <= _LONGEST_ADDRESS and all(map(can_speculate, steps))

    def _sum(self, value: Value, is_next: bool) -> _Sum:
        """Equal for equal values. That of the next round is in terms of this round's."""
        if (value, is_next) not in self.sums:
            scales = Counter[Hashable]()
            for part, factor in self._parts(value, is_next):
                for term, scale in part:
                    scales[term] = wrap(scales[term] + scale * factor, "i64")
            self.sums[value, is_next] = frozenset(pair for pair in scales.items() if pair[1])
        return self.sums[value, is_next]

    def _parts(self, value: Value, is_next: bool) -> list[tuple[_Sum, int]]:
        term: Hashable = value
        if isinstance(value, Const) and value.type == "i64":
            return [(frozenset({(None, 1)}), value.value)]
        if isinstance(value, Instr) and value in self.phis and is_next:
            following = value.incoming(self.loop.latches[0])
            if self._is_computed(following):
                return [(self._sum(following, False), 1)]
            term = following
        elif isinstance(value, Instr) and value in self.inside and value.op in PURE:
            operands = [self._sum(arg, is_next) for arg in value.args]
            if value.op == "ptradd" or (value.op, value.type) == ("add", "i64"):
                return [(operand, 1) for operand in operands]
            if (value.op, value.type) == ("mul", "i64") and isinstance(value.args[1], Const):
                return [(operands[0], value.args[1].value)]
            term = (value.op, value.type, value.attr, value.flags, *operands)
        return [(frozenset({(term, 1)}), 1)]

    def carry(self, function: Function, pairs: dict[Instr, Instr]) -> dict[Value, Value]:
        """Gives the phi for each load."""
        header, (latch,) = self.loop.header, self.loop.latches
        starts = load_before(function, self.flow, self.loop, pairs, tested=True)
        entry = next(block for block in self.phis[0].blocks if block is not latch)
        phis = {
            load: Instr("phi", load.type, [starts[load], source], None, load.location, [entry, latch])
            for load, source in pairs.items()
        }
        header.instrs[:0] = phis.values()
        return dict(phis.items())
