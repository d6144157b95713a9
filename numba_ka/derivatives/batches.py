"""Runs a reverse derivative that has a tape: in batches of groups, and again where the tape was short."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from numba_ka.derivatives.scratch import Scratch
from numba_ka.errors import LaunchError
from numba_ka.interface.arrays import ArrayView
from numba_ka.interface.base import Backend, DeviceBackend, Executable
from numba_ka.interface.launch import Launch
from numba_ka.specialization import SMALL_LIMIT, TAPE_ARGUMENTS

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
    capacity: int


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
        self.is_finished = False
        self._order: Any = None  # the unfinished groups, the neediest first. At first they are all
        self._needs: Any = None

    def launch(self, launch: Launch) -> None:
        geometry, backend = launch.geometry, self._backend
        row = self._word * math.prod(map(min, geometry.groupsize, geometry.ndrange))
        total = geometry.groups if self._order is None else len(self._order)
        batches = list(self._plan(total, row))
        largest = max(batch.groups * batch.capacity * row for batch in batches)
        words = (
            min(1 << (largest - 1).bit_length(), max(largest, TAPE_BYTES) + 7) // 8
        )  # few sizes, to be reused
        home = backend if isinstance(backend, DeviceBackend) else None
        arrays = {
            "tape": self._scratch.empty(home, (max(words, 1),), np.dtype(np.uint64)),
            "needs": self._scratch.empty(home, (total,), np.dtype(np.int32)),
        }
        arrays["order"] = arrays["tape"] if self._order is None else backend.asarray(self._order)
        views = {
            name: home.view(a, launch.stream) if home else ArrayView.of_numpy(a) for name, a in arrays.items()
        }
        for batch in batches:
            part = self._with_tape(
                launch, views, batch, row, is_whole=self._order is None and len(batches) == 1
            )
            self._executable.launch(part)
            if home:
                home.wait(part)
        needs = home.to_numpy(arrays["needs"]) if home else arrays["needs"]
        if self._order is None:
            _capacities[self._executable] = max(int(min(needs.max(), _MOST_UNEVEN * needs.mean())), 1)
        short = np.concatenate(
            [b.first + np.flatnonzero(needs[b.first :][: b.groups] > b.capacity) for b in batches]
        )
        self.is_finished = not short.size
        if short.size:
            short = short[np.argsort(-needs[short], kind="stable")]
            self._order, self._needs = short if self._order is None else self._order[short], needs[short]

    def _plan(self, total: int, row: int) -> Iterator[_Batch]:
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
            yield (batch := _Batch(first, min(count, total - first), capacity))
            first += batch.groups

    def _with_tape(
        self, launch: Launch, views: dict[str, ArrayView], batch: _Batch, row: int, is_whole: bool
    ) -> Launch:
        geometry, start = launch.geometry, len(launch.specialization.arguments)
        place = {name: start + number for number, name in enumerate(TAPE_ARGUMENTS)}
        numbers = {"first": batch.first, "listed": int(self._order is not None), "capacity": batch.capacity}
        scalars: dict[tuple[int, ...], int] = {
            (place[name],): number for name, number in {**numbers, "stride": batch.capacity * row}.items()
        }
        for role in ("ndrange", "num_groups"):
            scalars |= {(place[role], axis): extent for axis, extent in enumerate(getattr(geometry, role))}
        if not is_whole:
            groups = (batch.groups, *[1] * (len(geometry.groupsize) - 1))
            ndrange = tuple(count * size for count, size in zip(groups, geometry.groupsize, strict=True))
            geometry = geometry._replace(ndrange=ndrange, num_groups=groups)
        return replace(
            launch,
            arrays=launch.arrays | {(place[name],): view for name, view in views.items()},
            scalars=launch.scalars | scalars,
            geometry=geometry,
            specialization=launch.specialization.with_tape(),
        )
