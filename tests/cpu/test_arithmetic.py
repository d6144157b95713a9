"""Arithmetic whose vectors take a quick way for ordinary numbers. Runs of like numbers fill whole vectors."""

import math

import numpy as np
import pytest

import numba_ka as ka
from tests.cpu.test_vecmath import errors_in_ulp, special_values

RANDOM = np.random.default_rng(0)


def longs(*sizes):
    """For each size in bits, numbers of either sign: the largest, and any."""
    runs = []
    for bits in sizes:
        top = 2**bits
        runs += [top - 1 - np.arange(64), np.arange(64) + -top, RANDOM.integers(-top, top, 64)]
    return np.concatenate([*runs, [0, 1, -1]])


def test_division_of_longs():
    @ka.kernel
    def divide(x: ka.Const, y: ka.Const, n, out):
        i = ka.index()
        out[0, i], out[1, i] = divmod(x[i], y[i])
        out[2, i], out[3, i], out[4, i] = x[i] // n, x[i] // 3600, x[i] % 2147483647
        out[5, i] = np.uint64(x[i]) % np.uint64(49)
        out[6, i], out[7, i] = x[i] % out.shape[1], np.uint64(x[i]) % np.uint64(y[i])

    x = longs(20, 48, 49, 50, 51, 63)
    x = np.concatenate([x, *(x // 3600 * 3600 + step for step in (0, -1)), x // 49 * 49])
    y = RANDOM.integers(-(2**40), 2**40, x.size) >> RANDOM.integers(0, 41, x.size)
    y[: x.size // 2] = abs(y[: x.size // 2]) << 15 | 1
    out = np.zeros((8, 2**15 + 3), np.int64)
    for n in (49, -3600, 2**49 - 1, 0):
        divide(x, y, n, out, ndrange=x.size, backend="cpu")
        with np.errstate(all="ignore"):
            by_49, by_y = ((x.view("u8") % period).view("i8") for period in (49, y.view("u8")))
            expected = [x // y, x % y, x // n, x // 3600, x % 2147483647, by_49, x % out.shape[1], by_y]
        np.testing.assert_array_equal(out[:, : x.size], expected)


def test_conversions_of_longs(processor):
    @ka.kernel
    def convert(x: ka.Const, reals, wholes):
        i = ka.index()
        reals[0, i] += np.float64(x[i])
        reals[1, i] = np.float64(np.uint64(x[i]))
        reals[2, i] = np.float32(x[i])
        wholes[0, i], wholes[1, i] = int(reals[0, i] / 2), np.uint64(abs(np.float32(reals[2, i])))

    x = longs(20, 30, 31, 32, 33, 54, 63)
    reals, wholes = np.zeros((3, x.size)), np.zeros((2, x.size), np.int64)
    convert(x, reals, wholes, ndrange=x.size, backend="cpu")
    np.testing.assert_array_equal(reals, [x.astype("f8"), x.view("u8").astype("f8"), x.astype("f4")])
    np.testing.assert_array_equal(wholes, [(x / 2).astype("i8"), abs(x.astype("f4")).astype("u8").view("i8")])


@pytest.mark.parametrize(("dtype", "wider"), [(np.float32, np.float64), (np.float64, np.longdouble)])
def test_powers_of_a_square_root(dtype, wider):
    if np.finfo(wider).nmant == np.finfo(dtype).nmant:
        pytest.skip("this machine has no type wider than float64")

    @ka.kernel
    def powers(x: ka.Const, out):
        i = ka.index()
        out[0, i], out[1, i], out[2, i] = x[i] ** -2.5, x[i] ** -1.5, x[i] ** -0.5
        out[3, i], out[4, i] = x[i] ** 1.5, x[i] ** 2.5

    info = np.finfo(dtype)
    everywhere = 2.0 ** np.linspace(info.minexp - info.nmant, info.maxexp - 0.01, 20_000)
    x = np.concatenate([special_values(dtype), everywhere, -everywhere[::99], [4, 9, 16]], dtype=dtype)
    out = np.zeros((5, x.size), dtype)
    powers(x, out, ndrange=x.size, backend="cpu")
    with np.errstate(all="ignore"):
        exact = np.power(x.astype(wider), np.array([[-2.5], [-1.5], [-0.5], [1.5], [2.5]]).repeat(x.size, 1))
    assert errors_in_ulp(out, exact).max() < 1
    assert out[3:, -3:].tolist() == [[8, 27, 64], [32, 243, 1024]]


def test_a_sum_of_many_distances_between_bytes():
    @ka.kernel
    def distance(a: ka.Const, b: ka.Const, start: ka.Const, out):
        i = ka.index()
        total = start[i] & 0x3FFF
        for k in range(9):
            total += abs(a[i + k] - b[i + k])
        out[i] = total

    a, b = RANDOM.integers(0, 256, (2, 1008), np.uint8)
    a[:100], b[:100] = 255, 0
    start, out = RANDOM.integers(0, 2**16, 1000, np.uint16), np.zeros(1000, np.uint16)
    distance(a, b, start, out, ndrange=1000, backend="cpu")
    expected = (start & 0x3FFF) + np.convolve(abs(a.astype(int) - b), np.ones(9, int), "valid")
    np.testing.assert_array_equal(out, expected)


def test_a_python_float_times_a_rounded_float32_rounds_once():
    @ka.kernel
    def scaled(x: ka.Const, scale, out):
        out[ka.index()] = x[ka.index()] - scale * round(x[ka.index()])

    x = np.concatenate([RANDOM.uniform(-top, top, 128) for top in (0.4, 2.4, 3.4, 1e6)], dtype=np.float32)
    out = np.zeros_like(x)
    for scale in (0.1, -1 / 3, 10.0, 1e-45, 1e39, 3e38, 0.0, np.inf, np.nan):
        scaled(x, scale, out, ndrange=x.size, backend="cpu")
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(out, x - (scale * np.rint(x).astype(np.float64)).astype(np.float32))


def test_a_loop_that_passes_its_variables_along(capfd):
    @ka.kernel(cache=False)
    def recur(x: ka.Const, rounds, out):
        a, b, c, d = x[ka.index()], np.uint32(1), np.uint32(2), np.uint32(3)
        for _ in range(rounds):
            a, b, c, d = a + 3 * d, a, b, c
        out[ka.index()] = a ^ b ^ c ^ d

    x, out = RANDOM.integers(0, 2**32, 100, np.uint32), np.zeros(100, np.uint32)
    a, b, c, d = x, 1, 2, 3
    for rounds in range(10):
        recur(x, rounds, out, ndrange=100, backend="cpu")
        np.testing.assert_array_equal(out, a ^ b ^ c ^ d)
        a, b, c, d = a + 3 * d, a, b, c
    assert not capfd.readouterr().err  # LLVM warns where it cannot unroll as asked


def test_functions_that_each_gang_repeats_in_a_loop():
    @ka.kernel
    def project(x: ka.Const, angles: ka.Const, counts: ka.Const, out):
        row, i = ka.indices()
        total = 0.0
        for k in range(counts[row]):
            total += x[i] * math.cos(angles[row, k]) + math.atan2(k, angles[row, k])
        out[row, i] = total

    x, angles = RANDOM.random(200), RANDOM.uniform(-5, 5, (6, 1100))
    angles[3], angles[4, :9] = angles[2], 0.0
    angles[5, :9] = -0.0  # equal to the row before, but for the sign of atan2's result
    counts, out = np.array([0, 3, 1100, 1050, 9, 9]), np.zeros((6, 200))
    project(x, angles, counts, out, ndrange=out.shape, backend="cpu")
    k = np.arange(1100)
    sums = [
        np.where(k < counts[:, None], f, 0).sum(1)[:, None] for f in (np.cos(angles), np.arctan2(k, angles))
    ]
    np.testing.assert_allclose(out, x * sums[0] + sums[1], rtol=1e-12)


def test_sums_of_short_integers_in_loops_of_any_length():
    @ka.kernel
    def window(x: ka.Const, length, out):
        total = 0
        for k in range(length):
            total += x[ka.index() + k]
        out[ka.index()] = total

    x, out = RANDOM.integers(2**16 - 3, 2**16, 2**16 + 70, np.uint16), np.zeros(70, np.int64)
    running = np.cumsum(np.r_[0, x], dtype=np.int64)
    for length in (0, 5, 2**15, 2**15 + 9, 2**16):
        window(x, length, out, ndrange=70, backend="cpu")
        np.testing.assert_array_equal(out, running[length : length + 70] - running[:70])


@pytest.mark.parametrize(("dtype", "wider"), [(np.float32, np.float64), (np.float64, np.longdouble)])
def test_whole_powers(dtype, wider):
    if np.finfo(wider).nmant == np.finfo(dtype).nmant:
        pytest.skip("this machine has no type wider than float64")

    @ka.kernel
    def powers(x: ka.Const, y: ka.Const, k, out):
        i = ka.index()
        out[0, i], out[1, i], out[2, i] = x[i] ** y[i], x[i] ** k, x[i] ** -13
        if i % 3:
            out[3, i] = x[i] ** y[i]

    info, specials = np.finfo(dtype), special_values(dtype)
    everywhere = 2.0 ** np.linspace(info.minexp - info.nmant, info.maxexp - 0.01, 4000)
    x = np.concatenate([RANDOM.uniform(-1.2, 1.2, 4000), everywhere]).astype(dtype)
    y = (RANDOM.integers(-600, 600, x.size) >> RANDOM.integers(0, 10, x.size)).astype(dtype)
    y[::37] += 0.5
    exponents = np.array([*specials, -3, 2, 511, 512], dtype)
    x, y = np.append(x, specials.repeat(exponents.size)), np.append(y, np.tile(exponents, specials.size))
    out = np.zeros((4, x.size), dtype)
    for k in (0, 1, -1, 7, -300, 2.25):
        powers(x, y, k, out, ndrange=x.size, backend="cpu")
        for row, exponent in zip(out, (y, k, -13), strict=False):
            with np.errstate(all="ignore"):
                exact = x.astype(wider) ** np.asarray(exponent, wider)
            assert errors_in_ulp(row, exact).max() < 2
    masked = np.arange(x.size) % 3 > 0
    np.testing.assert_array_equal(out[3, masked], out[0, masked])  # whatever the other lanes hold


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_division_by_a_short_constant_keeps_its_bits(dtype):
    @ka.kernel
    def kernel(x: ka.Const, out):
        i = ka.index()
        out[i] = (x[i] + 65) / 18, (x[i] - 65) / -0.375, (x[i] + 65) / 999_983

    size = np.dtype(dtype).itemsize
    x = np.random.default_rng(0).integers(0, 256, 2**16 * size, np.uint8).view(dtype)
    x[:6] = -65, 65, np.inf, -np.inf, np.finfo(dtype).max, np.nextafter(dtype(-65), 0)
    out = np.zeros((x.size, 3), dtype)
    kernel(x, out, ndrange=x.size, backend="cpu")
    with np.errstate(all="ignore"):
        expected = np.stack([(x + 65) / 18, (x - 65) / -0.375, (x + 65) / 999_983], axis=1)
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(np.signbit(out[:2]), np.signbit(expected[:2]))
