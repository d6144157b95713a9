"""Launch configurations, arguments, reports and refusals."""

import inspect
import pickle

import numpy as np
import pytest
from numba import cuda, float32, types
from numba.extending import overload

import numba_ka as ka
from numba_ka.cuda_compat.switch import jit

POINT = np.dtype([("x", np.float32), ("n", np.int64)], align=True)


def line_of(kernel, text):
    lines, first = inspect.getsourcelines(getattr(kernel, "py_func", kernel))
    return first + next(number for number, line in enumerate(lines) if text in line)


@cuda.jit
def count_threads(total):
    cuda.atomic.add(total, 0, 1)


@pytest.mark.parametrize(
    ("tasks", "threads", "expected"), [(0, 0, 0), (1, 0, 256), (300, 0, 512), (9, 4, 12)]
)
def test_forall_runs_whole_blocks(tasks, threads, expected):
    total = np.zeros(1, np.int64)
    ka.from_cuda(count_threads).forall(tasks, threads)(total, backend="cpu")
    assert total[0] == expected


def test_a_kernel_is_converted_once_and_pickles():
    kernel = ka.from_cuda(count_threads)
    assert ka.from_cuda(count_threads) is ka.from_cuda(kernel) is kernel
    total = np.zeros(1, np.int64)
    pickle.loads(pickle.dumps(kernel))[2, 4](total, backend="cpu")
    assert total[0] == 8


@pytest.mark.parametrize(
    ("configuration", "message"),
    [
        (4, "blocks and threads"),
        ((0, 32), "1 to 2,147,483,647 blocks along x"),
        (((1, 70000), 32), "1 to 65,535 blocks along y"),
        ((1, (1, 1, 65)), "1 to 64 threads along z"),
        ((1, (64, 32)), "2,048 items"),
        ((2.0, 32), "divide with //"),
        (((1, 1, 1, 1), 32), "1, 2 or 3 integers"),
        ((1, 32, 0, -4), "cannot be negative"),
    ],
)
def test_configurations_that_a_gpu_refuses(configuration, message):
    total = np.zeros(1, np.int64)
    with pytest.raises(ka.LaunchError, match=message) as caught:
        ka.from_cuda(count_threads)[configuration](total, backend="cpu")
    assert caught.value.location[0].filename == __file__
    assert total[0] == 0


def test_an_error_inside_an_emulated_atomic_names_only_the_user_s_line():
    @cuda.jit
    def count(counters):
        cuda.atomic.inc(counters, 1, 5)

    with pytest.raises(ka.BoundsError) as caught:
        ka.from_cuda(count)[1, 1](np.zeros(1, np.uint32), backend="debug")
    assert [frame[:2] for frame in caught.value.location] == [(__file__, line_of(count, "atomic.inc"))]


def test_only_functions_are_converted():
    with pytest.raises(ka.CompileError, match="not a int"):
        ka.from_cuda(3)


def test_plain_function_with_records_hints_and_reserved_names():
    def plain(point, kept, stream, groupsize):
        point.x += kept[0] * stream
        point["n"] = groupsize[1]
        kept[0] = 0

    points, kept = np.zeros(2, POINT), np.full(1, 3.0)
    ka.from_cuda(plain)[1, 1](points[1], cuda.In(kept), 0.5, (6, 7), backend="cpu")
    assert (points.tolist(), kept[0]) == ([(0, 0), (1.5, 7)], 3)


def test_signatures_cast_numbers():
    @jit("int32(int32)", device=True)
    def truncated(x):
        return x * 2**32 + x

    @jit(["void(float64[:], float32)", "void(int64[:], int8)"])
    def store(out, x):
        out[0], out[1] = x, truncated(x)

    reals, whole = np.zeros(2), np.zeros(2, np.int64)
    store[1, 1](reals, 2.7, backend="cpu")
    store[1, 1](whole, 257, backend="cpu")
    assert (reals.tolist(), whole.tolist()) == ([np.float32(2.7), 2], [1, 1])
    with pytest.raises(ka.LaunchError, match=r"declared for .* but got \(array\(float32"):
        store[1, 1](np.zeros(2, np.float32), 1, backend="cpu")


def test_signatures_never_guess():
    def store(out, x):
        out[0] = x

    out = np.zeros(1)
    with pytest.raises(ka.LaunchError, match="several fit equally well"):
        jit(["void(f8[:], i4)", "void(f8[:], f4)"])(store)[1, 1](out, 2.5, backend="cpu")
    jit("void(f8[:], optional(f4))")(store)[1, 1](out, 0.1, backend="cpu")
    assert out[0] == float(np.float32(0.1))


