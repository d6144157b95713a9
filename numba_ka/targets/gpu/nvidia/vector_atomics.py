"""Joins float32 adds to neighbouring elements, which from Hopper on take one trip to the L2 cache."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from numba_ka.ir.analysis.addresses import alignment_of, split_constant
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, merge_into_last
from numba_ka.ir.model import Function, Instr
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.nvidia.add_runs import Run, find_add_runs, unused_float_adds
from numba_ka.targets.gpu.nvidia.ops import ADD_FLOATS

FIRST_WITH_VECTOR_ATOMICS = 90
_SIZE = 4


@ir_pass
def join_float_adds(function: Function, specialization: Specialization) -> None:
    """Only those whose result is not used. Each waits for the last of its run."""
    if not function.uses("atomic"):
        return
    points_to = PointsTo(function)
    arrays = {
        add: points_to.of(add.args[0])
        for add in unused_float_adds(function)
        if add.type == "float" and points_to.spaces(add.args[0]) == {"global"}
    }
    runs = [
        run
        for adds in find_add_runs(function, specialization, arrays)
        for run in aligned_runs(adds, specialization)
    ]
    merge_into_last(function, {run: run for run in runs}, _add_together)


def _add_together(builder: Builder, run: Run) -> None:
    builder.emit(ADD_FLOATS, "void", run[0].args[0], *(add.args[1] for add in run))


def aligned_runs(adds: Run, specialization: Specialization) -> Iterator[Run]:
    """Of four or two consecutive elements, aligned as a whole."""
    places: dict[tuple[Hashable, int], Instr] = {split_constant(add.args[0]): add for add in adds}
    for count in (4, 2):
        for (key, offset), first in list(places.items()):
            wanted = [(key, offset + _SIZE * n) for n in range(count)]
            whole = all(place in places for place in wanted)
            if whole and alignment_of(first.args[0], specialization) >= _SIZE * count:
                yield tuple(places.pop(place) for place in wanted)
