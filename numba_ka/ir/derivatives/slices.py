"""What some instructions depend on, through operands and branches, and the removal of all else."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from numba_ka.ir.analysis.cfg import common_ancestor, reverse_postorder
from numba_ka.ir.model import Block, Function, Instr, Value
from numba_ka.ir.passes.simplify import simplify


class Slice:
    """Of the code in `blocks`: a branch to any other block counts as never taken."""

    def __init__(self, blocks: Collection[Block], implied: Callable[[Instr], Iterable[Instr]]) -> None:
        self.instrs: set[Instr] = set()
        self._implied = implied
        self._home = {instr: block for block in blocks for instr in block.instrs}
        inside = set(blocks)
        onward = {block: [s for s in block.successors if s in inside] for block in blocks}
        self._forks = {block.terminator for block in blocks if len(onward[block]) > 1}
        self._after = _postdominators(onward)
        self._deciders: dict[Block, list[Instr]] = defaultdict(list)
        for block in blocks:
            for runner in onward[block] if block.terminator in self._forks else ():
                while runner is not self._after[block] and runner is not _END:
                    self._deciders[runner].append(block.terminator)
                    runner = self._after[runner]
        self._reached: set[Block] = set()

    def add(self, instrs: Iterable[Instr]) -> None:
        pending: list[Value] = list(instrs)
        while pending:
            instr = pending.pop()
            if not isinstance(instr, Instr) or instr in self.instrs or instr not in self._home:
                continue
            self.instrs.add(instr)
            pending += [*self._implied(instr), *self._control(instr)]
            if instr.op != "br" or instr in self._forks:
                pending += instr.args
            if instr.op == "phi":
                pending += [source.terminator for source in instr.blocks]

    def add_control(self, instrs: Iterable[Instr]) -> None:
        """Only what decides whether they run."""
        self.add([branch for instr in instrs for branch in self._control(instr)])

    def deciding(self, blocks: Iterable[Block]) -> set[Block]:
        """The blocks whose branches decide, directly or not, whether these run."""

        def onward(block: Block | None) -> list[Block]:
            sources = [block] if block else blocks
            return [self._home[branch] for source in sources for branch in self._deciders[source]]

        return set(filter(None, reverse_postorder(None, onward)))

    def _control(self, instr: Instr) -> list[Instr]:
        if (block := self._home[instr]) in self._reached:
            return []
        self._reached.add(block)
        return self._deciders[block]

    def keep_only(self, function: Function) -> None:
        """The slice must have all the blocks, and each `ret`."""
        for block in function.blocks:
            last = block.terminator
            if last in self._forks and last not in self.instrs:
                last.args, last.blocks = [], [self._after[block]]
            block.instrs = [*(instr for instr in block.instrs[:-1] if instr in self.instrs), last]
        simplify(function)

    def endless_branches(self) -> list[Instr]:
        """Those after which the ways never meet, so that no jump could replace them."""
        return [branch for branch in self._forks if self._after[self._home[branch]] is _END]


_END = Block()


def _postdominators(onward: dict[Block, list[Block]]) -> dict[Block, Block]:
    """By Cooper, Harvey and Kennedy's iteration, since the reversed graph need not be reducible."""
    targets = {block: list(successors) or [_END] for block, successors in onward.items()}
    sources: dict[Block, list[Block]] = defaultdict(list)
    for block, successors in targets.items():
        for successor in successors:
            sources[successor].append(block)
    ending = set(reverse_postorder(_END, sources.__getitem__))
    for block in (block for block in targets if block not in ending):  # in a loop with no way out
        targets[block].append(_END)
        sources[_END].append(block)
    order = reverse_postorder(_END, sources.__getitem__)
    position, after = {block: n for n, block in enumerate(order)}, {_END: _END}
    changed = True
    while changed:
        changed = False
        for block in order[1:]:
            first = common_ancestor((target for target in targets[block] if target in after), after, position)
            changed |= after.get(block) is not first
            after[block] = first
    return after
