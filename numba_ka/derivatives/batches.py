"""Runs a reverse derivative that has a tape: in batches of groups, and again where the tape was short."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from numba_ka.derivatives.scratch import Scratch
from numba_ka.errors import LaunchError
from numba_ka.interface.arrays import ArrayView
from numba_ka.interface.base import Backend, DeviceBackend, Executable
from numba_ka.interface.geometry import Geometry
from numba_ka.interface.launch import Launch
from numba_ka.specialization import SMALL_LIMIT

TAPE_BYTES = 2**29  # unless one group alone needs more
MOST_GROUP_BYTES = SMALL_LIMIT - 2**16
_HOST_BYTES = 2**23  # a batch on the CPU, if it then has enough groups: its tape may stay in the caches
_GROUPS_A_THREAD = 8
_FIRST_CAPACITY = 16  # words for each item
_MOST_UNEVEN = 8  # a group that needs this many times the mean does not set the capacity of all

# What each executable's last launch needed, as a guess for its next.
_capacities: WeakKeyDictionary[Executable, int] = WeakKeyDictionary()


class _Batch(NamedTuple):
    first: int  # among the groups that are yet to run
    groups: int
    capacity: int  # words for each item
    stride: int  # bytes for each group


class Batches(Executable):
    """Each `launch` runs the groups that have yet to finish, on new copies of what the kernel writes."""

    def __init__(self, executable: Executable, backend: Backend, scratch: Scratch) -> None:
        super().__init__(executable.name, executable.facts)
        self.meter, self._executable, self._backend, self._scratch = (
            executable.meter,
            executable,
            backend,
            scratch,
        )
        assert executable.facts.derivative is not None
        self._word = executable.facts.derivative.tape_word
        self._home = backend if isinstance(backend, DeviceBackend) else None
        self.is_finished = self.is_staged = False
        self.sample: Launch | None = None  # for a fast path: the launch, if it was a single batch
        self._order: Any = None  # the unfinished groups, the neediest first. At first they are all
        self._needs: Any = None

    def launch(self, launch: Launch) -> None:
        batches = self._plan(launch.geometry)
        is_whole = self._order is None and len(batches) == 1
        order = self._order
        if self._home and order is not None:
            order = self._home.resident(order, self._home.place_of(launch))
        arrays = self._arrays(batches, order)
        for batch in batches:
            part = self._with_tape(
                launch, _arguments(arrays, batch, launch.geometry, self._order is not None)
            )
            self.sample = part if is_whole else None
            part = part if is_whole else replace(part, geometry=_narrowed(part.geometry, batch))
            self._executable.launch(part)
            if self._home and self.is_staged:  # such a launch has its reports to itself
                self._home.wait(part)
        self._collect(arrays[1], batches)

    def launch_whole(self, geometry: Geometry, run: Callable[[tuple[Any, ...]], bool]) -> bool:
        """The first launch, by a fast path that takes the tape's arguments, if one batch will do."""
        if len(batches := self._plan(geometry)) > 1:
            return False
        arrays = self._arrays(batches, None)
        if has_run := run(_arguments(arrays, batches[0], geometry, listed=False)):
            self._collect(arrays[1], batches)
        return has_run

    def _arrays(self, batches: list[_Batch], order: Any) -> tuple[Any, ...]:
        """The tape, what each group needed of it, and the order of the groups."""
        largest = max(batch.groups * batch.stride for batch in batches)
        size = min(1 << (largest - 1).bit_length(), max(largest, TAPE_BYTES) + 7)  # few sizes, to be reused
        tape = self._scratch.empty(self._home, (max(size // 8, 1),), np.dtype(np.uint64))
        needs = self._scratch.empty(self._home, (sum(batch.groups for batch in batches),), np.dtype(np.int32))
        if order is None:
            order = self._scratch.empty(self._home, (1,), np.dtype(np.int64))
        return tape, needs, order

    def _collect(self, reported: Any, batches: list[_Batch]) -> None:
        """It waits for the device."""
        needs = self._home.to_numpy(reported) if self._home else reported
        most = int(needs.max())
        if self._order is None:
            _capacities[self._executable] = max(min(most, _MOST_UNEVEN * int(needs.sum()) // len(needs)), 1)
        self.is_finished = most <= batches[-1].capacity
        if self.is_finished:
            return
        capacities = np.repeat([batch.capacity for batch in batches], [batch.groups for batch in batches])
        short = np.flatnonzero(needs > capacities)
        short = short[np.argsort(-needs[short], kind="stable")]
        self._order, self._needs = short if self._order is None else self._order[short], needs[short]
        self.is_finished = not short.size

    def _plan(self, geometry: Geometry) -> list[_Batch]:
        row = self._word * math.prod(map(min, geometry.groupsize, geometry.ndrange))
        total, batches = geometry.groups if self._order is None else len(self._order), []
        guess = min(_capacities.get(self._executable, _FIRST_CAPACITY), TAPE_BYTES // row or 1)
        threads, first = getattr(self._backend, "threads", 0), 0
        while first < total:
            capacity = guess if self._order is None else int(self._needs[first])
            if (size := capacity * row) > MOST_GROUP_BYTES:
                raise LaunchError(
                    f"the reverse sweep of one group must remember at least {size:,} bytes, but the limit is "
                    f"{MOST_GROUP_BYTES:,}, and the derivatives are incomplete; use smaller groups, or split "
                    "the kernel's longest loop over several launches",
                    need=size,
                    limit=MOST_GROUP_BYTES,
                )
            count = max(TAPE_BYTES // size, 1)
            if threads and not self._backend.traits.checked:  # a checker sees no race between batches
                count = min(count, max(_HOST_BYTES // size, _GROUPS_A_THREAD * threads))
            batches.append(_Batch(first, min(count, total - first), capacity, size))
            first += count
        return batches

    def _with_tape(self, launch: Launch, arguments: tuple[Any, ...]) -> Launch:
        arrays, scalars, home = dict(launch.arrays), dict(launch.scalars), self._home
        for place, argument in enumerate(arguments, len(launch.specialization.arguments)):
            if isinstance(argument, tuple):
                scalars |= {(place, axis): extent for axis, extent in enumerate(argument)}
            elif isinstance(argument, int):
                scalars[place,] = argument
            else:
                arrays[place,] = home.view(argument, launch.stream) if home else ArrayView.of_numpy(argument)
        specialization = launch.specialization.with_tape()
        return replace(
            launch,
            args=launch.args + arguments,
            arrays=arrays,
            scalars=scalars,
            specialization=specialization,
        )


def _arguments(arrays: tuple[Any, ...], batch: _Batch, geometry: Geometry, listed: bool) -> tuple[Any, ...]:
    """In the order of `specialization.TAPE_ARGUMENTS`."""
    return (
        *arrays,
        batch.first,
        int(listed),
        batch.capacity,
        batch.stride,
        geometry.ndrange,
        geometry.num_groups,
    )


def _narrowed(geometry: Geometry, batch: _Batch) -> Geometry:
    """Whole groups, in a row."""
    groups = (batch.groups, *[1] * (len(geometry.groupsize) - 1))
    return geometry._replace(ndrange=tuple(map(operator.mul, groups, geometry.groupsize)), num_groups=groups)
