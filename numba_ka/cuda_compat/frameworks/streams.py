"""The streams and events of CuPy and torch. All work is done when its call returns."""

from __future__ import annotations

from typing import Any, Self

from numba_ka.cuda_compat import devices
from numba_ka.cuda_compat.frameworks.refusal import not_served


def nothing(*_: Any, **__: Any) -> None:
    """There is nothing to wait for, and no cache to empty."""


class Scope:
    """A stream or a device, of which there is in effect only one."""

    def __enter__(self) -> Self:
        return self

    __exit__ = synchronize = use = nothing

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(str(not_served(f"{type(self).__name__}.{name}")))


class Event(devices.Event):
    done = True

    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__()


class Stream(Scope):
    ptr = cuda_stream = 0
    done = True
    null: Stream
    ptds: Stream

    __init__ = wait_event = wait_stream = nothing

    def query(self) -> bool:
        return True

    def record(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    record_event = record


Stream.null = Stream.ptds = Stream()


def current_stream(*_: Any, **__: Any) -> Stream:
    return Stream.null
