"""Kernels as users of numba.cuda write them, each with its launch and a check against NumPy."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import cuda, float32, int32
from numba.cuda.random import xoroshiro128p_dtype, xoroshiro128p_uniform_float32
from numpy.testing import assert_allclose, assert_array_equal

FULL = 0xFFFFFFFF
TILE = 8
WEIGHTS = np.array([1, 4, 6, 4, 1], np.int32)


class Sample(NamedTuple):
    kernel: Any
    configuration: tuple
    arguments: Callable[[], tuple]
    check: Callable[..., None]
    tolerance: float = 0  # how far its floats may differ between devices


def integers(shape, high, dtype=np.int32, low=0):
    return np.random.default_rng(high).integers(low, high, shape).astype(dtype)


@cuda.jit
def positions(out):
    x, y, z = cuda.grid(3)
    thread, block, size, count = cuda.threadIdx, cuda.blockIdx, cuda.blockDim, cuda.gridDim
    row = out[z, y, x]
    row[0], row[1], row[2] = thread.x, thread.y, thread.z
    row[3], row[4], row[5] = block.x, block.y, block.z
    row[6], row[7], row[8] = size.x, size.y, size.z
    row[9], row[10], row[11] = count.x, count.y, count.z
    row[12], row[13], row[14] = cuda.gridsize(3)
    row[15], row[16], row[17] = cuda.laneid, cuda.warpsize, cuda.grid(1)


def check_positions(out):
    z, y, x = np.indices(out.shape[:3])
    lane = (x % 5 + 5 * (y % 3) + 15 * (z % 4)) % 32
    expected = [x % 5, y % 3, z % 4, x // 5, y // 3, z // 4, 5, 3, 4, 4, 2, 3, 20, 6, 12, lane, 32, x]
    assert_array_equal(out, np.stack(np.broadcast_arrays(*expected), axis=-1))


@cuda.jit(device=True)
def padded(matrix, row, column):
    if row < matrix.shape[0] and column < matrix.shape[1]:
        return matrix[row, column]
    return float32(0)


@cuda.jit
def matmul(a, b, c):
    left, right = (
        cuda.shared.array((TILE, TILE), float32),
        cuda.shared.array(shape=(TILE, TILE), dtype="float32"),
    )
    column, row = cuda.grid(2)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    total = 0.0
    for start in range(0, a.shape[1], TILE):
        left[ty, tx], right[ty, tx] = padded(a, row, start + tx), padded(b, start + ty, column)
        cuda.syncthreads()
        for k in range(TILE):
            total += left[ty, k] * right[k, tx]
        cuda.syncthreads()
    if row < c.shape[0] and column < c.shape[1]:
        c[row, column] = total


@cuda.jit(device=True)
def mailbox(index, value):
    """All its callers share one array."""
    letters = cuda.shared.array(64, int32)
    if value >= 0:
        letters[index] = value
    return letters[index]


@cuda.jit(device=True)
def dynamic_bits(index):
    return cuda.shared.array(0, np.int32)[index]


@cuda.jit
def memories(x, out):
    t = cuda.threadIdx.x
    floats = cuda.shared.array(0, np.float32)
    floats[t] = x[t]
    mailbox(np.int64(t), 3 * t)
    window = cuda.local.array(5, int32)
    weights = cuda.const.array_like(WEIGHTS)
    for k in range(5):
        window[k] = weights[k] * (t + k)
    out[0, t] = cuda.syncthreads_count(t % 3)
    out[1, t] = dynamic_bits(63 - t)
    out[2, t] = mailbox(63 - t, t - 64)
    out[3, t] = window[t % 5]
    out[4, t] = floats.size
    out[5, t] = 2 * cuda.syncthreads_and(t) + cuda.syncthreads_or(t)


def check_memories(x, out):
    t = np.arange(64)
    expected = [42, x.view(np.int32)[::-1], 3 * t[::-1], WEIGHTS[t % 5] * (t + t % 5), 70, 1]
    assert_array_equal(out, np.broadcast_arrays(*expected))


@cuda.jit
def warps(x, out):
    i = cuda.grid(1)
    v = x[i]
    out[0, i] = cuda.shfl_sync(FULL, v, 35)
    out[1, i] = cuda.shfl_up_sync(FULL, v, 3)
    out[2, i] = cuda.shfl_down_sync(FULL, np.float64(v), 5)
    out[3, i] = cuda.shfl_xor_sync(FULL, np.int64(v), 6)
    out[4, i] = cuda.ballot_sync(FULL, v > 2)
    out[5, i] = cuda.all_sync(FULL, i < 40) + 2 * cuda.any_sync(FULL, i > 40) + 4 * cuda.eq_sync(FULL, i > 40)
    out[6, i] = cuda.match_any_sync(FULL, v)
    out[7, i] = cuda.match_all_sync(FULL, np.int32(i // 48))[0]
    out[8, i] = cuda.lanemask_lt()
    cuda.syncwarp()
    if cuda.laneid < 16:
        out[9, i] = cuda.shfl_xor_sync(0xFFFF, v, 1) + cuda.ballot_sync(0xFFFF, True)
    cuda.syncthreads()


def check_warps(x, out):
    i = np.arange(64)
    lane, first = i % 32, i - i % 32

    def ballot(votes):
        return (votes << np.arange(32)).sum(axis=1).astype(np.int32)

    warp = x.reshape(2, 32)[i // 32]
    expected = [
        x[first + 3],
        x[np.where(lane >= 3, i - 3, i)],
        x[np.where(lane < 27, i + 5, i)],
        x[i ^ 6],
        ballot(warp > 2),
        np.where(i < 32, 5, 2),
        ballot(warp == x[:, None]),
        np.where(i < 32, -1, 0),
        (1 << lane) - 1,
        np.where(lane < 16, x[i ^ 1] + 0xFFFF, 0),
    ]
    assert_array_equal(out, expected)


@cuda.jit
def atomics(x, counts, unsigned, reals, slots):
    i = cuda.grid(1)
    v = x[i]
    cuda.atomic.add(counts, (0, v % 4), 1)
    cuda.atomic.sub(counts, (1, v % 4), v)
    cuda.atomic.max(counts, (2, 0), v)
    cuda.atomic.min(counts, (2, 1), -v)
    cuda.atomic.or_(counts, (2, 2), v)
    cuda.atomic.xor(counts, (2, 3), v)
    cuda.atomic.inc(unsigned, 0, 6)
    cuda.atomic.dec(unsigned, 1, 6)
    cuda.atomic.and_(unsigned, 2, v | 64)
    cuda.threadfence()
    cuda.atomic.add(reals, 0, v)
    cuda.atomic.nanmax(reals, 1, v if i % 2 else math.nan)
    cuda.atomic.nanmin(reals, 2, v if i % 2 else math.nan)
    cuda.atomic.max(reals, 3, v)
    if cuda.atomic.compare_and_swap(slots, 0, 7) == 0:
        cuda.atomic.exch(slots, 1, cuda.atomic.cas(slots, 2, 0, 9) + 5)


def check_atomics(x, counts, unsigned, reals, slots):
    extremes = [x.max(), -x.max(), np.bitwise_or.reduce(x), np.bitwise_xor.reduce(x)]
    assert_array_equal(counts, [np.bincount(x % 4), -np.bincount(x % 4, x), extremes])
    assert_array_equal(unsigned, [100 % 7, -100 % 7, np.bitwise_and.reduce(x | 64)])
    assert_array_equal(reals, [x.sum(), x[1::2].max(), x[1::2].min(), np.nan])
    assert_array_equal(slots, [7, 5, 9])


@cuda.jit
def numbers(x, n, reals, whole):
    i = cuda.grid(1)
    if i >= x.size:
        return
    v, k = x[i], n[i]
    reals[0, i] = v * 0.1  # float64, unlike in a ka kernel
    reals[1, i] = v * float32(0.1)
    reals[2, i] = v / 3
    reals[3, i] = v**2
    reals[4, i] = math.floor(v * float32(1e20))  # a float, unlike in Python
    reals[5, i] = max(float32(math.nan) * v, v)
    reals[6, i] = cuda.fma(v, v, float32(-1))
    reals[7, i] = float(v) * v
    whole[0, i] = k * k  # 64-bit, unlike in a ka kernel
    whole[1, i] = k // 7 + k % -5
    whole[2, i] = cuda.popc(k) + 100 * cuda.clz(k) + 10000 * cuda.ffs(k)
    whole[3, i] = cuda.brev(np.uint32(k))
    whole[4, i] = cuda.selp(v > 0, k, np.int32(7))
    whole[5, i] = round(v * 8)


def check_numbers(x, n, reals, whole):
    wide, long = x.astype(np.float64), n.astype(np.int64)
    fused = (wide * wide - 1).astype(np.float32)
    floors = np.floor(x * np.float32(1e20))
    assert_array_equal(reals, [wide * 0.1, x * np.float32(0.1), wide / 3, x * x, floors, x, fused, x * x])
    texts = [f"{k:032b}" for k in n.view(np.uint32)]
    bits = [t.count("1") + 100 * t.index("1") + 10000 * (32 - t.rindex("1")) for t in texts]
    mirrored = [int(text[::-1], 2) for text in texts]
    expected = [long * long, long // 7 + long % -5, bits, mirrored, np.where(x > 0, n, 7), np.rint(wide * 8)]
    assert_array_equal(whole, expected)


@cuda.jit
def draws(states, out):
    i = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
    for k in range(3):
        u = xoroshiro128p_uniform_float32(states, i)
        out[i, k] = math.exp(u) if k == 2 else u


def fresh_states():
    return integers(96, 2**63, np.uint64).view(xoroshiro128p_dtype)


def check_draws(states, out):
    """xoroshiro128+ with the rotations 55, 14 and 36."""
    s0, s1 = fresh_states()["s0"], fresh_states()["s1"]
    words = []
    for _ in range(3):
        words.append(s0 + s1)
        s1 = s1 ^ s0
        s0, s1 = (s0 << 55 | s0 >> 9) ^ s1 ^ s1 << 14, s1 << 36 | s1 >> 28
    uniform = ((np.transpose(words) >> 11) / 2**53).astype(np.float32)
    assert_array_equal([states["s0"], states["s1"]], [s0, s1])
    assert_array_equal(out[:, :2], uniform[:, :2])
    assert_allclose(out[:, 2], np.exp(uniform[:, 2]), rtol=1e-6)


SAMPLES = {
    "positions": Sample(
        positions, ((4, 2, 3), (5, 3, 4)), lambda: (np.zeros((12, 6, 20, 18), np.int64),), check_positions
    ),
    "matmul": Sample(
        matmul,
        ((2, 3), (TILE, TILE)),
        lambda: (integers((20, 19), 9, np.float32), integers((19, 13), 7, np.float32), np.zeros((20, 13))),
        lambda a, b, c: assert_array_equal(c, a @ b),
    ),
    "memories": Sample(
        memories,
        (1, 64, 0, 282),
        lambda: (integers(64, 99, np.float32), np.zeros((6, 64), np.int64)),
        check_memories,
    ),
    "warps": Sample(warps, (1, 64), lambda: (integers(64, 6), np.zeros((10, 64), np.int64)), check_warps),
    "atomics": Sample(
        atomics,
        (2, 50),
        lambda: (
            integers(100, 50),
            np.zeros((3, 4), np.int32),
            np.array([0, 0, FULL], np.uint32),
            np.array([0, np.nan, np.nan, np.nan], np.float32),
            np.zeros(3, np.int64),
        ),
        check_atomics,
    ),
    "numbers": Sample(
        numbers,
        (3, 32),
        lambda: (
            np.random.default_rng(0).normal(size=70).astype(np.float32),
            integers(70, 2**31, low=-(2**31)),
            np.zeros((8, 70)),
            np.zeros((6, 70), np.int64),
        ),
        check_numbers,
    ),
    "draws": Sample(
        draws, (3, 16), lambda: (fresh_states(), np.zeros((48, 3), np.float32)), check_draws, 1e-6
    ),
}
