"""Joins float32 adds to neighbouring elements, which from Hopper on take one trip to the L2 cache."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from numba_ka.ir.analysis.addresses import alignment_of
from numba_ka.ir.analysis.interleave_groups import split_constant
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.analysis.read_only import invariant_loads
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, merge_into_last
from numba_ka.ir.model import Function, Instr
from numba_ka.ir.ops import PURE
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.nvidia.ops import ADD_FLOATS

FIRST_WITH_VECTOR_ATOMICS = 90
_SIZE = 4
_Run = tuple[Instr, ...]


@ir_pass
def join_float_adds(function: Function, specialization: Specialization) -> None:
    """Only those whose result is not used. Each waits for the last of its run."""
    if not function.uses("atomic"):
        return
    points_to, invariant = PointsTo(function), invariant_loads(function, specialization)
    used = {arg for instr in function.instructions() for arg in instr.args}
    runs: list[_Run] = []
    adds: list[Instr] = []
    for instr in function.instructions():
        is_add = (instr.op, instr.attr, instr.type) == ("atomic", "fadd", "float") and instr not in used
        if is_add and points_to.spaces(instr.args[0]) == {"global"}:
            adds.append(instr)
        elif instr.op not in PURE and instr not in invariant:
            runs += _runs(adds, specialization)
            adds = []
    merge_into_last(function, {run: run for run in runs}, _add_together)


def _add_together(builder: Builder, run: _Run) -> None:
    builder.emit(ADD_FLOATS, "void", run[0].args[0], *(add.args[1] for add in run))


def _runs(adds: list[Instr], specialization: Specialization) -> Iterator[_Run]:
    """Of four or two consecutive elements, aligned as a whole."""
    places: dict[tuple[Hashable, int], Instr] = {split_constant(add.args[0]): add for add in adds}
    for count in (4, 2):
        for (key, offset), first in list(places.items()):
            wanted = [(key, offset + _SIZE * n) for n in range(count)]
            whole = all(place in places for place in wanted)
            if whole and alignment_of(first.args[0], specialization) >= _SIZE * count:
                yield tuple(places.pop(place) for place in wanted)
