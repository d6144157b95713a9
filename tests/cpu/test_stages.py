"""Stencils whose items share more than loads, and which therefore run in stages."""

import math

import numpy as np
import pytest
from numba.extending import register_jitable

import numba_ka as ka
from tests.random_kernels.arrays import guarded

STAGED = "kept in row buffers"


def numbers(*shape, low=1, high=100, dtype=np.float32, side="end", seed=0):
    values = np.random.default_rng(seed).integers(low, high, shape).astype(dtype)
    return guarded(values.ravel(), side).reshape(shape)


@register_jitable
def root(v):
    """Exact steps, none of which can fuse."""
    return np.sqrt(np.sqrt(v) / v)


@register_jitable
def flux(a, b):
    return np.sqrt(root(a) / root(b))


def test_fluxes_of_cells_on_a_torus(processor, summaries):
    @ka.kernel(cache=False)
    def step(u: ka.Const, out):
        y, x = ka.indices()
        h, w = u.shape
        across = flux(u[y, x], u[y, (x + 1) % w]) - flux(u[y, x - 1], u[y, x])
        out[y, x] += across + (flux(u[y, x], u[(y + 1) % h, x]) - flux(u[y - 1, x], u[y, x]))

    # Twice, since a thread must not resume from the buffers of an earlier launch.
    for seed, shape in enumerate([(300, 2100), (300, 2100), (140, 1027), (9, 40), (3, 13), (70, 5), (1, 1)]):
        u, out = numbers(*shape, seed=seed), np.ones(shape, np.float32)
        step(u, out, ndrange=shape, backend="cpu")
        east, north = (flux(u, np.roll(u, -1, axis)) for axis in (1, 0))
        np.testing.assert_array_equal(out, 1 + (east - np.roll(east, 1, 1) + (north - np.roll(north, 1, 0))))
    assert STAGED in summaries()


def test_a_clamped_window_in_each_plane(summaries):
    @ka.kernel(cache=False)
    def blur(a: ka.Const, out):
        z, y, x = ka.indices()
        if z > 0:
            total = 0.0
            for j in range(-3, 4):
                for i in range(-3, 4):
                    row, column = min(max(y + j, 0), a.shape[1] - 1), min(max(x + i, 0), a.shape[2] - 1)
                    total += root(a[z, row, column])
            out[z, y, x] = total

    for shape in [(4, 133, 61), (3, 13, 20), (5, 6, 30)]:
        a, out = numbers(*shape, dtype=np.float64), np.zeros(shape)
        blur(a, out, ndrange=shape, backend="cpu")
        padded = np.pad(root(a), [(0, 0), (3, 3), (3, 3)], "edge")
        expected = sum(padded[:, j : j + shape[1], i : i + shape[2]] for j, i in np.ndindex(7, 7))
        np.testing.assert_array_equal(out[1:], expected[1:])
        assert not out[0].any()
    assert STAGED in summaries()


@pytest.mark.parametrize("side", ["start", "end"])
def test_a_load_that_the_walls_never_make_is_not_made_for_them(summaries, side):
    @register_jitable
    def upwind(u, v, i):
        return root(u[i - 1] / u[i]) if v[i] > 0 else root(u[i + 2] / u[i + 1])

    @ka.kernel(cache=False)
    def advect(u: ka.Const, v: ka.Const, out):
        (i,) = ka.indices()
        out[i] = u[i] + (upwind(u, v, i) - upwind(u, v, i - 1))

    for n in (5000, 41, 4):
        u, v, out = numbers(n, side=side), numbers(n, low=-1, high=3), np.zeros(n, np.float32)
        v[0], v[n - 2] = -1, 1
        advect(u, v, out, ndrange=(range(1, n - 1),), backend="cpu")
        faces = np.where(v > 0, root(np.roll(u, 1) / u), root(np.roll(u, -2) / np.roll(u, -1)))
        np.testing.assert_array_equal(out[1:-1], (u + (faces - np.roll(faces, 1)))[1:-1])
    assert STAGED in summaries()


def test_the_corners_that_a_cross_never_reads_may_hold_anything(summaries):
    @ka.kernel(cache=False)
    def conduct(table: ka.Const, ids: ka.Const, out):
        y, x = ka.indices()
        total = root(table[ids[y + 1, x + 1]])
        for j, i in ((0, 1), (2, 1), (1, 0), (1, 2)):
            total += root(table[ids[y + j, x + i]])
        out[y, x] = total

    table, ids, out = numbers(300), numbers(52, 72, high=300, dtype=np.int64), np.zeros((50, 70), np.float32)
    k = root(table)[ids]
    ids[::51, ::71] = 2**28
    conduct(table, ids, out, ndrange=out.shape, backend="cpu")
    np.testing.assert_array_equal(
        out, k[1:-1, 1:-1] + k[:-2, 1:-1] + k[2:, 1:-1] + k[1:-1, :-2] + k[1:-1, 2:]
    )
    assert STAGED in summaries()


