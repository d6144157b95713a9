"""Complex arithmetic, on real and imaginary parts. Each result follows the number rules."""

from __future__ import annotations

import cmath
import math
import operator
from typing import Any

import numpy as np

from numba_ka.lowering.library.reals import is_whole, magnitude
from numba_ka.typing.operations import MethodName, implements
from numba_ka.typing.types import is_complex, is_number

COMPLEX, NUMBER, NUMBERS = [is_complex], [is_number], [is_number, is_number]
_MOST_MULTIPLIED = 100  # as in NumPy, a whole exponent below this multiplies, whatever its type


def parts(z: Any) -> Any:
    """The real and imaginary parts of any number, as floats."""
    inexact = complex(z.real, z.imag)
    return inexact.real, inexact.imag


def _is_complex(value: Any) -> bool:
    return isinstance(value, (complex, np.complexfloating))


@implements(operator.add, operator.iadd, np.add, on=NUMBERS)
def _add(a: Any, b: Any) -> Any:
    return complex(a.real + b.real, a.imag + b.imag)


@implements(operator.sub, operator.isub, np.subtract, on=NUMBERS)
def _subtract(a: Any, b: Any) -> Any:
    return complex(a.real - b.real, a.imag - b.imag)


@implements(operator.mul, operator.imul, np.multiply, on=NUMBERS)
def _multiply(a: Any, b: Any) -> Any:
    if not _is_complex(a):
        return complex(a * b.real, a * b.imag)
    if not _is_complex(b):
        return complex(a.real * b, a.imag * b)
    return complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


@implements(operator.truediv, operator.itruediv, np.divide, on=NUMBERS)
def _divide(a: Any, b: Any) -> Any:
    """Smith's method, which scales by the larger part of the divisor so that its square cannot overflow."""
    if not _is_complex(b):
        return complex(a.real / b, a.imag / b)
    (p, q), (c, d) = parts(a), parts(b)
    turns = abs(c) < abs(d)
    large, small = np.where(turns, d, c), np.where(turns, c, d)
    x, y = np.where(turns, q, p), np.where(turns, p, q)
    ratio = small / large
    scale = large + small * ratio
    imag = np.where(turns, x * ratio - y, y - x * ratio)
    return np.where(b == 0, complex(p, q) / abs(large), complex((x + y * ratio) / scale, imag / scale))


def _whole_power(base: Any, exponent: Any) -> Any:
    """Nothing is multiplied by 1, which would make NaN of an infinite part."""
    result, square, rest, is_started = type(base)(1), base, magnitude(exponent), False
    while rest:
        if rest & 1:
            result, is_started = result * square if is_started else square, True
        square *= square
        rest >>= 1
    return 1 / result if exponent < 0 else result


@implements(operator.pow, operator.ipow, pow, np.power, on=NUMBERS)
def _power(base: Any, exponent: Any) -> Any:
    number = type(base * exponent)
    if is_whole(exponent):
        return _whole_power(number(base), exponent)
    if base == 0 and exponent != 0:
        return number(0) if exponent.real > 0 else number(complex(math.nan, math.nan))
    if exponent.imag == 0 and abs(exponent.real) < _MOST_MULTIPLIED and exponent.real.is_integer():
        return _whole_power(number(base), int(exponent.real))
    logarithm = cmath.log(number(base))
    return cmath.exp(np.where(exponent.imag == 0, exponent.real * logarithm, exponent * logarithm))


@implements(operator.eq, np.equal, on=NUMBERS)
def _equal(a: Any, b: Any) -> Any:
    return (a.real == b.real) & (a.imag == b.imag)


@implements(operator.ne, np.not_equal, on=NUMBERS)
def _unequal(a: Any, b: Any) -> Any:
    return (a.real != b.real) | (a.imag != b.imag)


@implements(operator.neg, np.negative, on=COMPLEX)
def _negate(z: Any) -> Any:
    return complex(-z.real, -z.imag)


@implements(MethodName("conjugate"), MethodName("conj"), np.conjugate, on=COMPLEX)
def _conjugate(z: Any) -> Any:
    return complex(z.real, -z.imag)


@implements(abs, np.absolute, on=COMPLEX)
def _absolute(z: Any, /) -> Any:
    return math.hypot(z.real, z.imag)


@implements(cmath.isclose, on=NUMBERS)
def _is_close(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    z, w = complex(*parts(a)), complex(*parts(b))
    tolerance = max(rel_tol * max(abs(z), abs(w)), abs_tol)
    return (z == w) | (cmath.isfinite(z) & cmath.isfinite(w) & (abs(z - w) <= tolerance))


@implements(cmath.isnan, on=NUMBER)
def _is_nan(z: Any, /) -> Any:
    return z != z


@implements(cmath.isinf, np.isinf, on=NUMBER)
def _is_infinite(z: Any, /) -> Any:
    return math.isinf(z.real) | math.isinf(z.imag)


@implements(cmath.isfinite, np.isfinite, on=NUMBER)
def _is_finite(z: Any, /) -> Any:
    return math.isfinite(z.real) & math.isfinite(z.imag)
