"""Where items that part at a branch come together again, and which values are the same for all items.

Both need a function in the form that `loop_form.normalize` gives.
"""

from __future__ import annotations

from collections.abc import Callable, Container

from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.model import Block, Buffer, Function, Instr, Value
from numba_ka.ir.ops import OPS, Uniform, ops_where

Edge = tuple[Block, Block]

_SAME_IN_GROUP = ops_where(lambda op: op.uniformity is Uniform.IN_GROUP)


class Divergence:
    """Grows as branches are found to send items different ways."""

    def __init__(self, flow: ControlFlow) -> None:
        self.flow = flow
        self.branches: set[Block] = set()
        self.joins: set[Block] = set()  # items arrive by different edges, or in different iterations
        self.loops: set[Loop] = set()  # some items leave while others stay

    def add_branch(self, block: Block) -> None:
        if block in self.branches:
            return
        self.branches.add(block)
        paths: dict[Edge, object] = {(block, target): object() for target in block.successors}
        loop = self.flow.loop_of.get(block)
        while True:
            self._follow(paths, loop)
            if loop is None:
                return
            staying = paths.get((loop.latches[0], loop.header))
            leaving = [edge for edge in loop.exits if paths.get(edge, staying) is not staying]
            if not leaving:
                return
            self.loops.add(loop)
            self.joins.update(target for _, target in leaving)
            paths = dict.fromkeys(loop.exits, staying) | {edge: object() for edge in leaving}
            loop = loop.parent

    def _follow(self, paths: dict[Edge, object], loop: Loop | None) -> None:
        """Carry each path's mark forward through one iteration. Where two marks meet, a new path starts."""
        flow = self.flow
        start = min(flow.position[target] for _, target in paths)
        for block in flow.order[start:]:
            if loop is not None and (block not in loop.blocks or block is loop.header):
                continue
            marks = {paths[source, block] for source in flow.predecessors[block] if (source, block) in paths}
            if len(marks) > 1:
                self.joins.add(block)
            if marks:
                mark = marks.pop() if len(marks) == 1 else object()
                for target in block.successors:
                    paths.setdefault((block, target), mark)


def differs_by_item(instr: Instr) -> bool:
    """Whether a result can differ within a group even when the operands do not."""
    uniformity = OPS[instr.op].uniformity
    if uniformity is Uniform.AS_SLOT:
        return not instr.slot.uniform
    return uniformity in (Uniform.NOWHERE, Uniform.IN_SUBGROUP)


class Uniformity:
    """The values that are the same for all the running items of a group that compute them together."""

    def __init__(
        self,
        function: Function,
        flow: ControlFlow,
        is_source: Callable[[Instr], bool] = differs_by_item,
        known: Container[Value] = (),
    ) -> None:
        """Those `known` are the same whatever their operands are."""
        self.divergence, self._known = Divergence(flow), known
        self._varying: set[Value] = set(function.buffers("private"))
        changed = True
        while changed:
            before = len(self._varying), len(self.divergence.branches)
            for block in flow.order:
                self._visit(block, is_source)
            changed = before != (len(self._varying), len(self.divergence.branches))

    def _visit(self, block: Block, is_source: Callable[[Instr], bool]) -> None:
        for instr in block.instrs:
            if instr.type == "void" or instr in self._varying or instr in self._known:
                continue
            inherits = instr.op not in _SAME_IN_GROUP and not self._varying.isdisjoint(instr.args)
            if inherits or is_source(instr) or (instr.op == "phi" and block in self.divergence.joins):
                self._varying.add(instr)
        if len(block.successors) == 2 and block.terminator.args[0] in self._varying:
            self.divergence.add_branch(block)

    def is_uniform(self, value: Value) -> bool:
        return value not in self._varying and not (isinstance(value, Buffer) and value.space == "private")
