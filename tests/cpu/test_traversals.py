"""The orders in which a kernel without groups visits its items, and guards that run without masks."""

import math

import numpy as np
import pytest

import numba_ka as ka
from tests.random_kernels.arrays import guarded


def numbers(*shape, dtype=np.float32):
    return (np.arange(math.prod(shape)) * 7 % 23).astype(dtype).reshape(shape)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_rows_that_share_their_loads(processor, dtype):
    @ka.kernel
    def product(a: ka.Const, b: ka.Const, out):
        n, i, j = ka.indices()
        total = 0
        for k in range(a.shape[2]):
            total += a[n, i, k] * b[k, j]
        out[n, i, j] += total

    for batch, rows, columns in [(1, 8, 64), (3, 37, 203), (2, 3, 70), (2, 301, 9), (1, 260, 1030)]:
        a, b = numbers(batch, rows, 35, dtype=dtype), numbers(35, columns, dtype=dtype)
        out = np.zeros((batch, rows, columns), dtype)
        product(a, b, out, ndrange=out.shape, backend="cpu")
        np.testing.assert_array_equal(out, a @ b)
    assert "Rows share their loads" in product.inspect(a, b, out, ndrange=out.shape, backend="cpu").report


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_a_transpose_without_shared_memory(processor, dtype):
    @ka.kernel
    def transpose(a: ka.Const, out):
        i, j = ka.indices()
        out[i, j] += a[j, i]

    for rows, columns in [(64, 64), (701, 333), (19, 1500)]:
        a, out = numbers(columns, rows, dtype=dtype), np.zeros((rows, columns), dtype)
        transpose(a, out, ndrange=(range(2, rows), range(5, columns - 1)), backend="cpu")
        transpose(a, out, ndrange=out.shape, backend="cpu")
        expected = a.T.copy()
        expected[2:, 5:-1] *= 2
        np.testing.assert_array_equal(out, expected)


def test_short_rows_of_arrays_that_have_the_launchs_shape_or_not(processor):
    @ka.kernel
    def weigh(a: ka.Const, weights: ka.Const, out):
        i, j, k = ka.indices()
        out[i, j, k] += a[i, j, k] * weights[k] + a[i, j, k - 1] + ka.index()

    for shape, ndrange in [((40, 50, 3), (40, 50, 3)), ((40, 50, 4), (40, 50, 3)), ((40, 50, 3), (39, 7, 3))]:
        a, weights, out = numbers(*shape), numbers(shape[2]), np.zeros(ndrange, np.float32)
        weigh(a, weights, out, ndrange=ndrange, backend="cpu")
        expected = (a * weights + np.roll(a, 1, axis=2))[tuple(map(slice, ndrange))]
        np.testing.assert_array_equal(out, expected + np.arange(out.size).reshape(ndrange))
    assert "contiguous store\n" in weigh.inspect(a, weights, out, ndrange=ndrange, backend="cpu").report


def test_guards_that_most_vectors_pass_or_fail_as_one(processor):
    def smooth(x, first, last, out, i):
        if i < first or i >= last:
            out[i] = -1
            return
        total = 0
        for k in range(-70, 71, 35):
            j = i + k
            if 0 <= j < x.size:
                total += x[j]
            elif j < 0:
                continue
            else:
                total -= x[-1]
                break
            total *= 2
        out[i] = total

    helper = ka.function(smooth)

    @ka.kernel
    def kernel(x: ka.Const, first, last, out):
        helper(x, first, last, out, ka.index())

    x = numbers(900, dtype=np.int64)
    for first, last in [(0, 1100), (130, 1001), (500, 200)]:
        actual, expected = np.zeros((2, 1100), np.int64)
        kernel(x, first, last, actual, ndrange=1100, backend="cpu")
        for i in range(1100):
            smooth(x, first, last, expected, i)
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_stencils_whose_end_items_run_singly(dtype):
    @ka.kernel
    def stencil(a: ka.Const, places: ka.Const, out):
        y, x = ka.indices()
        h, w = a.shape
        total = a[0, places[y, x]]  # a negative one sends a vector to the general version
        for dy in range(-1, 2):
            total += a[(y + dy) % h, (x - 1) % w] + a[(y + dy) % h, min(x + 1, w - 1)]
        out[y, x] = total

    rng = np.random.default_rng(0)
    for w, columns in [(w, w) for w in (17, 33, 34, 35, 66, 67, 1001)] + [(40, 100), (100, 40), (1, 70)]:
        a, x = rng.integers(0, 30, (9, w)).astype(dtype), np.arange(columns)
        places = rng.integers(0, w, (9, columns), np.int32) - w * (rng.random((9, columns)) < 0.02)
        out = np.full((9, columns + 1), 255, dtype)
        stencil(a, places.astype(np.int32), out, ndrange=places.shape, backend="cpu")
        rows = a + np.roll(a, 1, 0) + np.roll(a, -1, 0)
        expected = a[0, places] + rows[:, (x - 1) % w] + rows[:, np.minimum(x + 1, w - 1)]
        np.testing.assert_array_equal(out, np.c_[expected, np.full(9, 255)])


