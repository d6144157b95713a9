"""Each kernel once on every back end, and the GPUs' kernels under the checker too."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import numba_ka as ka
from numba_ka import algorithms
from numba_ka.algorithms import counting, sort_cpu, sort_gpu
from tests.conformance.support import is_interpreted

from .support import assert_same, compose, composed, invertible_maps, numbers


def check_map(put, size):
    x, y = numbers((3, size), np.float32), numbers((3, 1), np.float32)
    assert_same(algorithms.map(lambda a, b, c: a * b + c, put(x), put(y), 0.5), x * y + 0.5)


def check_sum(put, size):
    x = numbers((size // 49, 147), np.float32)
    assert_same(algorithms.sum(put(x)), x.sum())
    for axis in (0, 1):
        assert_same(algorithms.sum(put(x), axis), x.sum(axis))


def check_ordered_reduce(put, size):
    x = invertible_maps(size)
    assert_same(algorithms.reduce(compose, put(x), 777), compose(777, composed(x, 0)[-1]))


def check_scan(put, size):
    x = invertible_maps((2 * size // 9, 9))
    assert_same(algorithms.scan(compose, put(x)), composed(x.ravel(), 0))
    assert_same(algorithms.scan(compose, put(x), axis=0), composed(x, 0))


def check_sort(put, size):
    x = numbers(size, np.float32, special=True)
    assert_same(algorithms.sort(put(x)), np.sort(x))


def check_argsort(put, size):
    x = numbers((size // 20, 20), np.float64, special=True)
    assert_same(algorithms.argsort(put(x)), np.argsort(x, kind="stable"))


def check_searchsorted(put, size):
    table, values = np.sort(numbers(77, np.float32, special=True)), numbers(size, np.float32, special=True)
    assert_same(algorithms.searchsorted(put(table), put(values)), np.searchsorted(table, values))


def check_histogram(put, size):
    x = numbers(size, np.float32, special=True)
    for actual, expected in zip(
        algorithms.histogram(put(x), 12, (-3, 3)), np.histogram(x, 12, (-3, 3)), strict=True
    ):
        assert_same(actual, expected)


def check_matmul(put, size):
    a, b = (np.arange(7 * extent, dtype=np.float32).reshape(-1, 7) % 5 for extent in (size // 10, 19))
    assert_same(algorithms.matmul(put(a), put(b).T), a @ b.T)


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize("dtype", ["u1", "i8", "u8", "f4"])
def test_a_histogram_needs_neither_float64_nor_wide_atomics(backend, monkeypatch, dtype):
    target = ka.backend(backend)
    monkeypatch.setattr(target, "capabilities", replace(target.capabilities, float64=False, atomics64=False))
    if np.dtype(dtype).kind == "f":
        x = np.array([-np.inf, -3, 0, 0.1, 0.7, 2.2, 2.7, 255, np.inf, np.nan], dtype)
        x = np.concatenate([x, np.nextafter(x, x.dtype.type(9)), np.nextafter(x, x.dtype.type(-9))])
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        near = [2**60 + step for step in (-65, -64, -63, 0, 127, 128, 129)]
        x = np.array([n for n in (low, -3, 0, 1, 2, 3, 255, *near, high) if low <= n <= high], dtype)
    for edges in (
        [-np.inf, -2.5, 0.1, 0.7, 2.2, 2.7],
        [0, 255, 300, 2.0**60, 1e30, 1e300],
        [2.2, 2.0**60],
        [-9e30, -8e30],
        [8e30, 9e30],
    ):
        expected = np.histogram(x[x == x].astype(np.float64), edges)[0]
        assert_same(algorithms.histogram(x, edges)[0], expected)


@pytest.mark.only_on("cpu")
def test_a_count_in_halves_carries(backend):
    x, halves = np.zeros(10, np.int32), np.array([[2**32 - 3, 7]], np.uint32)
    counting.count_bins(x, np.array([0, 1]), halves, np.int32, None, 256, False, ndrange=256)
    assert halves.tolist() == [[7, 8]]


DIFFER_ON_GPUS = [check_sum, check_ordered_reduce, check_scan, check_sort, check_argsort]


@pytest.mark.parametrize(
    "check", [check_map, *DIFFER_ON_GPUS, check_searchsorted, check_histogram, check_matmul]
)
def test_on_the_back_ends_own_arrays(backend, check):
    size = 100 if backend == "python" else 2111 if is_interpreted(backend) else 20_011
    check(ka.backend(backend).asarray, size)


@pytest.mark.only_on("cpu", "cuda")
@pytest.mark.parametrize("package", ["numpy", "cupy", "torch"])
def test_a_repeated_reduction_reads_the_new_array(backend, package):
    if (package == "numpy") != (backend == "cpu"):
        pytest.skip(f"{backend} has no arrays of {package}")
    module, options = pytest.importorskip(package), {"device": "cuda"} if package == "torch" else {}
    results, expected = [], []
    for offset in range(3):
        x = numbers((300, 147), np.float32) + offset
        resident = module.asarray(x, **options)
        for view, axis in [
            (lambda a: a, None),
            (lambda a: a, 0),
            (lambda a: a[:, :9], 0),
            (lambda a: a[:0], 0),
        ]:
            results.append(algorithms.sum(view(resident), axis))
            expected.append(view(x).sum(axis))
        results.append(algorithms.max(resident))
        expected.append(x.max())
    for result, wanted in zip(results, expected, strict=True):
        assert type(result) is (type(wanted) if package == "numpy" else type(resident))
        assert_same(result, wanted)


@pytest.mark.only_on("opencl")
@pytest.mark.not_on("oclgrind")
def test_the_parts_of_a_long_product_are_in_the_context_of_its_arrays(backend):
    import pyopencl as cl
    from pyopencl.array import to_device

    context = cl.Context([ka.backend(backend).queue.device])  # Intel's queues do not keep theirs alive
    queue = cl.CommandQueue(context)
    a = np.arange(40_002, dtype=np.float32).reshape(2, -1) % 5
    resident = to_device(queue, a)
    assert_same(algorithms.matmul(resident, resident.T).get(), a @ a.T)


@pytest.mark.only_on("cpu", "debug", "cuda")
def test_pythons_max_keeps_only_a_leading_nan(backend):
    x = np.random.default_rng(0).normal(size=(3, 2500)).astype(np.float32).cumsum(1)
    x[:, 1::2] = x[1, 0] = np.nan
    rows = np.array([list(itertools.accumulate(row, max)) for row in x])
    assert_same(algorithms.scan(max, x, axis=1), rows)
    assert_same(algorithms.reduce(max, x, None, axis=1), rows[:, -1])
    assert_same(algorithms.reduce(max, x, -1e9, axis=1), np.nanmax(x, axis=1))
    assert np.isnan(algorithms.reduce(max, x, np.nan))
    assert algorithms.mapreduce(lambda a, b: a * b, min, (x, -2), None) == -2 * np.nanmax(x)


@pytest.mark.slow
@pytest.mark.only_on("debug")
@pytest.mark.parametrize("check", DIFFER_ON_GPUS)
def test_the_checker_passes_the_kernels_for_gpus(backend, as_gpu, monkeypatch, check):
    monkeypatch.setitem(sort_gpu._STEPS, 4, 3)  # small tiles compile sooner
    check(np.asarray, 20_011)


@pytest.mark.not_on("python", "oclgrind")
def test_a_long_sort(backend):
    x = numbers(sort_cpu.LONG_ROW + 5, np.float32, special=True) * numbers(sort_cpu.LONG_ROW + 5, np.int16)
    assert_same(algorithms.sort(x), np.sort(x))


@pytest.mark.only_on("cuda", "opencl")
def test_results_stay_on_the_device(backend):
    device, x = ka.backend(backend), numbers((6, 5, 8), np.float32)
    resident = device.asarray(x)
    total = algorithms.sum(resident[1:, :, ::2], axis=(0, 2))
    assert ka.get_backend(total) is ka.get_backend(algorithms.sum(total)) is device
    assert_same(total, x[1:, :, ::2].sum(axis=(0, 2)))
    assert algorithms.map(np.add, resident, x, out=resident) is resident
    assert_same(resident, 2 * x)
    out = np.zeros_like(x)
    assert algorithms.map(np.add, x, x, out=out) is out
    assert_same(out, 2 * x)
    with pytest.raises(ka.LaunchError, match="asarray"):
        algorithms.sum(resident, backend="cpu")


@pytest.mark.only_on("opencl")
def test_results_share_the_queue_of_the_input(backend):
    import pyopencl as cl
    import pyopencl.array

    context = cl.Context([ka.backend(backend).cl_device])
    queue, x = cl.CommandQueue(context), numbers(20_011, np.float32)
    total = algorithms.sum(pyopencl.array.to_device(queue, x))
    assert total.queue == queue
    assert_same(total, x.sum())


@pytest.mark.only_on("cuda")
@pytest.mark.parametrize("package", ["cupy", "torch"])
def test_results_are_of_the_inputs_framework_and_follow_its_stream(backend, package):
    module, x = pytest.importorskip(package), numbers((700, 900), np.float32)
    stream = (
        module.cuda.Stream(non_blocking=True)
        if package == "cupy"
        else module.cuda.stream(module.cuda.Stream())
    )
    with stream:
        resident = (module.asarray(x) if package == "cupy" else module.asarray(x, device="cuda"))[1:, ::2].T
        results = [algorithms.sum(resident), algorithms.cumsum(resident, 1), algorithms.sort(resident, None)]
        results += [algorithms.argsort(resident), algorithms.histogram(resident, 5)[0]]
        copies = [result + 0 for result in results]
    x = x[1:, ::2].T
    expected = [x.sum(), x.cumsum(1), np.sort(x, None), x.argsort(kind="stable"), np.histogram(x, 5)[0]]
    for copy, wanted in zip(copies, expected, strict=True):
        assert type(copy) is type(resident)
        assert_same(copy, wanted)
