"""The values that follow a launch's data, rather than only its positions and sizes."""

from __future__ import annotations

from numba_ka.ir.model import Function, Value


def derived_from_data(function: Function) -> set[Value]:
    """A float that becomes an integer counts too."""
    found: set[Value] = set()
    for _ in range(2):  # the second time, for what loops carry
        for instr in function.instructions():
            if instr.op in ("load", "fptosi") or not found.isdisjoint(instr.args):
                found.add(instr)
    return found
