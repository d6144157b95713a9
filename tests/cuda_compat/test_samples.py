"""The whole vocabulary, on every back end, against NumPy."""

import pytest

import numba_ka as ka
from tests.cuda_compat.samples import SAMPLES


@pytest.mark.parametrize("name", SAMPLES)
def test_sample(name, backend):
    sample = SAMPLES[name]
    args = sample.arguments()
    ka.from_cuda(sample.kernel)[sample.configuration](*args, backend=backend)
    sample.check(*args)
