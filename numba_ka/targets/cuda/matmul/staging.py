"""Copies tiles of an input to shared memory, with zeros beyond its edges."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, TypeVar

from numba_ka.ir.model import TRUE, Value
from numba_ka.targets.cuda.matmul.code import At, Code, Int
from numba_ka.targets.cuda.matmul.layouts import CHUNK, Layout
from numba_ka.targets.cuda.matmul.matrices import Matrix, convert
from numba_ka.targets.cuda.matmul.plan import Plan

Number = TypeVar("Number", Int, int)

_MOST_COPIES = 16  # that are written out
_MOST_HELD = 8  # chunks that a thread keeps in registers
_MOST_GATHERED = 32  # elements, likewise


class Tile(NamedTuple):
    source: Matrix  # from its first element on, with a row for each line
    lines: Int  # those within the input
    length: Int  # the elements of a line that are
    destination: Int


class Piece(NamedTuple):
    """One access's worth of a line."""

    source: Matrix
    length: Int  # the elements from here to the input's edge, which may be fewer than none
    destination: Int


class Stager:
    """For `a`, or for the transpose of `b`: the columns of `matrix` are the inner axis."""

    def __init__(self, code: Code, plan: Plan, layout: Layout, matrix: Matrix, thread: Int) -> None:
        self.code, self.plan, self.layout, self.matrix, self.thread = code, plan, layout, matrix, thread
        self.per_chunk = CHUNK // plan.itemsize
        self.chunks = layout.width // CHUNK
        lines = matrix if layout.k_major else matrix.T
        contiguous = [stride.base is None and stride.constant == matrix.itemsize for stride in lines[3:]]
        self.transposes = contiguous == [True, False]
        self.converts = matrix.element is not plan.staged
        self.asynchronous = plan.asynchronous and matrix.space == "global" and not self.converts
        self.has_chunks = lines.has_vectors(code, CHUNK)

    def start(self, first: Int, count: Int, step: Int, steps: Int, destination: Int) -> Callable[[], None]:
        """Starts on `count` rows from `first` and `steps` columns from `step`, and gives what finishes.

        Asynchronous copies must still be waited for after that.
        """
        code, source = self.code, self.matrix.at(first, step)
        tile = Tile(source, count, steps, destination)
        if not self.layout.k_major:
            tile = Tile(source.T, steps, count, destination)
        # A copy could read part of a chunk, but compute-sanitizer would report the rest.
        whole = code.all(self.has_chunks, (tile.length % self.per_chunk).equals(0))
        write_chunks = (
            partial(self._copy, tile, self.per_chunk) if self.asynchronous else self._fetch(tile, whole)
        )

        def write() -> None:
            with code.cursor.only_if(steps > 0):
                if self.transposes or self.converts:
                    self._move_elements(tile)
                else:
                    code.either(whole, write_chunks, lambda: self._move_elements(tile))

        if not self.asynchronous:
            return write
        write()
        return lambda: None

    def _fetch(self, tile: Tile, whole: Value) -> Callable[[], None]:
        """Moves whole chunks through registers. A few from global memory load now, and arrive meanwhile."""
        code = self.code

        def load(pieces: list[Piece], when: Value) -> list[tuple[Int, list[Value]]]:
            space, loads = tile.source.space, []
            for source, length, destination in pieces:
                words = code.load(space, source.address, "i32", CHUNK // 4, code.all(when, length > 0))
                loads.append((destination, words))
            return loads

        def store(loads: list[tuple[Int, list[Value]]]) -> None:
            for destination, words in loads:
                code.store("shared", destination, words)

        def in_batches() -> None:
            with self._pieces(tile, self.per_chunk, _MOST_HELD) as pieces:
                store(load(pieces, TRUE))

        share = self.layout.lines * self.chunks // self.plan.workers
        if self.transposes or self.converts or tile.source.space == "shared" or not 0 < share <= _MOST_HELD:
            return in_batches
        with self._pieces(tile, self.per_chunk, _MOST_HELD) as pieces:
            early = load(pieces, whole)
        return lambda: store(early)

    def _copy(self, tile: Tile, elements: int) -> None:
        size = elements * self.plan.itemsize
        opcode = f"cp.async.{'cg' if size == CHUNK else 'ca'}.shared.global"  # only a chunk may pass L1 by
        with self._pieces(tile, elements, _MOST_COPIES if size == CHUNK else _MOST_COPIES // 2) as pieces:
            for source, length, destination in pieces:
                writes_zeros = length < 1
                self.code.ptx(opcode, At(destination), At(source.address), size, writes_zeros)

    def _move_elements(self, tile: Tile) -> None:
        """For any strides."""
        if self.asynchronous and self.plan.itemsize >= 4:
            self._copy(tile, 1)
            return
        code, element, space = self.code, self.matrix.element, self.matrix.space
        batch = min(_MOST_GATHERED // self.per_chunk, _MOST_HELD // 2)
        with self._pieces(tile, self.per_chunk, batch) as pieces:
            chunks = [
                [
                    code.load(space, source.at(0, n).address, element.stored, when=length > n)[0]
                    for n in range(self.per_chunk)
                ]
                for source, length, _ in pieces
            ]
            for piece, values in zip(pieces, chunks, strict=True):
                staged = [convert(code.cursor, value, element, self.plan.staged) for value in values]
                code.store("shared", piece.destination, staged)

    @contextmanager
    def _pieces(self, tile: Tile, elements: int, batch: int) -> Iterator[list[Piece]]:
        """This thread's share of the tile, in a loop if that is more than one batch."""
        code, workers = self.code, self.plan.workers
        total = self.layout.lines * self.chunks * self.per_chunk // elements
        if total < workers:
            with code.cursor.only_if(self.thread < total):
                yield self._batch(tile, elements, self.thread, 1)
        elif total <= workers * batch:
            yield self._batch(tile, elements, self.thread, total // workers)
        else:
            with code.loop(total, workers * batch) as done:
                yield self._batch(tile, elements, done + self.thread, batch)

    def _batch(self, tile: Tile, elements: int, first: Int, count: int) -> list[Piece]:
        itemsize, layout, pieces = self.plan.itemsize, self.layout, []
        line, place = self._position(first, elements)
        source = tile.source.at(line, place)
        if tile.source.column_stride.base is not None or elements < self.per_chunk or self.transposes:
            source = source.pinned(self.code)
        destination = tile.destination + layout.offset(line, place * itemsize)
        lines_left, length = tile.lines - line, tile.length - place
        for n in range(count):
            lines, places = self._position(n * self.plan.workers, elements)
            left = (length - places).or_zero(lines_left > lines)
            pieces.append(
                Piece(source.at(lines, places), left, layout.moved(destination, lines, places * itemsize))
            )
        return pieces

    def _position(self, piece: Number, elements: int) -> tuple[Number, Number]:
        """A piece's line and first element. Neighbouring threads follow the input's contiguous axis."""
        parts, lines = self.per_chunk // elements, self.layout.lines
        chunk, within = piece // parts, piece % parts * elements
        if self.transposes:
            return chunk % lines, chunk // lines * self.per_chunk + within
        return chunk // self.chunks, chunk % self.chunks * self.per_chunk + within
