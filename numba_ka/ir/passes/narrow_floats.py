"""Computes in float32 what is float64 only in name, as in a `np.zeros(3)` that sums float32 values."""

from __future__ import annotations

from functools import partial

import numpy as np

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.intervals import within
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Const, Function, Instr, Value, defined_by
from numba_ka.ir.ops import FLOAT_BINARY
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Specialization

_WHOLES = 2**24  # up to here, a float32 holds each


@ir_pass
def narrow_floats(function: Function, specialization: Specialization) -> None:
    """Results keep their bits: float64 has over twice the digits, so its own rounding changes none."""
    if function.uses("fpext", "fptrunc"):
        _narrow_choices(function)
        _round_before_choosing(function)
        ranges = Ranges(function, specialization, ControlFlow(function))
        ops = set(FLOAT_BINARY) - ({"fdiv"} if specialization.traits.rough_division else set())
        rewrite(function, partial(_narrow_arithmetic, ops=ops, ranges=ranges))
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


def _round_before_choosing(function: Function) -> None:
    """Of `a / n if n else 0.5`, stored as a float32, each side can then be narrowed by itself."""
    uses, flow = function.use_counts(), ControlFlow(function)
    home = {instr: block for block in function.blocks for instr in block.instrs}
    casts, replacements = [instr for instr in home if instr.op == "fptrunc"], dict[Value, Value]()
    for cast in casts:  # grows
        choice = defined_by(cast.args[0], "phi", "select")
        if choice is None or uses[choice] > 1 or home[choice] in flow.loops:
            continue
        leaves_loop = any(flow.loop_of.get(b) is not flow.loop_of.get(home[choice]) for b in choice.blocks)
        if leaves_loop or sum(isinstance(arm, Instr) for arm in _arms(choice)) > 1:
            continue
        for position, arm in enumerate(choice.args):
            if arm.type == "double":
                instrs = (choice.blocks[position] if choice.blocks else home[choice]).instrs
                casts.append(rounded := Instr("fptrunc", "float", [arm], None, cast.location))
                instrs.insert(-1 if choice.blocks else instrs.index(choice), rounded)
                choice.args[position] = rounded
        choice.type, replacements[cast] = "float", choice
    function.replace(replacements)


def _narrow_arithmetic(instr: Instr, builder: Builder, ops: set[str], ranges: Ranges) -> Value | None:
    def is_exact(value: Value) -> bool:
        if (cast := defined_by(value, "sitofp", "uitofp")) is None:
            return _as_float32(value) is not None
        return within(ranges.of(cast.args[0]), (-_WHOLES * (cast.op == "sitofp"), _WHOLES))

    def narrowed(value: Value) -> Value:
        cast = defined_by(value, "sitofp", "uitofp")
        return builder.emit(cast.op, "float", *cast.args) if cast else _as_float32(value) or value

    wide = defined_by(instr.args[0], *ops) if instr.op == "fptrunc" else None
    if wide is None or not all(map(is_exact, wide.args)):
        return None
    return builder.emit(wide.op, "float", *map(narrowed, wide.args))