def test_a_last_vector_that_gives_up_leaves_no_item_half_done():
    @ka.kernel
    def pick(a: ka.Const, places: ka.Const, out):
        y, x = ka.indices()
        out[y, x] = -1
        out[y, x] = a[places[y, x]]

    a = np.arange(50, dtype=np.float32)
    for width in (33, 70, 131):
        places = np.tile(np.arange(width) % 50, (width, 1)) - 50 * np.eye(width, dtype=int)
        out = np.zeros(places.shape, np.float32)
        pick(a, places, out, ndrange=out.shape, backend="cpu")
        np.testing.assert_array_equal(out, a[places])


def test_only_items_that_may_run_twice_do():
    @ka.kernel
    def add(a: ka.Const, b, out):
        y, x = ka.indices()
        out[y, x + 1] = a[y, x] + b[y, x + 1]

    a = numbers(5, 77, dtype=np.uint8)
    for in_place in (False, True):
        b = np.ones((5, 78), np.uint8)
        out = b if in_place else b.copy()
        add(a, b, out, ndrange=a.shape, backend="cpu")
        np.testing.assert_array_equal(out, np.c_[np.ones(5), a + 1])


@pytest.mark.parametrize("side", ["start", "end"])
def test_masked_bytes_that_cross_a_page(side):
    @ka.kernel
    def fetch(a: ka.Const, wanted: ka.Const, out):
        i = ka.index()
        out[i] = 0
        if wanted[i]:
            out[i] = a[i - 11] + 1

    a = guarded(numbers(3 * 4096, dtype=np.uint8), side)
    wanted = np.r_[np.zeros(11), np.random.default_rng(0).random(a.size) < 0.3, np.zeros(53)].astype(np.uint8)
    out = np.empty_like(wanted)
    fetch(a, wanted, out, ndrange=out.size, backend="cpu")
    np.testing.assert_array_equal(out, wanted * np.r_[np.zeros(11), a + 1, np.zeros(53)])


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_narrow_elements_with_gaps_and_under_a_mask(dtype):
    @ka.kernel
    def pick(a: ka.Const, least, out):
        i = ka.index()
        if (value := a[2 * i]) >= least:
            out[i] = value

    a = guarded(numbers(2 * 4096 - 1, dtype=dtype), "end")
    for least in (1, 11, 22):
        out = np.full(4096, 99, dtype)
        pick(a, least, out, ndrange=out.size, backend="cpu")
        np.testing.assert_array_equal(out, np.where(a[::2] >= least, a[::2], 99))


def test_a_row_of_pixels_runs_as_one_whatever_the_images_width():
    @ka.kernel
    def differences(image: ka.Const, out):
        y, x, c = ka.indices()
        out[y, x, c] = image[y + 1, x + 1, c] - image[y, x, c] + 1000 * c

    for channels in (3, 4):
        image, out = np.arange(8 * 30 * channels).reshape(8, 30, -1) ** 2, np.zeros((7, 29, 3), np.int64)
        differences(image, out, ndrange=out.shape, backend="cpu")
        assert out.tolist() == ((image[1:, 1:] - image[:-1, :-1])[..., :3] + [0, 1000, 2000]).tolist()


def test_a_guarded_update_in_place_runs_once_for_each_item():
    @ka.kernel
    def update(u: ka.Const, out, split):
        y, x = ka.indices()
        if 0 < x < split - 1:
            out[y, x] += u[y - 2, x - 2] + u[y, x + 1]

    for width, split in [(5, 5), (43, 43), (43, 20), (200, 200)]:
        u, out = guarded(numbers(6 * width), "end").reshape(6, width), numbers(6, width)
        update(u, out, split, ndrange=(range(1, 6), range(1, width)), backend="cpu")
        expected = numbers(6, width)
        expected[1:, 1 : split - 1] += (np.roll(u, (2, 2), (0, 1)) + np.roll(u, -1, 1))[1:, 1 : split - 1]
        np.testing.assert_array_equal(out, expected)


