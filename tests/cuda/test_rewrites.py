"""What the passes for NVIDIA's GPUs rewrite has NumPy's bits, through CUDA and OpenCL."""

import numpy as np
import pytest

import numba_ka as ka

pytestmark = pytest.mark.only_on("cuda", "opencl-gpu")
COUNT = 2**18


def assert_same_bits(actual, expected):
    """But for those of a NaN."""
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


@ka.kernel
def divide(x: ka.Const, whole: ka.Const, out, divisor):
    i = ka.index()
    out[0, i] = x[i] / divisor
    out[1, i] = x[i] / -3
    out[2, i] = x.dtype.type(whole[i]) / divisor


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_divisions(backend, dtype):
    random, limits, device = np.random.default_rng(1), np.finfo(dtype), ka.backend(backend)
    edges = [0, 3, 2 - limits.eps, limits.max, limits.tiny * 3, limits.smallest_subnormal * 9, np.inf, np.nan]
    x = np.frombuffer(random.bytes(COUNT * limits.bits // 8), dtype).copy()
    x[:16] = edges + [-edge for edge in edges]
    whole = random.integers(-(2**31), 2**31, COUNT, np.int32) >> random.integers(0, 32, COUNT, np.int32)
    arrays = device.asarray(x), device.asarray(whole), device.empty((3, COUNT), dtype)
    with np.errstate(all="ignore"):
        for divisor in [*x[:48], *random.uniform(0, 9, 16).astype(dtype)]:
            divide(*arrays, divisor, ndrange=COUNT)
            expected = np.stack([x / divisor, x / dtype(-3), whole.astype(dtype) / divisor])
            assert_same_bits(ka.to_numpy(arrays[2]), expected)


@ka.kernel
def split(x: ka.Const, out, divisor):
    i = ka.index()
    out[0, i], out[1, i] = x[i] // divisor, x[i] % divisor


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_integer_divisions(backend, dtype):
    random, limits = np.random.default_rng(1), np.iinfo(dtype)
    x = random.integers(limits.min, limits.max, 4096, dtype) >> random.integers(0, limits.bits, 4096, dtype)
    x[:4] = limits.max, limits.min, 1, 2
    out = np.empty((2, x.size), dtype)
    for divisor in x[:64][(x[:64] != 0) & (x[:64] + 1 != 0)]:
        split(x, out, divisor, ndrange=x.size)
        np.testing.assert_array_equal(out, np.divmod(x, divisor))


@ka.kernel
def hashes(x: ka.Const, out, period):
    i = ka.index()
    out[0, i], out[1, i] = x[i] % period, x[i] % 1_000_000_007


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_long_remainders(backend, dtype):
    random, limits = np.random.default_rng(1), np.iinfo(dtype)
    x = random.integers(limits.min, limits.max, 4096, dtype) >> random.integers(0, 64, 4096, dtype)
    x[:2], out = (limits.max, limits.min), np.empty((2, x.size), dtype)
    for period in 1, 2, 7, 65537, 2**31 - 2**17, 2**31 + 1:
        hashes(x, out, period, ndrange=x.size)
        np.testing.assert_array_equal(out, [x % period, x % 1_000_000_007])


@ka.kernel(fma=False)
def step(x, dt, dx, flag, count, z):
    i = ka.index()
    x[i] = x[i] * (dt / dx**2 if flag else 1 - dt) + count / x.size + z.imag / 3


def test_host_values_follow_each_launchs_arguments(backend):
    device = ka.backend(backend)
    for size, dt, flag, count in [
        (5, 0.1, True, 3),
        (5, 0.2, True, 3),
        (7, 0.2, True, 3),
        (7, 0.2, False, 4),
    ] * 2:
        x = device.asarray(np.ones(size))
        step(x, dt, 0.3, flag, count, 2j * dt, ndrange=size)
        step.bind(x, dt, 0.3, flag, count, 2j * dt, ndrange=size)()
        factor, expected = dt / (0.3 * 0.3) if flag else 1 - dt, 1.0
        for _ in range(2):
            expected = expected * factor + count / size + 2 * dt / 3
        assert (ka.to_numpy(x) == expected).all()


@ka.kernel
def running_sums(x: ka.Const, lengths: ka.Const, out):
    i = ka.index()
    total = 0
    for k in range(lengths[i]):
        total += x[i, k]
        out[i, k] = total


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32, np.float64])
def test_long_rows(backend, dtype):
    random = np.random.default_rng(1)
    for width in 128, 100, 101:
        x, lengths = random.integers(-99, 99, (300, width)).astype(dtype), random.integers(-1, width + 1, 300)
        out = np.zeros_like(x)
        running_sums(x, lengths, out, ndrange=300)
        np.testing.assert_array_equal(out, x.cumsum(1, dtype) * (np.arange(width) < lengths[:, None]))


