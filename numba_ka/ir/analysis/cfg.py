"""Block order, dominators and loops."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from numba_ka.errors import CompileError
from numba_ka.ir.model import Block, Function, Instr, Value, defined_by

Node = TypeVar("Node")

_ASSUMED_ROUNDS = 8


def reverse_postorder(entry: Node, successors: Callable[[Node], Iterable[Node]]) -> list[Node]:
    order, seen = [], {entry}
    stack = [(entry, list(successors(entry)))]
    while stack:
        node, pending = stack[-1]
        if not pending:
            order.append(node)
            stack.pop()
        elif (successor := pending.pop()) not in seen:
            seen.add(successor)
            stack.append((successor, list(successors(successor))))
    return order[::-1]


def immediate_dominators(
    order: list[Node], predecessors: Callable[[Node], Iterable[Node]]
) -> dict[Node, Node]:
    """For a reducible graph in reverse postorder, where back edges change nothing."""
    position = {node: index for index, node in enumerate(order)}
    parent: dict[Node, Node] = {}
    for node in order[1:]:
        earlier = [source for source in predecessors(node) if position[source] < position[node]]
        parent[node] = earlier[0] if len(earlier) == 1 else common_ancestor(earlier, parent, position)
    return parent


def common_ancestor(nodes: Iterable[Node], parent: dict[Node, Node], position: dict[Node, int]) -> Node:
    """The nearest, in a tree where each node's position is after its parent's."""
    first, *others = nodes
    below: set[Node] = set()  # or else the arms of many `elif`s would each climb the whole chain
    for other in others:
        while first is not other and other not in below:
            if position[first] > position[other]:
                below.add(first)
                first = parent[first]
            else:
                below.add(other)
                other = parent[other]
    return first


@dataclass(eq=False, repr=False)
class Loop:
    header: Block
    latches: list[Block]
    blocks: set[Block]
    parent: Loop | None = None
    exits: list[tuple[Block, Block]] = field(default_factory=list)
    children: list[Loop] = field(default_factory=list)

    @property
    def test(self) -> Instr | None:
        """The integer comparison whose failure takes the header out of the loop."""
        branch = self.header.terminator
        leaves = branch.args and branch.blocks[1] not in self.blocks
        return defined_by(branch.args[0], "icmp") if leaves else None

    def increment(self, value: Value) -> Value | None:
        """What each round adds to one of the header's phis, if it only counts. The loop has one latch."""
        phi = defined_by(value, "phi")
        if phi is None or phi not in self.header.phis:
            return None
        following = defined_by(phi.incoming(self.latches[0]), "add")
        return following.args[1] if following and following.args[0] is phi else None


class ControlFlow:
    """A snapshot: build a new one after changing any edge."""

    def __init__(self, function: Function) -> None:
        self.order = reverse_postorder(function.blocks[0], lambda block: block.successors)
        self.position = {block: index for index, block in enumerate(self.order)}
        self.predecessors: dict[Block, list[Block]] = {block: [] for block in self.order}
        for block in self.order:
            for successor in block.successors:
                self.predecessors[successor].append(block)
        self.idom = immediate_dominators(self.order, self.predecessors.__getitem__)
        self.loops: dict[Block, Loop] = {}  # by header, outer ones first
        self.loop_of: dict[Block, Loop] = {}  # the innermost
        for block in self.order:
            latches = [b for b in self.predecessors[block] if self.position[b] >= self.position[block]]
            if latches:
                self._add_loop(block, latches)

    def _add_loop(self, header: Block, latches: list[Block]) -> None:
        if not all(self.dominates(header, latch) for latch in latches):
            raise CompileError(
                "This loop can be entered at more than one place. Write it with plain `for` or `while`.",
                location=header.terminator.location,
            )
        loop = Loop(header, latches, {header}, self.loop_of.get(header))
        pending = list(latches)
        while pending:
            if (block := pending.pop()) not in loop.blocks:
                loop.blocks.add(block)
                pending += self.predecessors[block]
        for block in sorted(loop.blocks, key=self.position.__getitem__):
            self.loop_of[block] = loop
            loop.exits += [(block, target) for target in block.successors if target not in loop.blocks]
        self.loops[header] = loop
        if loop.parent:
            loop.parent.children.append(loop)

    def dominates(self, upper: Block, lower: Block) -> bool:
        spans = self._subtrees
        return spans[lower].start in spans[upper]

    @cached_property
    def _subtrees(self) -> dict[Block, range]:
        """The dominator tree in preorder: for each block, its own number and those of all below it."""
        sizes = dict.fromkeys(self.order, 1)
        for block in reversed(self.order[1:]):
            sizes[self.idom[block]] += sizes[block]
        spans, free = {self.order[0]: range(len(sizes))}, {self.order[0]: 1}
        for block in self.order[1:]:
            first = free[self.idom[block]]
            spans[block], free[block] = range(first, first + sizes[block]), first + 1
            free[self.idom[block]] += sizes[block]
        return spans

    def meeting_places(self, blocks: Iterable[Block]) -> set[Block]:
        """The iterated dominance frontier: where a variable that these blocks set may need a phi."""
        found, pending = set[Block](), list(blocks)
        while pending:
            pending += (new := self._frontiers[pending.pop()] - found)
            found |= new
        return found

    @cached_property
    def _frontiers(self) -> dict[Block, set[Block]]:
        frontiers: dict[Block, set[Block]] = {block: set() for block in self.order}
        for join in self.order:
            for block in self.predecessors[join]:
                while block is not self.idom[join] and join not in frontiers[block]:
                    frontiers[block].add(join)
                    block = self.idom[block]
        return frontiers

    def assumed_runs(self, block: Block) -> int:
        """A guess at how often a block runs."""
        runs, loop = 1, self.loop_of.get(block)
        while loop is not None:
            runs, loop = runs * _ASSUMED_ROUNDS, loop.parent
        return runs

    def reaching(self, targets: Iterable[Block]) -> set[Block]:
        """The targets, and every block with a path to one."""
        found, pending = set(), list(targets)
        while pending:
            if (block := pending.pop()) not in found:
                found.add(block)
                pending += self.predecessors[block]
        return found
