"""Atomics and fences, alone and under contention."""

import numba
import numpy as np
import pytest

import numba_ka as ka

from .support import assert_rows, is_interpreted, kernel_from, random_integers

ARITHMETIC = {"add": np.add, "sub": np.subtract, "min": np.minimum, "max": np.maximum}
BITWISE = {"and_": np.bitwise_and, "or_": np.bitwise_or, "xor": np.bitwise_xor}


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64, np.float32, np.float64])
def test_every_operation(backend, dtype):
    real = np.dtype(dtype).kind == "f"
    operations = ARITHMETIC if real else ARITHMETIC | BITWISE
    lines = ["me, v = ka.index(ka.Local), x[i]", "tile = ka.shared((8, 32), x.dtype)"]
    for row, name in enumerate(operations):
        lines += [
            f"ka.atomic.{name}(contended, ({row}, i % 5 - 2), v)",
            f"tile[{row}, me] = y[i]",
            f"old[{row}, i] = ka.atomic.{name}(tile, ({row}, me), v)",
            f"new[{row}, i] = tile[{row}, me]",
        ]
    lines += [
        "ka.atomic.store(cell, i, v)",
        "steps[0, i] = ka.atomic.exch(cell, i, y[i])",
        "steps[1, i] = ka.atomic.cas(cell, i, y[i] if i % 2 else v, x[0])",
        "steps[2, i] = ka.atomic.load(cell, i)",
    ]
    scale = 1 if real else 2 ** (8 * np.dtype(dtype).itemsize - 11) + 1  # reaches the sign bit
    x, y = (random_integers(200) * scale).astype(dtype).reshape(2, 100)
    contended = np.tile(y[:5], (len(operations), 1))
    old, new = np.zeros((2, len(operations), 100), dtype)
    steps = np.zeros((3, 100), dtype)
    kernel = kernel_from("x, y, contended, old, new, cell, steps", lines, groupsize=32)
    kernel(x, y, contended, old, new, np.zeros(100, dtype), steps, ndrange=100)

    i, totals = np.arange(100), {name: y[:5].copy() for name in operations}
    for name, function in operations.items():
        function.at(totals[name], i % 5 - 2, x)
    assert_rows(contended, totals)
    assert_rows(old, {f"old value of {name}": y for name in operations})
    assert_rows(new, {f"shared {name}": function(y, x) for name, function in operations.items()})
    assert_rows(steps, {"exch": x, "cas": y, "load": np.where((i % 2 == 1) | (x == y), x[0], y)})


