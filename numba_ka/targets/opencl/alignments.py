"""Tells a GPU's compiler which accesses are widely aligned. It needs that to join neighbours into one."""

from __future__ import annotations

import math
from dataclasses import replace

from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.model import Buffer, Const, Function, Instr, Param, Value, constant_of
from numba_ka.specialization import ArraySpec, Specialization, leaves
from numba_ka.targets.gpu.grid import WIDE

_AS_OPERANDS = ("add", "sub", "ptradd", "phi", "or", "sext", "zext", "trunc")


@ir_pass
def state_alignments(function: Function, specialization: Specialization) -> None:
    """Aligns the buffers too. The factors start too high and fall, so that a loop's counter keeps its own."""
    function.replace({b: replace(b, alignment=max(b.alignment, WIDE)) for b in function.buffers()})
    specs = dict(leaves(specialization.arguments))
    factors: dict[Value, int] = dict.fromkeys(function.instructions(), WIDE)

    def factor(value: Value) -> int:
        if isinstance(value, Param):
            spec = specs.get(value.parameter.path) if value.type == "ptr" else None
            return spec.alignment if isinstance(spec, ArraySpec) else 1
        if isinstance(value, Const):
            return value.value if isinstance(value.value, int) else 1
        return value.alignment if isinstance(value, Buffer) else factors[value]

    def derived(instr: Instr) -> int:
        operands = [math.gcd(factor(arg), WIDE) for arg in instr.args]
        if instr.op in _AS_OPERANDS or instr.op == "select":
            return math.gcd(*operands[instr.op == "select" :])
        if instr.op == "shl":
            return operands[0] << min(max(constant_of(instr.args[1]) or 0, 0), WIDE)
        return math.prod(operands) if instr.op == "mul" else max(operands) if instr.op == "and" else 1

    changed = True
    while changed:
        changed = False
        for instr in function.instructions():
            if (found := math.gcd(derived(instr), factors[instr])) != factors[instr]:
                factors[instr], changed = found, True
    for instr in function.instructions():
        if instr.op in ("load", "store"):
            instr.attr = max(instr.alignment, math.gcd(factor(instr.args[0]), WIDE))
