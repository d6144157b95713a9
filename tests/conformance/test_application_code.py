"""The kinds of code that the compiler has short cuts for, on data that takes them and data that cannot."""

import math

import numpy as np
import pytest

import numba_ka as ka

from .support import check_expressions, check_like_python, random_integers

ITEMS = 1100  # enough for short extents to become constants


def test_periodic_indices_near_and_far(backend):
    @ka.kernel
    def shifted(x: ka.Const, shifts: ka.Const, out):
        i, n = ka.index(), x.size
        out[i] = x[(i + shifts[i]) % n] + 2 * x[(i - 1) % n] + 3 * x[(i + 1) % n] + 5 * x[(i + 2) % n]

    i, near = np.arange(ITEMS), random_integers(ITEMS, -3, 4)
    for n in (ITEMS, 70):
        x = random_integers(n)
        for shifts in near, np.where(i % 97, near, -(2**40) - i), near * n + i % 3:
            out = np.zeros(ITEMS, np.int64)
            shifted(x, shifts, out, ndrange=ITEMS)
            expected = sum(w * x[(i + d) % n] for w, d in [(1, shifts), (2, -1), (3, 1), (5, 2)])
            np.testing.assert_array_equal(out, expected)


def test_an_item_with_unusual_data_acts_once(backend):
    @ka.kernel
    def deposit(positions: ka.Const, field: ka.Const, cells, visits, grid):
        i = ka.index()
        cells[i] = cell = math.floor(positions[i])
        near = cell if abs(cell) < 40 else 0
        value = field[near] + field[near + 1] + field[near + 2] + field[near + 3] + field[near + 4]
        visits[i] += 1
        ka.atomic.add(grid, near, value)
        ka.atomic.add(grid, near - 1, 1)

    field, i = random_integers(50), np.arange(ITEMS)
    usual = random_integers(ITEMS, 4, 150) / 4
    for positions in usual, np.where(i % 97, usual, -usual), np.where(i % 131, usual, 2.0**45 + i):
        (cells, visits), (grid, expected) = np.zeros((2, ITEMS), np.int64), np.zeros((2, 50), np.int64)
        deposit(positions, field, cells, visits, grid, ndrange=ITEMS)
        whole = np.floor(positions).astype(np.int64)
        near = np.where(abs(whole) < 40, whole, 0)
        np.add.at(expected, near, sum(field[near + d] for d in range(5)))
        np.add.at(expected, near - 1, 1)
        assert (cells == whole).all() and (visits == 1).all() and (grid == expected).all()


@pytest.mark.parametrize("fields", [2, 3, 4])
def test_float_adds_to_the_fields_of_a_node(backend, fields):
    @ka.kernel
    def spread(nodes: ka.Const, grid):
        i = ka.index()
        for k in range(fields):
            ka.atomic.add(grid, (nodes[i], k), np.float32(i % 7 + k))

    nodes = random_integers(ITEMS, -9, 9)
    grid, expected = np.ones((9, fields), np.float32), np.ones((9, fields))
    spread(nodes, grid, ndrange=ITEMS)
    np.add.at(expected, nodes, np.arange(ITEMS)[:, None] % 7 + np.arange(fields))
    np.testing.assert_array_equal(grid, expected)


BYTES, SIGNED = tuple(range(255, 0, -9)), (-128, 127, 0, -1, 5)
WIDE, REALS = (2**40, -(2**62), 3, 2**32 - 1, -1), (0.5, -0.0, math.inf, 1e-3, 7.0)
PAIRS, TRUTHS = tuple((n * n, n / 4) for n in range(-3, 4)), (True, False, False, True, True, False)


def from_tables(which, i):
    if which == 0:
        return BYTES[i % len(BYTES)] + SIGNED[i % 10 - 5] * 1000
    if which == 1:
        return WIDE[i % 5]
    return PAIRS[i % 7][0] + TRUTHS[i % 6]


def real_from_tables(i):
    return REALS[i % 5] if i % 2 else PAIRS[-1 - i % 7][1]


def test_constant_tables(backend):
    expressions = [*(f"from_tables({which}, i)" for which in range(3)), "real_from_tables(i)"]
    check_like_python(expressions, {}, 100, [from_tables, real_from_tables])


