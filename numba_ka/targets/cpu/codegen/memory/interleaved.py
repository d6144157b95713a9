"""Accesses that share vector moves: the fields of rows, and the columns of tiles."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from numba_ka.ir.analysis.interleave_groups import accessed_element
from numba_ka.ir.model import Instr
from numba_ka.targets.cpu.codegen.emit.text import Reg
from numba_ka.targets.cpu.codegen.memory.accesses import Memory, is_scattered
from numba_ka.targets.cpu.codegen.memory.row_moves import RowMove
from numba_ka.targets.cpu.codegen.memory.shuffled_rows import ShuffledRows, share_no_place
from numba_ka.targets.cpu.codegen.memory.strides import progression
from numba_ka.targets.cpu.codegen.memory.transposed_rows import TransposedRows
from numba_ka.targets.cpu.codegen.memory.transposes import column_height, from_pieces, to_pieces


class InterleavedAccesses:
    """`load` and `store` say whether they dealt with the access."""

    def __init__(self, memory: Memory, row_moves: dict[Instr, RowMove]) -> None:
        self.memory, self.values, self.code, self.lanes = memory, memory.values, memory.code, memory.lanes
        self.machine, self.remarks = memory.context.machine, memory.context.remarks
        self.row_moves, self._stores_met = row_moves, Counter[RowMove]()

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
        if (move := self.row_moves.get(instr)) is None:
            return False
        self._remark(move, instr)
        if (move, "loaded") not in self.code.remembered:
            self.code.remembered[move, "loaded"] = True
            self._load_rows(move, instr, mask)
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
        if (move := self.row_moves.get(instr)) is None:
            return False
        self._remark(move, instr)
        self._stores_met[move] += 1
        if self._stores_met[move] % len(move.fields) == 0:
            self._store_rows(move, instr, mask)
        return True

    def _height(self, instr: Instr, mask: Reg | None) -> int:
        shapes = self.values.shapes
        if mask is not None or instr in self.row_moves or not is_scattered(shapes, self.machine, instr):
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

    def _remark(self, move: RowMove, instr: Instr) -> None:
        if move.chunks:
            self.remarks.add(instr, f"interleaved {instr.op}: whole vectors hold the rows of several items")
        else:
            self.remarks.add(instr, f"transposed {instr.op}: one access an item for neighbouring fields")

    def _load_rows(self, move: RowMove, first: Instr, mask: Reg | None) -> None:
        code, element, size = self.code, _element(move), move.group.size
        results = {field.offset // size: code.variable(element, self.lanes) for field in move.fields}

        def keep(vectors: dict[int, Reg]) -> None:
            for column, vector in vectors.items():
                code.set(results[column], vector)

        def by_pieces(rows: TransposedRows) -> None:
            for piece in move.pieces:
                keep(rows.load(piece))

        pattern = self.values.shapes.of(first.args[0])
        if pattern and not pattern.guess and self.memory.has_margin(first.args[0]):
            mask = None
        self._move(move, first, mask, lambda rows, m: keep(rows.load(list(results), m)), by_pieces)
        for offset, load in move.fields:
            vector = self._reinterpret(code.get(results[offset // size]), accessed_element(load))
            self.values.bind_vector(load, code.resize(vector, load.type))

    def _store_rows(self, move: RowMove, last: Instr, mask: Reg | None) -> None:
        vectors = {}
        for offset, store in move.fields:
            vector = self.code.resize(self.values.vector(store.args[1]), accessed_element(store), "zext")
            vectors[offset // move.group.size] = self._reinterpret(vector, _element(move))

        def by_pieces(rows: TransposedRows) -> None:
            for piece in move.pieces:
                rows.store(piece, vectors)

        self._move(move, last, mask, lambda rows, m: rows.store(vectors, m), by_pieces)

    def _reinterpret(self, vector: Reg, element: str) -> Reg:
        return vector if vector.element == element else self.code.cast("bitcast", vector, element)

    def _move(
        self,
        move: RowMove,
        instr: Instr,
        mask: Reg | None,
        by_chunks: Callable[[ShuffledRows, Reg | None], None],
        by_pieces: Callable[[TransposedRows], None],
    ) -> None:
        """Only the address of `instr` is sure to be known here."""
        code, memory, group = self.code, self.memory, move.group
        own = next(field for field in move.fields if field.access is instr)
        form = _element(move), min(field.access.alignment for field in move.fields)

        def transposed() -> None:
            rows = memory.row_addresses(group, own, mask)
            by_pieces(TransposedRows(memory.moves, rows, *form))

        if not move.chunks:
            memory.prefetch_rows(group, own)
            transposed()
            return
        columns = sorted({field.offset // group.size for field in move.fields})
        masks = self.machine.masks_cheaply(8 * group.size, group.stores) and share_no_place(
            move.chunks, columns
        )
        scalars, holds = self.values.scalars(instr.args[0])
        first, pattern = (self.values.shapes.of(field.access.args[0]) for field in (group.fields[0], own))
        assert first is not None and pattern is not None
        shifts = [pattern.offsets[c.lanes[0]] - first.offsets[c.lanes[0]] - own.offset for c in move.chunks]

        def shuffled() -> None:
            memory.prefetch_rows(group, own)
            starts = [
                code.offset(scalars[c.part], c.origin + s) for c, s in zip(move.chunks, shifts, strict=True)
            ]
            by_chunks(ShuffledRows(memory.moves, move.chunks, starts, *form), mask if masks else None)

        code.either(holds if masks else code.both(holds, code.all(mask)), shuffled, transposed)


def _element(move: RowMove) -> str:
    return accessed_element(move.fields[0].access)
