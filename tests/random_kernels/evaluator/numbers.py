"""The number rules. Values are Python numbers, and types are known before anything runs.

A type is a dtype's name, "float" for a Python float, "int" for an int64 that may be a constant, or, for an
integer literal, the literal itself.
"""

import ctypes
import functools
import math
import operator
from fractions import Fraction

import numpy as np

LIMITS = {
    name: (int(np.iinfo(name).min), int(np.iinfo(name).max))
    for name in ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
}
LIMITS["int"] = LIMITS["int64"]
FLOATS = ("float64", "float32", "float")  # an operation takes the first of these that an operand has
PARTS = {"complex64": "float32", "complex128": "float64"}
COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


class IllegalProgram(Exception):
    pass


def require(condition, fault):
    if not condition:
        raise IllegalProgram(fault)


class Rounded(float):
    """An inexact product. A sum that takes it has no one right value, because multiply-add may fuse."""


def is_integral(type_):
    return isinstance(type_, int) or type_ in LIMITS or type_ == "bool"


def is_real(type_):
    return is_integral(type_) or type_ in FLOATS


def loaded(dtype):
    return "float32" if dtype == "float16" else dtype


def promote(*types):
    if any(type_ in PARTS for type_ in types):
        require(all(type_ in PARTS for type_ in types), "a real with a complex number")
        return "complex128" if "complex128" in types else "complex64"
    require(all(map(is_real, types)), "not a number")
    if not all(map(is_integral, types)):
        return next(name for name in FLOATS if name in types)
    literals = [type_ for type_ in types if isinstance(type_, int)]
    typed = {type_ for type_ in types if isinstance(type_, str)}
    if not (certain := typed - {"int", "bool"}):
        return "int"
    if certain in ({"int32"}, {"uint32"}):
        require(certain == typed, "the type depends on whether an operand is constant")
        (only,) = certain
        if all(LIMITS[only][0] <= literal <= LIMITS[only][1] for literal in literals):
            return only
    return "uint64" if "uint64" in typed else "int64"


def same(value):
    return value


def single(value):
    return ctypes.c_float(value).value


@functools.cache
def converter(source, target):
    """The function that casts a value of one type to another, or to float16."""
    require(is_real(source) or source in PARTS, "not a number")
    if source == target or (source in FLOATS and target in ("float", "float64")):
        return same
    if target == "bool":
        return bool
    if target in PARTS:
        part = converter(PARTS.get(source, source), PARTS[target])
        return lambda value: complex(part(value.real), part(value.imag))
    require(source not in PARTS, "drops an imaginary part")
    if target == "float16":
        return lambda value: float(np.float16(float(value)))
    if target == "float32":
        wide = np.uint64 if source == "uint64" else np.int64
        return single if source in FLOATS else lambda value: float(wide(value).astype(np.float32))
    if target in FLOATS:
        return float
    low, high = LIMITS[target]
    if is_integral(source):
        return lambda value: ((value - low) & (high - low)) + low

    def truncate(value):
        require(low - 1 < value < high + 1, "a cast out of range")
        return int(value)

    return truncate


def integer_function(name, type_):
    low, high = LIMITS[type_]
    plain = getattr(operator, name)

    def divide(a, b):
        return plain(a, b) if b else 0

    def shift(a, b):
        require(0 <= b < (high - low).bit_length(), "a shift out of range")
        require(type_ != "int" or low <= plain(a, b) <= high, "a constant beyond 64 bits")
        return plain(a, b)

    def power(a, b):
        require(b >= 0 and type_ != "int", "a power whose type depends on constants")
        return pow(a, b, 2**64)

    special = {"floordiv": divide, "mod": divide, "lshift": shift, "rshift": shift, "pow": power}
    function = special.get(name, plain)
    return lambda a, b: ((function(a, b) - low) & (high - low)) + low


def float_function(name, type_):
    rounded, scalar = (single, np.float32) if type_ == "float32" else (float, np.float64)

    def product(a, b):
        result = rounded(a * b)
        if not (math.isfinite(a) and math.isfinite(b)):
            return result
        return result if math.isfinite(result) and Fraction(a) * Fraction(b) == result else Rounded(result)

    def quotient(a, b):
        if abs(math.frexp(b)[0]) == 0.5 and math.isfinite(1 / b):  # a compiler may multiply instead
            return product(a, 1 / b)
        return float(scalar(a) / scalar(b))

    def additive(a, b):
        require(type(a) is not Rounded and type(b) is not Rounded, "a multiply-add that may fuse")
        return rounded(plain(a, b)) if name in ("add", "sub") else float(plain(scalar(a), scalar(b)))

    require(name in ("add", "sub", "mul", "truediv", "floordiv", "mod"), f"{name} of floats")
    plain = getattr(operator, name)
    return {"mul": product, "truediv": quotient}.get(name, additive)


