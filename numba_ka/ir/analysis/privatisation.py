"""The arrays whose atomics may go to a copy first."""

from __future__ import annotations

from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.model import Function, Instr, Param, Value
from numba_ka.ir.ops import FENCES, pointers_accessed


def privatisable_arrays(function: Function) -> dict[Value, Instr]:
    """Those that the kernel never reads, such as a histogram or a grid of sums. They must not overlap.

    Each comes with one of its atomics, which are all alike.
    """
    if not function.uses("atomic") or function.uses(*FENCES):
        return {}
    points_to, used = PointsTo(function), function.use_counts()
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
