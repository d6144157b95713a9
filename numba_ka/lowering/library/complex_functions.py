"""`cmath` and NumPy's functions of complex numbers, with the special values of C99's Annex G.

The inverse functions use Kahan's formulas, from "Branch Cuts for Complex Elementary Functions".
"""

from __future__ import annotations

import cmath
import math
from typing import Any

import numpy as np

from numba_ka.lowering.library.complexes import COMPLEX, NUMBER, NUMBERS, parts
from numba_ka.typing.operations import implements

KA_EXACT_FLOATS = True  # the order of the operations is what keeps them from overflowing


def _like(x: Any, value: Any) -> Any:
    return type(x)(value)


def _largest(x: Any) -> float:
    return float(np.finfo(x.dtype).max)


def _smallest_normal(x: Any) -> float:
    return float(np.finfo(x.dtype).tiny)


def _by_size(x: Any, y: Any, huge: float, tiny: float, usual: float) -> Any:
    """One of three constants, by whether the length of (x, y) may overflow or be subnormal."""
    size = max(abs(x), abs(y))
    unless_huge = np.where(size < 4 * _smallest_normal(x), _like(x, tiny), _like(x, usual))
    return np.where(size > _largest(x) / 4, _like(x, huge), unless_huge)


def _scaled(x: Any, y: Any) -> Any:
    factor = _by_size(x, y, 2.0**-2, 2.0**54, 1.0)
    return x * factor, y * factor


def _reduced(x: Any) -> Any:
    """A number whose exponential is finite, and two factors that make up for the rest of exp(x).

    exp(x) may overflow although its product with a sine does not. What is left of a reduced `x` is so
    large that its sinh and cosh are both half its exponential.
    """
    limit, step = (88.0, 68.0) if isinstance(x, np.float32) else (709.0, 669.0)
    one, factor = _like(x, 1), _like(x, math.exp(step))
    once, twice = x > limit, x > limit + step
    rest = np.where(twice, x - 2 * step, np.where(once, x - step, x))
    return rest, np.where(once, factor, one), np.where(twice, factor, one)


def _cosine(angle: Any, length: Any) -> Any:
    """An infinite length stays infinite, whatever the angle."""
    return np.where(math.isinf(length) & ~math.isfinite(angle), _like(angle, 1), math.cos(angle))


def _times_i(z: Any) -> Any:
    x, y = parts(z)
    return complex(-y, x)


def _over_i(z: Any) -> Any:
    return complex(z.imag, -z.real)


@implements(cmath.phase, np.angle, on=NUMBER)
def _phase(z: Any, /) -> Any:
    return math.atan2(z.imag, z.real)


@implements(cmath.polar, on=NUMBER)
def _polar(z: Any, /) -> Any:
    return math.hypot(*parts(z)), cmath.phase(z)


@implements(cmath.rect, on=NUMBERS)
def _rectangular(length: Any, angle: Any, /) -> Any:
    r, phi = parts(complex(length, angle))
    phi = np.where((r == 0) & ~math.isfinite(phi), _like(r, 0), phi)
    return complex(r * _cosine(phi, r), np.where(phi == 0, math.copysign(1, r) * phi, r * math.sin(phi)))


@implements(np.sign, on=COMPLEX)
def _sign(z: Any, /) -> Any:
    x, y = _scaled(*parts(z))
    length, zero = math.hypot(x, y), _like(x, 0)
    if math.isinf(x) != math.isinf(y):
        return complex(math.copysign(1, x), zero) if math.isinf(x) else complex(zero, math.copysign(1, y))
    return np.where(length == 0, complex(zero, zero), complex(x / length, y / length))


@implements(cmath.sqrt, np.sqrt, on=NUMBER)
def _sqrt(z: Any, /) -> Any:
    x, y = parts(z)
    a, b = _scaled(x, y)
    large = math.sqrt((math.hypot(a, b) + abs(a)) * _like(x, 0.5)) * _by_size(x, y, 2.0, 2.0**-27, 1.0)
    small = np.where(large == 0, large, abs(y) / (large + large))
    large, small = np.where(math.isinf(y), abs(y), large), np.where(math.isinf(y), abs(y), small)
    return complex(np.where(x < 0, small, large), math.copysign(np.where(x < 0, large, small), y))


