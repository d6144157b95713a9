"""Indexing, views, records and whole-view operations. Each kernel also runs as plain NumPy code."""

import copy
import itertools

import numpy as np
import pytest

import numba_ka as ka
from tests.lowering.harness import compile_kernel, run


def assert_runs_like_numpy(kernel, *args, **settings):
    expected = copy.deepcopy(args)
    kernel(*expected)
    run(kernel, *args, **settings)
    for actual, wanted in zip(args, expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)


def _layouts():
    numbers = np.arange(480.0)
    unaligned = np.zeros(481, np.uint8)[1:].view(np.float64).reshape(3, 4, 5)
    unaligned[...] = numbers[:60].reshape(3, 4, 5)
    strided = numbers.copy().reshape(6, 8, 10)[::-2, ::2, 1::2]
    return [numbers[:60].reshape(3, 4, 5), numbers[60:120].reshape(5, 4, 3).T, strided, unaligned]


@pytest.mark.parametrize("layout", range(4))
def test_views(layout):
    def kernel(x, out, k):
        out[0] = x[-1, k, -k] + x[1][2][3] + x[(0, 1) + (2,)]  # noqa: RUF005
        out[1] = x[1:, ::-1, k].sum() + x[..., 0].max() + x[None, 1, ..., None].shape[3]
        out[2] = x.T[4, 1, 2] + x.transpose(1, 0, 2)[3, 2, 1] + x.flat[37]
        out[3] = x[1].argmin() + x[:, 1].mean() + np.dot(x[0, 0], x[1, 1]) + len(x[::2])
        for number, row in enumerate(x[2]):
            out[4] += number * row[-1] + max(row)
        a, b, c = x[:, 0, 0]
        out[5] = a - b * c
        x[0, :, 1:3] = -1
        x[1, 0] = x[2, 1]
        x[2, :2] += x[0, 0]
        x[2, 3, :2] = a, k
        x[1, 3].fill(k)

    assert_runs_like_numpy(kernel, _layouts()[layout], np.zeros(6), 2, boundscheck=True)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_means_of_large_integers_do_not_wrap(dtype):
    def kernel(x, out):
        out[0], out[1], out[2] = x.mean(), np.var(x), x.std()
        out[3:5] = np.array(((x[0, 0], x[0, 1]), (x[1, 0], x[1, 1]))).mean(axis=1)

    x = np.iinfo(dtype).max // 2 + 1 + (np.arange(8, dtype=dtype).reshape(2, 4) << 40)  # all sums are exact
    assert_runs_like_numpy(kernel, x, np.zeros(5))


def test_slices_clamp_as_in_python():
    def kernel(x, bounds, out):
        for row, (start, stop, step) in enumerate(bounds):
            views = x[start:stop:step], x[start::step], x[:stop:step], x[start:stop], x[start:stop:-2], x[::3]
            for view in views:
                for value in view:
                    out[row] = (out[row] * 7 + value) % 1000003

    ends = [-9, -5, -2, 0, 1, 4, 5, 9]
    bounds = np.array(list(itertools.product(ends, ends, [-3, -1, 1, 2])))
    assert_runs_like_numpy(kernel, np.arange(1, 6), bounds, np.zeros(len(bounds), np.int64))


def test_assignment_between_overlapping_views():
    def kernel(x, m):
        x[1:] = x[:-1]
        x[:-2] += x[2:]
        x[::-1][1:] = x[::-1][:-1]
        x[1::2] = x[:4]
        m[1:, 1:] = m[:-1, :-1]
        m[:, 0] = m[:, 1]

    assert_runs_like_numpy(kernel, np.arange(8), np.arange(9).reshape(3, 3))


def test_assignment_that_needs_a_copy_or_another_shape_raises():
    def reverse(x):
        x[:] = x[::-1]

    def mismatch(x):
        x[:3] = x[4:6]

    with pytest.raises(ValueError, match="overlap"):
        run(reverse, np.arange(8))
    with pytest.raises(ValueError, match="broadcast"):
        run(mismatch, np.arange(8))


def test_reshape_zero_d_bool_and_complex():
    def kernel(x, single, flags, z):
        x.reshape(2, -1)[1, 2] = single[()]
        x[::2].reshape((3, 2))[2, 1] = x.reshape(3, 4).ravel()[1]
        single[...] = flags.sum() + flags.any()
        flags[0] = x[5]
        x[0] = single
        z[0] = z[1] * 1j
        z.imag[1] = 7

    assert_runs_like_numpy(kernel, np.arange(12), np.array(50), np.array([False, True]), np.complex64([0, 2]))


@pytest.mark.parametrize("align", [False, True])
def test_records(align):
    inner = np.dtype([("flag", "?"), ("z", "c16")], align=align)
    dtype = np.dtype([("tag", "u1"), ("mass", "f8"), ("v", "f4", (2, 3)), ("inner", inner)], align=align)

    def kernel(p):
        first = p[0]
        first["mass"] = 2.5
        first["v"][1, 2] = p[1]["tag"]
        p["inner"]["z"][0] = 1j
        p["v"][1] = 4
        p[2] = p[0]
        p[2]["inner"]["flag"] = True

    def by_attribute(p):
        p[3].mass = p.mass[0] + p[0].v[1, 2]

    particles = np.zeros(4, dtype)
    particles["tag"] = 3
    assert_runs_like_numpy(kernel, particles)
    run(by_attribute, particles)
    assert particles[3]["mass"] == 5.5
    assert ("align 8" in compile_kernel(by_attribute, particles).llvm) == align


def test_float16_is_rounded_once_from_its_source():
    def kernel(h, wide):
        h[0] = wide[0]
        h[1] = h[0] + 1

    text = compile_kernel(kernel, np.zeros(2, "f2"), np.zeros(1)).llvm
    assert "ka.to_half.double" in text and "ka.to_half.float" in text and "fptrunc" not in text


@pytest.mark.parametrize("index", [5, -6])
def test_bounds_error_names_the_array(index):
    def kernel(grid, k):
        rows = grid[1:]
        rows[0, k] = 1

    with pytest.raises(ka.BoundsError, match=f"index {index} .* axis 1 of `rows`") as caught:
        run(kernel, np.zeros((3, 5)), index, boundscheck=True)
    error = caught.value
    assert (error.array, error.index, error.axis, error.shape) == ("rows", index, 1, (2, 5))


def test_frozen_global_is_a_constant_table():
    table = np.arange(6.0).reshape(2, 3).T

    def kernel(out, k):
        out[0] = table[k, 1] + table.shape[0]

    assert_runs_like_numpy(kernel, np.zeros(1), 2, freeze_globals=True)
