"""bfloat16 arrays of each ecosystem on a GPU, which `__cuda_array_interface__` cannot name."""

import numpy as np
import pytest

import numba_ka as ka

from .kernels import add

bfloat16 = pytest.importorskip("ml_dtypes").bfloat16


def test_torch_tensors(torch):
    a, b = torch.randn(2, 4096, device="cuda").bfloat16()
    for step in (1, 1, 3):  # the second launch is a warm one
        out = torch.zeros_like(a[::step])
        add(a[::step], b[::step], out, ndrange=len(out))
        assert torch.equal(out, (a + b)[::step])
    np.testing.assert_array_equal(ka.to_numpy(a).astype(np.float32), a.float().cpu())
    assert torch.equal(ka.algorithms.sort(a), a.sort().values)
    total = ka.algorithms.sum(torch.ones(1000, dtype=torch.bfloat16, device="cuda"))
    assert (total.dtype, total.item()) == (torch.bfloat16, 1000)
    ka.copyto(a[::2], 1.5)
    assert (a[::2] == 1.5).all()


def test_a_tensor_of_another_16_bit_type_is_not_taken_for_it(torch):
    for dtype in (torch.bfloat16, torch.float16, torch.int16) * 2:
        a = torch.arange(64, device="cuda").to(dtype)
        add(a, a, out := torch.zeros_like(a), ndrange=64)
        assert torch.equal(out, 2 * a)


def test_jax_arrays(gpu):
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("JAX has no GPU")
    a, out = jax.numpy.arange(64, dtype=bfloat16), gpu.empty(64, bfloat16)
    add(a, a, out, ndrange=64)
    assert ka.to_numpy(out).astype(int).tolist() == list(range(0, 128, 2))
    assert ka.to_numpy(a).dtype == bfloat16
    assert float(ka.to_numpy(ka.algorithms.max(a))) == 63
