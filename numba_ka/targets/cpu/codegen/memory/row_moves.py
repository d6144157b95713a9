"""Chooses the vector accesses that serve an interleave group.

Where the lanes' rows lie side by side, whole registers move and are shuffled. Otherwise each lane moves a
piece of its row, and the pieces are transposed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

from numba_ka.ir.analysis.interleave_groups import PIECE_BYTES, Field, InterleaveGroup
from numba_ka.targets.cpu.codegen.emit.machine import CACHE_LINE, Machine
from numba_ka.targets.cpu.codegen.lanes.pattern_analysis import Shapes
from numba_ka.targets.cpu.codegen.lanes.patterns import Pattern

_FEWEST_LANES = 4
_WORD = 4  # bytes; narrower fields are transposed as parts of one


class Piece(NamedTuple):
    """What each lane moves in one access. Sizes count bytes."""

    start: int
    length: int  # a power of two
    unit: int  # of the transpose
    fields: Sequence[Field]
    allowed: int  # how much of it may be touched; the rest needs a mask


class Chunk(NamedTuple):
    """Some neighbouring lanes, and the windows of memory that hold their fields."""

    lanes: range
    part: int  # of the pattern
    origin: int  # in bytes, from that part's scalar to the address of its lowest row
    rows: Sequence[int]  # for each lane, in elements from there
    windows: Sequence[range]  # likewise
    has_gaps: bool


@dataclass(eq=False)
class RowMove:
    """Fields that move together: by `chunks` if there are any and the mask allows, and else by `pieces`."""

    group: InterleaveGroup
    fields: Sequence[Field]
    pieces: Sequence[Piece]
    chunks: Sequence[Chunk] = ()


def plan_moves(group: InterleaveGroup, shapes: Shapes, machine: Machine) -> list[RowMove]:
    if shapes.gang.lanes < _FEWEST_LANES:
        return []
    pattern, *others = (shapes.of(field.access.args[0]) for field in group.fields)
    if pattern is not None and all(other and _form(other) == _form(pattern) for other in others):
        rows = _split_into_rows(group, pattern)
        chunked = [_chunks(group, fields, pattern, machine) for fields in rows]
        if all(chunked):
            return [
                RowMove(group, fields, list(_pieces(group, fields, machine)), chunks)
                for fields, chunks in zip(rows, chunked, strict=True)
            ]
    pieces = list(_pieces(group, group.fields, machine))
    if all(piece.fields[0].offset == piece.fields[-1].offset for piece in pieces):
        return []
    return [RowMove(group, piece.fields, [piece]) for piece in pieces]


def _form(pattern: Pattern) -> list[tuple[int, int]]:
    """What is the same for addresses a constant apart, however they share it among scalars and offsets."""
    firsts = [pattern.offsets[lane] for lane in pattern.leaders]
    return [
        (part, offset - firsts[part]) for part, offset in zip(pattern.parts, pattern.offsets, strict=True)
    ]


def _split_into_rows(group: InterleaveGroup, pattern: Pattern) -> list[list[Field]]:
    """A stencil's fields reach into its neighbours' rows."""
    first, second, third = pattern.offsets[:3]
    stride = abs(second - first) if second - first == third - second else 0
    rows = groupby(group.fields, lambda field: stride and field.offset // stride)
    return [list(fields) for _, fields in rows]


def _most_fields(size: int, machine: Machine) -> int:
    """The longest row for which shuffles across registers beat a transpose."""
    if size < _WORD:
        return 8 // size
    return 4 if machine.avx512 or machine.arm else 3 if size == _WORD else 2


def _chunks(group: InterleaveGroup, fields: list[Field], pattern: Pattern, machine: Machine) -> list[Chunk]:
    size, total = group.size, len(pattern.offsets)
    count = min(total, max(machine.register_bits // 8 // size, _FEWEST_LANES))
    while count >= _FEWEST_LANES:
        found = [
            _chunk(group, fields, pattern, range(at, at + count), machine) for at in range(0, total, count)
        ]
        if all(found):
            return [chunk for chunk in found if chunk]
        count //= 2
    return []


def _chunk(
    group: InterleaveGroup, fields: list[Field], pattern: Pattern, lanes: range, machine: Machine
) -> Chunk | None:
    size, offsets = group.size, pattern.offsets[lanes.start : lanes.stop]
    origin = min(offsets)
    if len({pattern.parts[lane] for lane in lanes}) > 1 or any((o - origin) % size for o in offsets):
        return None
    rows = [(offset - origin) // size for offset in offsets]
    places = sorted({row + field.offset // size for row in rows for field in fields})
    if group.stores and len(places) < len(rows) * len(fields):
        return None
    may_skip = not group.stores or machine.masks_cheaply(8 * size, store=True)
    stretches = _stretches(places, PIECE_BYTES // size if may_skip else 1)
    covered = sum(map(len, stretches))
    if covered > _most_fields(size, machine) * len(lanes) or covered * size < PIECE_BYTES * (
        len(stretches) - 1
    ):
        return None
    if len(stretches) > len(lanes) // 2:
        return None
    windows = [window for stretch in stretches for window in _windows(stretch, size)]
    if size == 1 and machine.has("avx512vbmi"):  # LLVM would shuffle a wider access in 16-byte steps
        windows = [
            window[at : at + CACHE_LINE] for window in windows for at in range(0, len(window), CACHE_LINE)
        ]
    return Chunk(lanes, pattern.parts[lanes.start], origin, rows, windows, covered > len(places))


def _stretches(places: list[int], longest_step: int) -> list[range]:
    cuts = [0, *(n + 1 for n, (a, b) in enumerate(pairwise(places)) if b - a > longest_step), len(places)]
    return [range(places[first], places[end - 1] + 1) for first, end in pairwise(cuts)]


def _windows(stretch: range, size: int) -> list[range]:
    """An odd end is served by a window that overlaps the rest, which is quicker than several short ones."""
    step = min(PIECE_BYTES // size, 1 << len(stretch).bit_length() - 1)
    odd = len(stretch) % step
    return [stretch[:-odd], stretch[-step:]] if odd else [stretch]


def _pieces(group: InterleaveGroup, fields: Sequence[Field], machine: Machine) -> Iterator[Piece]:
    size, rest = group.size, list(fields)
    while rest:
        start = rest[0].offset
        taken = rest[: _reach(rest, size, group.stores)]
        needed = taken[-1].offset + size - start
        length = allowed = 1 << (needed - 1).bit_length()
        if not group.stores and group.extent >= _WORD:  # a shorter load would only need widening
            length = allowed = max(length, _WORD)
        if not group.stores and group.extent >= length:
            start = min(start, group.extent - length)
        elif needed < length and size >= _WORD and machine.masks_cheaply(8 * size, group.stores):
            allowed = needed
        elif needed < length:
            length = allowed = length // 2
            taken = [field for field in taken if field.offset < start + length]
        yield Piece(start, length, max(size, min(length, _WORD)), taken, allowed)
        del rest[: len(taken)]


def _reach(fields: list[Field], size: int, without_gaps: bool) -> int:
    """How many of the first fields fit in one piece."""
    for count, field in enumerate(fields):
        distance = field.offset - fields[0].offset
        if distance + size > PIECE_BYTES or (without_gaps and distance > count * size):
            return count
    return len(fields)
