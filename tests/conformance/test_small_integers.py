"""Random arithmetic on bytes and shorts, in loops and private arrays, against Python's own integers.

Targets compute in as few bits as they can. $KA_RANDOM_SEEDS (`start:stop`) chooses the seeds.
"""

import os
import random

import numpy as np
import pytest

from .support import define, kernel_from

SEEDS = range(*map(int, os.environ.get("KA_RANDOM_SEEDS", "0:6").split(":")))
ITEMS, LENGTH = 150, 9
DTYPES = {"u": np.uint8, "s": np.int8, "w": np.uint16, "h": np.int16}
EDGES = [1, 2, 3, 7, 127, 128, 129, 255, 256, 257, 32767, 32768, 65535]
FORMS = [
    *(f"({{a}} {operator} {{b}})" for operator in "++--&|^"),
    *(f"({{a}} {operator} {{edge}})" for operator in ("+", "-", "&", "//", "%")),
    *("({a} * {small})", "({a} >> {small})", "({a} << {small})", "({element} * {element})"),
    *("({a} // ({element} % 200 + 1))", "({a} % ({element} % 200 + 1))", "({a} % period)", "({a} // period)"),
    *("min({a}, {b})", "max({a}, {b})", "min({a} + {b}, 255)", "max({a} - {b}, 0)", "abs({a} - {b})"),
    *("({a} if {element} < {b} else {edge})", "int({a} > {b})", "int({element} * 0.25)"),
]


def random_lines(rng):
    def element(column):
        name, place = rng.choice(list(DTYPES)), rng.choice([column, column, str(rng.randrange(LENGTH))])
        return rng.choice([f"int({name}[i, {place}])", f"int({name}{name}[{place}, i])"])

    def expression(depth, column, names=()):
        if depth == 0:
            return rng.choice(names) if names and rng.random() < 0.3 else element(column)
        a, b = (expression(rng.randrange(depth), column, names) for _ in range(2))
        parts = {"edge": rng.choice(EDGES), "small": rng.randrange(1, 8), "element": element(column)}
        return rng.choice(FORMS).format(a=a, b=b, **parts)

    def update(target, column):
        value = expression(rng.randrange(3), column)
        forms = [
            "{0} += {1}",
            "{0} -= {1}",
            "{0} = min({0} + {2}, {1})",
            "{0} = max({0}, {1})",
            "{0} += {1} > 99",
        ]
        return rng.choice(forms).format(target, value, rng.choice(EDGES))

    lines = ["own = ka.private(4, np.int64)", "for k in range(4):", f"    own[k] = {expression(0, 'k')}"]
    lines += [f"a, b = {rng.choice(EDGES)}, {expression(1, '0')}"]
    for _ in range(2):
        bounds = rng.choice(
            ["9", "2, 9, 3", "8, -1, -1", "period % 10", "i % 10", "max(i % 9 - 2, 0), min(i % 9 + 3, 9)"]
        )
        lines += [
            f"for k in range({bounds}):",
            "    for _ in range(" + rng.choice(["1", "1", "3", "40"]) + "):",
        ]
        targets = ["a", "b", "own[k % 4]", "own[1]", f"own[{element('k')} & 3]"]
        lines += ["        " + update(rng.choice(targets), "k") for _ in range(rng.randint(1, 3))]
    names = ["a", "b", "own[1]", "own[i % 4]"]
    lines += [f"out[{row}, i] = {name}" for row, name in enumerate(names)]
    lines += [f"out[{row}, i] = {expression(3, '0', names)}" for row in (4, 5)]
    return lines + [f"pixels[i, {field}] = {expression(2, str(field), names)} & 255" for field in range(3)]


def random_rows(seed, dtype):
    """Some rows are all at one limit, so that sums reach their bounds."""
    limits = np.iinfo(dtype)
    rows = np.random.default_rng(seed).integers(limits.min, limits.max, (ITEMS, LENGTH), dtype, True)
    rows[seed % 3 :: 3], rows[seed % 7 :: 7] = limits.max, limits.min
    return rows


@pytest.mark.parametrize("seed", SEEDS)
def test_results_are_those_of_64_bits(backend, seed):
    rng = random.Random(seed)
    lines = random_lines(rng)
    inputs = {name: random_rows(rng.randrange(1000), dtype) for name, dtype in DTYPES.items()}
    inputs |= {name * 2: rows.T.copy() for name, rows in inputs.items()} | {"period": rng.choice(EDGES)}
    parameters = ", ".join(["out", "pixels", *inputs])
    actual, expected = ([np.zeros((6, ITEMS), np.int64), np.zeros((ITEMS, 3), np.uint8)] for _ in range(2))
    source = "\n    ".join([f"def plain(i, {parameters}):", "own = [0] * 4", *lines[1:]])
    plain = define(source)["plain"]
    for i in range(ITEMS):
        plain(i, *expected, *inputs.values())
    kernel_from(parameters, lines)(*actual, *inputs.values(), ndrange=ITEMS)
    for pair in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(*pair, err_msg=source)
