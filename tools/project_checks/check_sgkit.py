"""sgkit's pairwise distances on the GPU, against those on the CPU. Its release has no tests."""

import dask.array as da
import numpy as np
import pytest
from sgkit.distance.api import pairwise_distance


@pytest.mark.parametrize("metric", ["euclidean", "correlation"])
@pytest.mark.parametrize("dtype", ["i8", "f4", "f8"])
@pytest.mark.parametrize("chunks", [(45, 60), (20, 25)])
def test_pairwise_distance(metric, dtype, chunks):
    calls = np.random.default_rng(0).integers(-1, 3, (45, 60)).astype(dtype)  # -1 is a missing call
    x = da.from_array(calls, chunks)
    on_gpu, on_cpu = (pairwise_distance(x, metric, device=device).compute() for device in ("gpu", "cpu"))
    assert np.ptp(on_cpu) > 0.1
    np.testing.assert_allclose(on_gpu, on_cpu, rtol=1e-5, atol=1e-6)
