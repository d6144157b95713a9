"""The launcher and the strided copy, with the CPU standing in for the GPU."""

import ctypes
from types import SimpleNamespace

import numpy as np
import pytest

import numba_ka as ka
from numba_ka.interface.arrays import ArrayView
from numba_ka.targets.cuda import driver, launcher, native
from numba_ka.targets.cuda.copies import copy_on_device

FUNCTION, CONTEXT, STREAM, EVENT = (2**40 + n for n in range(4))


@pytest.fixture(scope="module")
def fake():
    state = SimpleNamespace(calls=[], context=CONTEXT, status=0, capturing=0)

    def stand_in(name, signature):
        def function(*args):
            if name == "cuCtxGetCurrent":
                ctypes.c_int64.from_address(args[0]).value = state.context
            elif name == "cuStreamIsCapturing":
                ctypes.c_int.from_address(args[1]).value = state.capturing
            elif name == "cuLaunchKernel":
                pointers = (ctypes.POINTER(ctypes.c_int64) * 2).from_address(args[9])
                state.calls.append((name, *args[:9], [pointer[0] for pointer in pointers], args[10]))
                return state.status
            else:
                state.calls.append((name,) if "Pop" in name else (name, *args))
            return 0

        types = [{"i": ctypes.c_int, "w": ctypes.c_int64}[letter] for letter in signature]
        return ctypes.CFUNCTYPE(*types)(function)

    functions = SimpleNamespace(**{name: stand_in(name, s) for name, s in native.DRIVER_FUNCTIONS.items()})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(driver, "library", lambda: functions)
        state.launcher = launcher.Launcher()
    yield state


LAUNCH = ("cuLaunchKernel", FUNCTION, 2**31 - 1, 2, 3, 4, 5, 6, 128, STREAM, [7, -8], 0)
PUSH, POP, RECORD = (
    ("cuCtxPushCurrent_v2", CONTEXT),
    ("cuCtxPopCurrent_v2",),
    ("cuEventRecord", EVENT, STREAM),
)


@pytest.mark.parametrize(
    ("context", "status", "capturing", "event", "result", "calls"),
    [
        (CONTEXT, 0, 0, None, 0, [LAUNCH]),
        (0, 0, 0, EVENT, 0, [PUSH, LAUNCH, RECORD, POP]),
        (5, 700, 0, EVENT, 700, [PUSH, LAUNCH, POP]),
        (CONTEXT, 0, 1, EVENT, native.CAPTURED, [LAUNCH]),
    ],
)
def test_the_launcher(fake, context, status, capturing, event, result, calls):
    fake.context, fake.status, fake.capturing, fake.calls = context, status, capturing, []
    order = launcher.header(FUNCTION, CONTEXT, (2**31 - 1, 2, 3), (4, 5, 6), 128, 2)
    order += np.array([7, -8], np.int64).tobytes()
    if event is None:
        assert fake.launcher.fire(order, STREAM) == result
    else:
        assert fake.launcher.fire_and_record(order, STREAM, event) == result
    assert fake.calls == calls


def test_a_strided_copy():
    source, destination = np.arange(24).astype(np.complex128), np.zeros(36, np.complex128)
    expected = destination.copy()
    expected[::3] = source[::-2]
    copy_on_device(ka.backend("cpu"), *map(ArrayView.of_numpy, (destination[::3], source[::-2])))
    np.testing.assert_array_equal(destination, expected)