@pytest.mark.parametrize("bias", [0, -128, 70_000, -(2**40)])
def test_shared_integers_keep_their_sign_and_size(summaries, bias):
    @ka.kernel(cache=False)
    def brightest(image: ka.Const, out):
        y, x = ka.indices()
        best = bias
        for j, i in np.ndindex(3, 3):
            r, g, b = image[y + j, x + i]
            best = max(best, (77 * r + 150 * g + 29 * b) // 256 + bias)
        out[y, x] = best

    image, out = numbers(42, 102, 3, low=0, high=256, dtype=np.uint8), np.zeros((40, 100), np.int64)
    brightest(image, out, ndrange=out.shape, backend="cpu")
    grey = image @ np.array([77, 150, 29]) // 256 + bias
    np.testing.assert_array_equal(out, np.lib.stride_tricks.sliding_window_view(grey, (3, 3)).max((2, 3)))
    assert STAGED in summaries()


def test_the_edges_round_as_the_interior_does(summaries):
    @register_jitable
    def wave(a, b):
        return math.exp(-a * a) * b + a * math.log(b) + a * a

    @ka.kernel(cache=False)
    def step(u: ka.Const, out):
        y, x = ka.indices()
        here, right = u[y, x], u[y, (x + 1) % u.shape[1]]
        out[y, x] = wave(here, right) - wave(u[y, x - 1], here) + math.sin(u[y - 1, x]) * math.sin(here)

    u = np.random.default_rng(0).uniform(0.1, 2, (30, 90)).astype(np.float32)
    out, moved = np.zeros_like(u), np.zeros_like(u)
    step(u, out, ndrange=u.shape, backend="cpu")
    step(np.roll(u, (7, 31), (0, 1)), moved, ndrange=u.shape, backend="cpu")
    np.testing.assert_array_equal(moved, np.roll(out, (7, 31), (0, 1)))
    assert STAGED in summaries()


def test_an_array_that_the_kernel_writes_is_read_anew(summaries):
    @ka.kernel(cache=False)
    def relax(u):
        y, x = ka.indices()
        u[y, x, 1] = flux(u[y, x, 0], u[y, x + 1, 0])
        u[y, x, 2] = flux(u[y, x - 1, 0], u[y, x, 0]) + u[y, x, 1]

    u = numbers(9, 50, 3)
    relax(u, ndrange=(range(9), range(1, 49)), backend="cpu")
    faces = flux(u[:, :-1, 0], u[:, 1:, 0])
    np.testing.assert_array_equal(u[:, 1:-1, 2], faces[:, :-1] + faces[:, 1:])
    assert STAGED not in summaries()


def test_a_guarded_load_within_an_index_keeps_its_guard():
    @ka.kernel(cache=False)
    def kernel(a: ka.Const, starts: ka.Const, ids: ka.Const, out):
        z, y, x = ka.indices()
        x += starts[ids[z]] if ids[z] < starts.size else np.uint8(0)
        out[z, y, ka.indices()[2]] = root(a[z, y, x]) + root(a[z, y, x + 1]) + root(a[z, y + 1, x])

    a, out = numbers(3, 21, 110), np.zeros((3, 20, 100), np.float32)
    starts = guarded(np.arange(4, dtype=np.uint8), "end")
    kernel(a, starts, np.array([3, 4, 1]), out, ndrange=out.shape, backend="cpu")
    for z, start in enumerate([3, 0, 1]):
        roots = root(a[z, :, start : start + 101])
        np.testing.assert_array_equal(out[z], roots[:-1, :-1] + roots[:-1, 1:] + roots[1:, :-1])


@register_jitable
def count(v):
    return int(root(v) * 100 * v)


@register_jitable
def any_count(v, kind):
    if kind > 5:
        return 7
    if kind > 2:
        return count(v)
    return 3


@register_jitable
def face(v, kind):
    return np.sqrt(np.sqrt(any_count(v, kind) * 1.0) + 1)


@register_jitable
def small_count(v, kind, scale):
    n = count(v)
    if 0 <= n < 100:
        return np.sqrt((n if kind > 2 else 3) * scale)
    return 0.0


@register_jitable
def mixed_counts(a, kinds, i):
    total = face(a[i], kinds[i]) - face(a[i + 1], kinds[i + 1]) + small_count(a[i + 2], kinds[i + 2], 3.0)
    return total + small_count(a[i + 3], kinds[i + 3], 5.0) + small_count(a[i + 4], kinds[i + 4], 7.0)


def test_a_value_that_one_branch_bounds_is_kept_whole_for_another(summaries):
    @ka.kernel(cache=False, fma=False)
    def kernel(a: ka.Const, kinds: ka.Const, out):
        (i,) = ka.indices()
        out[i] = mixed_counts(a, kinds, i)

    a, kinds = numbers(1004, high=500, dtype=float) / 10, numbers(1004, high=8, dtype=int, seed=1)
    kernel(a, kinds, out := np.zeros(1000), ndrange=1000, backend="cpu")
    assert out.tolist() == [mixed_counts(a, kinds, i) for i in range(1000)]
    assert STAGED in summaries()
