"""Addresses: every pattern that a vectoriser might take for a simpler one."""

import numpy as np
import pytest

import numba_ka as ka

from .support import assert_rows, check_like_python, kernel_from, random_integers

ITEMS = 75
INDICES = [
    *("i", "i + 3", "i - 3", "i - 70", "3 - i", "-i", "-1 - i", "~i", "x.size - 1 - i", "i - x.size", "-1"),
    *(
        "2 * i",
        "3 * i + 1",
        "2 * i - 9",
        "i // 2",
        "(i - 9) // 4",
        "i >> 3",
        "i ^ 1",
        "i ^ 21",
        "i | 4",
        "i & 11",
    ),
    *("(i + 5) % 7", "(i - 5) % n", "(i + n - 2) % n", "i % -6", "(i + 60) & 63", "abs(i - 10)"),
    *("min(i + 2, n)", "max(i - 2, 0)", "min(max(i - 3, 0), n)", "i if i < 13 else i + 1", "i + (i > 20)"),
    *("np.int32(i) - np.int32(4)", "np.uint32(i)", "np.uint64(i)", "np.int8(i) - 9", "i + shift", "pick[i]"),
]


@pytest.mark.parametrize("step", [1, -2])
def test_loads(backend, step):
    x = random_integers(512, dtype=np.int32)[::step][:256]
    arguments = {"x": x, "n": 37, "shift": -11, "pick": random_integers(ITEMS, -256, 256, np.int32)}
    check_like_python([f"x[{index}]" for index in INDICES], arguments, ITEMS, groupsize=50)


def test_indices_that_wrap_inside_a_vector(backend):
    @ka.kernel
    def wrap(x: ka.Const, top, out):
        i = ka.index()
        out[0, i] = x[np.uint8(i + 250)]
        out[1, i] = x[np.int8(i + 120)]
        out[2, i] = x[(np.uint32(i) + top) % 300]
        out[3, i] = x[(np.int32(i) + np.int32(2**31 - 3)) >> 24]

    x, i, out = random_integers(300), np.arange(40), np.zeros((4, 40), np.int64)
    wrap(x, np.uint32(2**32 - 6), out, ndrange=40)
    signed = (i + 2**31 - 3).astype(np.int32) >> 24
    indices = {"uint8": (i + 250) % 256, "int8": (i + 120).astype(np.int8)}
    indices |= {"uint32": (i - 6) % 2**32 % 300, "int32": signed}
    assert_rows(out, {name: x[index] for name, index in indices.items()})


def test_guarded_loads_touch_nothing_where_the_guard_is_false(backend):
    far = np.where(np.arange(ITEMS) % 3, 2**40, np.arange(ITEMS))
    guarded = [
        "x[i] if i < x.size else -1",
        "x[i - 1] if 0 < i <= x.size else -1",
        "x[far[i]] if far[i] < x.size else -1",
        "x[far[1]] if i > 1000 else -1",
        "x[far[1]] if far[0] else -1",
        "none[0] if none.size else -1",
        "none[i] if i < none.size else -1",
        "i < x.size and x[i] > 0",
        "far[i] >= x.size or x[far[i]] > 0",
        "1000 // (i % 4) if i % 4 else -1",
    ]
    check_like_python(guarded, {"x": random_integers(41), "far": far, "none": np.zeros(0, np.int64)}, ITEMS)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_stores_leave_other_elements_alone(backend, dtype):
    indices = ["i", "i - 5", "-1 - i", "2 * i", "3 * i - 20", "i ^ 5", "(i + 9) % n", "n - i", "order[i]"]
    guards = [
        "i % 3 != 1",
        "i < 21",
        "i >= 21",
        "i == 33",
        "7 < i < 11",
        "n < 0",
        "order[i] > 30",
        "i < n - 80",
    ]
    stores = [f"out[ROW, {index}] = i + 1" for index in indices]
    stores += [f"if {guard}: out[ROW, i] = i + 1" for guard in guards]
    stores += ["if i == 40: out[ROW, 3] = i", "if i % 2: out[ROW, i // 2] += i"]
    stores = [store.replace("ROW", str(row)) for row, store in enumerate(stores)]
    order = np.random.default_rng(0).permutation(ITEMS).astype(np.int32)
    out, expected = np.full((2, len(stores), 256), 99, dtype)
    code = compile("\n".join(stores), "<expected>", "exec")
    for i in range(ITEMS):
        exec(code, {"out": expected, "order": order, "n": ITEMS, "i": i})
    kernel_from("out, order, n", stores, groupsize=32)(out, order, ITEMS, ndrange=ITEMS)
    assert_rows(out, dict(zip(stores, expected, strict=True)))


def test_slices_and_views(backend):
    views = [
        *("m[i % 6][i % 9]", "m[-1 - i % 6, i % 9 - 4]", "m[(i % 6, 2)]", "m[:, i % 9][3]", "m.T[i % 9, 1]"),
        *(
            "m[1:, ::-2][i % 5, -1]",
            "m[..., 2][i % 6]",
            "m[i % 3 :].shape[0]",
            "m[::2].size",
            "m.ndim",
            "len(m)",
        ),
        *(
            "x[i:][2]",
            "x[::-1][i]",
            "x[i::3][-1]",
            "x[: i + 1][-1]",
            "len(x[i - 20 : 30])",
            "len(x[i : 2 * i : 4])",
        ),
        *(
            "len(x[40 : i : -3])",
            "len(x[-1000 : i * 9])",
            "(x if i % 2 else x[::-1][::-1][5:])[i]",
            "x[i : i + 4].sum()",
        ),
    ]
    check_like_python(views, {"x": random_integers(90), "m": random_integers(54).reshape(6, 9)}, ITEMS)


def test_stencil_over_an_interior(backend):
    @ka.kernel
    def laplace(u: ka.Const, out):
        i, j = ka.indices()
        out[i, j] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]

    u = random_integers(11 * 37, dtype=np.float32).reshape(11, 37)
    periodic = sum(np.roll(u, shift, axis) for shift in (-1, 1) for axis in (0, 1)) - 4 * u
    for start in (1, -1):  # from -1, negative indices close the ring
        out, expected = np.zeros((2, *u.shape), np.float32)
        laplace(u, out, ndrange=(range(start, 10), range(start, 36)))
        inside = np.s_[1:-1, 1:-1] if start == 1 else np.s_[:, :]
        expected[inside] = periodic[inside]
        np.testing.assert_array_equal(out, expected)


def test_several_sums_along_different_axes_beside_an_unused_argument(backend):
    @ka.kernel
    def marginals(spare, cube: ka.Const, out):
        i, j = ka.indices()
        down = across = along = 0.0
        for k in range(len(cube)):
            down += cube[k, i, j]
            across += cube[i, k, j]
            along += cube[i, j, k]
        out[0, i, j], out[1, i, j], out[2, i, j] = down, across, along

    cube, out = (
        random_integers(11**3, dtype=np.float32).reshape(11, 11, 11),
        np.empty((3, 11, 11), np.float32),
    )
    marginals(np.empty((0, 2)), cube, out, ndrange=(11, 11))
    assert_rows(out, {f"axis {axis}": cube.sum(axis).ravel() for axis in range(3)})
