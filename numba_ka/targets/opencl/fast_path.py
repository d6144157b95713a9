"""Repeats a launch without the full checks, which for arrays laid out like earlier ones come out the same."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pyopencl.array import Array

from numba_ka.errors import KernelError
from numba_ka.interface import fit
from numba_ka.interface.arrays import ArrayView
from numba_ka.interface.base import Shortcut
from numba_ka.interface.geometry import Geometry
from numba_ka.interface.launch import Launch, Path, plain_number
from numba_ka.targets.gpu.guards import KindTests, define, variable_name
from numba_ka.targets.opencl.arrays import device_of, view_of

if TYPE_CHECKING:
    from numba_ka.targets.opencl.backend import OpenCLBackend
    from numba_ka.targets.opencl.executable import OpenCLExecutable

_MOST_LAYOUTS = 256

_TEMPLATE = """
def take_apart(args, ndrange, groupsize):
    {checks}
    return ndrange, {{{arrays}}}, {{{scalars}}}
"""


def make_shortcut(backend: OpenCLBackend, executable: OpenCLExecutable, launch: Launch) -> Shortcut | None:
    try:
        source = KindTests(launch)
    except fit.Unsupported:
        return None
    if not all(isinstance(source.kinds[path].sample, Array) for path in launch.arrays):
        return None
    text = _TEMPLATE.format(
        checks="\n    ".join(source.lines),
        arrays=", ".join(f"{path}: view_of({variable_name(path)})" for path in launch.arrays),
        scalars=", ".join(f"{path}: plain({variable_name(path)})" for path in launch.scalars),
    )
    take_apart = define(text, "take_apart", source.constants | {"view_of": view_of, "plain": plain_number})
    return _Repeater(backend, executable, launch, take_apart)


class _Repeater:
    def __init__(
        self, backend: OpenCLBackend, executable: OpenCLExecutable, launch: Launch, take_apart: Any
    ) -> None:
        self._backend, self._executable, self._take_apart = backend, executable, take_apart
        self._precedent = fit.Precedent(launch, executable.facts.uses_groups)
        self._sample = self._precedent.launch
        self._geometries: dict[tuple[Any, ...], Geometry | None] = {}  # None: compiled for other launches

    def __call__(self, args: tuple[Any, ...], ndrange: Any, groupsize: Any, stream: Any) -> bool:
        if not (parts := self._take_apart(args, ndrange, groupsize)):
            return False
        ndrange, views, scalars = parts
        try:
            if (geometry := self._geometry(ndrange, views)) is None:
                return False
            call = self._executable.prepare(
                replace(
                    self._sample, args=args, arrays=views, scalars=scalars, geometry=geometry, stream=stream
                )
            )
        except KernelError:
            return False  # the full checks say what is wrong, and where
        self._executable.enqueue(call)
        return True

    def _geometry(self, ndrange: Any, views: dict[Path, ArrayView]) -> Geometry | None:
        spaces = [view.space for view in views.values()]
        key = (
            ndrange,
            *(
                (
                    v.address,
                    v.shape,
                    v.strides,
                    v.dtype,
                    v.readonly,
                    spaces.index(v.space),
                    device_of(v.owner),
                )
                for v in views.values()
            ),
        )
        try:
            return self._geometries[key]
        except KeyError:
            if len(self._geometries) >= _MOST_LAYOUTS:
                self._geometries.clear()
            geometry = self._geometries[key] = self._check(ndrange, views)
            return geometry

    def _check(self, ndrange: Any, views: dict[Path, ArrayView]) -> Geometry | None:
        backend, facts, wanted = self._backend, self._executable.facts, self._sample.specialization
        launch = self._precedent.relaunch(views, ndrange)
        suits = (
            all(backend.locate(view.owner) is backend for view in views.values())
            and bool(fit.overlapping_pairs(wanted.arguments, views)) != wanted.disjoint
            and not any(views[path].readonly for path in facts.written)
        )
        return launch.geometry if launch and suits else None
