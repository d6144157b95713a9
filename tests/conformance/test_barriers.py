"""Barriers under every kind of control flow, and the values that live across them."""

import numpy as np
import pytest

import numba_ka as ka

from .support import assert_rows, by_group, is_interpreted, marked_line, random_integers, skip_if_too_large


@ka.function
def from_next_item(value, count):
    """The value of the next of the group's first `count` items, in a ring."""
    ring = ka.shared(ka.groupsize(), np.int64)
    me = ka.index(ka.Local)
    ring[me] = value
    ka.synchronize()
    value = ring[(me + 1) % count]
    ka.synchronize()
    return value


@ka.function
def items_present():
    size = ka.groupsize()[0]
    return min(size, ka.ndrange()[0] - ka.index(ka.Group) * size)


@ka.function
def from_further_on(value, distance):
    for _ in range(distance):
        value = from_next_item(value, items_present())
    return value


def rotated(x, distance, groupsize):
    return by_group(lambda part: np.roll(part, -distance), x, groupsize)


@ka.kernel
def tree_sum(x: ka.Const, out):
    me, count = ka.index(ka.Local), items_present()
    tile = ka.shared(ka.groupsize(), x.dtype)
    tile[me] = x[ka.index()]
    while count > 1:
        half = (count + 1) // 2
        ka.synchronize()
        if me + half < count:
            tile[me] += tile[me + half]
        count = half
    if me == 0:
        out[ka.index(ka.Group)] = tile[0]


