"""Complex functions on a grid of special, tiny and huge parts. Each part of a result must be accurate."""

import cmath
import itertools
import math
from contextlib import suppress

import numpy as np
import pytest

from .support import kernel_from

pytestmark = [pytest.mark.filterwarnings("ignore::RuntimeWarning"), pytest.mark.not_on("debug")]
precisions = pytest.mark.parametrize("dtype", [np.complex64, np.complex128])

UNARY = [
    *("sqrt", "exp", "log", "log10", "log2", "sinh", "cosh", "tanh", "sin", "cos", "tan"),
    *("arcsinh", "arccosh", "arctanh", "arcsin", "arccos", "arctan", "sign", "abs", "angle"),
]


def grid(sizes, dtype):
    parts = [*sizes, *(-size for size in sizes), np.nan]
    return np.array([complex(*pair) for pair in itertools.product(parts, parts)], dtype)


def wide_grid(dtype):
    info = np.finfo(dtype)
    tiny, huge, overflow = float(info.tiny), float(info.max), np.log(float(info.max))
    small = [0.0, float(info.smallest_subnormal), tiny, tiny**0.5 / 9, 1e-10, 1e-4]
    large = [overflow + 0.5, overflow * 1.9, 1e10, huge**0.5 * 9, huge, np.inf]
    return grid([*small, 0.3, 1.0, 1 + float(info.eps), 1.5, 3.0, 30.0, *large], dtype)


def computed(expressions, *arrays):
    lines = ["z, w = a[i], b[i]", *(f"out[{row}, i] = {text}" for row, text in enumerate(expressions))]
    out = np.zeros((len(expressions), arrays[0].size), arrays[0].dtype)
    kernel_from("a, b, out", lines, {"cmath": cmath})(arrays[0], arrays[-1], out, ndrange=arrays[0].size)
    return out


def agrees(actual, expected, signs_matter=True, whole=False):
    """With `whole`, an error is measured against the larger part, as suits a sum of products."""
    info, expected = np.finfo(actual.dtype), np.asarray(expected).astype(actual.dtype)
    result = np.ones(actual.shape, bool)
    for got, wanted in ((actual.real, expected.real), (actual.imag, expected.imag)):
        size = np.fmax(abs(expected.real), abs(expected.imag)) * 16 if whole else abs(wanted)
        close = np.isfinite(wanted) & (abs(got - wanted) <= 16 * (info.eps * size + info.smallest_subnormal))
        same = (close | (got == wanted)) & (np.signbit(got) == np.signbit(wanted))
        same |= np.logical_not(signs_matter) & (close | (abs(got) == abs(wanted)))
        result &= same | (np.isnan(got) & np.isnan(wanted))
    return result


def check(results):
    """`results` maps a name to whether each case is right, and the arrays that describe the cases."""
    failures = [
        f"{name}: {[str(array[case]) for array in shown]}"
        for name, (right, *shown) in results.items()
        for case in np.flatnonzero(~right)[:4]
    ]
    assert not failures, "\n".join(failures)


def reference(name, z):
    """The right values, and which of them are known."""
    if np.finfo(np.longdouble).max > np.finfo(np.float64).max or name in ("abs", "angle"):
        return getattr(np, name)(z.astype(np.clongdouble)), np.ones(z.shape, bool)
    return by_cmath(name, z)


def divided(z, real):
    """Python's own division loses the sign of a zero."""
    return complex(z.real / real, z.imag / real)


def by_cmath(name, z):
    """For Windows and Apple's Arm, where NumPy has no wider type and goes wrong near the limits."""
    others = {
        "log2": lambda z: divided(cmath.log(z), math.log(2)),
        "sign": lambda z: (
            divided(scaled := divided(z, max(abs(z.real), abs(z.imag))), abs(scaled)) if z else 0
        ),
    }
    function = others.get(name) or getattr(cmath, name.replace("arc", "a"))
    values, known = np.zeros(z.shape, complex), np.zeros(z.shape, bool)
    for case in np.flatnonzero(np.isfinite(z)):
        with suppress(OverflowError, ValueError):
            values[case], known[case] = function(complex(z[case])), True
    return values, known


