"""Moves a piece of each lane's row, wherever it lies, and transposes the pieces into fields and back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from numba_ka.ir.model import byte_size
from numba_ka.targets.cpu.codegen.emit.text import Reg, constants
from numba_ka.targets.cpu.codegen.memory.masked_moves import MaskedMoves, Rows
from numba_ka.targets.cpu.codegen.memory.row_moves import Piece
from numba_ka.targets.cpu.codegen.memory.transposes import from_pieces, to_pieces


class TransposedRows:
    """A column is a field's place in its row, in elements. `rows` has each lane's address."""

    def __init__(self, moves: MaskedMoves, rows: Rows, element: str, alignment: int) -> None:
        self.moves, self.code, self.bits = moves, moves.code, moves.machine.register_bits
        self.rows, self.element, self.alignment, self.size = rows, element, alignment, byte_size(element)

    def read(self, piece: Piece) -> list[Reg]:
        unit, count, rows = self._unit(piece), piece.length // piece.unit, self.rows.moved(piece.start)
        return [
            self.moves.read(unit, count, rows.address(lane), _allowed(piece), self.alignment)
            for lane in range(rows.lanes)
        ]

    def write(self, piece: Piece, data: Sequence[Reg]) -> None:
        rows = self.rows.moved(piece.start)
        for lane, own in enumerate(data):
            self.moves.write(own, rows.address(lane), _allowed(piece), self.alignment, False)

    def load(self, piece: Piece) -> dict[int, Reg]:
        code, vectors = self.code, {}
        if piece.length == piece.unit:
            units = [self.moves.by_scalars(self._unit(piece), self.rows.moved(piece.start), self.alignment)]
        else:
            units = from_pieces(code, self.read(piece), self.bits)
        for offset in dict.fromkeys(field.offset for field in piece.fields):
            number, skipped = divmod(offset - piece.start, piece.unit)
            vector = code.binary("lshr", units[number], 8 * skipped) if skipped else units[number]
            vectors[offset // self.size] = code.resize(vector, self.element)
        return vectors

    def store(self, piece: Piece, vectors: Mapping[int, Reg]) -> None:
        code, units = self.code, list[Reg]()
        for field in piece.fields:
            vector = code.resize(vectors[field.offset // self.size], self._unit(piece), "zext")
            if skipped := (field.offset - piece.start) % piece.unit:
                vector = code.binary("or", units.pop(), code.binary("shl", vector, 8 * skipped))
            units.append(vector)
        if piece.length == piece.unit:
            self.write(piece, [code.lane(units[0], lane) for lane in range(self.rows.lanes)])
        else:
            padding = units[: piece.length // piece.unit - len(units)]
            self.write(piece, to_pieces(code, units + padding, self.bits))

    def _unit(self, piece: Piece) -> str:
        return self.element if piece.unit == self.size else f"i{8 * piece.unit}"


def _allowed(piece: Piece) -> Reg | None:
    if piece.allowed == piece.length:
        return None
    return constants("i1", [start < piece.allowed for start in range(0, piece.length, piece.unit)])