@ka.kernel
def variation(x: ka.Const, starts: ka.Const, ends: ka.Const, out):
    i = ka.index()
    out[i] = sum(abs(x[k + 1] - x[k]) for k in range(starts[i], ends[i]))


def test_a_carried_load_wraps_at_a_negative_index(backend):
    random = np.random.default_rng(1)
    x, (starts, ends) = random.integers(0, 99, 40), random.integers(-39, 40, (2, 500))
    out = np.empty(500, np.int64)
    variation(x, starts, ends, out, ndrange=500)
    assert out.tolist() == [
        sum(abs(x[k + 1] - x[k]) for k in range(a, b)) for a, b in zip(starts, ends, strict=True)
    ]


@pytest.mark.parametrize(
    ("update", "ufunc", "dtype"),
    [
        *((ka.atomic.add, np.add, dtype) for dtype in ("i4", "i8", "u8", "f4", "f8", "c8")),
        *((ka.atomic.min, np.minimum, dtype) for dtype in ("i4", "u4")),
        *((ka.atomic.max, np.maximum, dtype) for dtype in ("i4", "u4")),
        *[(ka.atomic.and_, np.bitwise_and, "i4"), (ka.atomic.xor, np.bitwise_xor, "u4")],
    ],
)
def test_histograms_of_each_length(backend, update, ufunc, dtype):
    @ka.kernel
    def tally(bins: ka.Const, values: ka.Const, out):
        i = ka.index()
        if i % 7 == 3:
            return
        update(out, bins[i], values[i])

    random, device, count = np.random.default_rng(1), ka.backend(backend), 70_001
    most = 50 if np.dtype(dtype).kind in "fc" else 2**40  # so that sums of floats are exact
    values, running = random.integers(-most, most, count).astype(dtype), np.arange(count) % 7 != 3
    for length in 65, 300, 65, 2048, 5000, 1:
        bins, expected = random.integers(-length, length, count), random.integers(0, 99, length).astype(dtype)
        out = device.asarray(expected)
        tally(device.asarray(bins), device.asarray(values), out, ndrange=count)
        ufunc.at(expected, bins[running], values[running])
        np.testing.assert_array_equal(ka.to_numpy(out), expected)


@ka.kernel
def centroids(points: ka.Const, labels: ka.Const, sums, counts):
    y, x = ka.indices()
    ka.atomic.add(counts, labels[y, x], 1)
    for c in range(points.shape[2]):
        ka.atomic.add(sums, (labels[y, x], c), points[y, x, c])


def test_two_histograms_and_an_element_that_keeps_its_sign(backend):
    random = np.random.default_rng(1)
    points, labels = random.integers(1, 9, (91, 101, 3)).astype(np.float32), random.integers(0, 9, (91, 101))
    sums, counts = np.full((10, 3), -0.0, np.float32, order="F"), np.zeros(10, np.int64)
    expected = sums.copy()
    np.add.at(expected, labels, points)
    centroids(points, labels, sums, counts, ndrange=labels.shape)
    assert_same_bits(sums, expected)
    assert counts.tolist() == np.bincount(labels.ravel(), minlength=10).tolist()


@ka.kernel
def spread(table, out):
    i = ka.index()
    out[i] = table[i % table.size] + table.size / 3


def test_a_kernel_without_atomics_takes_short_arrays_of_any_length(backend):
    device, count = ka.backend(backend), 40_000
    out = device.empty(count)
    for length in 99, 499, 4999, 99, 1999:
        table = np.arange(length, dtype=float)
        spread(device.asarray(table), out, ndrange=count)
        np.testing.assert_array_equal(ka.to_numpy(out), np.resize(table, count) + length / 3)


@ka.kernel(boundscheck=True)
def checked_counts(bins: ka.Const, counts, scale):
    i = ka.index()
    if bins[i] != 5:
        ka.atomic.add(counts, bins[i], 1 / scale)


def test_an_error_does_not_hold_up_a_histograms_block(backend):
    bins, counts = np.arange(9001) % 20, np.zeros(20)
    checked_counts(bins, counts, 4.0, ndrange=bins.size)
    np.testing.assert_array_equal(counts, np.bincount(bins) / 4 * (np.arange(20) != 5))
    bins[4500] = 20
    with pytest.raises(IndexError):
        checked_counts(bins, counts, 4.0, ndrange=bins.size)


@ka.kernel
def hash_rows(keys: ka.Const, buckets, out):
    i = ka.index()
    for k in range(keys.shape[1]):
        out[i, k] = keys[i, k] % buckets


@pytest.mark.parametrize("length", [1, 3, 9, 19])
def test_remainders_by_an_argument_in_the_last_rounds_of_a_loop(backend, length):
    keys = np.random.default_rng(1).integers(0, 2**16, (99, length), np.uint16)
    hash_rows(keys, 7, out := np.empty_like(keys), ndrange=99)
    np.testing.assert_array_equal(out, keys % 7)
