"""The values that follow a launch's data, rather than only its positions and sizes."""

from __future__ import annotations

from collections.abc import Iterable

from numba_ka.ir.model import Function, Value


def derived_from_data(function: Function) -> set[Value]:
    """A float that becomes an integer counts too."""
    return derived_from(function, (i for i in function.instructions() if i.op in ("load", "fptosi")))


def derived_from(function: Function, sources: Iterable[Value]) -> set[Value]:
    found = set(sources)
    for _ in range(2):  # the second time, for what loops carry
        for instr in function.instructions():
            if not found.isdisjoint(instr.args):
                found.add(instr)
    return found


def loads_small_integers(function: Function) -> bool:
    return any(instr.op == "load" and instr.type in ("i8", "i16") for instr in function.instructions())
