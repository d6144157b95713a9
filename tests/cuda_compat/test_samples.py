"""The whole vocabulary, on every back end, against NumPy."""

import re

import pytest

import numba_ka as ka
from tests.cuda_compat.samples import SAMPLES


@pytest.mark.parametrize("name", SAMPLES)
def test_sample(name, backend):
    sample = SAMPLES[name]
    args = sample.arguments()
    ka.from_cuda(sample.kernel)[sample.configuration](*args, backend=backend)
    sample.check(*args)


def test_a_gpu_waits_only_for_the_lanes_in_a_mask():
    pytest.importorskip("numba_cuda")
    sample = SAMPLES["warps"]
    ptx = ka.from_cuda(sample.kernel)[sample.configuration].inspect(*sample.arguments(), backend="cuda").asm
    assert re.search(r"shfl\.sync\S*\s.*, 65535;", ptx)
    assert re.search(r"vote\.sync\S*\s.*, 65535;", ptx)
