"""Deals an item's atomics on a short row out to neighbouring lanes, as when a particle meets a grid.

The L2 cache takes one step for each sector that an instruction touches. Lanes far apart touch one each. So
groups of lanes transpose their updates, and each instruction then serves the whole rows of a few items.
"""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterator, Sequence
from contextlib import nullcontext

from numba_ka.ir.analysis.likely_neighbours import split_likely
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.analysis.privatisation import privatisable_arrays
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Cursor, merge_into_last
from numba_ka.ir.model import Function, Instr, Value
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.grid import SECTOR
from numba_ka.targets.gpu.nvidia.add_runs import Run, find_add_runs
from numba_ka.targets.gpu.nvidia.hardware import WARP, WIDE
from numba_ka.targets.gpu.nvidia.ops import ADD_FLOATS
from numba_ka.targets.gpu.nvidia.same_address import scattered_updates
from numba_ka.targets.gpu.nvidia.vector_atomics import aligned_runs
from numba_ka.targets.gpu.nvidia.warp import Warp

_LONGEST_ROW = 8  # instructions
_MOST_ATOMICS = 128
_MOST_NEAR = 16  # lanes close to their predecessor; more share their sectors already, or are better joined

Row = tuple[Run, ...]  # what each instruction updates: one element, or an aligned vector


@ir_pass
def spread_rows(
    function: Function, specialization: Specialization, threads: int, exempt: Container[Value], vectors: bool
) -> None:
    """Only for arrays that nothing reads, and that are not `exempt`. A block has at most so many threads."""
    if threads < WARP or not specialization.disjoint or not (unread := privatisable_arrays(function)):
        return
    points_to = PointsTo(function)
    places = {
        atomic: split_likely(atomic.args[0], WIDE)
        for atomic in scattered_updates(function, specialization, exempt)
        if points_to.of(atomic.args[0]) <= unread.keys() and atomic.variant not in ("fmin", "fmax")
    }
    rows: dict[Row, list[Instr]] = {}
    for run in find_add_runs(function, specialization, {atomic: key for atomic, (key, _) in places.items()}):
        for stretch in _stretches(sorted(run, key=lambda atomic: places[atomic][1]), places):
            steps = _instructions(stretch, specialization, vectors)
            parts = (tuple(steps[at : at + _LONGEST_ROW]) for at in range(0, len(steps), _LONGEST_ROW))
            rows |= {row: [atomic for step in row for atomic in step] for row in parts if len(row) > 1}
    if rows and sum(map(len, rows.values())) <= _MOST_ATOMICS:
        home = {instr: block for block in function.blocks for instr in block.instrs}
        verdicts: dict[Hashable, Value] = {}

        def write(cursor: Cursor, row: Row) -> None:
            """An item's rows in one array lie close together, so the first speaks for all."""
            warp, key = Warp(cursor, threads), (home[row[0][0]], points_to.of(row[0][0].args[0]))
            if key not in verdicts:
                verdicts[key] = _lie_apart(cursor, warp, row)
            _update_row(cursor, warp, row, verdicts[key])

        merge_into_last(function, rows, write)
        simplify(function)


def _stretches(atomics: list[Instr], places: dict[Instr, tuple[object, int]]) -> Iterator[Run]:
    start = 0
    for end in range(1, len(atomics) + 1):
        if end == len(atomics) or not 0 < places[atomics[end]][1] - places[atomics[end - 1]][1] <= WIDE:
            yield tuple(atomics[start:end])
            start = end


def _instructions(stretch: Run, specialization: Specialization, vectors: bool) -> list[Run]:
    if vectors and (stretch[0].variant, stretch[0].type) == ("fadd", "float"):
        joined = sorted(aligned_runs(stretch, specialization), key=lambda run: stretch.index(run[0]))
        if joined and all(len(run) * len(joined) == len(stretch) for run in joined):
            return joined
    return [(atomic,) for atomic in stretch]


def _low_address(cursor: Cursor, atomic: Instr) -> Value:
    return cursor.resize(cursor.emit("ptrtoint", "i64", atomic.args[0]), "i32")


def _lie_apart(cursor: Cursor, warp: Warp, row: Row) -> Value:
    """A long row gains even where lanes share sectors, unless they update the very same elements."""
    own, reach = _low_address(cursor, row[0][0]), SECTOR if len(row) <= _LONGEST_ROW // 2 else 0
    step = cursor.binary("sub", own, warp.shuffle(own, cursor.binary("add", warp.lane, -1)))
    near = warp.ballot(cursor.compare("ule", cursor.binary("add", step, reach), 2 * reach))
    is_whole = cursor.compare("eq", warp.lanes, -1)  # or else lanes that join later might disagree
    return cursor.binary("and", is_whole, cursor.compare("ule", cursor.math("ctpop", near), _MOST_NEAR))


def _update_row(cursor: Cursor, warp: Warp, row: Row, gains: Value) -> None:
    model, keys = row[0][0], [_low_address(cursor, step[0]) for step in row]
    together, apart, after = (cursor.new_block() for _ in range(3))
    cursor.branch(cursor.binary("and", cursor.compare("eq", warp.lanes, -1), gains), together, apart)

    cursor.move_to(apart)
    cursor.instrs += [atomic.copy() for step in row for atomic in step]
    cursor.jump(after)

    cursor.move_to(together)
    size = 1 << (len(row) - 1).bit_length()
    words = [[key, *(atomic.args[1] for atomic in step)] for key, step in zip(keys, row, strict=True)]
    columns = [_transposed(cursor, warp, [*own, *own[: size - len(row)]]) for own in zip(*words, strict=True)]
    has_work = cursor.compare("ult", cursor.binary("and", warp.lane, size - 1), len(row))
    with cursor.only_if(has_work) if len(row) < size else nullcontext():
        for key, *values in zip(*columns, strict=True):
            distance = cursor.resize(cursor.binary("sub", key, keys[0]), "i64")
            address = cursor.emit("ptradd", "ptr", model.args[0], distance)
            if len(values) > 1:
                cursor.emit(ADD_FLOATS, "void", address, *values)
            else:
                cursor.emit("atomic", model.type, address, *values, attr=model.variant)
    cursor.jump(after)
    cursor.move_to(after)


def _transposed(cursor: Cursor, warp: Warp, values: Sequence[Value]) -> list[Value]:
    """In each group of as many lanes as there are values, lane k gets as value j what lane j had as k."""
    values = list(values)
    for distance in (1 << step for step in range(len(values).bit_length() - 1)):
        is_upper = cursor.compare("ne", cursor.binary("and", warp.lane, distance), 0)
        for low in (number for number in range(len(values)) if not number & distance):
            first, second = values[low], values[low + distance]
            if first != second or isinstance(first, Instr):
                sent = cursor.select(is_upper, first, second)
                got = warp.shuffle(sent, cursor.binary("xor", warp.lane, distance))
                values[low], values[low + distance] = (
                    cursor.select(is_upper, got, first),
                    cursor.select(is_upper, second, got),
                )
    return values
