"""A loop's integers run in narrow lanes until one outgrows them."""

import numpy as np

import numba_ka as ka


def wander(step, rounds):
    x, y = step, 0
    for _ in range(rounds):
        if x > y:
            x, y = x - step, y + 3
        else:
            x, y = x + step + step, y - step
    return x - y


def test_sums_that_outgrow_32_bits_are_exact(processor):
    @ka.kernel
    def kernel(steps: ka.Const, rounds: ka.Const, out):
        i = ka.index()
        out[i] = wander(int(steps[i]), rounds[i])

    rng = np.random.default_rng(0)
    steps, rounds = rng.integers(-50, 50, 400, np.int32), rng.integers(0, 60, 400, np.int32)
    steps[37::41] = [
        sign * size for size in (2**26, 2**28 - 1, 2**28, 2**28 + 1, 2**31 - 1) for sign in (1, -1)
    ][:9]
    out = np.zeros(400, np.int64)
    kernel(steps, rounds, out, ndrange=400, backend="cpu")
    assert out.tolist() == list(map(wander, steps.tolist(), rounds.tolist()))
    assert np.abs(out).max() > 2**32
