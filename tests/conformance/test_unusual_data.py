"""Random look-ups in which a few items have negative, far or huge indices, against plain Python.

Targets may start such items again in other code. $KA_RANDOM_SEEDS (`start:stop`) chooses the seeds.
"""

import os
import random
from types import SimpleNamespace

import numpy as np
import pytest

from .support import define, kernel_from

SEEDS = range(*map(int, os.environ.get("KA_RANDOM_SEEDS", "0:6").split(":")))
ITEMS, CELLS = 1100, 61
PARAMETERS = "out, counts, grid, table, indices, places, shifts"
LOOK_UPS = [
    *("table[k + {d}]", "table[k - {d}]", "table[indices[k] + {d}]", "table[(i + {d}) % table.size]"),
    *("table[(i % 50 + shifts[i]) % table.size]", "table[(k - {d}) % table.size]"),
    *("table[min(max(int(places[i]) + {d}, -9), table.size - 1)]", "math.floor(places[i] + {d}) // 8"),
]
EFFECTS = ["out[{row}, i] = v", "counts[i] += v", "ka.atomic.add(grid, k + {d}, v)", "out[{row}, i] = k"]


def random_lines(rng):
    lines = ["v, k = 0, indices[i]"]
    if rng.random() < 0.3:
        lines = [f"if i % 50 == {rng.randrange(50)}:", "    return", *lines]
    plain = rng.random() < 0.5  # a GPU thread may then take several items
    for _ in range(rng.randint(2, 4)):
        guards = ["if i % 3:", "if v % 2:", "for _ in range(i % 3):", "for _ in range(2):"]
        guard = "" if plain or rng.random() < 0.4 else rng.choice(guards)
        body = [f"v += {rng.choice(LOOK_UPS)}" for _ in range(rng.randint(2, 5))]
        body += rng.sample(["k = indices[k]", *EFFECTS], rng.randint(0, 2))
        body = [line.format(d=rng.randrange(4), row=rng.randrange(2)) for line in body]
        lines += [guard, *(f"    {line}" for line in body)] if guard else body
    return [*lines, "out[2, i] = v"]


def random_inputs(seed):
    rng = np.random.default_rng(seed)

    def mostly(usual, unusual):
        return np.where(rng.random(ITEMS) < rng.choice([0, 0.002, 0.02, 0.5]), unusual, usual)

    return [
        rng.integers(-999, 999, CELLS),
        mostly(rng.integers(4, CELLS - 4, ITEMS), rng.integers(4 - CELLS, 4, ITEMS)).astype(np.int32),
        mostly(rng.uniform(0, 50, ITEMS), rng.choice([-1, 1], ITEMS) * 2 ** rng.uniform(0, 45, ITEMS)),
        mostly(
            rng.integers(-9, 9, ITEMS), rng.integers(-(2**40), 2**40, ITEMS) >> rng.integers(40, size=ITEMS)
        ),
    ]


def outputs():
    return [np.zeros(shape, np.int64) for shape in [(3, ITEMS), ITEMS, CELLS]]


@pytest.mark.parametrize("seed", SEEDS)
def test_each_item_acts_once_and_rightly(backend, seed):
    lines = random_lines(random.Random(seed))
    source = "\n    ".join([f"def plain(i, {PARAMETERS}):", *lines])
    plain = define(source, ka=SimpleNamespace(atomic=SimpleNamespace(add=np.add.at)))["plain"]
    kernel = kernel_from(PARAMETERS, lines)
    for draw in range(3):
        actual, expected, inputs = outputs(), outputs(), random_inputs([seed, draw])
        for i in range(ITEMS):
            plain(i, *expected, *inputs)
        kernel(*actual, *inputs, ndrange=ITEMS)
        for pair in zip(actual, expected, strict=True):
            np.testing.assert_array_equal(*pair, err_msg=source)
