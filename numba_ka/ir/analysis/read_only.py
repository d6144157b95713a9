"""The arrays that hold the same values from the start of a launch to its end."""

from __future__ import annotations

from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.model import Function, Instr, Param
from numba_ka.ir.ops import pointers_written
from numba_ka.specialization import Specialization


def invariant_loads(function: Function, specialization: Specialization) -> set[Instr]:
    """Those from tables, and from arrays that the kernel cannot write under any name."""
    points_to = PointsTo(function)
    targets = [pointer for instr in function.instructions() for pointer in pointers_written(instr)]
    if not specialization.disjoint or any("unknown" in points_to.spaces(pointer) for pointer in targets):
        return set()
    written = {root for pointer in targets for root in points_to.of(pointer) if isinstance(root, Param)}
    return {
        instr
        for instr in function.instructions()
        if instr.op == "load"
        and points_to.spaces(instr.args[0]) in ({"global"}, {"constant"})
        and written.isdisjoint(points_to.of(instr.args[0]))
    }
