"""Cuts a function at its barriers into the states of a state machine.

Each state is a function of its own, without barriers. It starts with `restore` instructions and ends in
`ret <next state>`, or `ret FINISHED`. `save` and `restore` carry values between states in slots.
A `group_reduce` becomes `accumulate` before the cut and `reduced` after it; their `attr` is a Reduction.
Any other op at which a group meets comes first in its state.
"""

from __future__ import annotations

from dataclasses import dataclass

from numba_ka.ir.analysis.cfg import ControlFlow, reverse_postorder
from numba_ka.ir.analysis.intervals import union
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.edit import Builder, rewrite, split_block
from numba_ka.ir.model import (
    FLOATS,
    INTEGERS,
    Block,
    Const,
    Function,
    Instr,
    Reduction,
    Slot,
    Value,
    constant_of,
    defined_by,
    operands_first,
)
from numba_ka.ir.ops import GROUP_OPS, PURE, SUBGROUP_OPS
from numba_ka.ir.passes.loop_form import normalize, preheader
from numba_ka.ir.passes.simplify import simplify
from numba_ka.ir.variants import LIBRARY_MATH
from numba_ka.source import Location
from numba_ka.specialization import Specialization

FINISHED = -1


@dataclass(eq=False)
class State:
    function: Function
    barrier: Location | None  # None where control flow merges and nobody waits
    successors: list[int]
    converges: bool  # all the items that go on, go to one state
    parts: bool  # some items may finish while others go on


@dataclass
class StateMachine:
    """`lockstep` means that all running items are always in one state. If not, no slot is uniform.

    A state that goes on also has `goto <next state>`, which only the items that go on execute.
    """

    states: list[State]
    slots: list[Slot]
    lockstep: bool

    @property
    def early_exit(self) -> bool:
        return not self.lockstep or any(state.parts for state in self.states)


def cut_at_barriers(
    function: Function, specialization: Specialization, *, reconverge: bool = False
) -> StateMachine:
    """The function itself is left as it is.

    Out of lockstep, the lanes of a subgroup may come to one of its operations by way of different states.
    `reconverge` starts states there too, and numbers them last: a scheduler that runs the lowest state first
    then has all the lanes together.
    """
    function = function.copy()
    _wait_at_barriers_only(function)
    _separate_uniform_steps(function)
    barriers = _isolate_barriers(function)
    flow = normalize(function)
    machine = Cutter(function, flow, barriers, specialization, lockstep=True).build()
    if not machine.lockstep:
        joins = _reconvergence_points(flow, barriers) if reconverge else frozenset()
        machine = Cutter(function, flow, barriers, specialization, lockstep=False, joins=joins).build()
    return machine


def _reconvergence_points(flow: ControlFlow, barriers: dict[Block, Location]) -> frozenset[Block]:
    """Before each subgroup operation, or before the loop around it if that holds no barrier."""
    points = set()
    for block in flow.order:
        if any(instr.op in SUBGROUP_OPS for instr in block.instrs):
            while (loop := flow.loop_of.get(block)) and loop.blocks.isdisjoint(barriers):
                block = preheader(loop, flow)
            points.add(block)
    return frozenset(points - {flow.order[0], *barriers})


def _wait_at_barriers_only(function: Function) -> None:
    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op != "group_reduce":
            if instr.op in GROUP_OPS and instr.op != "barrier":
                builder.emit("barrier", "void")
            return None
        reduction = Reduction(instr.variant, instr.type, instr.location)
        builder.emit("accumulate", "void", instr.args[0], attr=reduction)
        builder.emit("barrier", "void")
        return builder.emit("reduced", instr.type, attr=reduction)

    rewrite(function, expand)


def _separate_uniform_steps(function: Function) -> None:
    """Rewrite `k = start; loop: k += step` as `start + offset`, so that only the offset crosses a barrier."""
    flow = normalize(function)
    uniformity = Uniformity(function, flow)
    replacements: dict[Value, Value] = {}
    for header, loop in flow.loops.items():
        inside = {instr for block in loop.blocks for instr in block.instrs}
        if not any(instr.op in GROUP_OPS for instr in inside):
            continue
        (latch,) = loop.latches
        entry = preheader(loop, flow)
        for phi in header.phis:
            step = defined_by(phi.incoming(latch), "add", "sub")
            if uniformity.is_uniform(phi) or step is None or step.args[0] is not phi:
                continue
            if uniformity.is_uniform(step.args[1]):
                offset = Instr("phi", phi.type, [Const(phi.type, 0)], None, phi.location, [entry, latch])
                advanced = Instr(step.op, phi.type, [offset, step.args[1]], None, step.location)
                offset.args.append(advanced)
                latch.instrs.insert(-1, advanced)
                total = Instr("add", phi.type, [phi.incoming(entry), offset], None, phi.location)
                header.instrs.insert(len(header.phis), total)
                header.instrs.insert(0, offset)
                replacements[phi] = total
    function.replace(replacements)
    simplify(function)


