"""The fast path of a launch with a tape, whose arguments the back end's own takes like any others."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba_ka.derivatives.batches import Batches
from numba_ka.derivatives.runs import Run
from numba_ka.derivatives.scratch import Scratch, allocators_for
from numba_ka.errors import LaunchError
from numba_ka.interface.base import DeviceBackend, Shortcut
from numba_ka.interface.geometry import make_geometry
from numba_ka.interface.launch import Launch
from numba_ka.runtime import adapters
from numba_ka.runtime.prepare import Settings


def taped_shortcut(
    run: Run, sample: Launch, settings: Settings, finish: Callable[..., None]
) -> Shortcut | None:
    """`finish` takes the batches and the shortcut's arguments, and runs the groups whose tape was short."""
    (target, _, arguments, staging), executable = run.prepared, run.version.executable
    if not run.is_direct or staging or run.version.global_arrays.arrays or arguments.may_be_managed():
        return None
    given = arguments.given + sample.args[len(arguments.given) :]
    if not (inner := adapters.make_shortcut(executable, sample, given, [])):
        return None
    place = target.place_of(sample) if isinstance(target, DeviceBackend) else None
    allocators = allocators_for(target, sample)

    def shortcut(args: tuple[Any, ...], ndrange: Any, groupsize: Any, stream: Any) -> bool:
        try:
            sizes = settings.groupsize if groupsize is None else groupsize
            geometry = make_geometry(ndrange, sizes, settings.full_groups)
        except LaunchError:
            return False
        with Scratch((place, "waited for"), allocators) as scratch:
            batches = Batches(executable, target, scratch)
            if not geometry.items or not batches.launch_whole(
                geometry, lambda tape: inner(args + tape, ndrange, groupsize, stream)
            ):
                return False
            if not batches.is_finished:
                finish(batches, args, ndrange, groupsize, stream)
        return True

    return shortcut
