"""Divisions as products with a reciprocal, each with a test of whether it has kept all its bits.

A product with the rounded reciprocal, corrected once, is the rounded quotient, unless a step overflows
or is subnormal. See Brisebarre, Muller and Raina (2004), on division when the divisor is known in advance.
"""

from __future__ import annotations

import math
from functools import partial

from numba_ka.ir.analysis.magnitudes import FORMATS
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Const, Value, constant_of
from numba_ka.ir.passes.constant_divisions import LARGEST_DIVISOR, times_parts, two_part_reciprocal
from numba_ka.targets.gpu.nvidia.ops import ARITHMETIC
from numba_ka.targets.gpu.nvidia.rare_paths import Quick, exceeds, high_word, with_words

# With a divisor between this and its inverse, and a dividend and quotient above that, none is subnormal.
_LARGEST = {"float": 2.0**96, "double": 2.0**960}


def by_known_divisor(builder: Builder, dividend: Value, divisor: Value, is_moderate: bool) -> Quick:
    """For one whose reciprocal the host can compute, or that can leave a loop."""
    type = divisor.type
    if not is_moderate and (parts := two_part_reciprocal(divisor)):
        least = Const(type, 2.0 ** (FORMATS[type].minexp + 2 - math.frexp(parts[1].value)[1]))
        is_zero = _compare(builder, "oeq", dividend, 0.0)
        return Quick(
            times_parts(builder, dividend, *parts),
            builder.binary("or", exceeds(builder, dividend, least), is_zero),
        )
    if isinstance(divisor, Const) and divisor.value < 0:
        dividend, divisor = builder.emit("fneg", type, dividend), Const(type, -divisor.value)
    reciprocal = builder.binary("fdiv", Const(type, 1.0), divisor)
    quotient = _corrected_product(builder, dividend, divisor, reciprocal)
    if is_moderate:
        return Quick(quotient, _within(builder, divisor, LARGEST_DIVISOR[type]))
    return Quick(quotient, _shared_test(builder, dividend, divisor, reciprocal, quotient))


def by_any_divisor(builder: Builder, dividend: Value, divisor: Value, may_be_zero: bool) -> Quick:
    """Newton's steps from the hardware's estimate, as the assembler's own division takes them."""
    type = divisor.type
    one, negated = Const(type, 1.0), builder.emit("fneg", type, divisor)
    reciprocal: Value = builder.emit(ARITHMETIC, type, divisor, attr=f"rcp.approx.ftz.f{FORMATS[type].bits}")
    if type == "double":
        reciprocal = with_words(builder, high_word(builder, reciprocal), Const("i32", 1))
        error = builder.math("fma", negated, reciprocal, one)
        reciprocal = builder.math("fma", reciprocal, builder.math("fma", error, error, error), reciprocal)
    reciprocal = builder.math("fma", reciprocal, builder.math("fma", negated, reciprocal, one), reciprocal)
    quotient = _corrected_product(builder, dividend, divisor, reciprocal)
    # An estimate that is infinite or 0, and an overflow on the way, all give a quotient of NaN or 0.
    least = Const(type, 1 / _LARGEST[type])
    holds = builder.binary("and", exceeds(builder, dividend, least), exceeds(builder, quotient, least))
    if may_be_zero:
        quotient = builder.math("copysign", quotient, builder.binary("fmul", dividend, reciprocal))
        holds = builder.binary("or", holds, _compare(builder, "oeq", dividend, 0.0))
    if (
        may_be_zero or type == "double"
    ):  # whose estimate reads too few bits to flush each subnormal reciprocal
        holds = builder.binary("and", holds, exceeds(builder, reciprocal, least))
    return Quick(quotient, holds)


def _corrected_product(builder: Builder, dividend: Value, divisor: Value, reciprocal: Value) -> Value:
    """With the signs this way round, a zero keeps its own if the divisor is positive."""
    guess = reciprocal if constant_of(dividend) == 1 else builder.binary("fmul", dividend, reciprocal)
    excess = builder.math("fma", guess, divisor, builder.emit("fneg", guess.type, dividend))
    return builder.math("fma", excess, builder.emit("fneg", guess.type, reciprocal), guess)


def _shared_test(
    builder: Builder, dividend: Value, divisor: Value, reciprocal: Value, quotient: Value
) -> Value:
    """Most of it follows from the divisor alone. It lets a dividend of zero pass.

    No quotient passes a limit of NaN, and one that overflowed on the way is NaN itself.
    """
    number, largest = partial(Const, divisor.type), _LARGEST[divisor.type]
    size = builder.math("fabs", reciprocal)
    least = builder.select(_compare(builder, "ogt", size, 1.0), size, number(1.0))
    least = builder.binary("fmul", least, number(1 / largest))
    least = builder.select(_within(builder, size, largest), least, number(math.nan))
    zero = builder.select(_within(builder, divisor, largest), number(0.0), number(math.nan))
    is_zero = builder.emit("fcmp", "i1", dividend, zero, attr="oeq")
    return builder.binary("or", exceeds(builder, quotient, least), is_zero)


def _within(builder: Builder, value: Value, largest: float) -> Value:
    return builder.binary(
        "and", _compare(builder, "ogt", value, 1 / largest), _compare(builder, "olt", value, largest)
    )


def _compare(builder: Builder, predicate: str, value: Value, number: float) -> Value:
    return builder.emit("fcmp", "i1", value, Const(value.type, number), attr=predicate)
