"""Everyday Python means in a kernel what it means to the interpreter."""

import collections
import contextlib
import enum
import functools
import io
import math
import operator
import textwrap
import types
from typing import NamedTuple

import numba
import numpy as np
import pytest

import numba_ka as ka
from tests.lowering.harness import apply, run


class Vector(NamedTuple):
    x: float
    y: float = 5

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Vector(factor * self.x, factor * self.y)

    def __lt__(self, other):
        return self.square < other.square

    def __abs__(self):
        return math.sqrt(self.square)

    def dot(self, other):
        return self.x * other.x + self.y * other.y

    @property
    def square(self):
        return self.dot(self)

    @classmethod
    def diagonal(cls, size):
        return cls(size, size)


class Doubled(collections.namedtuple("Doubled", "a")):
    def __new__(cls, a):
        return super().__new__(cls, 2 * a)

    def __len__(self):
        return 2


class Phase(enum.Enum):
    SOLID, LIQUID, GAS = 10, 20, 30

    def above(self, level):
        return self.value > level


class Level(enum.IntEnum):
    LOW, HIGH = 1, 2


def digits(ones, tens=1, *, hundreds=0):
    return ones + 10 * tens + 100 * hundreds


@numba.njit(locals={"wrapped": numba.int8})
def narrowed(value):
    wrapped = value * 100
    wrapped += 100
    return wrapped


@numba.njit("UniTuple(int32, 2)(UniTuple(float64, 2))")
def truncated(pair):
    return pair[0] / 2, pair[1] * 2


HELD = functools.partial(digits, 7, hundreds=2)
BITS = 63
LIBRARIES = {"operator": operator, "unroll": numba.literal_unroll}


@pytest.mark.parametrize(
    "body",
    [
        "v = Vector(n, 2); v += Vector(1); print(v, 2 * v, v < Vector(9, 0), abs(Vector(n, 4)))",
        "v = Vector.diagonal(n); print(v.square, v.dot(Vector(1, 2)), v._replace(y=0.5), v._fields)",
        "print(HELD(n), HELD(n, hundreds=4), functools.partial(digits, tens=n)(1, hundreds=n))",
        "print(digits(*t[:2], hundreds=n), digits(n, *t[:1], hundreds=1 if n else 2)); print(*t, sep='-')",
        "a, *b, c = t + (n,); *d, e, f, g = t; print(a, len(b), b[1], c, len(d), e, g)",
        "match t:\n case (a, b): print(0)\n case (1, b, *rest) if b < n: print(b, rest[0])",
        "match n > 1, t[0]:\n case False, _: print(0)\n case True, 0 | 1: print(1)\n case _: print(2)",
        "match Vector(n):\n case int(k): pass\n case Vector(2): pass\n case Vector(a, y=b): print(a, b)",
        "print(sum(x[k] * n for k in range(n) if k != 1), sum((v for v in t), 0.5), math.prod(v for v in t))",
        "print(sum(a * b for a in t for b in x), sum(sum(a * b for a in t) for b in t))",
        "print(min((abs(v - n), k) for k, v in enumerate(t)), max(v % 4 for v in x))",
        "print(any(print(v) or v > 1 for v in t), all(print(v) or v > 1 for v in t), all(v for v in ()))",
        "print(tuple(a - b for a, b in zip(t, reversed(t))), tuple(k * n for k in range(4)))",
        "print(functools.reduce(operator.sub, t), functools.reduce(max, x, 0), math.dist((n, 0), (0, 4)))",
        "for f in (math.sqrt, abs, digits):\n print(f(n + 1))\nelse:\n print('end')",
        "for k, a in enumerate((x, t, ())):\n if k == 0: continue\n if n: print(len(a)); break\nprint(k)",
        "for a in unroll((n, 2.5)):\n for b in unroll((x[0], True)): print(a, b)",
        "p = Phase.GAS if n else Phase(10); print(p, p.value, p is Phase.GAS, p != Phase.LIQUID, p.name)",
        "m = Level.LOW if n else Level.HIGH; print(m is Level.LOW, Phase.GAS.above(n))",
        "v = n if n > 5 else None; print(isinstance(v, int), isinstance(v, (int, type(None))))",
        "a, b, c = (v + n for v in t); print(a, c, max((v for v in t if v > n), default=-n))",
        "print(np.max(t), np.min((x[1], math.nan, x[0])))",
        "print(narrowed(n), truncated((n, 2.75)))",
        "print(tuple(range(2)), 1 << BITS, np.uint64(n) < 1 << BITS)",
    ],
)
def test_kernel_prints_what_python_prints(body):
    namespace = {**globals(), **LIBRARIES}
    exec(f"def kernel(x, t, n):\n{textwrap.indent(body, '    ')}", namespace)
    arguments = np.arange(1.0, 7.0), (1, 2, 3), 3
    with contextlib.redirect_stdout(io.StringIO()) as expected:
        namespace["kernel"](*arguments)
    assert run(namespace["kernel"], *arguments) == expected.getvalue() != ""


