"""How a value waits in scratch memory: an integer in few bytes, and with what is known of its range."""

from __future__ import annotations

from typing import NamedTuple

from numba_ka.ir.analysis.intervals import WHOLE, Interval, within
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import BITS, Value, byte_size


class Kept(NamedTuple):
    type: str
    stored: str
    interval: Interval | None

    @classmethod
    def of(cls, type: str, interval: Interval | None, narrowest: int = 8) -> Kept:
        def holds(narrow: str) -> bool:
            unsigned = 0, 2 ** BITS[narrow] - 1
            return bool(interval and (within(interval, WHOLE[narrow]) or within(interval, unsigned)))

        narrower = (each for each in ("i8", "i16", "i32") if narrowest <= BITS[each] < BITS[type])
        return cls(type, next(filter(holds, narrower), type), interval)

    def store(self, builder: Builder, address: Value, value: Value) -> Value:
        narrow = builder.resize(value, self.stored)
        return builder.emit("store", "void", address, narrow, attr=byte_size(self.stored))

    def load(self, builder: Builder, address: Value) -> Value:
        low, high = self.interval or (0, 0)
        narrow = builder.emit("load", self.stored, address, attr=byte_size(self.stored))
        value = builder.resize(narrow, self.type, "sext" if low < 0 else "zext")
        bits = max(high, -low - 1).bit_length()
        return builder.vouch(value, (low, high)) if 0 < bits < BITS[self.type] - 1 else value
