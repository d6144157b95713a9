"""Moves rows that lie side by side as whole vectors, and shuffles their fields apart or together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from numba_ka.ir.analysis.interleave_groups import PIECE_BYTES
from numba_ka.ir.model import FLOATS, byte_size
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
            windows = [
                self.moves.read(
                    self.element,
                    len(window),
                    self._address(start, window),
                    mask and self._wanted(chunk, window, columns, mask),
                    self.alignment,
                )
                for window in chunk.windows
            ]
            places = [place for window in chunk.windows for place in window]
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
                data = self._in_two_steps(whole, order) or code.shuffle(whole, order)
                wanted = self._wanted(chunk, window, columns, mask) if mask or chunk.has_gaps else None
                self.moves.write(data, self._address(start, window), wanted, self.alignment, spare=False)

    def _in_two_steps(self, pair: Reg, order: list[int]) -> Reg | None:
        """Within the halves of two registers, and then by whole halves. AVX2 is slow at any other way."""
        code, machine, piece = self.code, self.moves.machine, PIECE_BYTES // byte_size(self.element)
        if (
            machine.register_bits != 256
            or not pair.lanes == len(order) == 4 * piece
            or self.element not in FLOATS
        ):
            return None
        pieces = [order[at : at + piece] for at in range(0, 4 * piece, piece)]
        if [{place // piece % 2 for place in own} for own in pieces] != [{0}, {0}, {1}, {1}]:
            return None
        first, second = (  # the fence keeps LLVM from joining the steps again
            code.intrinsic("arithmetic.fence", code.shuffle(pair, pieces[n] + pieces[n + 2]))
            for n in range(2)
        )
        return code.shuffle(first, [n * piece + k for n in (0, 2, 1, 3) for k in range(piece)], second)

    def _address(self, start: Reg, window: range) -> Reg:
        return self.code.offset(start, window.start * byte_size(self.element))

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
