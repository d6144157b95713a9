"""A sample of the random smooth kernels. Each back end takes other seeds."""

import os
import zlib

import pytest

from tests.derivatives.smooth_kernels import check_seed

SEEDS = range(*map(int, os.environ.get("KA_RANDOM_SEEDS", "0:3").split(":")))


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_both_modes_agree_with_differences(backend, seed):
    check_seed(zlib.crc32(backend.encode()) % 500 + seed, backend)
