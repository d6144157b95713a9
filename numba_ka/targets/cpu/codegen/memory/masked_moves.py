"""Vector loads and stores under a mask, each in the way that this machine does best."""

from __future__ import annotations

from typing import NamedTuple

from numba_ka.ir.model import BITS, byte_size
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, constant, zero
from numba_ka.targets.cpu.codegen.memory.strides import Progression


class Addresses(NamedTuple):
    """One address a lane: `start + distances`, or `distances` itself if it holds pointers."""

    start: Reg | None
    distances: Reg
    progression: Progression | None = None  # the same addresses, if they move evenly

    def moved(self, code: Code, distance: int) -> Addresses:
        if self.start is None:
            return Addresses(None, code.offset(self.distances, distance))
        return Addresses(code.offset(self.start, distance), self.distances)


class MaskedMoves:
    def __init__(self, context: Context) -> None:
        self.code, self.machine = context.code, context.machine

    def pointers(self, addresses: Addresses) -> Reg:
        start, distances, _ = addresses
        return self.code.offset(start, self.code.resize(distances, "i64")) if start else distances

    def _masked(self, name: str, data: Reg, pointer: Reg, alignment: int, mask: Reg | None) -> Reg:
        """`data` is what a store writes, or what a load gives for inactive lanes."""
        mask = mask or constant("i1", 1, data.lanes)
        place = f"{pointer.type} align {alignment} {pointer.name}"
        callee = f"llvm.masked.{name}.{data.suffix}.{pointer.suffix}"
        if name in ("load", "gather"):
            self.code.globals[callee] = (
                f"declare {data.type} @{callee}({pointer.type}, {mask.type}, {data.type})"
            )
            return self.code.call(callee, *data[:2], place, mask, data)
        self.code.globals[callee] = f"declare void @{callee}({data.type}, {pointer.type}, {mask.type})"
        return self.code.call(callee, "void", 0, data, place, mask)

    def _worth_testing(self, mask: Reg, element: str, store: bool) -> bool:
        return mask.name.startswith("%") and not self.machine.masks_cheaply(BITS[element], store)

    def read(self, element: str, lanes: int, address: Reg, mask: Reg | None, alignment: int) -> Reg:
        def plain() -> Reg:
            return self.code.load(element, lanes, address, alignment)

        def masked() -> Reg:
            return self._masked("load", zero(element, lanes), address, alignment, mask)

        if mask is not None and not self._worth_testing(mask, element, store=False):
            return masked()
        return self.code.either(self.code.all(mask), plain, masked)

    def write(self, vector: Reg, address: Reg, mask: Reg | None, alignment: int, spare: bool) -> None:
        """With `spare`, inactive lanes are rewritten: a later load can then take its data from this store."""
        code = self.code
        if mask is not None and spare:
            vector, mask = code.select(mask, vector, code.load(*vector[:2], address, alignment)), None

        def masked() -> None:
            self._masked("store", vector, address, alignment, mask)

        if mask is not None and not self._worth_testing(mask, vector.element, store=True):
            masked()
        else:
            code.either(code.all(mask), lambda: code.store(vector, address, alignment), masked)

    def gather(
        self, element: str, addresses: Addresses, mask: Reg | None, alignment: int, usual: bool
    ) -> Reg:
        """`usual` says that this is no fallback, so it is worth longer code."""
        code, distances = self.code, addresses.distances

        def by_instruction() -> Reg:
            return self._masked(
                "gather", zero(element, distances.lanes), self.pointers(addresses), alignment, mask
            )

        def by_scalars() -> Reg:
            vector = zero(element, distances.lanes)
            for lane, address in enumerate(self.each_address(addresses)):
                value = code.load(element, 0, address, alignment)
                vector = code.let(*vector[:2], f"insertelement {vector}, {value}, i32 {lane}")
            return vector

        if not usual or self.machine.gathers_quickly(BITS[element]):
            return by_instruction()
        return code.either(code.all(mask), by_scalars, by_instruction)

    def each_address(self, addresses: Addresses) -> list[Reg]:
        start, distances, progression = addresses
        if progression:
            width = distances.lanes // len(progression.rows)
            return [each for row in progression.rows for each in progression.along(self.code, row, width)]
        return [self.code.offset(start, each) if start else each for each in self._each(distances)]

    def _each(self, vector: Reg) -> list[Reg]:
        code = self.code
        if not vector.name.startswith("%"):
            return [code.lane(vector, lane) for lane in range(vector.lanes)]
        array, size = code.spill(vector), byte_size(vector.element)
        return [code.reload(vector.element, code.offset(array, lane * size)) for lane in range(vector.lanes)]

    def scatter(self, vector: Reg, addresses: Addresses, mask: Reg | None, alignment: int) -> None:
        self._masked("scatter", vector, self.pointers(addresses), alignment, mask)
