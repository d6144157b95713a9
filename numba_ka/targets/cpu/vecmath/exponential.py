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


class Exponent(NamedTuple):
    """A whole number n with |n| < 2 * bias, so that 2^n is the product of two normal floats."""

    number: Term
    twice_biased: Term  # its low bits hold n + 2 * bias

    @classmethod
    def nearest(cls, x: Term, factor: float = 1.0) -> Exponent:
        return cls(*nearest_integer(x, factor, 2 * x.format.bias))

    def scale(self, x: Term) -> Term:
        """x * 2^n for x near 1, rounded once even if the result is subnormal."""
        # A product that underflows is ten times as slow on Intel's cores, even where it rounds to zero.
        x = select(self.number < -(x.format.bias + x.format.fraction_bits), 0.0, x)
        if avx512.applies_to(x):
            return avx512.scale(x, self.number)
        half = self.twice_biased >> 1
        return x * power_of_two(half) * power_of_two(self.twice_biased - half)


def exp_limit(x: Term) -> float:
    """A magnitude at which exp has overflowed or vanished, but whose n an `Exponent` still holds."""
    return by_width(x, 168.0, 1369.0)


def clamp(x: Term, limit: float) -> Term:
    return at_least(at_most(x, limit), -limit)


def _clamp_argument(x: Term, limit: float) -> Term:
    # AVX-512 scales the zero that stands for underflow by any n, so it needs no lower limit.
    return at_most(x, limit) if avx512.applies_to(x) else clamp(x, limit)


def minus_ln2_times(x: Term, n: Term) -> Term:
    high, low = table("ln2_parts", x)
    return mul_add(n, -low, mul_add(n, -high, x))


def exp_near_zero(r: Term) -> Term:
    """exp(r) for |r| <= ln(2) / 2."""
    return mul_add(polynomial("exp", r), r, 1.0)


def expm1_near_zero(r: Term) -> Term:
    return mul_add(r * r, polynomial("expm1", r), r)


def exp(x: Term) -> Term:
    x = _clamp_argument(x, exp_limit(x))
    n = Exponent.nearest(x, LOG2_E)
    return n.scale(exp_near_zero(minus_ln2_times(x, n.number)))


def exp2(x: Term) -> Term:
    x = _clamp_argument(x, exp_limit(x) * LOG2_E)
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
