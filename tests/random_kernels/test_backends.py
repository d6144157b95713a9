"""Random kernels give the evaluator's result. $KA_RANDOM_SEEDS (`start:stop`) chooses the seeds."""

import os

import pytest

from .cases import check_seed

SEEDS = range(*map(int, os.environ.get("KA_RANDOM_SEEDS", "0:10").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_kernel(backend, seed):
    check_seed(seed, "barrier nests" if seed % 5 == 4 else "mixed")
