"""The number rules. Floats are stored as float64, where one of the wrong width shows."""

import math

import numba
import numba.extending
import numpy as np
import pytest

import numba_ka as ka

from .support import About, assert_rows, check_expressions, kernel_from, random_integers

ITEMS = 40
INDEX = np.arange(ITEMS)
X = np.linspace(0.11, 0.93, ITEMS, dtype=np.float32)
TENTH = np.float32(0.1)


@ka.function
def helper_tenth(v):
    return 0.1 * v


@numba.njit
def njit_tenth(v):
    return 0.1 * v


def overloaded_tenth(v):
    return 0.1 * v


@numba.extending.overload(overloaded_tenth)
def _(v):
    return lambda v: 0.1 * v


def test_float32_stays_float32(backend):
    setup = [
        "v = x[i]",
        "total, count, later = 0.0, 0, 0.1",
        "for k in range(3): total += v; count += v",
        "merged = v if i % 2 else 0.1",
        "used = later * v",
    ]
    expected = {
        "0.1 * v": TENTH * X,
        "v + weak": X + TENTH,
        "v * GLOBAL": X * TENTH,
        "v * n": X * np.float32(2**24),
        "v + i": X + np.float32(INDEX),
        "v / 3": About(X / np.float32(3)),
        "(1 / n) * v": np.float32(1 / (2**24 + 1)) * X,
        "((weak + 1e-12) - weak) * v": np.float32((0.1 + 1e-12) - 0.1) * X,
        "math.sqrt(2.0) * v": np.float32(math.sqrt(2)) * X,
        "v ** 0.3": About(X ** np.float32(0.3), 16),
        "max(v, 0.3)": np.maximum(X, np.float32(0.3)),
        "single * 0.1": TENTH * TENTH,
        "v * double": X.astype(float) * 0.1,
        "v * np.float64(0.1)": X.astype(float) * 0.1,
        "x.dtype.type(weak)": TENTH,
        "i * weak": INDEX * 0.1,
        "total": X + X + X,
        "count": X + X + X,
        "merged": np.where(INDEX % 2, X, TENTH),
        "later": 0.1,
        "helper(v)": TENTH * X,
        "helper(weak) * v": np.float32(0.1 * 0.1) * X,
        "njit(v)": TENTH * X,
        "overloaded(v)": TENTH * X,
    }
    arguments = {"x": X, "weak": 0.1, "single": TENTH, "double": np.float64(0.1), "n": 2**24 + 1}
    names = {"GLOBAL": 0.1, "helper": helper_tenth, "njit": njit_tenth, "overloaded": overloaded_tenth}
    check_expressions(expected, arguments, ITEMS, setup, names)
    assert njit_tenth(X[0]) == 0.1 * float(X[0])  # plain Numba keeps its own rules


def test_integer_widths(backend):
    u = random_integers(ITEMS, 2**31, 2**32, np.uint32)
    s, b, w = u.view(np.int32), u.astype(np.uint8), u.astype(np.uint64) << np.uint64(32)
    wide = u.astype(np.int64)
    setup = ["h, counter = u[i], 0", "for k in range(3): h = (h ^ (h >> 13)) * 0x85EBCA6B; counter += u[i]"]
    hashed = u
    for _ in range(3):
        hashed = (hashed ^ (hashed >> 13)) * np.uint32(0x85EBCA6B)
    expected = {
        "h": hashed,
        "counter": 3 * wide,
        "u[i] + 4_000_000_000": u + np.uint32(4_000_000_000),
        "5 - u[i]": np.uint32(5) - u,
        "u[i] << 7": u << 7,
        "u[i] + 2**32": wide + 2**32,
        "u[i] * -1": -wide,
        "u[i] * three": wide * 3,
        "u[i] * i": wide * INDEX,
        "u[i] * u.size": wide * ITEMS,
        "s[i] * 3": s * np.int32(3),
        "s[i] * 3_000_000_000": s.astype(np.int64) * 3_000_000_000,
        "s[i] + 2**31 - 1 > s[i]": np.ones(ITEMS, bool),
        "s[i] - 2_000_000_000 < s[i]": s - np.int32(2_000_000_000) < s,
        "s[i] // 7": s // 7,
        "s[i] % 8": s % 8,
        "s[i] // -8": s // -8,
        "u[i] % 10": u % 10,
        "b[i] * 300 + b[i]": b.astype(np.int64) * 301,
        "b[i] - 255 < 0": b < 255,
        "w[i] + 1": w + np.uint64(1),
        "w[i] // three": w // np.uint64(3),
        "w[i] > -1": True,
        "(i << 40) // 3": (INDEX << 40) // 3,
        "i * 2**31 + i": INDEX * (2**31 + 1),
        "three ** (i % 30)": 3 ** (INDEX % 30),
    }
    check_expressions(expected, {"u": u, "s": s, "b": b, "w": w, "three": 3}, ITEMS, setup)


