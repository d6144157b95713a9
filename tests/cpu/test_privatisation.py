"""Atomics that a thread carries out with plain updates, and those that it must not."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest

import numba_ka as ka

ITEMS = 200_000
OPERATIONS = {"add": np.add, "min": np.minimum, "max": np.maximum, "xor": np.bitwise_xor}


def is_privatised(kernel, *arguments):
    return "privatised atomic" in kernel.inspect(*arguments, ndrange=ITEMS, backend="cpu").report


@pytest.mark.parametrize("dtype", [np.int32, np.uint64])
@pytest.mark.parametrize("name", OPERATIONS)
def test_few_and_many_addresses(name, dtype):
    operation = getattr(ka.atomic, name)

    @ka.kernel
    def tally(places: ka.Const, values: ka.Const, out):
        i = ka.index()
        if i % 5:
            operation(out, places[i], values[i])

    rng, taking_part = np.random.default_rng(0), np.arange(ITEMS) % 5 != 0
    values = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, ITEMS, dtype)
    for bins in (1, 300, 3000, 100_000):
        places, out = rng.integers(bins, size=ITEMS), np.full(bins, 2**20, dtype)
        expected = out.copy()
        OPERATIONS[name].at(expected, places[taking_part], values[taking_part])
        tally(places, values, out, ndrange=ITEMS, backend="cpu")
        np.testing.assert_array_equal(out, expected)
    assert is_privatised(tally, places, values, out)


def test_an_item_sees_its_own_atomics_in_order():
    @ka.kernel
    def steps(mixed, read, aliased, alias, out):
        i = ka.index()
        ka.atomic.add(mixed, i, 5)
        ka.atomic.max(mixed, i, 7)
        ka.atomic.add(mixed, i, 1)
        ka.atomic.add(read, i, 2)
        ka.atomic.add(aliased, i, 30)
        out[i] = read[i] + alias[i]

    for overlapping in (False, True):
        mixed, read, aliased, other, out = np.zeros((5, ITEMS), np.int32)
        steps(mixed, read, aliased, aliased if overlapping else other, out, ndrange=ITEMS, backend="cpu")
        assert (mixed == 8).all() and (aliased == 30).all() and (out == 2 + 30 * overlapping).all()


@ka.kernel
def spread(nodes: ka.Const, grid):
    i = ka.index()
    for field in range(grid.shape[1]):
        ka.atomic.add(grid, (nodes[i], field), 1 + field)


@ka.kernel
def take_tickets(nodes: ka.Const, grid, tickets):
    tickets[ka.index()] = ka.atomic.add(grid, (nodes[ka.index()], 0), 1)


def spread_by_numpy(nodes, shape):
    return np.bincount(nodes, minlength=shape[0])[:, None] * np.arange(1, 1 + shape[1])


@pytest.fixture(params=["one thread", "all threads"])
def threads(request):
    before = numba.get_num_threads()
    numba.set_num_threads(1 if request.param == "one thread" else before)
    yield
    numba.set_num_threads(before)


@pytest.mark.parametrize(("dtype", "fields"), [(np.float32, 4), (np.float32, 3), (np.int64, 1)])
def test_grids_that_get_copies_and_grids_that_get_bins(processor, threads, dtype, fields):
    rng = np.random.default_rng(0)
    for size in (5, 20_000, 5_000_000):  # the last is too large to copy
        scattered = rng.integers(size, size=2 * ITEMS + 3)
        for nodes in scattered, np.sort(scattered):
            grid = np.ones((size, fields), dtype)
            spread(nodes, grid, ndrange=nodes.size, backend="cpu")
            assert (grid == 1 + spread_by_numpy(nodes, grid.shape)).all()


def test_a_grid_that_is_a_view_leaves_its_gaps_alone(threads):
    nodes, whole = np.random.default_rng(0).integers(50, size=ITEMS), np.full((100, 5), -0.0, np.float32)
    spread(nodes, whole[::-2, 1:4], ndrange=ITEMS, backend="cpu")
    assert (whole[::-2, 1:4] == spread_by_numpy(nodes, (50, 3))).all()
    assert np.signbit(whole).sum() == whole.size - 150


def test_launches_from_several_threads_lose_nothing():
    nodes, grid = np.random.default_rng(0).integers(40, size=ITEMS), np.zeros((40, 1), np.int64)

    def launch(number):
        items = (ITEMS, 50)[number % 2]
        if number % 3:
            spread(nodes, grid, ndrange=items, backend="cpu")
        else:
            take_tickets(nodes, grid, np.empty_like(nodes), ndrange=items, backend="cpu")
        return spread_by_numpy(nodes[:items], grid.shape)

    with ThreadPoolExecutor(4) as pool:
        expected = sum(pool.map(launch, range(240)))
    assert (grid == expected).all()


def spread_into_file(path, start):
    nodes, grid = np.arange(ITEMS) % 3, np.asarray(np.memmap(path, np.int64, "r+", shape=(3, 1)))
    spread(nodes, grid, ndrange=ITEMS, backend="cpu")
    start.wait(120)
    for _ in range(299):
        spread(nodes, grid, ndrange=ITEMS, backend="cpu")


def test_processes_that_share_a_grid_lose_nothing(tmp_path):
    np.zeros(3, np.int64).tofile(path := tmp_path / "grid")
    context = multiprocessing.get_context("spawn")
    start = context.Barrier(2)
    workers = [context.Process(target=spread_into_file, args=(path, start)) for _ in range(2)]
    for step in "start", "join":
        for worker in workers:
            getattr(worker, step)()
    assert (np.fromfile(path, np.int64) == 600 * np.bincount(np.arange(ITEMS) % 3)).all()


def test_an_error_loses_no_earlier_atomic():
    @ka.kernel
    def count(out):
        i = ka.index()
        ka.atomic.add(out, i % 7, 1)
        if i == 0:
            raise ValueError("stop")

    out = np.zeros(7, np.int64)
    with pytest.raises(ValueError, match="stop"):
        count(out, ndrange=7, backend="cpu")
    assert out[0] == 1


@ka.kernel
def deposit(places: ka.Const, periodic, clamped, counts):
    i = ka.index()
    k, n = places[i], periodic.size
    for step in range(2):
        ka.atomic.add(periodic, (k + step) % n, 1 + step)
        ka.atomic.add(clamped, max(min(k + step, n - 1), 0), 3.0 + step)
    ka.atomic.add(counts, k, 1)  # from the end, if negative
    if i % 3:
        ka.atomic.add(counts, k, 1)
        ka.atomic.add(counts, k, 2)


@pytest.mark.parametrize("n", [50, 10**7])
def test_neighbours_that_wrap_or_are_clamped_and_counts(threads, n):
    places = np.random.default_rng(0).integers(-n // 50, n, 20_003)
    places[::97] = n - 1
    periodic, clamped, counts = np.zeros(n, np.int32), np.zeros(n), np.zeros(n, np.int64)
    deposit(places, periodic, clamped, counts, ndrange=places.size, backend="cpu")
    for step in range(2):
        np.subtract.at(periodic, (places + step) % n, 1 + step)
        np.subtract.at(clamped, np.clip(places + step, 0, n - 1), 3 + step)
    np.subtract.at(counts, places, np.where(np.arange(places.size) % 3, 4, 1))
    assert not (periodic.any() or clamped.any() or counts.any())
    report = deposit.inspect(places, periodic, clamped, counts, ndrange=places.size, backend="cpu").report
    assert report.count("for 2 elements") == 2


@ka.kernel
def project(x: ka.Const, scales: ka.Const, votes, first):
    value = x[ka.index()]
    for k in range(first, scales.size):
        ka.atomic.add(votes, (k, int(value * scales[k])), 1)


@pytest.mark.parametrize(("items", "first"), [(5003, 0), (3, 2), (100, 7), (64, -2)])
def test_a_loop_with_a_row_for_each_round_runs_outside_the_loop_over_items(threads, items, first):
    x = np.random.default_rng(0).integers(-5, 90, items).astype(np.float32)
    scales, votes = np.arange(7, dtype=np.float32) / 2, np.zeros((7, 300), np.int32)
    project(x, scales, votes, first, ndrange=items, backend="cpu")
    expected = [np.bincount((x * scale).astype(int) % 300, minlength=300) for scale in scales]
    np.testing.assert_array_equal(
        votes, expected * np.bincount(np.arange(first, 7) % 7, minlength=7)[:, None]
    )
    assert "strips" in project.inspect(x, scales, votes, first, ndrange=items, backend="cpu").report


def test_each_round_keeps_its_own_total(threads):
    @ka.kernel
    def kernel(x: ka.Const, votes, totals):
        value = x[ka.index()]
        for k in range(totals.size):
            ka.atomic.add(votes, (k, int(value * k)), 1)
            ka.atomic.add(totals, k, k + 1)

    x, votes, totals = np.ones(3000), np.zeros((20, 100), np.int32), np.zeros(20, np.int32)
    kernel(x, votes, totals, ndrange=x.size, backend="cpu")
    np.testing.assert_array_equal(votes, 3000 * np.eye(20, 100))
    np.testing.assert_array_equal(totals, 3000 * np.arange(1, 21))
    assert "strips" in kernel.inspect(x, votes, totals, ndrange=x.size, backend="cpu").report


def test_rounds_that_not_every_item_takes():
    @ka.kernel
    def ragged(x: ka.Const, votes):
        i = ka.index()
        value = x[i]
        for k in range(i & 15):
            ka.atomic.add(votes, (k, int(value * k)), 1)

    @ka.kernel
    def skipped(x: ka.Const, votes, rounds):
        value = x[ka.index()]
        if rounds <= len(votes):
            for k in range(rounds):
                ka.atomic.add(votes, (k, int(value * k)), 1)

    x, votes = np.ones(160), np.zeros((15, 100), np.int32)
    assert "strips" not in skipped.inspect(x, votes, 2**60, ndrange=x.size, backend="cpu").report
    skipped(x, votes, 2**60, ndrange=x.size, backend="cpu")
    ragged(x, votes, ndrange=x.size, backend="cpu")
    np.testing.assert_array_equal(votes, np.arange(150, 0, -10)[:, None] * np.eye(15, 100))


@pytest.mark.parametrize("dtype", [np.int32, np.float64])
def test_rows_of_updates_and_updates_under_a_mask(threads, dtype):
    @ka.kernel
    def by_label(x: ka.Const, labels: ka.Const, sums):
        i = ka.index()
        for d in range(x.shape[1]):
            ka.atomic.add(sums, (labels[i], d), x[i, d])

    @ka.kernel
    def positive(x: ka.Const, labels: ka.Const, sums):
        i = ka.index()
        if x[i, 0] > 0:
            ka.atomic.add(sums, labels[i], x[i, 1])

    rng = np.random.default_rng(0)
    x, labels = rng.integers(-9, 9, (20_001, 77)).astype(dtype), rng.integers(50, size=20_001)
    sums, kept = np.zeros((50, 77), dtype), np.zeros(50, dtype)
    by_label(x, labels, sums, ndrange=labels.size, backend="cpu")
    positive(x, labels, kept, ndrange=labels.size, backend="cpu")
    np.testing.assert_array_equal(sums, [x[labels == label].sum(0) for label in range(50)])
    np.testing.assert_array_equal(kept, np.bincount(labels, x[:, 1] * (x[:, 0] > 0)))


def test_walks_that_outgrow_32_bits_after_their_first_updates(choose_version):
    @ka.kernel
    def walk(starts: ka.Const, steps: ka.Const, counts, ends):
        i = ka.index()
        x, step, left = int(starts[i]), int(steps[i]), i % 40
        while left > 0 and x != -1:
            ka.atomic.add(counts, (x >> 24) & 1023, 1)
            x += step if x & 1 else 3
            left -= 1
        ends[i] = x

    choose_version(0)
    rng = np.random.default_rng(0)
    starts, steps = (rng.integers(-(2**bits), 2**bits, 203).astype(np.int32) for bits in (28, 28))
    starts[5], steps[70] = 2**31 - 1, -(2**31)
    counts, ends = np.zeros(1024, np.int32), np.zeros(203, np.int64)
    walk(starts, steps, counts, ends, ndrange=203, backend="cpu")
    x, expected = starts.astype(np.int64), np.zeros(1024, np.int32)
    for done in range(40):
        active = (np.arange(203) % 40 > done) & (x != -1)
        np.add.at(expected, (x[active] >> 24) & 1023, 1)
        x += active * np.where(x & 1, steps, 3)
    np.testing.assert_array_equal(ends, x)
    np.testing.assert_array_equal(counts, expected)


@pytest.mark.parametrize(
    ("dtype", "fields"), [("f4", 1), ("f8", 1), ("i2", 2), ("i4", 2), ("f4", 3), ("f8", 2)]
)
def test_runs_of_one_key_and_masks_of_any_density(processor, threads, dtype, fields):
    @ka.kernel
    def total(keys: ka.Const, values: ka.Const, sums):
        i = ka.index()
        if values[i] > 0:
            for field in range(fields):
                ka.atomic.add(sums, (keys[i], field), values[i] + field)

    rng = np.random.default_rng(1)
    keys = np.repeat(rng.integers(-50, 50, 2000), rng.choice([1, 1, 7, 8, 33, 150], 2000))
    density = np.repeat(rng.choice([0, 0.5, 0.98, 1, 1], keys.size), 300)[: keys.size]
    values = (rng.integers(1, 9, keys.size) * (rng.random(keys.size) < density)).astype(dtype)
    keys[values == 0] = np.roll(keys, 1)[values == 0] + 2**40 * (density == 0)[values == 0]
    sums, expected = np.zeros((2, 50, fields), dtype)
    np.add.at(expected, keys[values > 0], values[values > 0, None] + np.arange(fields, dtype=dtype))
    total(keys, values, sums, ndrange=keys.size, backend="cpu")
    np.testing.assert_array_equal(sums, expected)


@pytest.mark.parametrize("version", [0, 1])
def test_extremes_of_regions_in_vectors_and_singly(choose_version, version):
    @ka.kernel(cache=False)
    def corners(labels: ka.Const, least):
        y, x = ka.indices()
        ka.atomic.min(least, (labels[y, x], 0), y)
        ka.atomic.min(least, (labels[y, x], 1), x)

    met = choose_version(version)
    labels = np.arange(12, dtype=np.uint8).reshape(3, 4).repeat(5, 0).repeat(150, 1)
    least = np.full((12, 2), 999, np.int32)
    corners(labels, least, ndrange=labels.shape, backend="cpu")
    assert met and least.tolist() == [[5 * row, 150 * column] for row in range(3) for column in range(4)]
