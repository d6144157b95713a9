"""Indices and loops as CUDA programs write them, which the compiler gives other forms."""

import numpy as np
import pytest

import numba_ka as ka

from .support import is_interpreted


@pytest.mark.parametrize("groupsize", [(4, 8), (1, 16), (3, 1)])
def test_positions_from_group_and_local_indices(backend, groupsize):
    @ka.kernel
    def place(both, local):
        (top, left), (down, across) = ka.indices(ka.Group), ka.indices(ka.Local)
        height, width = ka.groupsize()
        y, x = down + top * height, (left * width + 1) + across
        both[y, x - 1] = 1000 * (2 * top * height + 2 * down) - x
        if local is not None:
            local[y, x - 1] = across

    y, x = np.indices((10, 21))
    for local in (None, np.zeros_like(x)):
        both = np.zeros_like(x)
        place(both, local, ndrange=x.shape, groupsize=groupsize, backend=backend)
        np.testing.assert_array_equal(both, 2000 * y - (x + 1))
    np.testing.assert_array_equal(local, x % groupsize[1])


@pytest.mark.parametrize("step", [0, 3, 600, 5000])
def test_a_loop_whose_step_is_an_argument(backend, step):
    @ka.kernel
    def total(x: ka.Const, out, step):
        i = ka.index()
        found = 0
        for k in range(i + 1, x.size, step):
            found = 3 * found % 1001 + x[k]
        out[i] = found

    if step == 0 and backend in ("debug", "python"):
        pytest.skip("these check the step")
    items = 40 if step == 3 or is_interpreted(backend) else 5000
    x, out, expected = np.arange(4 * items + 9) % 97, np.full(items, -1), np.zeros(items, np.int64)
    total(x, out, step, ndrange=items, backend=backend)
    for first in range(1, x.size, step) if step else ():
        part = x[first : first + items]
        expected[: part.size] = 3 * expected[: part.size] % 1001 + part
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("rounds", [0.4, 3.3])
def test_grid_stride_loops(backend, rounds):
    @ka.kernel
    def scale(x, total):
        i, found = ka.index(), 0
        while i < x.size:
            x[i] *= 2
            found += x[i]
            i += ka.ndrange()[0]
        ka.atomic.add(total, 0, found)

    @ka.kernel(groupsize=32)
    def sums(x: ka.Const, out):
        found, first = 0, ka.index(ka.Group) * 32 + ka.index(ka.Local)
        if first % 7 == 3:
            return
        for i in range(first, x.size, ka.num_groups()[0] * 32):
            found += x[i]
        ka.atomic.max(out, ka.index(ka.Group), ka.group.sum(found))

    @ka.kernel(groupsize=32)
    def greatest(x: ka.Const, out):
        found = 0
        for i in range(ka.index(), x.size, ka.ndrange()[0]):
            found = max(found, x[i])
        ka.atomic.max(out, ka.index(ka.Group), ka.group.max(found))

    items = 64 if is_interpreted(backend) else 4160
    x, total, out = (
        np.arange(int(rounds * items)) * 7 % 1009,
        np.zeros(1, np.int64),
        np.zeros(items // 32, np.int64),
    )
    dealt = np.pad(2 * x, (0, -x.size % items)).reshape(-1, items)
    scale(x, total, ndrange=items, backend=backend)
    assert total == dealt.sum()
    np.testing.assert_array_equal(x, dealt.ravel()[: x.size])
    greatest(x, out, ndrange=items, backend=backend)
    np.testing.assert_array_equal(out, dealt.max(0).reshape(-1, 32).max(1))
    sums(x, out := np.zeros_like(out), ndrange=items, backend=backend)
    np.testing.assert_array_equal(out, (dealt.sum(0) * (np.arange(items) % 7 != 3)).reshape(-1, 32).sum(1))


def test_lookups_between_barriers_with_some_unusual_indices(backend):
    @ka.kernel(groupsize=32)
    def look_up(table: ka.Const, places: ka.Const, out, sums):
        i, own = ka.index(), ka.private(4, np.int64)
        own[:] = 0
        k = int(places[i])
        out[i] = table[k] + table[k + 1]
        own[i % 4] += ka.group.sum(table[k])
        ka.synchronize()
        own[i % 3] += 1
        sums[i] = table[int(places[i] / 2)] + own[i % 4] + own[i % 3]

    i, table = np.arange(160), np.arange(50) ** 2
    places = np.where(i % 67 == 5, -7.5, i * 0.29).astype(np.float32)
    out, sums, k = np.zeros_like(i), np.zeros_like(i), places.astype(int)
    look_up(table, places, out, sums, ndrange=i.size, backend=backend)
    np.testing.assert_array_equal(out, table[k] + table[k + 1])
    totals = table[k].reshape(-1, 32).sum(1).repeat(32)
    np.testing.assert_array_equal(
        sums, table[(places / 2).astype(int)] + (totals + 1) * (1 + (i % 4 == i % 3))
    )
