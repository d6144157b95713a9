"""Strips of items that walk down their columns together, and kernels that work on every other item."""

import numpy as np
import pytest

import numba_ka as ka
from tests.random_kernels.arrays import guarded

STRIPS, HALF = "strips of items take each round", "every other item has work"


def integers(*shape, low=-9):
    values = np.random.default_rng(0).integers(low, 10, shape).astype(np.int32)
    return guarded(values.ravel(), "end").reshape(shape)


def test_values_of_each_kind_are_carried_down_and_up_a_column(summaries):
    @ka.kernel(cache=False)
    def sweep(a: ka.Const, sums, last):
        y, x = ka.indices()
        total, wide, flag = np.float32(0), 2**40, False
        for k in range(a.shape[0]):
            total += np.float32(a[k, y, x])
            wide += a[k, y, x - 1]
            flag ^= a[k, y, x] > 0
            sums[k, y, x] = total
        for k in range(a.shape[0] - 2, -1, -1):
            sums[k, y, x] += sums[k + 1, y, x]
        last[y, x] = wide * 2 + flag

    for shape in [(137, 71, 101), (137, 70, 45)]:
        a = integers(*shape)
        sums, last = np.zeros(shape, np.float32), np.zeros(shape[1:], np.int64)
        sweep(a, sums, last, ndrange=last.shape, backend="cpu")
        np.testing.assert_array_equal(sums, a.cumsum(0)[::-1].cumsum(0)[::-1])
        np.testing.assert_array_equal(
            last, (2**40 + np.roll(a, 1, 2).sum(0, np.int64)) * 2 + (a > 0).sum(0) % 2
        )
    assert STRIPS in summaries()


@pytest.mark.parametrize("planes", [300, 70_000])
def test_sums_of_small_integers_keep_every_bit(summaries, planes):
    @ka.kernel(cache=False)
    def add_up(a: ka.Const, planes, out):
        i, total = ka.index(), 0
        for k in range(planes):
            total += a[k % 4, i]
        out[i] = total

    a, out = (65535 - np.arange(4 * 4100).reshape(4, -1) % 7).astype(np.uint16), np.zeros(4100, np.int64)
    add_up(a, planes, out, ndrange=out.size, backend="cpu")
    assert STRIPS in summaries()
    np.testing.assert_array_equal(out, planes // 4 * a.sum(0, np.int64))


def test_columns_that_all_rows_share_are_not_cut(summaries):
    @ka.kernel(cache=False)
    def shifted_sums(a: ka.Const, shifts: ka.Const, out):
        y, x = ka.indices()
        total = 0
        for k in range(len(a)):
            total += a[k, (x + shifts[y, k]) % a.shape[1]]
        out[y, x] = total

    a, shifts, out = integers(70, 301), integers(20, 70), np.zeros((20, 301), np.int64)
    shifted_sums(a, shifts, out, ndrange=out.shape, backend="cpu")
    assert STRIPS not in summaries()
    np.testing.assert_array_equal(out, [sum(map(np.roll, a, -row)) for row in shifts])


def test_columns_of_unequal_length_are_not_cut(summaries):
    @ka.kernel(cache=False)
    def first_nine(a: ka.Const, out):
        i = ka.index()
        for k in range(a.shape[0]):
            if a[k, i] == 9:
                out[i] = k
                break

    a, out = integers(40, 5003), np.full(5003, -1)
    first_nine(a, out, ndrange=out.size, backend="cpu")
    assert STRIPS not in summaries()
    np.testing.assert_array_equal(out, np.where((a == 9).any(0), (a == 9).argmax(0), -1))


def test_one_colour_of_a_checkerboard(summaries):
    @ka.kernel(cache=False)
    def relax(u, colour):
        y, x = ka.indices()
        if x < u.shape[1] - 1 and (x - y) % 2 == colour:
            u[y, x] += u[y, x - 1] + u[y - 1, x] + u[y, x + 1]

    for width, colour in [(70, 1), (203, 0), (203, 2), (203, 1)]:
        u, (y, x) = integers(90, width), np.indices((90, width))
        chosen = (y > 0) & (x > 0) & (x < width - 1) & ((x - y) % 2 == colour)
        expected = u + chosen * (np.roll(u, 1, 1) + np.roll(u, 1, 0) + np.roll(u, -1, 1))
        relax(u, colour, ndrange=(range(1, 90), range(1, width)), backend="cpu")
        np.testing.assert_array_equal(u, expected)
    assert HALF in summaries()


@pytest.mark.parametrize("both", [False, True])
def test_only_items_without_any_effect_are_left_out(summaries, both):
    @ka.kernel(cache=False)
    def count(out, both: ka.Static):
        i = ka.index()
        if i & 1:
            out[i] += 1
        elif both:
            out[i] += 2

    out = np.zeros(1001, np.int32)
    count(out, both, ndrange=out.size, backend="cpu")
    assert (HALF in summaries()) != both
    np.testing.assert_array_equal(out, np.where(np.arange(1001) % 2, 1, 2 * both))
