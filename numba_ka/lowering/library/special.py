"""Functions of `scipy.special`. Each computes in its argument's float type, and has SciPy's special values.

The limits of the branches are those of the polynomials in tools/special_coefficients.py.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types as nb

from numba_ka.language._stub import intrinsic
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import TypedValue, scalar_type
from numba_ka.lowering.library.special_coefficients import DIGAMMA_ROOT, POLYNOMIALS
from numba_ka.typing.operations import Operation, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import Known, Type, is_real

KA_EXACT_FLOATS = True  # several differences are exact only in the order written

_FLOAT_ROOT, _DOUBLE_ROOT = DIGAMMA_ROOT["float"], DIGAMMA_ROOT["double"]
_ROOT_HALF_HEAD = 2896 / 4096  # so short that its product with half a significand is exact
_ROOT_HALF_TAIL = 7.55311865475244e-05


def _special(name: str, count: int = 1) -> Callable[[Any], Any]:
    """Declares a function as SciPy's `name`. It gets run-time NumPy floats, all of one type."""

    def declare(function: Any) -> Any:
        @rule(f"scipy.special.{name}", on=[is_real] * count)
        def special(typer: Typer, /, *arguments: Type) -> Operation | None:
            if len(arguments) != count:
                return None
            number = typer.rules.inexact(*arguments)
            operands = [nb.float32 if number == nb.float32 else nb.float64] * count
            call = typer.resolve(function, operands)
            return Operation(number, lambda code, *values: code.run(call, values), operands)

        return function

    return declare


@intrinsic
def _fitted(name: str, v: Any) -> Any:
    """The value of the polynomial `name` for the type of `v`."""
    raise NotImplementedError


@rule(_fitted)
def _horner(typer: Typer, name: Known, v: nb.Float) -> Operation:
    real = scalar_type(v)
    centre, *coefficients = POLYNOMIALS[str(real)][name.value]

    def emit(code: Emitter, _: TypedValue, value: TypedValue) -> Any:
        builder, total = code.builder, real(coefficients[-1])
        distance = builder.fsub(value.ll, real(centre)) if centre else value.ll
        for coefficient in coefficients[-2::-1]:
            product = builder.fmul(total, distance, flags=["contract"])
            total = builder.fadd(product, real(coefficient), flags=["contract"])
        return total

    return Operation(v, emit)


def _by_width(x: Any, for_float32: Any, for_float64: Any) -> Any:
    return for_float32 if isinstance(x, np.float32) else for_float64


_special("erf")(math.erf)
_special("erfc")(math.erfc)


@_special("erfinv")
def inverse_erf(x: Any) -> Any:
    w = -math.log((1 - x) * (1 + x))
    if w < 6:
        return x * _fitted("erfinv_near", w) + 0.0
    if isinstance(x, np.float32) or w < 16:
        ratio = _fitted("erfinv_middle", math.sqrt(w))
    else:
        ratio = _fitted("erfinv_far", math.sqrt(w))
    return x * np.where(w == math.inf, w, ratio)


@_special("ndtr")
def _normal_distribution(x: Any) -> Any:
    """In the lower tail, erfc magnifies the rounding of its argument. Its slope makes up for that."""
    t = -x * math.sqrt(0.5)
    result = 0.5 * math.erfc(t)
    bits = _by_width(x, np.int32, np.int64)
    head = bits(x.view(bits) & -4096).view(x.dtype)
    lost = (-head * _ROOT_HALF_HEAD - t) - (x - head) * _ROOT_HALF_HEAD - x * _ROOT_HALF_TAIL
    decay = 2 * t + 1 / (t + 0.8)  # near enough to -erfc'(t) / erfc(t)
    return np.where((t > 0.5) & (t < 30), result - result * (lost * decay), result)


