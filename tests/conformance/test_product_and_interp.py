"""`itertools.product` and `np.interp` give what they give in Python."""

import itertools
from itertools import product

import numpy as np
import pytest

import numba_ka as ka

from .support import check_expressions, check_like_python, kernel_from


def digits(items):
    total = 0
    for item in items:
        for digit in item:
            total = (total * 31 + digit + 7) % 1_000_003
    return total


def of_ranges(i):
    return digits(product(range(i % 3), range(5, i % 4, -2), range(i % 5 - 1)))


def of_mixed_sequences(x, i):
    return digits(itertools.product(x[i : i + 2], (4, -1), reversed(range(2)), repeat=2))


def of_rows(x, i):
    total = 0
    for row, (k, value) in product(x.reshape(-1, 2)[: i % 4], enumerate(x[:3])):
        if k == 1:
            continue
        if row[0] == 4:
            break
        total = 3 * total + row[1] * value
    else:
        total += 1000
    return total


def numbered(i):
    total = 0
    for k, (a, b) in enumerate(product(range(i % 4), (2, 3, 5))):
        total += k * k * (a + 10 * b)
    return total + digits(product(range(i % 3))) + digits(tuple(product((1, 2), repeat=2)))


def of_functions(i):
    total = 0
    for function, k in product((abs, lambda v: v * v), range(-2, 1)):
        total = 10 * total + function(k - i)
    return total


def of_unrolled(i):
    total = 0
    for function in (abs, lambda v: v + 1):
        for a, b in product(range(i % 3), (1, -2)):
            for (c,) in product(range(2)):
                total = 2 * total + function(a * b) + c
    return total + sum(tuple(a * b for a, b in product((i, 2), (3, 4))))


def endless(i):
    for k, (a, b) in enumerate(product(range(2**62), repeat=2)):
        if k == i:
            return a + b
    return -1


def test_product(backend):
    expressions = [
        *("of_ranges(i)", "of_mixed_sequences(x, i)", "of_rows(x, i)", "numbered(i)", "of_functions(i)"),
        *("of_unrolled(i)", "digits(itertools.product([1, i], [3, 4]))"),
        "sum(1 for _ in itertools.product()) + sum(10 for _ in itertools.product(range(0), repeat=0))",
    ]
    functions = [digits, of_ranges, of_mixed_sequences, of_rows, numbered, of_functions, of_unrolled]
    scope = {function.__name__: function for function in functions} | {"itertools": itertools}
    x = np.arange(62)
    expected = {text: [eval(text, {"x": x, "i": i, **scope}) for i in range(60)] for text in expressions}
    expected["endless(i)"] = np.arange(60)  # Python would first copy the ranges
    check_expressions(expected, {"x": x}, 60, names=scope | {"endless": endless})


def test_product_around_a_barrier(backend):
    @ka.kernel(groupsize=4)
    def rotate(out, rounds):
        me, tile = ka.index(ka.Local), ka.shared(4, np.int64)
        value = me
        for a, b in product(range(rounds), (1, 2)):
            tile[me] = value + a
            ka.synchronize()
            value = tile[(me + b) % 4]
            ka.synchronize()
        out[me] = value

    out = np.zeros(4, np.int64)
    rotate(out, 3, ndrange=4)
    assert out.tolist() == [(me + 9) % 4 + 6 for me in range(4)]


def test_interp(backend):
    xp = np.array([-2, -0.7, 0.1, 0.1, 0.1, 1.3, 2, 2.5, 3, 3.7, 4.1, 6, 6])
    fp = np.array([1, -3.1, 0.7, 5, 2.2, np.inf, np.inf, -1, np.nan, 2, -np.inf, 0.3, 9])
    special = [np.nan, np.inf, -np.inf, -1e-20, -0.0, 5, -5]
    x = np.concatenate([xp, special, np.random.default_rng(0).uniform(-3, 7, 100)])
    arguments = {
        "x": x,
        "xp": xp,
        "fp": fp,
        "narrow": np.float32([0.1, 0.3, 2.7]),
        "n": np.uint8([7, 3, 250]),
    }
    arguments |= {"angles": np.array([4.5, -0.3, 12, 0, 1.1]), "z": np.array([1 + 2j, -3.3j, 0.1, np.inf, 2])}
    calls = [
        *("x[i], xp, fp", "x[i], xp, fp, -7, right=x[1 + i % 3]", "x[i], xp[:1], fp[:1], 8.5"),
        *("np.float32(x[i]), narrow, n", "i - 3, (0, 2.5, 7), (1, -1, 0.1)", "x[i], range(3), narrow[::-1]"),
        *("x[i], [0, 1, x[5]], fp=[3, 0.1, i]", "x[i], xp, fp, None if i % 2 else 4.5"),
        *("x[i], angles, xp[:5], period=5", "x[i], angles[:1], fp[:1], 3, period=-x[12]"),
        *("x[i], angles[:3], n, period=2.2", "x[i], xp[5:10], z, 1j", "x[i], angles, z, period=5.0"),
    ]
    with np.errstate(all="ignore"):
        check_like_python([f"np.interp({call})" for call in calls], arguments, x.size)


@pytest.mark.parametrize("call", ["x, x[1:]", "x[:0], x[:0]", "x, x, period=x[0]"])
def test_interp_raises_as_numpy_does(backend, call):
    with pytest.raises(ValueError, match=r"np\.interp"):
        kernel_from("x", [f"x[1] = np.interp(0.5, {call})"])(np.arange(3.0), ndrange=1)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("product(x, repeat=i)", "`repeat` must be"),
        ("product(x, repeat=-1)", "not negative"),
        ("product(x, repeat=10**9)", "tuple"),
        ("product(x, 3)", "not int64"),
        ("np.interp(0.5, x.reshape(1, 3), x)", "1-d array or tuple of real numbers as `xp`"),
        ("np.interp(0.5, x, 2)", "as `fp`"),
        ("np.interp(0.5, x, x, period=1j)", "as `period`"),
    ],
)
def test_refusals(expression, message):
    with pytest.raises(ka.CompileError, match=message):
        kernel_from("x", [f"y = {expression}"], {"product": product})(np.zeros(3), ndrange=1)
