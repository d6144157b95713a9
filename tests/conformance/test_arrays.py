"""Arrays as users have them give the result that a clean one gives."""

import numpy as np
import pytest

import numba_ka as ka

from .support import assert_rows, kernel_from, random_integers


@ka.kernel
def add_twice(x: ka.Const, out):
    i, j = ka.indices()
    out[i, j] += 2 * x[i, j]


def unaligned(storage):
    return storage.view(np.uint8)[1:-3].view(np.int32)[:105].reshape(5, 21)


LAYOUTS = {
    "C": lambda storage: storage[3:108].reshape(5, 21),
    "Fortran": lambda storage: storage[:105].reshape(21, 5).T,
    "window": lambda storage: storage.reshape(20, 50)[2:7, 3:24],
    "steps": lambda storage: storage.reshape(20, 50)[::3, 1::2],
    "reversed": lambda storage: storage.reshape(20, 50)[::-4, ::-1],
    "one row": lambda storage: storage[None, 5:40],
    "one column": lambda storage: storage[::30, None],
    "empty": lambda storage: storage.reshape(20, 50)[:, :0],
    "unaligned": unaligned,
    "odd strides": lambda storage: np.ndarray((5, 21), np.int32, storage, 0, (151, 7)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_read_and_write_only_their_own_elements(backend, layout):
    view = LAYOUTS[layout]
    x, storage = view(random_integers(1000, dtype=np.int32)), np.arange(1000, dtype=np.int32)
    expected = storage.copy()
    view(expected)[...] += 2 * x
    add_twice(x, view(storage), ndrange=x.shape)
    np.testing.assert_array_equal(storage, expected)


def test_broadcast_read_only_input(backend):
    row = np.arange(21, dtype=np.int32)
    for x in (np.broadcast_to(row, (21, 21)), np.broadcast_to(row[:, None], (21, 21))):
        out = np.zeros(x.shape, np.int32)
        add_twice(x, out, ndrange=x.shape)
        np.testing.assert_array_equal(out, 2 * x)


def test_memory_maps(backend, tmp_path):
    x = np.arange(105, dtype=np.int32).reshape(5, 21)
    x.tofile(tmp_path / "x")
    out = np.memmap(tmp_path / "out", np.int32, "w+", shape=x.shape)
    add_twice(np.memmap(tmp_path / "x", np.int32, "r", shape=x.shape), out, ndrange=x.shape)
    out.flush()
    np.testing.assert_array_equal(np.fromfile(tmp_path / "out", np.int32), 2 * x.ravel())


def test_ranks_zero_and_five(backend):
    @ka.kernel
    def scale(factor: ka.Const, x, last):
        x[ka.indices()] *= factor[()]
        if ka.index() == x.size - 1:
            last[()] = x[-1, -1, -1, -1, -1]

    x, last = np.arange(144.0).reshape(2, 3, 4, 1, 6).transpose(2, 0, 4, 3, 1), np.zeros(())
    expected = x * 3
    scale(np.array(3.0), x, last, ndrange=x.shape)
    np.testing.assert_array_equal(x, expected)
    assert last == 143 * 3


def test_overlapping_arguments_see_each_others_writes(backend):
    @ka.kernel
    def interleave(a, b: ka.Const, bits, out):
        i = ka.index()
        out[0, i] = b[i]
        a[i] = 1.0
        out[1, i] = b[i]
        bits[i] += 1 << 52  # doubles a float64
        out[2, i] = a[i] + b[i]

    x, out = np.arange(40.0), np.zeros((3, 40))
    interleave(x.copy(), x, np.zeros(40, np.int64), out, ndrange=40)
    assert_rows(out, {"disjoint": x, "disjoint, after a write": x, "disjoint, as bits": x + 1})
    interleave(x[5:], x[5:], x.view(np.int64)[5:], out, ndrange=35)
    assert_rows(out[:, :35], {"before": np.arange(5, 40), "after a write": 1, "after a write as bits": 4})
    assert x.tolist() == [0, 1, 2, 3, 4] + [2] * 35


def test_interleaved_outputs_keep_both_results(backend):
    @ka.kernel
    def fill(even, odd):
        even[ka.index()], odd[ka.index()] = 1, 2

    x = np.zeros(30, np.int16)
    fill(x[::3], x[-2::-3], ndrange=10)
    assert x.tolist() == [1, 2, 0] * 10


def test_every_dtype_as_array_and_scalar(backend):
    names = (
        "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64 complex64 complex128"
    )
    arrays = {name: random_integers(74, -3, 4).astype(name).reshape(2, 37) for name in names.split()}
    lines = [f"x{k}[1, i] = x{k}[0, 36 - i] if i % 4 else s{k}" for k in range(len(arrays))]
    parameters = ", ".join(f"x{k}, s{k}" for k in range(len(arrays)))
    pairs = [(x, np.array(-2).astype(x.dtype)[()]) for x in arrays.values()]
    expected = {str(x.dtype): np.where(np.arange(37) % 4, x[0, ::-1], scalar) for x, scalar in pairs}
    kernel_from(parameters, lines)(*(value for pair in pairs for value in pair), ndrange=37)
    assert_rows([x[1] for x in arrays.values()], expected)


@pytest.mark.parametrize("align", [False, True])
def test_records(backend, align):
    @ka.kernel
    def move(particles, copies):
        i = ka.index()
        particle = particles[i]
        particle["x"] += particle["v"][1] * particle["kind"]
        particles[i]["v"][0] = i
        copies[len(copies) - 1 - i] = particle

    dtype = np.dtype([("kind", "i1"), ("x", "f8"), ("v", "f4", 2), ("tag", "u2")], align=align)
    particles, copies = np.zeros((2, 21), dtype)
    i = np.arange(21)
    particles["kind"], particles["x"], particles["v"], particles["tag"] = i - 9, i, 0.5, i + 100
    expected = particles.copy()
    expected["x"] += 0.5 * (i - 9)
    expected["v"][:, 0] = i
    move(particles, copies, ndrange=21)
    np.testing.assert_array_equal(particles, expected)
    np.testing.assert_array_equal(copies, expected[::-1])


@pytest.mark.only_on("cpu", "python", "cuda")
def test_more_than_2_to_the_31_elements(backend):
    @ka.kernel
    def touch(flat, rows, places: ka.Const):
        i = ka.index()
        flat[places[i]] += i + 1
        rows[-1 - i, i] += 10

    flat = np.zeros(2**31 + 2**20, np.uint8)  # pages that nothing touches cost no memory
    rows, places = flat.reshape(-1, 1024), np.array([3, 2**31 - 1, 2**31 + 5, -1])
    touch(flat, rows, places, ndrange=4)
    assert flat[places].tolist() == [1, 2, 3, 4]
    assert rows[[-1, -2, -3, -4], range(4)].tolist() == [10] * 4


def test_a_load_that_chooses_between_a_constant_array_and_written_ones(backend):
    @ka.kernel
    def alternate(first, second, constant: ka.Const, rounds):
        i = ka.index()
        source, target = first, second
        for k in range(rounds):
            target[i] = source[i] + (constant if k % 3 else source)[i]
            source, target = target, source

    first, second = np.ones(6), np.zeros(6)
    alternate(first, second, np.full(6, 10.0), 7, ndrange=6)  # 2, 12, 22, 44, 54, 64, 128
    assert (first.tolist(), second.tolist()) == ([64] * 6, [128] * 6)
