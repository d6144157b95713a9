"""Computes in float32 what is float64 only in name, as in a `np.zeros(3)` that sums float32 values."""

from __future__ import annotations

import numpy as np

from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import BITS, Const, Function, Instr, Value, defined_by
from numba_ka.ir.ops import FLOAT_BINARY
from numba_ka.ir.passes.simplify import simplify


@ir_pass
def narrow_floats(function: Function) -> None:
    """Results keep their bits: float64 has over twice the digits, so its own rounding changes none."""
    if function.uses("fpext", "fptrunc"):
        _narrow_choices(function)
        rewrite(function, _narrow_arithmetic)
        simplify(function)


def _as_float32(value: Value) -> Value | None:
    if widening := defined_by(value, "fpext"):
        return widening.args[0]
    with np.errstate(over="ignore"):
        is_exact = isinstance(value, Const) and float(np.float32(value.value)) == value.value
    return Const("float", value.value) if isinstance(value, Const) and is_exact else None


def _arms(choice: Instr) -> list[Value]:
    return [arg for arg in choice.args if arg.type == "double"]


def _narrow_choices(function: Function) -> None:
    """The phis and selects that only ever choose among float32 values."""
    choices = {i for i in function.instructions() if i.op in ("phi", "select") and i.type == "double"}
    while wide := {c for c in choices if not all(arm in choices or _as_float32(arm) for arm in _arms(c))}:
        choices -= wide
    widened: dict[Value, Instr] = {c: Instr("fpext", "double", [c], None, c.location) for c in choices}
    for instr in function.instructions():
        if instr in choices:
            instr.args = [_as_float32(arg) or arg if arg.type == "double" else arg for arg in instr.args]
        else:
            instr.args = [widened.get(arg, arg) for arg in instr.args]
    for choice in choices:
        choice.type = "float"
    for block in function.blocks:
        phis = block.phis
        rest = [step for instr in block.instrs[len(phis) :] for step in (instr, widened.get(instr)) if step]
        block.instrs = [*phis, *(widened[phi] for phi in phis if phi in widened), *rest]


def _short_integer(value: Value) -> Value | None:
    """The integer of 16 bits at most that a float was made from, as in `pixel / 255`."""
    if (cast := defined_by(value, "sitofp", "uitofp")) is None:
        return None
    widened = defined_by(cast.args[0], "zext", "sext" if cast.op == "sitofp" else "zext")
    return widened if widened and BITS[widened.args[0].type] <= 16 else None


def _narrow_arithmetic(instr: Instr, builder: Builder) -> Value | None:
    wide = defined_by(instr.args[0], *FLOAT_BINARY) if instr.op == "fptrunc" else None
    exact = [
        number for arg in (wide.args if wide else ()) if (number := _as_float32(arg) or _short_integer(arg))
    ]
    if wide is None or len(exact) < len(wide.args):
        return None
    operands = [x if x.type == "float" else builder.emit("sitofp", "float", x) for x in exact]
    return builder.emit(wide.op, "float", *operands)
