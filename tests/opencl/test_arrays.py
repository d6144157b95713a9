"""pyopencl's arrays, on the user's own contexts and queues."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pyopencl.tools
import pytest

import numba_ka as ka


@ka.kernel
def accumulate(x: ka.Const, out):
    i, j = ka.indices()
    out[i, j] += x[i, j]


@pytest.fixture
def queue(device):
    context = cl.Context([device.cl_device])
    yield cl.CommandQueue(context)


def numbers(shape=(6, 8)):
    return np.arange(np.prod(shape), dtype=np.int32).reshape(shape)


def test_offsets_and_strides(device, queue):
    x, out = cla.to_device(queue, numbers()), cla.to_device(queue, 100 * numbers())
    assert ka.get_backend(x) is device and device.asarray(x) is x
    source, target = np.s_[::-2, 1::2], np.s_[1:4, 7:3:-1]
    accumulate(x[source], out[target], ndrange=(3, 4))
    expected = 100 * numbers()
    expected[target] += numbers()[source]
    np.testing.assert_array_equal(out.get(), expected)
    np.testing.assert_array_equal(ka.to_numpy(out[source].T), expected[source].T)
    ka.copyto(out[target], x[source])
    ka.copyto(out[5], x[0])
    ka.copyto(out[:, 0], -1)
    expected[target], expected[5], expected[:, 0] = numbers()[source], numbers()[0], -1
    np.testing.assert_array_equal(ka.to_numpy(out), expected)


def test_numpy_arrays_join_device_arrays_in_their_context(queue):
    out = np.ones((6, 8), np.int32)
    accumulate(cla.to_device(queue, numbers()), out, ndrange=out.shape)
    np.testing.assert_array_equal(out, numbers() + 1)


def test_pooled_and_shared_virtual_memory_and_no_queue(queue):
    allocators = [cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))]
    if cl.characterize.has_coarse_grain_buffer_svm(queue.device):
        allocators.append(cl.tools.SVMAllocator(queue.context, queue=queue))
    for allocator in allocators:
        x = cla.to_device(queue, numbers(), allocator=allocator).with_queue(None)
        accumulate(x[:2], x[4:], ndrange=(2, 8))
        np.testing.assert_array_equal(ka.to_numpy(x[4:]), numbers()[:2] + numbers()[4:])
        ka.copyto(x[1], 5)
        assert ka.to_numpy(x)[:, 0].tolist() == [0, 5, 16, 24, 32, 48]


def test_a_sub_buffer_is_seen_to_overlap_its_parent(queue):
    @ka.kernel
    def write_both(whole, part):
        part[0] = 1
        whole[1024] = 2
        part[1] = part[0]

    whole = cla.to_device(queue, np.zeros(2048, np.int32))
    part = cla.Array(queue, 4, np.int32, data=whole.data.get_sub_region(4096, 16))
    write_both(whole, part, ndrange=1)
    assert ka.to_numpy(whole)[1024:1026].tolist() == [2, 2]


def test_a_launch_waits_for_its_arrays_and_not_the_host(device, queue):
    other, stream = cl.CommandQueue(queue.context), cl.CommandQueue(queue.context)
    x, out = cla.to_device(other, numbers()), cla.to_device(queue, numbers())
    launch = accumulate.bind(x, out, ndrange=(6, 8), stream=stream)
    gate = cl.UserEvent(queue.context)
    cl.enqueue_fill_buffer(other, x.data, np.int32(3), 0, x.nbytes, wait_for=[gate])
    try:
        for _ in range(20):
            launch()
        (event,) = out.events
        assert event.command_queue == stream
        assert event.command_execution_status != cl.command_execution_status.COMPLETE
        del x, launch
        gc.collect()
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    np.testing.assert_array_equal(out.get(), numbers() + 60)


def test_refusals(device, queue):
    ours, theirs = device.asarray(numbers()), cla.to_device(queue, numbers())
    with pytest.raises(ka.LaunchError, match="one OpenCL context"):
        accumulate(ours, theirs, ndrange=(6, 8))
    with pytest.raises(ka.LaunchError, match="CommandQueue"):
        accumulate(ours, ours, ndrange=(6, 8), stream=7)
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_ONLY, theirs.nbytes)
    with pytest.raises(ka.LaunchError, match="read-only"):
        accumulate(theirs, cla.Array(queue, (6, 8), np.int32, data=buffer), ndrange=(6, 8))
    with pytest.raises(ka.LaunchError, match="could not allocate"):
        device.zeros(2**45, np.uint8)
    ka.copyto(ours, theirs)
    np.testing.assert_array_equal(ka.to_numpy(ours), numbers())


def test_reports_from_two_contexts_arrive_at_one_wait(device, queue, capsys):
    @ka.kernel
    def complain(x):
        print("saw", x[0])
        assert x[0] == 1

    complain(cla.to_device(queue, np.array([2])), ndrange=1)
    complain(device.ones(1, np.int64), ndrange=1)
    with pytest.raises(AssertionError):
        device.synchronize()
    assert capsys.readouterr().out == "saw 2\nsaw 1\n"
    device.synchronize()


def test_each_thread_gets_the_errors_of_its_own_blocking_launches(any_device):
    @ka.kernel
    def check(x):
        assert x[0] == 0

    def fails(number):
        any_device.synchronize()
        try:
            check(np.array([number % 2]), ndrange=1, backend=any_device)
        except AssertionError:
            return True
        return False

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fails, range(200))) == [False, True] * 100
