"""Which array or buffer each pointer leads into."""

from __future__ import annotations

from numba_ka.ir.model import Buffer, Const, Function, Instr, Param, Value
from numba_ka.ir.ops import ops_where

_DERIVING = ops_where(lambda op: op.forwards)


def may_alias(one: frozenset[Value], other: frozenset[Value], disjoint: bool) -> bool:
    """For two sets of roots, in a launch whose arrays may be `disjoint`. An instruction may lead anywhere."""
    if not one.isdisjoint(other) or any(isinstance(root, Instr) for root in one | other):
        return bool(one and other)
    return not disjoint and all(any(isinstance(root, Param) for root in side) for side in (one, other))


class PointsTo:
    """A root is a parameter, a buffer, or an instruction that makes a pointer from nothing known."""

    def __init__(self, function: Function) -> None:
        self._roots: dict[Value, frozenset[Value]] = {}
        derived = [i for i in function.instructions() if i.type == "ptr" and i.op in _DERIVING]
        changed = True
        while changed:
            changed = False
            for instr in derived:
                roots = frozenset().union(*(self.of(a) for a in instr.args if a.type == "ptr"))
                if roots != self._roots.get(instr):
                    self._roots[instr], changed = roots, True

    def of(self, pointer: Value) -> frozenset[Value]:
        if isinstance(pointer, Const) or (isinstance(pointer, Instr) and pointer.op in _DERIVING):
            return self._roots.get(pointer, frozenset())
        if isinstance(pointer, Instr) and pointer.op == "restore":
            return pointer.slot.roots
        return frozenset({pointer})

    def spaces(self, pointer: Value) -> set[str]:
        """Out of "global", "shared", "private", "constant" and "unknown"."""
        return {
            root.space if isinstance(root, Buffer) else "global" if isinstance(root, Param) else "unknown"
            for root in self.of(pointer)
        }
