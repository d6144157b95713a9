"""Queues of waiting items: an array for each of their values, onto which vectors are compressed."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from numba_ka.ir.analysis.intervals import WHOLE, within
from numba_ka.ir.model import INTEGERS, Slot, byte_size
from numba_ka.targets.cpu.codegen.emit.compress import store_compressed
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.machine import CACHE_LINE
from numba_ka.targets.cpu.codegen.emit.text import Reg, constant


def column_element(slot: Slot) -> str:
    """Lanes are compressed by whole words."""
    narrow = slot.type in INTEGERS and within(slot.interval or WHOLE[slot.type], WHOLE["i32"])
    return "i32" if narrow else slot.type


class Queue:
    """A vector may be read or written wherever one of its lanes is among the first `capacity`."""

    def __init__(self, context: Context, slots: Iterable[Slot], capacity: int, lanes: int) -> None:
        self.code, self.machine, self.lanes = context.code, context.machine, lanes
        self.slots, self.count = list(slots), self.code.variable("i64")
        self._starts: dict[Slot, int] = {}
        size = 8 * lanes
        for slot in self.slots:
            self._starts[slot] = size
            size += (capacity + lanes) * byte_size(column_element(slot))
        self._area = context.reserve(size, CACHE_LINE)

    def _address(self, slot: Slot, position: Reg) -> Reg:
        code, column = self.code, self.code.offset(self._area, self._starts[slot])
        return code.offset(column, code.binary("mul", position, byte_size(column_element(slot))))

    def read(self, slot: Slot, position: Reg, lanes: int) -> Reg:
        return self.code.load(column_element(slot), lanes, self._address(slot, position))

    def write(self, slot: Slot, position: Reg, vector: Reg) -> None:
        self.code.store(vector, self._address(slot, position))

    def append(self, wanted: Reg, vector_for: Callable[[Slot], Reg]) -> None:
        """`wanted` has a bit for each lane that joins. It takes no branch."""
        code, count = self.code, self.code.get(self.count)
        for slot in self.slots:
            start = self._address(slot, count)
            store_compressed(code, self.machine, [vector_for(slot)], wanted, start)
        joined = code.intrinsic("ctpop", code.binary("and", wanted, 2**self.lanes - 1))
        code.set(self.count, code.binary("add", count, joined))

    def clear(self) -> None:
        self.code.set(self.count, constant("i64", 0))
