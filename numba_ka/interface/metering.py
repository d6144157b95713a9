"""How launches, compiles and copies reach `ka.profile`. Times are nanoseconds of `clock`."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol

clock = time.perf_counter_ns


class DeviceTime(Protocol):
    """How long a launch takes that a device may still be running."""

    def is_known(self) -> bool: ...

    def wait(self) -> int: ...


class Event(NamedTuple):
    kind: Literal["launch", "compile", "load", "copy"]
    meter: Meter
    thread: int
    start: int  # of a launch on a device: when it was queued
    duration: int | DeviceTime
    size: int  # the bytes of a copy

    def is_over(self) -> bool:
        return isinstance(self.duration, int) or self.duration.is_known()

    def nanoseconds(self) -> int:
        return self.duration if isinstance(self.duration, int) else self.duration.wait()


# One for each open profile. Testing whether it is empty, also in native code, is all that a launch pays.
listeners: list[Callable[[Event], None]] = []


class Meter:
    """Speaks for one executable. It is silent until the runtime has said whose that is."""

    def __init__(self, kernel: str) -> None:
        self.kernel = kernel
        self.backend = ""
        self.definition: object = None  # tells apart kernels of one name

    def record(
        self,
        kind: Literal["launch", "compile", "load", "copy"],
        start: int,
        duration: int | DeviceTime | None = None,
        size: int = 0,
    ) -> None:
        """Without a `duration`, it has just ended."""
        if listeners and self.backend:
            duration = clock() - start if duration is None else duration
            event = Event(kind, self, threading.get_native_id(), start, duration, size)
            for listener in tuple(listeners):
                listener(event)
