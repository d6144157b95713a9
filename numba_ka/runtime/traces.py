"""A profile's timeline, in the Trace Event Format of Chrome and Perfetto."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, NamedTuple


class Span(NamedTuple):
    start: int  # in nanoseconds, as is the duration
    duration: int
    kind: str
    kernel: str
    backend: str
    thread: int | None  # None for a launch that a device has timed
    size: int


def trace_events(spans: Iterable[Span]) -> list[dict[str, Any]]:
    """A track for each thread, and one for each device.

    A device's clock is not the host's, so a launch starts when it was queued, or when the one before it ends.
    """
    process, events = os.getpid(), []
    tracks: dict[str, int] = {}
    ends: dict[str, int] = {}
    for start, duration, kind, kernel, backend, thread, size in sorted(spans, key=lambda span: span.start):
        track = backend if thread is None else f"thread {thread}"
        if thread is None:
            start = max(start, ends.get(track, start))
            ends[track] = start + duration
        name = kernel if kind == "launch" else f"{kind} {kernel}"
        details = {"backend": backend} | ({"bytes": size} if kind == "copy" else {})
        place = {"pid": process, "tid": tracks.setdefault(track, len(tracks) + 1)}
        times = {"ts": start / 1000, "dur": duration / 1000}
        events.append({"ph": "X", "name": name, "cat": kind, **place, **times, "args": details})
    for track, number in tracks.items():
        events.append(
            {"ph": "M", "name": "thread_name", "pid": process, "tid": number, "args": {"name": track}}
        )
    return events
