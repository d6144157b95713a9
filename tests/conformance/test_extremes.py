"""Collective minima and maxima are Python's, in the order of the items, also with NaN and both zeros."""

import itertools
from typing import NamedTuple

import numpy as np
import pytest

import numba_ka as ka

from .support import assert_rows, kernel_from, skip_if_too_large


class Reversed(NamedTuple):
    key: float
    item: int

    def __lt__(self, other):
        return self.key > other.key

    def __gt__(self, other):
        return self.key < other.key


def awkward_floats(group, dtype, seed):
    """Each group draws from a few values, so that ties and NaN decide."""
    rng, nan, inf = np.random.default_rng(seed), np.nan, np.inf
    pools = [[0.0, -0.0], [0.0, -0.0, nan, -1, -2], [0.0, -0.0, nan, 1, 2], [nan, nan, -inf], [nan, inf]]
    pools += [[nan] * 40 + [*range(-20, 20)], range(100)]
    x = np.empty(group.size, dtype)
    for place, number in enumerate(np.unique(group)):
        x[group == number] = rng.choice(pools[(place + seed) % len(pools)], np.sum(group == number))
    return x


def check(backend, calls, ndrange, groupsize, dtype=np.float32, returns=True):
    """`calls` holds (scope, "reduce" or "scan" or None, min or max, the value, how many numbers it has)."""
    skip_if_too_large(backend, groupsize)
    lines, row = ["if not runs[i]:", "    return"] if returns else [], 0
    for scope, method, op, value, count in calls:
        call = f"{method}({value}, {op.__name__})" if method else f"{op.__name__}({value})"
        lines.append(", ".join(f"out[{row + k}, i]" for k in range(count)) + f" = ka.{scope}.{call}")
        row += count
    kernel = kernel_from("x, y, runs, out", lines, {"Reversed": Reversed}, groupsize=groupsize)
    places, sizes = np.indices(ndrange).reshape(len(ndrange), -1), np.array(groupsize)[:, None]
    group = np.ravel_multi_index(places // sizes, ndrange)
    local = np.ravel_multi_index(places % sizes, groupsize)
    teams = {"group": group, "subgroup": group * 1024 + local // ka.backend(backend).subgroup_size}
    patterns = [local >= 0, (local * 7 + group) % 5 > 1, local > 36 + group % 3]
    for seed, runs in enumerate(patterns if returns else patterns[:1] * 2):
        x, y = awkward_floats(group, dtype, seed), awkward_floats(group, dtype, seed + 8)
        out, expected = np.full((row, group.size), 77.0), {}
        kernel(x, y, runs, out, ndrange=ndrange)
        for scope, method, op, value, count in calls:
            wanted, team = np.full((group.size, count), 77.0), teams[scope]
            # Each NaN is an object of its own, since a tuple takes an object to equal itself.
            value_of = eval(f"lambda i: {value}", {"x": x.tolist(), "y": y.tolist(), "Reversed": Reversed})
            for members in (np.flatnonzero(runs & (team == number)) for number in np.unique(team[runs])):
                best = np.reshape(list(itertools.accumulate(map(value_of, members), op)), (-1, count))
                wanted[members] = best if method == "scan" else best[-1]
            expected |= {f"{scope} {method} {op} {value}[{k}], {seed}": wanted[:, k] for k in range(count)}
        assert_rows(out, expected)


@pytest.mark.parametrize(
    ("ndrange", "groupsize", "dtype", "returns"),
    [
        ((1300,), (96,), np.float32, True),
        ((26, 25), (4, 18), np.float64, True),
        ((14 * 80,), (80,), np.float64, False),
        ((7 * 512,), (512,), np.float32, False),
    ],
    ids=str,
)
def test_numbers(backend, ndrange, groupsize, dtype, returns):
    calls = [(scope, None, op, "x[i]", 1) for scope in ("group", "subgroup") for op in (min, max)]
    check(backend, calls, ndrange, groupsize, dtype, returns)


@pytest.mark.parametrize("scope", ["group", "subgroup"])
def test_tuples_and_scans(backend, scope):
    calls = [
        (scope, "scan", max, "x[i]", 1),
        (scope, None, min, "(x[i], i)", 2),
        (scope, "scan", max, "(x[i], y[i])", 2),
        (scope, "reduce", min, "Reversed(x[i], i)", 2),
    ]
    if backend.startswith("opencl") and scope == "subgroup":
        check(backend, calls[:2], (550,), (72,))
        check(backend, calls[2:3], (512,), (64,), returns=False)  # more would take long to compile
        return
    check(backend, calls, (550,), (72,))


def test_atomics_skip_nan_and_views_follow_numpy(backend):
    @ka.kernel(groupsize=32)
    def top(x, best, out):
        i = ka.index()
        ka.atomic.max(best, 0, x[i])
        ka.atomic.min(best, 1 + i // 70, x[i])
        ka.atomic.max(best, 2, x[i])
        if i == 0:
            out[:] = x.max(), x.argmin(), max(x), min(x)

    x, best, out = np.arange(70, dtype=np.float32), np.float32([-1, 99, np.nan]), np.zeros(4)
    x[1::2] = np.nan
    top(x, best, out, ndrange=x.size)
    np.testing.assert_array_equal(best, [68, 0, np.nan])
    np.testing.assert_array_equal(out, [x.max(), x.argmin(), max(x), min(x)])
