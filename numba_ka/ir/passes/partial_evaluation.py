"""Copies a function with chosen loops written out, folding as it goes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.tables import entry_loaded
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Block, Const, Function, Instr, Value
from numba_ka.ir.ops import PURE
from numba_ka.ir.passes.folding import fold

# A block of the copy, and what it brings for each phi of the block that it leads to.
_Arrival = tuple[Block, list[Value]]


@dataclass
class Residual:
    """The copy, and for each instruction of the original how often it was met and how often it was kept."""

    function: Function
    met: dict[Instr, int]
    kept: dict[Instr, int]


class _TooLong(Exception):
    pass


def write_out(
    function: Function,
    flow: ControlFlow,
    loops: Collection[Loop],
    most_kept: int,
    most_met: int,
    peeled: Mapping[Loop, int] | None = None,
) -> Residual | None:
    """The function is in normal loop form, and stays as it is. None if the copy takes too many instructions.

    Each of `loops` is written out until it ends, or if it is `peeled`, for so many rounds before the rest.
    """
    evaluator = _Evaluator(flow, loops, peeled or {}, most_kept, most_met)
    try:
        evaluator.region(None)
    except _TooLong:
        return None
    met = {instr: evaluator.visits[block] for block in flow.order for instr in block.instrs}
    return Residual(Function(list(function.params), evaluator.blocks, function.name), met, evaluator.kept)


class _Evaluator:
    """One map serves all rounds, since a value leaves its round only through a phi."""

    def __init__(
        self, flow: ControlFlow, loops: Collection[Loop], peeled: Mapping[Loop, int], kept: int, met: int
    ) -> None:
        self.flow, self.loops, self.peeled, self.room, self.patience = flow, loops, peeled, kept, met
        self.members: dict[Loop | None, list[Block]] = defaultdict(list)  # an inner loop by its header
        for block in flow.order:
            loop = flow.loop_of.get(block)
            self.members[loop.parent if loop and block is loop.header else loop].append(block)
        self.phis = {block: block.phis for block in flow.order}
        self.values: dict[Value, Value] = {}
        self.arrivals: dict[Block, list[_Arrival]] = defaultdict(list)
        self.blocks: list[Block] = []
        self.current = Block()
        self.computed: dict[tuple[object, ...], Instr] = {}  # in the current block
        self.visits: dict[Block, int] = defaultdict(int)
        self.kept: dict[Instr, int] = defaultdict(int)

    def region(self, loop: Loop | None) -> None:
        """One round of a loop after its header, or the whole function."""
        for block in self.members[loop]:
            if not self.arrivals[block] and block is not self.flow.order[0]:
                continue
            if block in self.flow.loops:
                self._loop(self.flow.loops[block])
            else:
                self._enter(block)
                self._run(block)

    def _loop(self, loop: Loop) -> None:
        header, rounds = loop.header, 0
        while loop in self.loops and self.arrivals[header] and rounds != self.peeled.get(loop):
            self._enter(header)
            self._run(header)
            self.region(loop)
            rounds += 1
        if not self.arrivals[header]:
            return
        copy = self._begin()
        phis = [Instr("phi", phi.type, location=phi.location) for phi in self.phis[header]]
        copy.instrs += phis
        self.values.update(zip(self.phis[header], phis, strict=True))
        entries = self.arrivals.pop(header)
        self._run(header)
        self.region(loop)
        for source, incoming in (*entries, *self.arrivals.pop(header, ())):
            _redirect(source, header, copy)
            for phi, value in zip(phis, incoming, strict=True):
                phi.args.append(value)
                phi.blocks.append(source)

    def _begin(self) -> Block:
        self.current, self.computed = Block(), {}
        self.blocks.append(self.current)
        return self.current

    def _enter(self, block: Block) -> None:
        arrivals = self.arrivals.pop(block, [])
        sources = [source for source, _ in arrivals]
        if sources == [self.current] and len(self.current.successors) == 1:
            self.current.instrs.pop()
        else:
            copy = self._begin()
            for source in sources:
                _redirect(source, block, copy)
        for number, phi in enumerate(self.phis[block]):
            incoming = [values[number] for _, values in arrivals]
            if len(set(incoming)) == 1:
                self.values[phi] = incoming[0]
            else:
                self.values[phi] = merged = Instr("phi", phi.type, incoming, None, phi.location, sources)
                self.current.instrs.append(merged)

    def _run(self, block: Block) -> None:
        values, instrs = self.values, self.current.instrs
        self.visits[block] += 1
        self.patience -= len(block.instrs)
        for instr in block.instrs[len(self.phis[block]) : -1]:
            copy, before = instr.copy(), len(instrs)
            copy.args = [values.get(arg, arg) for arg in instr.args]
            values[instr] = self._add(copy)
            if len(instrs) > before and not (instr.op == "ptradd" and isinstance(copy.args[1], Const)):
                self.kept[instr] += 1
                self.room -= 1
        if self.room < 0 or self.patience < 0:
            raise _TooLong
        last = block.terminator.copy()
        last.args = [values.get(arg, arg) for arg in last.args]
        if len(last.blocks) == 2 and isinstance(condition := last.args[0], Const):
            last.args, last.blocks = [], [last.blocks[1 - condition.value]]
        self.kept[block.terminator] += len(last.blocks) == 2
        instrs.append(last)
        for target in last.blocks:
            incoming = (phi.incoming(block) for phi in self.phis[target])
            self.arrivals[target].append((self.current, [values.get(value, value) for value in incoming]))

    def _add(self, instr: Instr) -> Value:
        if instr.op in PURE:
            added: list[Instr] = []
            if (result := fold(instr, Builder(added, instr.location))) is not None:
                simpler: dict[Value, Value] = {}
                for step in added:
                    step.args = [simpler.get(arg, arg) for arg in step.args]
                    simpler[step] = self._add(step)
                return simpler.get(result, result)
            key = (instr.op, instr.type, instr.attr, instr.flags, *instr.args)
            if (twin := self.computed.setdefault(key, instr)) is not instr:
                return twin
        elif entry := entry_loaded(instr):
            return entry
        self.current.instrs.append(instr)
        return instr


def _redirect(source: Block, original: Block, copy: Block) -> None:
    source.terminator.blocks = [copy if target is original else target for target in source.successors]
