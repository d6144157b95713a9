"""Writes a tile's sums from registers to `out`."""

from __future__ import annotations

from typing import NamedTuple

from numba_ka.ir.matmul import MatmulTypes
from numba_ka.ir.model import FALSE, TRUE, Value
from numba_ka.targets.cuda.matmul.code import RESULTS, At, Code, Int
from numba_ka.targets.cuda.matmul.cores import Core
from numba_ka.targets.cuda.matmul.layouts import CHUNK
from numba_ka.targets.cuda.matmul.matrices import Matrix, convert

_BATCH = 32  # elements of `out` that are loaded before any is stored


class _Sums(NamedTuple):
    """A thread's, by their distances from its `column`, and from its row."""

    values: dict[tuple[int, int], Value]
    column: Int
    run: int  # the neighbours that one access takes


def write_sums(
    core: Core, values: list[Value], out: Matrix, rows: Int, columns: Int, accumulate: Value
) -> None:
    """`out` starts at the tile, and has so many `rows` and `columns` of it."""
    code, plan = core.code, core.plan
    sums = _Sums(
        dict(zip(core.places, values, strict=True)), core.column, min(core.run, CHUNK // out.itemsize)
    )
    writer = _Writer(code, plan.types, out.at(core.row, 0), accumulate)
    trades = plan.method != "fma" and out.itemsize <= 2

    def whole() -> None:
        writer.write(_traded(core, sums) if trades else sums, None)

    def ragged() -> None:
        writer.write(sums._replace(run=1), (code.pinned(rows - core.row), code.pinned(columns - core.column)))

    if writer.atomic:
        ragged()
    else:
        aligned = out.has_vectors(code, (sums.run << trades) * out.itemsize)
        code.either(code.all(rows.equals(plan.rows), columns.equals(plan.columns), aligned), whole, ragged)


def _traded(core: Core, sums: _Sums) -> _Sums:
    """Neighbouring lanes trade pairs, so that each has four in a row, and stores fill whole sectors."""
    cursor, odd = core.code.cursor, (core.lane % 2).equals(1)
    values: dict[tuple[int, int], Value] = {}
    for (row, column), left in sums.values.items():
        if column % 16 < 8:
            right = sums.values[row, column + 8]
            given = cursor.select(odd, left, right)
            (taken,) = core.code.ptx("shfl.sync.bfly.b32", RESULTS, given, 1, 31, -1, gives=[left.type])
            values[row, column] = cursor.select(odd, taken, left)
            values[row, column + 2] = cursor.select(odd, right, taken)
    return _Sums(values, sums.column + core.lane % 2 * 6, 4)


class _Writer:
    def __init__(self, code: Code, types: MatmulTypes, out: Matrix, accumulate: Value) -> None:
        self.code, self.out, self.accumulate = code, out, accumulate
        self.atomic = types.atomic and out.space == "global"  # no other group sees shared memory
        self.total, computed = types.total, types.out.computed
        self.common = self.total if self.total.kind == "f" and self.total.bits > computed.bits else computed

    def write(self, sums: _Sums, edges: tuple[Int, Int] | None) -> None:
        """Leaves out what lies beyond the `edges`. With none, the rows of `out` are contiguous."""
        code, out, places = self.code, self.out, sorted(sums.values)
        if edges is None:
            out = out._replace(column_stride=out.column_stride * 0 + out.itemsize)
        out = out.at(0, sums.column).pinned(code)
        lines = {row: out.at(row, 0) for row in dict.fromkeys(row for row, _ in places)}
        for first in range(0, len(places), _BATCH):
            stores = []
            for row, column in places[first : first + _BATCH : sums.run]:
                address = lines[row].at(0, column).address
                inside = code.all(edges[0] > row, edges[1] > column) if edges else TRUE
                values = [sums.values[row, column + n] for n in range(sums.run)]
                stores.append((address, self._results(address, values, inside), inside))
            for address, values, inside in stores:
                if self.atomic:
                    opcode = f"red.relaxed.gpu.global.add.f{out.element.bits}"
                    code.ptx(opcode, At(address), *values, when=code.all(inside, self.accumulate))
                    inside = code.all(inside, code.cursor.binary("xor", self.accumulate, 1))
                code.store(out.space, address, values, inside)

    def _results(self, address: Int, sums: list[Value], inside: Value) -> list[Value]:
        code, cursor, element = self.code, self.code.cursor, self.out.element
        values = [convert(cursor, value, self.total, self.common) for value in sums]
        if self.accumulate != FALSE and not self.atomic:
            adds = code.all(inside, self.accumulate)
            olds = code.load(self.out.space, address, element.stored, len(sums), adds)
            add = "fadd" if self.common.kind == "f" else "add"
            values = [
                cursor.binary(add, convert(cursor, old, element, self.common), value)
                for old, value in zip(olds, values, strict=True)
            ]
        return [convert(cursor, value, self.common, element) for value in values]
