"""The number rules, and the value of every operator and function against Python or NumPy."""

import cmath
import itertools
import math
import operator

import numpy as np
import pytest

from numba_ka.cuda_compat.kernel import TYPER
from tests.lowering.harness import apply, compile_kernel, run, type_name

F32, F64, I32, U32, U64, U8 = (
    np.float32(1),
    np.float64(1),
    np.int32(1),
    np.uint32(1),
    np.uint64(1),
    np.uint8(1),
)


@pytest.mark.parametrize(
    ("function", "args", "expected"),
    [
        (lambda x: 0.5 * x, [F32], "float32"),
        (lambda x, n: x / n, [F32, 3], "float32"),
        (lambda x, n: x * (1 / n) * math.sqrt(2.0), [F32, 3], "float32"),
        (lambda x, a: math.exp(x) ** a, [F32, 0.1], "float32"),
        (lambda x: x * 2j, [F32], "complex64"),
        (lambda x, y: x + y, [F32, F64], "float64"),
        (lambda n: n / 2, [I32], "float"),
        (lambda x: float(x), [F32], "float"),
        (lambda x: math.floor(x) + round(x), [F32], "int64"),
        (lambda x: np.floor(x) // 2 % 3, [F32], "float32"),
        (lambda a: (a * 0x9E3779B1) ^ (a >> 15), [U32], "uint32"),
        (lambda a: -a * a + 1, [I32], "int32"),
        (lambda a: a + 2**31, [I32], "int64"),
        (lambda a: a * -1, [U32], "int64"),
        (lambda a, b: a + b, [I32, U32], "int64"),
        (lambda a: a + a, [U8], "int64"),
        (lambda a, n: a + n, [I32, 1], "int64"),
        (lambda a, n: a + n, [U64, -1], "uint64"),
        (lambda a, n: a if n else 0, [U32, 1], "uint32"),
        (lambda a, n: (1 if n > 2 else 2) if n else a, [U32, 1], "uint32"),
        (lambda a, n: a * (1 if n else 2), [U32, 1], "int64"),
        (lambda a, n: (a if n else n) * a, [I32, 1], "int64"),
        (lambda x, n: x if n > 1 else n if n else 0.5, [F32, 1], "float32"),
        (lambda a: (a > 0) & (a < 2), [I32], "bool"),
        (lambda a: max(a, 0, 1), [I32], "int32"),
        (lambda a: a**-1, [I32], "float"),
    ],
)
def test_result_type(function, args, expected):
    assert type_name(function, *args) == expected


@pytest.mark.parametrize(
    ("function", "args", "expected"),
    [
        (lambda x: 0.5 * x, [F32], "float64"),
        (lambda x: math.exp(x) * x, [F32], "float32"),
        (lambda a: a * a, [I32], "int64"),
        (lambda a, n: a if n else 0, [U32, 1], "int64"),
    ],
)
def test_numba_rules(function, args, expected):
    assert type_name(function, *args, number_rules="numba", typer=TYPER) == expected


@pytest.mark.parametrize(("dtype", "expected"), [("f4", "float32"), ("i4", "int64"), ("u8", "uint64")])
def test_accumulator_that_starts_as_zero(dtype, expected):
    def total(x):
        acc = 0
        for value in x:
            acc = acc + value
        return acc

    def once(x):
        acc = 0
        acc += x[0]
        return acc

    assert type_name(total, np.ones(2, dtype)) == type_name(once, np.ones(2, dtype)) == expected


def test_helper_specialises_on_a_literal():
    def rotate(h, r):
        return (h << r) | (h >> (32 - r))

    x = np.uint32([1, 0x80000001, 0xDEADBEEF])
    assert (apply(lambda h: rotate(h, 13), x, dtype=np.uint64) == (x << 13) | (x >> 19)).all()


def test_float32_code_has_no_double_and_no_overflow_flags():
    def kernel(x, n):
        acc = 0.0
        for i in range(n):
            acc += math.exp(-0.5 * x[i] ** 2) / n + abs(x[i]) % 2
        x[0] = acc

    text = compile_kernel(kernel, np.ones(2, "f4"), 2, fastmath=True).llvm
    text = text[text.index("define") :]  # llvmlite lists every named type of the process first
    for word in ("double", "nsw", "nuw", "nnan", "ninf", "inttoptr", "ptrtoint", "overflow"):
        assert word not in text
    assert "reassoc" in text


def _pairs(values, dtype):
    return np.array(list(itertools.product(values, repeat=2)), dtype).T


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint32, np.uint64])
@pytest.mark.parametrize(
    "name", ["floor_divide", "remainder", "fmod", "multiply", "minimum", "maximum", "gcd", "less"]
)
def test_integer_functions_match_numpy(name, dtype):
    info, function = np.iinfo(dtype), getattr(np, name)
    a, b = _pairs([v for v in (info.min, -7, -2, -1, 0, 1, 3, 8, 12, info.max) if v >= info.min], dtype)
    with np.errstate(all="ignore"):
        assert apply(function, a, b).tolist() == function(a, b).tolist()


