"""Elements that an item updates again and again, which a target may keep in registers meanwhile."""

import numpy as np

import numba_ka as ka


def updates(i, x, rows, out):
    if x[i] > 20:
        out[i, 0] = 1
    for row in range(rows[i]):
        for k in range(x.size):
            if k < i and x[k] % 3 == 0:
                out[i, row] += x[k]
                if out[i, row] > 200:
                    return
            elif x[k] == 7:
                break
    for k in range(x[i] % 4):
        out[i, 3] += k
        out[i, 4] -= out[i, 3]


@ka.kernel
def update(x: ka.Const, rows: ka.Const, out):
    updates(ka.index(), x, rows, out)


def test_they_hold_what_python_would_leave(backend):
    rng = np.random.default_rng(0)
    x, rows, out = rng.integers(0, 40, 45), rng.integers(0, 4, 45), rng.integers(0, 99, (45, 5))
    expected = out.copy()
    for i in range(45):
        updates(i, x, rows, expected)
    update(x, rows, out, ndrange=45)
    assert out.tolist() == expected.tolist()


@ka.kernel
def double_often(counts: ka.Const, source, target):
    i = ka.index()
    for _ in range(counts[i]):
        target[i] += source[i]


def test_an_update_is_seen_under_another_name_and_an_empty_loop_touches_nothing(backend):
    counts, x = np.r_[np.arange(9), [0] * 31], np.ones(9, np.int64)
    double_often(counts, x, x, ndrange=40)
    assert x.tolist() == (2 ** np.arange(9)).tolist()
