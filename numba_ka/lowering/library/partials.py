"""The partial derivatives of those library functions whose own code would give wrong or slow ones.

Such code takes a float's bits, treats some points apart where the function is smooth, or loops.
"""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from numba_ka.lowering.library import interpolation, special

# By whether the result is complex, and then by the function. Each takes that function's arguments.
PARTIALS: dict[bool, dict[Any, Any]] = {False: {}, True: {}}


def _of(*functions: Any, results: tuple[bool, ...] = (False,)) -> Callable[[Any], Any]:
    def declare(partials: Any) -> Any:
        for is_complex in results:
            PARTIALS[is_complex] |= dict.fromkeys(functions, partials)
        return partials

    return declare


def _of_complex(*functions: Any) -> Callable[[Any], Any]:
    return _of(*functions, results=(True,))


_of(divmod, np.divmod)(lambda a, b: ((0, 1), (0, -(a // b))))
_of(math.modf, np.modf)(lambda x: ((1, 0),))
_of(math.gamma, "scipy.special.gamma")(lambda x: math.gamma(x) * special.digamma(x))
_of(math.lgamma, "scipy.special.gammaln")(lambda x: special.digamma(x))
_of("scipy.special.ndtr")(lambda x: math.exp(-0.5 * x * x) / math.sqrt(2 * math.pi))
_of("scipy.special.expit")(lambda x: special.logistic(x) * special.logistic(-x))
_of("scipy.special.logit")(lambda p: 1 / (p * (1 - p)))
_of("scipy.special.xlogy")(lambda x, y: (math.log(y), np.where(x == 0, 0, x / y)))
_of("scipy.special.i0")(lambda x: special.modified_bessel_1(x))
_of("scipy.special.j0")(lambda x: -special.bessel_1(x))
_of("scipy.special.i1")(
    lambda x: special.modified_bessel_0(x) - np.where(x == 0, 0.5, special.modified_bessel_1(x) / x)
)
_of("scipy.special.j1")(lambda x: special.bessel_0(x) - np.where(x == 0, 0.5, special.bessel_1(x) / x))
_of("scipy.special.erfinv")(lambda x: math.sqrt(math.pi) / 2 * math.exp(special.inverse_erf(x) ** 2))


@_of("scipy.special.psi")
def _trigamma(x: Any) -> Any:
    """Ten steps of the recurrence lead to where the asymptotic series, with Bernoulli's numbers, is exact."""
    z, total = np.where(x < 0, 1 - x, x), 0.0
    for _ in range(10):
        z, total = z + 1, total + 1 / (z * z)
    u, series = 1 / (z * z), 0.0
    for number in (7 / 6, -691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6):
        series = (series + number) * u
    total += (1 + series) / z + u / 2
    return np.where(x < 0, (math.pi / math.sin(math.pi * (x - np.rint(x)))) ** 2 - total, total)


@_of(np.sinc)
def _of_sinc(x: Any) -> Any:
    """Near zero the two terms cancel, so it takes the Taylor series."""
    angle, series = math.pi * x, 0.0
    for divisor in (-93405312000, 518918400, -3991680, 45360, -840, 30, -3):
        series = series * angle * angle + 1 / divisor
    return np.where(abs(angle) < 0.5, math.pi * angle * series, (math.cos(angle) - np.sinc(x)) / x)


def _share(a: Any, b: Any, scale: float) -> Any:
    """That of exp(a) in exp(a) + exp(b), also where both are infinite."""
    return np.where(a == b, 0.5, 1 / (1 + math.exp((b - a) * scale)))


_of(np.logaddexp)(lambda a, b: (_share(a, b, 1.0), _share(b, a, 1.0)))
_of(np.logaddexp2)(lambda a, b: (_share(a, b, math.log(2)), _share(b, a, math.log(2))))


@_of(interpolation.between, results=(False, True))
def _of_segment(x: Any, x0: Any, x1: Any, y0: Any, y1: Any) -> Any:
    slope, along = (y1 - y0) / (x1 - x0), (x - x0) / (x1 - x0)
    return slope, slope * (along - 1), -slope * along, 1 - along, along


def root_of_squares(total: Any) -> Any:
    """A length. At zero its derivative is zero, as that of `abs` is."""
    return math.sqrt(total)


_of(root_of_squares)(lambda total: np.where(total == 0, 0, 0.5 / math.sqrt(total)))

_of_complex(cmath.exp, np.exp, np.expm1)(lambda z: cmath.exp(z))
_of_complex(cmath.log, np.log)(lambda z: 1 / z)
_of_complex(np.log1p)(lambda z: 1 / (1 + z))
_of_complex(cmath.sqrt, np.sqrt)(lambda z: 0.5 / cmath.sqrt(z))
_of_complex(cmath.sinh, np.sinh)(lambda z: cmath.cosh(z))
_of_complex(cmath.cosh, np.cosh)(lambda z: cmath.sinh(z))
_of_complex(cmath.asinh, np.arcsinh)(lambda z: 1 / cmath.cosh(cmath.asinh(z)))
_of_complex(cmath.acos, np.arccos)(lambda z: -1 / cmath.sin(cmath.acos(z)))
_of_complex(cmath.acosh, np.arccosh)(lambda z: 1 / cmath.sinh(cmath.acosh(z)))
_of_complex(cmath.atanh, np.arctanh)(lambda z: 1 / ((1 - z) * (1 + z)))
_of_complex(cmath.rect)(lambda r, phi: (cmath.rect(1, phi), 1j * cmath.rect(r, phi)))


@_of_complex(cmath.tanh, np.tanh)
def _of_tanh(z: Any) -> Any:
    """1 - tanh(z) ** 2 would lose all its digits in the tails."""
    decay = cmath.exp(np.where(z.real < 0, 2 * z, -2 * z))
    return 4 * decay / (1 + decay) ** 2


@_of_complex(operator.pow, operator.ipow, pow, np.power)
def _of_power(z: Any, w: Any) -> Any:
    return np.where(w == 0, 0, w * z ** (w - 1)), np.where(z == 0, 0, z**w * cmath.log(z))
