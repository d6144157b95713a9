"""Every binary operator on every pair of dtypes, at edge values, against a model of the number rules."""

import itertools
import operator

import numpy as np
import pytest

from .support import About, check_expressions, check_like_python

pytestmark = pytest.mark.filterwarnings("ignore::numba_ka.PortabilityWarning")  # values wrap on purpose

NARROW = ["int8", "uint8", "int16", "uint16", "float16"]
WIDE = ["int32", "uint32", "int64", "uint64", "float32", "float64"]
# Narrow types widen before they meet anything, so their pairs are taken in one order only, which alternates.
NARROW_PAIRS = [
    pair for pair in itertools.combinations_with_replacement(NARROW + WIDE, 2) if pair[0] in NARROW
]
PAIRS = [*itertools.product(WIDE, WIDE), *(pair[:: (-1) ** k] for k, pair in enumerate(NARROW_PAIRS))]
BATCHES = [PAIRS[start : start + 6] for start in range(0, len(PAIRS), 6)]

COMPARISONS = {
    "A < B": operator.lt,
    "A <= B": operator.le,
    "A > B": operator.gt,
    "A >= B": operator.ge,
    "A == B": operator.eq,
    "A != B": operator.ne,
}
ARITHMETIC = {"A + B": operator.add, "A - B": operator.sub, "A * B": operator.mul}
EXTREMES = {"min(A, B)": min, "max(A, B)": max}
DIVISIONS = {"A // DIVISOR": operator.floordiv, "A % DIVISOR": operator.mod}
BITWISE = {"A & B": operator.and_, "A | B": operator.or_, "A ^ B": operator.xor}
SHIFTS = {"A << COUNT": operator.lshift, "A >> COUNT": operator.rshift}


def edge_values(name):
    if name.startswith("float"):
        tiny, huge = (2**-14, 65504) if name == "float16" else (1e-10, 1e25)
        return np.array([0.0, -0.0, 1, -1, 0.1, -7.5, 3, tiny, huge, np.inf, -np.inf, np.nan], name)
    low, high = int(np.iinfo(name).min), int(np.iinfo(name).max)
    rest = [-1, -3, -100, low, low + 1] if low else [3, 100, high // 2 + 1, high // 2 + 2, high // 3]
    return np.array([0, 1, 2, 7, high, high - 1, high // 2, *rest], name)


def integer_type(left, right):
    if left == right and left.itemsize == 4:
        return left
    return np.dtype(np.uint64 if np.uint64 in (left, right) else np.int64)


def operands(left, right):
    """All pairs of edge values. The right operand has three rows: itself, a divisor and a shift count."""
    a, b = np.repeat(edge_values(left), 12), np.tile(edge_values(right), 12)
    width = 8 * integer_type(a.dtype, b.dtype).itemsize
    counts = np.resize([0, 1, 2, 7, 8, 15, 16, 17, 31, width // 2, width - 2, width - 1], b.size)
    return a, np.array([b, np.where(b == 0, 5, b), counts], b.dtype)


def integer_results(a, b):
    dtype = integer_type(a.dtype, b.dtype)

    def model(function, right, unspecified=False):
        exact = map(function, a.tolist(), right.tolist())
        wrapped = np.array([value % 2**64 for value in exact], np.uint64).astype(dtype)
        return np.ma.array(wrapped, mask=unspecified)

    # A negative operand has no value as a uint64, which only the operators that wrap can forgive.
    unsigned = dtype == np.uint64
    negative = unsigned & ((a < 0) | (b[0] < 0))
    results = {text: model(function, b[0]) for text, function in (COMPARISONS | ARITHMETIC | BITWISE).items()}
    results |= {"min(A, B)": model(min, b[0], negative), "max(A, B)": model(max, b[0])}
    results |= {text: model(function, b[1], negative) for text, function in DIVISIONS.items()}
    results |= {text: model(function, b[2], unsigned & (a < 0)) for text, function in SHIFTS.items()}
    return results | {"A / DIVISOR": About(a.astype(float) / b[1].astype(float), 2)}


def float_results(a, b):
    dtype = np.float64 if np.float64 in (a.dtype, b.dtype) else np.float32
    x, y = a.astype(dtype), b[0].astype(dtype)
    results = {text: function(x, y) for text, function in (COMPARISONS | ARITHMETIC).items()}
    results |= {text: np.array(list(map(function, x, y))) for text, function in EXTREMES.items()}
    return results | {"A / B": About(x / y), "A // B": About(x // y), "A % B": About(x % y)}


@pytest.mark.slow
@pytest.mark.parametrize("pairs", BATCHES, ids=lambda pairs: "-".join(pairs[0]))
def test_binary_operators(backend, pairs):
    arguments, expected, setup = {}, {}, []
    for left, right in pairs:
        a, b = operands(left, right)
        pair = f"{left}_{right}"
        arguments |= {f"lefts_{pair}": a, f"rights_{pair}": b}
        setup.append(f"a_{pair}, b_{pair} = lefts_{pair}[i], rights_{pair}[0, i]")
        with np.errstate(all="ignore"):
            results = float_results(a, b) if "float" in pair else integer_results(a, b)
        for text, values in results.items():
            text = text.replace("A", f"a_{pair}").replace("B", f"b_{pair}")
            text = text.replace("DIVISOR", f"rights_{pair}[1, i]").replace("COUNT", f"rights_{pair}[2, i]")
            expected[text] = values
    check_expressions(expected, arguments, 144, setup)


def test_unary_operators_and_powers(backend):
    arguments = {f"{name}s": edge_values(name) for name in NARROW + WIDE}
    expected = {}
    for name, values in arguments.items():
        real = values.dtype.kind == "f"
        wide = values if values.itemsize >= 4 else values.astype(np.float32 if real else np.int64)
        expected |= {f"-{name}[i]": -wide, f"abs({name}[i])": abs(wide), f"not {name}[i]": values == 0}
        with np.errstate(all="ignore"):
            expected[f"{name}[i] ** 3"] = About(wide**3, 16) if real else wide**3
        if not real:
            expected[f"~{name}[i]"] = ~wide
    check_expressions(expected, arguments, 12)


def test_comparisons_with_a_flipped_bit_and_between_truths(backend):
    signed, unsigned = "(i - 9)", "(np.uint32(i) + np.uint32(2**31 - 9))"
    expressions = [
        f"({value} ^ {bit}) {relation} {value}"
        for value, bits in ((signed, (4, 6, -8)), (unsigned, (4, 2**31)))
        for bit in bits
        for relation in ("<", ">=")
    ]
    expressions += [f"{signed} <= ({signed} ^ 2)", "(i > 4) == (i % 3 == 0)", "(i > 4) != (i % 3 == 0)"]
    check_like_python(expressions, {}, 20)
