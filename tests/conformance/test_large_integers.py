"""Library functions of integer constants, and ranges and slices near the limits of 64 bits."""

import itertools
import math

import numpy as np
import pytest

import numba_ka as ka

from .support import check_expressions, kernel_from

TOP = 2**63


def test_library_functions_keep_their_sign_with_constants(backend):
    calls = [
        *("pow(3, i, 998244353)", "pow(-3, i, 7)", "pow(3, i, -7)", "pow(3, 4, i + 5)", "pow(n[i], 2, 7)"),
        *("pow(3, u[i], 11)", "pow(3, 5, 7)", "pow(3, -1, 7)", "pow(True, i, 5)"),
        *("math.gcd(12, 18)", "math.gcd(12, i)", "np.gcd(-12, 18)", "math.gcd(12, 18, 8)"),
        *("math.lcm(-4, 6)", "np.lcm(-4, 6)", "np.lcm(n[i], 6)", "math.isqrt(17)", "np.sign(-3)"),
        *("np.fmod(-7, 3)", "np.clip(-7, -3, 5)", "np.square(-3)", "np.reciprocal(-1)", "(-3) ** i"),
        *("round(-250, -2)", "round(-250, -i)", "round(n[i], u[i])", "round(3 * 10**18 + i, -19)"),
        *("divmod(-7, 2)[0]", "np.minimum(-1, 2)", "(-5).bit_length()", "math.frexp(8)[1]"),
    ]
    values = {"u": np.arange(4, dtype=np.uint64), "n": np.arange(-2, 2, dtype=np.int32)}
    scope = {"np": np, "math": math, **{name: array.tolist() for name, array in values.items()}}
    expressions = [f"(({call}) - 2**40) // 2**20 + ({call})" for call in calls]
    expressions += ["math.lcm(u[i], -6)", "math.isclose(u[i], 3, abs_tol=1)", "np.logaddexp(u[i], 3) > 3.1"]
    expressions += ["round(u[i] + 6 * 10**18, -19) // 10", "round(u[i] + 18 * 10**18, -20)"]
    expected = {text: np.array([eval(text, scope, {"i": i}) for i in range(4)]) for text in expressions}
    check_expressions(expected, values, 4)


def summary(numbers):
    """What the kernel below records of a range, modulo 2**64."""
    first, last = list(itertools.islice(numbers, 3)), list(itertools.islice(reversed(numbers), 3))
    length = (numbers[-1] - numbers[0]) // numbers.step + 1 if numbers else 0
    inside = [TOP - 1 in numbers, TOP + 1 in numbers, -TOP in numbers, 0 in numbers]
    row = [
        len(first),
        sum(first),
        sum(last),
        len(first) and TOP + len(first) - 3,
        min(length, TOP - 1),
        *inside,
    ]
    return [value % 2**64 for value in row]


SUMMARY = """\
count = total = backward = number = 0
for k in numbers:
    count, total = count + 1, total + k
    if count == 3:
        break
for _, k in zip(range(3), reversed(numbers)):
    backward += k
for number, k in enumerate(numbers, 2**63 - 2):
    if number < 0:
        break
out[row, :5] = np.uint64(count), np.uint64(total), np.uint64(backward), np.uint64(number), len(numbers)
out[row, 5:] = 2**63 - 1 in numbers, 2**63 + 1 in numbers, -(2**63) in numbers, 0 in numbers""".splitlines()

SIGNED = [-TOP, -TOP + 2, -1, 0, 5, TOP - 3, TOP - 1]
UNSIGNED = [0, 5, TOP - 2, TOP, TOP + 3, 2**64 - 1]
STEPS = [1, -1, 3, -3, 2**62, TOP - 1, -TOP]


@pytest.mark.parametrize(
    "columns",
    [(SIGNED, SIGNED, STEPS), (UNSIGNED, UNSIGNED, STEPS), ([-1, 0, TOP - 1], UNSIGNED, [1, TOP, TOP + 1])],
    ids=["int64", "uint64", "mixed"],
)
def test_ranges_near_the_limits(backend, columns):
    cases = list(itertools.product(*columns))
    bounds = [
        np.array(part, np.uint64 if max(part) >= TOP else np.int64) for part in zip(*cases, strict=True)
    ]
    kernel = kernel_from("a, b, c, out", ["row, numbers = i, range(a[i], b[i], c[i])", *SUMMARY])
    out = np.zeros((len(cases), 9), np.uint64)
    kernel(*bounds, out, ndrange=len(cases))
    assert dict(zip(cases, out.tolist(), strict=True)) == {case: summary(range(*case)) for case in cases}


def test_constant_ranges_near_the_limits(backend):
    cases = [(TOP - 1, TOP + 3, 1), (TOP + 1, 0, -TOP), (0, 2**64 - 1, TOP + 1), (-TOP, TOP, 1)]
    lines = [
        line for row, case in enumerate(cases) for line in (f"row, numbers = {row}, range{case}", *SUMMARY)
    ]
    lines += ["for k in range(2**63 - 2, 2**63 + 3):", "    large[0] += k >= 2**63"]
    out, large = np.zeros((len(cases), 9), np.uint64), np.zeros(1, np.int64)
    kernel_from("out, large", lines)(out, large, ndrange=1)
    assert out.tolist() == [summary(range(*case)) for case in cases]
    assert large[0] == 3


def test_slices_near_the_limits(backend):
    x, u, n = (
        np.arange(1, 6),
        np.array(UNSIGNED[1:], np.uint64),
        np.array([-TOP, -TOP + 1, -1, TOP - 2, TOP - 1]),
    )
    parts = ["::u[i]", "u[i]:", ":u[i]", "u[i]::-1", "::n[i]", "n[i]:", ":n[i]", "n[i]::-2", "1::2**64 - 1"]
    scope = {"x": x.tolist(), "u": u.tolist(), "n": n.tolist()}
    texts = [f"sum(x[{part}])" for part in parts]
    expected = {text: np.array([eval(text, scope, {"i": i}) for i in range(5)]) for text in texts}
    check_expressions(expected, {"x": x, "u": u, "n": n}, 5)


def test_an_index_beyond_a_range_is_checked(backend):
    @ka.kernel(boundscheck=True)
    def pick(out, n):
        out[0] = range(n)[5]

    with pytest.raises(ka.BoundsError):
        pick(np.zeros(1), 5, ndrange=1)
