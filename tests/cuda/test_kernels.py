"""What only a GPU makes hard: huge grids, large shared memory, warps with holes, and the report buffer."""

import math

import numpy as np
import pytest

import numba_ka as ka

from .kernels import add, scale_fields, tally


@pytest.mark.parametrize(
    "shape",
    [(1,), (1023,), (4099,), (5, 1), (3, 700), (37, 95), (130, 3), (3, 5, 7), (70, 2, 1), (2, 3, 9, 33)],
)
@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float64])
def test_several_items_a_thread(gpu, shape, dtype):
    padded = np.zeros(np.prod(shape) + 40, dtype)
    a = (np.arange(np.prod(shape)) % 50).astype(dtype)
    out = gpu.asarray(padded)
    add(gpu.asarray(a.reshape(shape)), gpu.ones(shape, dtype), out[: a.size].reshape(shape), ndrange=shape)
    padded[: a.size] = a + 1
    np.testing.assert_array_equal(ka.to_numpy(out), padded)


def test_guards_stop_single_items_of_a_thread(gpu):
    @ka.kernel
    def sieve(out, stop, period: ka.Static):
        i = ka.index()
        if i >= stop:
            return
        if i % period != 3:
            out[i] += i

    out = np.zeros(3000, np.int32)
    sieve(out, 2501, 11, ndrange=5000, backend="cuda")
    assert out.tolist() == [i if i < 2501 and i % 11 != 3 else 0 for i in range(3000)]


