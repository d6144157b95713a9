"""Loops from `x - r` to `x + r` take Python's rounds, though a target may count them from `-r`."""

import numpy as np
import pytest

import numba_ka as ka


def windows(a, y, x, r):
    height, width = a.shape
    guarded = clipped = falling = leading = trailing = 0
    last = -7
    for v in range(y - 1, y + 2):
        for u in range(x - r, x + r + 1):
            if 0 <= v < height and 0 <= u < width:
                guarded += a[v, u] * (u - x + 2)
            if u - x > 40 - r:
                last = u
                break
    for u in range(max(x - r, 0), min(x + r + 1, width)):
        clipped += a[y, u]
    for u in range(x + 2, x - 3, -2):
        falling = 3 * falling + u
    for k in range(min(x + 1, r)):
        trailing += a[y, x - k] * k
    for k in range(min(width - x, r)):
        leading += a[y, x + k] * k
    k = 2 * x
    while k <= 2 * (x + 1):
        leading += k * k
        k += 1
    while k < min(r, 99):
        k += 3
        if a[y, k % width] > 80:
            break
    leading += 1000 * k
    return guarded, last, clipped, falling, trailing, leading


def test_windows_around_the_position(backend):
    @ka.kernel
    def kernel(a: ka.Const, r, out):
        y, x = ka.indices()
        for k, value in enumerate(windows(a, y, x, r)):
            out[k, y, x] = value

    a = np.random.default_rng(0).integers(-99, 99, (3, 90))
    for r in 3, 0, -2, 60, 2**61:
        out = np.zeros((6, *a.shape), np.int64)
        kernel(a, r, out, ndrange=a.shape, backend=backend)
        expected = [[windows(a, y, x, r) for x in range(90)] for y in range(3)]
        np.testing.assert_array_equal(out.transpose(1, 2, 0), expected)


@pytest.mark.filterwarnings("ignore::numba_ka.PortabilityWarning")
def test_windows_around_data_are_empty_where_they_wrap(backend):
    @ka.kernel
    def kernel(short: ka.Const, long: ka.Const, out):
        i = ka.index()
        total = last = 5
        for u in range(short[i] - 1, short[i] + 2):
            for v in range(long[i] - 2, long[i] + 1):
                total += (u - short[i]) * 7 + v % 5
            last = u
        out[i, 0], out[i, 1] = total, last

    short, long = np.arange(-40, 60, dtype=np.int32), np.arange(100) * 2**40
    short[[3, 20, 21]], long[[4, 50, 51]] = (
        (-(2**31), 2**31 - 3, 2**31 - 2),
        (1 - 2**63, 2**63 - 2, 2**63 - 1),
    )
    out = np.zeros((100, 2), np.int64)
    kernel(short, long, out, ndrange=100, backend=backend)
    for i, ends in enumerate(np.c_[short - 1, short + 2, long - 2, long + 1].tolist()):
        us, vs = range(*ends[:2]), range(*ends[2:])
        total = sum((u - int(short[i])) * 7 + v % 5 for u in us for v in vs)
        assert out[i].tolist() == [5 + total, us[-1] if us else 5]


def chunks(a, y, x, size):
    height, width = a.shape
    flat = pooled = whole = 0
    last = -7
    for k in range(x * size, min(x * size + size, width)):
        flat = (3 * flat + a[y, k]) % 1009
        last = k
    for v in range(2 * y, min(height, 2 * y + 2)):
        for u in range(4 * x, min(4 * (x + 1), width)):
            pooled = 2 * pooled + a[v, u]
    for k in range(size * x, size * (x + 1)):
        whole += k % 7
        if whole > 20:
            break
    return flat, last, pooled, whole


def test_chunks_of_which_the_last_are_short_or_empty(backend):
    @ka.kernel
    def kernel(a: ka.Const, size, out):
        y, x = ka.indices()
        for k, value in enumerate(chunks(a, y, x, size)):
            out[k, y, x] = value

    a = np.random.default_rng(0).integers(-99, 99, (5, 271))
    for size in 3, 4, 1, 0, -2, 300, 2**40:
        out = np.zeros((4, 5, 90), np.int64)
        kernel(a, size, out, ndrange=(5, 90), backend=backend)
        expected = [[chunks(a, y, x, size) for x in range(90)] for y in range(5)]
        np.testing.assert_array_equal(out.transpose(1, 2, 0), expected)


def reductions(a, x):
    box = a[1:, ::-2, x : x + 3]
    return (
        box.sum(),
        box.T.prod(),
        box.min(),
        box.max(),
        box.mean(),
        np.count_nonzero(box),
        3 in box,
        a[:, :0].sum(),
    )


def test_reductions_over_a_window_with_gaps(backend):
    @ka.kernel
    def kernel(a: ka.Const, out):
        x = ka.index()
        for k, value in enumerate(reductions(a, x)):
            out[x, k] = value

    a, out = np.random.default_rng(0).integers(-4, 5, (3, 4, 40)), np.zeros((40, 8))
    kernel(a, out, ndrange=40, backend=backend)
    np.testing.assert_array_equal(out, [reductions(a, x) for x in range(40)])


def laplacian(a, y, x):
    h, w = a.shape
    return a[(y - 1) % h, x] + a[(y + 1) % h, x] + a[y, (x - 1) % w] + a[y, (x + 1) % w] - 4 * a[y, x]


def test_a_stencil_of_stencils_on_a_torus(backend):
    @ka.kernel
    def kernel(a: ka.Const, out):
        y, x = ka.indices()
        h, w = a.shape
        down = laplacian(a, (y - 1) % h, x) + 2 * laplacian(a, (y + 1) % h, x)
        out[y, x] = down + 3 * laplacian(a, y, (x - 1) % w) + 5 * laplacian(a, y, (x + 1) % w)

    for shape in (43, 70), (5, 3), (1, 2), (2, 1):
        a = np.random.default_rng(0).integers(-99, 99, shape).astype(np.float32)
        kernel(a, out := np.zeros_like(a), ndrange=shape, backend=backend)
        moves = (1, 0), (-1, 0), (1, 1), (-1, 1)
        inner = sum(np.roll(a, *move) for move in moves) - 4 * a
        expected = sum(n * np.roll(inner, *move) for n, move in zip((1, 2, 3, 5), moves, strict=True))
        np.testing.assert_array_equal(out, expected)