@precisions
def test_functions(backend, dtype):
    z, results = wide_grid(dtype), {}
    for name, actual in zip(UNARY, computed([f"np.{name}(z)" for name in UNARY], z), strict=True):
        expected, known = reference(name, z)
        # C leaves some signs open where a part is NaN, or is an infinite angle.
        is_periodic = name in ("exp", "sinh", "cosh", "tanh", "sin", "cos", "tan")
        signs_matter = np.isfinite(z) if is_periodic else ~np.isnan(z)
        results[name] = agrees(actual, expected, signs_matter) | ~known, z, actual, expected
    check(results)


@precisions
def test_functions_for_small_arguments(backend, dtype):
    z = grid([1e-30, 3e-12, 2e-9], dtype)
    z = z[~np.isnan(z)]
    wide = z.astype(np.complex128)
    series = {
        "np.expm1(z)": wide + wide**2 / 2 + wide**3 / 6,
        "np.log1p(z)": wide - wide**2 / 2 + wide**3 / 3,
    }
    series |= {"np.exp2(z + 3)": 8 * np.exp2(wide), "np.expm1(z + 3)": np.expm1(wide + 3)}
    rows = zip(series.items(), computed(series, z), strict=True)
    check({text: (agrees(actual, expected), z, actual, expected) for (text, expected), actual in rows})


def in_python(function, *arrays):
    """Where Python raises, the result is NaN."""

    def attempt(*numbers):
        try:
            return function(*numbers)
        except (ArithmeticError, ValueError):
            return complex(np.nan, np.nan)

    return np.array(list(map(attempt, *(array.tolist() for array in arrays))))


@precisions
def test_quotients_and_powers(backend, dtype):
    numbers = grid(
        [0.0, float(np.finfo(dtype).tiny) * 8, 0.5, 2.0, float(np.finfo(dtype).max) / 8, np.inf], dtype
    )
    z, w = (part.ravel()[::7] for part in np.meshgrid(numbers, numbers[1:]))
    texts = ["z / w", "np.uint32(3) / w", "z**w", "z ** (i - i + 1)", "cmath.rect(z.real, z.imag)"]
    quotient, inverse, power, same, rect = computed(texts, z, w)
    is_moderate = (abs(w) < 3) & np.isfinite(z) & (abs(z) < 3) & ((abs(z) > 0.1) | (z == 0))
    has_rect = np.isfinite(z.imag)
    rects = in_python(cmath.rect, z.real, z.imag)
    check(
        {
            "quotient": (agrees(quotient, z / w, (z == 0) | (abs(w) == 2)), z, w, quotient, z / w),
            "inverse": (agrees(inverse, dtype(3) / w), w, inverse),
            "power": (agrees(power, z**w, False, whole=True) | ~is_moderate, z, w, power, z**w),
            "first power": (agrees(same, z), z, same),
            "rect": (agrees(rect, rects, ~np.isnan(z)) | ~has_rect, z, rect, rects),
        }
    )


def test_cmath_takes_real_numbers(backend):
    names = ["sqrt", "log", "exp", "sin", "acos", "acosh", "asin", "atan"]
    texts = [f"cmath.{name}({x})" for name in names for x in ("-2", "np.uint64(i + 2)")]
    texts += ["cmath.log(z, 2)", "cmath.isclose(z, z + 1e-12)", "cmath.isclose(z, 1)", "z**0.5", "0j**z"]
    z = np.array([3 + 0j])
    expected = [eval(text, {"cmath": cmath, "np": np, "i": 0, "z": 3 + 0j}) for text in texts]
    actual = computed(texts, z)[:, 0]
    check({"cmath": (agrees(actual, expected), texts, actual, expected)})
