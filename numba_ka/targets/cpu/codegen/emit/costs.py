"""Roughly how many simple instructions each one is worth."""

from __future__ import annotations

from numba_ka.ir.model import Instr
from numba_ka.ir.ops import OPS, Scope
from numba_ka.ir.variants import LIBRARY_MATH

_MATH, _LOCK, _REPORT = 20, 100, 10_000


def cost_of(instr: Instr) -> int:
    op = OPS[instr.op]
    if op.name == "report":
        return _REPORT
    if op.orders is Scope.DEVICE or (op.atomic and op.reads and op.writes):
        return _LOCK
    return _MATH if instr.operation in LIBRARY_MATH else int(op.name != "phi")
