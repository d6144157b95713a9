"""Exponentials and the hyperbolic functions."""

from __future__ import annotations

import math
from typing import NamedTuple

from . import avx512
from .arithmetic import (
    at_least,
    at_most,
    by_width,
    horner,
    mul_add,
    nearest_integer,
    odd_series,
    polynomial,
    power_of_two,
    select,
    table,
    with_sign_of,
)
from .builder import Term

LN2 = math.log(2)
LOG2_E = 1 / LN2


def _spare_binades(x: Term) -> int:
    return x.format.fraction_bits + 1


def vanishing_exponent(x: Term) -> int:
    """The greatest n for which 2^n times anything near 1 rounds to zero."""
    return -x.format.bias - _spare_binades(x)


class Exponent(NamedTuple):
    """A whole number n, from `vanishing_exponent` up to that of exp(`exp_limit`)."""

    number: Term
    field: Term  # its low bits hold n - vanishing_exponent

    @classmethod
    def nearest(cls, x: Term, factor: float = 1.0) -> Exponent:
        return cls(*nearest_integer(x, factor, -vanishing_exponent(x)))

    def scale(self, x: Term) -> Term:
        """x * 2^n for x near 1, rounded once even if the result is subnormal.

        A product that underflows is ten times as slow on Intel's cores, even where it rounds to zero. So a
        result that vanishes gets a factor of zero.
        """
        if avx512.applies_to(x):
            return avx512.scale(select(self.number < vanishing_exponent(x) + 1, 0.0, x), self.number)
        form = x.format
        whole = self.field << form.fraction_bits
        finite = _lesser_exponent(whole, 2 * form.bias << form.fraction_bits)
        rest = whole - finite + form.bits_of(2.0 ** -_spare_binades(x))
        return x * rest.as_float() * finite.as_float()


def _lesser_exponent(bits: Term, limit: int) -> Term:
    """AVX2 has no minimum of 64-bit lanes, but their low halves are zero."""
    builder = bits.builder
    if bits.element == "i32" or builder.lanes == 1:
        return bits.intrinsic("umin", limit)
    halves = builder.with_lanes(2 * builder.lanes)
    words = halves.emit("i32", f"bitcast {bits} to {halves.type_of('i32')}").intrinsic("umin", limit >> 32)
    return builder.emit("i64", f"bitcast {words} to {bits.type}")


def exp_limit(x: Term) -> float:
    """An argument at which exp has overflowed, but whose n an `Exponent` still holds."""
    return by_width(x, 168.0, 1369.0)


def _not_vanished(x: Term, ln_base: float = 1.0) -> Term:
    # AVX-512 scales the zero that stands for underflow by any n, so it needs no lower limit.
    return x if avx512.applies_to(x) else at_least(x, vanishing_exponent(x) * LN2 / ln_base)


def minus_ln2_times(x: Term, n: Term) -> Term:
    high, low = table("ln2_parts", x)
    return mul_add(n, -low, mul_add(n, -high, x))


def exp_near_zero(r: Term) -> Term:
    """exp(r) for |r| <= ln(2) / 2."""
    return mul_add(polynomial("exp", r), r, 1.0)


def expm1_near_zero(r: Term) -> Term:
    return mul_add(r * r, polynomial("expm1", r), r)


def exp(x: Term) -> Term:
    x = _not_vanished(at_most(x, exp_limit(x)))
    n = Exponent.nearest(x, LOG2_E)
    return n.scale(exp_near_zero(minus_ln2_times(x, n.number)))


def exp_of_negative(x: Term) -> Term:
    """The bits of `exp` where x is not positive. One factor then scales any result."""
    x = _not_vanished(x)
    n = Exponent.nearest(x, LOG2_E)
    r = minus_ln2_times(x, n.number)
    if avx512.applies_to(x):
        return n.scale(exp_near_zero(r))
    shrink = 2.0 ** -_spare_binades(x)
    return mul_add(polynomial("exp", r, shrink), r, shrink) * power_of_two(n.field)


def exp2(x: Term) -> Term:
    x = _not_vanished(at_most(x, exp_limit(x) * LOG2_E), LN2)
    n = Exponent.nearest(x)
    return n.scale(horner(x - n.number, [1.0, *table("exp2", x)]))


def _scaled_expm1(x: Term, shift: int) -> Term:
    """expm1(x) * 2^shift, where exp(x) * 2^shift is a normal number."""
    n, biased = nearest_integer(x, LOG2_E, x.format.bias + shift)
    scale = power_of_two(biased)
    return mul_add(expm1_near_zero(minus_ln2_times(x, n)), scale, scale - 2.0**shift)


def expm1(x: Term) -> Term:
    # Halving keeps 2^n finite for the largest finite results.
    half = _scaled_expm1(at_least(at_most(x, by_width(x, 89.0, 710.0)), -40.0), -1)
    return select(abs(x) < 2.0**-60, x, half + half)


def tanh(x: Term) -> Term:
    magnitude = at_most(abs(x), 20.0)
    grown = _scaled_expm1(magnitude + magnitude, 0)
    return with_sign_of(grown / (grown + 2.0), x)


def _half_exp(magnitude: Term) -> Term:
    """exp(magnitude) / 2, which is finite for a little longer than exp."""
    magnitude = at_most(magnitude, exp_limit(magnitude))
    n = Exponent.nearest(magnitude, LOG2_E)
    return n.scale(exp_near_zero(minus_ln2_times(magnitude, n.number)) * 0.5)


def cosh(x: Term) -> Term:
    half = _half_exp(abs(x))
    return half + 0.25 / half


def sinh(x: Term) -> Term:
    magnitude = abs(x)
    half = _half_exp(magnitude)
    small = odd_series("sinh", magnitude, x * x)
    return with_sign_of(select(magnitude < 1.0, small, half - 0.25 / half), x)
