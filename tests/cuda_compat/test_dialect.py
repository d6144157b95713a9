"""Where the language of numba.cuda allows or means something else than that of `ka.kernel`."""

import cmath
import math

import numpy as np
import pytest
from numba import cuda

import numba_ka as ka
from numba_ka.cuda_compat.switch import jit, serving


def test_ranges_and_slices_truncate_floats(backend):
    def kernel(x, limit, out):
        for i in range(math.ceil(limit)):
            out[0] += i + 1
        for i in range(-limit, 7.9, np.float32(limit)):
            out[1] += i
        out[2] = x[1.5 : math.ceil(limit) + 2].sum()
        out[3] = x[::limit].sum()

    x, out = np.arange(10.0), np.zeros(4)
    ka.from_cuda(kernel)[1, 1](x, 2.5, out)
    assert out.tolist() == [6, sum(range(-2, 7, 2)), x[1:5].sum(), x[::2].sum()]


def test_views_as_dtypes_of_other_sizes(backend):
    def kernel(raw, table, out):
        t = cuda.threadIdx.x
        out[t, 0] = raw[4 * t : 4 * t + 4].view(np.int32)[0]
        out[t, 1] = table.view(np.uint8)[1, t]
        shared, local = cuda.shared.array(32, np.uint8), cuda.local.array(2, np.uint32)
        shared.view(np.int64)[t] = t * 0x101
        local[0], local[1] = t, 1
        local.view(np.uint8)[1] = 2
        cuda.syncthreads()
        cuda.atomic.add(shared[8:].view(np.int32), 0, 0x100)
        cuda.syncthreads()
        out[t, 2], out[t, 3] = shared[8 * t + 1], local.view(np.int64)[0]
        out[t, 4] = len(shared[8:].view(np.float32))

    words, table = np.array([5, -6, 2**20, 8], np.int32), np.array([[1, 2], [0x0304, 0x0506]], np.uint16)
    out = np.zeros((4, 5), np.int64)
    ka.from_cuda(kernel)[1, 4](words.view(np.uint8), table, out)
    expected = [words, [4, 3, 6, 5], [0, 5, 2, 3], 2**32 + 0x200 + np.arange(4), [6] * 4]
    np.testing.assert_array_equal(out.T, expected)


@pytest.mark.parametrize(("part", "message"), [(slice(6), "does not divide"), (slice(0, 8, 2), "contiguous")])
def test_views_that_numpy_refuses(part, message):
    def kernel(raw):
        raw.view(np.int32)[0] = 1

    with pytest.raises(ValueError, match=message):
        ka.from_cuda(kernel)[1, 1](np.zeros(8, np.uint8)[part], backend="cpu")


def test_only_functions_with_debug_raise_on_division_by_zero(backend):
    @jit(device=True)
    def quiet(a, b):
        return a / b

    @jit(device=True, debug=True, opt=False)
    def strict(a, b):
        return a % b

    @jit(debug=True, opt=False)
    def kernel(x, case):
        x[0] = quiet(x[1], x[2])
        if case == 1:
            x[1] /= x[2]
        elif case == 2:
            x[1] = strict(case, int(x[2]))

    x = np.array([0.0, 1.0, 0.0])
    kernel[1, 1](x, 0)
    assert x[0] == np.inf
    for case in (1, 2):
        with pytest.raises(ZeroDivisionError):
            kernel[1, 1](x, case)


def test_a_tuple_s_index_is_checked_with_debug():
    @jit(debug=True, opt=False)
    def kernel(x, axis):
        x[0] = x.shape[axis]

    x = np.zeros(3)
    kernel[1, 1](x, -1, backend="cpu")
    assert x[0] == 3
    with pytest.raises(IndexError, match="tuple index out of range"):
        kernel[1, 1](x, 1, backend="cpu")


