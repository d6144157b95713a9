"""The functions of real numbers that take several instructions. `np.where` chooses without a branch."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from numba_ka import language as ka
from numba_ka.lowering.builtins.python_objects import evaluate
from numba_ka.typing.operations import MethodName, Operation, implements, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import Known, Type, is_integral, is_number, is_real

KA_EXACT_FLOATS = True  # the emitter neither fuses nor reassociates this module's arithmetic

REAL, REALS, INTEGERS = [is_real], [is_real, is_real], [is_integral, is_integral]


def is_whole(value: Any) -> bool:
    return isinstance(value, (int, np.integer, np.bool_))


def _as_float(value: Any, other: Any) -> Any:
    """`value` in the float type in which it would be divided by `other`."""
    return type(value / other)(value)


def _in_type_of(model: Any, value: Any) -> Any:
    """Not `type(model)(value)`: a constant's class is `int`, which leaves a uint64 unsigned."""
    return model.dtype.type(value)


def _signed(integer: Any) -> Any:
    return np.int64(integer) if integer.dtype == np.uint64 else int(integer)


def magnitude(integer: Any) -> Any:
    return np.uint64(abs(int(integer)))


def _declare_exact(function: Any, least: int) -> None:
    """Of Python's integers it gives one of those, which adapts to the type that it meets."""

    @rule(function)
    def exact(typer: Typer, /, *arguments: Type) -> Operation | None:
        are_constant = all(isinstance(x, Known) and isinstance(x.value, int) for x in arguments)
        return evaluate(typer, function, arguments) if are_constant and len(arguments) >= least else None


for _function, _least in ((pow, 3), (math.gcd, 0), (math.lcm, 0)):
    _declare_exact(_function, _least)


@implements(divmod, np.divmod, on=REALS)
def _divmod(left: Any, right: Any) -> Any:
    a, b = _as_float(left, right), _as_float(right, left)
    remainder: Any = math.fmod(a, b)
    wraps = (remainder != 0) & ((b < 0) != (remainder < 0))
    quotient = (a - remainder) / b - wraps
    whole: Any = np.floor(quotient)
    whole = np.where(quotient == 0, math.copysign(0, a / b), whole + (quotient - whole > 0.5))
    remainder = np.where(remainder == 0, math.copysign(0, b), np.where(wraps, remainder + b, remainder))
    return np.where(b == 0, a / b, whole), remainder


@implements(operator.floordiv, operator.ifloordiv, np.floor_divide, on=REALS)
def _floor_divide(left: Any, right: Any) -> Any:
    return divmod(left, right)[0]


@implements(operator.mod, operator.imod, np.remainder, on=REALS)
def _modulo(left: Any, right: Any) -> Any:
    return divmod(left, right)[1]


@implements(np.fmod, on=REALS)
def _truncated_remainder(a: Any, b: Any) -> Any:
    if not is_whole(a + b):
        return math.fmod(a, b)
    remainder = a % b
    return np.where((remainder != 0) & ((a < 0) != (b < 0)), remainder - b, remainder)


@implements(operator.pow, operator.ipow, pow, np.power, on=INTEGERS)
def _integer_power(base: Any, exponent: Any) -> Any:
    """A negative exponent gives the whole part of the result."""
    number = type(base * exponent)
    result, square, rest = number(1), number(base), np.uint64(abs(exponent))
    while rest:
        result *= square if rest & 1 else number(1)
        square *= square
        rest >>= 1
    return number(0) if exponent < 0 and base != 1 and base != -1 else result


def _add_modulo(a: Any, b: Any, modulus: Any) -> Any:
    return np.where(a >= modulus - b, a - (modulus - b), a + b)


def _multiply_modulo(a: Any, b: Any, modulus: Any) -> Any:
    """Of uint64 residues. A product that may overflow is built by doubling."""
    if modulus <= 2**32:
        return a * b % modulus
    total = np.uint64(0)
    while b:
        total = _add_modulo(total, a, modulus) if b & 1 else total
        a = _add_modulo(a, a, modulus)
        b >>= 1
    return total


