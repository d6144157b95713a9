"""Queues of waiting items: an array for each of their values, onto which vectors are compressed."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from numba_ka.ir.analysis.intervals import WHOLE, within
from numba_ka.ir.llvm.writer import byte_string
from numba_ka.ir.model import BITS, INTEGERS, Slot, byte_size
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.machine import CACHE_LINE
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, constant, spell

_WORDS = 8  # in a register of AVX2


def column_element(slot: Slot) -> str:
    """Lanes are compressed by whole words."""
    narrow = slot.type in INTEGERS and within(slot.interval or WHOLE[slot.type], WHOLE["i32"])
    return "i32" if narrow else slot.type


class Queue:
    """A vector may be read or written wherever one of its lanes is among the first `capacity`."""

    def __init__(self, context: Context, slots: Iterable[Slot], capacity: int, lanes: int) -> None:
        self.context, self.code, self.machine, self.lanes = context, context.code, context.machine, lanes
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

        def end_of(lanes: int) -> Reg:
            return code.binary(
                "add", count, code.intrinsic("ctpop", code.binary("and", wanted, 2**lanes - 1))
            )

        for slot in self.slots:
            vector = vector_for(slot)
            step = min(self.lanes, self.machine.register_bits // BITS[vector.element])
            for first in range(0, self.lanes, step):
                bits = code.binary("and", code.binary("lshr", wanted, first), 2**step - 1)
                piece = compress(self.context, code.shuffle(vector, range(first, first + step)), bits)
                self.write(slot, end_of(first), piece)
        code.set(self.count, end_of(self.lanes))

    def clear(self) -> None:
        self.code.set(self.count, constant("i64", 0))


def compress(context: Context, vector: Reg, bits: Reg) -> Reg:
    """The lanes of one register that have a bit, moved to its start."""
    code, lanes = context.code, vector.lanes
    if vector.element == "ptr":
        vector = code.cast("ptrtoint", vector, "i64")
    if context.machine.avx512:
        mask = code.let("i1", lanes, f"bitcast {code.resize(bits, f'i{lanes}')} to {spell('i1', lanes)}")
        # With other lanes from the source, since the zeroing form has a false dependence on AMD's.
        return code.call(f"llvm.x86.avx512.mask.compress.{vector.suffix}", *vector[:2], vector, vector, mask)
    row = code.offset(_orders(code, lanes), code.binary("mul", bits, _WORDS))
    order = code.resize(code.load("i8", _WORDS, row), "i32", "zext")
    words = code.let("i32", _WORDS, f"bitcast {vector} to {spell('i32', _WORDS)}")
    return code.call("llvm.x86.avx2.permd", "i32", _WORDS, words, order)


def _orders(code: Code, lanes: int) -> Reg:
    """For each mask, the numbers of its lanes' words."""
    name, width = f"compress{lanes}", _WORDS // lanes
    rows = (bytes(word for word in range(_WORDS) if mask >> word // width & 1) for mask in range(2**lanes))
    if name not in code.globals:
        table = byte_string(b"".join(row.ljust(_WORDS, b"\0") for row in rows))
        code.globals[name] = f"@{name} = private constant {table}, align 64"
    return Reg("ptr", 0, "@" + name)
