"""Transposes in registers, which turn short runs of memory into vectors across them, and back."""

from __future__ import annotations

from collections.abc import Sequence

from numba_ka.lowering.ssa.model import byte_size
from numba_ka.targets.cpu.codegen.bundles import PIECE_BYTES
from numba_ka.targets.cpu.codegen.patterns import Pattern
from numba_ka.targets.cpu.codegen.text import Code, Reg
from numba_ka.targets.cpu.codegen.tiles import Tile


def column_height(pattern: Pattern | None, tile: Tile, size: int) -> int:
    """For an address as in `tile[column, row]`: how many rows of items one piece of memory serves, or 0."""
    height, width = PIECE_BYTES // size, tile.shape[-1]
    if pattern is None or pattern.guess or any(pattern.parts) or size not in (4, 8):
        return 0
    if width < height or tile.lanes // width % height:
        return 0
    offsets = pattern.offsets
    follows = (
        offsets[lane] == offsets[lane - width] + size for lane in range(tile.lanes) if lane // width % height
    )
    return height if all(follows) else 0


def from_pieces(code: Code, pieces: Sequence[Reg], register_bits: int) -> list[Reg]:
    """Lane k of vector e is element e of piece k."""
    length = pieces[0].lanes
    step = _square(pieces[0], len(pieces), register_bits)
    squares = [
        _transpose(code, [code.join(pieces[at + row : at + step : length]) for row in range(length)])
        for at in range(0, len(pieces), step)
    ]
    return [code.join(parts) for parts in zip(*squares, strict=True)]


def to_pieces(code: Code, vectors: Sequence[Reg], register_bits: int) -> list[Reg]:
    """The inverse of `from_pieces`."""
    length, lanes, pieces = len(vectors), vectors[0].lanes, []
    step = _square(vectors[0], lanes, register_bits)
    for at in range(0, lanes, step):
        rows = _transpose(code, [code.shuffle(vector, range(at, at + step)) for vector in vectors])
        pieces += [code.shuffle(row, range(k, k + length)) for k in range(0, step, length) for row in rows]
    return pieces


def _square(model: Reg, lanes: int, register_bits: int) -> int:
    return min(lanes, register_bits // (8 * byte_size(model.element)))


def _transpose(code: Code, rows: list[Reg]) -> list[Reg]:
    """Transposes each square that the rows, side by side, hold."""
    length, lanes = len(rows), rows[0].lanes
    half = length // 2
    for _ in range(length.bit_length() - 1):
        rows = [
            code.shuffle(
                rows[row],
                [k - k % length + start + k % length // 2 + k % 2 * lanes for k in range(lanes)],
                rows[row + half],
            )
            for row in range(half)
            for start in (0, half)
        ]
    return rows
