"""The checker's memory for one pass over a launch."""

from __future__ import annotations

import ctypes
import math
import mmap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from numba_ka.errors import LaunchError
from numba_ka.interface import unwritten
from numba_ka.interface.arrays import HOST, ArrayView, c_strides
from numba_ka.interface.launch import Launch, Path
from numba_ka.targets.debug.cell_map import lay_out
from numba_ka.targets.debug.native import records
from numba_ka.targets.debug.policy import Policy
from numba_ka.targets.debug.tables import Tables

POLL_LIMIT = 2**26  # a second or two

_SPACES = {"global": records.GLOBAL, "shared": records.SHARED, "private": records.PRIVATE}
_WRITES = 1 << records.WRITE | 1 << records.ATOMIC_WRITE
_OVERLAP_EFFORT = 10_000
_SPARSE_BYTES = 2**20


def _may_overlap(first: ArrayView, second: ArrayView) -> bool:
    try:
        return np.shares_memory(first.owner, second.owner, max_work=_OVERLAP_EFFORT)  # type: ignore[arg-type,unused-ignore]
    except np.exceptions.TooHardError:
        return True


class Shadow:
    """Keeps alive all that `run` points to. `views` has each root's place; a declared one starts at 0."""

    def __init__(
        self, tables: Tables, launch: Launch, names: Mapping[Path, str], policy: Policy, *, backward: bool
    ) -> None:
        self.tables = tables
        self.names = [names.get(root.path, root.name) for root in tables.roots]
        self._policy = policy
        self._flags = unwritten_flags(launch)
        if policy.waives_new_arrays:
            for flags in self._flags.values():
                flags[...] = 0
        self.views: dict[int, ArrayView] = {}
        for number, root in enumerate(tables.roots):
            if root.space == "global":
                self.views[number] = launch.arrays[root.path]
            elif root.dtype is not None:
                strides = c_strides(root.shape, root.dtype.itemsize)
                self.views[number] = ArrayView(0, root.shape, strides, root.dtype, False, None, HOST)
        self._kept: list[Any] = []
        self._members = math.prod(launch.geometry.groupsize)
        self._roots = (records.Root * len(tables.roots))()
        try:
            self.group_times = np.zeros(launch.geometry.groups, np.int64)
            for region in self._regions():
                self._cover(region)
        except (MemoryError, OSError) as error:
            raise LaunchError(
                "there is not enough memory for the checker, which needs 24 to 32 bytes for each element of "
                "the arrays that the kernel writes; debug with smaller arrays"
            ) from error
        self.surprises = np.zeros((len(tables.notices), records.SURPRISE_WORDS), np.int64)
        self.run = records.Run(
            group_count=launch.geometry.groups,
            backward=backward,
            fenced=tables.fenced,
            poll_limit=POLL_LIMIT,
            roots=ctypes.addressof(self._roots),
            members=self._keep(np.zeros(self._members * records.MEMBER_BYTES // 8, np.int64)),
            member_count=self._members,
            group_times=self._keep(self.group_times),
            surprises=self._keep(self.surprises),
            now=records.TICK,
            sites=self._sites() if policy.tolerates_races else 0,
            keeps_going=policy.keep_going,
            waives_same_value=policy.waives_same_value,
        )

    def tallies(self) -> Iterator[records.Tally]:
        """The latest first. They last until the run is released."""
        address = self.run.tallies
        while address:
            yield (tally := records.Tally.from_address(address))
            address = tally.next_tally

    def _sites(self) -> int:
        sites = (records.Site * len(self.tables.places))()
        self._kept.append(sites)
        for site, first, place in zip(sites, self.tables.first_of_line, self.tables.places, strict=True):
            site.line = ctypes.addressof(sites) + first * records.SITE_BYTES
            site.site_is_waived = self._policy.waives_line(place.location)
        return ctypes.addressof(sites)

    def _keep(self, array: np.ndarray[Any, Any]) -> int:
        self._kept.append(array)
        return array.__array_interface__["data"][0]

    def _regions(self) -> list[list[int]]:
        """The roots that are accessed, with those together that share memory."""
        regions: list[list[int]] = []
        spans: dict[int, tuple[int, int]] = {}
        for number, view in self.views.items():
            low, high = view.span
            if not self.tables.roots[number].kinds or low == high:
                continue
            near = [other for other, (start, end) in spans.items() if start < high and low < end]
            overlapped = {other for other in near if self._overlap(number, other)}
            spans[number] = low, high
            met = [region for region in regions if not overlapped.isdisjoint(region)]
            regions = [region for region in regions if region not in met]
            regions.append([number, *(other for region in met for other in region)])
        return regions

    def _overlap(self, first: int, second: int) -> bool:
        are_global = all(self.tables.roots[number].space == "global" for number in (first, second))
        return are_global and _may_overlap(self.views[first], self.views[second])

    def _cover(self, region: Sequence[int]) -> None:
        roots = [self.tables.roots[number] for number in region]
        views = [self.views[number] for number in region]
        space, kinds = _SPACES[roots[0].space], 0
        for root in roots:
            kinds |= root.kinds
        if space == records.GLOBAL and not kinds & _WRITES and not any(r.path in self._flags for r in roots):
            return
        layout = lay_out(views, math.gcd(*(root.granule for root in roots)))
        cell_words = 2 if space == records.PRIVATE else 4 if self.tables.fenced else 3
        words = layout.cell_count * cell_words * (self._members if space == records.PRIVATE else 1)
        is_sparse = space == records.PRIVATE or layout.cell_count > 2 * sum(math.prod(v.shape) for v in views)
        shared_fields = {
            "cells": self._keep(_zeros(words, is_sparse)),
            "cell_count": layout.cell_count,
            "cell_bytes": 8 * cell_words,
            "space": space,
            "kinds": kinds,
            "span": layout.span,
            "levels": self._keep(np.array(layout.levels, np.int64)),
            "level_count": len(layout.levels),
            "inner_span": layout.inner_span,
            "slots": 0 if layout.slots is None else self._keep(layout.slots),
            "granule_shift": layout.granule_shift,
            "root_is_waived": any(self._policy.waives_array(self.names[number]) for number in region),
        }
        for number, root, view in zip(region, roots, views, strict=True):
            self._roots[number] = records.Root(bias=view.address - layout.low, **shared_fields)
            if root.path in self._flags:
                self._roots[number].unwritten = self._keep(self._flags[root.path])


def unwritten_flags(launch: Launch) -> dict[Path, np.ndarray[Any, Any]]:
    """For the arguments that may hold unwritten elements, which the variant lists."""
    paths: Any = launch.variant
    found = {path: unwritten.flags(launch.arrays[path].owner) for path in paths}
    return {path: flags for path, flags in found.items() if flags is not None}


def _zeros(words: int, is_sparse: bool) -> np.ndarray[Any, Any]:
    """Only the pages that get touched take memory. NumPy asks for huge ones, which suit dense use only."""
    if is_sparse and 8 * words > _SPARSE_BYTES:
        return np.frombuffer(mmap.mmap(-1, 8 * words, access=mmap.ACCESS_COPY), np.int64)
    return np.zeros(words, np.int64)
