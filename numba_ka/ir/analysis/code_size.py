"""Roughly how many machine instructions an instruction becomes."""

from __future__ import annotations

from numba_ka.ir.model import Const, Instr
from numba_ka.ir.ops import DIVISIONS, HOST_CALLS, MEETINGS
from numba_ka.ir.variants import LIBRARY_MATH

_LONG_OP = 20


def size_of(instr: Instr) -> int:
    divides = instr.op in DIVISIONS and not isinstance(instr.args[1], Const)
    long = divides or instr.operation in LIBRARY_MATH or instr.op in MEETINGS or instr.op in HOST_CALLS
    return _LONG_OP if long else 1
