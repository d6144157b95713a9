"""Device arrays on `debug` and `python`. Each test runs on every device of this machine."""

import numpy as np
import pytest

import numba_ka as ka

pytestmark = pytest.mark.only_on("cuda", "opencl")


@ka.kernel
def shift(source, target):
    i = ka.index()
    target[i] = source[i] + 1


@ka.kernel
def fill_then_read(first, second, out):
    first[:] = 7
    for i in range(out.size):
        out[i] = second[i]


@pytest.fixture
def device(backend):
    return ka.backend(backend)


@pytest.mark.parametrize("inspector", ["debug", "python"])
def test_views_keep_their_strides_and_overlaps(device, inspector):
    values = np.arange(48.0).reshape(6, 8)
    on_device, out = device.asarray(values), np.zeros(8)
    fill_then_read(on_device[1:5, ::2], on_device[2], out, ndrange=1, backend=inspector)
    values[1:5, ::2] = 7
    np.testing.assert_array_equal(out, values[2])
    np.testing.assert_array_equal(ka.to_numpy(on_device), values)


def test_a_race_between_overlapping_views_is_found(device):
    x = device.zeros(65)
    with pytest.raises(ka.RaceError, match="overlap"):
        shift(x[:-1], x[1:], ndrange=64, backend="debug")
    y = device.asarray(np.arange(64.0))
    shift(y[::2], y[1::2], ndrange=32, backend="debug")
    np.testing.assert_array_equal(ka.to_numpy(y), np.arange(64.0))


@pytest.mark.parametrize("inspector", ["debug", "python"])
def test_what_was_written_before_an_error_is_kept(device, inspector):
    out = device.zeros(4)
    with pytest.raises(ka.BoundsError):
        shift(device.ones(8), out, ndrange=8, groupsize=1, backend=inspector)
    assert ka.to_numpy(out).tolist() == [2] * 4


def test_it_comes_in_order_with_launches_on_the_device(device):
    x = device.zeros(1000)
    bound = shift.bind(x, x, ndrange=x.size, backend="debug")
    for _ in range(3):
        shift(x, x, ndrange=x.size)
        bound()
    shift(x[:0], x[:0], ndrange=0, backend="debug")
    assert set(ka.to_numpy(x)) == {6}


def test_use_and_the_environment_take_device_arrays_only_when_asked(device, monkeypatch):
    x = device.zeros(65)

    def is_checked():
        try:
            shift(x[:-1], x[1:], ndrange=64)
        except ka.RaceError:
            return True
        return False

    with ka.use("debug"):
        assert not is_checked()
        assert not is_checked()  # by now there might be a fast path
        with ka.use("debug", device_arrays=True):
            assert is_checked()
            shift(x[:-1], x[1:], ndrange=64, backend=device)
            with ka.use("cpu"):
                assert not is_checked()
        with ka.checking():
            assert is_checked()
        monkeypatch.setenv("KA_DEVICE_ARRAYS", "1")
        assert is_checked()
        assert ka.to_numpy(ka.algorithms.sum(device.ones(100))) == 100
        with ka.use("debug", device_arrays=False):
            assert not is_checked()
        monkeypatch.setenv("KA_DEVICE_ARRAYS", "yes")
        with pytest.raises(ka.LaunchError, match="must be 1 or 0"):
            is_checked()


def test_cpu_still_refuses(device):
    x = device.zeros(4)
    with pytest.raises(ka.LaunchError, match="the launch asks for 'cpu'"):
        shift(x, x, ndrange=4, backend="cpu")
    with pytest.raises(ka.LaunchError, match="only 'debug' and 'python'"), ka.use("cpu", device_arrays=True):
        pass
