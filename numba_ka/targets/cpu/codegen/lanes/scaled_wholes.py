"""Products like `box * round(dx / box)`, which are float64 by the number rules and then meet a float32."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from numba_ka.ir.model import Instr, Value, constant_of, defined_by
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, constant

_LEAST_NORMAL = 2.0**-126


class ScaledWhole(NamedTuple):
    scale: Value  # a float64 that all lanes share
    whole: Value  # a float32 without a fraction


def find_scaled_whole(cast: Instr, is_uniform: Callable[[Value], bool]) -> ScaledWhole | None:
    product = defined_by(cast.args[0], "fmul") if cast.op == "fptrunc" else None
    for scale, other in (product.args, product.args[::-1]) if product else ():
        if is_uniform(scale) and (widened := defined_by(other, "fpext")) and _is_whole(widened.args[0]):
            return ScaledWhole(scale, widened.args[0])
    return None


def _is_whole(value: Value) -> bool:
    if (total := defined_by(value, "fadd")) and constant_of(total.args[1]) == 0:
        value = total.args[0]
    return isinstance(value, Instr) and value.operation in ("floor", "ceil", "trunc", "rint", "round")


def multiply(code: Code, scale: Reg, whole: Reg, mask: Reg | None) -> Reg:
    """float32 gives the same bits if it holds the scale, or if the other factor lies between -2 and 2."""
    narrow = code.cast("fptrunc", scale, "float")
    size = code.intrinsic("fabs", narrow)
    normal = code.binary("and", code.compare("ogt", size, _LEAST_NORMAL), code.compare("olt", size, math.inf))
    exact = code.compare("oeq", code.cast("fpext", narrow, "double"), scale)
    limit, holds = code.select(normal, constant("float", 2.0), -1.0), code.initialised(exact)
    with code.when(code.negate(exact)):
        beyond = code.compare("ogt", code.intrinsic("fabs", whole), limit)
        code.set(holds, code.negate(code.any(code.let(*beyond[:2], f"freeze {beyond}"), mask)))
    return code.either(
        code.get(holds),
        lambda: code.binary("fmul", whole, narrow),
        lambda: code.cast(
            "fptrunc", code.binary("fmul", code.cast("fpext", whole, "double"), scale), "float"
        ),
    )