def complex_function(name, type_):
    require(name in ("add", "sub", "mul"), f"{name} of complex numbers")
    add, sub, mul, plain = (float_function(each, PARTS[type_]) for each in ("add", "sub", "mul", name))

    def product(a, b):
        require(np.isfinite([a, b]).all(), "a complex product that is not finite")
        real = sub(mul(a.real, b.real), mul(a.imag, b.imag))
        return complex(real, add(mul(a.real, b.imag), mul(a.imag, b.real)))

    return product if name == "mul" else lambda a, b: complex(plain(a.real, b.real), plain(a.imag, b.imag))


@functools.cache
def binary(name, left, right):
    """The type of the result, and the function that gives it. `name` is "min", "max" or from `operator`."""
    if left == right == "bool" and name in ("and_", "or_", "xor", "min", "max"):
        return "bool", {"min": min, "max": max}.get(name) or getattr(operator, name)
    if name == "truediv" and is_integral(left) and is_integral(right):
        result = type_ = "float"
    elif name in COMPARISONS and is_integral(left) and is_integral(right):
        return "bool", getattr(operator, name)
    else:
        result = type_ = promote(left, right)
    first, second = converter(left, type_), converter(right, type_)
    if name in COMPARISONS:
        require(type_ not in PARTS or name in ("eq", "ne"), "complex numbers have no order")
        result, function = "bool", getattr(operator, name)
    elif name in ("min", "max"):
        require(type_ not in PARTS, "complex numbers have no order")
        function = min if name == "min" else max
        if type_ in LIMITS:
            return type_, lambda a, b: converter("int", type_)(function(a, b))
    else:
        family = (
            integer_function if type_ in LIMITS else complex_function if type_ in PARTS else float_function
        )
        function = family(name, type_)
    if first is same and second is same:
        return result, function
    return result, lambda a, b: function(first(a), second(b))


@functools.cache
def unary(name, operand):
    if name == "invert" and operand == "bool":
        return "bool", operator.not_
    type_, plain = promote(operand), getattr(operator, name)
    if type_ in LIMITS:
        wrap = converter("uint64" if type_ == "int" else "int", type_)
        return type_, lambda value: wrap(plain(int(value)))
    require(name != "invert" and (name != "abs" or type_ in FLOATS), f"{name} of {type_}")
    return type_, lambda value: type(value)(plain(value))


def modular_power(base, exponent, modulus):
    require(exponent >= 0 and modulus, "a modular power outside its domain")
    return pow(base, exponent, modulus)


def reinterpret(source, target):
    sizes = {np.dtype(name).itemsize for name in (source, target)}
    require(len(sizes) == 1 and source not in ("int", "float", "bool"), "a view of another size")

    def view(value):
        require(value == value, "the bits of a NaN")
        return np.array(value, source).view(target).item()

    return view


def library(name, types):
    """The type and the function for a call such as `math.floor(x)`. Only exact functions are known."""
    module, _, short = name.rpartition(".")
    if name in ("min", "max") and len(types) == 2:
        return binary(name, *types)
    if name == "pow" and len(types) == 3:
        require(promote(*types) in ("int", "int64"), "a modular power of other types")
        return "int", modular_power
    if name == "complex" and types in (("float32",) * 2, ("float64",) * 2):
        return "complex64" if types[0] == "float32" else "complex128", complex
    if name == "math.copysign" and types[0] == types[1] and types[0] in FLOATS:
        return types[0], lambda a, b: require(b == b, "the sign of a NaN") or type(a)(math.copysign(a, b))
    require(len(types) == 1, f"unknown function {name}")
    (operand,) = types
    if name in ("abs", "np.conj"):
        require(name == "abs" or operand in PARTS, "conj of a real")
        return unary("abs", operand) if name == "abs" else (operand, complex.conjugate)
    if name in ("bool", "np.bool_"):
        return "bool", converter(operand, "bool")
    if module == "np" and short in (*LIMITS, *FLOATS, *PARTS, "float16"):
        return loaded(short), converter(operand, short)
    require(operand in FLOATS, f"{name} of {operand}")
    if name in ("math.isnan", "math.isinf", "math.isfinite"):
        return "bool", getattr(math, short)
    if name in ("np.floor", "np.ceil", "np.trunc", "np.rint"):
        require(operand != "float", "a NumPy function of a Python float")
        return operand, lambda value: float(getattr(np, short)(value))
    require(name in ("math.floor", "math.ceil", "math.trunc", "round", "int"), f"unknown function {name}")
    whole, cast = getattr(np, {"round": "rint", "int": "trunc"}.get(name, short)), converter(operand, "int")
    return "int", lambda value: cast(float(whole(value)))
