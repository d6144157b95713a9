"""Cuts a kernel at its loops of unequal length, so that items in different rounds can share a vector.

Each state is a function without those loops. It starts with `restore` instructions, and each way through it
ends in `save` instructions and an `enqueue`. State 0 starts an item, and going back there ends it.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from numba_ka.ir.analysis.cfg import ControlFlow, Loop, reverse_postorder
from numba_ka.ir.analysis.launch_constants import launch_uniforms
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.analysis.read_only import invariant_loads
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import INTEGERS, Block, Const, Function, Instr, Slot, Value, operands_first
from numba_ka.ir.ops import PURE
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.mem2reg import promote_variables
from numba_ka.specialization import Specialization
from numba_ka.targets.cpu.codegen.emit.costs import cost_of
from numba_ka.targets.cpu.codegen.emit.ops import ENQUEUE

_CHEAP_BLOCK = 16  # instructions
_ADDRESS_OPS = ("add", "sub", "mul", "shl")
_LONGEST_ADDRESS = 12  # instructions


class LoopState(NamedTuple):
    function: Function
    slots: dict[Instr, Slot]  # what an item brings, by the kernel's values


def choose_cuts(flow: ControlFlow, loops: Sequence[Loop]) -> list[Block]:
    """Before a round's work and after its loop. A loop's test is copied into the states that lead to it."""
    dissolved: dict[Loop | None, None] = {None: None}
    for inner in loops:
        loop: Loop | None = inner
        while loop is not None:
            dissolved[loop], loop = None, loop.parent

    def is_cheap(block: Block) -> bool:
        work = block.instrs[len(block.phis) : -1]
        return (
            all(flow.loop_of.get(target) in dissolved for target in (block, *block.successors))
            and all(instr.op in PURE or instr.op == "expect" for instr in work)
            and sum(map(cost_of, work)) <= _CHEAP_BLOCK
        )

    # What follows a loop never shares a state with it: there an effect could come before an `expect`.
    pending = [target for loop in filter(None, dissolved) for _, target in loop.exits]
    pending += [loop.header for loop in loops]
    cuts, seen = {flow.order[0]}, set[Block]()
    while pending:
        if (block := pending.pop()) not in seen:
            seen.add(block)
            if is_cheap(block):
                pending += block.successors
            else:
                cuts.add(block)
    for loop in filter(None, dissolved):
        if loop.latches[0] in _region(loop.header, cuts):
            cuts.add(loop.header)
    while True:
        regions = [set(_region(cut, cuts)) for cut in cuts]
        shared = (b for b in flow.order if sum(b in region for region in regions) > 1 and not is_cheap(b))
        if (block_to_cut := next(shared, None)) is None:
            return sorted(cuts, key=flow.position.__getitem__)
        cuts.add(block_to_cut)


def _region(start: Block, cuts: Collection[Block]) -> list[Block]:
    return reverse_postorder(start, lambda block: [b for b in block.successors if b not in cuts])


class LoopCutter:
    """For a function in normal loop form. Every state keeps `identity`, and what the function restores."""

    def __init__(
        self,
        function: Function,
        specialization: Specialization,
        flow: ControlFlow,
        cuts: list[Block],
        identity: list[Instr],
    ) -> None:
        self.function, self.cuts = function, cuts
        given = [instr for instr in cuts[0].instrs if instr.op == "restore"]
        self.ranges, self.points_to = Ranges(function, specialization, flow), PointsTo(function)
        self.recomputed = self._choose_recomputed(flow, invariant_loads(function, specialization))
        self.needed: dict[Block, dict[Instr, None]] = {block: {} for block in flow.order}  # after its phis
        self.kept = {cut: dict.fromkeys([*identity, *given]) for cut in cuts[1:]}
        while any([self._find_needs(block) for block in reversed(flow.order)]):  # noqa: C419 - visits them all
            pass
        self.slots = {
            cut: {value: self._slot(value, cut) for value in kept} for cut, kept in self.kept.items()
        }
        self.slots[cuts[0]] = {value: value.slot for value in given}

    def states(self) -> list[LoopState]:
        return [LoopState(self._extract(cut), self.slots[cut]) for cut in self.cuts]

    def _choose_recomputed(self, flow: ControlFlow, invariant: set[Instr]) -> set[Value]:
        """What is the same for the whole launch, and addresses, whose indices take half the room."""
        constant = launch_uniforms(self.function, lambda instr: instr.op in PURE or instr in invariant)
        steps: dict[Value, int] = {}
        for instr in (instr for block in flow.order for instr in block.instrs if instr not in constant):
            varying = [arg for arg in instr.args if isinstance(arg, Instr) and arg not in constant]
            if instr.op in _ADDRESS_OPS and instr.type == "i64":
                scales = instr.op == "mul" and isinstance(instr.args[1], Const)
                addresses = (scales or not self.ranges.fits(instr, "i32")) and all(
                    arg in steps or self.ranges.fits(arg, "i32") for arg in varying
                )
            else:
                addresses = instr.op in ("ptradd", "sext", "zext")
            if addresses and (count := 1 + sum(steps.get(arg, 0) for arg in varying)) <= _LONGEST_ADDRESS:
                steps[instr] = count
        return constant | steps.keys()

    def _find_needs(self, block: Block) -> bool:
        """One step of liveness, which says whether it found more."""
        needed, work = self.needed[block], block.instrs[len(block.phis) :]
        before, own = len(needed), set[Value](work)
        used = [arg for instr in work for arg in instr.args]
        for target in block.successors:
            used += [_arriving(value, block, target) for value in self.kept.get(target, self.needed[target])]
            used += [phi.incoming(block) for phi in target.phis if target not in self.kept]
        needed.update({value: None for value in used if isinstance(value, Instr) and value not in own})
        if block in self.kept:
            steps = (step for value in needed for step in self._steps(value, ()))
            self.kept[block].update({step: None for step in steps if step not in self.recomputed})
        return len(needed) > before

    def _steps(self, value: Value, done: Collection[Value]) -> list[Instr]:
        return operands_first(value, done, self.recomputed.__contains__)

    def _slot(self, value: Instr, cut: Block) -> Slot:
        interval = self.ranges.of(value, cut) if value.type in INTEGERS else None
        roots = self.points_to.of(value) if value.type == "ptr" else frozenset()
        return Slot(value.type, interval=interval, roots=roots)

    def _extract(self, cut: Block) -> Function:
        """A copied block may define anew what the item has brought, so such values become variables."""
        entry, end = Block(), Block([Instr("ret", "void")])
        blocks = {block: Block() for block in _region(cut, self.cuts)}
        twins: dict[Value, Instr] = {
            instr: instr.copy()
            for block in blocks
            for instr in block.instrs
            if block is not cut or instr.op != "phi"
        }
        brought = self._restored(cut, Builder(entry.instrs)) if cut is not self.cuts[0] else {}
        variables = {value: Slot(value.type) for value in brought if value in twins}
        for value, variable in variables.items():
            Builder(entry.instrs).emit("save", "void", brought[value], attr=variable)
        Builder(entry.instrs).jump(blocks[cut])

        def read(value: Value, builder: Builder) -> Value:
            if value in variables:
                return builder.emit("restore", value.type, attr=variables[value])
            return twins.get(value) or brought.get(value, value)

        edges: list[Block] = []

        def leave(source: Block, target: Block) -> Block:
            edges.append(Block())
            builder = Builder(edges[-1].instrs, source.terminator.location)
            for value, slot in self.slots[target].items():
                builder.emit("save", "void", read(_arriving(value, source, target), builder), attr=slot)
            builder.emit(ENQUEUE, "void", attr=self.cuts.index(target))
            builder.jump(end)
            return edges[-1]

        for block, twin in blocks.items():
            phis = block.phis if block is not cut else []
            twin.instrs[:0] = [twins[phi] for phi in phis]
            for phi in phis:
                twins[phi].args, twins[phi].blocks = [], []
        for block, twin in blocks.items():
            builder = Builder(twin.instrs)
            for instr in block.instrs[:-1]:
                if instr.op != "phi":
                    twins[instr].args = [read(arg, builder) for arg in instr.args]
                    twin.instrs.append(twins[instr])
                if instr in variables:
                    builder.emit("save", "void", twins[instr], attr=variables[instr])
            for phi in (phi for target in block.successors if target not in self.cuts for phi in target.phis):
                twins[phi].args.append(read(phi.incoming(block), builder))
                twins[phi].blocks.append(twin)
            targets = [leave(block, b) if b in self.cuts else blocks[b] for b in block.successors]
            tests = [read(test, builder) for test in block.terminator.args] if targets else []
            targets = targets or [leave(block, self.cuts[0])]
            twin.instrs.append(Instr("br", "void", tests, None, block.terminator.location, targets))
        state = Function(self.function.params, [entry, *blocks.values(), *edges, end], self.function.name)
        promote_variables(state, set(variables.values()))
        normalize(state)
        return state

    def _restored(self, cut: Block, builder: Builder) -> dict[Value, Value]:
        values: dict[Value, Value] = {}
        for value in (*self.kept[cut], *self.needed[cut]):
            for step in self._steps(value, values):
                if step in self.recomputed:
                    builder.copy(step, values)
                else:
                    builder.location = step.location
                    values[step] = builder.emit("restore", step.type, attr=self.slots[cut][step])
        return values


def _arriving(value: Instr, source: Block, target: Block) -> Value:
    return value.incoming(source) if value.op == "phi" and value in target.phis else value
