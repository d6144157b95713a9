"""Building blocks of the functions: selection, signs, polynomials, rounding and exact arithmetic."""

from __future__ import annotations

from collections.abc import Sequence

from .builder import Operand, Term
from .coefficients import COEFFICIENTS

# Longer polynomials are split into even and odd halves, whose latencies overlap.
_LONGEST_CHAIN = 10


def select(condition: Term, if_true: Operand, if_false: Operand) -> Term:
    """At least one of the two choices must be a value, which gives the type."""
    typed = if_true if isinstance(if_true, Term) else if_false
    assert isinstance(typed, Term)
    choices = f"{typed.like(if_true)}, {typed.like(if_false)}"
    return typed.builder.emit(typed.element, f"select {condition}, {choices}")


def at_most(x: Term, limit: Operand) -> Term:
    """Keeps a NaN in `x`, and is one instruction on x86."""
    return select(x > limit, limit, x)


def at_least(x: Term, limit: Operand) -> Term:
    return select(x < limit, limit, x)


def flip_sign(x: Term, bits: Term) -> Term:
    """Negate `x` where the top bit of the integer `bits` is set."""
    return (x.bits() ^ (bits & x.format.sign_bit)).as_float()


def with_sign_of(magnitude: Term, x: Term) -> Term:
    return magnitude.intrinsic("copysign", x)


def by_width(x: Term, for_float: float, for_double: float) -> float:
    return for_float if x.element == "float" else for_double


def mul_add(a: Term, b: Operand, c: Operand) -> Term:
    return a.intrinsic("fma", b, c) if a.builder.fma else a * b + c


def table(name: str, x: Term) -> tuple[float, ...]:
    """The named constants for the type of `x`, or their shorter variant under `fast`."""
    tables = COEFFICIENTS[x.element]
    return tables.get(f"{name}_fast", tables[name]) if x.builder.fast else tables[name]


def horner(x: Term, coefficients: Sequence[Operand]) -> Term:
    """The polynomial with these coefficients, lowest degree first."""
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = mul_add(result, x, coefficient)
    return result


def polynomial(name: str, x: Term, factor: float = 1.0) -> Term:
    coefficients = [factor * coefficient for coefficient in table(name, x)]
    if len(coefficients) <= _LONGEST_CHAIN:
        return horner(x, coefficients)
    # The leading terms decide the rounding error, so they stay in Horner's order.
    leading, rest = coefficients[:3], coefficients[3:]
    square = x * x
    tail = mul_add(horner(square, rest[1::2]), x, horner(square, rest[::2]))
    return horner(x, [*leading, tail])


def odd_series(name: str, x: Term, square: Term) -> Term:
    """x + x^3 P(x^2)."""
    return mul_add(x * square, polynomial(name, square), x)


def nearest_integer(x: Term, factor: float = 1.0, offset: int = 0) -> tuple[Term, Term]:
    """n = rint(x * factor) as a float, and an integer whose low bits hold n + offset.

    Adding a large constant rounds without `rint`, which is a library call on SSE2.
    """
    shifter = 1.5 * 2.0**x.format.fraction_bits + offset
    shifted = x + shifter if factor == 1.0 else mul_add(x, factor, shifter)
    return shifted - shifter, shifted.bits()


def power_of_two(biased_exponent: Term) -> Term:
    """The float with this exponent field. Bits above the field and the sign are ignored."""
    return (biased_exponent << (23 if biased_exponent.element == "i32" else 52)).as_float()


def exact_sum(larger: Operand, smaller: Term) -> tuple[Term, Term]:
    """The rounded sum and its error. `larger` must be zero or have at least the exponent of `smaller`."""
    total = smaller + larger
    return total, (larger - total) + smaller


def exact_product(a: Term, b: Term) -> tuple[Term, Term]:
    """The rounded product and its error."""
    product = a * b
    if a.builder.fma:
        return product, mul_add(a, b, -product)
    a_high, a_low = _halves(a)
    b_high, b_low = (a_high, a_low) if b is a else _halves(b)
    return product, (a_high * b_high - product) + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(x: Term) -> tuple[Term, Term]:
    # Masking cannot overflow, as Veltkamp's splitting does.
    high = (x.bits() & -(1 << (x.format.fraction_bits // 2 + 1))).as_float()
    return high, x - high