def test_an_item_rounds_alike_wherever_a_range_ends():
    @ka.kernel
    def update(a: ka.Const, out, c, reach, n):
        i = ka.index()
        if i + reach < n:
            out[i] += c * c + a[i] * a[i + reach]

    a, outs = np.random.default_rng(0).random(300, np.float32), np.zeros((64, 256), np.float32)
    for left_out, out in enumerate(outs):
        update(a, out, np.float32(0.77), 5, 300, ndrange=256 - left_out, backend="cpu")
        np.testing.assert_array_equal(out[: 256 - left_out], outs[0, : 256 - left_out])
    np.testing.assert_allclose(outs[0], 0.77**2 + a[:256] * a[5:261], 1e-6)


def test_a_flat_index_that_is_divided_into_rows():
    @ka.kernel
    def label(out, width, area):
        i = ka.index()
        out[i] += i // area * 10**6 + i % area // width * 1000 + i % width

    i = np.arange(1001)
    for width, area in [(50, 150), (50, 151), (3, 12), (2000, 2000)]:
        out = guarded(np.zeros(i.size, np.int64), "end")
        label(out, width, area, ndrange=out.size, backend="cpu")
        np.testing.assert_array_equal(out, i // area * 10**6 + i % area // width * 1000 + i % width)


def test_rows_shorter_than_a_vector_that_sum_in_a_loop():
    @ka.kernel
    def product(a: ka.Const, b: ka.Const, out):
        row, column = ka.indices()
        total = np.float32(0)
        for k in range(a.shape[1]):
            total += a[row, k] * b[k, column]
        out[row, column] = total

    rng = np.random.default_rng(0)
    a = rng.integers(-9, 9, (7, 11)).astype(np.float32)
    for columns in 9, 17, 28, 33, 79:
        b, out = rng.integers(-9, 9, (11, columns)).astype(np.float32), np.zeros((7, columns), np.float32)
        product(a, b, out, ndrange=out.shape, backend="cpu")
        np.testing.assert_array_equal(out, a @ b)


def test_one_item_does_the_work_along_short_axes():
    @ka.kernel
    def weigh(a: ka.Const, weights: ka.Const, out, counts):
        n, i, j = ka.indices()
        if a[n, j, i - 1] == 3:
            return
        out[n, i, j] += a[n, j, i - 1] * weights[n]
        ka.atomic.add(counts, i, 1)

    n = 3001  # ranges of several threads then end within an item
    a, weights, counts = numbers(n, 3, 2), numbers(n), np.zeros(3, np.int64)
    out = guarded(np.zeros(n * 9, np.float32), "end").reshape(n, 3, 3)
    weigh(a, weights, out, counts, ndrange=(n, range(1, 3), 3), backend="cpu")
    turned = a.transpose(0, 2, 1)
    np.testing.assert_array_equal(out[:, 1:], (turned != 3) * turned * weights[:, None, None])
    assert not out[:, 0].any() and counts.tolist() == [0, *(turned != 3).sum((0, 2))]
    report = weigh.inspect(a, weights, out, counts, ndrange=(n, range(1, 3), 3), backend="cpu").report
    assert "the work of 6" in report


def test_a_launch_with_more_rows_than_its_torus():
    @ka.kernel
    def kernel(grid: ka.Const, out):
        y, x = ka.indices()
        h, w = grid.shape
        total = grid[y % h, (x - 1) % w] + grid[y % h, (x + 1) % w] + grid[(y + 1) % h, x]
        out[y, x] = total == 2 and grid[y % h, x] == 1

    grid, out = np.random.default_rng(0).integers(0, 2, (3, 150), np.uint8), np.zeros((7, 150), np.bool_)
    kernel(grid, out, ndrange=out.shape, backend="cpu")
    total = np.roll(grid, 1, 1) + np.roll(grid, -1, 1) + np.roll(grid, -1, 0)
    np.testing.assert_array_equal(out, np.resize((total == 2) & (grid == 1), out.shape))
