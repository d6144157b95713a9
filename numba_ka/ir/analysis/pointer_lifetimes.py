"""Where pointers into fresh arrays are still needed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.model import Block, Function, Instr, Value, defined_by
from numba_ka.ir.ops import OPS


def base_of(pointer: Value) -> Value:
    while step := defined_by(pointer, "ptradd"):
        pointer = step.args[0]
    return pointer


class PointerLifetimes:
    """It follows *bases*: the pointers that no `ptradd` made. A base lives while what it led to does."""

    def __init__(self, function: Function) -> None:
        self.points_to = PointsTo(function)
        self.place = {i: (block, n) for block in function.blocks for n, i in enumerate(block.instrs)}
        self.bases = [i for i in self.place if i.type == "ptr" and i.op != "ptradd" and self.sites(i)]
        self.users: dict[Value, list[Instr]] = {base: [] for base in self.bases}
        self._predecessors = ControlFlow(function).predecessors
        self._entering: dict[Value, set[Block]] = defaultdict(set)
        self._last_use: dict[tuple[Value, Block], int] = {}  # past its end, if it is needed beyond the block
        for instr, (block, position) in self.place.items():
            for number, arg in enumerate(instr.args if instr.op != "ptradd" else ()):
                if arg.type == "ptr" and isinstance(base := base_of(arg), Instr) and base in self.users:
                    self.users[base].append(instr)
                    source = instr.blocks[number] if instr.op == "phi" else None
                    self._use(base, source or block, len(source.instrs) if source else position)

    def _use(self, base: Instr, block: Block, position: int) -> None:
        pending = [(block, position)]
        while pending:
            block, position = pending.pop()
            self._last_use[base, block] = max(position, self._last_use.get((base, block), 0))
            if block is not self.place[base][0] and block not in self._entering[base]:
                self._entering[base].add(block)
                pending += [(source, len(source.instrs)) for source in self._predecessors[block]]

    def sites(self, pointer: Value) -> set[Value]:
        """The `fresh` instructions whose arrays it may point into."""
        return {root for root in self.points_to.of(pointer) if defined_by(root, "fresh")}

    def is_live_after(self, base: Instr, instr: Instr) -> bool:
        """The phis of a block take effect together."""
        (home, start), (block, position) = self.place[base], self.place[instr]
        exists = home is not block or start <= position or base.op == "phi"
        return exists and self._last_use.get((base, block), -1) > position

    def derived(self, bases: Iterable[Instr]) -> set[Instr]:
        """These, and the bases that may take their values."""
        found, pending = set(), list(bases)
        while pending:
            if (base := pending.pop()) not in found:
                found.add(base)
                pending += [user for user in self.users[base] if OPS[user.op].forwards and user in self.users]
        return found