@pytest.mark.parametrize("divisor", [1, 8, 7, -1, -4, 0])
def test_division_by_a_constant(divisor):
    x = np.arange(-20, 20)
    with np.errstate(all="ignore"):
        expected = x // divisor * 100 + x % divisor
    assert (apply(lambda v: v // divisor * 100 + v % divisor, x) == expected).all()


@pytest.mark.parametrize("function", [operator.lt, operator.ge, operator.eq, operator.ne])
def test_uint64_compares_exactly_with_signed(function):
    a, b = np.uint64([2**64 - 1, 2**63, 0, 2**53 + 1]), np.int64([-1, -(2**63), 0, 2**53])
    assert apply(function, a, b).tolist() == [function(int(x), int(y)) for x, y in zip(a, b, strict=True)]
    assert apply(function, b, a).tolist() == [function(int(y), int(x)) for x, y in zip(a, b, strict=True)]


def test_folded_constants_wrap_as_run_time_values_do():
    def mix(z):
        return ((z * 0x9E3779B97F4A7C15) >> 30) % 1000 + (z * 2**62) // 2**61

    out = np.zeros(2, np.uint64)

    def kernel(out, n):
        out[0], out[1] = mix(12345), mix(n)

    run(kernel, out, 12345)
    assert out[0] == out[1] == ((12345 * 0x9E3779B97F4A7C15 % 2**64) >> 30) % 1000 + 2


def test_constants_beyond_64_bits_are_exact_until_they_meet_a_float():
    bits = 64
    x = np.uint64([2**63, 2**64 - 1])
    assert apply(lambda v: v / 2**bits + 1.0 / 2**70 * 2**70, x, dtype=np.float64).tolist() == [1.5, 2]
    assert (apply(lambda v: v ^ ((1 << bits) - 1), x) == ~x).all()


def test_integer_powers_roots_and_rounding():
    a, b = _pairs(range(6), np.int64)
    assert (apply(lambda x, y: (x - 2) ** y, a, b) == (a - 2) ** b).all()
    assert apply(lambda y: 2**y, np.int64([-1, 0, 40, 64])).tolist() == [0, 1, 2**40, 0]
    assert (apply(math.lcm, a, b) == np.lcm(a, b)).all()
    n = np.int64([0, 1, 15, 16, 25, 35, 2**62 - 1, 2**63 - 1])
    assert apply(math.isqrt, n).tolist() == [math.isqrt(v) for v in n.tolist()]
    assert apply(lambda v: v.bit_length() * 100 + v.bit_count(), -n).tolist() == [
        v.bit_length() * 100 + v.bit_count() for v in n.tolist()
    ]
    assert apply(lambda v: round(v, -1), -n[:6]).tolist() == [round(-v, -1) for v in n[:6].tolist()]


SPECIAL = [-math.inf, -7.5, -2, -1, -0.3, -0.0, 0, 1e-40, 0.5, 1, 2.5, 1e30, math.inf, math.nan]
UNARY = "sqrt exp log1p arcsin tanh rint floor trunc sign signbit isnan isinf isfinite square degrees cbrt"
BINARY = "floor_divide remainder power minimum maximum fmin arctan2 copysign logaddexp heaviside nextafter"


def _assert_same(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=4 * np.finfo(actual.dtype).eps, atol=1e-44)


@pytest.mark.parametrize("name", [*UNARY.split(), *BINARY.split()])
def test_float_functions_match_numpy(name):
    function = getattr(np, name)
    for dtype in (np.float32, np.float64):
        columns = _pairs(SPECIAL, dtype)[: function.nin]
        with np.errstate(all="ignore"):
            _assert_same(apply(function, *columns), function(*columns))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exponent_functions(dtype):
    info = np.finfo(dtype)
    x = np.array([*SPECIAL, info.max, info.tiny, 3 * info.smallest_subnormal], dtype)
    for index in range(2):
        np.testing.assert_array_equal(apply(lambda v: math.frexp(v)[index], x), np.frexp(x)[index])  # noqa: B023
        np.testing.assert_array_equal(apply(lambda v: math.modf(v)[index], x), np.modf(x)[index])  # noqa: B023
    powers = np.int32([-5000, -2090, -1074, -1023, -270, -149, -127, -1, 0, 5, 128, 270, 1024, 2090, 5000])
    x, powers = np.repeat(x, powers.size), np.tile(powers, x.size)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(apply(math.ldexp, x, powers), np.ldexp(x, powers))


@pytest.mark.parametrize("function", [min, max])
def test_min_and_max_treat_nan_as_python_does(function):
    a, b = _pairs([1.0, 2.0, math.nan], np.float64)
    np.testing.assert_array_equal(apply(function, a, b), list(map(function, a, b)))


@pytest.mark.parametrize(
    "function",
    [
        lambda z, w: z * w - 2 * z + w / 3 + 1j,
        lambda z, w: z / w + 1 / z,
        lambda z, w: z**2 + w**-3 + z**w + 2**z + z ** int(w.real) + z**0.5,
        lambda z, w: abs(z) + z.conjugate() * (z == w) - w.imag,
        lambda z, w: cmath.exp(z) + cmath.log(w) + cmath.sqrt(z) + cmath.phase(w),
        lambda z, w: np.sin(z) + cmath.cos(w) + cmath.tan(z) + cmath.tanh(w),
    ],
)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.complex64, 1e-5), (np.complex128, 1e-13)])
def test_complex(function, dtype, tolerance):
    z, w = _pairs([1 + 2j, -3 + 0.5j, -0.25 - 1j, 2], dtype)
    expected = [function(complex(a), complex(b)) for a, b in zip(z, w, strict=True)]
    np.testing.assert_allclose(apply(function, z, w), expected, rtol=tolerance)


def test_casts_and_bit_views():
    x = np.float32([-2.75, 0, 300.5])
    assert apply(lambda v: np.int8(np.int32(v)) + bool(v), x).tolist() == [-1, 0, 45]
    assert (apply(lambda v: v.view(np.uint32), x, dtype=np.uint32) == x.view(np.uint32)).all()
    assert apply(lambda v: v.dtype.type(2**24 + 1), x, dtype=np.float64).tolist() == [2**24] * 3
