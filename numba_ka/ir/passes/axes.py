"""The order in which a target takes the axes of a launch without groups."""

from __future__ import annotations

from numba_ka.ir.model import Function


def ending_in(inner: int, rank: int) -> tuple[int, ...]:
    """From the slowest axis to `inner`. If that is the first, memory is likely in Fortran's order."""
    outer = [axis for axis in range(rank) if axis != inner]
    return (*(reversed(outer) if inner == 0 else outer), inner)


def renumber_axes(function: Function, order: tuple[int, ...]) -> None:
    """`global_id` then counts them in that order."""
    for instr in function.instructions():
        if instr.op == "global_id":
            instr.attr = order.index(instr.axis)