@implements(cmath.exp, np.exp, on=NUMBER)
def _exp(z: Any, /) -> Any:
    x, y = parts(z)
    y = np.where((x == -math.inf) & ~math.isfinite(y), math.copysign(0, y), y)
    rest, first, second = _reduced(x)
    length = math.exp(rest)
    imag = np.where(y == 0, y, math.sin(y) * first * second * length)
    return complex(_cosine(y, x) * first * second * length, imag)


@implements(np.exp2, on=COMPLEX)
def _exp2(z: Any, /) -> Any:
    return cmath.exp(z * _like(z.real, math.log(2)))


@implements(np.expm1, on=COMPLEX)
def _expm1(z: Any, /) -> Any:
    x, y = parts(z)
    power = cmath.exp(z)
    near_zero = math.expm1(x) * math.cos(y) - 2 * math.sin(y / 2) ** 2
    return complex(np.where(abs(x) < 1, near_zero, power.real - 1), power.imag)


def _log_of_length(x: Any, y: Any) -> Any:
    length = math.hypot(*_scaled(x, y))
    # Near 1, rounding the length loses most of its logarithm. The squares tell how much.
    large, small = max(abs(x), abs(y)), min(abs(x), abs(y))
    lost = ((large - length) * (large + length) + small * small) / (2 * length * length)
    scale = _by_size(x, y, 2 * math.log(2), -54 * math.log(2), 0.0)
    return math.log(length) + np.where((large > 0.5) & (length < 2), lost, scale)


@implements(cmath.log, np.log, on=NUMBER)
def _log(z: Any, /) -> Any:
    return complex(_like(parts(z)[0], _log_of_length(*parts(z))), cmath.phase(z))


@implements(cmath.log, on=NUMBERS)
def _log_in_base(z: Any, base: Any, /) -> Any:
    return cmath.log(z) / cmath.log(base)


@implements(cmath.log10, np.log10, on=NUMBER)
def _log10(z: Any, /) -> Any:
    return cmath.log(z) / math.log(10)


@implements(np.log2, on=COMPLEX)
def _log2(z: Any, /) -> Any:
    return cmath.log(z) / math.log(2)


@implements(np.log1p, on=COMPLEX)
def _log1p(z: Any, /) -> Any:
    x, y = parts(z)
    far = cmath.log(complex(1 + x, y))
    is_near = (abs(x) < 0.5) & (abs(y) < 0.5)
    return complex(np.where(is_near, math.log1p(x * (2 + x) + y * y) / 2, far.real), far.imag)


@implements(cmath.sinh, np.sinh, on=NUMBER)
def _sinh(z: Any, /) -> Any:
    x, y = parts(z)
    rest, first, second = _reduced(abs(x))
    cosine = np.where((x == 0) & ~math.isfinite(y), _like(x, 1), _cosine(y, x))
    imag = np.where(y == 0, y, math.sin(y) * first * second * math.cosh(rest))
    return complex(cosine * first * second * math.copysign(math.sinh(rest), x), imag)


@implements(cmath.cosh, np.cosh, on=NUMBER)
def _cosh(z: Any, /) -> Any:
    x, y = parts(z)
    rest, first, second = _reduced(abs(x))
    sine = np.where((x == 0) & ~math.isfinite(y), _like(x, 1), math.sin(y))
    growth = math.copysign(np.where(y == 0, _like(x, 1), math.sinh(rest)), x)
    return complex(_cosine(y, x) * first * second * math.cosh(rest), sine * first * second * growth)


