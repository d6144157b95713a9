"""Which array or buffer each pointer leads into."""

from __future__ import annotations

from collections.abc import Callable

from numba_ka.lowering.ssa.model import Buffer, Const, Function, Instr, Param, Value, defined_by
from numba_ka.lowering.ssa.ops import ops_where

_MOST_TERMS = 16
_DERIVING = ops_where(lambda op: op.forwards)


class Origins:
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


def split_pointer(pointer: Value) -> tuple[Value, list[Value]]:
    """The start of a chain of `ptradd`, and the byte offsets added to it."""
    offsets = []
    while isinstance(pointer, Instr) and pointer.op == "ptradd":
        offsets.append(pointer.args[1])
        pointer = pointer.args[0]
    return pointer, offsets[::-1]


def linear_terms(
    offsets: list[Value], is_whole: Callable[[Value], bool] | None = None
) -> list[tuple[Value, int]]:
    """Offsets as a wrapping sum of values times constants. Those that pass `is_whole` stay in one piece."""
    pending, terms = [(offset, 1) for offset in offsets], list[tuple[Value, int]]()
    while pending:
        value, scale = pending.pop()
        step = defined_by(value, "add", "mul")
        if step is None or len(terms) + len(pending) > _MOST_TERMS or (is_whole and is_whole(value)):
            terms.append((value, scale))
        elif step.op == "add":
            pending += [(arg, scale) for arg in step.args]
        elif isinstance(step.args[1], Const):
            pending.append((step.args[0], scale * step.args[1].value))
        else:
            terms.append((value, scale))
    return terms
