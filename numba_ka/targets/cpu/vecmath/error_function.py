"""erf and erfc, each by one formula for all arguments, since lanes cannot branch."""

from __future__ import annotations

from .arithmetic import (
    at_most,
    by_width,
    exact_product,
    mul_add,
    nearest_integer,
    polynomial,
    power_of_two,
    select,
    with_sign_of,
)
from .builder import Term
from .exponential import (
    LN2,
    LOG2_E,
    Exponent,
    exp_near_zero,
    expm1_near_zero,
    minus_ln2_times,
    vanishing_exponent,
)


def erf(x: Term) -> Term:
    """erf(a) = -expm1(log(erfc(a))), where the logarithm is -a + a P(a)."""
    magnitude = at_most(abs(x), by_width(x, 4.0, 6.0))
    logarithm = mul_add(polynomial("erf", magnitude), magnitude, -magnitude)
    n, biased = nearest_integer(logarithm, LOG2_E, x.format.bias)
    scale = power_of_two(biased)
    # One part of ln(2) is enough: its error grows with n, but is then scaled by 2^n.
    r = mul_add(n, -LN2, logarithm)
    return with_sign_of(mul_add(expm1_near_zero(r), scale, scale - 1.0), x)


def erfc(x: Term) -> Term:
    """erfc(a) = exp(-a^2) / (1 + a P((a - 3) / (a + 3)))."""
    magnitude = at_most(abs(x), (-vanishing_exponent(x) * LN2) ** 0.5)
    square, square_low = exact_product(magnitude, magnitude)
    n = Exponent.nearest(square, -LOG2_E)
    gaussian = exp_near_zero(minus_ln2_times(-square, n.number) - square_low)
    divisor = mul_add(polynomial("erfc", (magnitude - 3.0) / (magnitude + 3.0)), magnitude, 1.0)
    tail = n.scale(gaussian / divisor)
    return select(x < 0.0, 2.0 - tail, tail)
