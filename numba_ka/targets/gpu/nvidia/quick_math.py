"""Gives divisions and square roots forms without branches, and each stretch of them one test.

Where an operand is extreme, the stretch runs again as the source has it.
"""

from __future__ import annotations

from collections import Counter
from functools import partial, reduce

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.launch_constants import launch_constants
from numba_ka.ir.analysis.loop_invariants import changing_values, hoistable_values
from numba_ka.ir.analysis.magnitudes import moderate_floats
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, Cursor, rewrite
from numba_ka.ir.model import Const, Function, Instr, Value, operands_first
from numba_ka.ir.passes.constant_divisions import divide_by_short_constants, is_exact_division
from numba_ka.ir.passes.float_shortcuts import shorten_half_powers
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.nvidia import float_divisions as divisions
from numba_ka.targets.gpu.nvidia.delay_divisions import delay_divisions
from numba_ka.targets.gpu.nvidia.rare_paths import Quick, pinned
from numba_ka.targets.gpu.nvidia.square_roots import square_root

_SCALING = ("fmul", "fneg", "fabs", "fpext", "fptrunc")


@ir_pass
def shorten_math(function: Function, specialization: Specialization) -> None:
    """Divisions and roots keep their bits. What a divisor alone decides is merged and hoisted later."""
    fuses = specialization.options.fma  # otherwise the code can be checked for having no multiply-add
    if fuses:
        if any(instr.operation == "pow" for instr in function.instructions()):
            shorten_half_powers(function, _computed_once(function, specialization))
        divide_by_short_constants(function)
    slow = {instr for instr in function.instructions() if _hides_branch(instr, specialization)}
    if not slow:
        return
    slow -= _computed_once(function, specialization)
    if (stretches := delay_divisions(function, slow)) and fuses:
        _shorten(function, stretches, _Forms(function, slow))
        simplify(function)


def _computed_once(function: Function, specialization: Specialization) -> set[Value]:
    """By the host, or before a loop. A branch would keep them where they are."""
    return launch_constants(function) | hoistable_values(function, specialization)


def _hides_branch(instr: Instr, specialization: Specialization) -> bool:
    if instr.operation == "sqrt":
        return instr.type == "double" or not (specialization.options.fastmath and specialization.options.fma)
    return is_exact_division(instr)


class _Forms:
    def __init__(self, function: Function, slow: set[Instr]) -> None:
        self.slow, self.moderate = slow, moderate_floats(function)
        self.constants, self.changing = launch_constants(function), changing_values(function)
        flow = ControlFlow(function)
        self.cold = {
            i for block in flow.order if flow.loops and block not in flow.loop_of for i in block.instrs
        }
        self.uses = Counter(instr.args[1] for instr in slow if instr.op == "fdiv")

    def pays(self, stretch: list[Instr]) -> bool:
        """A lone division or root is no quicker than the assembler's, and around loops none matters."""
        first, *others = (instr for instr in stretch if instr in self.slow)
        if first in self.cold:
            return any(i.op == "fdiv" and self._has_known_divisor(i) for i in (first, *others))
        if others or first.op != "fdiv":
            return bool(others)
        return self._has_known_divisor(first) or self.uses[first.args[1]] > 1

    def _has_known_divisor(self, division: Instr) -> bool:
        divisor = division.args[1]
        is_invariant = division in self.changing and divisor not in self.changing
        return isinstance(divisor, Const) or divisor in self.constants or is_invariant

    def write(self, builder: Builder, instr: Instr, operands: list[Value]) -> Quick:
        if instr.operation == "sqrt":
            return square_root(builder, *operands)
        dividend, divisor = operands
        if self._has_known_divisor(instr):
            return divisions.by_known_divisor(builder, dividend, divisor, instr.args[0] in self.moderate)
        return divisions.by_any_divisor(builder, dividend, divisor, self._is_often_zero(instr.args[0]))

    def _is_often_zero(self, value: Value) -> bool:
        """As a residual or a gradient is. Three instructions then keep it on the quick path."""
        factors = operands_first(value, self.constants, lambda step: step.operation in _SCALING)
        return any(factor.operation not in (*_SCALING, "load", "exp") for factor in factors)


def _shorten(function: Function, stretches: list[list[Instr]], forms: _Forms) -> None:
    stretch_of = {instr: stretch for stretch in stretches if forms.pays(stretch) for instr in stretch}
    needed = {
        arg
        for user in function.instructions()
        for arg in user.args
        if isinstance(arg, Instr) and stretch_of.get(arg) is not stretch_of.get(user)
    }
    results: dict[Value, Value] = {}

    def expand(instr: Instr, cursor: Cursor) -> Value | None:
        if instr in stretch_of and instr not in results:
            results.update(_write_stretch(cursor, stretch_of[instr], forms, needed))
        return results.get(instr)

    rewrite(function, expand)


def _write_stretch(
    cursor: Cursor, stretch: list[Instr], forms: _Forms, needed: set[Instr]
) -> dict[Value, Value]:
    quick, exact, tests = dict[Value, Value](), dict[Value, Value](), list[Value]()
    for instr in stretch:
        if instr in forms.slow:
            quick[instr], holds = forms.write(cursor, instr, [quick.get(arg, arg) for arg in instr.args])
            tests.append(holds)
        else:
            cursor.copy(instr, quick)
    before = cursor.block
    with cursor.only_if(cursor.binary("xor", reduce(partial(cursor.binary, "and"), tests), 1)):
        for instr in stretch:
            if instr in forms.slow:
                operands = [pinned(cursor, exact.get(arg, arg)) for arg in instr.args]
                exact[instr] = cursor.emit(instr.op, instr.type, *operands, attr=instr.attr)
            else:
                cursor.copy(instr, exact)
        rare = cursor.block
    return quick | {i: cursor.phi({before: quick[i], rare: exact[i]}) for i in stretch if i in needed}
