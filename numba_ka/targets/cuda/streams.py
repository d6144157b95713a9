"""Orders a launch with the streams that its arrays belong to, and keeps its arguments alive."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from numba_ka.errors import LaunchError
from numba_ka.targets.cuda import driver
from numba_ka.targets.cuda.launcher import launcher
from numba_ka.targets.cuda.native import CAPTURED

DEFAULT = 0
LEGACY = 1  # the default stream, as DLPack and the CUDA array interface spell it

_WITHOUT_TIMING = 2
_NOT_READY = 600
# Asking whether a launch has run costs as much as a launch, so small ones are let go of together.
_BATCH_LAUNCHES, _BATCH_BYTES = 128, 2**24
_MOST_OPEN = 16
_KEPT_SHARE = 8  # the host waits rather than keep more than this fraction of the device's memory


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


def stream_for(chosen: Any, homes: Sequence[int]) -> int:
    return max(homes, default=DEFAULT) if chosen is None else handle_of(chosen)


@dataclass
class _Batch:
    """The arguments of some launches on one stream, and the event that follows the last of them."""

    event: int
    kept: list[tuple[Any, ...]] = field(default_factory=list)
    size: int = 0  # the bytes of their arrays

    def add(self, args: tuple[Any, ...], size: int) -> bool:
        """Whether it is full now."""
        self.kept.append(args)
        self.size += size
        return len(self.kept) >= _BATCH_LAUNCHES or self.size >= _BATCH_BYTES


class Queue:
    """Submits the launches of one device. `args` stay alive until their launch has run."""

    def __init__(self, context: int, memory: int) -> None:
        self._context, self._most_kept = context, memory // _KEPT_SHARE
        self._lock = threading.RLock()
        self._spare_events: list[int] = []
        self._open: dict[int, _Batch] = {}  # by stream
        self._closed: deque[_Batch] = deque()

    def submit(
        self, kernel: str, orders: Iterable[bytes], chosen: Any, homes: Sequence[int], args: Any, size: int
    ) -> int:
        """Launch on the `chosen` stream, or else on one of the arrays' `homes`, and give the stream.

        The launch comes after all that is queued on its homes. Unless the user chose a stream, they wait for
        it in turn.
        """
        stream = stream_for(chosen, homes)
        others = {DEFAULT if home == LEGACY else home for home in homes} - {stream}
        if not others:
            self.launch(kernel, orders, stream, args, size)
            return stream
        with self._lock, driver.Working(self._context):
            if driver.fetch("cuStreamIsCapturing", stream, last=True):
                others.clear()  # a graph may not wait for work outside it
            for other in others:
                self._make_wait(stream, other)
            self.launch(kernel, orders, stream, args, size)
            for other in others if chosen is None else ():
                self._make_wait(other, stream)
        return stream

    def launch(self, kernel: str, orders: Iterable[bytes], stream: int, args: Any, size: int) -> None:
        """The event is recorded each time: later on, the stream may be gone or capturing."""
        fire, status = launcher().fire_and_record, 0
        with self._lock:
            batch = self._open.get(stream) or self._begin(stream)
            for order in orders:
                if (status := fire(order, stream, batch.event)) > 0:
                    raise refusal(status, kernel)
            if status != CAPTURED and batch.add(args, size):
                self._close(stream)

    def keep_on_default(self, args: Any, size: int) -> None:
        """For a launch that has just gone to the default stream, with no event."""
        with self._lock:
            if (self._open.get(DEFAULT) or self._begin(DEFAULT)).add(args, size):
                self._close(DEFAULT)

    def synchronize(self, stream: int | None = None) -> None:
        """Wait for one stream or for the whole device, and let go of what has been used."""
        with self._lock:
            finished = [self._open.pop(handle) for handle in list(self._open) if stream in (None, handle)]
        with driver.Working(self._context):
            if stream is None:
                driver.call("cuCtxSynchronize")
            else:
                driver.call("cuStreamSynchronize", stream)
            with self._lock:
                self._spare_events += [batch.event for batch in finished]
                self._release()

    def _event(self) -> int:
        if self._spare_events:
            return self._spare_events.pop()
        with driver.Working(self._context):
            return driver.fetch("cuEventCreate", _WITHOUT_TIMING)

    def _begin(self, stream: int) -> _Batch:
        if len(self._open) >= _MOST_OPEN:
            self._close(next(handle for handle in self._open if handle != DEFAULT))
        batch = self._open[stream] = _Batch(self._event())
        return batch

    def _close(self, stream: int) -> None:
        batch = self._open.pop(stream)
        with driver.Working(self._context):
            if stream == DEFAULT:
                driver.call("cuEventRecord", batch.event, stream)
            self._release()
            # A loop that makes new arrays faster than the GPU uses them must not fill its memory.
            while len(self._closed) > 1 and self._kept_bytes() > self._most_kept:
                driver.call("cuEventSynchronize", self._closed[0].event)
                self._release()
        self._closed.append(batch)

    def _kept_bytes(self) -> int:
        """Roughly. The same arguments count once, and the largest set, which is in use, not at all."""
        sizes = {tuple(map(id, args)): batch.size for batch in self._closed for args in batch.kept[-1:]}
        return sum(sizes.values()) - max(sizes.values(), default=0)

    def _release(self) -> None:
        query = driver.library().cuEventQuery
        while self._closed and query(self._closed[0].event) != _NOT_READY:
            self._spare_events.append(self._closed.popleft().event)

    def _make_wait(self, waiting: int, working: int) -> None:
        # A blocking stream and the default one wait for each other anyway.
        if DEFAULT in (waiting, working):
            flags = driver.fetch("cuStreamGetFlags", waiting or working, last=True)
            if not flags & driver.NON_BLOCKING:
                return
        event = self._event()
        driver.call("cuEventRecord", event, working)
        driver.call("cuStreamWaitEvent", waiting, event, 0)
        self._spare_events.append(event)


def refusal(status: int, kernel: str) -> LaunchError:
    return driver.failure(status, "the launch", kernel)