def test_tables_of_every_kind_of_number(backend):
    tables = {
        "mixed": (1, 2.5, True, -3, math.nan),
        "singles": tuple(np.float32([0.1, -0.0, 1e30, 1e-40, 3])),
        "singles_and_weak": (np.float32(0.1), 0.5, 2, 3, 4),
        "halves": tuple(np.float16([0.1, -2, 65504, 3, 4])),
        "rotations": (1j, 2, -0.5, 3 + 4j, 0),
        "small": tuple(np.uint8([0, 255, 128, 1, 2])),
        "unsigned": tuple(np.uint32([0, 2**32 - 1, 2**31, 1, 2])),
        "largest": tuple(np.uint64([0, 2**64 - 1, 2**63, 1, 2])),
        "same": (7,) * 5,
    }
    expected = {f"{name}[i]": np.array(table) for name, table in tables.items()}
    expected["singles_and_weak[i]"] = np.float32(tables["singles_and_weak"])
    check_expressions(expected, {}, 5, names=tables)


def test_tables_of_tables(backend):
    names = {
        "grid": tuple(tuple(0.1 * row - column for column in range(7)) for row in range(5)),
        "cube": tuple(tuple((a * b, a - b, 300 * a) for b in range(6)) for a in range(5)),
        "pairs": tuple(((row, 0.5), (-row, 1.5)) for row in range(5)),
    }
    i = np.arange(60)
    grid, cube, pairs = (np.array(table) for table in names.values())
    expected = {
        "grid[i % 5][-1 - i % 7]": grid[i % 5, -1 - i % 7],
        "grid[i % 5][i % 7] * np.float32(2)": grid[i % 5, i % 7].astype(np.float32) * 2,
        "cube[i % 5][i % 6][i // 20]": cube[i % 5, i % 6, i // 20],
        "cube[i % 5][2][::-1][i % 3]": cube[i % 5, 2, 2 - i % 3],
        "(cube[i % 5][1][0], cube[i // 12][1][1])[i % 2]": np.where(i % 2, i // 12 - 1, i % 5),
        "pairs[i % 5][i % 2][1] + pairs[i % 5][i % 2][0]": pairs[i % 5, i % 2].sum(1),
    }
    check_expressions(expected, {}, 60, names=names)


def test_a_table_of_thousands(backend):
    values = tuple(random_integers(4096).tolist())

    @ka.kernel
    def look_up(out):
        out[ka.index()] = values[ka.index() * 61 % 4096]

    out = np.zeros(100, np.int64)
    look_up(out, ndrange=100)
    assert out.tolist() == [values[i * 61 % 4096] for i in range(100)]


def test_a_floor_that_becomes_a_float_again(backend):
    x = np.array([-0.0, 0.0, -0.5, 0.5, -1.0, 2.5, -2.5, 1e15 + 0.5, -(2.0**40)])
    functions = ["math.floor", "math.ceil", "math.trunc", "round"]
    check_like_python([f"float({function}(x[i]))" for function in functions], {"x": x}, x.size)


def test_searches_of_unequal_length(backend):
    @ka.kernel
    def follow(parents: ka.Const, weights: ka.Const, starts: ka.Const, roots, costs):
        i = ka.index()
        node, cost = starts[i], np.float32(0)
        while parents[node] != node:
            cost += weights[node] * weights[i % 50]
            node = parents[node]
        roots[i], costs[i] = parents[node], cost

    nodes, items = np.arange(200), 20_000 if backend == "cpu" else 300  # the CPU tries both of its versions
    parents = np.where(nodes % 23 == 0, nodes, np.maximum(nodes - 1 - nodes % 3, 0))
    weights, starts = np.float32(nodes % 5), random_integers(items, -200, 200)
    roots, costs = np.zeros(items, np.int64), np.zeros(items, np.float32)
    follow(parents, weights, starts, roots, costs, ndrange=items)
    node, total = starts, np.zeros(items)
    for _ in nodes:
        total += weights[node] * (parents[node] != node)
        node = parents[node]
    assert (roots == node).all() and (costs == total * weights[np.arange(items) % 50]).all()


@pytest.mark.parametrize("period", [1, 2, 3, 41, 64])
def test_a_torus_of_any_size_under_a_branching_rule(backend, period):
    @ka.kernel
    def step(grid: ka.Const, out):
        y, x = ka.indices()
        h, w = grid.shape
        total = grid[(y - 1) % h, (x + 3) % w] + 2 * grid[y % h, (x - 2) % w] + grid[(y + 1) % h, x % w]
        if total % 3 == 0 or (total > 9 and grid[y % h, (x + 1) % w] == 1):
            out[y, x] = total

    grid, out = np.uint8(random_integers(7 * period, 0, 6)).reshape(7, period), np.full((9, 41), -1)
    step(grid, out, ndrange=out.shape)
    y, x = np.indices(out.shape)
    at = lambda dy, dx: grid[(y + dy) % 7, (x + dx) % period].astype(int)  # noqa: E731
    total = at(-1, 3) + 2 * at(0, -2) + at(1, 0)
    chosen = (total % 3 == 0) | (total > 9) & (at(0, 1) == 1)
    np.testing.assert_array_equal(out, np.where(chosen, total, -1))


@pytest.mark.parametrize(("fields", "dtype"), [(5, np.float32), (6, np.int32), (3, np.float64)])
@pytest.mark.parametrize("shape", [(ITEMS,), (13, 90), (110, 10)])
def test_whole_rows_are_stored_by_the_items_that_get_there(backend, fields, dtype, shape):
    @ka.kernel
    def fill(wanted: ka.Const, rows, totals):
        position = ka.indices()
        if wanted[position]:
            for k in range(fields):
                rows[position][k] = wanted[position] * 10 + k
            totals[position] = rows[position][wanted[position] % fields]

    wanted = np.arange(math.prod(shape)).reshape(shape) % 300
    rows, totals = np.full((*shape, fields), -1, dtype), np.zeros(shape, dtype)
    fill(wanted, rows, totals, ndrange=shape)
    column = wanted[..., None]
    np.testing.assert_array_equal(rows, np.where(column, column * 10 + np.arange(fields), -1))
    np.testing.assert_array_equal(totals, wanted * 10 + wanted % fields)


@pytest.mark.parametrize(
    ("entries", "top"), [(13, 2**31), (64, 2**8), (200, 2**16), (256, 2**32), (90, 2**60)]
)
def test_chained_lookups_and_distances_along_rows_of_bytes(backend, entries, top):
    table = tuple(random_integers(entries, 0, top).tolist())

    @ka.kernel
    def digest(rows: ka.Const, states, distances):
        i = ka.index()
        state = distance = 0
        for k in range(10):
            state = table[(state ^ rows[i, k]) % entries]
            distance += abs(int(rows[i, k]) - int(rows[i, k + 1]))
        states[i], distances[i] = state, distance

    rows = np.uint8(random_integers(ITEMS * 12, 0, 256)).reshape(ITEMS, 12)
    (states, distances), state = np.zeros((2, ITEMS), np.int64), 0
    digest(rows, states, distances, ndrange=ITEMS)
    for column in rows.T[:10].astype(np.int64):
        state = np.array(table)[(state ^ column) % entries]
    np.testing.assert_array_equal(states, state)
    np.testing.assert_array_equal(distances, abs(np.diff(rows[:, :11].astype(int))).sum(axis=1))


@pytest.mark.parametrize("divisor", [3.0, -0.1, 22.0, 2 - 2**-23, 1e-12, 3e38, 0.0, math.inf])
def test_dividing_and_scaling_by_one_value_round_as_ever(backend, divisor):
    @ka.kernel
    def scale(x: ka.Const, quotients, products, divisor, count):
        i = ka.index()
        for k in range(count):
            quotients[i, k] = x[i, k] / divisor
            products[i, k] = np.float32(divisor * float(x[i, k]))

    x = np.uint32(random_integers(8 * 70, 0, 2**32)).view(np.float32).reshape(8, 70)
    x[0, :6] = 0.0, -0.0, np.inf, 1e-45, 3e38, 1.0
    quotients, products = np.zeros((2, *x.shape), np.float32)
    scale(x, quotients, products, divisor, 70, ndrange=8)
    with np.errstate(all="ignore"):
        pairs = (quotients, x / np.float32(divisor)), (products, np.float32(divisor * np.float64(x)))
    for found, expected in pairs:
        np.testing.assert_array_equal(found, expected)
        assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64])
