"""Launches are asynchronous, ordered with their arrays' streams, and fit in graphs."""

import gc
import threading
import weakref

import numpy as np
import pytest

import numba_ka as ka

from .kernels import LONG, add, slow_fill
from .test_arrays import OnlyDLPack, OnlyInterface


@pytest.fixture
def arrays(cupy):
    """Two arrays, with the kernels compiled so that launches follow each other at once."""
    a, out = cupy.zeros(32), cupy.zeros(32)
    slow_fill(a, 0, 1, ndrange=32)
    add(a, a, out, ndrange=32)
    cupy.cuda.Device().synchronize()
    return a, out


def test_a_launch_goes_on_cupys_current_stream_and_does_not_block(cupy, arrays):
    a, out = arrays
    bound = add.bind(a, a, out, ndrange=32)
    for value, launch in enumerate([bound, lambda: add(a, a, out, ndrange=32)], 1):
        with cupy.cuda.Stream(non_blocking=True) as stream:
            slow_fill(a, value, LONG, ndrange=32)
            launch()
            assert not stream.done and cupy.cuda.Stream.null.done
            assert (out.get() == 2 * value).all()


def test_a_launch_goes_on_torchs_current_stream(torch):
    a = torch.zeros(32, device="cuda")
    torch.cuda.synchronize()
    for value in (1, 2):
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            slow_fill(a, value, LONG, ndrange=32)
            assert not stream.query()
            assert a.tolist() == [value] * 32


def test_a_launch_goes_on_the_stream_of_a_numba_array(cuda, cupy):
    for value in (1, 2, 3):
        stream = cupy.cuda.Stream(non_blocking=True)
        a = cuda.device_array(32, stream=cuda.external_stream(stream.ptr))
        slow_fill(a, value, LONG, ndrange=32)
        assert not stream.done
        stream.synchronize()
        assert (a.copy_to_host() == value).all()


@pytest.mark.parametrize("wrap", [lambda array: array, OnlyInterface, OnlyDLPack])
def test_a_chosen_stream_waits_for_the_producer(cupy, arrays, wrap):
    a, out = arrays
    chosen = cupy.cuda.Stream(non_blocking=True)
    for value, producer in enumerate([cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream.null], 1):
        with producer:
            slow_fill(a, value, LONG, ndrange=32)
            add(wrap(a), wrap(a), wrap(out), ndrange=32, stream=chosen)
        chosen.synchronize()
        with chosen:
            assert (out.get() == 2 * value).all()


def test_arrays_of_two_frameworks_are_ordered_both_ways(cupy, torch, arrays):
    a, out = arrays
    tensor = torch.from_dlpack(out)
    for value in (1, 2, 3):
        with cupy.cuda.Stream(non_blocking=True), torch.cuda.stream(torch.cuda.Stream()):
            slow_fill(a, value, LONG, ndrange=32)
            add(a, a, tensor, ndrange=32)
            assert tensor.tolist() == [2 * value] * 32
            slow_fill(tensor, value, LONG, ndrange=32)
            add(tensor, tensor, a, ndrange=32)
            assert (a.get() == 2 * value).all()


def test_kinds_of_stream(gpu, cuda, cupy, torch):
    a, out = gpu.ones(8), gpu.zeros(8)
    owner = cupy.cuda.Stream()
    streams = [cuda.stream(), cuda.default_stream(), owner, owner.ptr, torch.cuda.Stream(), 0]
    for stream in streams:
        add(a, out, out, ndrange=8, stream=stream)
        gpu.synchronize()
    assert (ka.to_numpy(out) == len(streams)).all()
    for stream in ("fast", 1.5, -1, True):
        with pytest.raises(ka.LaunchError, match="stream="):
            add(a, out, out, ndrange=8, stream=stream)


def test_events_time_a_launch(gpu, cuda):
    a, stream, times = gpu.empty(32), cuda.stream(), []
    for rounds in (1, 1, LONG):
        start, stop = cuda.event(), cuda.event()
        start.record(stream)
        slow_fill(a, 1, rounds, ndrange=32, stream=stream)
        stop.record(stream)
        assert rounds == 1 or not stop.query()
        stop.synchronize()
        times.append(start.elapsed_time(stop))
    assert times[2] > 0


@pytest.mark.parametrize("chosen", [False, True])
def test_arguments_live_until_the_launch_has_run(gpu, cuda, chosen):
    stream = cuda.stream() if chosen else None
    for _ in range(2):
        a = gpu.empty(32)
        slow_fill(a, 1, LONG, ndrange=32, stream=stream)
        watch = weakref.ref(a)
        del a
        assert watch() is not None
        gpu.synchronize()
        gc.collect()
        assert watch() is None


def test_memory_is_not_reused_under_a_launch_on_another_stream(cupy, arrays):
    _, out = arrays
    for value in (1, 2, 3):
        a = cupy.full(32, float(value))
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream(non_blocking=True) as stream:
            slow_fill(out, 0, LONG, ndrange=32)
            add(a, a, out, ndrange=32)
        del a
        cupy.zeros(32)  # would get the memory of `a`
        stream.synchronize()
        assert (out.get() == 2 * value).all()


def test_kept_arrays_do_not_fill_the_card(torch):
    memory = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.reset_peak_memory_stats()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(60):
            a = torch.empty(memory // 64 // 8, dtype=torch.float64, device="cuda")
            slow_fill(a, 1, LONG // 2, ndrange=32)
    assert torch.cuda.max_memory_allocated() < memory // 4
    torch.cuda.empty_cache()


def test_graph_capture_with_cupy(cupy):
    @ka.kernel(boundscheck=True)
    def bump(x, shift):
        x[ka.index() + shift] += 1

    x = cupy.zeros(100)
    cupy.cuda.Device().synchronize()
    stream, graphs = cupy.cuda.Stream(), []
    for shift in (0, 1):
        stream.begin_capture()
        bump(x, shift, ndrange=100, stream=stream)  # compiles during the capture
        with stream:
            add.bind(x, x, x, ndrange=100)()
        graphs.append(stream.end_capture())
    assert not ka.to_numpy(x).any()
    for _ in range(3):
        graphs[0].launch(stream)
    assert (ka.to_numpy(x) == 14).all()
    graphs[1].launch(stream)
    with pytest.raises(ka.BoundsError):
        ka.to_numpy(x)


def test_graph_capture_with_torch(torch):
    x = torch.ones(100, device="cuda")
    gc.collect()  # CuPy would spoil the capture if it freed an earlier test's graph meanwhile
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for _ in range(2):
            add(x, x, x, ndrange=100)
    graph.replay()
    graph.replay()
    assert x.tolist() == [16] * 100


def test_threads_get_their_own_errors(gpu):
    @ka.kernel
    def check(x):
        assert x[ka.index()] == 0

    failures = {}

    def work(bad):
        failures[bad] = 0
        for _ in range(30):
            try:
                check(np.full(8, bad), ndrange=8, backend="cuda")
            except AssertionError:
                failures[bad] += 1

    threads = [threading.Thread(target=work, args=(bad,)) for bad in (0, 1)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert failures == {0: 0, 1: 30}
