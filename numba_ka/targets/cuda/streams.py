"""Orders a launch with the streams that its arrays belong to, and keeps its arguments alive."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from numba_ka.errors import LaunchError
from numba_ka.targets.cuda import driver
from numba_ka.targets.cuda.launcher import launcher

DEFAULT = 0
LEGACY = 1  # the default stream, as DLPack and the CUDA array interface spell it

_WITHOUT_TIMING = 2
_NOT_READY = 600
# An event costs as much as a launch, so small launches on the default stream share one.
_BATCH_LAUNCHES, _BATCH_BYTES = 32, 2**24


def handle_of(stream: Any) -> int:
    """The driver's handle for a stream of numba.cuda, CuPy, torch or cuda.core, or for a handle."""
    if hasattr(stream, "cuda_stream"):
        handle = stream.cuda_stream
    elif hasattr(stream, "ptr"):
        handle = stream.ptr
    elif hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        handle = int((protocol() if callable(protocol) else protocol)[1])
    else:
        handle = stream
    if isinstance(handle, bool) or not isinstance(handle, int) or not 0 <= handle < 2**64:
        raise LaunchError(
            f"stream= takes a stream of numba.cuda, CuPy or torch, or the handle of one, but got {stream!r}"
        )
    return DEFAULT if handle == LEGACY else handle


class Queue:
    """Submits the launches of one device."""

    def __init__(self, context: int) -> None:
        self._context = context
        self._lock = threading.RLock()
        self._spare_events: list[int] = []
        self._in_flight: deque[tuple[int, list[object]]] = deque()  # what to keep until each event
        self._batch: list[object] = []
        self._batch_bytes = 0

    def submit(
        self, kernel: str, orders: Iterable[bytes], chosen: Any, homes: Sequence[int], keep: object, size: int
    ) -> int:
        """Launch on the `chosen` stream, or else on one of the arrays' `homes`, and give the stream.

        The launch comes after all that is queued on its homes. Unless the user chose a stream, they wait for
        it in turn. `keep`, whose arrays have `size` bytes, stays alive until the launch has run.
        """
        stream = max(homes, default=DEFAULT) if chosen is None else handle_of(chosen)
        others = {DEFAULT if home == LEGACY else home for home in homes} - {stream}
        if stream == DEFAULT and not others:
            fire_all(kernel, orders, stream)
            self.keep_on_default(keep, size)
            return stream
        with self._lock, driver.Working(self._context):
            if driver.fetch("cuStreamIsCapturing", stream, last=True):
                fire_all(
                    kernel, orders, stream
                )  # nothing runs yet, and a graph may not wait for outside work
                return stream
            for other in others:
                self._make_wait(stream, other)
            fire_all(kernel, orders, stream)
            for other in others if chosen is None else ():
                self._make_wait(other, stream)
            self._keep_until_done(stream, [keep])
        return stream

    def keep_on_default(self, keep: object, size: int) -> None:
        with self._lock:
            self._batch.append(keep)
            self._batch_bytes += size
            if len(self._batch) >= _BATCH_LAUNCHES or self._batch_bytes >= _BATCH_BYTES:
                with driver.Working(self._context):
                    self._keep_until_done(DEFAULT, self._take_batch())

    def synchronize(self, stream: int | None = None) -> None:
        """Wait for one stream or for the whole device, and let go of what has been used."""
        with self._lock:
            finished = self._take_batch() if stream in (None, DEFAULT) else []
        with driver.Working(self._context):
            if stream is None:
                driver.call("cuCtxSynchronize")
            else:
                driver.call("cuStreamSynchronize", stream)
            with self._lock:
                self._release()
            finished.clear()

    def _take_batch(self) -> list[object]:
        batch, self._batch, self._batch_bytes = self._batch, [], 0
        return batch

    def _record(self, stream: int) -> int:
        event = (
            self._spare_events.pop() if self._spare_events else driver.fetch("cuEventCreate", _WITHOUT_TIMING)
        )
        driver.call("cuEventRecord", event, stream)
        return event

    def _make_wait(self, waiting: int, working: int) -> None:
        # A blocking stream and the default one wait for each other anyway.
        if DEFAULT in (waiting, working):
            flags = driver.fetch("cuStreamGetFlags", waiting or working, last=True)
            if not flags & driver.NON_BLOCKING:
                return
        event = self._record(working)
        driver.call("cuStreamWaitEvent", waiting, event, 0)
        self._spare_events.append(event)

    def _keep_until_done(self, stream: int, kept: list[object]) -> None:
        self._release()
        self._in_flight.append((self._record(stream), kept))

    def _release(self) -> None:
        query: Callable[[int], int] = driver.library().cuEventQuery
        while self._in_flight and query(self._in_flight[0][0]) != _NOT_READY:
            self._spare_events.append(self._in_flight.popleft()[0])


def refusal(status: int, kernel: str) -> LaunchError:
    return driver.failure(status, "the launch", kernel)


def fire_all(kernel: str, orders: Iterable[bytes], stream: int) -> None:
    fire = launcher()
    for order in orders:
        if status := fire(order, stream):
            raise refusal(status, kernel)
