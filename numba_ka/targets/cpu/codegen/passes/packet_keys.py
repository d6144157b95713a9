"""Finds the loops that neighbouring items may run with the same addresses, and the values that decide that.

Rays from one camera walk the same nodes of a tree, and sorted particles the same cells' lists.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.data_flow import derived_from
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.model import INTEGERS, Block, Function, Instr, Value, defined_by, operands_first
from numba_ka.ir.ops import OPS, PURE
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.lanes.pattern_analysis import Shapes

_KEY_TYPES = INTEGERS - {"i1"}
_CHOICES = ("phi", "select", "freeze", "sext", "zext")


class Key(NamedTuple):
    value: Instr
    leader: str = "any"  # a variant of the op `leader`
    links: tuple[Instr, ...] = ()  # what it may be in the next round


class PacketKeys:
    """For a function in normal loop form. Its answers list outermost loops, by their headers."""

    def __init__(self, function: Function, flow: ControlFlow, gang: Gang) -> None:
        self.function, self.flow, self.shapes = function, flow, Shapes(flow, gang)
        self.home = {instr: block for block in flow.order for instr in block.instrs}
        self._points_to = PointsTo(function)

    def of_trees(self) -> dict[Block, list[Key]]:
        """What each round must agree on. The first key puts the item that is furthest behind in the lead."""
        return self._outermost(lambda loop: self._of_stack(loop) or self._of_skip_links(loop))

    def of_lists(self) -> dict[Block, list[Key]]:
        """What items must agree on before a loop over a list that an index of theirs has picked."""
        picked = (
            load
            for load in self._loads(self.flow.order, "global")
            if (pattern := self.shapes.of(load.args[0])) is None or (pattern.flat and pattern.guess)
        )
        shared = derived_from(self.function, picked)
        return self._outermost(lambda loop: self._of_list(loop, shared))

    def gathers(self, blocks: Iterable[Block]) -> list[Instr]:
        return [load for load in self._loads(blocks, "global") if self.shapes.of(load.args[0]) is None]

    def _outermost(self, find: Callable[[Loop], list[Key]]) -> dict[Block, list[Key]]:
        found, covered = {}, set[Block]()
        for header, loop in self.flow.loops.items():
            if header not in covered and loop in self.shapes.divergence.loops and (keys := find(loop)):
                found[header] = keys
                covered |= loop.blocks
        return found

    def _loads(self, blocks: Iterable[Block], space: str) -> Iterator[Instr]:
        for block in sorted(blocks, key=self.flow.position.__getitem__):
            loads = (instr for instr in block.instrs if instr.op == "load")
            yield from (load for load in loads if self._points_to.spaces(load.args[0]) == {space})

    def _sources(self, value: Value, passes: Callable[[Instr], bool]) -> list[Instr]:
        """The varying values behind one, past the steps that `passes`."""

        def is_step(instr: Instr) -> bool:
            return not self.shapes.is_uniform(instr) and bool(instr.args) and passes(instr)

        steps = operands_first(value, (), is_step)
        return [step for step in steps if not (is_step(step) or self.shapes.is_uniform(step))]

    def _in_round(self, value: Value, loop: Loop) -> list[Instr]:
        """Its sources within a round: loads, the header's phis, and what comes from outside."""
        return self._sources(
            value,
            lambda i: (
                self.home[i] in loop.blocks
                and (i.op in PURE or (i.op == "phi" and i not in loop.header.phis))
            ),
        )

    def _nodes(self, loop: Loop, allowed: Iterable[Instr]) -> list[Instr]:
        """Those of some values that alone give the address of a gather."""
        integers = {value for value in allowed if value.type in _KEY_TYPES}
        addresses = (self._in_round(load.args[0], loop) for load in self.gathers(loop.blocks))
        return list({source: None for each in addresses if integers.issuperset(each) for source in each})

    def _of_stack(self, loop: Loop) -> list[Key]:
        """The item whose stack is deepest goes first, and the others wait where it will come back to."""
        phis, (latch,) = loop.header.phis, loop.latches
        pops = [
            load for load in self._loads(loop.blocks, "private") if self.flow.loop_of[self.home[load]] is loop
        ]
        nodes = self._nodes(loop, [*phis, *(pop for pop in pops if self._starts_round(pop, loop))])
        for node in nodes:
            for pop in self._in_round(node.incoming(latch), loop) if node in phis else [node]:
                tops = self._in_round(pop.args[0], loop) if pop in pops else []
                if len(tops) == 1 and tops[0] in phis and tops[0].type in _KEY_TYPES:
                    others = [Key(other) for other in self.home if other in nodes and other is not tops[0]]
                    return [Key(tops[0], "greatest"), *others]
        return []

    def _starts_round(self, load: Instr, loop: Loop) -> bool:
        """Whether an item that has come so far can still go back to the header, as if it had waited there."""
        block = self.home[load]
        before = block.instrs[: block.instrs.index(load)]
        while block is not loop.header:
            block, *others = self.flow.predecessors[block]
            if others or self.flow.loop_of[block] is not loop:
                return False
            before += block.instrs[:-1]
        return all(instr.op == "expect" or not OPS[instr.op].has_effect for instr in before)

    def _of_skip_links(self, loop: Loop) -> list[Key]:
        """A tree in depth-first order, where an item goes down or jumps past a subtree, without a stack."""
        for node in self._nodes(loop, loop.header.phis):
            links = _alternatives(node.incoming(loop.latches[0]), loop)
            follow = (self._in_round(link.args[0], loop) == [node] for link in links)
            if sorted(link.op for link in links) in (["add", "load"], ["load", "load"]) and all(follow):
                return [Key(node, "least", tuple(links))]
        return []

    def _of_list(self, loop: Loop, shared: set[Value]) -> list[Key]:
        def inputs(value: Value) -> list[Instr]:
            """Empty unless they settle it in every round."""
            found = self._sources(
                value, lambda i: i.op != "load" if self.home[i] in loop.blocks else i.op == "ptradd"
            )
            return found if all(map(is_key, found)) else []

        def is_key(value: Instr) -> bool:
            pattern = self.shapes.of(value)
            outside = self.home[value] not in loop.blocks
            return outside and value.type in _KEY_TYPES and (pattern is None or pattern.flat)

        tests = (source.terminator.args[0] for source, _ in loop.exits)
        bounds = [value for test in tests for value in inputs(test)]
        places = [value for load in self.gathers(loop.blocks) for value in inputs(load.args[0])]
        if not places or shared.isdisjoint(bounds):
            return []
        return [Key(value) for value in dict.fromkeys([*places, *bounds])]


def _alternatives(value: Value, loop: Loop) -> list[Instr]:
    """The instructions among which a round chooses a value."""
    found = [value]
    for each in found:  # grows
        if (choice := defined_by(each, *_CHOICES)) and choice not in loop.header.phis:
            found += [arg for arg in dict.fromkeys(choice.args[choice.op == "select" :]) if arg not in found]
    return [each for each in found if isinstance(each, Instr) and each.op not in _CHOICES]