def test_ufuncs_with_an_output(backend):
    def kernel(x, column, out, is_less):
        np.sqrt(x, out[0])
        np.maximum(x[1], column, out=out[1])
        np.add(out[1], 0.5, out[1])
        np.less(x, column, is_less)

    x, column = np.array([[1.0, 4.0, 9.0], [16.0, 0.0, 25.0]]), np.array([[3], [20]], np.int32)
    out, is_less = np.zeros((2, 2, 3)), np.zeros((2, 3), bool)
    ka.from_cuda(kernel)[1, 1](x, column, out, is_less)
    np.testing.assert_array_equal(out, [np.sqrt(x), np.maximum(x[1], column) + 0.5])
    np.testing.assert_array_equal(is_less, x < column)
    with pytest.raises(ValueError, match="cannot be broadcast"):
        ka.from_cuda(kernel)[1, 1](x, np.zeros((3, 1), np.int32), out, is_less)


@pytest.mark.parametrize("kernel", [lambda x: np.zeros(3), lambda x: np.empty(len(x)), lambda x: x.copy()])
def test_new_arrays_are_refused(kernel):
    with pytest.raises(ka.CompileError, match="needs heap allocation"):
        ka.from_cuda(kernel)[1, 1](np.zeros(1), backend="cpu")


def test_a_0d_array_of_records():
    def kernel(one, many):
        one[()] = many[1]
        many[0].x = one[()].x + one.x

    many = np.array([(0.0,), (2.5,)], [("x", float)])
    one = np.zeros((), many.dtype)
    ka.from_cuda(kernel)[1, 1](one, many, backend="cpu")
    assert (one["x"], many["x"][0]) == (2.5, 5)


def test_print_shows_tuples_and_positions_as_a_gpu_does(capsys):
    def kernel(pair):
        if cuda.threadIdx.y == 1:
            print(cuda.threadIdx, cuda.blockDim, (pair, (0.5,)))

    ka.from_cuda(kernel)[1, (1, 2)]((1, 2.0), backend="cpu")
    assert capsys.readouterr().out == "(0, 1, 0) (1, 2, 1) ((1, 2.000000), (0.500000,))\n"


def test_the_zeros_of_cmath_have_python_s_signs():
    def kernel(x, out):
        out[0], out[1] = cmath.exp(complex(x[0], x[0])), cmath.rect(x[1], x[0])

    out = np.ones(2, complex)
    ka.from_cuda(kernel)[1, 1](np.array([-np.inf, -0.0]), out, backend="cpu")
    assert (
        out.tobytes() == np.array([cmath.exp(complex(-np.inf, -np.inf)), cmath.rect(-0.0, -np.inf)]).tobytes()
    )


def test_looping_atomics_on_narrow_elements(backend):
    def kernel(x):
        cuda.atomic.nanmax(x, 0, cuda.threadIdx.x)
        cuda.atomic.nanmin(x, 1, cuda.threadIdx.x + 0.5)

    x = np.full(2, np.nan, np.float16)
    ka.from_cuda(kernel)[1, 8](x)
    assert x.tolist() == [7, 0.5]
    with pytest.raises(ka.CompileError, match="uint32 or uint64"):
        ka.from_cuda(lambda x: cuda.atomic.inc(x, 0, 1))[1, 1](np.zeros(1, np.uint8))


def test_without_fma_nothing_fuses(backend):
    def kernel(x):
        x[0] = x[0] * x[0] - x[1]

    x = np.array([1 + 2.0**-30, 1 + 2.0**-29])
    ka.from_cuda(kernel, fma=False)[1, 1](x)
    assert x[0] == 0


@pytest.mark.not_on("cuda")
def test_a_captured_device_array_is_read_at_each_launch(backend):
    with serving(backend):
        table, frozen = cuda.to_device(np.arange(3.0)), np.arange(3.0)

        @cuda.jit(device=True)
        def entry(i):
            return table[i] + 10 * frozen[i]

        @cuda.jit
        def kernel(out):
            out[cuda.grid(1)] = entry(cuda.grid(1))

        @cuda.jit
        def writer():
            table[0] = 1

        out = np.zeros(3)
        for expected in ([0, 11, 22], [0, 15, 22], [0, 15, 22]):
            kernel[1, 3](out)
            assert out.tolist() == expected
            table[1] = frozen[1] = 5
        table = cuda.to_device(np.full(3, 0.5))
        frozen[1] = 1
        kernel[1, 3](out)
        assert out.tolist() == [0.5, 10.5, 20.5]
        with pytest.raises(ka.LaunchError, match="also captures"):
            kernel[1, 3](table)
        with pytest.raises(ka.CompileError, match="`table` is global"):
            writer[1, 1]()
