"""Accesses that share short vector moves: neighbouring fields, and the columns of shared tiles.

$KA_RANDOM_SEEDS (`start:stop`) chooses the seeds.
"""

import ctypes
import mmap
import os
import random

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.targets.cpu.codegen import Machine
from tests.random_kernels.arrays import guarded

SEEDS = range(*map(int, os.environ.get("KA_RANDOM_SEEDS", "0:4").split(":")))
ITEMS, FIELDS = 333, 9
DTYPES = [np.int16, np.int32, np.int64, np.float32, np.float64]


def random_statements(rng):
    """Each item keeps to one row of `a` and `b`, so any order of items gives the same result."""
    lines = ["v = 1"]
    for _ in range(rng.randint(2, 4)):
        guard = rng.choice(["", "", "if i % 3:", "if i < 300:", "for k in range(i % 2 + 1):"])
        streams = []
        for _ in range(rng.randint(1, 3)):
            first = rng.randrange(FIELDS - 1)
            fields = list(range(first, rng.randint(first + 2, FIELDS)))
            if rng.random() < 0.3:
                rng.shuffle(fields)
            place = rng.choice("ab") + "[row, {0}]"
            form = rng.choice([f"v = (3 * v + {place}) % 101", f"{place} = v + {{0}}", f"{place} += v"])
            streams.append([form.format(field) for field in fields])
        lines += [guard] * bool(guard)
        while streams := [stream for stream in streams if stream]:
            lines.append("    " * bool(guard) + rng.choice(streams[: rng.randint(1, 2)]).pop(0))
    return [*lines, "out[i] = v"]


@pytest.mark.parametrize("seed", SEEDS)
def test_fields_are_read_and_written_in_program_order(processor, seed):
    rng = random.Random(f"{processor} {seed}")
    statements = [f"row = {rng.choice(['i', 'order[i]', 'a.shape[0] - 1 - i'])}", *random_statements(rng)]
    source = "def kernel(a, b, order, out, i):\n    " + "\n    ".join(statements)
    plain, compiled = {}, {"ka": ka}
    exec(source, plain)
    index = rng.choice(["ka.index()", "ka.index(ka.Group) * 256 + ka.index(ka.Local)"])
    exec(source.replace(", i):", f"):\n    i = {index}"), compiled)
    kernel, dtype = ka.kernel(compiled["kernel"]), rng.choice(DTYPES)
    order = np.random.default_rng(seed).permutation(ITEMS)
    for shift in (FIELDS, rng.choice([0, 1])):  # apart, and then overlapping
        results = []
        for on_cpu in (False, True):
            memory, out = (
                (np.arange(ITEMS * 18) % 97).astype(dtype).reshape(ITEMS, 18),
                np.zeros(ITEMS, dtype),
            )
            a, b = memory[:, :FIELDS], memory[:, shift : shift + FIELDS]
            if shift == FIELDS:
                a, b = a.copy(), b.copy()
            if on_cpu:
                kernel(a, b, order, out, ndrange=ITEMS, backend="cpu")
            for i in () if on_cpu else range(ITEMS):
                plain["kernel"](a, b, order, out, i)
            results.append(np.c_[a, b, out])
        np.testing.assert_array_equal(*results, err_msg=source)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.int64])
def test_a_load_does_not_pass_a_store_that_waits_for_its_neighbours(processor, dtype):
    @ka.kernel
    def shift(p, out):
        i = ka.index()
        p[i, 0] = 100
        first = p[i, 2]
        p[i, 1] = first
        out[i] = p[i, 0] + p[i, 3]

    for items in (ITEMS, 2000):
        before = (np.arange(4 * items) % 97).astype(dtype).reshape(items, 4)
        p, out = before.copy(), np.zeros(items, dtype)
        shift(p, out, ndrange=items, backend="cpu")
        assert (out == 100 + before[:, 3]).all() and (p[:, 1] == before[:, 2]).all()


