"""Arrays of each ecosystem, and moving data."""

import os

import numpy as np
import pytest

import numba_ka as ka

from .kernels import add

RECORD = np.dtype([("tag", np.uint8), ("position", np.float64, 2)], align=True)
VIEWS = [np.s_[:], np.s_[::2, 1:], np.s_[::-1, ::-3], np.s_[:, 3], np.s_[2:2]]


class OnlyInterface:
    def __init__(self, array, **changes):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__ | changes


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_description(gpu):
    assert gpu.device in repr(gpu) and "CUDA" in repr(gpu)
    assert gpu.capabilities.gpu and gpu.limits.group_items == 1024
    assert ka.backend("cuda:0") is gpu and "cuda" in ka.backends()
    with pytest.raises(ka.BackendUnavailable, match="cuda:99"):
        ka.backend("cuda:99")


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.float16, np.float64, np.complex64, RECORD])
@pytest.mark.parametrize("shape", [(), 0, 5, (3, 0), (2, 3, 4)])
def test_new_arrays(gpu, cuda, shape, dtype):
    for make in ("zeros", "ones"):
        array = getattr(gpu, make)(shape, dtype)
        assert isinstance(array, cuda.devicearray.DeviceNDArray) and ka.get_backend(array) is gpu
        np.testing.assert_array_equal(ka.to_numpy(array), getattr(np, make)(shape, dtype), strict=True)


def test_asarray_copies_only_what_lives_elsewhere(gpu):
    host = np.arange(24.0).reshape(4, 6)
    for source in (host, host.T, host[::-1, ::2], host.tolist()):
        array = gpu.asarray(source)
        np.testing.assert_array_equal(array.copy_to_host(), source)
        assert gpu.asarray(array) is array


def test_too_large_an_array(gpu):
    with pytest.raises(ka.LaunchError, match="cannot allocate"):
        gpu.empty(2**44, np.uint8)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.complex128])
def test_copies_leave_neighbours_alone(cupy, view, dtype):
    host = np.arange(60).reshape(6, 10).astype(dtype)
    array = cupy.asarray(host)
    np.testing.assert_array_equal(ka.to_numpy(array[view]), host[view])
    for source in (host[view] + 1, cupy.asarray(host[view] + 2), 7):
        ka.copyto(array[view], source)
        host[view] = cupy.asnumpy(source)
        np.testing.assert_array_equal(array.get(), host)


def test_overlapping_and_sparse_copies(cupy):
    array = cupy.arange(2**23, dtype=np.int32)
    ka.copyto(array[1:], array[:-1])
    np.testing.assert_array_equal(ka.to_numpy(array[1::4096]), np.arange(0, 2**23, 4096))


def test_arrays_are_shared_with_cuda_jit(gpu, cuda):
    @cuda.jit
    def double(x):
        x[cuda.grid(1)] *= 2

    x, out = cuda.to_device(np.arange(64.0)), gpu.empty(64)
    out[:] = 1  # a kernel of numba.cuda's own, which under NumPy 2.5 needs our help
    add(x, out, out, ndrange=64)
    double[2, 32](out)
    add(x[::2], out[1::2], x[::2], ndrange=32)
    assert out.copy_to_host().tolist() == [2 * (i + 1) for i in range(64)]
    assert x.copy_to_host()[::2].tolist() == [i + 2 * (i + 2) for i in range(0, 64, 2)]


@pytest.mark.parametrize("view", VIEWS[:4])
@pytest.mark.parametrize("wrap", [lambda array: array, OnlyInterface, OnlyDLPack])
def test_cupy_and_the_protocols(cupy, wrap, view):
    host = np.arange(60, dtype=np.float32).reshape(6, 10)
    a, out, expected = cupy.asarray(host), cupy.zeros((6, 10), np.float32), np.zeros_like(host)
    add(wrap(a[view]), wrap(a[view]), wrap(out[view]), ndrange=host[view].shape)
    expected[view] = 2 * host[view]
    np.testing.assert_array_equal(out.get(), expected)


def test_read_only_interface(cupy):
    a = cupy.zeros(4)
    with pytest.raises(ka.LaunchError, match="read-only"):
        add(a, a, OnlyInterface(a, data=(a.data.ptr, True)), ndrange=4)


def test_torch(torch):
    a = torch.arange(60.0, device="cuda").reshape(6, 10).requires_grad_()
    for dtype in (torch.float16, torch.float64, torch.int16):
        out = torch.zeros(10, 6, dtype=dtype, device="cuda")
        for _ in range(2):
            add(a, a[:1].expand(6, 10), out.T, ndrange=a.shape)
        assert torch.equal(out.T, (a + a[:1]).to(dtype))


def test_torch_tensors_that_a_kernel_cannot_read(torch):
    a = torch.ones(4, dtype=torch.complex64, device="cuda")
    add(a, a, torch.empty_like(a), ndrange=4)
    for bad, text in [
        (a.conj(), "resolve_conj"),
        (a.real.to(torch.float8_e5m2), "float8"),
        (a.to_sparse(), "sparse"),
    ]:
        with pytest.raises(ka.LaunchError, match=text):
            add(bad, a, torch.empty_like(a), ndrange=4)


def test_host_tensors_after_device_tensors(torch):
    for device in ("cuda", "cuda", "cpu"):
        a, out = torch.ones(8, device=device), torch.zeros(8, device=device)
        add(a, a, out, ndrange=8, backend="cuda")
        assert out.tolist() == [2] * 8


def test_jax_arrays_are_read_only_and_waited_for(gpu):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    numpy = pytest.importorskip("jax.numpy")
    out = gpu.empty((4096, 4096), np.float32)
    for value in (1, 2):
        a = numpy.full(out.shape, value, np.float32)
        a = a @ a
        add(a, a, out, ndrange=out.shape)
        assert (ka.to_numpy(out) == 2 * 4096 * value**2).all()
    with pytest.raises(ka.LaunchError, match="read-only"):
        add(a, a, a, ndrange=a.shape)


def test_host_and_device_arrays_together(gpu):
    out = np.zeros(10)
    add(gpu.ones(5), np.arange(5.0), out[::2], ndrange=5)
    assert out.tolist() == [1, 0, 2, 0, 3, 0, 4, 0, 5, 0]


def test_several_devices(gpu):
    if "cuda:1" not in ka.backends():
        pytest.skip("needs two GPUs")
    other = ka.backend("cuda:1")
    for backend in (gpu, other, gpu, other):
        a, out = backend.ones(8), backend.empty(8)
        add(a, a, out, ndrange=8)
        assert ka.get_backend(out) is backend and ka.to_numpy(out).tolist() == [2] * 8
    with pytest.raises(ka.LaunchError, match="cuda:1"):
        add(gpu.ones(8), a, out, ndrange=8)
