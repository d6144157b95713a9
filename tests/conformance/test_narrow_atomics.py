"""Atomics on bools, on 8- and 16-bit numbers and on complex ones, and in private memory."""

import numpy as np
import pytest

import numba_ka as ka

from .support import assert_rows, is_interpreted, kernel_from, random_integers

UPDATES = {
    **{"add": np.add, "sub": np.subtract, "min": np.minimum, "max": np.maximum},
    **{"and_": np.bitwise_and, "or_": np.bitwise_or, "xor": np.bitwise_xor},
}
LEFT_OUT = {"b": ["sub"], "f": ["and_", "or_", "xor"], "c": ["min", "max", "and_", "or_", "xor"]}
SLOW = (np.bool_, np.uint16, np.complex128)
DTYPES = [np.int8, np.float16, np.complex64]
DTYPES += [pytest.param(dtype, marks=pytest.mark.slow) for dtype in SLOW]


def numbers(count, dtype):
    """Integers reach their sign bits, and the sums of floats are exact."""
    whole = random_integers(count, -40_000, 40_000)
    kind = np.dtype(dtype).kind
    if kind in "fc":
        return (whole % 41 - 20 + (1j * (whole % 7) if kind == "c" else 0)).astype(dtype)
    return whole % 3 > 0 if kind == "b" else whole.astype(dtype)


@pytest.mark.shares_words
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_operation_in_every_memory(backend, dtype):
    updates = {name: f for name, f in UPDATES.items() if name not in LEFT_OUT.get(np.dtype(dtype).kind, ())}
    lines = ["me, v = ka.index(ka.Local), x[i]"]
    lines += ["tile, own = ka.shared((7, 33), x.dtype), ka.private((7, 3), x.dtype)"]
    expected = {}
    x, y = numbers(200, dtype).reshape(2, 100)

    def record(expression, wanted):
        lines.append(f"out[{len(expected)}, i] = {expression}")
        expected[f"{len(expected)}: {expression}"] = wanted

    for row, (name, function) in enumerate(updates.items()):
        lines.append(f"ka.atomic.{name}(contended, ({row}, i % 5 - 2), v)")
        for array, place in (("cells", "i"), ("tile", "me"), ("own", "i % 3")):
            lines.append(f"{array}[{row}, {place}] = y[i]")
            record(f"ka.atomic.{name}({array}, ({row}, {place}), v)", y)
            record(f"{array}[{row}, {place}]", function(y, x))
    swapped = np.where((np.arange(100) % 2 == 1) | (x == y), x[0], y)
    for element in ("cells, (0, i)", "tile, (0, me)", "own, (0, 1)") * (dtype != np.complex128):
        lines.append(f"ka.atomic.store({element}, v)")
        record(f"ka.atomic.exch({element}, y[i])", x)
        record(f"ka.atomic.cas({element}, y[i] if i % 2 else v, x[0])", y)
        record(f"ka.atomic.load({element})", swapped)
    contended, out = np.tile(y[:5], (len(updates), 1)), np.zeros((len(expected), 100), dtype)
    kernel = kernel_from("x, y, contended, cells, out", lines, groupsize=32)
    kernel(x, y, contended, np.zeros((7, 101), dtype), out, ndrange=100)

    totals = {name: y[:5].copy() for name in updates}
    for name, function in updates.items():
        function.at(totals[name], np.arange(100) % 5 - 2, x)
    assert_rows(contended, totals)
    assert_rows(out, expected)


