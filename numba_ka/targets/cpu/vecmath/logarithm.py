"""Logarithms and the inverse hyperbolic functions."""

from __future__ import annotations

import math

from . import avx512
from .arithmetic import mul_add, polynomial, select, table, with_sign_of
from .builder import Term
from .exponential import LN2, LOG2_E

# From here on, sqrt(x^2 + 1) and sqrt(x^2 - 1) round to x.
_LARGE = 2.0**28


def decompose(x: Term) -> tuple[Term, Term]:
    """Floats e and m with x = 2^e * m and 0.75 <= m < 1.5.

    Unless x is positive and finite, e is log(x): an infinity or NaN. Then m is finite, or NaN if e is.
    """
    if avx512.applies_to(x):
        return avx512.decompose(x)
    form = x.format
    one_binade = 1 << form.fraction_bits
    subnormal = x < 2.0 ** (1 - form.bias)
    normal = select(subnormal, x * float(one_binade), x)
    # The addition carries into the exponent field from 1.5 upwards.
    shifted = normal.bits() + (form.bits_of(1.0) - form.bits_of(0.75))
    mantissa = ((shifted & (one_binade - 1)) + form.bits_of(0.75)).as_float()
    # SSE2 and AVX2 cannot convert an int64, so the field becomes the low bits of a large float.
    field = ((shifted >> form.fraction_bits) | form.bits_of(one_binade)).as_float()
    offset = one_binade + form.bias
    exponent = field - select(subnormal, x.like(offset + form.fraction_bits), offset)
    exponent = select(x.equals(0.0), -math.inf, select(x < math.inf, exponent, x))
    return select(x < 0.0, math.nan, exponent), mantissa


def _log_of_mantissa(mantissa: Term) -> Term:
    f = mantissa - 1.0
    if f.element == "float":
        return mul_add(f * f, polynomial("log", f), f)
    # With s = f / (2 + f), log(1 + f) = 2 atanh(s) = f - s * (f - s^2 P(s^2)).
    s = f / (mantissa + 1.0)
    square = s * s
    return mul_add(s, mul_add(square, polynomial("log", square), -f), f)


def log(x: Term) -> Term:
    exponent, mantissa = decompose(x)
    return mul_add(exponent, LN2, _log_of_mantissa(mantissa))


def log2(x: Term) -> Term:
    exponent, mantissa = decompose(x)
    return mul_add(_log_of_mantissa(mantissa), LOG2_E, exponent)


def log10(x: Term) -> Term:
    exponent, mantissa = decompose(x)
    high, low = table("log10_2_parts", x)
    # The large term is exact and comes last, so powers of ten give whole numbers.
    return mul_add(exponent, high, mul_add(_log_of_mantissa(mantissa), math.log10(math.e), exponent * low))


def _log1p(x: Term, extra_exponent: Term | None = None) -> Term:
    """log((1 + x) * 2^extra_exponent), but +0 for -0."""
    total = x + 1.0
    exponent, mantissa = decompose(total)
    if extra_exponent is not None:
        exponent = exponent + extra_exponent
    lost = (x - (total - 1.0)) / total
    lost = select(lost < 1.0, lost, 0.0)  # NaN at -1 and at infinity
    return mul_add(exponent, LN2, _log_of_mantissa(mantissa) + lost)


def log1p(x: Term) -> Term:
    return with_sign_of(_log1p(x), x)


def _log1p_or_log_of_twice(argument: Term, x: Term) -> Term:
    """log1p(argument), or log(2 x) where x is so large that the argument may have overflowed."""
    large = x > _LARGE
    return _log1p(select(large, x - 1.0, argument), select(large, x.like(1.0), 0.0))


def asinh(x: Term) -> Term:
    magnitude = abs(x)
    root = mul_add(x, x, 1.0).intrinsic("sqrt")
    argument = mul_add(magnitude, magnitude / (root + 1.0), magnitude)
    return with_sign_of(_log1p_or_log_of_twice(argument, magnitude), x)


def acosh(x: Term) -> Term:
    excess = x - 1.0
    argument = excess + mul_add(excess, excess, excess + excess).intrinsic("sqrt")
    return select(x < 1.0, math.nan, _log1p_or_log_of_twice(argument, x))


def atanh(x: Term) -> Term:
    magnitude = abs(x)
    result = _log1p((magnitude + magnitude) / (1.0 - magnitude)) * 0.5
    return with_sign_of(result, x)
