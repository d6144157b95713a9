"""Addresses as in `points[corners[i], :]`, for which each lane's index is loaded again as a scalar.

That is sooner done than taking the lanes out of a vector.
"""

from __future__ import annotations

from collections.abc import Container

from numba_ka.ir.analysis.addresses import split_offset, split_pointer
from numba_ka.ir.model import Const, Instr, Value, defined_by
from numba_ka.targets.cpu.codegen.emit.text import Reg
from numba_ka.targets.cpu.codegen.lanes.values import Values
from numba_ka.targets.cpu.codegen.memory.masked_moves import FEW_LANES, Rows


def indexed_rows(values: Values, invariant: Container[Instr], pointer: Value) -> Rows | None:
    """All lanes must be active. `invariant` has the loads that may be repeated."""
    code, shapes = values.code, values.shapes
    start, (fixed, terms) = split_pointer(pointer)[0], split_offset(pointer)
    varying = [(value, scale) for value, scale in terms if not shapes.is_uniform(value)]
    if len(varying) != 1 or not shapes.is_uniform(start):
        return None
    ((index, scale),), steps = varying, list[Instr]()
    while (step := defined_by(index, "sext", "zext", "and", "freeze")) and all(
        isinstance(a, Const) for a in step.args[1:]
    ):
        steps[:0] = [step] if step.op != "freeze" else []
        index = step.args[0]
    load = defined_by(index, "load")
    if load is None or load not in invariant or not (pattern := shapes.of(load.args[0])) or pattern.guess:
        return None
    origin = values.scalar(start)
    for value, factor in terms:
        if shapes.is_uniform(value):
            origin = code.offset(origin, code.binary("mul", values.scalar(value), factor))

    def address(lane: int) -> Reg:
        each = code.reload(load.type, values.in_lane(load.args[0], lane))
        for step in steps:
            each = (
                code.binary("and", each, values.scalar(step.args[1]))
                if step.op == "and"
                else code.cast(step.op, each, step.type)
            )
        return code.offset(origin, code.binary("mul", each, scale))

    listed = list(map(address, range(values.lanes))).__getitem__ if values.lanes <= FEW_LANES else address
    return Rows(code, values.lanes, listed, fixed)
