"""A repeated launch skips the full checks, but must notice all that they would."""

import gc
import weakref

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest

import numba_ka as ka
from numba_ka.runtime import kernel as kernel_module


@pytest.fixture
def axpy():
    @ka.kernel
    def axpy(factor, x: ka.Const, out):
        i = ka.index()
        out[i] = factor * x[i]
        out[i] += x[i]  # reads the new value if the arrays are one

    return axpy


@pytest.fixture
def full_checks(monkeypatch):
    calls, prepare = [], kernel_module.prepare
    monkeypatch.setattr(kernel_module, "prepare", lambda *args: calls.append(1) or prepare(*args))
    return calls


def test_other_values_arrays_and_sizes_take_the_shortcut(device, axpy, full_checks):
    for factor, size, skipped in [(2, 9, 0), (3, 9, 0), (3, 700, 0), (5, 700, 4), (2, 9, 0)]:
        x, out = device.asarray(np.arange(size, dtype=np.int32)), device.zeros(size, np.int32)
        axpy(factor, x[skipped:], out[skipped:], ndrange=size - skipped)
        expected = (factor + 1) * np.arange(size) * (np.arange(size) >= skipped)
        np.testing.assert_array_equal(ka.to_numpy(out), expected)
    assert len(full_checks) == 1


def test_what_needs_other_code_gets_it(device, axpy):
    values = np.arange(8, dtype=np.int32)
    for _ in range(2):
        x, out = device.asarray(values), device.zeros(8, np.int32)
        for factor, source, expected in [
            (2, x, 3 * values),
            (-2, x, -values),
            (np.float32(0.5), x, values // 2 + values),
            (2, x[::-1], 3 * values[::-1]),
            (2, device.asarray(values.astype(np.int8)), 3 * values),
            (2, values, 3 * values),
        ]:
            axpy(factor, source, out, ndrange=8)
            np.testing.assert_array_equal(ka.to_numpy(out), expected)
        axpy(2, x, x, ndrange=8)
        np.testing.assert_array_equal(ka.to_numpy(x), 4 * values)


def test_bad_launches_are_still_refused_at_the_callers_line(device, axpy):
    x, out = device.ones(8, np.int32), device.zeros(8, np.int32)
    axpy(2, x, out, ndrange=8)
    buffer = cl.Buffer(device.context, cl.mem_flags.READ_ONLY, 32)
    context = cl.Context([device.cl_device])
    for target, keywords, cause in [
        (cla.Array(device.queue, 8, np.int32, data=buffer), {"ndrange": 8}, "read-only"),
        (cla.empty(cl.CommandQueue(context), 8, np.int32), {"ndrange": 8}, "one OpenCL context"),
        (out, {"ndrange": 8.0}, "integers"),
        (out, {"ndrange": -8}, "negative"),
        (out, {"ndrange": 8, "stream": 0}, "CommandQueue"),
    ]:
        with pytest.raises(ka.LaunchError, match=cause) as caught:
            axpy(7, x, target, **keywords)
        assert __file__ in str(caught.value)
    np.testing.assert_array_equal(ka.to_numpy(out), 3)


def test_bound_launches_keep_their_own_numbers(device, axpy):
    x, out = device.ones(8, np.int32), device.zeros(8, np.int32)
    launches = {factor: axpy.bind(factor, x, out, ndrange=8) for factor in (2, 5)}
    for factor in (2, 5, 5, 2):
        launches[factor]()
        np.testing.assert_array_equal(ka.to_numpy(out), factor + 1)


def test_no_array_is_kept_alive(device, axpy):
    x = device.ones(8, np.int32)
    for _ in range(2):
        axpy(2, x, x, ndrange=8)
    device.synchronize()
    reference = weakref.ref(x)
    del x
    gc.collect()
    assert reference() is None