@pytest.mark.parametrize("dtype", [np.uint8, pytest.param(np.int16, marks=pytest.mark.slow)])
def test_scattered_updates_of_arrays_that_are_never_read(backend, dtype):
    @ka.kernel
    def scatter(where: ka.Const, x: ka.Const, sums, fields, peaks, shifted, total):
        i = ka.index()
        ka.atomic.add(sums, where[i], x[i])
        for k in range(3):
            ka.atomic.add(fields, (where[i], k), x[i] + k)
        if i % 3:
            ka.atomic.max(peaks, where[i], x[i])
        ka.atomic.xor(shifted, i + 1, x[i])
        ka.atomic.xor(shifted, i, x[i])
        ka.atomic.sub(total, 0, x[i])

    items = 200 if is_interpreted(backend) else 300_001
    where, x = random_integers(items, 0, 301), numbers(items, dtype)
    shapes = (301, (301, 3), 602, items + 1, 1)
    got, wanted = ([np.ones(shape, dtype) for shape in shapes] for _ in range(2))
    scatter(where, x, *got[:2], got[2][::2], *got[3:], ndrange=items)
    np.add.at(wanted[0], where, x)
    np.add.at(wanted[1], where, x[:, None] + np.arange(3, dtype=dtype))
    chosen = np.arange(items) % 3 > 0
    np.maximum.at(wanted[2], 2 * where[chosen], x[chosen])
    wanted[3][1:] ^= x
    wanted[3][:-1] ^= x
    wanted[4] -= x.sum(dtype=dtype)
    for actual, expected in zip(got, wanted, strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.shares_words
def test_neighbours_in_a_word_keep_what_others_store(backend):
    @ka.kernel(groupsize=8)
    def mix(cells, tickets):
        i = ka.index()
        tickets[i] = ka.atomic.add(cells.count, i % cells.size, 1)
        ka.atomic.add(cells.weight, i % cells.size, 0.5)
        if i < cells.size:
            cells[cells.size - 1 - i].plain = i + 1

    size, rounds = (7, 20) if is_interpreted(backend) else (201, 250)
    cells = np.zeros(size, np.dtype([("plain", "u1"), ("count", "u1"), ("weight", "f2")], align=True))
    tickets = np.zeros(size * rounds, np.uint8)
    mix(cells, tickets, ndrange=tickets.size)
    assert cells.tolist() == [(size - k, rounds, rounds / 2) for k in range(size)]
    assert (np.sort(tickets.reshape(rounds, size), axis=0) == np.arange(rounds)[:, None]).all()


def test_arrays_that_start_and_end_inside_a_word(backend):
    @ka.kernel(groupsize=30)
    def count(out):
        before, bins, after = ka.shared(1, np.uint8), ka.shared(3, np.uint8), ka.shared(1, np.uint8)
        me = ka.index(ka.Local)
        if me < 3:
            bins[me] = 0
        ka.synchronize()
        if me == 7:
            before[0], after[0] = 100, 1
        ka.atomic.add(bins, me % 3, me % 3 + 1)
        ka.synchronize()
        if me < 3:
            ka.atomic.add(out, me, bins[me] + before[0] * after[0])

    whole = np.full(5, 9, np.uint8)
    count(whole[1:4], ndrange=60)
    assert whole.tolist() == [9, 229, 249, 269 % 256, 9]


def test_bools_whose_bytes_are_not_one_and_rounding_to_float16(backend):
    @ka.kernel
    def edge(flags, halves, wide):
        ka.atomic.and_(flags, 0, True)
        ka.atomic.xor(flags, 1, True)
        ka.atomic.cas(flags, 2, True, False)
        ka.atomic.add(flags, 3, 256)
        ka.atomic.add(halves, 0, wide[0])
        ka.atomic.max(halves, 1, wide[1])
        ka.atomic.exch(halves, 2, wide[1])
        ka.atomic.max(halves, 3, np.nan)
        ka.atomic.min(halves, 4, 1.0)
        ka.atomic.add(halves, 5, 65504)

    flags = np.uint8([2, 2, 2, 0]).view(np.bool_)
    halves, wide = np.float16([1, 0, 0, 3, np.nan, 65504]), np.array([2**-11 + 2**-23, 1 + 2**-11 + 2**-40])
    edge(flags, halves, wide, ndrange=1)
    assert flags.tolist() == [True, False, False, True]
    np.testing.assert_array_equal(halves, [1 + 2**-10] * 3 + [3, np.nan, np.inf])


def test_complex_sums_and_whole_exchanges_under_contention(backend):
    @ka.kernel
    def contend(sums, cell, seen):
        i = ka.index()
        ka.atomic.add(sums, i % 3, 1 + 2j)
        ka.atomic.sub(sums, 3, 1)
        seen[i] = ka.atomic.exch(cell, 0, complex(i + 1, -i - 1))

    items = 300 if is_interpreted(backend) else 60_000
    sums, cell, seen = np.zeros(4, np.complex128), np.zeros(1, np.complex64), np.zeros(items, np.complex64)
    contend(sums, cell, seen, ndrange=items)
    assert sums.tolist() == [items // 3 * (1 + 2j)] * 3 + [-items]
    np.testing.assert_array_equal(np.sort([*seen, *cell]), np.arange(items + 1) * (1 - 1j))


@pytest.mark.only_on("cpu", "debug", "python")  # a device gets an aligned copy
def test_a_whole_complex_number_must_be_aligned(backend):
    @ka.kernel
    def swap(z):
        ka.atomic.exch(z, 0, 1j)

    with pytest.raises(ValueError, match="aligned to 8 bytes"):
        swap(np.zeros(4, np.float32)[1:3].view(np.complex64), ndrange=1)


@pytest.mark.only_on("debug")
def test_a_plain_store_to_the_element_itself_is_a_race(backend):
    @ka.kernel(groupsize=2)
    def race(x):
        if ka.index():
            x[1] = 1
        else:
            ka.atomic.add(x, 1, 1)

    for dtype in (np.uint8, np.float16):
        with pytest.raises(ka.RaceError):
            race(np.zeros(4, dtype), ndrange=2)


@pytest.mark.parametrize(
    ("line", "dtype", "message"),
    [
        ("ka.atomic.sub(x, 0, True)", "?", "other than bools"),
        ("ka.atomic.max(x, 0, 1)", "c8", "needs real numbers"),
        ("ka.atomic.or_(x, 0, 1)", "f2", "needs integers or bools"),
        ("ka.atomic.exch(x, 0, 1)", "c16", "x.real and x.imag"),
        ("ka.atomic.add(x, 0, 1j)", "f2", "complex"),
        ("ka.atomic.add(x, 0, 1)", "u1, u1", r"one field of it, such as x\['f0'\]"),
        ("ka.atomic.add(x.f1, 0, 1)", "u1, i2", "aligned"),
        ("ka.atomic.add(x if i else ka.private(2, x.dtype), 0, 1)", "u1", "whether its array is private"),
    ],
)
def test_refusals(line, dtype, message):
    with pytest.raises(ka.CompileError, match=message):
        kernel_from("x", [line])(np.zeros(2, dtype), ndrange=2)


def test_a_float16_nan_that_was_loaded_can_be_swapped(backend):
    @ka.kernel
    def fill(x):
        i = ka.index()
        ka.atomic.cas(x, i, ka.atomic.load(x, i) if i < 3 else np.nan, 2)

    x = np.array([0x7E00, 0xFE01, 0x7C01, 0x7FFF, 0x3C00], np.uint16).view(np.float16)
    fill(x, ndrange=5)
    assert x.tolist() == [2, 2, 2, 2, 1]
