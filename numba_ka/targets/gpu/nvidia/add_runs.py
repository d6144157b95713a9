"""Finds atomic updates that may wait for each other, since nothing uses or reads their results."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping

from numba_ka.ir.analysis.points_to import PointsTo, may_alias
from numba_ka.ir.analysis.uniformity import Uniformity, differs_by_item
from numba_ka.ir.model import Function, Instr
from numba_ka.ir.ops import PURE
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.nvidia.hardware import WARP

Run = tuple[Instr, ...]


def unused_float_adds(function: Function) -> list[Instr]:
    used = function.use_counts()
    return [i for i in function.instructions() if (i.op, i.attr) == ("atomic", "fadd") and not used[i]]


def uniformity_in_warps(function: Function, specialization: Specialization) -> Uniformity:
    """What a warp's lanes are likely to share. Code that relies on it checks."""
    last, row = len(specialization.groupsize) - 1, specialization.groupsize[-1]

    def differs_in_warp(instr: Instr) -> bool:
        if instr.op == "global_id" or (instr.op == "local_id" and row % WARP == 0):
            return instr.axis == last
        return differs_by_item(instr)

    return Uniformity(function, normalize(function), differs_in_warp)


def find_add_runs(
    function: Function, specialization: Specialization, keys: Mapping[Instr, Hashable]
) -> Iterator[Run]:
    """Those of a run have one key and one type, and may all be made where the last stands."""
    points_to, waiting = PointsTo(function), defaultdict[Hashable, list[Instr]](list)
    for instr in function.instructions():
        if instr in keys:
            waiting[instr.type, keys[instr]].append(instr)
        elif instr.op not in PURE:
            for key, run in list(waiting.items()):
                arrays = [points_to.of(access.args[0]) for access in (instr, run[0]) if access.args]
                if instr.op != "load" or may_alias(arrays[0], arrays[1], specialization.disjoint):
                    yield tuple(waiting.pop(key))
