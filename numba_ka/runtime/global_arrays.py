"""Adds to a launch the global arrays that its code reads, with the contents that they have as it starts."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from numba_ka.dependencies.trace import Trace
from numba_ka.errors import LaunchError
from numba_ka.interface import fit
from numba_ka.interface.arrays import ArrayView, host_array, record_view
from numba_ka.interface.base import DeviceBackend, Executable
from numba_ka.interface.metering import Meter, clock
from numba_ka.runtime.prepare import Prepared

HostArray = np.ndarray[Any, Any]

_MOST_COPIED_BYTES = 2**18  # beyond these, the general path is quicker than a needless copy


class _Mirror:
    """An array's copy on a device. A change makes a new one, so launches under way or bound keep theirs."""

    def __init__(self, upload: Callable[[HostArray], Any]) -> None:
        self._upload = upload
        self._latest: tuple[bytes, Any] | None = None

    def of(self, source: Any, meter: Meter) -> Any:
        array, latest = _on_host(source), self._latest
        contents: Any = array if array.flags.c_contiguous else array.tobytes()
        if latest is None or not latest[0].startswith(contents):  # which, unlike `==`, needs no copy
            start, image = clock(), contents if isinstance(contents, bytes) else array.tobytes()
            latest = self._latest = image, self._upload(np.ndarray(array.shape, array.dtype, image))
            meter.record("copy", start, size=len(image))
        return latest[1]


# Kernels share them. Contents are compared, so an `id` that is used again does no harm.
_mirrors: WeakValueDictionary[Hashable, _Mirror] = WeakValueDictionary()


def _mirror(array: Any, backend: DeviceBackend, place: Hashable) -> _Mirror:
    key = id(array), array.shape, array.dtype, backend, place
    return _mirrors.get(key) or _mirrors.setdefault(key, _Mirror(partial(backend.resident, place=place)))


def _on_host(array: Any) -> HostArray:
    if type(array) is np.ndarray:
        return array
    return record_view(array) if isinstance(array, np.void) else np.asarray(host_array(array))


def _copy(array: Any) -> HostArray:
    return _on_host(array).copy()


class GlobalArrays:
    """Those of one version of a kernel. Its operands are what a back end is passed for them."""

    def __init__(self, trace: Trace, executable: Executable) -> None:
        found = trace.global_arrays
        self.arrays = [each.array for each in found]
        self.mirrors: list[_Mirror] = []  # the latest, which live only while something holds them
        self._specs = tuple(each.spec for each in found)
        self._meter, self._written = executable.meter, executable.facts.written

    def snapshot(self, prepared: Prepared) -> list[Any]:
        """Operands that keep the present contents."""
        if isinstance(prepared.backend, DeviceBackend):
            return [upload() for upload in self._uploads(prepared.backend, prepared)]
        return list(map(_copy, self.arrays))

    def operands(self, prepared: Prepared) -> list[Any]:
        """For a launch that starts at once. The host uses an array in place, unless the launch writes it."""
        owners = (view.owner for path, view in prepared.launch.arrays.items() if path in self._written)
        written = [owner for owner in owners if isinstance(owner, np.ndarray)]
        arrays = list(map(_on_host, self.arrays))
        overlaps = [any(np.may_share_memory(array, other) for other in written) for array in arrays]
        if any(overlaps) and prepared.launch.specialization.options.freeze_globals:
            # numba.cuda, of whose globals only device arrays get here, would let the kernel see its writes.
            raise LaunchError("it writes an argument that it also captures; read the argument instead")
        if not prepared.backend.on_host:
            return self.snapshot(prepared)
        return [array.copy() if overlap else array for array, overlap in zip(arrays, overlaps, strict=True)]

    def attach(self, prepared: Prepared, operands: Sequence[Any]) -> Prepared:
        """The launch with these after its own arguments."""
        if not operands:
            return prepared
        backend, launch = prepared.backend, prepared.launch
        arrays = dict(launch.arrays)
        for position, operand in enumerate(operands, len(launch.args)):
            if isinstance(backend, DeviceBackend):
                arrays[position,] = backend.view(operand, launch.stream)
            else:
                arrays[position,] = ArrayView.of_numpy(operand)
        specialization = launch.specialization.with_global_arrays(self._specs)
        return prepared._replace(launch=replace(launch, arrays=arrays, specialization=specialization))

    def sources(self, prepared: Prepared) -> list[Any] | None:
        """For a fast path: each operand, or a function that gives it. None if there can be no fast path."""
        if not self.arrays:
            return []
        if isinstance(prepared.backend, DeviceBackend):
            return self._uploads(prepared.backend, prepared)
        launch = self.attach(prepared, list(map(_on_host, self.arrays))).launch
        if not fit.overlapping_pairs(launch.specialization.arguments, launch.arrays):
            return [a if type(a) is np.ndarray else partial(_on_host, a) for a in self.arrays]
        # A guard that lets some arrays overlap cannot tell which.
        if sum(array.nbytes for array in self.arrays) > _MOST_COPIED_BYTES:
            return None
        return [partial(_copy, array) for array in self.arrays]

    def _uploads(self, backend: DeviceBackend, prepared: Prepared) -> list[Callable[[], Any]]:
        place = backend.place_of(prepared.launch) if self.arrays else None
        mirrors = self.mirrors = [_mirror(array, backend, place) for array in self.arrays]
        return [partial(m.of, array, self._meter) for m, array in zip(mirrors, self.arrays, strict=True)]
