"""Times launches for `ka.profile`, with a pair of events on their stream."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from numba_ka.errors import LaunchError
from numba_ka.interface.metering import Meter, clock
from numba_ka.targets.cuda import driver

if TYPE_CHECKING:
    from numba_ka.targets.cuda.device import Device

_WITH_TIMING = 0
_NOT_READY = 600


def timed(orders: Iterable[bytes], stream: int, device: Device, meter: Meter) -> Iterator[bytes]:
    """The same orders. Whoever fires each as it comes has the events recorded around them, and no more."""
    with device.current():
        if driver.fetch("cuStreamIsCapturing", stream, last=True):  # nothing runs now
            timing = None
        else:
            timing, start = _EventPair(device), clock()
            driver.call("cuEventRecord", timing.first, stream)
    yield from orders
    if timing is not None:
        with device.current():
            driver.call("cuEventRecord", timing.last, stream)
        meter.record("launch", start, timing)


class _EventPair:
    """A `DeviceTime`. A launch that has crashed, or whose context is closed, took no time that is known."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self.first, self.last = (driver.fetch("cuEventCreate", _WITH_TIMING) for _ in range(2))
        weakref.finalize(self, _destroy, device, self.first, self.last).atexit = False

    def is_known(self) -> bool:
        if self._device.closed:
            return True
        with self._device.current():
            return driver.library().cuEventQuery(self.last) != _NOT_READY

    def wait(self) -> int:
        milliseconds = ctypes.c_float()
        if not self._device.closed:
            with suppress(LaunchError), self._device.current():  # the next wait for the device raises it
                driver.call("cuEventSynchronize", self.last)
                driver.call("cuEventElapsedTime", ctypes.byref(milliseconds), self.first, self.last)
        return round(milliseconds.value * 1e6)


def _destroy(device: Device, *events: int) -> None:
    for event in () if device.closed else events:
        driver.library().cuEventDestroy_v2(event)
