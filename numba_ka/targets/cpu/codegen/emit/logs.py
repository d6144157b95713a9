"""The kernel's side of a log of updates. `native.updates` decides how they reach their array."""

from __future__ import annotations

from typing import NamedTuple

from numba_ka.ir.model import Const, Instr, byte_size
from numba_ka.targets.cpu.codegen.emit.compress import can_compress, store_compressed
from numba_ka.targets.cpu.codegen.emit.machine import Machine
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, Variable, constant
from numba_ka.targets.cpu.native import update_records as records


class EntryKind(NamedTuple):
    """An entry is an offset in bytes, and values for the `width` elements from there on.

    Entries that all have one `fixed` value, as counts do, leave it out.
    """

    operation: str
    element: str
    width: int
    offset_type: str
    fixed: Const | None = None

    @classmethod
    def of(cls, atomic: Instr, width: int, small: bool, fixed: Const | None = None) -> EntryKind:
        return cls(atomic.variant, atomic.type, width, "i32" if small else "i64", fixed)

    @property
    def padded_width(self) -> int:
        return self.width + (self.width == 3)

    @property
    def offset_bytes(self) -> int:
        return byte_size(self.offset_type)

    @property
    def value_bytes(self) -> int:
        return 0 if self.fixed else self.padded_width * byte_size(self.element)

    @property
    def log_bytes(self) -> int:
        entries = records.LOG_ENTRIES * (self.offset_bytes + self.value_bytes)
        return records.LOG_HEADER + entries + records.LINE


class Log(NamedTuple):
    code: Code
    machine: Machine
    kind: EntryKind
    area: Reg
    filled: Variable
    applied: Variable  # so many of the first entries have been carried out

    def direct(self) -> Reg:
        """Where offsets may count from for plain updates, or null."""
        return self.code.load("ptr", 0, self.code.offset(self.area, records.Log.direct.offset))

    def append(self, offsets: Reg, values: list[Reg], mask: Reg | None = None) -> None:
        """`values` are the entries' values, one after another, in pieces of any length."""
        code, entries = self.code, offsets.lanes or 1
        assert entries <= records.LOG_ENTRIES
        self.drain_above(records.LOG_ENTRIES - entries, likely=False)
        count = code.get(self.filled)
        sizes = filter(None, (self.kind.offset_bytes, self.kind.value_bytes))
        if mask is not None and all(can_compress(self.machine, entries, size) for size in sizes):
            self._append_compressed(count, offsets, values, code.bits(mask))
            return
        code.store(offsets, self._offset_at(count))
        place = self._value_at(count)
        for piece in values:
            code.store(piece, place)
            place = code.offset(place, (piece.lanes or 1) * byte_size(piece.element))
        code.set(self.filled, code.binary("add", count, entries))
        if mask is not None:
            with code.when(code.negate(code.reduce("and", mask))):
                keep = self._keep_active if self.kind.width == 1 else self._call_keep_active
                keep(count, code.bits(mask))

    def drain_above(self, limit: int, likely: bool | None = None) -> None:
        code, count = self.code, self.code.get(self.filled)
        with code.when(code.compare("ugt", count, limit), likely):
            drain = code.load("ptr", 0, code.offset(self.area, records.Log.drain.offset))
            code.do(f"call void {drain.name}({self.area}, {code.get(self.applied)}, {count})")
            code.set(self.applied, constant("i64", 0))
            code.set(self.filled, constant("i64", 0))

    def entry(self, number: Reg) -> tuple[Reg, Reg]:
        """Where its offset and its values are."""
        return self._offset_at(number), self._value_at(number)

    def _append_compressed(self, count: Reg, offsets: Reg, values: list[Reg], wanted: Reg) -> None:
        """A loop over the active lanes would end unpredictably."""
        code, machine = self.code, self.machine
        store_compressed(code, machine, [offsets], wanted, self._offset_at(count))
        store_compressed(code, machine, values, wanted, self._value_at(count), self.kind.padded_width)
        code.set(self.filled, code.binary("add", count, code.intrinsic("ctpop", wanted)))

    def _call_keep_active(self, first: Reg, bits: Reg) -> None:
        """A kernel may have dozens of these loops, and LLVM is slow on each."""
        name = f"ka_keep_{self.kind.offset_type}_{self.kind.padded_width}_{self.kind.element}_{bits.element}"
        if name not in self.code.globals:
            code, formals = (
                Code(),
                [Reg(r.element, 0, f"%a{n}") for n, r in enumerate((self.area, first, bits))],
            )
            own = self._replace(code=code, area=formals[0], filled=code.variable("i64"))
            own._keep_active(*formals[1:])
            code.do(f"ret {code.get(own.filled)}")
            heading = f"internal i64 @{name}({', '.join(map(str, formals))}) noinline nounwind"
            self.code.globals |= {**code.globals, name: code.function(heading)}
        self.code.set(self.filled, self.code.call(name, "i64", 0, self.area, first, bits))

    def _keep_active(self, first: Reg, bits: Reg) -> None:
        code, kind = self.code, self.kind
        code.set(self.filled, first)
        with code.each_bit(bits) as lane:
            source, target = code.binary("add", first, lane), code.get(self.filled)
            code.store(code.load(kind.offset_type, 0, self._offset_at(source)), self._offset_at(target))
            if not kind.fixed:
                values = code.load(kind.element, kind.padded_width, self._value_at(source))
                code.store(values, self._value_at(target))
            code.set(self.filled, code.binary("add", target, 1))

    def _offset_at(self, number: Reg) -> Reg:
        start = self.code.offset(self.area, records.LOG_HEADER)
        return self.code.offset(start, self.code.binary("mul", number, self.kind.offset_bytes))

    def _value_at(self, number: Reg) -> Reg:
        start = self.code.offset(self.area, records.LOG_HEADER + records.LOG_ENTRIES * self.kind.offset_bytes)
        return self.code.offset(start, self.code.binary("mul", number, self.kind.value_bytes))


def is_set(code: Code, direct: Reg) -> Reg:
    return code.compare("ne", direct, constant("ptr", None))
