"""Each evaluation makes a new array, views alias, and an assignment acts as if through a copy."""

import numpy as np
import pytest

import numba_ka as ka

from .support import ITEMS, check_body, sample


def following(pair):
    result = np.empty(2)
    result[0] = pair[1]
    result[1] = pair[0] + pair[1]
    return result


def test_a_loop_keeps_the_arrays_of_earlier_rounds(backend):
    def body(i, x, out):
        oldest = older = new = x[i].copy()
        for _ in range(i % 7):
            oldest, older, new = older, new, following(new)
        out[i] = oldest, older, new

    check_body(body, sample(2), sample(3, 2))


def test_writes_reach_every_name_of_an_array(backend):
    def body(i, x, out):
        first = x[i] * 2
        best, view, current = first, first[::-1], x[i]
        for step in range(i % 6):
            new = current + step
            if (i + step) % 3 == 0:
                best, view = new, new[::-1]
            view[0] += 1
            current *= 0.5
            current = new if step % 2 else current
        best[1] = -1
        out[i] = first, best, view, current

    check_body(body, sample(3), sample(4, 3))


def test_a_row_that_is_rebound_is_read_when_it_is_used(backend):
    def either(flag, one, other):
        if flag:
            return one
        return other + 1

    def body(i, x, out):
        chosen = either(i % 2, x[i], x[i])
        nearby = x[i + 1000] if i < 0 else chosen
        x[i, 0] = 5
        out[i] = chosen, nearby, (chosen, -chosen, x[i])[i % 3]

    check_body(body, sample(3), sample(3, 3))


def test_buffers_that_swap(backend):
    def body(i, x):
        a, b = x[i].copy(), np.zeros_like(x[i])
        for _ in range(i % 4):
            b[1:] = a[:-1]
            b[0] = a.sum()
            a, b = b, a
        x[i] = a - b

    check_body(body, sample(4))
    check_body(body, sample(70))


def test_an_array_that_only_some_paths_make(backend):
    def nearest(i, points):
        found = None
        for k in range(i % 3):
            found = points[k] * 2
        return found

    def body(i, x, out):
        if (found := nearest(i, x[i])) is not None:
            out[i] = found
        if i % 2:
            late = x[i, 0] + 1
        if i % 4 == 1:
            out[i] += late

    check_body(body, sample(2, 3), sample(3))


def test_overlapping_assignments(backend):
    def body(i, v, m, large):
        v[i] = v[i, ::-1]
        v[i] -= v[i, 1:2]
        m[i] = m[i].T
        m[i] += m[i, 1]
        m[i] @= m[i]
        m[i, [0, 2]] = m[i, [2, 0]]
        m[i, :, 0][m[i, 1] < 0] = 7
        large[i] -= large[i].T
        own = v[i] * 1
        own[1:] += own[:-1]
        np.fill_diagonal(m[i], own[1:])

    check_body(body, sample(4), sample(3, 3), sample(9, 9))


def test_dtypes_merge_as_numbers_do(backend):
    def body(i, x, out):
        total, start = np.zeros(3), np.array([1, 2, 3])
        moved = start
        for k in range(i % 3):
            total = total + x[i, k]
            moved = moved - x[i, k]
        total *= 2
        out[i] = total, moved, start, (x[i, 0] if i % 2 else np.ones(3))

    check_body(body, sample(2, 3, dtype=np.float32), sample(4, 3), tolerance=1e-6)


def test_a_conversion_that_would_part_two_names_is_refused(backend):
    @ka.kernel
    def parted(x):
        total = other = np.zeros(3)
        for _ in range(ka.index()):
            other[0] += 1
            total = total + x[0]
        x[1] = total

    with pytest.raises(ka.CompileError, match="one dtype"):
        parted(np.ones((2, 3), np.float32), ndrange=2)


def test_arrays_keep_their_values_across_barriers(backend):
    @ka.kernel(groupsize=ITEMS)
    def pass_round(x):
        i, ring = ka.index(), ka.shared((ITEMS, 3), x.dtype)
        mine = previous = x[i].copy()
        for _ in range(3):
            ring[i] = mine
            ka.synchronize()
            previous, mine = mine, 2 * ring[i - 1]
            ka.synchronize()
        x[i] = mine + previous

    x = sample(3)
    expected = 8 * np.roll(x, 3, 0) + 4 * np.roll(x, 2, 0)
    pass_round(x, ndrange=ITEMS)
    np.testing.assert_array_equal(x, expected)
