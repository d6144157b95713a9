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

_RARELY = '!prof !{!"branch_weights", i32 1, i32 2000}'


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


def _sine_in_quadrant(r: Term, quadrant: Term) -> Term:
    square = r * r
    cosine = mul_add(square, polynomial("cos", square), 1.0)
    result = select((quadrant & 1).equals(0), odd_series("sin", r, square), cosine)
    return flip_sign(result, quadrant << (r.format.width - 2))


def sin(x: Term) -> Term:
    r, quadrant = _reduce(abs(x))
    return _libm_where_huge("sin", x, flip_sign(_sine_in_quadrant(r, quadrant), x.bits()))


def cos(x: Term) -> Term:
    r, quadrant = _reduce(abs(x))
    return _libm_where_huge("cos", x, _sine_in_quadrant(r, quadrant + 1))


def tan(x: Term) -> Term:
    r, quadrant = _reduce(abs(x))
    # r cot(r) = 1 + r^2 P(r^2) converges much faster than the series of tan.
    square = r * r
    ratio = mul_add(square, polynomial("cot", square), 1.0)
    even = (quadrant & 1).equals(0)
    result = select(even, r, -ratio) / select(even, ratio, r)
    return _libm_where_huge("tan", x, flip_sign(result, x.bits()))


def _libm_where_huge(name: str, x: Term, result: Term) -> Term:
    """Replace the lanes that are too large for `_reduce`, one at a time, in a loop that rarely runs."""
    builder = x.builder
    huge = abs(x) > by_width(x, 2.0**17, 2.0**30 if builder.fma else 2.0**20)
    mask, scalar = f"i{builder.lanes}", builder.lanes == 1
    builder.declare("double", name, ["double"])
    builder.declare(mask, f"llvm.cttz.{mask}", [mask, "i1"])
    builder.lines += [
        f"  %lanes = bitcast {huge} to {mask}",
        f"  %any = icmp ne {mask} %lanes, 0",
        f"  br i1 %any, label %huge, label %done, {_RARELY}",
        "huge:",
        f"  %left = phi {mask} [ %lanes, %entry ], [ %others, %huge ]",
        f"  %partial = phi {x.type} [ {result.name}, %entry ], [ %patched, %huge ]",
        f"  %lane = call {mask} @llvm.cttz.{mask}({mask} %left, i1 true)",
    ]
    argument = x.name if scalar else builder.instruction(f"extractelement {x}, {mask} %lane")
    widen, narrow = ("fpext", "fptrunc") if x.element == "float" else ("bitcast", "bitcast")
    builder.lines += [
        f"  %wide = {widen} {x.element} {argument} to double",
        f"  %exact = call double @{name}(double %wide) cold nounwind memory(none)",
        f"  %one = {narrow} double %exact to {x.element}",
        f"  %patched = bitcast {x.type} %one to {x.type}"
        if scalar
        else f"  %patched = insertelement {x.type} %partial, {x.element} %one, {mask} %lane",
        f"  %below = sub {mask} %left, 1",
        f"  %others = and {mask} %left, %below",
        f"  %more = icmp ne {mask} %others, 0",
        "  br i1 %more, label %huge, label %done",
        "done:",
    ]
    return builder.emit(x.element, f"phi {x.type} [ {result.name}, %entry ], [ %patched, %huge ]")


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
