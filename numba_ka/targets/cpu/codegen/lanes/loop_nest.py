"""A function's control flow as one acyclic graph for each loop."""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow, Loop, immediate_dominators, reverse_postorder
from numba_ka.ir.model import INTEGERS, Block, i64

Node = Block | Loop


def has_free_rounds(loop: Loop) -> bool:
    """Whether LLVM may vectorise it along its rounds. A float sum would change with its order."""
    counted = len(loop.exits) == 1 and any(loop.increment(phi) == i64(1) for phi in loop.header.phis)
    return counted and not loop.children and all(phi.type in INTEGERS for phi in loop.header.phis)


class Level:
    """The acyclic graph of one loop's body, or of the function, with each inner loop as one node."""

    def __init__(self, flow: ControlFlow, loop: Loop | None) -> None:
        self.flow, self.loop = flow, loop
        self.entry: Node = loop.header if loop else flow.order[0]
        order: list[Node] = reverse_postorder(
            self.entry, lambda node: [n for n in self.successors(node) if n is not None]
        )
        self.predecessors: dict[Node, list[Node]] = {node: [] for node in order}
        for node in order:
            for successor in self.successors(node):
                if successor is not None:
                    self.predecessors[successor].append(node)
        self.children: dict[Node, list[Node]] = {node: [] for node in order}
        for node, parent in immediate_dominators(order, self.predecessors.__getitem__).items():
            self.children[parent].append(node)

    def successors(self, node: Node) -> list[Node | None]:
        """None for an edge that leaves this level or starts its next iteration."""
        targets = node.successors if isinstance(node, Block) else [target for _, target in node.exits]
        if self.loop is None:
            return [self.flow.loops.get(target, target) for target in targets]
        inside = self.loop.blocks - {self.loop.header}
        return [self.flow.loops.get(target, target) if target in inside else None for target in targets]

    def between(self, parent: Node, child: Node) -> set[Node]:
        found, pending = {parent}, list(self.predecessors[child])
        while pending:
            if (node := pending.pop()) not in found:
                found.add(node)
                pending += self.predecessors[node]
        return found
