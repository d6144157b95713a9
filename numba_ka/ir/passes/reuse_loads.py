"""Loads an element of an array that the kernel never writes once, however often the source names it."""

from __future__ import annotations

from collections.abc import Hashable

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.read_only import invariant_loads
from numba_ka.ir.analysis.value_numbers import ValueNumbers
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, funnel
from numba_ka.ir.model import Block, Function, Instr, Value, operands_first
from numba_ka.ir.ops import HOST_CALLS, MEETINGS, PURE
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Specialization

_LONGEST_ADDRESS = 24  # instructions
_MOST_EDGES = 8
_MOST_CANDIDATES = 4  # earlier loads of one address


@ir_pass
def reuse_loads(function: Function, specialization: Specialization) -> None:
    """Also where a search's last load is repeated after its loop, or at the top of its next round.

    LLVM does the same for scalars, but cannot see through a gather.
    """
    for reuse in (_Loads.reuse_dominating, _Loads.reuse_incoming, _Loads.reuse_dominating):
        if reuse(_Loads(function, specialization)):
            simplify(function)


class _Loads:
    def __init__(self, function: Function, specialization: Specialization) -> None:
        self.function, self.flow = function, ControlFlow(function)
        invariant = invariant_loads(function, specialization)
        self.numbers = ValueNumbers(self.flow, lambda instr: instr.op in PURE)
        self.loads: dict[Hashable, list[Instr]] = {}
        self.home: dict[Instr, Block] = {}
        # Keeping a value across a barrier costs more than loading it again.
        self.barriers_before: dict[Instr, int] = {}
        barriers = 0
        for block in self.flow.order:
            for instr in block.instrs:
                barriers += instr.op in MEETINGS
                self.home[instr], self.barriers_before[instr] = block, barriers
                if instr in invariant:
                    self.loads.setdefault(self.numbers.form(instr, {}), []).append(instr)

    def _reaching(self, candidates: list[Instr], user: Instr) -> Instr | None:
        for load in reversed(candidates[-_MOST_CANDIDATES:]):
            near = self.barriers_before[load] == self.barriers_before[user]
            if near and self.flow.dominates(self.home[load], self.home[user]):
                return load
        return None

    def reuse_dominating(self) -> bool:
        replacements: dict[Value, Value] = {}
        for loads in self.loads.values():
            kept: list[Instr] = []
            for load in loads:
                if earlier := self._reaching(kept, load):
                    replacements[load] = earlier
                else:
                    kept.append(load)
        self.function.replace(replacements)
        return bool(replacements)

    def reuse_incoming(self) -> bool:
        """A load whose address follows a phi becomes a phi, if at most one edge has to load it."""
        replacements: dict[Value, Value] = {}
        copies: list[tuple[Block, Block, list[Instr]]] = []
        candidates = {load for loads in self.loads.values() for load in loads}
        for block in self.flow.order:
            sources = self.flow.predecessors[block]
            for load in list(block.instrs) if block.phis and len(sources) <= _MOST_EDGES else ():
                if load.op in HOST_CALLS or load.op in MEETINGS:
                    break
                if load not in candidates or not (steps := self._address(load, block)):
                    continue
                found = {source: self._on_edge(load, steps, source) for source in sources}
                missing = [source for source in sources if found[source] is None]
                if len(missing) > 1 or any(self.flow.dominates(block, source) for source in missing):
                    continue
                if missing and block not in self.flow.loops and not self._ends_a_loop(block):
                    continue
                for source in missing:
                    copies.append((source, block, _copy_for_edge([*steps, load], source)))
                    found[source] = copies[-1][2][-1]
                phi = Instr("phi", load.type, filter(None, found.values()), None, load.location, sources)
                block.instrs.insert(0, phi)
                replacements[load] = phi
        edges: dict[tuple[Block, Block], Block] = {}
        for source, block, instrs in copies:
            if (source, block) not in edges:
                direct = len(source.successors) == 1
                edges[source, block] = source if direct else funnel(self.function, [source], block)
            edges[source, block].instrs[-1:-1] = instrs
        self.function.replace(replacements)
        return bool(replacements)

    def _ends_a_loop(self, block: Block) -> bool:
        loops = (self.flow.loop_of.get(source) for source in self.flow.predecessors[block])
        return any(loop and block not in loop.blocks for loop in loops)

    def _address(self, load: Instr, block: Block) -> list[Instr]:
        """What the block computes for the address, if that is arithmetic on its phis."""
        steps: list[Instr] = []

        def descend(instr: Instr) -> bool:
            if self.home.get(instr) is block:
                steps.append(instr)
            return self.home.get(instr) is block and instr.op in PURE and len(steps) <= _LONGEST_ADDRESS

        ordered = [i for i in operands_first(load.args[0], (), descend) if self.home.get(i) is block]
        plain = len(steps) <= _LONGEST_ADDRESS and all(i.op in PURE or i.op == "phi" for i in steps)
        return ordered if plain and any(instr.op == "phi" for instr in steps) else []

    def _on_edge(self, load: Instr, steps: list[Instr], source: Block) -> Instr | None:
        given: dict[Value, Value] = {}
        for instr in steps:
            if instr.op == "phi":
                given[instr] = self.numbers.of(instr.incoming(source))
            elif (twin := self.numbers.forms.get(self.numbers.form(instr, given))) is None:
                return None
            else:
                given[instr] = twin
        return self._reaching(self.loads.get(self.numbers.form(load, given), []), source.terminator)


def _copy_for_edge(steps: list[Instr], source: Block) -> list[Instr]:
    values: dict[Value, Value] = {instr: instr.incoming(source) for instr in steps if instr.op == "phi"}
    builder = Builder([])
    return [builder.copy(instr, values) for instr in steps if instr.op != "phi"]