@pytest.mark.parametrize(
    ("ndrange", "groupsize"),
    [
        (2**32 + 77, None),
        (2**31 + 5, 1),
        (2**33 + 5, 1024),
        ((70_001, 3), (1, 2)),
        ((70_001, 2, 3), (1, 1, 2)),
        ((300, 301, 2, 3), (2, 1, 2, 2)),
        ((200, 3, 3), (100, 2, 2)),
        ((40_000_001, 3), None),
        ((9_000_001, 1, 2), None),
        ((2, 2**31 + 3), None),
    ],
)
def test_grids_beyond_cudas_limits(gpu, ndrange, groupsize):
    @ka.kernel
    def sample(found, step):
        i = ka.index()
        if i % step == 0:
            ka.atomic.add(found, i // step, i + 1)

    items = int(np.prod(ndrange))
    step = (items - 1) // 1000 if items > 10**6 else 1
    found = np.zeros((items + 2**20) // step + 1, np.int64)
    sample(found, step, ndrange=ndrange, groupsize=groupsize, backend="cuda")
    indices = np.arange(found.size) * step
    np.testing.assert_array_equal(found, np.where(indices < items, indices + 1, 0))


def test_an_array_beyond_32_bits(cupy):
    a = cupy.ones(2**32 + 9, np.uint8)
    a[-1] = 5
    add(a, a, a, ndrange=a.size)
    assert int(a[:-1].min()) == int(a[:-1].max()) == 2 and int(a[-1]) == 10


@pytest.mark.parametrize("spare", [0, 1024, None])
def test_shared_memory_up_to_the_cards_limit(gpu, spare):
    @ka.kernel(groupsize=256)
    def reverse(out, size: ka.Static):
        small, tile = ka.shared(256, np.uint8), ka.shared(size, np.int64)
        small[ka.index()] = 1
        for k in range(ka.index(), size, 256):
            tile[k] = k
        ka.synchronize()
        for k in range(ka.index(), size, 256):
            out[k] = tile[size - 1 - k] + small[k % 256]

    size = ((48 * 1024 if spare is None else gpu.limits.shared_bytes - spare) - 256) // 8
    out = np.zeros(size, np.int64)
    reverse(out, size, ndrange=256, backend="cuda")
    np.testing.assert_array_equal(out, np.arange(size, 0, -1))
    with pytest.raises(ka.LaunchError, match=f"{gpu.limits.shared_bytes:,}"):
        reverse(out, gpu.limits.shared_bytes // 8, ndrange=256, backend="cuda")


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32])
@pytest.mark.parametrize(("items", "groupsize"), [(2048, 1024), (1000, 200)])
def test_reductions_as_items_and_whole_warps_leave(gpu, dtype, items, groupsize):
    @ka.kernel
    def dwindle(x: ka.Const, stay: ka.Const, out, leave: ka.Static):
        i = ka.index()
        for turn in range(4):
            if leave and stay[i] <= turn:
                out[turn, :, i] = -1
                return
            out[turn, 0, i] = ka.group.sum(x[i])
            out[turn, 1, i] = ka.group.min(x[i])
            out[turn, 2, i] = ka.subgroup.max(x[i])

    rng = np.random.default_rng(0)
    x = rng.integers(1, 1000, items).astype(dtype)
    stay = np.minimum(rng.integers(0, 9, items), rng.integers(0, 6, items // 64 + 1).repeat(64)[:items])
    group = np.arange(items) // groupsize
    warp = group * 32 + np.arange(items) % groupsize // 32
    for leave in (False, True):
        out = np.zeros((4, 3, items), dtype)
        dwindle(x, stay, out, leave, ndrange=items, groupsize=groupsize, backend="cuda")
        for turn in range(4):
            running = (stay > turn) | (not leave)
            for i in np.flatnonzero(running):
                mates = x[running & (group == group[i])]
                expected = [mates.sum(), mates.min(), x[running & (warp == warp[i])].max()]
                assert out[turn, :, i].tolist() == expected


@pytest.mark.parametrize("dtype", [np.int64, np.float32, np.float64])
@pytest.mark.parametrize("items", [15, 100, 128])
def test_a_barrier_holds_after_shared_atomics_that_part_a_warp(gpu, dtype, items):
    out = np.zeros(items, dtype)
    tally(out, 3, ndrange=items, backend="cuda")
    sharers = np.bincount(np.arange(items) % 5)
    np.testing.assert_array_equal(out, (1 + 2 + 3) * sharers[(np.arange(items) + 1) % 5])


def test_the_last_group_sees_what_the_others_published(gpu):
    @ka.kernel(groupsize=32)
    def total(parts, counter, out):
        group, local = ka.index(ka.Group), ka.index(ka.Local)
        last = False
        out[1 + ka.index()] = parts[(group + local) % parts.size] * 0  # draws stale lines into the cache
        if local == 0:
            parts[group] = group + 1
            ka.fence()
            last = ka.atomic.add(counter, 0, 1) == parts.size - 1
        if ka.group.any(last):
            for k in range(local, parts.size, 32):
                ka.atomic.add(out, 0, parts[k])

    for _ in range(20):
        out = np.zeros(1 + 32 * 2000, np.int64)
        total(np.zeros(2000, np.int64), np.zeros(1, np.int32), out, ndrange=32 * 2000, backend="cuda")
        assert out[0] == 2000 * 2001 // 2


@ka.kernel
def talk(x, failing):
    print(ka.index())
    assert ka.index() != failing


def test_reports_of_device_launches_arrive_in_order_at_the_wait(gpu, capsys):
    x = gpu.zeros(1)
    for items in (1, 1, 2):
        talk(x, 1, ndrange=items)
    assert capsys.readouterr().out == ""
    with pytest.raises(AssertionError, match="item 1"):
        gpu.synchronize()
    assert sorted(capsys.readouterr().out.split()) == ["0", "0", "0", "1"]
    gpu.synchronize()


def test_a_full_buffer_warns_and_keeps_the_error(gpu, capsys, monkeypatch):
    talk(np.zeros(1), -1, ndrange=200_000, backend="cuda")
    assert sorted(map(int, capsys.readouterr().out.split())) == list(range(200_000))
    monkeypatch.setenv("KA_PRINT_BUFFER_MB", "1")
    fitting = 2**20 // 16
    with pytest.warns(RuntimeWarning, match=f"{200_000 - fitting:,} printed"), pytest.raises(AssertionError):
        talk(np.zeros(1), 199_999, ndrange=200_000, backend="cuda")
    assert len(set(capsys.readouterr().out.split())) == fitting


def test_the_low_bits_of_a_float_are_stored_as_they_are(gpu):
    @ka.kernel
    def low_bits(x: ka.Const, y: ka.Const, u8, u16, u32):
        i = ka.index()
        u8[i] = u16[i] = np.float32(x[i] * 3).view(np.uint32)
        u32[i] = np.float64(y[i] * 3).view(np.uint64)

    y = np.random.default_rng(0).random(2000)
    x = y.astype(np.float32)
    outputs = [np.zeros(y.size, dtype) for dtype in (np.uint8, np.uint16, np.uint32)]
    low_bits(x, y, *outputs, ndrange=y.size, backend="cuda")
    for out, bits in zip(outputs, [(x * 3).view(np.uint32)] * 2 + [(y * 3).view(np.uint64)], strict=True):
        np.testing.assert_array_equal(out, bits.astype(out.dtype))
    packed = np.rec.fromarrays([outputs[0], x, y], names="tag,x,y").view(np.ndarray)
    scale_fields(packed, ndrange=y.size, backend="cuda")
    assert (packed["x"] == x * 3).all() and (packed["y"] == y * 3).all()


def test_fastmath_keeps_inf_and_nan(gpu):
    @ka.kernel(fastmath=True)
    def quick(x: ka.Const, out):
        i, j = ka.indices()
        out[0, i, j], out[1, i, j], out[2, i, j] = x[i] / x[j], math.sqrt(x[i]), math.exp(x[i])

    x = np.float32([0, 1, -2.5, 30, 3e38, np.inf, -np.inf, np.nan])
    out = np.zeros((3, 8, 8), np.float32)
    quick(x, out, ndrange=(8, 8), backend="cuda")
    with np.errstate(all="ignore"):
        expected = np.broadcast_arrays(x[:, None] / x, np.sqrt(x)[:, None], np.exp(x)[:, None])
    np.testing.assert_allclose(out, expected, rtol=1e-5)
