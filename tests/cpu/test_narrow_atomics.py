"""Logs and private copies of 8- and 16-bit arrays, where the processor has no masked stores of that size."""

import numpy as np
import pytest

import numba_ka as ka


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.int8, np.uint16])
def test_merging_leaves_the_elements_between_alone(processor, dtype):
    @ka.kernel(cache=False)
    def scatter(where: ka.Const, x: ka.Const, sums, fields):
        i = ka.index()
        ka.atomic.add(sums, where[i], x[i])
        for k in range(4):
            ka.atomic.min(fields, (where[i], k), x[i] >> k)

    random = np.random.default_rng(0)
    where, x = random.integers(0, 500, 400_000), random.integers(0, 2**16, 400_000).astype(dtype)
    got, wanted = ([np.full(shape, 100, dtype) for shape in (1000, (500, 4))] for _ in range(2))
    scatter(where, x, got[0][::2], got[1], ndrange=x.size, backend="cpu")
    np.add.at(wanted[0], 2 * where, x)
    np.minimum.at(wanted[1], where, x[:, None] >> np.arange(4, dtype=dtype))
    for actual, expected in zip(got, wanted, strict=True):
        np.testing.assert_array_equal(actual, expected)