def test_contended_atomics_give_each_item_its_own_old_value(backend):
    @ka.kernel(groupsize=48)
    def queue(counters, out):
        i = ka.index()
        out[0, i] = ka.atomic.add(counters, 0, 1)
        if i % 3 == 0:
            out[1, i] = ka.atomic.add(counters, 1, 2)
        out[2, i] = ka.atomic.exch(counters, 2, i + 1)
        out[3, i] = ka.atomic.cas(counters, 3, 0, i + 1)
        if i < 100:
            seen = ka.atomic.load(counters, 4)
            while (found := ka.atomic.cas(counters, 4, seen, seen + i)) != seen:
                seen = found

    items = 300 if is_interpreted(backend) else 150_000
    counters, out = np.zeros(5, np.int32), np.zeros((4, items), np.int32)
    queue(counters, out, ndrange=items)
    np.testing.assert_array_equal(np.sort(out[0]), np.arange(items))
    np.testing.assert_array_equal(np.sort(out[1, ::3]), 2 * np.arange(items // 3))
    np.testing.assert_array_equal(np.sort([*out[2], counters[2]]), np.arange(items + 1))
    np.testing.assert_array_equal(out[3], np.where(np.arange(items) == counters[3] - 1, 0, counters[3]))
    assert counters[4] == sum(range(100))


def test_histogram_in_shared_memory(backend):
    @ka.kernel(groupsize=64, full_groups=True)
    def histogram(x: ka.Const, out):
        bins = ka.shared(100, np.uint32)
        for k in range(ka.index(ka.Local), 100, 64):
            bins[k] = 0
        ka.synchronize()
        for k in range(ka.index(), x.size, ka.ndrange()[0]):
            ka.atomic.add(bins, x[k], 1)
        ka.synchronize()
        for k in range(ka.index(ka.Local), 100, 64):
            ka.atomic.add(out, k, bins[k])

    x, out = random_integers(3000, 0, 100, np.uint8), np.zeros(100, np.uint32)
    x[500:1000] = 7
    histogram(x, out, ndrange=300)
    np.testing.assert_array_equal(out, np.bincount(x, minlength=100))


def test_last_group_sees_what_the_others_published(backend):
    @ka.kernel(groupsize=16)
    def total(x: ka.Const, partial, finished, out):
        me, groups = ka.index(ka.Local), ka.num_groups()[0]
        mine, ticket = ka.group.sum(x[ka.index()]), 0
        if me == 0:
            partial[ka.index(ka.Group)] = mine
            ka.fence()
            ticket = ka.atomic.add(finished, 0, 1)
            ka.fence()
        ka.synchronize()
        if ka.group.broadcast(ticket, 0) == groups - 1:
            for k in range(me, groups, 16):
                ka.atomic.add(out, 0, partial[k])

    groups = 20 if is_interpreted(backend) else 4000
    x, out = random_integers(16 * groups), np.zeros(1, np.int64)
    total(x, np.zeros(groups, np.int64), np.zeros(1, np.int32), out, ndrange=x.size)
    assert out[0] == x.sum()


@pytest.mark.parametrize(("dtype", "fields"), [(np.float32, 3), (np.float64, 6)])
def test_float_adds_of_all_items_to_the_same_rows(backend, dtype, fields):
    @ka.kernel(groupsize=64)
    def totals(x: ka.Const, sums):
        i = ka.index()
        for row in range(len(sums) - i // 90):
            for field in numba.literal_unroll(tuple(range(fields))):
                ka.atomic.add(sums, (row, field), x[i] * (field + row))

    x, sums = np.arange(100, dtype=dtype), np.zeros((3, fields), dtype)
    totals(x, sums, ndrange=100)
    expected = np.add.outer(range(3), range(fields)) * np.array([[x.sum()], [x.sum()], [x[:90].sum()]])
    np.testing.assert_array_equal(sums, expected)


STENCILS = {
    "cross": [(0, 1), (1, 0), (0, -1), (-1, 0), (0, 0)],
    "long": [(0, right) for right in range(-3, 5)],
    "gaps and repeats": [(0, -12), (0, 0), (0, 2), (1, 2), (0, 2), (0, 3), (0, 8), (0, 12)],
}


@pytest.mark.parametrize(
    ("stencil", "operation", "dtype", "groupsize", "first"),
    [
        ("cross", "add", np.float32, None, 12),
        ("cross", "max", np.float32, None, 12),
        ("cross", "add", np.float32, (8, 12), 0),  # a warp spans rows, and indices wrap
        ("long", "add", np.float64, (4, 16), 12),
        ("long", "min", np.int32, None, 12),
        ("gaps and repeats", "add", np.float32, (1, 64), 12),
    ],
)
def test_items_scatter_to_their_neighbours(backend, stencil, operation, dtype, groupsize, first):
    taps = STENCILS[stencil]
    lines = [
        f"ka.atomic.{operation}(out, (i + {a}, j + {b}), x[i, j] * {n + 1})" for n, (a, b) in enumerate(taps)
    ]
    kernel = kernel_from("x, out", ["i, j = ka.indices()", "if x[i, j] == 0:", "    return", *lines])
    rng, (rows, columns) = np.random.default_rng(0), (9, 101) if is_interpreted(backend) else (203, 333)
    x = (rng.integers(1, 99, (rows, columns)) * rng.choice([-1, 1], (rows, columns))).astype(dtype)
    x[::2, 70] = 0
    out = rng.integers(-99, 99, x.shape).astype(dtype)
    expected, (i, j) = out.copy(), np.nonzero(x[1:-1, first:-12])
    for n, (a, b) in enumerate(taps):
        ARITHMETIC[operation].at(expected, (i + 1 + a, j + first + b), x[i + 1, j + first] * (n + 1))
    kernel(x, out, ndrange=(range(1, rows - 1), range(first, columns - 12)), groupsize=groupsize)
    np.testing.assert_array_equal(out, expected)


def test_neighbours_add_to_shared_memory(backend):
    @ka.kernel(groupsize=64)
    def spread(x: ka.Const, out):
        i, lane = ka.index(), ka.index(ka.Local)
        tile = ka.shared(66, x.dtype)
        for k in range(lane, 66, 64):
            tile[k] = 0
        ka.synchronize()
        for k in range(3):
            ka.atomic.add(tile, lane + k, x[i] * (k + 1))
        ka.synchronize()
        out[i] = tile[lane + 1]

    x, out = np.arange(128, dtype=np.float32), np.zeros(128, np.float32)
    spread(x, out, ndrange=128)
    np.testing.assert_array_equal(
        out.reshape(2, 64), [np.convolve(row, [1, 2, 3], "same") for row in x.reshape(2, 64)]
    )


@pytest.mark.parametrize(
    ("dtype", "width", "fields"),
    [(np.float32, 3, 1), (np.float32, 6, 2), (np.float32, 3, 4), (np.float64, 2, 1), (np.int32, 11, 1)],
)
def test_windows_of_adds_on_a_torus(backend, dtype, width, fields):
    @ka.kernel
    def deposit(cells: ka.Const, grid):
        i = ka.index()
        if cells[i, 0] >= 0:
            for j, k, field in np.ndindex(2, width, fields):
                place = cells[i, 0] + j, (cells[i, 1] + k) % grid.shape[1], field
                ka.atomic.add(grid, place, i % 5 + 7 * k + 3 * field + j)

    # Scattered, then sorted, and last with items that add nothing.
    n = 40 if is_interpreted(backend) else 20_003
    cells = np.random.default_rng(0).integers(0, 99, (n, 2))
    cells[n // 2 :] = np.sort(cells[n // 2 :], axis=0)
    cells[-n // 4 :: 9, 0] = -1
    grid, expected, (i,) = (
        np.zeros((100, 100, fields), dtype),
        np.zeros((100, 100, fields)),
        np.nonzero(cells[:, 0] >= 0),
    )
    deposit(cells, grid, ndrange=n, backend=backend)
    for j, k, field in np.ndindex(2, width, fields):
        np.add.at(expected, (cells[i, 0] + j, (cells[i, 1] + k) % 100, field), i % 5 + 7 * k + 3 * field + j)
    np.testing.assert_array_equal(grid, expected)