def test_lookups_in_short_arrays_and_by_bytes(backend, dtype):
    @ka.kernel
    def translate(codes: ka.Const, short: ka.Const, by_byte: ka.Const, first, second):
        i = ka.index()
        first[i] = short[codes[i] % 40 - 20]
        if codes[i] < by_byte.size:
            second[i] = by_byte[codes[i]]

    codes, values = np.uint8(random_integers(ITEMS, 0, 256)), random_integers(5000, 0, 200).astype(dtype)
    for start in 0, 700, 1900, 4000:  # some of these cross a page
        short, by_byte = values[start : start + 23], values[start + 23 : start + 223]
        first, second = np.zeros((2, ITEMS), dtype)
        translate(codes, short, by_byte, first, second, ndrange=ITEMS)
        np.testing.assert_array_equal(first, short[codes.astype(int) % 40 - 20])
        np.testing.assert_array_equal(second, np.where(codes < 200, by_byte[codes % 200], 0))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.int64])
def test_samples_displaced_smoothly_and_at_random(backend, dtype):
    @ka.kernel
    def displace(x: ka.Const, shifts: ka.Const, out):
        i = ka.index()
        if i % 37:
            out[i] = x[min(max(math.floor(i + shifts[i]), 0), x.size - 1)]

    x, i = random_integers(ITEMS, 0, 200).astype(dtype), np.arange(ITEMS)
    for shifts in np.round(9 * np.sin(i / 50)), random_integers(ITEMS, -3, 3), i % 2 * 4000:
        out = np.zeros_like(x)
        displace(x, np.float32(shifts), out, ndrange=ITEMS)
        np.testing.assert_array_equal(out, x[np.clip(i + shifts, 0, ITEMS - 1).astype(int)] * (i % 37 > 0))


