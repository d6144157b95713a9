"""numba.cuda's managed and mapped arrays, which the host and the GPU both reach."""

import numpy as np
import pytest

import numba_ka as ka

from .kernels import LONG, add, slow_fill


@pytest.fixture(params=["managed_array", "mapped_array"])
def make(request, cuda):
    return getattr(cuda, request.param)


def by_launch(backend, bound=False):
    def prepare(part):
        out = np.zeros(part.shape)
        arguments = part, np.zeros(part.shape), out
        options = {"ndrange": part.shape, "backend": backend}
        launch = add.bind(*arguments, **options) if bound else lambda: add(*arguments, **options)
        return lambda: launch() or out

    return prepare


READERS = {
    "cpu": by_launch("cpu"),
    "bound on cpu": by_launch("cpu", bound=True),
    "debug": by_launch("debug"),
    "cuda": by_launch("cuda"),
    "bound on cuda": by_launch("cuda", bound=True),
    "to_numpy": lambda part: lambda: np.array(ka.to_numpy(part)),
    "copyto": lambda part: lambda: ka.copyto(out := np.zeros(part.shape), part) or out,
    "algorithm": lambda part: lambda: ka.algorithms.sort(part),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("own_stream", [False, True])
def test_the_arrays_stream_is_waited_for(cuda, make, reader, own_stream):
    stream = cuda.stream() if own_stream else 0
    array = make(32, stream=stream)
    on_device = cuda.devicearray.DeviceNDArray(32, (8,), array.dtype, stream, array.gpu_data)
    for part in (array, array[3::2]):
        read = READERS[reader](part)
        for value in (1, 2, 3):
            slow_fill(on_device, value, LONG, ndrange=32)
            assert read().tolist() == [value] * part.size


def test_cuda_works_in_place(gpu, make, monkeypatch):
    monkeypatch.setattr(gpu, "upload", None)
    array, ones = make((4, 6)), gpu.ones((2, 3))
    array[:] = expected = np.arange(24.0).reshape(4, 6)
    for _ in range(2):
        add(array[:2, :3], ones, array[:1:-1, 1::2], ndrange=(2, 3))
        expected[:1:-1, 1::2] = expected[:2, :3] + 1
        assert array.tolist() == expected.tolist()  # the launch blocks, as with any host array


def test_copies_and_plain_views_are_host_arrays(cuda, make):
    array, pinned = make(8), cuda.pinned_array(8)
    array[:] = pinned[:] = 1
    add(array + 1, pinned, array, ndrange=8, backend="cuda")
    add(array, pinned, np.asarray(array), ndrange=8, backend="cuda")
    assert array.tolist() == [4] * 8
