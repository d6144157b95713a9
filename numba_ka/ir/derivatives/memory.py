"""Which of a kernel's reads may see which of its writes."""

from __future__ import annotations

from collections import defaultdict
from functools import cache

from numba_ka.ir.analysis.cfg import Loop
from numba_ka.ir.derivatives.ownership import Ownership
from numba_ka.ir.derivatives.pointers import address_of, root_of
from numba_ka.ir.derivatives.regions import Regions
from numba_ka.ir.model import FLOATS, Buffer, Instr, Value, defined_by
from numba_ka.ir.ops import ACCESSES, FENCES, GROUP_OPS, MEETINGS, pointers_read, pointers_written
from numba_ka.specialization import Specialization


class Memory:
    """The runtime has made sure that no array that matters here overlaps one that is written."""

    def __init__(self, regions: Regions, specialization: Specialization, leaves_early: bool) -> None:
        self.regions, self.ownership = regions, Ownership(regions, specialization)
        function = regions.function
        self._has_barriers = function.uses(*GROUP_OPS)
        # Then one item's write can reach another's read along no path of a single item.
        self._is_unordered = leaves_early or function.uses(*FENCES)
        self.reads: dict[Value, list[Instr]] = defaultdict(list)
        self.writes: dict[Value, list[Instr]] = defaultdict(list)
        for instr in function.instructions():
            for table, pointers in ((self.reads, pointers_read), (self.writes, pointers_written)):
                for root in dict.fromkeys(map(root_of, pointers(instr))):
                    table[root].append(instr)
        # For each store that only adds to its element, the load and the sum.
        self.updates: dict[Instr, tuple[Instr, Instr]] = {}
        uses = function.use_counts()
        for store in (instr for instr in function.instructions() if instr.op == "store"):
            if (update := self._update_by(store)) and all(uses[instr] == 1 for instr in update):
                self.updates[store] = update
        self.differs_by_round = cache(self._differs_by_round)

    def _update_by(self, store: Instr) -> tuple[Instr, Instr] | None:
        total, block = defined_by(store.args[1], "fadd", "fsub"), self.regions.home[store]
        for operand in total.args[: 1 + (total.op == "fadd")] if total and total.type in FLOATS else ():
            load = defined_by(operand, "load")
            if total and load and self.regions.home[load] is block:
                between = block.instrs[block.instrs.index(load) : block.instrs.index(store)]
                writes = self.writes[root_of(store.args[0])]
                if not any(instr.op in MEETINGS or instr in writes for instr in between) and (
                    address_of(load.args[0]) == address_of(store.args[0])
                ):
                    return load, total
        return None

    def _differs_by_round(self, root: Value, loop: Loop) -> bool:
        """Whether no two rounds of a loop touch one element of an array."""
        accesses = [i for i in (*self.reads[root], *self.writes[root]) if self.regions.is_inside(i, loop)]
        if self.regions.meets(loop) or any(instr.op not in ACCESSES for instr in accesses):
            return False
        return self.ownership.differs_by_round(accesses, loop)

    def may_follow(self, earlier: Instr, later: Instr, root: Value) -> bool:
        """Whether the second access to an array may come after the first, at the same element."""
        regions = self.regions
        if not (isinstance(root, Buffer) and root.space == "private"):
            has_left = self._has_barriers and regions.home[earlier] not in regions.live
            if self._is_unordered or has_left:
                return True
        if regions.precedes(earlier, later):
            return True
        shared = (loop for loop in regions.around(earlier) if regions.is_inside(later, loop))
        return not all(self.differs_by_round(root, loop) for loop in shared)

    def writes_before(self, read: Instr) -> list[Instr]:
        roots = dict.fromkeys(map(root_of, pointers_read(read)))
        return [w for root in roots for w in self.writes[root] if self.may_follow(w, read, root)]

    def writes_after(self, read: Instr, root: Value) -> list[Instr]:
        return [write for write in self.writes[root] if self.may_follow(read, write, root)]
