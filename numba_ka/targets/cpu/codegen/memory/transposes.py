"""Transposes in registers, which turn short runs of memory into vectors across them, and back."""

from __future__ import annotations

from collections.abc import Sequence

from numba_ka.ir.analysis.interleave_groups import PIECE_BYTES, accessed_element
from numba_ka.ir.model import Instr, byte_size
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg
from numba_ka.targets.cpu.codegen.lanes.pattern_analysis import Shapes
from numba_ka.targets.cpu.codegen.memory.strides import find_steps


def column_height(shapes: Shapes, access: Instr) -> int:
    """For an address as in `tile[column, row]`: how many rows of items one piece of memory serves, or 0."""
    size, width = byte_size(accessed_element(access)), shapes.gang.shape[-1]
    height = PIECE_BYTES // size
    if size not in (4, 8) or width < height or shapes.gang.lanes // width % height:
        return 0
    steps = find_steps(shapes, access.args[0])
    return height if steps and steps.down == size else 0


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


def to_pairs(code: Code, first: Reg, second: Reg, register_bits: int) -> tuple[list[Reg], list[int]]:
    """Registers of pairs, in the order that shuffles within pieces give, and the lane of each pair."""
    step = _square(first, first.lanes, register_bits)
    piece = min(max(PIECE_BYTES // byte_size(first.element), 2), step)
    orders = [
        [at + start + half + k for start in range(0, step, piece) for k in range(piece // 2)]
        for at in range(0, first.lanes, step)
        for half in (0, piece // 2)
    ]
    pairs = [[lane + side for lane in order for side in (0, first.lanes)] for order in orders]
    return [code.shuffle(first, both, second) for both in pairs], [lane for order in orders for lane in order]


def _square(model: Reg, lanes: int, register_bits: int) -> int:
    return min(lanes, register_bits // (8 * byte_size(model.element)))


def _transpose(code: Code, rows: list[Reg]) -> list[Reg]:
    """Transposes each square that the rows, side by side, hold."""
    length, lanes = len(rows), rows[0].lanes
    if length == lanes == 4 and byte_size(rows[0].element) == 8:  # within halves, and then whole halves
        pairs = [
            code.shuffle(rows[at], [k, 4 + k, 2 + k, 6 + k], rows[at + 1]) for at in (0, 2) for k in (0, 1)
        ]
        return [
            code.shuffle(pairs[k], [at, at + 1, at + 4, at + 5], pairs[k + 2])
            for at in (0, 2)
            for k in (0, 1)
        ]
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