def test_counts_and_rounded_sums_of_bytes_at_their_limits(backend):
    a = np.uint8([0, 255, 128, 127, 1, 254, 2, 3])[random_integers(3 * 200, 0, 8)].reshape(3, 200)
    sums = [
        "(int(r[i]) + int(g[i]) + int(b[i]))",
        "((128 * int(r[i]) - 107 * int(g[i]) - 21 * int(b[i]) + 128) >> 8)",
    ]
    expressions = [f"{sums[0]} {test}" for test in ("== 3", "> 254", "== 255", "<= 255", "< 1", "== 256")]
    expressions += [
        sums[1],
        f"{sums[0]} == 2 or ({sums[0]} > 4 and g[i] == 1)",
        "(int(r[i]) * 255 - 40000) >> 3",
    ]
    for expression in expressions:  # together, they would share their sums
        check_like_python([expression], dict(zip("rgb", a, strict=True)), 200)


def test_butterflies_on_shared_rows(backend):
    @ka.kernel(groupsize=32)
    def transform(x):
        t, rows = ka.index(ka.Local), ka.shared((64, 3), np.int32)
        for k in range(3):
            rows[t, k], rows[t - 32, k] = x[t, k], x[t + 32, k]
        for stage in range(6):
            ka.synchronize()
            low = 2 * t - t % (1 << stage)
            for k in range(3):
                a, b = rows[low, k], rows[low + (1 << stage), k]
                rows[low, k], rows[low + (1 << stage), k] = a + b, a - b
        ka.synchronize()
        for k in range(3):
            x[t, k], x[t + 32, k] = rows[t, k], rows[t + 32, k]

    x = np.int32(random_integers(192, -99, 99)).reshape(64, 3)
    signs = np.array([[(-1) ** (i & j).bit_count() for j in range(64)] for i in range(64)])
    expected = signs @ x
    transform(x, ndrange=32)
    np.testing.assert_array_equal(x, expected)


def test_one_index_at_two_scales(backend):
    x, i = np.int32(random_integers(64)), np.arange(32)
    check_expressions({"x[2 * i] - x[i]": x[2 * i] - x[i]}, {"x": x}, 32)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_remainders_are_exact(backend, dtype):
    rng = np.random.default_rng(0)
    y = (rng.uniform(-2, 2, 600) * 2.0 ** rng.integers(-20, 20, 600)).astype(dtype)
    multiples = y * np.rint(2 ** rng.uniform(-1, 60, 600)).astype(dtype)
    x = np.nextafter(multiples, multiples * rng.integers(0, 3, 600).astype(dtype))
    special = [0.0, -0.0, 1.5, -3.0, np.inf, np.nan, np.finfo(dtype).max, np.finfo(dtype).tiny]
    x[:64], y[:64] = np.repeat(special, 8), np.tile(special, 8)
    with np.errstate(all="ignore"):
        check_expressions({"np.fmod(x[i], y[i])": np.fmod(x, y), "x[i] % y[i]": x % y}, {"x": x, "y": y}, 600)


