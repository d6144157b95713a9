"""Counts offsets in elements rather than bytes, as OpenCL C does. Drivers vectorise by that pattern."""

from __future__ import annotations

from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Const, Function, Instr, Value, byte_size, defined_by, i64
from numba_ka.ir.ops import ACCESSES, accessed_type
from numba_ka.targets.opencl.ops import ELEMENT

_DEEPEST = 8
_ZERO = i64(0)


@ir_pass
def index_by_element(function: Function) -> None:
    """Address spaces must have been separated."""

    def expand(instr: Instr, builder: Builder) -> None:
        if instr.op in ACCESSES and (pointer := defined_by(instr.args[0], "ptradd")):
            type = accessed_type(instr)
            base, offset = pointer.args
            index, rest = _divided(builder, offset, byte_size(type), _DEEPEST)
            instr.args[0] = builder.emit(
                ELEMENT, "ptr", builder.emit("ptradd", "ptr", base, rest), index, attr=type
            )

    rewrite(function, expand)


def _divided(builder: Builder, value: Value, size: int, depth: int) -> tuple[Value, Value]:
    """The elements and the bytes that add up to `value`. Folding tidies up afterwards."""
    if size == 1:
        return value, _ZERO
    if isinstance(value, Const):
        return (_ZERO, value) if value.value % size else (i64(value.value // size), _ZERO)
    instr = defined_by(value, "add", "sub", "mul")
    if instr is None or depth == 0:
        return _ZERO, value
    left, right = instr.args
    first, second = (_divided(builder, arg, size, depth - 1) for arg in instr.args)
    if instr.op == "mul":
        for (elements, rest), factor in ((second, left), (first, right)):
            if rest == _ZERO:
                return builder.binary("mul", factor, elements), _ZERO
        return _ZERO, value
    elements, rest = (
        a if b == _ZERO else builder.binary(instr.op, a, b) for a, b in zip(first, second, strict=True)
    )
    return elements, rest
