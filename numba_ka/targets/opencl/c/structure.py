"""Recovers loops and `if`s from a function's blocks. What does not fit them becomes a `goto`."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal, NamedTuple

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.model import Block, Function

_DEEPEST = 24  # compilers limit the nesting, which a long `elif` would exceed

Way = Literal["", "break", "continue", "goto", "return"]


class Edge(NamedTuple):
    """Sets the target's phis, and then goes there in this way, which is "" if it comes next."""

    source: Block
    target: Block
    way: Way


@dataclass
class If:
    source: Block  # whose branch it is
    negated: bool
    then: list[Statement]
    otherwise: list[Statement]


@dataclass
class Forever:
    header: Block
    rounds: int | None  # to unroll
    body: list[Statement]


# A block stands for its instructions, but for the phis and the last.
Statement = Block | Edge | If | Forever


class _Around(NamedTuple):
    """Where `continue` and `break` lead."""

    header: Block | None = None
    after: Block | None = None


def structure(function: Function) -> list[Statement]:
    nester = _Nester(function)
    return nester.sequence(0, len(nester.order), None, _Around(), 0)


class _Nester:
    def __init__(self, function: Function) -> None:
        self.flow = flow = ControlFlow(function)
        self.returns = {block for block in flow.order[1:] if [i.op for i in block.instrs] == ["ret"]}
        self.order: list[Block] = []
        self.ends: dict[Block, int] = {}  # of what each block dominates
        self.loop_ends: dict[Block, int] = {}
        self._lay_out()

    def _lay_out(self) -> None:
        """The dominator tree in preorder, but a loop's exits come after all its blocks."""
        flow = self.flow
        inside: dict[Block, list[Block]] = defaultdict(list)
        after: dict[Block, list[Block]] = defaultdict(list)
        for block in flow.order[1:]:
            parent, children = flow.idom[block], inside
            loop = flow.loop_of.get(parent)
            while loop is not None and block not in loop.blocks:
                parent, children, loop = loop.header, after, loop.parent
            if block not in self.returns:
                children[parent].append(block)
        pending: list[tuple[Block, dict[Block, int] | None]] = [(flow.order[0], None)]
        while pending:
            block, ends = pending.pop()
            if ends is not None:
                ends[block] = len(self.order)
                continue
            self.order.append(block)
            pending += [(block, self.ends), *((child, None) for child in reversed(after[block]))]
            pending += [(block, self.loop_ends), *((child, None) for child in reversed(inside[block]))]

    def sequence(
        self, start: int, end: int, follow: Block | None, around: _Around, depth: int
    ) -> list[Statement]:
        """The blocks in this range of `order`. To run off its end is to go to `follow`."""

        def at(position: int) -> Block | None:
            return self.order[position] if position < end else follow

        def edge(target: Block, following: Block | None) -> Edge:
            ways: dict[Block | None, Way] = {around.after: "break", around.header: "continue", following: ""}
            return Edge(block, target, "return" if target in self.returns else ways.get(target, "goto"))

        def is_arm(position: int, target: Block) -> bool:
            here = position < end and self.order[position] is target
            return here and sum(not self.flow.dominates(target, b) for b in predecessors[target]) == 1

        def arm(first: int, following: Block | None) -> list[Statement]:
            head = self.order[first]
            return [
                Edge(block, head, ""),
                *self.sequence(first, self.ends[head], following, around, depth + 1),
            ]

        statements: list[Statement] = []
        position, predecessors = start, self.flow.predecessors
        while position < end:
            block = self.order[position]
            if (loop := self.flow.loops.get(block)) and block is not around.header:
                last = self.loop_ends[block]
                body = self.sequence(position, last, block, _Around(block, at(last)), depth + 1)
                rounds = loop.latches[0].terminator.attr
                statements.append(Forever(block, rounds if isinstance(rounds, int) else None, body))
                position = last
                continue
            statements.append(block)
            position += 1
            if len(block.successors) < 2:
                statements += [edge(target, at(position)) for target in block.successors]
                statements += [Edge(block, block, "return")] * (not block.successors)
                continue
            near, far = block.successors
            if negated := at(position) is far or (near in self.returns and at(position) is not near):
                near, far = far, near
            if depth < _DEEPEST and is_arm(position, near):
                middle = self.ends[near]
                if is_arm(middle, far):
                    following = at(self.ends[far])
                    statements.append(If(block, negated, arm(position, following), arm(middle, following)))
                    position = self.ends[far]
                    continue
                if at(middle) is far:
                    statements.append(If(block, negated, arm(position, far), [edge(far, far)]))
                    position = middle
                    continue
            statements += [If(block, not negated, [edge(far, None)], []), edge(near, at(position))]
        return statements
