"""Addresses that move by a run-time stride from lane to lane, as down the rows of an array."""

from __future__ import annotations

from numba_ka.lowering.ssa.model import Value, defined_by
from numba_ka.targets.cpu.codegen.shapes import Shapes
from numba_ka.targets.cpu.codegen.text import Reg, constant
from numba_ka.targets.cpu.codegen.values import Values

_DEEPEST = 8


def is_progression(shapes: Shapes, value: Value, depth: int = _DEEPEST) -> bool:
    if value.type not in ("i64", "ptr"):
        return False
    if (pattern := shapes.of(value)) is not None:
        steps = {b - a for a, b in zip(pattern.offsets, pattern.offsets[1:], strict=False)}
        return not (pattern.guess or any(pattern.parts)) and len(steps) == 1
    instr = defined_by(value, "add", "sub", "ptradd", "mul")
    if instr is None or depth == 0 or (instr.op == "mul" and not any(map(shapes.is_uniform, instr.args))):
        return False
    return all(is_progression(shapes, arg, depth - 1) for arg in instr.args)


def progression(values: Values, value: Value) -> tuple[Reg, Reg]:
    """Lane 0 of such a value, and what each further lane adds."""
    code = values.code
    if (pattern := values.shapes.of(value)) is not None:
        return values.in_lane(value, 0), constant("i64", pattern.offsets[1] - pattern.offsets[0])
    instr = defined_by(value, "add", "sub", "ptradd", "mul")
    assert instr is not None
    (left, left_step), (right, right_step) = (progression(values, arg) for arg in instr.args)
    if instr.op == "ptradd":
        return code.offset(left, right), code.binary("add", left_step, right_step)
    if instr.op != "mul":
        return code.binary(instr.op, left, right), code.binary(instr.op, left_step, right_step)
    step, factor = (right_step, left) if values.shapes.is_uniform(instr.args[0]) else (left_step, right)
    return code.binary("mul", left, right), code.binary("mul", step, factor)
