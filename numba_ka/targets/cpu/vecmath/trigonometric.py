"""The circular functions and their inverses."""

from __future__ import annotations

import math

from .arithmetic import (
    by_width,
    flip_sign,
    mul_add,
    nearest_integer,
    odd_series,
    polynomial,
    select,
    table,
    with_sign_of,
)
from .builder import Term
from .huge_arguments import up_to


def _limit(x: Term) -> float:
    """Of the magnitudes for which `_reduce` is accurate."""
    return by_width(x, 2.0**17, 2.0**30 if x.builder.fma else 2.0**20)


def _reduce(magnitude: Term) -> tuple[Term, Term]:
    """r = magnitude - n * pi/2 with |r| about pi/4 at most, and an integer whose low bits hold n."""
    n, quadrant = nearest_integer(magnitude, 2 / math.pi)
    fma = magnitude.builder.fma
    widen = magnitude.element == "float" and not fma
    r, n = (value.cast("fpext", "double") if widen else value for value in (magnitude, n))
    name = "half_pi_parts" if fma else "half_pi_parts_for_float" if widen else "half_pi_short_parts"
    for part in table(name, r):
        r = mul_add(n, -part, r)
    return r.cast("fptrunc", "float") if widen else r, quadrant


def _sine_and_cosine(x: Term) -> list[Term]:
    r, quadrant = _reduce(abs(x))
    square = r * r
    sine, cosine = odd_series("sin", r, square), mul_add(square, polynomial("cos", square), 1.0)
    even, turns = (quadrant & 1).equals(0), quadrant << (x.format.width - 2)
    return [
        flip_sign(select(even, sine, cosine), turns ^ x.bits()),
        flip_sign(select(even, cosine, sine), turns + x.format.sign_bit // 2),
    ]


def sincos(x: Term) -> list[Term]:
    """Either needs both polynomials, so a kernel that wants both gets the second almost free."""
    return up_to(_limit(x), x, _sine_and_cosine, ("sin", "cos"))


def sin(x: Term) -> Term:
    return sincos(x)[0]


def cos(x: Term) -> Term:
    return sincos(x)[1]


def _tangent(x: Term) -> list[Term]:
    r, quadrant = _reduce(abs(x))
    # r cot(r) = 1 + r^2 P(r^2) converges much faster than the series of tan.
    square = r * r
    ratio = mul_add(square, polynomial("cot", square), 1.0)
    even = (quadrant & 1).equals(0)
    return [flip_sign(select(even, r, -ratio) / select(even, ratio, r), x.bits())]


def tan(x: Term) -> Term:
    return up_to(_limit(x), x, _tangent, ("tan",))[0]


def _first_quadrant_angle(y: Term, x: Term) -> Term:
    steep = y > x
    ratio = select(steep, x, y) / select(steep, y, x)
    angle = odd_series("atan", ratio, ratio * ratio)
    # The diagonal is exact, and includes inf / inf.
    return select(y.equals(x), math.pi / 4, select(steep, math.pi / 2 - angle, angle))


def atan(x: Term) -> Term:
    return with_sign_of(_first_quadrant_angle(abs(x), x.like(1.0)), x)


def atan2(y: Term, x: Term) -> Term:
    height, width = abs(y), abs(x)
    angle = select((height + width).equals(0.0), 0.0, _first_quadrant_angle(height, width))
    return with_sign_of(select(x.bits() < 0, math.pi - angle, angle), y)


def _reduced_asin(x: Term) -> tuple[Term, Term]:
    """Whether |x| < 1/2; and asin|x| if so, else acos|x| / 2."""
    magnitude = abs(x)
    central = magnitude < 0.5
    square = select(central, x * x, mul_add(magnitude, -0.5, 0.5))
    return central, odd_series("asin", select(central, magnitude, square.intrinsic("sqrt")), square)


def asin(x: Term) -> Term:
    central, angle = _reduced_asin(x)
    return with_sign_of(select(central, angle, mul_add(angle, -2.0, math.pi / 2)), x)


def acos(x: Term) -> Term:
    central, angle = _reduced_asin(x)
    angle = with_sign_of(angle, x)
    outer = mul_add(angle, 2.0, select(x < 0.0, x.like(math.pi), 0.0))
    return select(central, math.pi / 2 - angle, outer)
