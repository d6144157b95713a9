"""Compares `ka.from_cuda` with what numba.cuda itself computes on a GPU."""

import numpy as np
import pytest
from numba import cuda

import numba_ka as ka
from tests.cuda_compat.samples import SAMPLES, matmul

pytestmark = [
    pytest.mark.skipif(not cuda.is_available(), reason="needs an NVIDIA GPU"),
    pytest.mark.filterwarnings("ignore:.*(Grid size|Host array used)"),
]


@pytest.fixture(scope="module", autouse=True)
def _working_numba_cuda():
    ka.backend("cuda")  # which also lets numba.cuda compile under NumPy 2.5


@pytest.mark.parametrize("name", SAMPLES)
def test_same_results_as_numba_cuda(name):
    sample = SAMPLES[name]
    real = sample.arguments()
    sample.kernel[sample.configuration](*real)
    sample.check(*real)
    for backend in ("cpu", "cuda"):
        ours = sample.arguments()
        ka.from_cuda(sample.kernel)[sample.configuration](*ours, backend=backend)
        for actual, expected in zip(ours, real, strict=True):
            if sample.tolerance and expected.dtype.kind == "f":
                np.testing.assert_allclose(actual, expected, rtol=sample.tolerance, err_msg=backend)
            else:
                np.testing.assert_array_equal(actual, expected, err_msg=backend)


def test_device_arrays_on_a_stream():
    sample, stream = SAMPLES["matmul"], cuda.stream()
    args = [cuda.to_device(array, stream) for array in sample.arguments()]
    ka.from_cuda(matmul)[(*sample.configuration, stream)](*args)
    results = [array.copy_to_host(stream=stream) for array in args]
    stream.synchronize()
    sample.check(*results)


def test_signatures_of_real_dispatchers():
    @cuda.jit("int32(int32)", device=True)
    def truncated(x):
        return x

    @cuda.jit("void(float64[:], float32)")
    def store(out, x):
        out[0], out[1] = x, truncated(x)

    real, ours = np.zeros(2), np.zeros(2)
    store[1, 1](real, 2.7)
    ka.from_cuda(store)[1, 1](ours, 2.7, backend="cpu")
    assert real.tolist() == ours.tolist() == [np.float32(2.7), 2]
