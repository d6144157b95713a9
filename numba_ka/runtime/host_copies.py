"""Runs a launch with device arrays on `debug` or `python`: copies them in, and back what it wrote."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from numba_ka.errors import LaunchError
from numba_ka.interface import registry
from numba_ka.interface.arrays import ArrayView
from numba_ka.interface.base import Backend, DeviceBackend, Executable
from numba_ka.interface.launch import Launch, Path
from numba_ka.interface.metering import clock
from numba_ka.numba_bridge import cuda
from numba_ka.runtime.arguments import Arguments
from numba_ka.runtime.staging import overlapping_sets

_ALIGNMENT = 64


def _default_inspects() -> bool:
    choice = registry.default_choice()
    return str(getattr(choice, "name", choice)).partition(":")[0] in registry.INSPECTORS


def _is_asked_for_all() -> bool:
    """By `ka.use`, or else by the environment."""
    if (asked := registry.takes_device_arrays.get()) is not None:
        return asked
    name = registry.DEVICE_VARIABLE
    if (text := os.environ.get(name, "")) not in ("", "0", "1"):
        raise LaunchError(f"${name} must be 1 or 0, but is {text!r}")
    if text == "1" and not (registry.chosen.get() or os.environ.get(registry.VARIABLE)):
        raise LaunchError(f"${name} is set, but ${registry.VARIABLE} is not; set that to debug or python")
    return text == "1"


def inspector(asked: str | Backend | None, find_backend: Callable[[Any], Backend]) -> Backend | None:
    """The back end that takes this launch away from its arrays' device, if any does."""
    if asked is None and not (_is_asked_for_all() and _default_inspects()):
        return None
    target = find_backend(asked)
    return target if target.name in registry.INSPECTORS else None


def may_take_over(arguments: Arguments, asked: str | Backend | None) -> bool:
    """Whether the next launch like this one may be sent to the host, so that no fast path may take it."""
    return bool(arguments.homes) and asked is None and _default_inspects()


def _on_host(views: dict[Path, ArrayView]) -> dict[Path, np.ndarray[Any, Any]]:
    """Empty arrays that lie as these do. The pages in their gaps are never touched, and so take no memory."""
    low, high = min(view.span[0] for view in views.values()), max(view.span[1] for view in views.values())
    try:
        memory = np.empty(high - low + _ALIGNMENT, np.uint8)
    except MemoryError:
        raise LaunchError(f"the host has no room to copy {high - low:,} bytes; use smaller arrays") from None
    start = (low - ArrayView.of_numpy(memory).address) % _ALIGNMENT
    return {
        path: np.ndarray(view.shape, view.dtype, memory, start + view.address - low, view.strides)
        for path, view in views.items()
    }


class HostCopies:
    """The plan for the device arrays among `views`. Its own `views` are as the host will see them."""

    def __init__(self, arguments: Arguments, views: dict[Path, ArrayView], stream: Any) -> None:
        self._stream = stream
        self._originals: dict[Path, tuple[DeviceBackend, Any]] = {}
        spaces: dict[Hashable, dict[Path, ArrayView]] = defaultdict(dict)
        for path, home in arguments.homes.items():
            assert isinstance(home, DeviceBackend)
            self._originals[path] = home, arguments.foreign[path]
            spaces[views[path].space][path] = views[path]
        self.views = dict(views)
        for space in spaces.values():
            for members in overlapping_sets(space):
                for path, copy in _on_host(members).items():
                    self.views[path] = ArrayView.of_numpy(copy)._replace(readonly=views[path].readonly)

    def run(self, executable: Executable, launch: Launch) -> None:
        """Blocks. What a kernel wrote before it raised is kept."""
        if hasattr(self._stream, "finish"):  # an OpenCL queue. CUDA's back end waits for all its streams
            self._stream.finish()
        with cuda.originals():
            for path, (home, array) in self._originals.items():
                start, copy = clock(), self.views[path].owner
                copy[...] = home.to_numpy(array)
                executable.meter.record("copy", start, size=copy.nbytes)
        try:
            executable.launch(launch)
        finally:
            self._copy_back(executable)

    def _copy_back(self, executable: Executable) -> None:
        with cuda.originals():
            for path, (home, array) in self._originals.items():
                if path in executable.facts.written:
                    start, copy = clock(), self.views[path].owner
                    home.copyto(array, copy)
                    executable.meter.record("copy", start, size=copy.nbytes)
