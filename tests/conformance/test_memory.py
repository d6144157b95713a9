"""Shared and private arrays."""

import numpy as np
import pytest

import numba_ka as ka

from .support import assert_rows, by_group, is_interpreted, random_integers, skip_if_too_large

HALO = 2


@pytest.mark.parametrize("tile", [8, 18])
def test_tiled_matmul_with_ragged_edges(backend, tile):
    @ka.kernel(groupsize=(tile, tile), full_groups=True)
    def matmul(a: ka.Const, b: ka.Const, c):
        (i, j), (row, column) = ka.indices(), ka.indices(ka.Local)
        left, right = ka.shared((tile, tile + 1), a.dtype), ka.shared(ka.groupsize(), b.dtype)
        total = 0.0
        for start in range(0, a.shape[1], tile):
            left[row, column] = a[i, start + column] if i < len(a) and start + column < len(b) else 0
            right[row, column] = b[start + row, j] if start + row < len(b) and j < b.shape[1] else 0
            ka.synchronize()
            for k in range(tile):
                total += left[row, k] * right[k, column]
            ka.synchronize()
        if i < c.shape[0] and j < c.shape[1]:
            c[i, j] = total

    skip_if_too_large(backend, (tile, tile))
    a = random_integers(19 * 23, -9, 9, np.float32).reshape(19, 23)
    b = random_integers(23 * 21, -9, 9, np.float32).reshape(23, 21)
    c = np.zeros((19, 21), np.float32)
    matmul(a, b, c, ndrange=c.shape)
    np.testing.assert_array_equal(c, a @ b)


def test_swapped_and_chosen_buffers(backend):
    @ka.kernel(groupsize=50)
    def scan(x: ka.Const, out):
        i, me = ka.index(), ka.index(ka.Local)
        source, target = ka.shared(50, np.int64), ka.shared(50, np.int64)
        source[me] = x[i]
        step = 1
        while step < 50:
            ka.synchronize()
            target[me] = source[me] + (source[me - step] if me >= step else 0)
            source, target = target, source
            step *= 2
        out[0, i] = source[me]
        own = ka.private(50, np.int64)
        own[me] = -i
        chosen = source if i % 3 == 0 else own if i % 3 == 1 else out[2, i - me :]
        ka.synchronize()
        chosen[me] += 1
        out[1, i] = chosen[me]

    x, i, out = random_integers(120), np.arange(120), np.zeros((3, 120), np.int64)
    scan(x, out, ndrange=120)
    sums = by_group(np.cumsum, x, 50)
    assert_rows(out, {"scan": sums, "any space": np.choose(i % 3, [sums, -i, 0]) + 1, "global": i % 3 == 2})


@ka.function
def new_tile():
    return ka.shared(ka.groupsize(), np.int32)


def test_one_array_for_each_call_site(backend):
    @ka.kernel(groupsize=12)
    def sites(out):
        i, me = ka.index(), ka.index(ka.Local)
        a, b = new_tile(), new_tile()
        a[me], b[me] = i, -i
        for k in range(3):
            kept, own = ka.shared(12, np.int32), ka.private(1, np.int32)
            kept[me] = kept[me] + i if k else 1
            own[0] = own[0] + i if k else 2
        ka.synchronize()
        out[0, i], out[1, i], out[2, i], out[3, i] = a[11 - me], b[11 - me], kept[11 - me], own[0]

    i, out = np.arange(36), np.zeros((4, 36), np.int64)
    sites(out, ndrange=36)
    mirror = by_group(np.flip, i, 12)
    expected = {"first call": mirror, "second call": -mirror, "shared in a loop": 2 * mirror + 1}
    assert_rows(out, expected | {"private in a loop": 2 * i + 2})


def test_shapes_from_constant_expressions_and_mixed_dtypes(backend):
    @ka.kernel(groupsize=(2, 3))
    def shapes(depth: ka.Static, dtype: ka.Static, out):
        i, me = ka.index(), ka.index(ka.Local)
        rows, columns = ka.groupsize()
        width = columns + 2 * HALO
        small = ka.shared(rows * columns + 1, np.int8)
        cube = ka.shared((depth, rows, width), dtype)
        flags, halves = ka.shared(6, np.bool_), ka.shared(max(6, depth), np.float16)
        numbers = ka.shared(width - 1, np.complex128)
        small[me], flags[me], halves[me], numbers[me] = -i, i % 2 == 0, i + 0.5, 1j * i
        cube[-1, me // 3, me % 3] = i / 4
        ka.synchronize()
        other = 5 - me
        out[0, i], out[1, i], out[2, i] = small[other], flags[other], halves[other]
        out[3, i], out[4, i] = numbers[other].imag, cube[depth - 1][other // 3, other % 3]
        out[5, i] = cube.size * 100 + len(small)

    out, other = np.zeros((6, 12)), by_group(np.flip, np.arange(12), 6)
    shapes(3, np.float32, out, ndrange=(4, 3))
    expected = {"int8": -other, "bool": other % 2 == 0, "float16": other + 0.5, "complex": other}
    assert_rows(out, expected | {"three axes": other / 4, "sizes": 3 * 2 * 7 * 100 + 7})


def test_private_arrays_with_dynamic_indices_live_across_barriers(backend):
    @ka.kernel(groupsize=24)
    def sort_rows(x, counts):
        i = ka.index()
        own, tally = ka.private(7, x.dtype), ka.private((2, 3), np.uint8)
        tally[:] = 0
        for k in range(7):
            value, place = x[i, k], k
            while place > 0 and own[place - 1] > value:
                own[place] = own[place - 1]
                place -= 1
            own[place] = value
            ka.synchronize()
            tally[k % 2, value % 3] += 1
        for k in range(7):
            x[i, k] = own[k - 7]
        for k in range(3):
            counts[i, k] = tally[0, k] + tally[1, k]

    x, counts = random_integers(61 * 7, dtype=np.int32).reshape(61, 7), np.zeros((61, 3), np.int64)
    expected = np.sort(x)
    sort_rows(x, counts, ndrange=61)
    np.testing.assert_array_equal(x, expected)
    np.testing.assert_array_equal(counts, (expected[:, :, None] % 3 == np.arange(3)).sum(axis=1))


def test_thousands_of_groups_each_have_their_own_tile(backend):
    @ka.kernel(groupsize=(8, 8), full_groups=True)
    def transpose(x: ka.Const, out):
        (i, j), (row, column) = ka.indices(), ka.indices(ka.Local)
        tile = ka.shared((8, 9), x.dtype)
        if i < x.shape[0] and j < x.shape[1]:
            tile[row, column] = x[i, j]
        ka.synchronize()
        i, j = j - column + row, i - row + column
        if i < out.shape[0] and j < out.shape[1]:
            out[i, j] = tile[column, row]

    rows, columns = (21, 35) if is_interpreted(backend) else (515, 701)
    x, out = np.arange(rows * columns).reshape(rows, columns), np.zeros((columns, rows), np.int64)
    transpose(x, out, ndrange=x.shape)
    np.testing.assert_array_equal(out, x.T)
