"""The events around a profiled launch, with a stand-in for the driver."""

import contextlib
import ctypes
from types import SimpleNamespace

import pytest

import numba_ka as ka
from numba_ka.interface.metering import Meter
from numba_ka.targets.cuda import driver, timing

STREAM = 7


@pytest.fixture
def fake(monkeypatch):
    state = SimpleNamespace(log=[], events=0, capturing=0)

    def create(place, flags):
        state.events += 1
        ctypes.cast(place, ctypes.POINTER(ctypes.c_uint64))[0] = state.events

    def is_capturing(stream, place):
        ctypes.cast(place, ctypes.POINTER(ctypes.c_int))[0] = state.capturing

    def elapsed(place, first, last):
        ctypes.cast(place, ctypes.POINTER(ctypes.c_float))[0] = 2.5 * (last - first)

    functions = SimpleNamespace(
        cuEventCreate=create,
        cuStreamIsCapturing=is_capturing,
        cuEventElapsedTime=elapsed,
        cuEventRecord=lambda event, stream: state.log.append(("record", event, stream)),
        cuEventQuery=lambda event: 600,  # not ready
        cuEventSynchronize=lambda event: state.log.append(("wait", event)),
        cuEventDestroy_v2=lambda event: state.log.append(("destroy", event)),
    )
    monkeypatch.setattr(driver, "library", lambda: functions)
    return state


def profile_of_a_launch(fake, closes=False):
    device, meter = SimpleNamespace(closed=False, current=contextlib.nullcontext), Meter("kernel")
    meter.backend = "cuda"
    with ka.profile() as profile:
        for order in timing.timed([b"one", b"two"], STREAM, device, meter):
            fake.log.append(order)
    device.closed = closes
    return [(row.launches, row.seconds) for row in profile.rows]


def test_events_surround_all_pieces_and_are_destroyed(fake):
    assert profile_of_a_launch(fake) == [(1, 0.0025)]
    assert fake.log[:5] == [("record", 1, STREAM), b"one", b"two", ("record", 2, STREAM), ("wait", 2)]
    assert fake.log[-2:] == [("destroy", 1), ("destroy", 2)]


def test_a_capture_gets_no_events(fake):
    fake.capturing = 1
    assert profile_of_a_launch(fake) == [] and fake.log == [b"one", b"two"]


def test_the_events_of_a_closed_context_are_left_alone(fake):
    assert profile_of_a_launch(fake, closes=True) == [(1, 0)]
    assert fake.log[-1] == ("record", 2, STREAM)
