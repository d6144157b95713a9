"""Derive the polynomials of the functions from `scipy.special`.

    python tools/special_coefficients.py > numba_ka/lowering/library/special_coefficients.py

Each gets the fewest terms with which its error is below a quarter of a unit in the last place.
"""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp
import numpy as np
from vecmath_coefficients import POINTS, PRECISION, Fit, minimax, of_square, print_entry, solve


class Piece(NamedTuple):
    """P(v - centre) approximates target(v). An error of scale(v) in it is one of 1 in the result."""

    name: str
    low: float
    high: float
    centre: float
    target: Callable
    scale: Callable | None = None  # by default the target itself


def of_reciprocal(function):
    return lambda u: function(1 / u)


def erfinv_ratio(w):
    """erfinv(x) / x, where w = -log(1 - x^2)."""
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def stirling_factor(x):
    return mp.exp(mp.loggamma(x) - (x - 0.5) * mp.log(x) + x)


def hankel(order, x):
    """P + iQ, where J(x) = sqrt(2 / (pi x)) (P cos(phase) - Q sin(phase))."""
    phase = x - (2 * order + 1) * mp.pi / 4
    return mp.hankel1(order, x) * mp.sqrt(mp.pi * x / 2) * mp.expj(-phase)


def series(name, function, order, end):
    """function(x) = x^order (2^-order + x^2 P(x^2))."""
    ratio = of_square(lambda x: function(order, x) / x**order)
    return Piece(name, 0, end**2, 0, lambda s: (ratio(s) - 0.5**order) / s, lambda s: ratio(s) / s)


def bessel_pieces(order):
    def scaled_i(x):
        return mp.besseli(order, x) * mp.sqrt(x) * mp.exp(-x)

    # As functions of 1 / x^2, and with the factor that is left once the phase is expanded.
    p = of_square(lambda u: hankel(order, 1 / u).real / mp.sqrt(mp.pi))
    q = of_square(lambda u: hankel(order, 1 / u).imag / mp.sqrt(mp.pi) / u)
    return [
        series(f"i{order}_near", mp.besseli, order, 10),
        Piece(f"i{order}_far", 0, 1 / 10, 0, of_reciprocal(scaled_i)),
        series(f"j{order}_near", mp.besselj, order, 2),
        Piece(f"j{order}_middle", 2, 8, 5, lambda x: mp.besselj(order, x), lambda x: mp.sqrt(0.6 / x)),
        Piece(f"j{order}_p", 0, 1 / 64, 0, p),
        Piece(f"j{order}_q", 0, 1 / 64, 0, q, lambda s: 0.5 / mp.sqrt(s)),
    ]


DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46) - 1
PIECES = [
    Piece("erfinv_near", 0, 6, 3, erfinv_ratio),
    Piece("erfinv_middle", 2.44, 4, 3.25, lambda root: erfinv_ratio(root**2)),
    Piece("erfinv_far", 4, 6.01, 5, lambda root: erfinv_ratio(root**2)),
    Piece("reciprocal_gamma", -0.5, 0.5, 0, lambda f: (mp.rgamma(1 + f) - 1) / f),
    Piece("gammaln_near_two", -0.5, 0.5, 0, lambda f: mp.loggamma(2 + f) / f),
    Piece("stirling", 0, 1 / 14.5, 0, of_reciprocal(stirling_factor)),
    Piece(
        "log_stirling",
        *(0, 1 / 14.5, 0),
        of_reciprocal(lambda x: mp.log(stirling_factor(x)) - 0.5),
        of_reciprocal(mp.loggamma),
    ),
    Piece("digamma_near", 0, 1, 0.5, lambda t: (1 + t) * mp.digamma(1 + t) / (t - DIGAMMA_ROOT)),
    Piece(
        "digamma_far",
        *(0, 1 / 36, 0),
        of_square(of_reciprocal(lambda x: (mp.log(x) - 0.5 / x - mp.digamma(x)) * x**2)),
        lambda s: 1 / s,
    ),
    *bessel_pieces(0),
    *bessel_pieces(1),
]


def shortest_fit(piece, element):
    target = functools.cache(lambda t: piece.target(t + piece.centre))
    weight = functools.cache(lambda t: 1 / abs(piece.scale(t + piece.centre) if piece.scale else target(t)))
    low, high = mp.mpf(piece.low) - piece.centre, mp.mpf(piece.high) - piece.centre
    t = np.array([low + (high - low) * mp.sin(mp.pi * (k + 0.5) / (2 * POINTS)) ** 2 for k in range(POINTS)])
    weights = np.array([weight(point) for point in t])
    wanted = np.array([target(point) for point in t]) * weights
    for terms in itertools.count(2):
        error = wanted - np.polyval(minimax(t, wanted, weights, terms)[::-1], t) * weights
        if max(abs(error)) < mp.mpf(2) ** (-PRECISION[element] - 2):
            return Fit(piece.name, {element: terms}, (low, high), target, weight)


def main():
    print('"""Written by tools/special_coefficients.py, which says what each entry means. Do not edit."""\n')
    print("# Each entry is a centre, and then the coefficients of the powers of the distance from it.")
    print("# fmt: off\nPOLYNOMIALS: dict[str, dict[str, tuple[float, ...]]] = {")
    for element in PRECISION:
        print(f'    "{element}": {{')
        for piece in PIECES:
            coefficients, error = solve(shortest_fit(piece, element), element)
            print_entry(piece.name, [piece.centre, *coefficients], f"  # error 2^{np.log2(error):.1f}")
        print("    },")
    print("}")
    leading = mp.fadd(DIGAMMA_ROOT, 0, prec=PRECISION["float"])
    print("# Where digamma(1 + t) is zero, as a sum.\nDIGAMMA_ROOT = {")
    for element, head in (("float", leading), ("double", mp.mpf(float(DIGAMMA_ROOT)))):
        print(f'    "{element}": ({float(head)!r}, {float(DIGAMMA_ROOT - head)!r}),')
    print("}")


if __name__ == "__main__":
    main()
