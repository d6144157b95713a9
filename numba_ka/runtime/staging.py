"""Runs a launch with host arrays on a device: copies them in, and copies back what may have been written."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from numba_ka.errors import LaunchError
from numba_ka.interface.arrays import HOST, ArrayView, c_strides
from numba_ka.interface.base import DeviceBackend, Executable
from numba_ka.interface.launch import Launch, Path
from numba_ka.interface.metering import clock

Bytes = np.ndarray[Any, np.dtype[np.uint8]]

_ALIGNMENT = 16


class _Region:
    """One device allocation: a single array, or several that overlap on the host and so must there."""

    def __init__(self, members: dict[Path, ArrayView]) -> None:
        self._members = members
        first = next(iter(members.values()))
        self._low = min(view.span[0] for view in members.values())
        self._high = max(view.span[1] for view in members.values())
        self._in_place = len(members) == 1 and first.layout != "A"
        self._compact = len(members) == 1 and not self._in_place and not may_overlap_itself(first)
        if self._compact:
            self._size = first.owner.nbytes
            packed = first._replace(
                address=0, strides=c_strides(first.shape, first.dtype.itemsize), space=self
            )
            self.views = dict.fromkeys(members, packed)
        else:
            # Padding in front aligns the most demanding array, even if the host did not.
            anchor = max(members.values(), key=lambda view: view.dtype.alignment)
            base = self._low - (self._low - anchor.address) % _ALIGNMENT
            self._size = self._high - base
            self.views = {
                path: view._replace(address=view.address - base, space=self) for path, view in members.items()
            }

    def _host_bytes(self) -> Bytes:
        interface = {"data": (self._low, False), "shape": (self._high - self._low,), "typestr": "|u1"}
        return np.asarray(SimpleNamespace(__array_interface__={**interface, "version": 3}))

    def _within(self, image: Bytes, path: Path) -> np.ndarray[Any, Any]:
        view = self.views[path]
        return np.ndarray(view.shape, view.dtype, image, view.address, view.strides)

    def image(self) -> Bytes:
        """What the device's copy starts as. Never empty, since devices refuse empty allocations."""
        if self._size == 0:
            return np.zeros(_ALIGNMENT, np.uint8)
        if self._in_place:
            return self._host_bytes()
        image = np.empty(self._size, np.uint8)
        if self._compact:
            for path, view in self._members.items():
                self._within(image, path)[...] = view.owner
        else:
            image[self._size - (self._high - self._low) :] = self._host_bytes()
        return image

    def is_among(self, written: Collection[Path]) -> bool:
        return self._size > 0 and any(path in written for path in self._members)

    def restore(self, image: Bytes, written: Collection[Path]) -> None:
        """Copy back element by element, which leaves alone whatever lies between them."""
        if not self._in_place:
            for path, view in self._members.items():
                if path in written:
                    view.owner[...] = self._within(image, path)


def may_overlap_itself(view: ArrayView) -> bool:
    reach = view.dtype.itemsize
    for stride, extent in sorted(zip(map(abs, view.strides), view.shape, strict=True)):
        if extent > 1 and stride < reach:
            return True
        reach += (extent - 1) * stride
    return False


def overlapping_sets(views: dict[Path, ArrayView]) -> list[dict[Path, ArrayView]]:
    sets: list[dict[Path, ArrayView]] = []
    end = 0
    for path, view in sorted(views.items(), key=lambda item: item[1].span):
        low, high = view.span
        if low == high:
            sets.insert(0, {path: view})
            continue
        if low >= end:
            sets.append({})
        sets[-1][path] = view
        end = max(end, high)
    return sets


class Staging:
    """The plan for the host arrays among `views`. Its own `views` are as the device will see them."""

    def __init__(self, backend: DeviceBackend, views: dict[Path, ArrayView]) -> None:
        self._backend = backend
        on_host = {path: view for path, view in views.items() if view.space is HOST}
        self._regions: list[_Region] = []
        self.views = dict(views)
        for members in overlapping_sets(on_host):
            reached = {path: found for path, view in members.items() if (found := backend.reach(view))}
            if len(reached) == len(members):
                self.views.update(reached)
            else:
                self._regions.append(_Region(members))
                self.views.update(self._regions[-1].views)

    def run(self, executable: Executable, launch: Launch) -> None:
        """Blocks. As on the CPU, what a kernel wrote before it raised is kept."""
        arrays = dict(launch.arrays)
        copies = []
        for region in self._regions:
            start, image = clock(), region.image()
            copy = self._backend.upload(image, launch)
            executable.meter.record("copy", start, size=image.nbytes)
            copies.append((region, image, copy))
            for path, view in region.views.items():
                address = copy.address + view.address
                arrays[path] = view._replace(address=address, owner=copy.owner, space=copy.space)
        launch = replace(launch, arrays=arrays)
        executable.launch(launch)
        try:
            self._backend.wait(launch)
        except LaunchError:  # the device failed, and has nothing to give back
            raise
        except Exception:
            self._copy_back(copies, executable, launch)
            raise
        self._copy_back(copies, executable, launch)

    def _copy_back(
        self, copies: list[tuple[_Region, Bytes, ArrayView]], executable: Executable, launch: Launch
    ) -> None:
        written = executable.facts.written
        for region, image, copy in copies:
            if region.is_among(written):
                start = clock()
                self._backend.download(copy, image, launch)
                region.restore(image, written)
                executable.meter.record("copy", start, size=image.nbytes)
