"""Settles what fastmath leaves open, since LLVM would choose differently in each version of a kernel."""

from __future__ import annotations

import numpy as np

from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.model import Const, Flags, Function

_ORDINARY = 2.0**120  # a divisor between this and its reciprocal has a normal reciprocal in float32


@ir_pass
def settle_fast_math(function: Function) -> None:
    """Divisions by constants become products. The rest is computed as written."""
    for instr in function.instructions():
        divisor = instr.args[1] if instr.op == "fdiv" and Flags.ARCP in instr.flags else None
        if isinstance(divisor, Const) and 1 / _ORDINARY < abs(divisor.value) < _ORDINARY:
            reciprocal = np.float32(1 / divisor.value) if instr.type == "float" else 1 / divisor.value
            instr.op, instr.args[1] = "fmul", Const(instr.type, float(reciprocal))
        instr.flags &= ~(Flags.ARCP | Flags.NSZ | Flags.REASSOC)
