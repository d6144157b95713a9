"""The version that runs items singly, whose innermost loops LLVM may vectorise."""

import numpy as np
import pytest

import numba_ka as ka


@pytest.fixture(autouse=True)
def only_scalars(choose_version):
    choose_version(1)


def ragged(count):
    lengths = np.arange(count) * 7 % 41
    return np.r_[0, lengths.cumsum()], np.random.default_rng(0).normal(size=lengths.sum()).astype(np.float32)


def test_a_count_under_conditions_takes_several_rounds_at_a_time():
    @ka.kernel
    def crossings(starts: ka.Const, x: ka.Const, out):
        i = ka.index()
        odd = False
        for k in range(starts[i], starts[i + 1] - 1):
            if (x[k] > 0) != (x[k + 1] > 0) and x[k] / x[k + 1] < -1:
                odd = not odd
        out[i] = odd

    (starts, x), out = ragged(99), np.zeros(99, np.bool_)
    crossings(starts, x, out, ndrange=99, backend="cpu")
    rows = np.split(x, starts[1:-1])
    assert out.tolist() == [(row[:-1] / row[1:] < -1).sum() % 2 == 1 for row in rows]
    assert "llvm.loop.isvectorized" in crossings.inspect(starts, x, out, ndrange=99, backend="cpu").llvm


@pytest.mark.parametrize("fastmath", [False, True])
def test_a_float_sum_keeps_its_order(fastmath):
    @ka.kernel(fastmath=fastmath)
    def sums(starts: ka.Const, x: ka.Const, out):
        i = ka.index()
        total = 0.0
        for k in range(starts[i], starts[i + 1]):
            total += x[k]
        out[i] = total

    (starts, x), out = ragged(99), np.zeros(99, np.float32)
    assert "llvm.loop.isvectorized" not in sums.inspect(starts, x, out, ndrange=99, backend="cpu").llvm
    if not fastmath:
        sums(starts, x, out, ndrange=99, backend="cpu")
        assert out.tolist() == [np.r_[np.float32(0), row].cumsum()[-1] for row in np.split(x, starts[1:-1])]


def test_a_round_sees_what_the_last_one_stored_under_another_name():
    @ka.kernel
    def accumulate(rows: ka.Const, before, after):
        row = rows[ka.index()]
        for k in range(after.shape[1]):
            after[row, k] += before[row, k]

    x = np.arange(20 * 50, dtype=np.int32).reshape(20, 50)
    expected = x.cumsum(axis=1)
    accumulate(np.arange(-10, 10), x[:, :-1], x[:, 1:], ndrange=20, backend="cpu")
    assert x.tolist() == expected.tolist()
