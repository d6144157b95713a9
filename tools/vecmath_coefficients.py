"""Derive the constants of the CPU target's inline math.

    python tools/vecmath_coefficients.py > numba_ka/targets/cpu/vecmath/coefficients.py

Each polynomial minimises the largest relative error of the function that uses it. Its leading coefficients
are rounded one at a time and the others fitted again, so that they make up for the rounding.
"""

from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp
import numpy as np

mp.mp.prec = 200
PRECISION = {"float": 24, "double": 53}
POINTS = 400
REFITS = 4


class Fit(NamedTuple):
    """P(x) approximates target(x) on the interval, and weight(x) turns its error into the result's."""

    name: str
    terms: dict[str, int]
    interval: tuple[float, float]
    target: Callable
    weight: Callable


def of_square(function):
    return lambda z: function(mp.sqrt(z))


def odd_series(name, terms, end, function):
    """function(x) = x + x^3 P(x^2)."""
    target = of_square(lambda x: (function(x) - x) / x**3)
    return Fit(name, terms, (0, end**2), target, of_square(lambda x: x**3 / function(x)))


def even_series(name, terms, end, function):
    """function(x) = 1 + x^2 P(x^2)."""
    target = of_square(lambda x: (function(x) - 1) / x**2)
    return Fit(name, terms, (0, end**2), target, of_square(lambda x: x**2 / function(x)))


def exponential(name, terms, end, base):
    """base^x = 1 + x P(x)."""
    return Fit(name, terms, (-end, end), lambda x: (base**x - 1) / x, lambda x: x / base**x)


def second_order(name, terms, interval, function):
    """function(x) = x + x^2 P(x)."""
    return Fit(name, terms, interval, lambda x: (function(x) - x) / x**2, lambda x: x**2 / function(x))


def erf_fit(name, element, terms, end):
    """log(erfc(x)) = -x + x P(x). The floor on the weight makes erf reach exactly 1."""
    floor = mp.mpf(2) ** (6 - PRECISION[element])
    return Fit(
        name,
        {element: terms},
        (0, end),
        lambda x: mp.log(mp.erfc(x)) / x + 1,
        lambda x: x * (mp.erfc(x) + floor) / mp.erf(x),
    )


def erfc_fit(element, terms, end):
    """erfc(x) = exp(-x^2) / (1 + x P(v)), with v = (x - 3) / (x + 3)."""

    def of_ratio(function):
        return lambda v: function(3 * (1 + v) / (1 - v))

    def scaled(x):
        return mp.erfc(x) * mp.exp(x * x)

    target, weight = of_ratio(lambda x: (1 / scaled(x) - 1) / x), of_ratio(lambda x: x * scaled(x))
    return Fit("erfc", {element: terms}, (-1, (end - 3) / (end + 3)), target, weight)


def both(for_float, for_double):
    return {"float": for_float, "double": for_double}


HALF_LN2 = 0.3467
QUARTER_PI = {"float": 0.8, "double": 0.7855}  # with room for a misjudged quadrant
MANTISSA = (-0.25, 0.5)
FITS = [
    exponential("exp", both(6, 11), HALF_LN2, mp.e),
    exponential("exp_fast", both(5, 10), HALF_LN2, mp.e),
    exponential("exp2", both(6, 11), 0.5, 2),
    exponential("float_pow_exp2", {"double": 6}, 0.5, 2),
    second_order("expm1", both(5, 10), (-HALF_LN2, HALF_LN2), mp.expm1),
    second_order("pow_expm1", {"double": 11}, (-HALF_LN2, HALF_LN2), mp.expm1),
    odd_series("sinh", both(3, 7), 1, mp.sinh),
    second_order("log", {"float": 8}, MANTISSA, mp.log1p),
    second_order("log_fast", {"float": 7}, MANTISSA, mp.log1p),
    Fit("log", {"double": 7}, (0, 0.04), of_square(lambda s: 2 * (mp.atanh(s) - s) / s**3), lambda z: z / 2),
    Fit("float_pow_log2", {"double": 12}, MANTISSA, lambda f: mp.log(1 + f, 2) / f, lambda f: mp.ln2),
    Fit(
        "pow_log",
        {"double": 8},
        (0, 0.16),
        of_square(lambda u: (2 * mp.atanh(u / 2) - u - u**3 / 12) / u**5),
        lambda z: z * z,
    ),
    Fit("cbrt", both(5, 10), MANTISSA, lambda f: mp.cbrt(1 + f), lambda f: 1 / mp.cbrt(1 + f)),
    *(
        fit
        for element, sin_terms, cos_terms, cot_terms in (("float", 3, 4, 4), ("double", 6, 7, 9))
        for fit in (
            odd_series("sin", {element: sin_terms}, QUARTER_PI[element], mp.sin),
            even_series("cos", {element: cos_terms}, QUARTER_PI[element], mp.cos),
            even_series("cot", {element: cot_terms}, QUARTER_PI[element], lambda x: x * mp.cot(x)),
        )
    ),
    odd_series("atan", both(8, 20), 1, mp.atan),
    odd_series("asin", both(5, 12), 0.5, mp.asin),
    erf_fit("erf", "float", 8, 4),
    erf_fit("erf", "double", 23, 6),
    erfc_fit("float", 10, 10.1),
    erfc_fit("double", 25, 27.3),
]

