"""Random index arithmetic, against Python's own: lane patterns, their run-time guesses, and range analysis.

$KA_RANDOM_SEEDS (`start:stop`) chooses the seeds.
"""

import itertools
import os
import random

import numpy as np
import pytest

import numba_ka as ka

SEEDS = range(*map(int, os.environ.get("KA_RANDOM_SEEDS", "0:6").split(":")))
SIZE, COLUMNS = 300, 6
GEOMETRIES = [
    ((3, 200), None),
    ((range(-2, 1), range(-40, 90)), None),
    ((2, 256), (1, 128)),
    ((20, 50), (16, 16)),
    ((16, 16), (8, 4)),
    ((5, 75), (2, 25)),
    ((70, 3), None),
]
FORMS = [
    *("({a} + {b})", "({a} - {b})", "({a} + {c})", "({c} - {a})", "({a} * {k})", "({a} * {u})"),
    *("({a} // {d})", "({a} % {d})", "({a} >> {s})", "({a} << {s})", "({a} & {m})", "({a} | {k})"),
    *("({a} ^ {d})", "min({a}, {b})", "max({a}, {c})", "abs({a})", "as_int32({a} + {big})", "as_uint32({a})"),
    *("({a} if {b} {cmp} {u} else {c})", "({a} if {a} {cmp} {c} else {b})"),
]
USES = [
    "out[{n}, at] = {e}",
    "out[{n}, at] = x[{e} % x.size]",
    "out[{n}, at] = x[min(max({e}, 0), x.size - 1)]",
    "if -x.size <= {e} < x.size: out[{n}, at] = x[{e}]",
    "for k in range(m % 3 + 1): out[{n}, at] += x[{e} + k] if 0 <= {e} + k < x.size else k",
    "if {e} >= n: out[{n}, at] = x[j % 7] if {e} < 200 else x[i]",
    "for k in range(max({e}, -9), min({e} + 3, x.size), 2): out[{n}, at] += x[k]",
]


def expression(rng, names, depth):
    if depth == 0:
        return rng.choice(names)
    return rng.choice(FORMS).format(
        a=expression(rng, names, depth - 1),
        b=expression(rng, [*names, "n"], rng.randrange(depth)),
        c=rng.choice([-17, -1, 0, 1, 2, 16, 33, 100]),
        k=rng.choice([-2, -1, 2, 3, 4, 16]),
        u=rng.choice(["n", "m", "i"]),
        d=rng.choice(["n", "m", 1, 2, 3, 8, 16, 64, 100]),
        s=rng.choice([1, 2, 4, 6]),
        m=rng.choice([1, 3, 15, 63, 255, -16]),
        big=rng.choice([0, 2**31 - 60]),
        cmp=rng.choice(["<", "<=", ">", ">=", "==", "!="]),
    )


def evaluate(statements, ndrange, groupsize, scalars, x, out):
    axes = [axis if isinstance(axis, range) else range(axis) for axis in ndrange]
    code = compile("\n".join(statements), "<statements>", "exec")
    helpers = {"as_int32": lambda v: (v + 2**31) % 2**32 - 2**31, "as_uint32": lambda v: v % 2**32}
    rows, columns = groupsize or (1, 1)
    for at, (i, j) in enumerate(itertools.product(*axes)):
        position = {"at": at, "i": i, "j": j, "lj": j % columns, "l": i % rows * columns + j % columns}
        exec(code, {"x": x, "out": out, **helpers, **scalars, **position})


@ka.function
def as_int32(value):
    return np.int64(np.int32(value))


@ka.function
def as_uint32(value):
    return np.int64(np.uint32(value))


@pytest.mark.parametrize("seed", SEEDS)
def test_index_arithmetic_is_pythons(processor, seed):
    rng = random.Random(f"{processor} {seed}")
    ndrange, groupsize = rng.choice(GEOMETRIES)
    names = ["j", "j", "i", "at", *(["l", "lj"] if groupsize else [])]
    statements = [
        rng.choice(USES).format(n=n, e=expression(rng, names, rng.randint(1, 3))) for n in range(COLUMNS)
    ]
    lines = ["i, j = ka.indices()", "at = ka.index()", *statements]
    if groupsize:
        lines[2:2] = ["l, lj = ka.index(ka.Local), ka.indices(ka.Local)[1]"]
        lines.insert(rng.randint(3, len(lines)), "ka.synchronize()")
    source = "def kernel(x, out, n, m):\n    " + "\n    ".join(lines)
    namespace = {"ka": ka, "as_int32": as_int32, "as_uint32": as_uint32}
    exec(source, namespace)
    kernel = ka.kernel(namespace["kernel"])

    x = np.arange(1, SIZE + 1, dtype=rng.choice([np.int16, np.int32, np.int64])) * 7
    items = np.prod([len(axis) if isinstance(axis, range) else axis for axis in ndrange])
    for n in (rng.randint(1, 9), rng.randint(16, 150)):
        scalars = {"n": n, "m": rng.choice([-1, -37, -128]) if seed % 2 else rng.choice([1, 32, 77])}
        actual, expected = np.zeros((2, COLUMNS, items), np.int64)
        kernel(x, actual, **scalars, ndrange=ndrange, groupsize=groupsize, backend="cpu")
        evaluate(statements, ndrange, groupsize, scalars, x, expected)
        wrong = [
            statement for statement, a, b in zip(statements, actual, expected, strict=True) if any(a != b)
        ]
        assert not wrong, f"{ndrange=} {groupsize=} {scalars}\n{source}"
