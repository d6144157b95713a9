"""The functions of `scipy.special`: their errors, special values and types."""

import numpy as np
import pytest

import numba_ka as ka

from .support import About, check_expressions, kernel_from

special = pytest.importorskip("scipy.special")
pytest.importorskip("mpmath")

from .special_errors import EXACT, arguments, computed, errors_of  # noqa: E402

# In units in the last place, as docs/special-functions.md states them.
BOUNDS = dict.fromkeys(EXACT, 4) | dict.fromkeys(("digamma", "i0", "i1", "j0", "j1"), 6) | {"gamma": 8}
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 2, -2, 0.5, -30, 800, -800, -300.5, -301.5]


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float64, marks=pytest.mark.slow)])
def test_errors_and_special_values(backend, dtype):
    count = 400
    x = np.stack([[*arguments(name, dtype, count), *SPECIAL, *range(1, 24)] for name in EXACT]).astype(dtype)
    # Elsewhere exp, log, pow, sin and erfc come from the device's library, which may be less accurate.
    slack = 1 if backend in ("cpu", "debug") else 2
    for name, points, results in zip(EXACT, x, computed(x), strict=True):
        errors = errors_of(name, dtype, count, results[:count])
        assert errors.max() <= slack * BOUNDS[name], f"{name}({points[errors.argmax()]!r})"
        with np.errstate(all="ignore"):
            wanted = getattr(special, name)(*[dtype(3)] * (name == "xlogy"), points)[count:]
        exact = ~np.isfinite(wanted) | (wanted == 0) | (points[count:] == 0)
        np.testing.assert_array_equal(results[count:][exact], wanted[exact], name)
        zeros = wanted == 0
        np.testing.assert_array_equal(np.signbit(results[count:][zeros]), np.signbit(wanted[zeros]), name)
        if name == "gamma":
            last = 14 if dtype == np.float32 else 23
            assert results[-23:][:last].tolist() == np.cumprod([1.0, *range(1, last)]).tolist()


def test_types_follow_the_number_rules(backend):
    x, k = np.float32([0.3, 0, 0, 2.5]), np.arange(4)
    y = np.array([0.7, 0, np.nan, -1])
    with np.errstate(all="ignore"):
        expected = {
            "special.expit(x[i])": About(special.expit(x)),
            "special.expit(i) * x[i]": About(special.expit(k).astype(np.float32) * x),
            "special.expit(i)": About(special.expit(k)),
            "special.expit(i > 1)": About(special.expit(1.0 * (k > 1))),
            "special.psi(2)": About(special.psi(2.0)),
            "special.xlogy(x[i], y[i])": About(special.xlogy(x, y)),
            "special.xlogy(x[i], 0.7)": About(special.xlogy(x, np.float32(0.7))),
            "special.erf(h[i])": About(special.erf(x.astype(np.float16).astype(np.float32))),
            "special.xlogy(x[:2], x[3])[i % 2]": About(special.xlogy(x[k % 2], x[3])),
        }
    check_expressions(expected, {"x": x, "y": y, "h": x.astype(np.float16)}, 4, names={"special": special})


@pytest.mark.only_on("cpu")
@pytest.mark.slow
def test_all_run_in_vectors(backend):
    lines = [
        f"out[{row}, i] = special.{name}({'3, ' * (name == 'xlogy')}x[i])" for row, name in enumerate(EXACT)
    ]
    x, out = np.ones(64, np.float32), np.ones((len(EXACT), 64), np.float32)
    inspected = kernel_from("x, out", lines, {"special": special}).inspect(x, out, ndrange=64)
    assert "vectorised" in inspected.report and "scalar" not in inspected.report
    assert "double" not in inspected.ir


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("special.jv(2, x[0])", r"cannot call scipy.special.jv on \(int64, float64\).*gammaln"),
        ("special.gamma(1j * x[0])", "for real numbers"),
        ("special.xlogy(x[0])", "xlogy"),
        ("special.erf(x[0], x[0])", "erf"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ka.CompileError, match=message):
        kernel_from("x", [f"x[0] = {call}"], {"special": special})(np.ones(1), ndrange=1)
