"""Moves rows that lie side by side as whole vectors, and shuffles their fields apart or together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from numba_ka.ir.analysis.interleave_groups import PIECE_BYTES
from numba_ka.ir.model import byte_size
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, constants
from numba_ka.targets.cpu.codegen.memory.masked_moves import MaskedMoves
from numba_ka.targets.cpu.codegen.memory.row_moves import Chunk


class ShuffledRows:
    """A column is a field's place in its row, in elements. `starts` has each chunk's origin."""

    def __init__(
        self, moves: MaskedMoves, chunks: Sequence[Chunk], starts: Sequence[Reg], element: str, alignment: int
    ) -> None:
        self.moves, self.code, self.element, self.alignment = moves, moves.code, element, alignment
        self.chunks = list(zip(chunks, starts, strict=True))

    def load(self, columns: Sequence[int], mask: Reg | None) -> dict[int, Reg]:
        code, parts = self.code, {column: list[Reg]() for column in columns}
        for chunk, start in self.chunks:
            places = [place for window in chunk.windows for place in window]
            if mask is None and (halves := self._halves(chunk, columns)):
                places = [places[n] for register in halves for n in register]
                step = len(halves[0]) // 2
                pieces = [
                    code.load(self.element, step, self._address(start, place), self.alignment)
                    for place in places[::step]
                ]
                windows = [self._fence(code.join(pieces[at : at + 2])) for at in range(0, len(pieces), 2)]
            else:
                windows = [
                    self.moves.read(
                        self.element,
                        len(window),
                        self._address(start, window.start),
                        mask and self._wanted(chunk, window, columns, mask),
                        self.alignment,
                    )
                    for window in chunk.windows
                ]
            whole, position = (
                _concatenate(code, windows),
                {p: n for n, p in reversed(list(enumerate(places)))},
            )
            for column in columns:
                parts[column].append(code.shuffle(whole, [position[row + column] for row in chunk.rows]))
        return {column: code.join(vectors) for column, vectors in parts.items()}

    def store(self, vectors: Mapping[int, Reg], mask: Reg | None) -> None:
        code, columns = self.code, list(vectors)
        for chunk, start in self.chunks:
            whole = _concatenate(code, [code.shuffle(vector, chunk.lanes) for vector in vectors.values()])
            places = [row + column for column in columns for row in chunk.rows]
            position = {place: n for n, place in enumerate(places)}
            for window in chunk.windows:
                order = [position.get(place, len(places)) for place in window]
                if halves := self._halves(chunk, columns):
                    registers = [self._fence(code.shuffle(whole, [order[n] for n in own])) for own in halves]
                    whole, held = _concatenate(code, registers), [n for own in halves for n in own]
                    order = [held.index(n) for n in range(len(window))]
                data = code.shuffle(whole, order)
                wanted = self._wanted(chunk, window, columns, mask) if mask or chunk.has_gaps else None
                self.moves.write(
                    data, self._address(start, window.start), wanted, self.alignment, spare=False
                )

    def _fence(self, vector: Reg) -> Reg:
        """Keeps LLVM from joining two shuffles."""
        code, real = self.code, "float" if byte_size(self.element) == 4 else "double"
        return code.cast(
            "bitcast", code.intrinsic("arithmetic.fence", code.cast("bitcast", vector, real)), self.element
        )

    def _halves(self, chunk: Chunk, columns: Sequence[int]) -> list[list[int]] | None:
        """Registers, as places in the window, whose halves serve only the same half of the chunk's lanes.

        AVX2 is quick to shuffle within halves and to move whole ones, and slow at all else.
        """
        size, (window, *others), lanes = byte_size(self.element), chunk.windows, len(chunk.lanes)
        piece, half = PIECE_BYTES // size, len(window) // 2
        if self.moves.machine.register_bits != 256 or size < 4 or lanes != 2 * piece or others:
            return None
        owners = (
            (row + column - window.start) // half == lane // piece
            for lane, row in enumerate(chunk.rows)
            for column in columns
        )
        if half % piece or not all(owners):
            return None
        return [[side + at + k for side in (0, half) for k in range(piece)] for at in range(0, half, piece)]

    def _address(self, start: Reg, place: int) -> Reg:
        return self.code.offset(start, place * byte_size(self.element))

    def _wanted(self, chunk: Chunk, window: range, columns: Sequence[int], mask: Reg | None) -> Reg:
        owner = {row + c: lane for lane, row in zip(chunk.lanes, chunk.rows, strict=True) for c in columns}
        if mask is None:
            return constants("i1", [place in owner for place in window])
        return self.code.shuffle(mask, [owner.get(place, mask.lanes) for place in window])


def share_no_place(chunks: Sequence[Chunk], columns: Sequence[int]) -> bool:
    """Only then does one lane decide whether an element is wanted."""
    return all(
        len({row + column for row in chunk.rows for column in columns}) == len(chunk.rows) * len(columns)
        for chunk in chunks
    )


def _concatenate(code: Code, vectors: list[Reg]) -> Reg:
    """Of any lengths, in the pairwise form in which LLVM recognises an interleaved store."""
    if len(vectors) == 1:
        return vectors[0]
    half = 1 << (len(vectors) - 1).bit_length() - 1
    left, right = _concatenate(code, vectors[:half]), _concatenate(code, vectors[half:])
    width = max(left.lanes, right.lanes)
    first, second = (code.shuffle(side, [min(n, side.lanes) for n in range(width)]) for side in (left, right))
    return code.shuffle(first, [*range(left.lanes), *range(width, width + right.lanes)], second)