def test_conversions_that_are_clamped(backend):
    x = np.array([-1e18, -(2.0**31) - 1, -129.5, -128.5, -0.7, 0.5, 126.5, 127.5, 255.9, 2.0**32 + 5, 1e18])
    expressions = ["min(max(round(x[i]) + 128, 0), 255)", "max(min(int(x[i]), 200), -128)"]
    expressions += ["min(max(math.floor(x[i]) - 3, -7), 4)", "min(max(math.ceil(x[i]), 9), 2)"]
    check_like_python(expressions, {"x": x}, x.size)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_sine_and_cosine_of_one_angle(backend, dtype):
    @ka.kernel
    def turn(angles: ka.Const, out):
        i = ka.index()
        out[i, 1], out[i, 0] = math.cos(angles[i]), math.sin(angles[i])

    angles = np.r_[np.linspace(-9, 9, 60), 1e6, -1e20, 1e-20].astype(dtype)
    out, exact = np.zeros((angles.size, 2), dtype), np.float64(angles)
    turn(angles, out, ndrange=angles.size)
    np.testing.assert_allclose(out, np.c_[np.sin(exact), np.cos(exact)], rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("width", [72, 75])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_items_that_each_store_a_block_of_an_image(backend, width, dtype):
    @ka.kernel
    def paint(image):
        by, bx = ka.indices()
        for y, x in np.ndindex(2, 8):
            image[2 * by + y, 8 * bx + x] = 40 * by + 9 * bx + 3 * y - x + 7

    image = np.zeros((8, width), dtype)
    paint(image, ndrange=(4, 9))
    y, x = np.indices(image.shape)
    np.testing.assert_array_equal(image, (40 * (y // 2) + 9 * (x // 8) + 3 * (y % 2) - x % 8 + 7) * (x < 72))


def test_a_private_row_that_shrinks_in_a_long_triangular_loop(backend):
    @ka.kernel
    def reduce_pairs(x: ka.Const, out):
        i, row = ka.index(), ka.private(60, np.int32)
        for j in range(60):
            row[j] = x[i] + j * j
        for step in range(59, 2, -1):
            for j in range(step):
                row[j] = (3 * row[j] + row[j + 1]) % 1009
        out[i] = row[0] + row[2] + row[40]

    x, out = np.int32(random_integers(9, 0, 99)), np.zeros(9, np.int64)
    reduce_pairs(x, out, ndrange=9)
    rows = x[:, None] + np.arange(60) ** 2
    for step in range(59, 2, -1):
        rows[:, :step] = (3 * rows[:, :step] + rows[:, 1 : step + 1]) % 1009
    np.testing.assert_array_equal(out, rows[:, [0, 2, 40]].sum(axis=1))


@pytest.mark.parametrize("n", [5, 150, 333])
def test_a_stencil_of_many_wrapped_and_clamped_neighbours(backend, n):
    terms = [f"x[(i + {d}) % x.size] * {d + 20}" for d in range(-6, 9)]
    terms += [f"x[min(max(i + {d}, 0), x.size - 1)] * {d}" for d in range(-3, 12)]
    check_like_python([" + ".join(terms)], {"x": random_integers(n)}, 333)


@pytest.mark.parametrize("shape", [(1203,), (37, 64), (37, 41), (2, 5, 130)])
@pytest.mark.parametrize(("channels", "dtype"), [(3, np.uint8), (1, np.uint8), (1, np.int16)])
def test_pixels_in_rows_of_any_alignment(backend, shape, channels, dtype):
    @ka.kernel
    def darken(image: ka.Const, out):
        position = ka.indices()
        for k in range(channels):
            out[position][k] = image[position][channels - 1 - k] // 2 + k

    size = math.prod(shape) * channels
    memory, results = random_integers(size + 1, 0, 256).astype(dtype), np.full(size + 1, 255, dtype)
    for skipped in 0, 1:
        image, out = (flat[skipped:][:size].reshape(*shape, channels) for flat in (memory, results))
        darken(image, out, ndrange=shape)
        np.testing.assert_array_equal(out, image[..., ::-1] // 2 + np.arange(channels))
        assert skipped or results[-1] == 255
