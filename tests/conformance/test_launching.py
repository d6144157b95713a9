"""The back-end object, its own arrays, and the ways to launch."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import numba_ka as ka

from .support import kernel_from


@ka.kernel(groupsize=32)
def add(x, amount):
    x[ka.index()] += amount


def test_back_end_object(backend):
    device = ka.backend(backend)
    assert ka.backend(device.name) is device and device.name in ka.backends()
    assert device.platform in repr(device) and device.device in repr(device)
    assert min(device.limits.group_items, device.limits.shared_bytes, device.limits.private_bytes) > 0


def test_making_and_moving_arrays(backend):
    device, x = ka.backend(backend), np.arange(12, dtype=np.int16).reshape(3, 4)
    np.testing.assert_array_equal(ka.to_numpy(device.zeros((3, 4), np.int16)), 0 * x, strict=True)
    np.testing.assert_array_equal(
        ka.to_numpy(device.ones(3, np.float32)), np.ones(3, np.float32), strict=True
    )
    np.testing.assert_array_equal(ka.to_numpy(device.asarray(x.T)), x.T, strict=True)
    assert ka.to_numpy(device.empty((0, 2), np.uint8)).shape == (0, 2)
    first, second, back = device.empty((3, 4), np.int16), device.empty((3, 4), np.int16), np.zeros_like(x)
    for destination, source in [(first, x), (second, first), (back, second)]:
        ka.copyto(destination, source)
    np.testing.assert_array_equal(back, x)
    assert ka.get_backend(first) is device or isinstance(first, np.ndarray)


def test_launches_on_own_arrays_run_in_order_and_keep_them_alive(backend):
    @ka.kernel
    def double_and_add(x, y: ka.Const):
        x[ka.index()] = 2 * x[ka.index()] + y[ka.index()]

    device = ka.backend(backend)
    x = device.zeros(100, np.int64)
    for bit in (1, 0, 1, 1):
        double_and_add(x, device.asarray(np.full(100, bit)), ndrange=100)
    gc.collect()
    assert ka.to_numpy(x).tolist() == [0b1011] * 100


def test_prints_and_errors_arrive_by_the_wait(backend, capsys):
    complain = kernel_from("x", ["print('value', x[0])", "assert x[0] == 0, 'not zero'"])
    device = ka.backend(backend)
    complain(device.zeros(1, np.int64), ndrange=1)
    device.synchronize()
    assert capsys.readouterr().out == "value 0\n"
    x = device.ones(1, np.int64)
    with pytest.raises(AssertionError, match="not zero"):
        complain(x, ndrange=1)
        ka.to_numpy(x)
    device.synchronize()  # an error arrives once


def test_choice_of_back_end(backend, monkeypatch):
    monkeypatch.setenv("KA_BACKEND", "nonesuch")
    x = np.zeros(40)
    add(x, 1, ndrange=40)  # `ka.use`, in the fixture, comes before the variable
    add(x, 1, ndrange=40, backend=backend)
    add(x, 1, ndrange=40, backend=ka.backend(backend))
    with pytest.raises(ka.KernelError, match="nonesuch"):
        add(x, 1, ndrange=40, backend="nonesuch")
    assert x.tolist() == [3] * 40


def test_bind_launches_only_when_called_and_sees_new_contents(backend):
    x = np.zeros(40)
    launch = add.bind(x, 2, ndrange=35)
    assert not x.any()
    launch()
    x *= 10
    launch()
    assert x.tolist() == [22] * 35 + [0] * 5
    with pytest.raises(ka.LaunchError):
        add.bind(x, 2, ndrange=-1)


def test_inspect_compiles_without_running(backend):
    x = np.zeros(40)
    texts = add.inspect(x, 1, ndrange=40)
    assert "float64" in texts.typed and not x.any()
    assert backend == "python" or ("fadd" in texts.llvm and texts.asm.strip())


@pytest.mark.not_on("oclgrind")  # which aborts
def test_threads_launch_at_once(backend):
    def count_up(amount):
        x = np.zeros(200 if backend == "python" else 20_001)
        for _ in range(10):
            add(x, amount, ndrange=x.size, backend=backend)
        return set(x.tolist())

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(count_up, range(4))) == [{0}, {10}, {20}, {30}]
