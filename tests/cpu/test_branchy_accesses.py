"""Loads and stores under conditions, in the forms that the CPU's code generator treats apart."""

import numpy as np
import pytest

import numba_ka as ka

RNG = np.random.default_rng(0)


def test_sides_that_store_alike_and_sides_that_do_not():
    @ka.kernel
    def classify(x: ka.Const, out):
        i = ka.index()
        if x[i] < 50:
            out[i, 0], out[i, 1] = 1, x[i]
        elif x[i] < 100:
            out[i, 1], out[i, 0] = 2, 3
        elif x[i] < 150:
            out[i, 0] = 4
            out[i, 1] = out[i, 0] + 1
        elif x[i] < 200:
            out[i, 1] = 6

    x, out = RNG.integers(0, 256, 333, np.uint8), np.full((333, 2), 9, np.uint8)
    classify(x, out, ndrange=333, backend="cpu")
    rows = [[[1, v], [3, 2], [4, 5], [9, 6], [9, 9], [9, 9]][v // 50] for v in x.tolist()]
    assert out.tolist() == rows


@pytest.mark.parametrize(("dtype", "step"), [(np.uint8, 1), (np.int16, 1), (np.float32, 2)])
def test_a_store_leaves_the_elements_between_its_lanes(dtype, step):
    @ka.kernel
    def copy_some(x: ka.Const, out):
        i = ka.index()
        if step > 1 or x[i] > 60:
            out[step * i] = x[i]

    x, out = RNG.integers(0, 120, 301).astype(dtype), np.full(301 * step, 127, dtype)
    expected = out.copy()
    np.copyto(expected[::step], x, where=(x > 60) | (step > 1))
    copy_some(x, out, ndrange=301, backend="cpu")
    assert out.tolist() == expected.tolist()


def test_lanes_that_share_an_element_load_it_under_a_mask():
    @ka.kernel
    def enlarge(wanted: ka.Const, x: ka.Const, out):
        i = ka.index()
        if wanted[i]:
            out[i] = x[i // 4]

    wanted, x, out = RNG.random(200) < 0.4, RNG.random(50), np.zeros(200)
    enlarge(wanted, x, out, ndrange=200, backend="cpu")
    assert out.tolist() == (x.repeat(4) * wanted).tolist()
    assert "gather" not in enlarge.inspect(wanted, x, out, ndrange=200, backend="cpu").report


def test_clamped_mirrored_and_shifted_windows():
    @ka.kernel
    def windows(x: ka.Const, shifts: ka.Const, r, out):
        i, n = ka.index(), x.size
        clamped = mirrored = shifted = 0
        for k in range(max(i - r, 0), min(i + r + 1, n)):
            clamped += x[k]
        for shift in shifts:
            k = i + shift
            if k < 0:
                k = -k
            elif k >= n:
                k = 2 * n - 2 - k
            mirrored += x[k]
            shifted += x[i - abs(shift)]
        out[0, i], out[1, i], out[2, i] = clamped, mirrored, shifted

    x, shifts, out = RNG.integers(0, 99, 250), np.array([-40, -1, 0, 3, 17]), np.zeros((3, 250), np.int64)
    for r in (0, 5, 300):
        windows(x, shifts, r, out, ndrange=250, backend="cpu")
        assert out[0].tolist() == [x[max(i - r, 0) : i + r + 1].sum() for i in range(250)]
    padded = np.pad(x, 40, "reflect")
    assert out[1].tolist() == sum(padded[40 + shift :][:250] for shift in shifts).tolist()
    assert out[2].tolist() == sum(np.roll(x, abs(shift)) for shift in shifts).tolist()


@pytest.mark.parametrize("n", [5, 1003, 70_001])
def test_state_that_only_some_items_change(processor, n):
    @ka.kernel(cache=False)
    def fire(level, rest, speed, spikes):
        (i,) = ka.indices()
        spikes[i] = 0
        if rest[i] > 0:
            rest[i] -= 1
        else:
            level[i] += 1
            if level[i] > 3:
                level[i], rest[i], spikes[i] = 0, 2, 1
        for k in range(3):
            if speed[i, k] < -3:
                speed[i, k] = k

    rng = np.random.default_rng(0)
    level, rest, speed = rng.integers(4, size=n) * 1.0, rng.integers(-2, 2, n), rng.integers(-4, 5, (n, 3))
    rest, speed, spikes = rest.astype(np.int8), speed.astype(np.float32), np.full(n, 7, np.uint8)
    inside = (np.arange(n) > 0) & (np.arange(n) < n - 1)
    awake = inside & (rest <= 0)
    fires = awake & (level == 3)
    expected = (
        np.where(fires, 0, level + awake),
        np.where(fires, 2, rest - (inside & ~awake)),
        np.where(inside[:, None] & (speed < -3), np.arange(3), speed),
        np.where(inside, fires, 7),
    )
    fire(level, rest, speed, spikes, ndrange=range(1, n - 1), backend="cpu")
    for found, wanted in zip((level, rest, speed, spikes), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


def respawn(position, speed, age, y, x):
    if age[y, x] > 7:
        for k in range(3):
            position[y, x, k], speed[y, x, k] = 5, k
    elif age[y, x] > 1:
        for k in range(3):
            position[y, x, k] += speed[y, x, k]
    else:
        position[y, x, 1] = speed[y, x, 2]


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int64])
def test_rows_of_a_grid_that_each_side_of_a_branch_updates(processor, dtype):
    @ka.kernel(cache=False)
    def kernel(position, speed, age):
        y, x = ka.indices()
        respawn(position, speed, age, y, x)

    rng = np.random.default_rng(0)
    state, age = rng.integers(0, 50, (2, 6, 75, 3)).astype(dtype), rng.integers(0, 10, (6, 75))
    expected = state.copy()
    for y, x in np.ndindex(5, 70):
        respawn(*expected, age, y, x)
    kernel(*state, age, ndrange=(5, 70), backend="cpu")
    np.testing.assert_array_equal(state, expected)