@pytest.mark.parametrize(
    ("groupsize", "items"), [(1, 5), (3, 11), (64, 192), (250, 777), (1024, 2100), (64, 300_001)]
)
def test_tree_sum(backend, groupsize, items):
    skip_if_too_large(backend, groupsize)
    x = random_integers(min(items, 2100) if is_interpreted(backend) else items, dtype=np.int32)
    out = np.zeros(-(-x.size // groupsize), np.int32)
    tree_sum(x, out, ndrange=x.size, groupsize=groupsize)
    np.testing.assert_array_equal(out, np.add.reduceat(x, np.arange(0, x.size, groupsize)))


def test_locals_of_every_kind_survive(backend):
    @ka.kernel(groupsize=20)
    def keep(x, out):
        i = ka.index()
        loaded, first = x[i], x[ka.index(ka.Group) * 20]
        flag, byte, real, pair = i % 3 == 0, np.int8(i - 20), np.float32(i) / 4, (i, -i)
        number, view = complex(i, 1), x[i:]
        if flag:
            sometimes = 7 * i
        ka.synchronize()
        x[i] = -i  # the loads above must not be repeated below
        ka.synchronize()
        out[0, i], out[1, i], out[2, i], out[3, i] = loaded, first, flag, byte
        out[4, i], out[5, i], out[6, i], out[7, i] = real, pair[1], number.real, view[0] + len(view)
        if flag:
            out[8, i] = sometimes

    x, i, out = random_integers(47), np.arange(47), np.zeros((9, 47))
    keep(x.copy(), out, ndrange=47)
    expected = {
        "load": x,
        "uniform load": x[i // 20 * 20],
        "bool": i % 3 == 0,
        "int8": i - 20,
        "float32": i / 4,
    }
    expected |= {"tuple": -i, "complex": i, "view": 47 - 2 * i, "set in a branch": 7 * i * (i % 3 == 0)}
    assert_rows(out, expected)


@pytest.mark.parametrize("items", [48, 41])
def test_loops_and_branches_around_barriers(backend, items):
    @ka.kernel(groupsize=16)
    def shapes(x: ka.Const, rounds: ka.Const, out):
        i, count = ka.index(), items_present()
        a = b = c = d = x[i]
        length = len(out)
        for _ in range(length):
            a = from_next_item(a, count)
        for _ in range(rounds[i]):  # equal within a group, which no compiler can know
            b = from_next_item(b, count)
        outer = 0
        while outer < 4:
            outer += 1
            if outer == 2:
                continue
            inner = 0
            while True:
                c = from_next_item(c, count)
                inner += 1
                if inner == outer:
                    break
                elif inner % 2:
                    c += 1
        d = from_next_item(d, count) if ka.index(ka.Group) % 2 else -from_further_on(d, 2)
        out[0, i], out[1, i], out[2, i], out[3, i] = a, b, c, d
        out[4, i] = from_further_on(x[i], 3) - from_further_on(2 * x[i], 4)

    x, group, out = random_integers(items), np.arange(items) // 16, np.zeros((5, items), np.int64)
    shapes(x, 2 * group, out, ndrange=items)
    turns = np.array([rotated(x, distance, 16) for distance in range(9)])
    expected = {
        "bound in a local": turns[5],
        "bound loaded by each item": turns[2 * group, np.arange(items)],
        "nested while": turns[1 + 3 + 4] + 3,
        "branch by group": np.where(group % 2, turns[1], -turns[2]),
        "helper with a loop, called twice": turns[3] - 2 * turns[4],
    }
    assert_rows(out, expected)


def test_items_meet_at_one_barrier_in_different_iterations(backend):
    @ka.kernel(groupsize=24)
    def skewed(x: ka.Const, out):
        i = ka.index()
        value, counters = x[i], 0
        for k in range(6):
            if (k + i) % 3 == 0:
                value = from_next_item(value, 24)
                counters = counters * 10 + k
        ka.synchronize()
        out[0, i], out[1, i] = value, counters

    x, out = random_integers(48), np.zeros((2, 48), np.int64)
    skewed(x, out, ndrange=48)
    assert_rows(out, {"value": rotated(x, 2, 24), "counter": -np.arange(48) % 3 * 11 + 3})


def test_barriers_under_a_guard_with_code_after_it(backend):
    @ka.kernel(groupsize=32, full_groups=True)
    def guarded(x: ka.Const, out):
        i, value = ka.index(), -1
        if i < x.size:
            value = from_next_item(x[i], min(32, x.size - ka.index(ka.Group) * 32))
        out[i] += value

    x, out = random_integers(43), np.zeros(96, np.int64)
    guarded(x, out, ndrange=70)  # no item of the last group passes the guard
    assert out.tolist() == [*rotated(x, 1, 32), *[-1] * 53]


def test_returned_items_are_not_waited_for(backend):
    @ka.kernel(groupsize=40)
    def thin_out(lives: ka.Const, out):
        i, me = ka.index(), ka.index(ka.Local)
        tile = ka.shared(40, np.int64)
        tile[me] = 0
        for _ in range(5):
            if tile[me] == lives[i]:
                return
            ka.synchronize()
            tile[me] += 1
            ka.synchronize()
            out[i] = tile[39 - me]

    i = np.arange(80)
    for lives in (i % 7, 5 * (i > 30), 5 * (i % 40 < 3), 0 * i, 6 * (i % 40 == 39), i // 16):
        out = np.full(80, -1)
        thin_out(lives, out, ndrange=80)
        mirrored = by_group(np.flip, lives, 40)
        np.testing.assert_array_equal(out, np.where(lives, np.minimum(np.minimum(lives, mirrored), 5), -1))


def test_trip_counts_that_differ_end_in_a_return(backend):
    @ka.kernel(groupsize=33)
    def fold_away(x):
        me, row = ka.index(ka.Local), x[ka.index(ka.Group)]
        step = 32
        while me < step:
            if me + step < 33:
                row[me] += row[me + step]
            ka.synchronize()  # orders global memory too
            step //= 2

    x = random_integers(99).reshape(3, 33)
    expected = x.sum(axis=1)
    fold_away(x, ndrange=99)
    np.testing.assert_array_equal(x[:, 0], expected)


@pytest.mark.parametrize("groupsize", [8, 96])
def test_one_condition_on_both_sides_of_barriers(backend, groupsize):
    @ka.kernel
    def hand_over(out):
        me, group = ka.index(ka.Local), ka.index(ka.Group)
        box = ka.shared(2, np.int64)
        if me == 1:
            box[0] = group
        ka.synchronize()
        if me == 1:
            box[1] = box[0] + 10
        else:
            ka.atomic.add(out, group, box[0])
        ka.synchronize()
        if me == 1:
            ka.atomic.add(out, group, box[1])

    out = np.zeros(5, np.int64)
    hand_over(out, ndrange=5 * groupsize, groupsize=groupsize)
    np.testing.assert_array_equal(out, np.arange(5) * groupsize + 10)


@pytest.mark.only_on("cpu", "debug", "python")
def test_different_barriers_are_an_error_with_both_lines(backend):
    @ka.kernel(groupsize=16)
    def split(limit, through_helper, out):
        low = ka.index() < limit
        if through_helper and low:
            from_next_item(0, 1)  # third
        elif through_helper:
            from_next_item(0, 1)  # fourth
        elif low:
            ka.synchronize()  # first
        else:
            ka.synchronize()  # second
        out[ka.index()] = 1

    out = np.zeros(32)
    for through_helper, marks in [(False, ("first", "second")), (True, ("third", "fourth"))]:
        with pytest.raises(ka.BarrierError, match="split") as caught:
            split(21, through_helper, out, ndrange=32)
        for mark in marks:
            assert f"line {marked_line(mark)}" in str(caught.value)
    split(16, False, out, ndrange=32)  # groups may differ
    assert out.all()


def test_items_meet_in_different_rounds_after_loops_of_unequal_length(backend):
    @ka.kernel(groupsize=33)
    def relay(out, tile, tickets):
        me = value = ka.index()
        for k in range(4):
            if (k + me) % 2 == 0:
                for _ in range(value % 3):
                    ka.atomic.add(tickets, 0, 1)
                tile[me] = value
                ka.synchronize()
                value += tile[32 - me] + tile[(me + 1) % 33]
                ka.synchronize()
        out[me] = value

    out, tickets, expected, count = np.zeros(33, np.int64), np.zeros(1, np.int32), np.arange(33), 0
    relay(out, np.zeros(33, np.int64), tickets, ndrange=33)
    for _ in range(2):
        count += (expected % 3).sum()
        expected = expected + expected[::-1] + np.roll(expected, -1)
    assert out.tolist() == expected.tolist() and tickets[0] == count


def test_items_meet_in_different_rounds_beside_an_atomic(backend):
    @ka.kernel(groupsize=18)
    def relay(out, totals, rounds):
        me = ka.index(ka.Local)
        tile = ka.shared(18, np.int64)
        value = me
        for _ in range(rounds):
            for k in range(6):
                if (k + me) % 3 == 0:  # twice for each item, but not in the same round
                    tile[me] = value
                    ka.synchronize()
                    value = 2 * value + tile[(me + 1) % 18]
                    ka.atomic.min(totals, 0, -value)
                    ka.synchronize()
        out[me] = value

    out, totals, expected = np.zeros(18, np.int64), np.zeros(1, np.int64), np.arange(18)
    relay(out, totals, 2, ndrange=18)
    for _ in range(4):
        expected = 2 * expected + np.roll(expected, -1)
    assert out.tolist() == expected.tolist() and totals[0] == -expected.max()