@pytest.mark.skipif(not hasattr(mmap, "PROT_READ"), reason="needs mprotect")
def test_three_fields_touch_no_fourth(processor):
    @ka.kernel
    def rotate(p):
        i = ka.index()
        p[i, 0], p[i, 1], p[i, 2] = p[i, 1], p[i, 2], p[i, 0]

    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, 4 * page), np.float32)
    protect = ctypes.CDLL(None).mprotect
    protect.argtypes = [ctypes.c_size_t] * 3
    assert protect(memory.ctypes.data + 3 * page, page, 0) == 0
    points = memory[: 3 * page // 4].reshape(-1, 3)
    points[:] = before = np.arange(points.size).reshape(-1, 3)
    rotate(points, ndrange=len(points), backend="cpu")
    np.testing.assert_array_equal(points, np.roll(before, -1, axis=1))


def make_transpose(tile_size, rows, on_store):
    @ka.kernel(groupsize=(rows, tile_size), full_groups=True)
    def transpose(a: ka.Const, out):
        (gi, gj), (li, lj) = ka.indices(ka.Group), ka.indices(ka.Local)
        tile = ka.shared((tile_size, tile_size + 1), a.dtype)
        for k in range(0, tile_size, rows):
            i, j = gi * tile_size + li + k, gj * tile_size + lj
            if i < a.shape[0] and j < a.shape[1]:
                if on_store:
                    tile[lj, li + k] = a[i, j]
                else:
                    tile[li + k, lj] = a[i, j]
        ka.synchronize()
        for k in range(0, tile_size, rows):
            i, j = gj * tile_size + li + k, gi * tile_size + lj
            if i < out.shape[0] and j < out.shape[1]:
                out[i, j] = tile[li + k, lj] if on_store else tile[lj, li + k]

    def launch(a, out, method=transpose):
        return method(a, out, ndrange=(-(-a.shape[0] // tile_size) * rows, a.shape[1]), backend="cpu")

    return transpose, launch


@pytest.mark.parametrize("on_store", [False, True])
@pytest.mark.parametrize(("dtype", "tile_size", "rows"), [(np.float32, 8, 8), (np.int64, 16, 4)])
def test_columns_of_a_shared_tile(processor, dtype, tile_size, rows, on_store):
    kernel, launch = make_transpose(tile_size, rows, on_store)
    a, out = np.arange(70 * 45, dtype=dtype).reshape(70, 45), np.zeros((45, 70), dtype)
    launch(a, out)
    np.testing.assert_array_equal(out, a.T)
    assert f"transposed {'store' if on_store else 'load'}" in launch(a, out, kernel.inspect).report


@pytest.mark.parametrize(("misalignment", "rows"), [(0, 1536), (0, 1540), (16, 1536)])
def test_a_large_scattered_output_is_whole_whatever_its_alignment(processor, misalignment, rows):
    a = np.arange(rows * 2050, dtype=np.int32).reshape(rows, 2050)
    memory = np.zeros(a.nbytes + 128, np.uint8)
    start = -memory.ctypes.data % 64 + misalignment
    out = memory[start : start + a.nbytes].view(a.dtype).reshape(a.shape[::-1])
    make_transpose(32, 8, on_store=False)[1](a, out)
    np.testing.assert_array_equal(out, a.T)
    assert not memory[:start].any() and not memory[start + a.nbytes :].any()


def test_run_time_strides_of_either_sign(processor):
    @ka.kernel
    def pick(x, step, start, out):
        i = ka.index()
        out[i] = x[3 * i + 1, 1] - x[np.uint64(start + step * i), 0]

    x, items = np.arange(3000, dtype=np.int16).reshape(1000, 3) ** 2, np.arange(200)
    for view, step, start in [(x, 4, 7), (x[::-1], -2, 900), (x.T.copy().T, 0, 5)]:
        out = np.zeros(200, np.int64)
        pick(view, step, start, out, ndrange=200, backend="cpu")
        np.testing.assert_array_equal(out, view[3 * items + 1, 1].astype(int) - view[start + step * items, 0])


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int64])
def test_rows_that_loaded_indices_name(dtype):
    @ka.kernel
    def edges(points: ka.Const, ends: ka.Const, shift, out):
        i = ka.index()
        for axis in range(3):
            out[i, axis] = points[ends[i, 0], axis] - points[ends[i, 1] + shift * ends[i, 0], axis]

    rng = np.random.default_rng(0)
    points, ends = rng.integers(99, size=(250, 3), dtype=np.int32), rng.integers(125, size=(ITEMS, 2))
    ends[::50, 0] *= 1 if dtype == np.uint8 else -1
    for shift in (1, -1):
        out = np.zeros((ITEMS, 3), np.int32)
        edges(points, ends.astype(dtype), shift, out, ndrange=ITEMS, backend="cpu")
        np.testing.assert_array_equal(out, points[ends[:, 0]] - points[ends[:, 1] + shift * ends[:, 0]])


def prefetches(kernel, *arguments, ndrange):
    """For each block of the optimised code that has some, whether it also multiplies."""
    blocks = kernel.inspect(*arguments, ndrange=ndrange, backend="cpu").llvm.split("\n\n")
    return ["fmul" in block for block in blocks if "call void @llvm.prefetch" in block]


def test_states_that_only_compute_prefetch_for_the_others():
    @ka.kernel(groupsize=256)
    def smooth(x: ka.Const, out):
        i, local, tile = ka.index(), ka.index(ka.Local), ka.shared((2, 256), np.float32)
        tile[0, local] = x[i]
        ka.synchronize()
        tile[1, local] = tile[0, 255 - local] * tile[0, local]
        ka.synchronize()
        out[i] = tile[1, 255 - local]

    x = np.arange(1024, dtype=np.float32)
    out = np.zeros_like(x)
    smooth(x, out, ndrange=x.size, backend="cpu")
    np.testing.assert_array_equal(out, x * x.reshape(4, 256)[:, ::-1].ravel())
    assert set(prefetches(smooth, x, out, ndrange=x.size)) == {True}


def test_long_rows_whose_prefetches_are_spread_over_the_arithmetic():
    @ka.kernel
    def squares(x: ka.Const, out):
        i = ka.index()
        for k in range(24):
            out[i, k] = (x[i, k] * x[i, 23 - k] + k) * (x[i, k] - k) + 1

    x = np.arange(1001 * 24.0).reshape(-1, 24)  # so many rows that their length becomes a constant
    out, k = np.zeros_like(x), np.arange(24)
    squares(x, out, ndrange=len(x), backend="cpu")
    np.testing.assert_array_equal(out, (x * x[:, ::-1] + k) * (x - k) + 1)
    llvm = squares.inspect(x, out, ndrange=len(x), backend="cpu").llvm
    assert ('"=r,0,x"' in llvm) == Machine.host().has("avx2")


def test_rows_that_are_updated_in_place_between_branches():
    @ka.kernel
    def bounce(p, v):
        i = ka.index()
        for d in range(3):
            p[i, d] += v[i, d]
            while p[i, d] > 9:
                p[i, d] -= 7
                v[i, d] = -v[i, d]

    p, v = np.random.default_rng(0).integers(12, size=(2, ITEMS, 3), dtype=np.int32)
    turns = np.maximum(p + v - 3, 0) // 7
    expected = p + v - 7 * turns, v * (-1) ** turns
    bounce(p, v, ndrange=ITEMS, backend="cpu")
    np.testing.assert_array_equal((p, v), expected)


@pytest.mark.parametrize("side", ["start", "end"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_rows_above_and_below_a_lookup_under_a_mask(processor, dtype, side):
    @ka.kernel(cache=False)
    def sample(image: ka.Const, points: ka.Const, out):
        n = ka.index()
        y, x = points[n, 0], points[n, 1]
        if 1 <= y < image.shape[0] - 1 and 0 <= x < image.shape[1] - 1:
            i, j = int(y), int(x)
            for c in range(3):
                out[n, c] = (
                    image[i, j, c] + 2 * image[i + 1, j + 1, c] + 4 * image[i - 1, j, c] - image[i + 1, j, c]
                )

    rng = np.random.default_rng(0)
    image = guarded(rng.integers(0, 256, 3 * 700 * 3).astype(dtype), side).reshape(3, 700, 3)
    points, out = rng.uniform([0, -9], [3, 710], (30_001, 2)).astype(np.float32), np.zeros((30_001, 3))
    sample(image, points, out, ndrange=len(out), backend="cpu")
    inside = (points[:, 0] // 1 == 1) & (points[:, 1] >= 0) & (points[:, 1] < 699)
    j, wide = points[inside, 1].astype(int), image.astype(int)
    np.testing.assert_array_equal(out[inside], wide[1, j] + 2 * wide[2, j + 1] + 4 * wide[0, j] - wide[2, j])
    assert not out[~inside].any()
