"""Addresses that move evenly along and down a gang, also by run-time strides."""

from __future__ import annotations

from itertools import accumulate
from typing import NamedTuple

from numba_ka.ir.model import Value, constant_of, defined_by
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, constant
from numba_ka.targets.cpu.codegen.lanes.pattern_analysis import Shapes
from numba_ka.targets.cpu.codegen.lanes.values import Values

_DEEPEST = 8
_LINEAR = ("add", "sub", "ptradd", "mul")


class Steps(NamedTuple):
    """What a value gains from one lane to the next, and from row to row. None if not a constant."""

    along: int | None
    down: int | None


class Progression(NamedTuple):
    rows: list[Reg]  # the first lane of each
    step: Reg

    def along(self, code: Code, row: Reg, lanes: int) -> list[Reg]:
        return list(accumulate([self.step] * (lanes - 1), code.offset, initial=row))


def find_steps(shapes: Shapes, value: Value, depth: int = _DEEPEST) -> Steps | None:
    if value.type not in ("i64", "ptr"):
        return None
    if steps := _of_pattern(shapes, value):
        return steps
    instr = defined_by(value, *_LINEAR)
    if instr is None or depth == 0:
        return None
    left, right = (find_steps(shapes, arg, depth - 1) for arg in instr.args)
    if left is None or right is None:
        return None
    if instr.op != "mul":
        sign = -1 if instr.op == "sub" else 1
        return Steps(
            *(None if a is None or b is None else a + sign * b for a, b in zip(left, right, strict=True))
        )
    for steps, other, factor in ((left, right, instr.args[1]), (right, left, instr.args[0])):
        if other == (0, 0):
            number = constant_of(factor)
            return Steps(*(step and (None if number is None else step * number) for step in steps))
    return None


def _of_pattern(shapes: Shapes, value: Value) -> Steps | None:
    pattern, width = shapes.of(value), shapes.gang.shape[-1]
    if pattern is None or pattern.guess or any(pattern.parts):
        return None
    offsets = [offset - pattern.offsets[0] for offset in pattern.offsets]
    along, down = offsets[1] if width > 1 else 0, offsets[width] if width < len(offsets) else 0
    even = all(offset == lane % width * along + lane // width * down for lane, offset in enumerate(offsets))
    return Steps(along, down) if even else None


def progression(values: Values, value: Value) -> Progression:
    """Of a value that has steps."""
    first, along, down = _evaluate(values, value)
    rows = [first]
    for _ in range(1, values.lanes // values.shapes.gang.shape[-1]):
        rows.append(values.code.offset(rows[-1], down))
    return Progression(rows, along)


def _evaluate(values: Values, value: Value) -> tuple[Reg, Reg, Reg]:
    """Lane 0, and the two steps."""
    code = values.code
    if steps := _of_pattern(values.shapes, value):
        return values.in_lane(value, 0), constant("i64", steps.along), constant("i64", steps.down)
    instr = defined_by(value, *_LINEAR)
    assert instr is not None
    (a, a_along, a_down), (b, b_along, b_down) = (_evaluate(values, arg) for arg in instr.args)
    if instr.op == "mul":
        if find_steps(values.shapes, instr.args[0]) == (0, 0):
            a, b, a_along, a_down = b, a, b_along, b_down
        return code.binary("mul", a, b), code.binary("mul", a_along, b), code.binary("mul", a_down, b)
    op = "sub" if instr.op == "sub" else "add"
    first = code.offset(a, b) if instr.op == "ptradd" else code.binary(op, a, b)
    return first, code.binary(op, a_along, b_along), code.binary(op, a_down, b_down)
