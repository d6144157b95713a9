"""ka.group: who takes part, in which order, and with which types."""

import numpy as np
import pytest

import numba_ka as ka

from .support import assert_rows, by_group, check_expressions, random_integers, skip_if_too_large

MODULUS = 10_007


@ka.function
def compose(f, g):
    """Applies f and then g, each a map x -> a * x + b packed as a * MODULUS + b. It does not commute."""
    return f // MODULUS * (g // MODULUS) % MODULUS * MODULUS + (f % MODULUS * (g // MODULUS) + g) % MODULUS


def composed(maps):
    return np.frompyfunc(compose.py_func, 2, 1).accumulate(maps.astype(object)).astype(np.int64)


COLLECTIVES = {
    "sum": np.sum,
    "min": np.min,
    "max": np.max,
    "any": lambda part: np.any(part % 50 == 0),
    "all": lambda part: np.all(part % 50 != 0),
    "reduce": lambda part: composed(part)[-1],
    "scan": composed,
}


@ka.kernel
def all_collectives(x: ka.Const, runs: ka.Const, out):
    i = ka.index()
    if not runs[i]:
        return
    v = x[i]
    out[0, i], out[1, i], out[2, i] = ka.group.sum(v), ka.group.min(v), ka.group.max(v)
    out[3, i], out[4, i] = ka.group.any(v % 50 == 0), ka.group.all(v % 50 != 0)
    out[5, i], out[6, i] = ka.group.reduce(v, compose), ka.group.scan(v, compose)


GEOMETRIES = [
    ((3,), (1,)),
    ((11,), (3,)),
    ((128,), (64,)),
    ((533,), (250,)),
    ((1100,), (1024,)),
    ((7, 25), (4, 18)),
]


@pytest.mark.parametrize(("ndrange", "groupsize"), GEOMETRIES, ids=str)
def test_only_running_items_take_part_in_order(backend, ndrange, groupsize):
    skip_if_too_large(backend, groupsize)
    if ka.backend(backend).platform == "Oclgrind" and groupsize == (1024,):
        pytest.skip("its race check takes minutes on so large a group")
    places = np.indices(ndrange).reshape(len(ndrange), -1)
    group = np.ravel_multi_index(places // np.array(groupsize)[:, None], ndrange)
    i = np.arange(group.size)
    x = random_integers(i.size, MODULUS, MODULUS**2)
    for pattern, runs in {"all": i >= 0, "some": x % 3 > 0, "late": i % 64 > 40, "few": i % 97 == 2}.items():
        out, expected = np.full((2, len(COLLECTIVES), i.size), -1)
        all_collectives(x, runs, out, ndrange=ndrange, groupsize=groupsize)
        for members in (runs & (group == number) for number in np.unique(group[runs])):
            for row, function in zip(expected, COLLECTIVES.values(), strict=True):
                row[members] = function(x[members])
        assert_rows(
            out, {f"{name}, {pattern} run": row for name, row in zip(COLLECTIVES, expected, strict=True)}
        )


def test_types_and_identities(backend):
    x = random_integers(45, 1, 1000)
    arguments = {"f": np.float32(x / 4), "d": x + 2.0**-30, "n": np.int32(-x), "b": np.uint8(x)}
    arguments |= {"u": np.uint32(x * 4_000_000), "w": np.uint64(x) << np.uint64(54)}
    f, d, n, b, u, w = arguments.values()
    cases = {
        "sum(f[i])": (np.sum, f),
        "min(f[i])": (np.min, f),
        "max(-f[i])": (np.max, -f),
        "sum(d[i])": (np.sum, d),
        "min(d[i] + math.inf)": (np.min, d + np.inf),
        "max(n[i])": (np.max, n),
        "sum(b[i])": (np.sum, b),
        "min(u[i])": (np.min, u),
        "max(u[i])": (np.max, u),
        "max(w[i])": (np.max, w),
        "sum(1)": (len, x),
        "sum(n[i] < -500)": (np.sum, n < -500),
        "broadcast(d[i], 4)": (lambda part: part[4], d),
        "broadcast(np.uint16(7), 1)": (lambda part: 7, x),
        "broadcast((0.5, True), 1)[0]": (lambda part: 0.5, x),
        "broadcast(b[i], len(b) - 45)": (lambda part: part[0], b),
        "scan(f[i], lambda a, b: a + b)": (np.cumsum, f),
        "reduce(n[i], lambda a, b: b)": (lambda part: part[-1], n),
    }
    expected = {
        f"ka.group.{call}": by_group(function, values, 20) for call, (function, values) in cases.items()
    }
    check_expressions(expected, arguments, 45, groupsize=20)


def test_collectives_in_loops_and_conditions(backend):
    @ka.kernel(groupsize=24)
    def iterate(x: ka.Const, out):
        i = ka.index()
        v, halvings = x[i], 0
        while ka.group.any(v > 0):
            v //= 2
            halvings += 1
        total = 0
        for k in range(3):
            total += ka.group.broadcast(x[i], k) * ka.group.sum(k + 1)
        out[0, i], out[1, i] = halvings, total
        out[2, i] = ka.group.max(x[i] - ka.group.min(x[i]))
        while ka.group.max(x[i]) != x[i]:  # the largest that are left drop out
            out[3, i] += 1

    x, out = random_integers(55, 0, 30) << (np.arange(55) // 24), np.zeros((4, 55), np.int64)
    iterate(x, out, ndrange=55)
    expected = {
        "any in a while condition": lambda part: int(part.max()).bit_length(),
        "in a for loop": lambda part: part[:3] @ [1, 2, 3] * len(part),
        "nested": np.ptp,
        "items leave one by one": lambda part: np.unique(-part, return_inverse=True)[1],
    }
    assert_rows(out, {name: by_group(function, x, 24) for name, function in expected.items()})
