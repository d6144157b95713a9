"""`ka.profile`: what kernels cost, as a table and as a trace."""

from __future__ import annotations

import json
import os
import threading
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

from numba_ka.interface import metering
from numba_ka.interface.metering import Event, clock
from numba_ka.runtime.traces import Span, trace_events

MOST_SPANS = 500_000  # in a trace. The rows count all

_HEADINGS = (
    "kernel",
    "back end",
    "launches",
    "seconds",
    "each, µs",
    "compiles",
    "compile seconds",
    "bytes copied",
)
_TEXT_COLUMNS = 2


@dataclass
class Row:
    """One kernel on one back end."""

    kernel: str
    backend: str
    launches: int = 0
    seconds: float = 0.0  # that the device ran it for, without checks, compiles and copies
    compiles: int = 0
    compile_seconds: float = 0.0  # with the time to load code from the disk cache
    bytes_copied: int = 0  # to a device and back, for host arrays

    def cells(self) -> tuple[str, ...]:
        each = f"{1e6 * self.seconds / self.launches:,.1f}" if self.launches else "-"
        launches = f"{self.launches:,}", f"{self.seconds:.6f}", each
        compiles = f"{self.compiles:,}", f"{self.compile_seconds:.3f}"
        return self.kernel, self.backend, *launches, *compiles, f"{self.bytes_copied:,}"


class Profile:
    """Counts the launches of all threads while its `with` block is open. `ka.profile` makes one."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._origin = clock()
        self._rows: dict[Hashable, Row] = {}
        self._spans: list[Span] = []
        self._left_out = 0
        self._running: deque[Event] = deque()  # launches whose device has not said how long they took
        self._process = os.getpid()

    def __enter__(self) -> Profile:
        if self._hear in metering.listeners:
            raise RuntimeError("this profile is open already; to nest, make another with ka.profile()")
        metering.listeners.append(self._hear)
        return self

    def __exit__(self, *_: object) -> None:
        metering.listeners.remove(self._hear)

    @property
    def rows(self) -> list[Row]:
        """The most seconds first. It waits for launches that are still running on a device."""
        with self._lock:
            self._wait()
            return sorted(map(replace, self._rows.values()), key=lambda row: -row.seconds)

    def __str__(self) -> str:
        lines = [_HEADINGS, *(row.cells() for row in self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        aligns = [str.ljust] * _TEXT_COLUMNS + [str.rjust] * (len(widths) - _TEXT_COLUMNS)
        return "\n".join(
            "  ".join(align(cell, width) for align, cell, width in zip(aligns, line, widths, strict=True))
            for line in lines
        )

    __repr__ = __str__

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a trace in Chrome's JSON format, which ui.perfetto.dev opens."""
        with self._lock:
            self._wait()
            trace: dict[str, Any] = {"traceEvents": trace_events(self._spans), "displayTimeUnit": "ns"}
            trace["otherData"] = {"events_left_out": self._left_out}
        with open(path, "w", encoding="utf-8") as file:
            json.dump(trace, file)

    def _hear(self, event: Event) -> None:
        if os.getpid() != self._process:  # a forked child may have inherited the lock as taken
            return
        with self._lock:
            if isinstance(event.duration, int):
                self._count(event)
                return
            self._running.append(event)
            while self._running and self._running[0].is_over():
                self._count(self._running.popleft())

    def _wait(self) -> None:
        while self._running:
            self._running[0].nanoseconds()  # which Ctrl-C may cut short
            self._count(self._running.popleft())

    def _count(self, event: Event) -> None:
        meter, duration = event.meter, event.nanoseconds()
        key = meter.kernel, meter.definition, meter.backend
        row = self._rows.get(key) or self._rows.setdefault(key, Row(meter.kernel, meter.backend))
        if event.kind == "launch":
            row.launches += 1
            row.seconds += duration / 1e9
        elif event.kind == "copy":
            row.bytes_copied += event.size
        else:
            row.compiles += event.kind == "compile"
            row.compile_seconds += duration / 1e9
        if len(self._spans) < MOST_SPANS:
            thread = event.thread if isinstance(event.duration, int) else None
            start = event.start - self._origin
            self._spans.append(
                Span(start, duration, event.kind, meter.kernel, meter.backend, thread, event.size)
            )
        else:
            self._left_out += 1


def profile() -> Profile:
    """`with ka.profile() as p:` counts and times each kernel's launches, compiles and copies.

    `p.rows` has a row for each kernel and back end, `str(p)` is a table, and `p.save(path)` writes a trace.
    """
    return Profile()