@_special("expit")
def logistic(x: Any) -> Any:
    small = math.exp(-abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


@_special("logit")
def _log_odds(p: Any) -> Any:
    if p < 1e-30:  # its reciprocal may overflow
        return math.log(p)
    return math.copysign(math.log1p(abs(2 * p - 1) / min(p, 1 - p)), p - 0.5)


@_special("xlogy", 2)
def _times_log(x: Any, y: Any) -> Any:
    return np.where((x == 0) & (y == y), 0, x * math.log(y))


def _is_pole(x: Any) -> Any:
    """Of gamma, but for zero. -inf counts as one."""
    return (x < 0) & (np.floor(x) == x)


def _needs_stirling(x: Any) -> Any:
    """Below this limit are the factorials that the type holds exactly."""
    return not abs(x) < _by_width(x, 14.5, 23.5)


def _rising_product(factor: Any, count: Any) -> Any:
    product = type(factor)(1)
    while count > 0:
        product *= factor
        factor += 1
        count -= 1
    return product


def _reflection(x: Any) -> Any:
    """gamma(x) * gamma(-x)."""
    whole = np.rint(x)
    sine = math.sin(math.pi * (x - whole))
    return -math.pi / (x * np.where(np.rint(0.5 * whole) == 0.5 * whole, sine, -sine))


@_special("gamma")
def _gamma(x: Any) -> Any:
    if _needs_stirling(x):
        z = min(abs(x), _by_width(x, 45, 200))  # beyond it, all results overflow or vanish
        root = math.pow(z, 0.5 * z - 0.25)  # its square may overflow where the result does not
        rest = root * math.exp(-z) * _fitted("stirling", 1 / z)
        result = _reflection(x) / rest / root if x < 0 else root * rest
    else:
        whole = np.rint(x)
        f = x - whole
        product = _rising_product(min(x, f + 1), abs(whole - 1))
        reciprocal = 1 + f * _fitted("reciprocal_gamma", f)
        result = np.where(whole > 0, product, 1) / np.where(whole > 0, reciprocal, reciprocal * product)
    return np.where(_is_pole(x), math.nan, result)


@_special("gammaln")
def _log_gamma(x: Any) -> Any:
    if _needs_stirling(x):
        z = abs(x)
        result = (z - 0.5) * (math.log(z) - 1) + _fitted("log_stirling", 1 / z)
        if x < 0:
            result = np.where(_is_pole(x), math.inf, math.log(abs(_reflection(x))) - result)
        return np.where(z == math.inf, x, result)
    # Each zero, at 1 and at 2, has a formula in which nothing cancels.
    whole = np.rint(x)
    f, is_high = x - whole, whole > 1
    product = _rising_product(np.where(is_high, f + 2, x), np.where(is_high, whole - 2, 1 - whole))
    logarithm = math.log(abs(product))
    if is_high:
        return f * _fitted("gammaln_near_two", f) + logarithm
    return 0 - math.log1p(f * _fitted("reciprocal_gamma", f)) - logarithm


def _digamma_of_positive(x: Any) -> Any:
    if not x < 6:
        u = 1 / x
        return math.log(x) - u * (0.5 + u * _fitted("digamma_far", u * u))
    t = x - np.floor(x)
    head, tail = _by_width(x, _FLOAT_ROOT, _DOUBLE_ROOT)
    steps = np.where(x < 1, -1 / x, 0)
    while x >= 2:
        x -= 1
        steps += 1 / x
    return ((t - head) - tail) * _fitted("digamma_near", t) / (1 + t) + steps


@_special("psi")
def digamma(x: Any) -> Any:
    result = _digamma_of_positive(np.where(x < 0, 1 - x, x))
    if x < 0:
        return np.where(_is_pole(x), math.nan, result - math.pi / math.tan(math.pi * (x - np.rint(x))))
    return result


def _growing(z: Any, name: str) -> Any:
    """exp(z) overflows a little before the result does."""
    root = math.exp(0.5 * z)
    return root * (root * _fitted(name, 1 / z) / math.sqrt(z))


@_special("i0")
def modified_bessel_0(x: Any) -> Any:
    square = x * x
    return 1 + square * _fitted("i0_near", square) if square < 100 else _growing(abs(x), "i0_far")


@_special("i1")
def modified_bessel_1(x: Any) -> Any:
    square = x * x
    if square < 100:
        return x * (0.5 + square * _fitted("i1_near", square)) + 0.0
    return math.copysign(_growing(abs(x), "i1_far"), x)


def _oscillating(z: Any, p_name: str, q_name: str, sine: Any, cosine: Any) -> Any:
    """The sine and cosine are those of the phase plus pi / 4, to which no rounded number is added."""
    u = 1 / z
    p, q = _fitted(p_name, u * u), u * _fitted(q_name, u * u)
    return ((p + q) * cosine + (p - q) * sine) / math.sqrt(z)


@_special("j0")
def bessel_0(x: Any) -> Any:
    z = abs(x)
    if z < 2:
        return 1 + x * x * _fitted("j0_near", x * x)
    if z < 8:
        return _fitted("j0_middle", z)
    return _oscillating(z, "j0_p", "j0_q", math.sin(z), math.cos(z))


@_special("j1")
def bessel_1(x: Any) -> Any:
    z = abs(x)
    if z < 2:
        return x * (0.5 + x * x * _fitted("j1_near", x * x))
    result = _fitted("j1_middle", z) if z < 8 else _oscillating(z, "j1_p", "j1_q", -math.cos(z), math.sin(z))
    return np.where(x < 0, -result, result)
