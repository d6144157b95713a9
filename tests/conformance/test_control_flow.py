"""Loops and branches that items take differently. Plain Python gives the right answers."""

import numpy as np
import pytest

import numba_ka as ka

from .support import check_like_python, random_integers


def collatz(n):
    steps = 0
    while n != 1:
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1
    return steps


def counter_after_break(x, i):
    k = -1
    for k in range(20):
        if x[i + k] > 700:
            break
    return k


def uniform_value_from_the_last_iteration(x, i):
    last = -1
    for k in range(i % 7):
        last = x[k]
    return last


def constant_chosen_by_a_branch(x, i):
    if i % 3 == 0:
        offset = 1
    elif i % 5 == 0:
        offset = 4
    else:
        offset = 0
    return x[offset] + x[i + offset]


def nested_exits(x, i):
    total = 0
    for a in range(i % 5):
        if x[a + i] < -600:
            continue
        for b in range(a, 6):
            if x[b + i] > 800:
                return -total
            if (a + b + i) % 7 == 0:
                break
            total += x[b]
        else:
            total += 10_000
    return total


def swapped_in_a_loop(i):
    a, b, c = 1, i, 5
    for _ in range(i % 6):
        a, b, c = b, c, a + b
    return a * 10_000 + b * 100 + c


def bisect(x, i):
    low, high = 0, len(x)
    while True:
        middle = (low + high) // 2
        if low >= high:
            return low
        if middle * middle <= i * 9:
            low = middle + 1
        else:
            high = middle


def range_digest(start, stop, step):
    total = 0
    for k in range(start, stop, step):
        total = (total * 31 + k) % 1_000_003
    return total


def iterated(x, i):
    total = 0
    for k, value in enumerate(x[i : i + i % 4]):
        total += (k + 1) * value
    for a, b in zip(x[:3], x[i:]):  # noqa: B905
        total += a * b
    for weight in (1, 10, i):
        total += weight
    return total


def escape_time(i):
    z, steps = 0.0, 0
    while steps < 30 and z < 1000.0:
        z = z * 2.0 + i / 64
        steps += 1
    return z + steps


CALLS = {
    collatz: ["i + 1"],
    counter_after_break: ["x, i"],
    uniform_value_from_the_last_iteration: ["x, i"],
    constant_chosen_by_a_branch: ["x, i"],
    nested_exits: ["x, i"],
    swapped_in_a_loop: ["i"],
    bisect: ["x, i"],
    range_digest: ["i, 40, 3", "i, -5, -4", "-i, i, i % 5 + 1", "20, i, 1 if i % 2 else -1", "3, 3, 1"],
    iterated: ["x, i"],
    escape_time: ["i"],
}


@pytest.mark.parametrize("groupsize", [3, 64])
def test_divergent_control_flow(backend, groupsize):
    calls = [f"{function.__name__}({arguments})" for function, uses in CALLS.items() for arguments in uses]
    check_like_python(calls, {"x": random_integers(128)}, 100, CALLS, groupsize=groupsize)


def test_conditions_and_tuples(backend):
    expressions = [
        *(
            "3 < i <= x[i]",
            "not x[i] % 3",
            "i % 3 and x[i]",
            "i % 3 or x[i]",
            "(i > 4) ^ (x[i] > 0)",
            "bool(x[i] & 4)",
        ),
        *(
            "(i > 4) + (i > 9)",
            "i in (3, 5, 40)",
            "(i, 2) == (7, 2)",
            "(4, i, 9)[i % 3]",
            "((i, 1), (2, 3))[0][0]",
        ),
        *("len((i, 1) + (2,))", "(1, 2, i)[1:][-1]", "divmod(x[i], 7)[0]", "divmod(x[i], -7)[1]"),
        *("min(i, 30, x[i])", "max((i, x[i], 5))", "(lambda v: v * v)(i)"),
    ]
    check_like_python(expressions, {"x": random_integers(50)}, 50)


def test_a_class_pattern_passes_over_none(backend):
    @ka.kernel
    def classify(x):
        i = ka.index()
        value = x[i] if x[i] > 0 else None
        match value:
            case float():
                x[i] = -2
            case int(number):
                x[i] = number * 10
            case _:
                x[i] = -1

    x = np.array([3, 0, -4, 7])
    classify(x, ndrange=4)
    assert x.tolist() == [30, -1, -1, 70]


def test_a_bool_indexes_a_range_under_bounds_checks(backend):
    @ka.kernel(boundscheck=True)
    def pick(x):
        x[ka.index()] = range(5, 20, 3)[x[ka.index()] > 0]

    x = np.array([1, 0])
    pick(x, ndrange=2)
    assert x.tolist() == [8, 5]
