"""Finds the arrays on which a kernel's atomics may wait, or run without locks."""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.model import Function, Param
from numba_ka.ir.ops import ATOMICS, pointers_written
from numba_ka.targets.cpu.codegen.emit.ops import CALL

# Of two zeros, these keep the one that came first.
ORDERED = ("fmin", "fmax")


def updated_arrays(function: Function) -> list[Param]:
    """Those that an atomic may write."""
    atomics = [instr for instr in function.instructions() if instr.op in ATOMICS]
    if not atomics:
        return []
    points_to = PointsTo(function)
    pointers = [pointer for instr in atomics for pointer in pointers_written(instr)]
    anywhere = any("unknown" in points_to.spaces(pointer) for pointer in pointers)
    roots = {root for pointer in pointers for root in points_to.of(pointer)}
    return [p for p in function.params if p.parameter.role == "data" and (anywhere or p in roots)]


def may_unlock(function: Function) -> bool:
    """Other launches on its arrays wait for a chunk without locks, so it must wait for none of them."""
    if function.uses(CALL):
        return False
    flow, points_to, used = ControlFlow(function), PointsTo(function), function.use_counts()
    return not any(
        instr.op in ATOMICS and instr in used and points_to.spaces(instr.args[0]) != {"shared"}
        for block in flow.loop_of
        for instr in block.instrs
    )
