"""The arrays of CuPy, torch and numba.cuda on a real GPU, on `debug` and `python`."""

import numpy as np
import pytest
from numba import cuda

import numba_ka as ka
from numba_ka.cuda_compat.runner import serving_program

pytestmark = [pytest.mark.only_on("cuda"), pytest.mark.usefixtures("backend")]


@ka.from_cuda
def add_row(table, row):
    x, y = cuda.grid(2)
    table[y, x] += row[x]


def _with_cupy():
    cupy = pytest.importorskip("cupy")
    return cupy.asarray, cupy.asnumpy


def _with_torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    return lambda host: torch.as_tensor(host, device="cuda"), lambda tensor: tensor.cpu().numpy()


def _with_numba():
    return cuda.to_device, lambda array: array.copy_to_host()


@pytest.fixture(params=[_with_cupy, _with_torch, _with_numba])
def copies(request):
    """To the GPU, and back."""
    return request.param()


@pytest.mark.parametrize("inspector", ["debug", "python"])
def test_a_strided_view_is_copied_in_and_back(copies, inspector):
    to_gpu, to_host = copies
    table, row = np.arange(48.0).reshape(6, 8), np.arange(4.0)
    on_gpu = to_gpu(table)
    add_row[(1, 2), (4, 2)](on_gpu[1:5, ::2], to_gpu(row), backend=inspector)
    table[1:5, ::2] += row
    np.testing.assert_array_equal(to_host(on_gpu), table)


def test_faults_are_found(copies):
    table = copies[0](np.zeros((4, 4)))
    with pytest.raises(ka.RaceError, match="overlap"):
        add_row[1, (4, 4)](table, table[0], backend="debug")
    with pytest.raises(ka.BoundsError, match=r"thread \(x=0, y=4\)"):
        add_row[1, (4, 5)](table, np.zeros(4), backend="debug")


@pytest.mark.parametrize("framework", [_with_cupy, _with_torch])
def test_served_host_calls_take_them(framework):
    to_gpu, to_host = framework()
    table = to_gpu(np.ones((2, 4)))
    with serving_program("debug"), ka.use("debug"):
        view, row = cuda.as_cuda_array(table), cuda.device_array(4)
        row.copy_to_device(view[1])
        add_row[1, (4, 2)](view, row)
        assert view.copy_to_host().tolist() == [[2] * 4] * 2
        view[0].copy_to_device(row)
        view[1, 2:] = 5
        view[1, 1] = view[1, 2] + 1

        @cuda.vectorize(["f8(f8, f8)"])
        def add(a, b):
            return a + b

        assert add(table, view[1]).copy_to_host().tolist() == [[3, 7, 6, 6], [4, 12, 10, 10]]
        assert view.size == cuda.device_array_like(view).size == 8
    assert to_host(table).tolist() == [[1, 1, 1, 1], [2, 6, 5, 5]]


def test_a_launch_may_ask_for_the_gpu_while_host_calls_are_served():
    table = np.ones((2, 4))
    with serving_program("debug"):
        add_row[1, (4, 2)](table, np.arange(4.0), backend="cuda")
    assert table.tolist() == [[1, 2, 3, 4]] * 2
