"""All the checks of a launch, which end in a back end and a `Launch`."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from numba_ka.errors import LaunchError
from numba_ka.interface import fit, labelled, registry
from numba_ka.interface.base import Backend, DeviceBackend, Executable
from numba_ka.interface.geometry import Geometry, make_geometry
from numba_ka.interface.launch import Launch
from numba_ka.runtime import host_copies
from numba_ka.runtime.arguments import Arguments
from numba_ka.runtime.staging import Staging
from numba_ka.source import caller_level
from numba_ka.specialization import Options


class Settings(NamedTuple):
    """What the decorator was given."""

    groupsize: tuple[int, ...] | None = None
    full_groups: bool = False
    cache: bool = True
    options: Options = Options()
    always_checked: bool = False  # bounds, whatever $NUMBA_BOUNDSCHECK says


class Prepared(NamedTuple):
    backend: Backend
    launch: Launch
    arguments: Arguments
    staging: Staging | host_copies.HostCopies | None

    def check_writable(self, executable: Executable) -> None:
        copied = executable.facts.derivative.copied if executable.facts.derivative else ()
        for path, location in executable.facts.written.items():
            if path in self.launch.arrays and path not in copied and self.launch.arrays[path].readonly:
                problem = "is read-only"
                if self.arguments.is_copy(path):
                    problem = "can only be exported as a copy, so it is read-only"
                remedy = labelled.write_remedy(self.arguments.foreign.get(path))
                raise LaunchError(
                    f"argument {self.arguments.name(path)} {problem}, but the kernel writes to it; "
                    + (remedy or "pass a writable array, such as a copy"),
                    location=location,
                )


def prepare(
    settings: Settings,
    arguments: Arguments,
    ndrange: Any,
    groupsize: Any,
    backend: str | Backend | None,
    stream: Any,
    find_backend: Callable[[Any], Backend] = registry.backend,
) -> Prepared:
    sizes = settings.groupsize if groupsize is None else groupsize
    geometry = make_geometry(ndrange, sizes, settings.full_groups)
    target = _choose_backend(arguments, backend, find_backend)
    _check_group(geometry, target)
    is_copied = bool(arguments.homes) and target.on_host
    if stream is not None and target.on_host and not is_copied:
        raise LaunchError(f"back end {target.name!r} has no streams; leave out stream=")

    views = arguments.views(stream)
    staging: Staging | host_copies.HostCopies | None = None
    if is_copied:
        staging = host_copies.HostCopies(arguments, views, stream)
        views = staging.views
    elif isinstance(target, DeviceBackend) and (len(views) > len(arguments.homes) or not views):
        staging = Staging(target, views)
        views = staging.views
    specs = arguments.specs(views, target.wide_alignment)
    specialization = fit.specialize(specs, views, geometry, target.options(_options(settings)), target.traits)
    launch = Launch(
        arguments.args,
        views,
        arguments.scalars,
        geometry,
        specialization,
        stream,
        groupsize,
        settings.full_groups,
        target.wide_alignment,
    )
    launch.all_sizes_fixed = target.fixes_sizes
    if target.fixes_sizes and (short_sizes := fit.short_sizes(launch)):
        launch.specialization = replace(specialization, sizes=short_sizes)
    launch.variant = target.variant(launch)
    return Prepared(target, launch, arguments, staging)


def _options(settings: Settings) -> Options:
    """As in Numba, $NUMBA_BOUNDSCHECK overrides the decorator either way."""
    if settings.always_checked:
        return replace(settings.options, boundscheck=True)
    if text := os.environ.get("NUMBA_BOUNDSCHECK"):
        try:
            return replace(settings.options, boundscheck=bool(int(text)))
        except ValueError:
            problem = f"$NUMBA_BOUNDSCHECK is ignored: it must be 1 or 0, but is {text!r}"
            warnings.warn(problem, RuntimeWarning, stacklevel=caller_level())
    return settings.options


def _choose_backend(
    arguments: Arguments, asked: str | Backend | None, find_backend: Callable[[Any], Backend]
) -> Backend:
    if not arguments.homes:
        return find_backend(asked)
    first, home = next(iter(arguments.homes.items()))
    for path, other in arguments.homes.items():
        if other is not home:
            raise LaunchError(
                f"argument {arguments.name(first)} is on {home.name!r}, but {arguments.name(path)} is on "
                f"{other.name!r}; move one with ka.backend({home.name!r}).asarray(x)"
            )
    if (inspector := host_copies.inspector(asked, find_backend)) is not None:
        return inspector
    if asked is not None and (target := find_backend(asked)) is not home:
        raise LaunchError(
            f"argument {arguments.name(first)} is on {home.name!r}, but the launch asks for {target.name!r}; "
            f"leave out backend=, or move it with ka.backend({target.name!r}).asarray(x)"
        )
    return home


def _check_group(geometry: Geometry, backend: Backend) -> None:
    need, limit = math.prod(geometry.groupsize), backend.limits.group_items
    if need > limit:
        raise LaunchError(
            f"groupsize {geometry.groupsize} has {need:,} items, but back end {backend.name!r} allows "
            f"{limit:,} a group; choose a smaller groupsize",
            need=need,
            limit=limit,
        )
