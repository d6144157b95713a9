"""Computes in integers the floats that only hold small whole numbers, as a `total = 0.0` that sums pixels."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.data_flow import derived_from_data, loads_small_integers
from numba_ka.ir.analysis.intervals import within
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import FLOATS, Const, Function, Instr, Value, i64
from numba_ka.ir.passes.simplify import simplify_with_ranges
from numba_ka.specialization import Specialization

_TWINS = {"fadd": "add", "fsub": "sub", "fmul": "mul", "phi": "phi", "select": "select"}
_CASTS = {"sitofp": "sext", "uitofp": "zext"}
_LIMITS = {"float": 2**24, "double": 2**31 - 1}  # of what is exact, and fits narrow lanes


@ir_pass
def compute_wholes_as_integers(function: Function, specialization: Specialization) -> None:
    if not loads_small_integers(function):
        return
    from_data = derived_from_data(function)
    floats = [instr for instr in function.instructions() if instr.type in FLOATS]
    wholes = _closed([i for i in floats if i.op in _TWINS or (i.op in _CASTS and i in from_data)])
    if not any(instr.op in ("fadd", "fsub") and instr in from_data for instr in wholes):
        return
    twins = _add_twins(function, wholes)
    ranges = Ranges(function, specialization, ControlFlow(function))
    exact = _closed(
        instr
        for instr in wholes
        if within(
            ranges.of(twins[instr]), (-_LIMITS[instr.type] * (instr.op != "uitofp"), _LIMITS[instr.type])
        )
    )

    def has_sign_of_zero(instr: Instr) -> bool:
        factors = _operands(instr) if instr.op == "fmul" and instr.args[0] is not instr.args[1] else []
        return any(ranges.of(_twin(factor, twins))[0] < 0 for factor in factors)

    replaced = exact - _perhaps_negative_zero(exact, has_sign_of_zero)
    replacements: dict[Value, Value] = {}
    for block in function.blocks:
        phis, rest = block.phis, block.instrs[len(block.phis) :]
        casts: dict[Value, Instr] = {
            instr: Instr("sitofp", instr.type, [twins[instr]], None, instr.location)
            for instr in block.instrs
            if instr in replaced and instr in from_data and instr.op not in _CASTS
        }
        block.instrs = [
            *phis,
            *(casts[phi] for phi in phis if phi in casts),
            *(casts.get(i, i) for i in rest),
        ]
        replacements.update(casts)
    function.replace(replacements)
    simplify_with_ranges(function, specialization)


def _operands(instr: Instr) -> list[Value]:
    return [arg for arg in instr.args if arg.type in FLOATS]


def _is_whole(value: Value) -> bool:
    if not (isinstance(value, Const) and abs(value.value) <= _LIMITS["float"]):
        return False
    return value.value % 1 == 0 and (value.value != 0 or math.copysign(1, value.value) > 0)


def _closed(instrs: Iterable[Instr]) -> set[Instr]:
    """The most of them whose float operands are all among them, or whole constants."""
    kept, users = set(instrs), defaultdict[Value, list[Instr]](list)
    for instr in kept:
        for operand in _operands(instr):
            users[operand].append(instr)
    pending = [value for value in users if value not in kept and not _is_whole(value)]
    while pending:
        dropped = kept.intersection(users[pending.pop()])
        kept -= dropped
        pending += dropped
    return kept


def _add_twins(function: Function, wholes: set[Instr]) -> dict[Value, Value]:
    """An integer before each."""
    twins: dict[Value, Value] = {}
    copies: dict[Instr, Instr] = {}
    for block in function.blocks:
        instrs, block.instrs = block.instrs, []
        for instr in instrs:
            if instr in wholes and instr.op in _CASTS:
                twins[instr] = Builder(block.instrs).resize(instr.args[0], "i64", _CASTS[instr.op])
            elif instr in wholes:
                copies[instr] = Instr(_TWINS[instr.op], "i64", (), None, instr.location, instr.blocks)
                twins[instr] = copies[instr]
                block.instrs.append(copies[instr])
            block.instrs.append(instr)
    for instr, copy in copies.items():
        copy.args = [_twin(arg, twins) if arg.type in FLOATS else arg for arg in instr.args]
    return twins


def _twin(value: Value, twins: dict[Value, Value]) -> Value:
    return i64(int(value.value)) if isinstance(value, Const) else twins[value]


def _perhaps_negative_zero(wholes: set[Instr], is_source: Callable[[Instr], bool]) -> set[Instr]:
    """A product can be. A sum is only if both its terms are, and a difference if its first is."""
    found = set(filter(is_source, wholes))

    def inherits(instr: Instr) -> bool:
        operands = _operands(instr)[: 1 if instr.op == "fsub" else None]
        return (all if instr.op == "fadd" else any)(operand in found for operand in operands)

    while more := set(filter(inherits, wholes - found)):
        found |= more
    return found