@implements(pow, on=[is_integral] * 3)
def _modular_power(base: Any, exp: Any, mod: Any) -> Any:
    if exp < 0 or mod == 0:
        raise ValueError("in a kernel, pow() with a modulus needs exp >= 0 and mod != 0")
    modulus, rest = magnitude(mod), np.uint64(exp)
    result, square = 1 % modulus, magnitude(base) % modulus
    square = (modulus - square) % modulus if base < 0 else square
    while rest:
        result = _multiply_modulo(result, square, modulus) if rest & 1 else result
        square = _multiply_modulo(square, square, modulus)
        rest >>= 1
    return _in_type_of(base + mod, result - modulus if mod < 0 and result else result)


@implements(math.isnan, np.isnan, on=[is_number])
def _is_nan(x: Any, /) -> Any:
    return x != x


@implements(math.isinf, np.isinf, on=REAL)
def _is_infinite(x: Any, /) -> Any:
    return math.fabs(x) == math.inf


@implements(math.isfinite, np.isfinite, on=REAL)
def _is_finite(x: Any, /) -> Any:
    return math.fabs(x) < math.inf


def _distance(a: Any, b: Any) -> Any:
    """As a float, since the difference of integers may wrap."""
    return math.fabs(_as_float(a, b) - _as_float(b, a))


