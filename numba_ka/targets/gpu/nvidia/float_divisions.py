"""Divides by a value that seldom changes with its reciprocal. Results keep all their bits.

A product with the rounded reciprocal, corrected once, is the rounded quotient, unless a step overflows
or is subnormal. See Brisebarre, Muller and Raina (2004), on division when the divisor is known in advance.
"""

from __future__ import annotations

import math
from collections import Counter
from functools import partial, reduce

from numba_ka.ir.analysis.launch_constants import launch_constants
from numba_ka.ir.analysis.loop_invariants import changing_values
from numba_ka.ir.analysis.magnitudes import moderate_floats
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, Cursor, rewrite
from numba_ka.ir.model import Const, Flags, Function, Instr, Value
from numba_ka.ir.passes.simplify import simplify
from numba_ka.targets.gpu.nvidia.rare_paths import unless

# With a divisor between this and its inverse, and a dividend and quotient above that, none is subnormal.
_LARGEST = {"float": 2.0**96, "double": 2.0**960}
_LARGEST_FOR_MODERATE = {"float": 2.0**60, "double": 2.0**480}  # divisors for which those need no test
_FEWEST_DIVISIONS = 8  # by one value, outside loops


@ir_pass
def divide_by_reciprocals(function: Function) -> None:
    """Divisions that stand side by side share a test. What a divisor alone decides is hoisted later."""
    if not (chosen := _choose(function)):
        return
    runs: dict[Instr, list[Instr]] = {}
    run: list[Instr] = []
    for instr in function.instructions():
        if instr not in chosen or any(arg in run for arg in instr.args):
            run = []
        if instr in chosen:
            run.append(instr)
            runs[instr] = run
    moderate, results = moderate_floats(function), dict[Instr, Value]()

    def expand(instr: Instr, cursor: Cursor) -> Value | None:
        if instr in runs and instr not in results:
            quick, tests = zip(*(_divide(cursor, i, i.args[0] in moderate) for i in runs[instr]), strict=True)
            holds = reduce(partial(cursor.binary, "and"), dict.fromkeys(tests))
            results.update(zip(runs[instr], unless(cursor, holds, quick, runs[instr]), strict=True))
        return results.get(instr)

    rewrite(function, expand)
    simplify(function)


def _choose(function: Function) -> set[Instr]:
    exact = [
        instr
        for instr in function.instructions()
        if instr.op == "fdiv" and (instr.type == "double" or Flags.AFN not in instr.flags)
    ]
    if not exact:
        return set()
    constants, changing = launch_constants(function), changing_values(function)
    uses = Counter(division.args[1] for division in exact)

    def gains(division: Instr) -> bool:
        divisor = division.args[1]
        if isinstance(divisor, Const):  # LLVM multiplies by the reciprocal of a power of two
            largest = _LARGEST_FOR_MODERATE[division.type]
            return 1 / largest < abs(divisor.value) < largest and abs(math.frexp(divisor.value)[0]) != 0.5
        repeats = uses[divisor] >= _FEWEST_DIVISIONS or (division in changing and divisor not in changing)
        return repeats or divisor in constants

    return {division for division in exact if division not in constants and gains(division)}


def _divide(builder: Builder, division: Instr, is_moderate: bool) -> tuple[Value, Value]:
    """A quotient, and whether it is right."""
    type, (dividend, divisor) = division.type, division.args
    number = partial(Const, type)

    def test(predicate: str, left: Value, right: Value) -> Value:
        return builder.emit("fcmp", "i1", left, right, attr=predicate)

    def within(value: Value, largest: float) -> Value:
        return builder.binary(
            "and", test("ogt", value, number(1 / largest)), test("olt", value, number(largest))
        )

    if isinstance(divisor, Const) and divisor.value < 0:
        dividend, divisor = builder.emit("fneg", type, dividend), number(-divisor.value)
    reciprocal = builder.binary("fdiv", number(1.0), divisor)
    guess = builder.binary("fmul", dividend, reciprocal)
    # With the signs this way round, a zero keeps its own if the divisor is positive.
    excess = builder.math("fma", guess, divisor, builder.emit("fneg", type, dividend))
    quotient = builder.math("fma", excess, builder.emit("fneg", type, reciprocal), guess)
    if is_moderate:
        return quotient, within(divisor, _LARGEST_FOR_MODERATE[type])
    # No quotient passes a limit of NaN, and one that overflowed on the way is NaN itself.
    largest, size = _LARGEST[type], builder.math("fabs", reciprocal)
    least = builder.select(test("ogt", size, number(1.0)), size, number(1.0))
    least = builder.binary("fmul", least, number(1 / largest))
    least = builder.select(within(size, largest), least, number(math.nan))
    zero = builder.select(within(divisor, largest), number(0.0), number(math.nan))
    is_large = test("oge", builder.math("fabs", quotient), least)
    return quotient, builder.binary("or", is_large, test("oeq", dividend, zero))
