"""Helpers in @njit code."""

import numba
import numpy as np
import pytest

import numba_ka as ka


@ka.function
def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


@ka.function
def ratio(a, b=2):
    return a / b


@ka.function
def draws(seed, counter):
    wide = ka.random.uniform(seed, counter, np.float64), ka.random.normal(seed, counter, dtype=np.float64)
    narrow = ka.random.uniform(seed, counter), ka.random.normal(seed, counter)
    return ka.random.bits(seed, counter), narrow[0], wide[0], narrow[1], wide[1]


def test_a_helper_follows_numbas_rules():
    @numba.njit
    def run(function, n):
        return factorial(n), ratio(n), function(b=n, a=1)

    assert run(ratio, 4) == (24, 2, 0.25)
    with pytest.raises(ZeroDivisionError):
        run(ratio, 0)


@pytest.mark.parametrize("call", ["index()", "group.sum(v)", "synchronize()", "shared(4, int)"])
def test_what_needs_a_kernel_is_refused_by_name(call):
    inner = ka.function(eval(f"lambda v: ka.{call}"))
    outer = ka.function(lambda v: inner(v))
    with pytest.raises(numba.TypingError, match=rf"ka\.{call.partition('(')[0]}\(\) has a meaning only for"):
        numba.njit(lambda v: outer(v))(1.0)


def test_kernels_keep_their_own_meaning_of_an_intrinsic():
    numba.typeof(ratio)  # which tells Numba of the intrinsics

    @ka.kernel
    def count(x):
        ka.atomic.add(x, (0, 0), 1)

    with pytest.raises(ka.CompileError, match="too many indices"):
        count(np.zeros(2), ndrange=3)
    count(x := np.zeros((1, 1)), ndrange=3)
    assert x[0, 0] == 3


@pytest.mark.slow
def test_random_numbers_are_the_kernels():
    @ka.kernel
    def draw(out, seed):
        i = ka.index()
        out[i, 0], out[i, 1], out[i, 2], out[i, 3], out[i, 4] = draws(seed, i - 50)

    draw(expected := np.zeros((100, 5)), -(2**40), ndrange=100)
    found = np.array(numba.njit(lambda seed: [draws(seed, i - 50) for i in range(100)])(-(2**40)))
    assert (found[:, :3] == expected[:, :3]).all()
    np.testing.assert_allclose(found[:, 3], expected[:, 3], atol=1e-5)
    np.testing.assert_allclose(found[:, 4], expected[:, 4], atol=1e-13)


@pytest.mark.slow
def test_atomics_and_the_other_intrinsics(capsys):
    @ka.function
    def update(counts, reals, waves, i):
        pair = ka.private(2, np.float64)
        pair[0], pair[1] = 1, i
        ka.atomic.add(reals, 0, pair)
        ka.atomic.max(reals, (1, 0), i)
        ka.atomic.min(reals, (1, -1), -i)
        ka.atomic.sub(waves, 0, 1 + 2j)
        ka.atomic.or_(counts, 1, 1 << i % 8)
        ka.fence()
        return ka.atomic.add(counts, 0, 1)

    @ka.function
    def finish(counts):
        ka.atomic.store(counts, 2, ka.atomic.load(counts, 1) + 1)
        ka.print(
            ka.atomic.cas(counts, 2, 0, 1), ka.atomic.cas(counts, 2, 256, 7), ka.atomic.exch(counts, 2, 9)
        )

    @numba.njit(parallel=True)
    def run(counts, reals, waves, tickets):
        for i in numba.prange(tickets.size):
            tickets[i] = update(counts, reals, waves, np.int64(i))
        finish(counts)

    n = 20_000
    counts, reals, waves, tickets = np.zeros(3, "i4"), np.zeros((2, 2)), np.zeros(1, complex), np.zeros(n)
    run(counts, reals, waves, tickets)
    assert (counts.tolist(), waves[0]) == ([n, 255, 9], -n - 2j * n)
    assert reals.tolist() == [[n, n * (n - 1) / 2], [n - 1, 1 - n]]
    assert sorted(tickets) == list(range(n))
    assert capsys.readouterr().out == "256 256 7\n"
