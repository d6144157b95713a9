"""Integers run in narrow lanes, with the results of wide ones."""

import math

import numpy as np
import pytest

import numba_ka as ka


def wander(step, rounds):
    x, y = step, 0
    for _ in range(rounds):
        if x > y:
            x, y = x - step, y + 3
        else:
            x, y = x + step + step, y - step
    return x - y


def test_sums_that_outgrow_32_bits_are_exact(processor):
    @ka.kernel
    def kernel(steps: ka.Const, rounds: ka.Const, out):
        i = ka.index()
        out[i] = wander(int(steps[i]), rounds[i])

    rng = np.random.default_rng(0)
    steps, rounds = rng.integers(-50, 50, 400, np.int32), rng.integers(0, 60, 400, np.int32)
    steps[37::41] = [
        sign * size for size in (2**26, 2**28 - 1, 2**28, 2**28 + 1, 2**31 - 1) for sign in (1, -1)
    ][:9]
    out = np.zeros(400, np.int64)
    kernel(steps, rounds, out, ndrange=400, backend="cpu")
    assert out.tolist() == list(map(wander, steps.tolist(), rounds.tolist()))
    assert np.abs(out).max() > 2**32


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_a_float_threshold_decides_as_a_float(dtype):
    @ka.kernel
    def kernel(x: ka.Const, limit, out):
        i = ka.index()
        out[i] = (x[i] < limit) + 2 * (x[i] <= limit) + 4 * (x[i] > limit) + 8 * (limit <= x[i])

    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    x, out = (
        np.resize(np.array([least, least + 1, 0, 1, 99, 100, most - 1, most], dtype), 200),
        np.zeros(200, np.uint8),
    )
    edges = [edge + offset for edge in (least, 0, 99, most) for offset in (-1.5, -1.0, -0.5, 0.0, 0.5, 1.0)]
    for limit in [*edges, -0.0, 1e300, -1e300, math.inf, -math.inf, math.nan]:
        kernel(x, limit, out, ndrange=200, backend="cpu")
        np.testing.assert_array_equal(
            out, (x < limit) + 2 * (x <= limit) + 4 * (x > limit) + 8 * (limit <= x)
        )


def test_a_float_formula_from_bytes_to_bytes_is_a_table_for_each_launch():
    @ka.kernel(fma=False)
    def kernel(x: ka.Const, gain, bias, out):
        i = ka.index()
        out[i] = min(max(int(gain * x[i] + bias + 0.5), 0), 255)

    x, out = np.arange(1000).astype(np.uint8), np.zeros(1000, np.uint8)
    for gain, bias in (1.3, -20.0), (-0.7, 200.25):
        kernel(x, gain, bias, out, ndrange=1000, backend="cpu")
        np.testing.assert_array_equal(out, (gain * x + bias + 0.5).astype(int).clip(0, 255))


def test_weights_and_shifts_of_any_size(processor):
    @ka.kernel
    def kernel(x: ka.Const, weights: ka.Const, shift, out, real):
        i = ka.index()
        total = 0
        for k in range(3):
            total += x[i + k] * weights[k]
        out[0, i], out[1, i] = total >> shift, int(x[i]) * 257 >> shift
        real[i] = (x[i] - 128) * 2**43 + i

    x = np.random.default_rng(0).integers(0, 256, 102, np.uint8)
    wide, out, real = x.astype(np.int64), np.zeros((2, 100), np.int64), np.zeros(100)
    for weights in [3, -5, 2], [2**15 - 1, -(2**15), 0], [2**15, 1, 1], [1, 1, -(2**15) - 1], [2**50, 1, -1]:
        for shift in 0, 7, 15, 16, 31, 32, 63:
            kernel(x, np.array(weights), shift, out, real, ndrange=100, backend="cpu")
            expected = np.correlate(wide, weights) >> shift, wide[:100] * 257 >> shift
            np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(real, (wide[:100] - 128) * 2**43 + np.arange(100))


def test_sums_along_rows_of_bytes_one_item_at_a_time(choose_version):
    @ka.kernel
    def kernel(a: ka.Const, out):
        i = ka.index()
        total = 0
        for k in range(a.shape[1]):
            total += abs(int(a[i, k]) - a[0, k])
        out[i] = total

    met = choose_version(1)
    for length in 37, 0, 9_000_001:
        a, out = np.full((2, length), 255, np.uint8), np.ones(2, np.int64)
        a[0] = np.arange(length) % 7
        kernel(a, out, ndrange=2, backend="cpu")
        assert out.tolist() == [0, (255 - a[0]).sum(dtype=np.int64)]
    assert met


def test_a_constant_modulus_of_huge_numbers(processor):
    @ka.kernel
    def kernel(x: ka.Const, y: ka.Const, out):
        i = ka.index()
        out[0, i], out[1, i] = x[i] % 1_000_000_007, y[i] % np.uint64(65537)

    x, out = np.random.default_rng(0).integers(-(2**63), 2**63, 100), np.zeros((2, 100), np.int64)
    x[:6] = -(2**63), 2**63 - 1, -1, 0, 1_000_000_007 << 30, -1_000_000_007 << 30
    kernel(x, x.view(np.uint64), out, ndrange=100, backend="cpu")
    assert out.tolist() == [[n % 1_000_000_007 for n in x.tolist()], [n % 2**64 % 65537 for n in x.tolist()]]


def test_a_ragged_loop_over_bytes_has_a_copy_without_negative_indices(choose_version):
    @ka.kernel
    def kernel(text: ka.Const, starts: ka.Const, out):
        i = ka.index()
        vowels = 0
        for k in range(starts[i], starts[i + 1]):
            vowels += text[k] == 97
        out[i] = vowels

    choose_version(1)
    text, starts = np.resize(np.frombuffer(b"banana", np.uint8), 300), np.array([-7, 0, 131, 300], np.int32)
    out = np.zeros(3, np.uint8)
    kernel(text, starts, out, ndrange=3, backend="cpu")
    assert out.tolist() == [(text[a:b] == 97).sum() for a, b in [(-7, None), (0, 131), (131, 300)]]
    assert "vector.body" in kernel.inspect(text, starts, out, ndrange=3, backend="cpu").llvm