def test_casts(backend):
    n, d = random_integers(ITEMS, -(2**62), 2**62), (INDEX - 20) * 0.75
    integers = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "uint64"]
    expected = {f"np.{name}(n[i])": n.astype(name) for name in [*integers, "float32", "float64"]}
    expected |= {f"np.{name}(abs(d[i]))": abs(d).astype(name) for name in integers}
    expected |= {
        "int(d[i])": d.astype(int),
        "np.int32(np.float32(d[i]))": d.astype(int),
        "np.float64(np.uint64(n[i]))": n.astype(np.uint64).astype(float),
        "np.float32(np.uint32(n[i]))": n.astype(np.uint32).astype(np.float32),
        "np.uint64(1e19 + d[i])": np.uint64(10**19),
        "np.bool_(d[i])": d != 0,
        "math.floor(d[i])": np.floor(d).astype(int),
        "math.ceil(d[i])": np.ceil(d).astype(int),
        "math.trunc(d[i])": d.astype(int),
        "round(d[i])": np.rint(d).astype(int),
    }
    check_expressions(expected, {"n": n, "d": d}, ITEMS)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_math(backend, dtype):
    x = X.astype(dtype)
    names = (
        "sqrt exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan asin acos atan sinh cosh tanh asinh atanh"
    )
    calls = [f"math.{name}(v)" for name in [*names.split(), "erf", "erfc", "gamma", "degrees"]]
    calls += ["math.acosh(v * 32)", "math.lgamma(v * 32)", "math.pow(v, 2.5)", "math.atan2(v, -2.0)"]
    calls += ["math.hypot(v, 3)", "math.copysign(v, -1.0)", "math.fmod(v, 0.25)", "math.ldexp(v, 3)"]
    calls += [
        "np.exp(v)",
        "np.sqrt(v)",
        "np.arctan(v)",
        "np.floor(v * 8)",
        "np.sign(-v)",
        "np.maximum(v, 0.5)",
    ]
    expected = {
        call: About(np.array([eval(call, {"math": math, "np": np, "v": v}) for v in x.tolist()], dtype), 16)
        for call in calls
    }
    check_expressions(expected, {"x": x}, ITEMS, ["v = x[i]"])


@pytest.mark.parametrize("fastmath", [False, True])
def test_nothing_traps_and_inf_and_nan_are_kept(backend, fastmath):
    x = np.float32([0, -1, 200, np.inf, -np.inf, np.nan])
    with np.errstate(all="ignore"):
        results = {"1 / v": 1 / x, "v / 0.0": x / 0, "math.log(v)": np.log(x), "math.sqrt(v)": np.sqrt(x)}
        results |= {"math.exp(v)": np.exp(x), "v - v": x - x, "v * 0.0": x * 0, "math.asin(v)": np.arcsin(x)}
    expected = {text: About(values, 64) for text, values in results.items()}
    expected |= {"math.isnan(v)": np.isnan(x), "math.isinf(v)": np.isinf(x), "v != v": np.isnan(x)}
    expected["math.isfinite(v)"] = np.isfinite(x)
    check_expressions(expected, {"x": x}, x.size, ["v = x[i]"], fastmath=fastmath)


FAULTS = ["n[i] // n[0]", "np.int32(n[i]) % np.int32(n[0])", "1 << n[i] + 64", "np.int32(n[i] + 1e30)"]
faulty = kernel_from("n, fault, out", [f"if fault == {k}: out[i] = {text}" for k, text in enumerate(FAULTS)])


@pytest.mark.not_on("debug")
def test_arithmetic_faults_do_not_trap(backend):
    for fault in range(len(FAULTS)):
        out = np.full(ITEMS, -1)
        faulty(INDEX, fault, out, ndrange=ITEMS)
        assert fault >= 2 or not out.any()  # only division by zero has a specified value


@pytest.mark.only_on("debug")
def test_arithmetic_faults_are_reported(backend):
    for fault in range(len(FAULTS)):
        with pytest.raises(ka.KernelError, match=f"line {fault + 3}"):
            faulty(INDEX, fault, np.zeros(ITEMS, np.int64), ndrange=ITEMS)


def test_float16_loads_exactly_and_stores_round_once(backend):
    @ka.kernel
    def convert(halves: ka.Const, doubles: ka.Const, loaded, stored):
        i = ka.index()
        loaded[i] = halves[i] * 1000
        stored[0, i] = doubles[i]
        stored[1, i] = np.float32(doubles[i])

    edges = [
        1 + 2**-11 + 2**-40,
        1 + 2**-11,
        1 + 3 * 2**-11,
        65519.999999,
        65520,
        2**-25 + 2**-60,
        3e-6,
        -0.0,
    ]
    doubles = np.array([*edges, 2**-25, -1e9, np.inf, np.nan, *np.linspace(-9, 9, 29)])
    with np.errstate(over="ignore"):
        halves, twice = doubles.astype(np.float16), doubles.astype(np.float32).astype(np.float16)
    loaded, stored = np.zeros(doubles.size), np.zeros((2, doubles.size), np.float16)
    convert(halves, doubles, loaded, stored, ndrange=doubles.size)
    expected = {"load": halves.astype(np.float32) * 1000, "from float64": halves, "from float32": twice}
    assert_rows([loaded, *stored], expected)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex(backend, dtype):
    z = (X + 1j * X[::-1]).astype(dtype)
    w = (2 - z * 1j).astype(dtype)
    texts = ["z + w", "z - 0.1", "z * w", "z / w", "z * 0.1j", "-z", "z.conjugate()", "z * z.real", "z ** 2"]
    expected = {text: About(eval(text, {"z": z, "w": w}), 8) for text in [*texts, "abs(z)", "z.imag"]}
    expected |= {"z == w": False, "z == zs[i]": True, "z * scalar": About(z * dtype(0.3 + 1j), 8)}
    check_expressions(expected, {"zs": z, "ws": w, "scalar": 0.3 + 1j}, ITEMS, ["z, w = zs[i], ws[i]"])


def test_the_sine_and_cosine_of_a_sine(backend):
    @ka.kernel
    def nested(x, out):
        i = ka.index()
        inner = math.sin(x[i])
        out[i] = math.cos(x[i]) * math.cos(inner)
        x[i] = math.sin(inner)

    angles, out = np.linspace(0, 3, 40), np.zeros(40)
    nested(x := angles.copy(), out, ndrange=40)
    np.testing.assert_allclose(
        [x, out], [np.sin(np.sin(angles)), np.cos(angles) * np.cos(np.sin(angles))], 1e-13
    )
