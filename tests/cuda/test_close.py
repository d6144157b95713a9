"""`cuda.close()` destroys the context, so the test has a process of its own."""

from tests.product.support import python

SCRIPT = """
import numpy as np
import pytest
from numba import cuda

import numba_ka as ka
from tests.cuda.kernels import add

@ka.kernel(boundscheck=True)
def put(x, position):
    x[position] = 1

gpu, host = ka.backend("cuda"), np.ones(8)
staged = add.bind(host, host, host, ndrange=8, backend="cuda")
ways = [cuda.close, cuda.close, lambda: cuda.current_context().reset(), cuda.close]
for round, close in enumerate(ways, 1):
    a, out = gpu.ones(8), cuda.to_device(np.zeros(8))
    for _ in range(3):
        add(a, out, out, ndrange=8)
    assert ka.to_numpy(out).tolist() == [3] * 8
    with pytest.raises(ka.BoundsError):
        put(np.zeros(2), 5, ndrange=1, backend="cuda")
    staged()
    assert host.tolist() == [2**round] * 8
    managed = cuda.managed_array(8)
    stale = [
        add.bind(a, a, out, ndrange=8),
        add.bind(a, a, np.zeros(8), ndrange=8),
        put.bind(a, 0, ndrange=1),
        lambda: add(a, out, out, ndrange=8),
        lambda: ka.to_numpy(a),
        lambda: add(managed, host, host, ndrange=8),
    ]
    put(a, 9, ndrange=1)

    close()

    with pytest.raises(ka.BoundsError):
        gpu.synchronize()
    fresh = gpu.zeros(8)
    add(gpu.ones(8), fresh, fresh, ndrange=8)
    for use in stale:
        with pytest.raises(ka.LaunchError, match="cuda.close"):
            use()
    assert ka.to_numpy(fresh).tolist() == [1] * 8

@ka.kernel
def greet(x):
    print("printed before the close")

greet(fresh, ndrange=1)
cuda.close()
"""


def test_launches_after_the_context_is_closed(gpu):
    output = python("-c", SCRIPT)
    assert "printed before the close" in output and "Traceback" not in output
