"""Gathers and scatters that move a short run of elements for each address, and transpose them."""

from __future__ import annotations

from numba_ka.ir.model import BITS, Instr, byte_size
from numba_ka.targets.cpu.codegen.emit.text import Reg, constants
from numba_ka.targets.cpu.codegen.memory.accesses import Memory, is_scattered
from numba_ka.targets.cpu.codegen.memory.interleave_groups import InterleaveGroup, accessed_element
from numba_ka.targets.cpu.codegen.memory.strides import progression
from numba_ka.targets.cpu.codegen.memory.transposes import column_height, from_pieces, to_pieces


class InterleavedAccesses:
    """`load` and `store` say whether they dealt with the access."""

    def __init__(self, memory: Memory, interleave_groups: dict[Instr, InterleaveGroup]) -> None:
        self.memory, self.values, self.code, self.lanes = memory, memory.values, memory.code, memory.lanes
        self.machine, self.remarks = memory.context.machine, memory.context.remarks
        self.interleave_groups = interleave_groups

    def load(self, instr: Instr, mask: Reg | None) -> bool:
        if height := self._height(instr, mask):
            vectors = []
            for addresses in self._columns(instr, height):
                pieces = [
                    self.code.load(instr.type, height, address, instr.alignment) for address in addresses
                ]
                vectors += from_pieces(self.code, pieces, self.machine.register_bits)
            self.values.bind_vector(instr, self.code.join(vectors))
            return True
        if (members := self._members(instr)) is None:
            return False
        if instr is self._in_program_order(members)[0]:
            self._load_members(members, instr, mask)
        return True

    def store(self, instr: Instr, mask: Reg | None) -> bool:
        if height := self._height(instr, mask):
            vector, width = self.values.vector(instr.args[1]), self.values.shapes.gang.shape[-1]
            rows = (self.code.shuffle(vector, range(at, at + width)) for at in range(0, self.lanes, width))
            for addresses in self._columns(instr, height):
                pieces = to_pieces(self.code, [next(rows) for _ in range(height)], self.machine.register_bits)
                for piece, address in zip(pieces, addresses, strict=True):
                    self.code.store(piece, address, instr.alignment)
            return True
        if (members := self._members(instr)) is None:
            return False
        if instr is self._in_program_order(members)[-1]:
            self._store_members(members, mask)
        return True

    def _height(self, instr: Instr, mask: Reg | None) -> int:
        shapes = self.values.shapes
        if (
            mask is not None
            or instr in self.interleave_groups
            or not is_scattered(shapes, self.machine, instr)
        ):
            return 0
        height = column_height(shapes, instr)
        if height:
            self.remarks.add(instr, f"transposed {instr.op}: {height} rows of items share each access")
        return height

    def _columns(self, instr: Instr, height: int) -> list[list[Reg]]:
        """For each band of rows, the addresses of its first row."""
        width = self.values.shapes.gang.shape[-1]
        addresses = progression(self.values, instr.args[0])
        return [addresses.along(self.code, row, width) for row in addresses.rows[::height]]

    def _members(self, instr: Instr) -> InterleaveGroup | None:
        members = self.interleave_groups.get(instr)
        if members is None or self.lanes < _length(members):
            return None
        bits = BITS[accessed_element(instr)]
        if len(members) < _length(members) and not self.machine.masks_cheaply(bits, instr.op == "store"):
            return None
        self.remarks.add(instr, f"transposed {instr.op}: one access an item for {len(members)} elements")
        return members

    def _in_program_order(self, members: InterleaveGroup) -> list[Instr]:
        return sorted(members, key=self.values.home[members[0]].instrs.index)

    def _load_members(self, members: InterleaveGroup, first: Instr, mask: Reg | None) -> None:
        """Only the address of the load that stands first is known yet."""
        code, moves, element, length = self.code, self.memory.moves, first.type, _length(members)
        addresses = self.memory.addresses(first.args[0])
        shifts = [(k - members.index(first)) * byte_size(element) for k in range(len(members))]
        alignment = min(instr.alignment for instr in members)

        def together() -> Reg:
            pieces = [
                moves.read(element, length, code.offset(address, shifts[0]), _wanted(members), alignment)
                for address in moves.each_address(addresses)
            ]
            return code.join(from_pieces(code, pieces, self.machine.register_bits))

        def apart() -> Reg:
            vectors = [
                moves.gather(element, addresses.moved(code, shift), mask, alignment, usual=False)
                for shift in shifts
            ]
            return code.join(_padded(vectors, length))

        joined = code.either(code.all(mask), together, apart)
        for k, instr in enumerate(members):
            self.values.bind_vector(instr, code.shuffle(joined, range(k * self.lanes, (k + 1) * self.lanes)))

    def _store_members(self, members: InterleaveGroup, mask: Reg | None) -> None:
        code, moves = self.code, self.memory.moves
        vectors = [self.values.vector(instr.args[1]) for instr in members]
        addresses, alignment = (
            self.memory.addresses(members[0].args[0]),
            min(instr.alignment for instr in members),
        )

        def together() -> None:
            pieces = to_pieces(code, _padded(vectors, _length(members)), self.machine.register_bits)
            for piece, address in zip(pieces, moves.each_address(addresses), strict=True):
                moves.write(piece, address, _wanted(members), alignment, spare=False)

        def apart() -> None:
            for k, vector in enumerate(vectors):
                moves.scatter(vector, addresses.moved(code, k * byte_size(vector.element)), mask, alignment)

        code.either(code.all(mask), together, apart)


def _length(members: InterleaveGroup) -> int:
    return 1 << (len(members) - 1).bit_length()


def _padded(vectors: list[Reg], length: int) -> list[Reg]:
    return vectors + vectors[: length - len(vectors)]


def _wanted(members: InterleaveGroup) -> Reg | None:
    if len(members) == _length(members):
        return None
    return constants("i1", [k < len(members) for k in range(_length(members))])
