"""Random kernels give the evaluator's result. $KA_RANDOM_SEEDS (`start:stop`) chooses the seeds."""

import os

import pytest

from .cases import check_seed
from .evaluator import IllegalProgram

SEEDS = range(*map(int, os.environ.get("KA_RANDOM_SEEDS", "0:20").split(":")))


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_random_kernel(backend, seed):
    try:
        check_seed(seed, backend)
    except IllegalProgram as error:
        pytest.skip(str(error))
