"""Vector loads and stores under a mask, each in the way that this machine does best."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import NamedTuple

from numba_ka.ir.analysis.interleave_groups import LONGEST_GROUP
from numba_ka.ir.model import BITS, byte_size
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, constant, zero
from numba_ka.targets.cpu.codegen.memory.strides import Progression

_PAGE = 4096
FEW_LANES = 8
_GATHERS = {"i32": "dpi", "i64": "dpq", "float": "dps", "double": "dpd"}
_AVX2_GATHERS = {"i32": "d", "i64": "q", "float": "ps", "double": "pd"}


class Addresses(NamedTuple):
    """One address a lane: `start + distances`, or `distances` itself if it holds pointers."""

    start: Reg | None
    distances: Reg
    progression: Progression | None = None  # the same addresses, if they move evenly
    readable: int = 0  # any read of up to this many bytes that one lane may make, all may make at `start`
    spare: bool = False  # the bytes before `start` are the thread's own, and unused
    step: int = 0  # if not 0, the distances are this times the lanes' numbers


class Rows(NamedTuple):
    """One scalar address a lane. Of many, each is fetched when it is used, since registers are few."""

    code: Code
    lanes: int
    start: Callable[[int], Reg]
    offset: int = 0

    def address(self, lane: int) -> Reg:
        return self.code.offset(self.start(lane), self.offset)

    def moved(self, distance: int) -> Rows:
        return self._replace(offset=self.offset + distance)


def _stretches(flags: list[bool]) -> list[range]:
    runs = (list(run) for wanted, run in groupby(range(len(flags)), flags.__getitem__) if wanted)
    return [range(run[0], run[-1] + 1) for run in runs]


class MaskedMoves:
    def __init__(self, context: Context) -> None:
        self.code, self.machine = context.code, context.machine

    def pointers(self, addresses: Addresses) -> Reg:
        start, distances = addresses[:2]
        return self.code.offset(start, self.code.resize(distances, "i64")) if start else distances

    def masked(self, name: str, data: Reg, pointer: Reg, alignment: int, mask: Reg | None) -> Reg:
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
        may_pass = mask.name.startswith("%") or (self.machine.x86 and not store)  # there, its page is tested
        return may_pass and not self.machine.masks_cheaply(BITS[element], store)

    def read(self, element: str, lanes: int, address: Reg, mask: Reg | None, alignment: int) -> Reg:
        def plain() -> Reg:
            return self.code.load(element, lanes, address, alignment)

        def masked() -> Reg:
            return self.masked("load", zero(element, lanes), address, alignment, mask)

        if mask is not None and not self._worth_testing(mask, element, store=False):
            return masked()
        size = lanes * byte_size(element)

        def rare() -> Reg:
            if mask is None or not (self.machine.x86 and FEW_LANES <= lanes <= 64):
                return masked()
            return self.code.either(self._wants_both_pages(address, size, mask), plain, masked)

        return self.code.either(self._may_read_all(address, size, mask), plain, rare)

    def _wants_both_pages(self, address: Reg, size: int, mask: Reg) -> Reg | None:
        """For a vector that may reach into a second page."""
        code, start, bits = self.code, self.code.cast("ptrtoint", address, "i64"), self.code.bits(mask)
        first = code.intrinsic("cttz", bits, "i1 false")
        last = code.binary("xor", code.intrinsic("ctlz", bits, "i1 false"), 63)
        low, high = (
            code.offset(start, code.binary("mul", lane, size // mask.lanes)) for lane in (first, last)
        )
        differ = code.binary("xor", low, high)
        return code.both(code.any(mask), code.compare("uge", differ, _PAGE))

    def _may_read_all(self, address: Reg, size: int, mask: Reg | None) -> Reg | None:
        """x86 protects whole pages, so what shares one with a wanted byte is safe to read."""
        code = self.code
        if mask is None or not self.machine.x86:
            return code.all(mask)
        return code.both(self.is_in_one_page(address, size), code.any(mask))

    def is_in_one_page(self, address: Reg, size: int) -> Reg:
        place = self.code.binary("and", self.code.cast("ptrtoint", address, "i64"), _PAGE - 1)
        return self.code.compare("sle", place, _PAGE - size)

    def write(self, vector: Reg, address: Reg, mask: Reg | None, alignment: int, spare: bool) -> None:
        """With `spare`, inactive lanes are rewritten: a later load can then take its data from this store."""
        code = self.code
        stretches = _stretches(flags) if mask and (flags := mask.flags) else None
        # The next short row would overlap a rewritten vector, and wait long for it.
        if stretches is not None and (len(stretches) == 1 if spare else self.machine.masks_stores_slowly):
            self._write_stretches(vector, address, stretches, alignment)
            return
        if mask is not None and spare:
            vector, mask = code.select(mask, vector, code.load(*vector[:2], address, alignment)), None

        def masked() -> None:
            self.masked("store", vector, address, alignment, mask)

        def partly() -> None:
            if mask is None or BITS[vector.element] >= 32 or not FEW_LANES <= vector.lanes <= 64:
                masked()
            else:
                code.either(self._is_regular(mask), masked, partial(self._write_each, vector, address, mask))

        if mask is not None and not self._worth_testing(mask, vector.element, store=True):
            masked()
        else:
            code.either(code.all(mask), lambda: code.store(vector, address, alignment), partly)

    def _write_stretches(self, vector: Reg, address: Reg, stretches: list[range], alignment: int) -> None:
        code, size = self.code, byte_size(vector.element)
        for lanes in stretches:
            code.store(
                code.shuffle(vector, lanes), code.offset(address, lanes[0] * size), min(alignment, size)
            )

    def _is_regular(self, mask: Reg) -> Reg:
        """One run of lanes, or nearly all. LLVM's branch for each lane is then easy to predict."""
        code, bits = self.code, self.code.bits(mask)
        past_run = code.binary("add", code.binary("or", bits, code.binary("sub", bits, 1)), 1)
        is_run = code.compare("eq", code.binary("and", past_run, bits), 0)
        return code.binary("or", is_run, code.compare("sge", code.intrinsic("ctpop", bits), mask.lanes - 2))

    def _write_each(self, vector: Reg, address: Reg, mask: Reg) -> None:
        code, array = self.code, self.code.spill(vector)
        with code.each_bit(code.bits(mask)) as lane:
            place = code.binary("mul", lane, byte_size(vector.element))
            code.store(code.reload(vector.element, code.offset(array, place)), code.offset(address, place))

    def gather(
        self, element: str, addresses: Addresses, mask: Reg | None, alignment: int, usual: bool
    ) -> Reg:
        """`usual` says that this is no fallback, so it is worth longer code."""
        bits, lanes = BITS[element], addresses.distances.lanes
        if self.machine.gathers_quickly(bits) or (not usual and self.machine.gathers(bits)):
            if addresses.start and element != "ptr" and lanes >= self.machine.lanes:
                return self._gather_by_distances(element, addresses.start, addresses.distances, mask)
            return self.masked("gather", zero(element, lanes), self.pointers(addresses), alignment, mask)

        def load(mask: Reg | None) -> Reg:
            harmless = self.without_mask(addresses, mask, byte_size(element), store=False)
            return self.by_scalars(element, self.each_address(harmless), alignment)

        code, start, size = self.code, addresses.start, lanes * addresses.step
        if not (mask and start and self.machine.x86 and lanes <= 64 and lanes * bits // 8 <= size <= _PAGE):
            return load(mask)
        one_page = self._may_read_all(start, size, mask)
        safe = code.either(
            one_page, lambda: constant("i1", 1), lambda: self._wants_both_pages(start, size, mask)
        )
        return code.either(safe, lambda: load(None), lambda: load(mask))

    def _gather_by_distances(self, element: str, start: Reg, distances: Reg, mask: Reg | None) -> Reg:
        """LLVM's own gather takes twice the instructions, or on some processors a branch for each lane."""
        code, count, pieces = self.code, self.machine.register_bits // BITS[element], []
        for first in range(0, distances.lanes, count):
            lanes = range(first, first + count)
            wanted = code.shuffle(mask, lanes) if mask else constant("i1", 1, count)
            if self.machine.avx512:
                name, scale = f"avx512.mask.gather.{_GATHERS[element]}.512", constant("i32", 1)
            else:
                name, scale = f"avx2.gather.d.{_AVX2_GATHERS[element]}.256", constant("i8", 1)
                wanted = code.cast("bitcast", code.cast("sext", wanted, f"i{BITS[element]}"), element)
            operands = zero(element, count), start, code.shuffle(distances, lanes), wanted, scale
            pieces.append(code.call(f"llvm.x86.{name}", element, count, *operands))
        return code.join(pieces)

    def by_scalars(self, element: str, rows: Rows, alignment: int) -> Reg:
        vector = zero(element, rows.lanes)
        for lane in range(rows.lanes):
            value = self.code.load(element, 0, rows.address(lane), alignment)
            vector = self.code.let(*vector[:2], f"insertelement {vector}, {value}, i32 {lane}")
        return vector

    def without_mask(self, addresses: Addresses, mask: Reg | None, extent: int, store: bool) -> Addresses:
        """The same, but idle lanes get `extent` bytes where they do no harm. That takes no branch."""
        code = self.code
        if mask is None:
            return addresses
        if not store and extent <= addresses.readable:
            return Addresses(addresses.start, code.select(mask, addresses.distances, 0))
        if store and addresses.spare:
            return Addresses(addresses.start, code.select(mask, addresses.distances, -extent))
        spare = code.allocate(f"[{extent} x i8]") if store else self.zeros()
        return Addresses(None, code.select(mask, self.pointers(addresses), spare))

    def zeros(self) -> Reg:
        self.code.globals["zeros"] = (
            f"@zeros = private constant [{LONGEST_GROUP} x i8] zeroinitializer, align 64"
        )
        return Reg("ptr", 0, "@zeros")

    def each_address(self, addresses: Addresses) -> Rows:
        code, (start, distances, progression, *_) = self.code, addresses
        if progression:
            width = distances.lanes // len(progression.rows)
            listed = [each for row in progression.rows for each in progression.along(code, row, width)]
            return Rows(code, distances.lanes, listed.__getitem__)
        extracts = self.machine.extracts_quickly and distances.lanes > 1
        array = code.spill(distances) if distances.name.startswith("%") and not extracts else None
        size = byte_size(distances.element)

        def address(lane: int) -> Reg:
            if array:
                each = code.reload(distances.element, code.offset(array, lane * size))
            elif extracts and distances.element == "i32" and distances.name.startswith("%"):
                each = code.half_of_pair(distances, lane)
            else:
                each = code.lane(distances, lane)
            return code.offset(start, each) if start else each

        if distances.lanes <= FEW_LANES:
            return Rows(code, distances.lanes, list(map(address, range(distances.lanes))).__getitem__)
        return Rows(code, distances.lanes, address)

    def scatter(self, vector: Reg, addresses: Addresses, mask: Reg | None, alignment: int) -> None:
        if self.machine.scatters(BITS[vector.element]):
            self.masked("scatter", vector, self.pointers(addresses), alignment, mask)
            return
        harmless = self.without_mask(addresses, mask, byte_size(vector.element), store=True)
        rows = self.each_address(harmless)
        for lane in range(rows.lanes):
            self.code.store(self.code.lane(vector, lane), rows.address(lane), alignment)