@implements(math.isclose, on=REALS)
def _is_close(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    tolerance = max(rel_tol * max(math.fabs(a), math.fabs(b)), abs_tol)
    return (a == b) | (math.isfinite(a) & math.isfinite(b) & (_distance(a, b) <= tolerance))


@implements(math.log, on=REALS)
def _log_in_base(x: Any, base: Any, /) -> Any:
    return math.log(x) / math.log(base)


@implements(math.hypot, on=[is_real] * 3)
def _hypot(x: Any, y: Any, z: Any, /, *others: Any) -> Any:
    length = math.hypot(math.hypot(x, y), z)
    for other in others:
        length = math.hypot(length, other)
    return length


@implements(math.degrees, np.degrees, np.rad2deg, on=REAL)
def _degrees(x: Any, /) -> Any:
    return x * (180 / math.pi)


@implements(math.radians, np.radians, np.deg2rad, on=REAL)
def _radians(x: Any, /) -> Any:
    return x * (math.pi / 180)


@implements(math.modf, np.modf, on=REAL)
def _fraction_and_whole(value: Any, /) -> Any:
    x = _as_float(value, value)
    whole = np.trunc(x)
    return math.copysign(np.where(math.isinf(x), 0, x - whole), x), whole


def _power_of_two(exponent: Any, like: Any) -> Any:
    """2**exponent, which must be a normal number in the type of `like`."""
    if isinstance(like, np.float32):
        return np.int32((exponent + 127) << 23).view(np.float32)
    return type(like)(np.int64((exponent + 1023) << 52).view(np.float64))


@implements(math.ldexp, np.ldexp, on=[is_real, is_integral])
def _scale(value: Any, exponent: Any, /) -> Any:
    x = _as_float(value, value)
    info = np.finfo(x.dtype)
    # A step down stays a mantissa's width short of the subnormals, so that only the last step rounds.
    up, down = info.maxexp - 1, info.minexp + info.nmant + 1
    rest: Any = np.int64(min(exponent, 4 * up))
    for _ in range(2):
        step = np.where(rest > up, up, np.where(rest < info.minexp, down, 0))
        x *= _power_of_two(step, x)
        rest -= step
    return x * _power_of_two(min(max(rest, info.minexp), up), x)


@implements(math.frexp, np.frexp, on=REAL)
def _mantissa_and_exponent(value: Any, /) -> Any:
    x = _as_float(value, value)
    info = np.finfo(x.dtype)
    lift = np.where(abs(x) < float(info.tiny), 64, 0)
    size = ka.stop_gradient(abs(x * _power_of_two(lift, x)))
    bits = size.view(np.int32 if isinstance(x, np.float32) else np.int64)
    exponent: Any = np.where((x != 0) & math.isfinite(x), (bits >> info.nmant) + info.minexp - lift, 0)
    return math.ldexp(x, -exponent), exponent


@implements(round, np.round, np.around, on=[is_real, is_integral])
def _round_to_digits(number: Any, ndigits: Any) -> Any:
    """As NumPy does it: scale, round and scale back."""
    if is_whole(number):
        if ndigits >= 0:
            return +number
        most = 19 if number.dtype == np.uint64 else 18
        unit = 10 ** (most if ndigits < -most else -_signed(ndigits))
        quotient, remainder = divmod(number, unit)
        rounded = (quotient + (remainder + (quotient & 1) > unit - remainder)) * unit
        return 0 if ndigits < -most else rounded
    scale = 10.0 ** abs(ndigits)
    rounded = np.rint(number * scale) / scale if ndigits >= 0 else np.rint(number / scale) * scale
    return np.where(math.isfinite(rounded), rounded, number)


@implements(math.gcd, np.gcd, on=INTEGERS)
def _gcd(left: Any, right: Any, /) -> Any:
    a, b = magnitude(left), magnitude(right)
    while b:
        a, b = b, a % b
    return _in_type_of(left + right, a)


@implements(math.lcm, np.lcm, on=INTEGERS)
def _lcm(a: Any, b: Any, /) -> Any:
    x, y = magnitude(a), magnitude(b)
    return _in_type_of(a + b, x // max(math.gcd(x, y), 1) * y)


@implements(math.isqrt, on=[is_integral])
def _integer_root(value: Any, /) -> Any:
    n = np.uint64(value)
    root = np.uint64(min(math.sqrt(n), 2.0**32 - 1))
    root -= root * root > n
    return np.int64(root + (n - root * root > 2 * root))


@implements(np.minimum, on=REALS)
def _minimum(a: Any, b: Any, /) -> Any:
    return np.where(b != b, b, min(a, b))


@implements(np.maximum, on=REALS)
def _maximum(a: Any, b: Any, /) -> Any:
    return np.where(b != b, b, max(a, b))


@implements(np.clip, on=REAL)
def _clip(a: Any, a_min: Any, a_max: Any) -> Any:
    raised = a if a_min is None else np.maximum(a, a_min)
    return raised if a_max is None else np.minimum(raised, a_max)


@implements(np.sign, on=REAL)
def _sign(x: Any, /) -> Any:
    return np.where(x != x, x, type(+x)(np.int32(x > 0) - np.int32(x < 0)))


@implements(np.heaviside, on=REALS)
def _heaviside(x: Any, at_zero: Any, /) -> Any:
    return np.where(x == 0, at_zero, np.where(x != x, x, _as_float(x > 0, x)))


@implements(np.square, on=[is_number])
def _square(x: Any, /) -> Any:
    return x * x


@implements(np.reciprocal, on=[is_number])
def _reciprocal(x: Any, /) -> Any:
    return type(x)(1 / x) if is_whole(x) else 1 / x


@implements(np.float_power, on=REALS)
def _float_power(x: Any, y: Any, /) -> Any:
    return math.pow(np.float64(x), y)


@implements(np.logaddexp, on=REALS)
def _log_add_exp(a: Any, b: Any, /) -> Any:
    return np.where(a == b, a + math.log(2), np.maximum(a, b) + math.log1p(math.exp(-_distance(a, b))))


@implements(np.logaddexp2, on=REALS)
def _log_add_exp2(a: Any, b: Any, /) -> Any:
    excess = math.log1p(math.exp2(-_distance(a, b))) / math.log(2)
    return np.where(a == b, a + 1.0, np.maximum(a, b) + excess)


@implements(np.sinc, on=REAL)
def _sinc(x: Any, /) -> Any:
    return np.where(x == 0, 1, math.sin(math.pi * x) / (math.pi * x))


@implements(np.logical_and, on=[is_number, is_number])
def _both(a: Any, b: Any, /) -> Any:
    return bool(a) & bool(b)


@implements(np.logical_or, on=[is_number, is_number])
def _either(a: Any, b: Any, /) -> Any:
    return bool(a) | bool(b)


@implements(np.logical_xor, on=[is_number, is_number])
def _exactly_one(a: Any, b: Any, /) -> Any:
    return bool(a) ^ bool(b)


@implements(MethodName("is_integer"), on=REAL)
def _is_integer(x: Any, /) -> Any:
    return math.isfinite(x) & (np.floor(x) == x)


@implements(MethodName("conjugate"), np.conjugate, on=REAL)
def _unchanged(x: Any, /) -> Any:
    return x


@implements(MethodName("item"), on=REAL)
def _python_number(x: Any, /) -> Any:
    return x if isinstance(x, bool) else int(x) if is_whole(x) else float(x)


@implements(MethodName("astype"), on=[is_number])
def _as_type(x: Any, dtype: Any) -> Any:
    return np.dtype(dtype).type(x)
