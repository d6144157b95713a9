"""Finds the arrays on which a kernel's atomics may wait, or run without locks."""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.model import Function, Instr, Param, Value
from numba_ka.ir.ops import ATOMICS, FENCES, pointers_accessed, pointers_written
from numba_ka.targets.cpu.codegen.emit.ops import CALL

# Of two zeros, these keep the one that came first.
ORDERED = ("fmin", "fmax")


def privatisable_arrays(function: Function) -> dict[Value, Instr]:
    """Those that the kernel never reads, such as a histogram or a grid of sums. They must not overlap.

    Each comes with one of its atomics, which are all alike.
    """
    if not function.uses("atomic") or function.uses(*FENCES):
        return {}
    points_to, used = PointsTo(function), _used(function)
    found: dict[Value, Instr] = {}
    refused: set[Value] = set()
    for instr, pointer in ((i, p) for i in function.instructions() for p in pointers_accessed(i)):
        if "unknown" in points_to.spaces(pointer):
            return {}
        roots = points_to.of(pointer)
        merges = instr.op == "atomic" and instr.variant != "xchg"
        for root in roots:
            model = found.setdefault(root, instr)
            alike = (instr.attr, instr.type) == (model.attr, model.type)
            if not (merges and alike and instr not in used and len(roots) == 1 and isinstance(root, Param)):
                refused.add(root)
    return {root: instr for root, instr in found.items() if root not in refused}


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
    flow, points_to, used = ControlFlow(function), PointsTo(function), _used(function)
    return not any(
        instr.op in ATOMICS and instr in used and points_to.spaces(instr.args[0]) != {"shared"}
        for block in flow.loop_of
        for instr in block.instrs
    )


def _used(function: Function) -> set[Value]:
    return {arg for instr in function.instructions() for arg in instr.args}
