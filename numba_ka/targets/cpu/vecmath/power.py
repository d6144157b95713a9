"""Powers and roots. They work in extra precision, so that results such as 3^2 and cbrt(27) are exact."""

from __future__ import annotations

import math

from .arithmetic import (
    at_least,
    at_most,
    by_width,
    exact_product,
    exact_sum,
    flip_sign,
    horner,
    mul_add,
    nearest_integer,
    polynomial,
    power_of_two,
    select,
    table,
    with_sign_of,
)
from .builder import DOUBLE, Term
from .exponential import LN2, LOG2_E, Exponent, exp_limit, vanishing_exponent
from .logarithm import decompose


def power(x: Term, y: Term) -> Term:
    base = abs(x)
    result = _float_power(base, y) if x.element == "float" else _double_power(base, y)
    result = select(base.equals(1.0) | y.equals(0.0), 1.0, result)

    # From `all_whole` on every float is a whole number, and from twice that an even one.
    all_whole = 2.0**x.format.fraction_bits
    size = abs(y)
    shifter = select(size < all_whole, x.like(all_whole), 0.0)
    shifted = size + shifter
    fractional = (shifted - shifter).differs(size)
    parity = select(fractional | (size >= 2 * all_whole), 0, shifted.bits() << (x.format.width - 1))
    result = flip_sign(result, parity & x.bits())
    return select(fractional & (x < 0.0) & (x > -math.inf), math.nan, result)


def _float_power(base: Term, y: Term) -> Term:
    exponent, mantissa = decompose(base)
    exponent, f, y = (value.cast("fpext", "double") for value in (exponent, mantissa - 1.0, y))
    product = mul_add(polynomial("float_pow_log2", f), f, exponent) * y
    product = at_least(at_most(product, 1000.0), -1000.0)
    n, biased = nearest_integer(product, offset=DOUBLE.bias)
    result = horner(product - n, [1.0, *table("float_pow_exp2", n)]) * power_of_two(biased)
    return result.cast("fptrunc", "float")


def _double_power(base: Term, y: Term) -> Term:
    log_high, log_low = _extended_log(base)
    high, low = exact_product(y, log_high)
    limit = exp_limit(y)
    low = select(abs(high) < limit, mul_add(y, log_low, low), 0.0)
    return _extended_exp(at_least(at_most(high, limit), vanishing_exponent(y) * LN2), low)


def _extended_log(x: Term) -> tuple[Term, Term]:
    """log(x) as a sum of two doubles, to about 64 bits.

    With u = 2 (m - 1) / (m + 1), log(m) = u + u^3 (1/12 + u^2 P(u^2)).
    """
    exponent, mantissa = decompose(x)
    f = mantissa - 1.0
    divisor, divisor_low = exact_sum(1.0, f * 0.5)
    reciprocal = 1.0 / divisor
    u = f * reciprocal
    back, back_low = exact_product(u, divisor)
    u_low = mul_add(-u, divisor_low, (f - back) - back_low) * reciprocal

    square, square_low = exact_product(u, u)
    cube, cube_low = exact_product(square, u)
    cube_low = mul_add(square_low, u, cube_low)
    twelfth, twelfth_low = table("twelfth_parts", x)
    factor, factor_low = exact_sum(twelfth, mul_add(square, polynomial("pow_log", square), twelfth_low))
    term, low = exact_product(cube, factor)
    low = mul_add(cube, factor_low, mul_add(cube_low, factor, low))
    low = mul_add(u_low, horner(square, [1.0, 1 / 4, 1 / 16]), low)  # times the derivative by u

    ln2_high, ln2_low = table("ln2_parts", x)
    high, first_error = exact_sum(exponent * ln2_high, u)
    high, second_error = exact_sum(high, term)
    return high, mul_add(exponent, ln2_low, low + first_error + second_error)


def _extended_exp(high: Term, low: Term) -> Term:
    """exp(high + low), with little error but that of the last rounding."""
    n = Exponent.nearest(high, LOG2_E)
    ln2_high, ln2_low = table("ln2_parts", high)
    r, r_low = exact_sum(mul_add(n.number, -ln2_high, high), mul_add(n.number, -ln2_low, low))
    head, head_low = exact_sum(1.0, r)
    tail = mul_add(r * r, polynomial("pow_expm1", r), mul_add(r_low, head, head_low))
    return n.scale(head + tail)


def cbrt(x: Term) -> Term:
    magnitude = abs(x)
    exponent, mantissa = decompose(magnitude)
    third, biased_third = nearest_integer(exponent, 1 / 3, x.format.bias)
    rest = mul_add(third, -3.0, exponent)  # -1, 0 or 1
    # Both parabolas pass through the three values of `rest`: 2^rest and its cube root.
    up, down = 2 ** (1 / 3), 2 ** (-1 / 3)
    reduced = mantissa * horner(rest, [1.0, 0.75, 0.25])
    root = polynomial("cbrt", mantissa - 1.0) * horner(rest, [1.0, (up - down) / 2, (up + down) / 2 - 1])

    # One step of Newton's method, with an exact residual.
    square, square_low = exact_product(root, root)
    cube, cube_low = exact_product(square, root)
    residual = (cube - reduced) + mul_add(square_low, root, cube_low)
    root = (root - residual / (square * 3.0)) * power_of_two(biased_third)
    return select(abs(exponent) < math.inf, with_sign_of(root, x), x)


def hypot(x: Term, y: Term) -> Term:
    x, y = abs(x), abs(y)
    larger = at_least(x, y)
    threshold, factor = by_width(x, 2.0**40, 2.0**400), by_width(x, 2.0**90, 2.0**700)
    huge, tiny = larger > threshold, larger < 1 / threshold

    def scale(if_tiny: float) -> Term:
        return select(huge, 1 / if_tiny, select(tiny, x.like(if_tiny), 1.0))

    into_range = scale(factor)
    a, b = x * into_range, y * into_range
    result = mul_add(a, a, b * b).intrinsic("sqrt") * scale(1 / factor)
    return select(x.equals(math.inf) | y.equals(math.inf), math.inf, result)