@implements(cmath.tanh, np.tanh, on=NUMBER)
def _tanh(z: Any, /) -> Any:
    """From the real tangents, since sinh and cosh overflow where tanh is nearly 1."""
    x, y = parts(z)
    y = np.where(math.isinf(x) & ~math.isfinite(y), math.copysign(0, y), y)
    t, u, secant = math.tanh(x), math.tan(y), 1 / math.cosh(x)
    divisor = 1 + (t * u) * (t * u)
    real, imag = t * (1 + u * u) / divisor, u / divisor * secant * secant
    return complex(np.where(x == 0, x, real), np.where(y == 0, y, imag))


@implements(cmath.sin, np.sin, on=NUMBER)
def _sin(z: Any, /) -> Any:
    return _over_i(cmath.sinh(_times_i(z)))


@implements(cmath.cos, np.cos, on=NUMBER)
def _cos(z: Any, /) -> Any:
    return cmath.cosh(_times_i(z))


@implements(cmath.tan, np.tan, on=NUMBER)
def _tan(z: Any, /) -> Any:
    return _over_i(cmath.tanh(_times_i(z)))


def _exceeds(x: Any, y: Any, limit: float) -> Any:
    return (abs(x) > limit) | (abs(y) > limit)


def _log_of_twice_the_length(x: Any, y: Any) -> Any:
    return math.log(math.hypot(x / 2, y / 2)) + math.log(4)


@implements(cmath.asinh, np.arcsinh, on=NUMBER)
def _asinh(z: Any, /) -> Any:
    x, y = parts(z)
    if _exceeds(x, y, _largest(x) / 4):
        return complex(math.copysign(_log_of_twice_the_length(x, y), x), math.atan2(y, abs(x)))
    a, b = cmath.sqrt(complex(1 + y, -x)), cmath.sqrt(complex(1 - y, x))
    imag = np.where(y == 0, y, math.atan2(y, a.real * b.real - a.imag * b.imag))
    return complex(math.asinh(a.real * b.imag - b.real * a.imag), imag)


@implements(cmath.acos, np.arccos, on=NUMBER)
def _acos(z: Any, /) -> Any:
    x, y = parts(z)
    if _exceeds(x, y, _largest(x) / 4):
        return complex(math.atan2(abs(y), x), math.copysign(_log_of_twice_the_length(x, y), -y))
    a, b = cmath.sqrt(complex(1 - x, -y)), cmath.sqrt(complex(1 + x, y))
    real = np.where(x == 0, _like(x, math.pi / 2), 2 * math.atan2(a.real, b.real))
    return complex(real, math.asinh(b.real * a.imag - b.imag * a.real))


@implements(cmath.atanh, np.arctanh, on=NUMBER)
def _atanh(z: Any, /) -> Any:
    x, y = parts(z)
    a, b = abs(x), abs(y)
    if _exceeds(x, y, math.sqrt(_largest(x)) / 2):
        half = math.hypot(a / 2, b / 2)
        real = np.where(math.isinf(half), _like(x, 0), a / 4 / half / half)
        imag = np.where(math.isnan(b) | math.isnan(real), _like(x, math.nan), _like(x, math.pi / 2))
    elif a == 1 and b < math.sqrt(_smallest_normal(x)):
        real, imag = (math.log(2) - math.log(b)) / 2, np.where(b == 0, b, _like(x, math.pi / 4))
    else:
        real = np.where(a == 0, a, math.log1p(4 * a / ((1 - a) * (1 - a) + b * b)) / 4)
        imag = math.atan2(2 * b, (1 - a) * (1 + a) - b * b) / 2
    return complex(math.copysign(real, x), math.copysign(imag, y))


@implements(cmath.acosh, np.arccosh, on=NUMBER)
def _acosh(z: Any, /) -> Any:
    angle = cmath.acos(z)
    return complex(abs(angle.imag), math.copysign(angle.real, z.imag))


@implements(cmath.asin, np.arcsin, on=NUMBER)
def _asin(z: Any, /) -> Any:
    return _over_i(cmath.asinh(_times_i(z)))


@implements(cmath.atan, np.arctan, on=NUMBER)
def _atan(z: Any, /) -> Any:
    return _over_i(cmath.atanh(_times_i(z)))