# A constant as a sum, and the bits of each part. Short parts give exact products with whole numbers.
SPLITS = [
    ("ln2_parts", mp.ln2, both((15, 24), (42, 53))),
    ("log10_2_parts", mp.log10(2), both((15, 24), (42, 53))),
    ("half_pi_parts", mp.pi / 2, both((24, 24, 24), (53, 53, 53))),
    ("half_pi_short_parts", mp.pi / 2, {"double": (33, 33, 33, 53)}),
    ("half_pi_parts_for_float", mp.pi / 2, {"double": (33, 53)}),
    ("twelfth_parts", mp.mpf(1) / 12, {"double": (53, 53)}),
]


def rounded(number, bits, mode="n"):
    return mp.fadd(number, 0, prec=bits, rounding=mode)


def split(number, widths, mode):
    parts = []
    for bits in widths:
        parts.append(rounded(number - sum(parts), bits, mode))
    return parts


def orthonormal_basis(x, weights, terms):
    """Polynomials whose weighted values are orthonormal: those values, and their coefficients."""
    values, coefficients = [], []
    column, monomials = weights, np.array([mp.mpf(1)] + [0] * (terms - 1))
    for _ in range(terms):
        for earlier, earlier_monomials in zip(values[-2:], coefficients[-2:], strict=True):
            overlap = column @ earlier
            column, monomials = column - earlier * overlap, monomials - earlier_monomials * overlap
        norm = mp.sqrt(column @ column)
        values.append(column / norm)
        coefficients.append(monomials / norm)
        column, monomials = values[-1] * x, np.roll(coefficients[-1], 1)
    return np.array(values), np.array(coefficients)


def minimax(x, weighted_target, weights, terms):
    """Least squares in full precision, then Lawson's reweighting on what is left, in float64."""
    basis, monomials = orthonormal_basis(x, weights, terms)
    projection = basis @ weighted_target
    residual = (weighted_target - projection @ basis).astype(float)
    matrix, emphasis = basis.astype(float).T, np.ones(len(x))
    for _ in range(200):
        root = np.sqrt(emphasis)
        correction = np.linalg.lstsq(matrix * root[:, None], residual * root)[0]
        emphasis *= np.abs(residual - matrix @ correction)
        emphasis = emphasis / emphasis.max() + 1e-12
    return (projection + correction) @ monomials


def solve(fit, element):
    """The rounded coefficients, and their largest relative error."""
    low, high = map(mp.mpf, fit.interval)
    x = np.array([low + (high - low) * mp.sin(mp.pi * (k + 0.5) / (2 * POINTS)) ** 2 for k in range(POINTS)])
    weights = np.array([fit.weight(point) for point in x])
    error = np.array([fit.target(point) for point in x]) * weights
    coefficients, terms = [], fit.terms[element]
    for degree in range(terms):
        if degree <= REFITS or element == "float":
            pending = list(minimax(x, error, weights, terms - degree))
        coefficients.append(rounded(pending.pop(0), PRECISION[element]))
        error, weights = error - weights * coefficients[-1], weights * x
    return coefficients, float(max(abs(error)))


def print_entry(name, numbers, comment=""):
    print(f'        "{name}": ({comment}')
    for start in range(0, len(numbers), 3):
        print(" " * 12 + " ".join(f"{float(number)!r}," for number in numbers[start : start + 3]))
    print("        ),")


def main():
    print('"""Written by tools/vecmath_coefficients.py, which says what each entry means. Do not edit."""\n')
    print("# fmt: off\nCOEFFICIENTS: dict[str, dict[str, tuple[float, ...]]] = {")
    for element in PRECISION:
        print(f'    "{element}": {{')
        for name, number, widths in SPLITS:
            if element in widths:
                # The parts of a logarithm are all positive, so that an infinite exponent gives no inf - inf.
                print_entry(name, split(number, widths[element], "n" if "pi" in name else "d"))
        for fit in FITS:
            if element in fit.terms:
                coefficients, error = solve(fit, element)
                print_entry(fit.name, coefficients, f"  # relative error 2^{np.log2(error):.1f}")
        print("    },")
    print("}")


if __name__ == "__main__":
    main()
