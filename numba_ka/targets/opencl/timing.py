"""Times launches for `ka.profile`. Only a queue that was made for it keeps times, so they go through one."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import pyopencl as cl

from numba_ka.targets.opencl.pending import has_ended


@lru_cache(maxsize=8)
def timing_queue(queue: Any, context: Any) -> Any:
    """The stand-in for `queue`. The cache keeps its context alive."""
    return cl.CommandQueue(context, queue.device, cl.command_queue_properties.PROFILING_ENABLE)


class EventTime(NamedTuple):
    """A `DeviceTime`."""

    first: Any  # the events of a launch's pieces
    last: Any
    context: Any  # which they must not outlive

    def is_known(self) -> bool:
        return has_ended(self.last)

    def wait(self) -> int:
        try:
            self.last.wait()
            return self.last.profile.end - self.first.profile.start
        except cl.Error:  # the next wait for the device raises it
            return 0
