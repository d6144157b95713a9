"""The stand-in for CuPy."""

import importlib.util
import pickle
import sys
from unittest import mock

import numpy as np
import pytest
from numba import cuda

import numba_ka as ka
from numba_ka.cuda_compat.runner import serving_program


@pytest.fixture
def cupy():
    real = {name: sys.modules.pop(name) for name in list(sys.modules) if name.startswith("cupy")}
    try:
        with serving_program("debug", ["cupy,cudf"]):
            yield importlib.import_module("cupy")
    finally:
        sys.modules.update(real)


@ka.from_cuda
def double(x):
    x[cuda.grid(1)] *= 2


@ka.kernel
def negate(x):
    x[ka.index()] *= -1


@pytest.mark.parametrize(
    "text",
    [
        "(2 * x + x.T[0, 1] ** 2)[::-1, 1:]",
        "xp.where(x > 3, x, -x).astype('f4').sum(axis=0)",
        "x.mean()",
        "xp.r_[x[0], xp.mgrid[1:3]]",
        "x[xp.array([1, 0]), :][x[::-1] % 2 == 0]",
        "xp.concatenate([x, xp.ones_like(x)], axis=1) @ xp.eye(6)",
        "xp.fft.rfft(x).real",
        "xp.linalg.svd(x).S",
        "np.cumsum(np.sin(x), axis=1)",
        "xp.add.reduce(xp.stack(list(x)))",
        "xp.vectorize(lambda a: a if a > 2 else -a)(x)",
        "xp.allclose(x, x + 1)",
    ],
)
def test_it_computes_as_numpy_does(cupy, text):
    host = np.arange(6.0).reshape(2, 3)
    found, expected = (eval(text, {"np": np, "xp": xp, "x": xp.asarray(host)}) for xp in (cupy, np))
    assert type(found) is cupy.ndarray
    np.testing.assert_array_equal(cupy.asnumpy(found), expected, strict=True)


def test_views_share_and_the_host_does_not(cupy):
    host = np.arange(6.0)
    x = same = cupy.asarray(host)
    assert cupy.asarray(x) is x
    x += 1
    double[1, 3](x.reshape(2, 3)[1])
    negate(x[:1], ndrange=1)
    cuda.as_cuda_array(x)[1] = 20
    cupy.multiply(x[2:3], 10, out=x[2:3])
    x.get()[:] = 0
    assert same is x
    assert (x.tolist(), host[0]) == ([-1, 20, 30, 8, 10, 12], 0)
    on_device = cuda.to_device(host)
    cupy.asarray(on_device).fill(3)
    assert on_device[0] == 3
    assert pickle.loads(pickle.dumps(x)).tolist() == x.tolist()
    assert (cupy.get_array_module(1, x), cupy.get_array_module(host)) == (cupy, np)
    assert (int(x[1]), f"{x[1]:.1f}", len(x), x[1].shape) == (20, "20.0", 6, ())


def test_a_forgotten_copy_shows(cupy):
    x = cupy.zeros(3)
    with pytest.raises(TypeError, match=r"use \.get\(\)"):
        np.asarray(x)
    for mix in (lambda: x + np.ones(3), lambda: np.ones(3) * x, lambda: cupy.sin(x, out=np.ones(3))):
        with pytest.raises(TypeError, match=r"takes no numpy\.ndarray"):
            mix()


def test_debug_follows_what_is_written_to_an_empty_array(cupy):
    x = cupy.empty((2, 3), np.int32)
    x[0, :2] = -1
    x[[0], [2]] = -1
    double[1, 3](x[0])
    with pytest.raises(ka.UninitializedError):
        double[1, 4](x.ravel())
    x.flat[:] = -1
    double[1, 6](x.ravel())
    assert x.tolist() == [[-2] * 3] * 2


def test_random_numbers_leave_numpys_alone(cupy):
    with mock.patch.object(np.random, "rand", None):
        cupy.random.seed(1)
        first = cupy.random.rand(4, dtype=cupy.float32)
    np.testing.assert_array_equal(first.get(), np.random.RandomState(1).rand(4).astype("f4"), strict=True)
    drawn = cupy.random.default_rng(2).integers(0, 9, 5)
    assert drawn.get().tolist() == np.random.default_rng(2).integers(0, 9, 5).tolist()


def test_devices_streams_and_events(cupy):
    with cupy.cuda.Device(cupy.ones(1).device) as device, cupy.cuda.Stream(non_blocking=True) as stream:
        start, end = stream.record(), cupy.cuda.Event()
        end.record()
        end.synchronize()
    assert cupy.cuda.get_elapsed_time(start, end) >= 0
    assert (device.id, cupy.cuda.runtime.getDeviceCount()) == (0, 1)
    with pytest.raises(IndexError, match="one device"):
        cupy.cuda.Device(1)


def test_the_rest_is_refused_by_name_when_it_is_used(cupy):
    import cudf
    from cupyx.scipy.sparse import csr_matrix

    assert not isinstance(1, csr_matrix | cudf.DataFrame)
    for name, call in {
        "cupy.RawKernel": cupy.RawKernel,
        "cupyx.scipy.sparse.csr_matrix": csr_matrix,
        "cupy.cuda.cufft.Plan1d": cupy.cuda.cufft.Plan1d,
        "cudf.DataFrame": cudf.DataFrame,
        "cupy.broadcast": cupy.broadcast,
    }.items():
        with pytest.raises(NotImplementedError, match=f"does not serve {name}:"):
            call()
    with pytest.raises(NotImplementedError, match=r"cupy\.ndarray\.data"):
        cupy.ones(1).data.ptr  # noqa: B018
    with pytest.raises(AttributeError, match=r"does not serve cupy\.cuda\.MemoryPool\.set_limit"):
        cupy.get_default_memory_pool().set_limit(size=1)


def test_refused_names_mislead_no_test_and_no_handler(cupy):
    assert not cupy.cuda.nccl.available
    with pytest.raises(KeyError):
        try:
            raise KeyError
        except cupy.cuda.runtime.CUDARuntimeError:
            pass


def test_numbas_ufuncs_take_it(cupy):
    @cuda.vectorize(["f8(f8, f8)"])
    def add(a, b):
        return a + b

    x = cupy.asarray(np.arange(9.0), blocking=True)
    assert add.reduce(x) == 36
    assert add(cupy.ones((2, 1)), cupy.arange(2.0)).copy_to_host().tolist() == [[1, 2], [1, 2]]


def test_nothing_is_served_without_the_flag():
    with serving_program("cpu"):
        spec = importlib.util.find_spec("cupy")
    assert spec is None or spec.origin
