"""`vectorize` and `guvectorize` for `target="cuda"`."""

import math

import numba
import numpy as np
import pytest
from numba import cuda

import numba_ka as ka
from numba_ka.cuda_compat.switch import serving

pytest.importorskip("numba_cuda")


@pytest.fixture
def served(backend):
    with serving(backend):
        yield


def test_vectorize(served):
    @cuda.jit(device=True)
    def twice(x):
        return 2 * x

    @numba.vectorize(["float32(float32, float32)", "int64(int64, int64)"], target="cuda")
    def combine(a, b):
        return twice(a) + b

    square, row = np.arange(9).reshape(3, 3), np.array([10, 20, 30])
    np.testing.assert_array_equal(combine(square, row), 2 * square + row)
    np.testing.assert_array_equal(
        combine(row[:, None], cuda.to_device(row)).copy_to_host(), 2 * row[:, None] + row
    )
    out = cuda.device_array(3, np.float32)
    combine(row.astype(np.float32), 0.5, out=out)
    assert out.copy_to_host().tolist() == [20.5, 40.5, 60.5]
    with pytest.raises(TypeError, match="No matching version"):
        combine(np.zeros(1), np.zeros(1))


@pytest.mark.only_on("cpu")
def test_an_inferred_result_and_reduce(served):
    @cuda.vectorize([(numba.float32,)])
    def ceiling(x):
        return math.ceil(x)

    @cuda.vectorize(["int64(int64, int64)"])
    def add(a, b):
        return a + b

    result = ceiling(np.array([1.5], np.float32))
    assert (result.dtype, result[0]) == (np.float32, 2)
    assert add.reduce(np.arange(11)) == 55


def test_guvectorize(served):
    @numba.guvectorize(["void(f8[:, :], f8[:], f8, f8[:], f8[:])"], "(m,n),(n),()->(m),()", target="cuda")
    def apply(matrix, vector, scale, out, total):
        total[0] = 0
        for i in range(matrix.shape[0]):
            out[i] = 0
            for j in range(matrix.shape[1]):
                out[i] += scale * matrix[i, j] * vector[j]
            total[0] += out[i]

    matrices, vector = np.arange(120.0).reshape(4, 5, 2, 3), np.array([1.0, -2.0, 3.0])
    out, total = apply(matrices, vector, 2.0)
    np.testing.assert_array_equal(out, 2 * matrices @ vector)
    np.testing.assert_array_equal(total, out.sum(axis=-1))


@pytest.mark.only_on("debug")
def test_debug_names_the_line_in_a_gufunc(served):
    @numba.guvectorize(["void(f8[:], f8[:])"], "(n)->(n)", target="cuda")
    def difference(x, out):
        for i in range(len(x)):
            out[i] = x[i + 1] - x[i]

    with pytest.raises(ka.BoundsError, match=r"x\[i \+ 1\] - x\[i\]"):
        difference(np.zeros((2, 3)))