def _isolate_barriers(function: Function) -> dict[Block, Location]:
    """Start a block after each barrier, and drop the barrier itself."""
    barriers = {}
    for block in function.blocks:  # grows as blocks are split
        position = next((n for n, instr in enumerate(block.instrs) if instr.op == "barrier"), None)
        if position is not None:
            barrier = block.instrs.pop(position)
            barriers[split_block(function, block, position)] = barrier.location
    return barriers


class Cutter:
    """A subclass may choose other cuts, and keep fewer values in uniform slots."""

    recompute_limit = 24  # instructions

    def __init__(
        self,
        function: Function,
        flow: ControlFlow,
        barriers: dict[Block, Location],
        specialization: Specialization,
        lockstep: bool,
        joins: frozenset[Block] = frozenset(),
    ) -> None:
        self.function, self.flow, self.barriers, self.lockstep = function, flow, barriers, lockstep
        self.joins = joins
        self.uniformity = Uniformity(function, flow)
        self.ranges = Ranges(function, specialization, flow)
        self.points_to = PointsTo(function)
        self.home = {instr: block for block in flow.order for instr in block.instrs}
        self.cuts = self._choose_cuts()
        self.recomputed = self._choose_recomputed()
        self.members = {cut: self._blocks_of(cut) for cut in self.cuts}
        self.live = self._find_live_values()
        self.slots = self._assign_slots()

    def _choose_cuts(self) -> dict[Block, int]:
        """Barriers, joins, and blocks that two states would share. Those that lead to neither are copied."""
        stops = [*self.barriers, *self.joins]
        before_stop = self.flow.reaching(source for stop in stops for source in self.flow.predecessors[stop])
        cuts = {self.flow.order[0], *stops}
        while True:
            owner: dict[Block, Block] = {}
            for block in self.flow.order:
                owner[block] = block if block in cuts else owner[self.flow.idom[block]]
            shared = (
                block
                for block in self.flow.order
                if block in before_stop
                and block not in cuts
                and any(owner[source] is not owner[block] for source in self.flow.predecessors[block])
            )
            if (block_to_cut := next(shared, None)) is None:
                order = sorted(cuts, key=lambda cut: (cut in self.joins, self.flow.position[cut]))
                return {block: number for number, block in enumerate(order)}
            cuts.add(block_to_cut)

    def _blocks_of(self, cut: Block) -> list[Block]:
        return reverse_postorder(cut, lambda block: [b for b in block.successors if b not in self.cuts])

    def _is_uniform(self, value: Value) -> bool:
        return self.lockstep and self.uniformity.is_uniform(value)

    def _choose_recomputed(self) -> set[Value]:
        """Cheap pure values whose inputs cost nothing to keep. This also keeps their index patterns."""
        cost: dict[Value, int] = {}
        for instr in self.home:
            if (
                instr.op not in PURE
                or instr.operation in LIBRARY_MATH
                or (instr.type in FLOATS and instr.args)
            ):
                continue
            inputs = [arg for arg in set(instr.args) if isinstance(arg, Instr)]
            if all(arg in cost or self._is_uniform(arg) for arg in inputs):
                total = 1 + sum(cost.get(arg, 0) for arg in inputs if not self._is_uniform(arg))
                if total <= self.recompute_limit:
                    cost[instr] = total
        return set(cost)

    def _kept_inputs(
        self, value: Value, defined: set[Instr], found: dict[Instr, None], seen: set[Value]
    ) -> None:
        """Add to `found` what a state must restore to have this value."""
        pending = [value]
        while pending:
            value = pending.pop()
            if isinstance(value, Instr) and value not in defined and value not in seen:
                seen.add(value)
                if value in self.recomputed:
                    pending += value.args
                else:
                    found[value] = None

    def _defined_in(self, cut: Block) -> set[Instr]:
        return {instr for block in self.members[cut] for instr in block.instrs} - set(cut.phis)

    def _find_live_values(self) -> dict[Block, dict[Instr, None]]:
        """For each cut, the values that must be in their slots on arrival."""
        live: dict[Block, dict[Instr, None]] = {cut: {} for cut in self.cuts}
        defined = {cut: self._defined_in(cut) for cut in self.cuts}
        seen: dict[Block, set[Value]] = {cut: set() for cut in self.cuts}
        size = -1
        while size != (size := sum(map(len, live.values()))):
            for cut in reversed(self.cuts):
                inside = set(self.members[cut])
                for block in self.members[cut]:
                    needed = [arg for instr in block.instrs if instr.op != "phi" for arg in instr.args]
                    for target in block.successors:
                        if target in self.cuts:
                            needed += [self._arriving(value, block, target) for value in live[target]]
                        elif target in inside:
                            needed += [phi.incoming(block) for phi in target.phis]
                    for value in needed:
                        self._kept_inputs(value, defined[cut], live[cut], seen[cut])
        return live

    def _arriving(self, value: Instr, source: Block, cut: Block) -> Value:
        return value.incoming(source) if value.op == "phi" and self.home[value] is cut else value

    def _assign_slots(self) -> dict[Value, Slot]:
        """A phi shares a slot with its inputs unless both are live at one cut, which spares the copy."""
        cuts_of: dict[Value, set[Block]] = {}
        for cut, values in self.live.items():
            for kept in values:
                cuts_of.setdefault(kept, set()).add(cut)
        family: dict[Value, list[Value]] = {value: [value] for value in cuts_of}
        for phi in cuts_of:
            assert isinstance(phi, Instr)
            for arg in phi.args if phi.op == "phi" else ():
                if arg not in family or self._is_uniform(arg) != self._is_uniform(phi):
                    continue
                if not any(cuts_of[a] & cuts_of[b] for a in family[phi] for b in family[arg]):
                    merged = family[phi] + family[arg]
                    family.update(dict.fromkeys(merged, merged))
        slots: dict[Value, Slot] = {}
        for value, members in family.items():
            assert isinstance(value, Instr)
            slot = slots.get(members[0]) or Slot(value.type, self._is_uniform(value))
            slots[members[0]] = slots[value] = slot
            slot.locations.append(value.location)
            if value.type in INTEGERS:
                interval = self.ranges.of(value)
                slot.interval = union(slot.interval or interval, interval)
            elif value.type == "ptr":
                slot.roots |= self.points_to.of(value)
        return slots

    def build(self) -> StateMachine:
        states = [self._extract(cut) for cut in self.cuts]
        lockstep = self.lockstep and all(state.converges for state in states)
        return StateMachine(states, list(dict.fromkeys(self.slots.values())), lockstep)

    def _extract(self, cut: Block) -> State:
        entry, going_on, end = Block(), Block(), Block()
        blocks = {block: Block() for block in self.members[cut]}
        values: dict[Value, Value] = {instr: instr.copy() for instr in self._defined_in(cut)}
        prologue = Builder(entry.instrs)

        def translate(value: Value) -> Value:
            """The state's own version of a value, restored or recomputed on entry if need be."""
            for missing in operands_first(value, values, self.recomputed.__contains__):
                if missing in self.recomputed:
                    prologue.copy(missing, values)
                else:
                    values[missing] = Builder(entry.instrs, missing.location).emit(
                        "restore", missing.type, attr=self.slots[missing]
                    )
            return values.get(value, value)

        following, outcome = Instr("phi", "i32"), Instr("phi", "i32")
        exits: list[Block] = []
        for block, twin in blocks.items():
            for instr in block.instrs[len(cut.phis) if block is cut else 0 :]:
                copy = values[instr]
                assert isinstance(copy, Instr)
                twin.instrs.append(copy)
                if instr.op == "phi":
                    sources = [source for source in instr.blocks if source in blocks]
                    copy.args = [translate(instr.incoming(source)) for source in sources]
                    copy.blocks = [blocks[source] for source in sources]
                else:
                    copy.args = [translate(arg) for arg in instr.args]
            if block.terminator.op == "ret":
                twin.instrs[-1] = Instr("br", "void", blocks=[end])
                outcome.args.append(Const("i32", FINISHED))
                outcome.blocks.append(twin)
            for position, target in enumerate(block.successors):
                if target not in self.cuts:
                    twin.successors[position] = blocks[target]
                    continue
                exits.append(Block())
                twin.successors[position] = exits[-1]
                builder = Builder(exits[-1].instrs, block.terminator.location)
                for value in self.live[target]:
                    arriving = translate(self._arriving(value, block, target))
                    kept = defined_by(arriving, "restore")
                    if kept is None or kept.attr is not self.slots[value]:
                        builder.emit("save", "void", arriving, attr=self.slots[value])
                builder.jump(going_on)
                following.args.append(Const("i32", self.cuts[target]))
                following.blocks.append(exits[-1])
        prologue.jump(blocks[cut])
        name = f"{self.function.name}.state{self.cuts[cut]}"
        function = Function(self.function.params, [entry, *blocks.values(), *exits, end], name)
        if exits:
            going_on.instrs = [
                following,
                Instr("goto", "void", [following]),
                Instr("br", "void", blocks=[end]),
            ]
            outcome.args.append(following)
            outcome.blocks.append(going_on)
            function.blocks.append(going_on)
        end.instrs = [outcome, Instr("ret", "void", [outcome])]
        successors = sorted({constant_of(arg) for arg in following.args})
        return _classify(function, self.barriers.get(cut), successors)


def _classify(function: Function, barrier: Location | None, successors: list[int]) -> State:
    simplify(function)
    uniformity = Uniformity(function, normalize(function))

    def agree(op: str) -> bool:
        return all(uniformity.is_uniform(i.args[0]) for i in function.instructions() if i.op == op)

    return State(function, barrier, successors, converges=agree("goto"), parts=not agree("ret"))
