"""Tuples stored into records, and copies of records. NumPy runs the same code for comparison."""

import copy
from typing import NamedTuple

import numpy as np
import pytest

import numba_ka as ka

from .support import kernel_from

PAIR = np.dtype([("a", "i2"), ("b", "f2")])
BODY = [("id", "u1"), ("mass", "f4"), ("at", "f8", 3), ("spin", "c8"), ("pair", PAIR), ("m", "i4", (2, 2))]

LIGHT = np.dtype([("id", "u1"), ("mass", "f4"), ("at", "i4", 2), ("pair", [("a", "i2")])], align=True)


class Pair(NamedTuple):
    b: float  # NumPy goes by position
    a: float


def check_like_numpy(body, *arrays):
    @ka.kernel
    def run(a, b):
        body(ka.index(), a, b)

    expected = [array.copy() for array in arrays]
    for i in range(len(arrays[0])):
        body(i, *expected)
    run(*arrays, ndrange=len(arrays[0]))
    for actual, wanted in zip(arrays, expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)


def store_tuples(i, p, x):
    row = p[i]
    p[i, 0] = (i, i / 3, (1, 2.5, i), 1j * i, (i - 3, 0.1), ((1, 2), (3, i)))
    row[1] = (True, np.float64(i) / 7, x[i], 2, Pair(7.9, i), (5, 6))
    row[2] = (1, 2, 3, 4, row[0]["pair"], 6)
    row[2]["pair"] = (row[2]["pair"]["b"] + 30, row[2]["pair"]["a"])
    row[3] = i
    row["pair"][3] = 9
    row[4:] = (i, 1.5, x[i, ::-1], -1j, 3, row[0]["m"])
    row[5:]["pair"] = Pair(i, 2)
    row[4:6][::-1][:1] = (0, 0, row[5]["at"][::-1], 0, 0, 0)


@pytest.mark.slow
def test_tuples_go_to_fields_by_position(backend):
    check_like_numpy(store_tuples, np.zeros((9, 7), BODY), np.arange(27.0).reshape(9, 3))


def test_a_tuple_with_a_tuple_inside(backend):
    p = np.zeros(3, LIGHT)
    kernel_from("p", ["p[i] = (i, i / 2, (i, -i), (7,))"])(p, ndrange=3)
    np.testing.assert_array_equal(p, np.array([(i, i / 2, (i, -i), (7,)) for i in range(3)], LIGHT))


def heavier(first, second):
    return (first if first["mass"] >= second["mass"] else second).copy()


def use_copies(i, p, out):
    row = p[i]
    kept = row[0].copy()
    row[0] = row[1]
    row[1] = kept
    kept["at"][1] = -1
    same = kept
    same["id"] = 200
    out[i, 0] = kept

    older = newer = copy.copy(row[2])
    best = row[2]
    for k in range(3, 4 + i % 4):
        older, newer = newer, row[k].copy()
        newer["mass"] += older["mass"] / 4
        best = heavier(best, newer)
        row[k]["id"] = 0
    out[i, 1], out[i, 2], out[i, 3] = older, newer, best
    inner = best["pair"].copy()
    inner["a"] += 1
    out[i, 4]["pair"], out[i, 5]["pair"] = inner, best["pair"]


def bodies(shape):
    p, random = np.zeros(shape, LIGHT), np.random.default_rng(2)
    for field in (p["id"], p["mass"], p["at"], p["pair"]["a"]):
        field[...] = random.integers(1, 99, field.shape)
    return p


def test_each_copy_is_a_new_record(backend):
    check_like_numpy(use_copies, bodies((40, 7)), np.zeros((40, 6), LIGHT))


def test_a_copy_is_writable_and_outlives_a_barrier(backend):
    @ka.kernel(groupsize=8)
    def rotate(p: ka.Const, out):
        me, tile = ka.index(ka.Local), ka.shared(8, p.dtype)
        tile[me] = p[me]
        ka.synchronize()
        mine = tile[(me + 1) % 8].copy()
        ka.synchronize()
        tile[me] = 0
        other = p[me].copy()
        other.id += ka.atomic.add(mine.at, 0, 1)
        mine.id = other.id
        out[me] = mine

    p, out = bodies(8), np.zeros(8, LIGHT)
    rotate(p, out, ndrange=8)
    expected = np.roll(p, -1)
    expected["id"] = p["id"] + expected["at"][:, 0]
    expected["at"][:, 0] += 1
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("p[0] = (1, 2, 3)", "takes a tuple of 2 values, one a field, not of 3"),
        ("p[:] = ()", "takes a tuple of 2 values"),
        ("p[0] = (1, 2j)", "for the field 'b'.*complex"),
        ("p[0] = ((1, 2), 3)", "for the field 'a'"),
        ("c[0] = (1, 2)", "`c` is declared ka.Const"),
        ("c[:] = (1, 2)", "`c` is declared ka.Const"),
    ],
)
def test_refusals(line, message):
    with pytest.raises(ka.CompileError, match=message):
        kernel_from("p, c: ka.Const", [line])(np.zeros(2, PAIR), np.zeros(2, PAIR), ndrange=1)
