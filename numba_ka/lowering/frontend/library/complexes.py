"""Complex arithmetic and `cmath`, on real and imaginary parts. Each result follows the number rules."""

from __future__ import annotations

import cmath
import math
import operator
from typing import Any

import numpy as np

from numba_ka.lowering.frontend.library.reals import is_whole
from numba_ka.typing.operations import MethodName, implements
from numba_ka.typing.types import is_complex, is_number

COMPLEX, NUMBER, NUMBERS = [is_complex], [is_number], [is_number, is_number]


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
    turns = abs(b.real) < abs(b.imag)
    large, small = np.where(turns, b.imag, b.real), np.where(turns, -b.real, b.imag)
    x, y = np.where(turns, a.imag, a.real), np.where(turns, -a.real, a.imag)
    ratio = small / large
    scale = large + small * ratio
    quotient = complex((x + y * ratio) / scale, (y - x * ratio) / scale)
    return np.where(large == 0, a / abs(large), quotient)


@implements(operator.pow, operator.ipow, pow, np.power, on=NUMBERS)
def _power(base: Any, exponent: Any) -> Any:
    number = type(base * exponent)
    if is_whole(exponent):
        result, square, rest = number(1), number(base), abs(exponent)
        while rest:
            result = result * square if rest & 1 else result
            square *= square
            rest >>= 1
        return 1 / result if exponent < 0 else result
    if base == 0:
        return number(exponent == 0)
    return cmath.exp(exponent * cmath.log(number(base)))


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


@implements(cmath.phase, np.angle, on=NUMBER)
def _phase(z: Any, /) -> Any:
    return math.atan2(z.imag, z.real)


@implements(cmath.polar, on=NUMBER)
def _polar(z: Any, /) -> Any:
    return abs(complex(z.real, z.imag)), cmath.phase(z)


@implements(cmath.rect, on=NUMBERS)
def _rectangular(r: Any, phi: Any, /) -> Any:
    return complex(r * math.cos(phi), np.where(phi == 0, phi, r * math.sin(phi)))


@implements(cmath.exp, np.exp, on=NUMBER)
def _exp(z: Any, /) -> Any:
    return cmath.rect(math.exp(z.real), z.imag)


@implements(cmath.log, np.log, on=NUMBER)
def _log(z: Any, /) -> Any:
    return complex(math.log(abs(z)), cmath.phase(z))


@implements(cmath.log10, np.log10, on=NUMBER)
def _log10(z: Any, /) -> Any:
    return cmath.log(z) / math.log(10)


@implements(cmath.sqrt, np.sqrt, on=NUMBER)
def _sqrt(z: Any, /) -> Any:
    large = math.sqrt(0.5 * abs(z) + 0.5 * abs(z.real))
    small = np.where(large == 0, 0, abs(z.imag) / (2 * large))
    is_left = z.real < 0
    return complex(np.where(is_left, small, large), math.copysign(np.where(is_left, large, small), z.imag))


@implements(cmath.sinh, np.sinh, on=NUMBER)
def _sinh(z: Any, /) -> Any:
    return complex(math.sinh(z.real) * math.cos(z.imag), math.cosh(z.real) * math.sin(z.imag))


@implements(cmath.cosh, np.cosh, on=NUMBER)
def _cosh(z: Any, /) -> Any:
    return complex(math.cosh(z.real) * math.cos(z.imag), math.sinh(z.real) * math.sin(z.imag))


@implements(cmath.tanh, np.tanh, on=NUMBER)
def _tanh(z: Any, /) -> Any:
    """From the real tangents, since sinh and cosh overflow where tanh is nearly 1."""
    x, y, secant = math.tanh(z.real), math.tan(z.imag), 1 / math.cosh(z.real)
    return complex(x * (1 + y * y), y * secant * secant) / (1 + x * x * y * y)


def _turned(z: Any) -> Any:
    return complex(-z.imag, z.real)


@implements(cmath.sin, np.sin, on=NUMBER)
def _sin(z: Any, /) -> Any:
    return -_turned(cmath.sinh(_turned(z)))


@implements(cmath.cos, np.cos, on=NUMBER)
def _cos(z: Any, /) -> Any:
    return cmath.cosh(_turned(z))


@implements(cmath.tan, np.tan, on=NUMBER)
def _tan(z: Any, /) -> Any:
    return -_turned(cmath.tanh(_turned(z)))


@implements(cmath.isnan, on=NUMBER)
def _is_nan(z: Any, /) -> Any:
    return z != z


@implements(cmath.isinf, np.isinf, on=NUMBER)
def _is_infinite(z: Any, /) -> Any:
    return math.isinf(z.real) | math.isinf(z.imag)


@implements(cmath.isfinite, np.isfinite, on=NUMBER)
def _is_finite(z: Any, /) -> Any:
    return math.isfinite(z.real) & math.isfinite(z.imag)