def test_a_sum_of_float32_values_stays_float32():
    def kernel(x):
        print(sum(v for v in x))

    assert run(kernel, np.float32([2**24, 1, 1])) == f"{np.float32(2**24)!s}\n"


@pytest.mark.parametrize("modulus", [1, 7, -7, 2**32, 2**32 + 15, 2**63 - 25, -(2**61) + 1])
def test_modular_power(modulus):
    bases, exponents = np.array([0, 3, -5, 2**63 - 1, -(2**63)]), np.array([0, 2**62, 3, 12345, 77])
    expected = [
        pow(int(base), int(exponent), modulus) for base, exponent in zip(bases, exponents, strict=True)
    ]
    assert apply(lambda a, b: pow(a, b, modulus), bases, exponents).tolist() == expected


def test_raise_from_none():
    def kernel(n):
        raise KeyError(n) from None

    with pytest.raises(KeyError, match="3"):
        run(kernel, 3)


def test_a_named_tuple_s_own_constructor_is_not_skipped():
    def kernel(n):
        print(Doubled(n))

    with pytest.raises(ka.CompileError, match="its own constructor"):
        run(kernel, 3)


def test_a_named_tuple_with_its_own_length_is_not_looped_over():
    def kernel(items):
        for _, item in enumerate(items):
            print(item)

    with pytest.raises(ka.CompileError, match="its own `__len__`"):
        run(kernel, Doubled(3))


def test_an_unassigned_array_raises():
    def kernel(x, n):
        if n > 5:
            rest = x[1:]
        print(rest[0])

    assert run(kernel, np.arange(3), 6) == "1\n"
    with pytest.raises(UnboundLocalError, match="`rest`"):
        run(kernel, np.arange(3), 0)


@pytest.mark.parametrize("backend", ["debug", "python"])
def test_an_unassigned_number_raises_on_the_checking_back_ends(backend):
    @ka.kernel
    def last_below(limits, out):
        for k in range(limits[ka.index()]):
            last = k
        out[ka.index()] = last

    out = np.zeros(2, np.int64)
    last_below(np.array([3, 1]), out, ndrange=2, backend=backend)
    assert out.tolist() == [2, 0]
    with pytest.raises(UnboundLocalError, match=r"`last`.*item 1"):
        last_below(np.array([3, 0]), out, ndrange=2, backend=backend)


def test_an_assert_that_stops_early_is_no_unassigned_read():
    @ka.kernel
    def require(x, n):
        assert n > 5 and x[1:].size > n, "too small"

    with pytest.raises(AssertionError, match="too small"):
        require(np.zeros(3), 0, ndrange=1, backend="debug")


def test_functions_that_share_their_code_keep_their_own_variables():
    def scaling(factor):
        def scale(x):
            x[0] = x[0] * factor + offset

        return scale

    x = np.ones(1)
    for factor, offset in (2, 1), (10, 5):
        first = scaling(factor)
        own = types.FunctionType(first.__code__, {"offset": offset}, closure=first.__closure__)
        ka.kernel(own)(x, ndrange=1, backend="python")
    assert x[0] == (1 * 2 + 1) * 10 + 5