def test_a_device_function_declared_for_contiguous_arrays_reads_any():
    @jit("f8(f8[::1])", device=True)
    def last(row):
        return row[-1]

    @jit
    def gather(table, out):
        out[cuda.grid(1)] = last(table[cuda.grid(1), :])

    table, out = np.arange(9.0).reshape(3, 3).T, np.zeros(3)
    gather[1, 3](table, out, backend="cpu")
    assert out.tolist() == [6, 7, 8]


def doubled(x):
    raise NotImplementedError


@overload(doubled, target="cuda")
def _doubled(x):
    return (lambda x: 2 * x) if isinstance(x, types.Float) else None


def test_overloads_for_the_cuda_target_vectors_and_libdevice():
    from numba.cuda import libdevice

    def kernel(x, out):
        pair = cuda.float32x2(x[0], 0.1)
        out[0], out[1] = doubled(x[0]), cuda.float32x3(7, pair).z
        out[2], out[3] = libdevice.rsqrtf(4), libdevice.round(-x[0])
        out[4], out[5] = libdevice.mul64hi(-(2**62), np.int64(x[0] * 8)), libdevice.float_as_int(x[0])
        out[6] = libdevice.frexp(x[0])[1]

    out = np.zeros(7)
    ka.from_cuda(kernel)[1, 1](np.array([2.5]), out, backend="cpu")
    assert out.tolist() == [5, np.float32(0.1), 0.5, -3, -5, 0x40200000, 2]


def test_reshape_with_a_run_time_free_extent():
    def kernel(x, shape, out):
        out[0], out[1] = x.reshape(shape).shape

    out = np.zeros(2)
    ka.from_cuda(kernel)[1, 1](np.zeros(12), (4, -1), out, backend="cpu")
    assert out.tolist() == [4, 3]


def test_print_looks_as_on_a_gpu(capsys):
    def kernel(x):
        print("thread", cuda.threadIdx.x, x[0], 0.25, x[0] > 1)

    ka.from_cuda(kernel)[1, 1](np.array([1.5], np.float32), backend="cpu")
    assert capsys.readouterr().out == "thread 0 1.500000 0.250000 True\n"


def test_missing_syncthreads_is_a_race_at_the_users_line():
    @cuda.jit
    def reverse(x):
        tile = cuda.shared.array(64, float32)
        t = cuda.threadIdx.x
        tile[t] = x[t]
        x[t] = tile[63 - t]

    with pytest.raises(ka.RaceError, match=r"(?s)tile.*cuda\.syncthreads") as caught:
        ka.from_cuda(reverse)[1, 64](np.arange(64, dtype=np.float32), backend="debug")
    for text in ("tile[t] = x[t]", "x[t] = tile[63 - t]"):
        assert f'"{__file__}", line {line_of(reverse, text)}' in str(caught.value)


def test_dynamic_shared_memory_is_bounded_by_the_launch():
    def kernel():
        cuda.shared.array(0, float32)[cuda.threadIdx.x] = 1

    with pytest.raises(ka.BoundsError):
        ka.from_cuda(kernel)[1, 8, 0, 28](backend="debug")


external = cuda.declare_device("external", "int32(int32)")


def grid_barrier(x):
    cuda.cg.this_grid().sync()


def linked(x):
    x[0] = external(1)


def bessel(x):
    x[0] = cuda.libdevice.y0(x[0])


def sized_at_run_time(x):
    cuda.shared.array(x.size, float32)


def four_axes(x):
    cuda.grid(4)


def signed_increment(x):
    cuda.atomic.inc(x, 0, 1)


def atomic_on_element(x):
    cuda.atomic.add(x[0], 0, 1)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (grid_barrier, "cuda.cg.this_grid.*cooperative groups"),
        (linked, "`external` is linked CUDA C"),
        (bessel, "cuda.libdevice.y0"),
        (sized_at_run_time, "cuda.shared.array.*integer constants"),
        (four_axes, "1, 2 or 3"),
        (signed_increment, "uint32 or uint64"),
        (atomic_on_element, "cuda.atomic.add.*takes an array"),
    ],
)
def test_what_is_left_out_is_named(kernel, message):
    with pytest.raises(ka.CompileError, match=message) as caught:
        ka.from_cuda(kernel)[1, 1](np.zeros(1, np.int32), backend="cpu")
    assert caught.value.location[-1][:2] == (__file__, kernel.__code__.co_firstlineno + 1)


def test_linking_is_refused():
    with pytest.raises(ka.CompileError, match="link="):
        jit(link=["functions.cu"])(linked)[1, 1](np.zeros(1), backend="cpu")


def test_every_thread_takes_a_spin_lock():
    def kernel(lock, total):
        while cuda.atomic.compare_and_swap(lock, 0, 1) != 0:
            pass
        cuda.threadfence()
        total[0] += 1
        cuda.threadfence()
        cuda.atomic.exch(lock, 0, 0)

    total = np.zeros(1)
    ka.from_cuda(kernel)[2, 32](np.zeros(1, np.int32), total, backend="cpu")
    assert total[0] == 64
