"""The shape of a launch: its items and their groups."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

from numba_ka.errors import LaunchError

# Leaves room to round up to whole groups and to add a range's start within 64 bits.
MAX_ITEMS = 2**62


class Geometry(NamedTuple):
    """Each field has one entry an axis."""

    ndrange: tuple[int, ...]  # already rounded up under `full_groups`
    starts: tuple[int, ...]
    groupsize: tuple[int, ...]
    num_groups: tuple[int, ...]

    @property
    def items(self) -> int:
        return math.prod(self.ndrange)

    @property
    def groups(self) -> int:
        return math.prod(self.num_groups)


def default_groupsize(rank: int) -> tuple[int, ...]:
    """The same on every back end, so that a kernel that asks for it gives one answer everywhere."""
    return (256,) if rank == 1 else (*(1,) * (rank - 2), 16, 16)


def _integer(value: Any, what: str) -> int:
    if not isinstance(value, bool):
        try:
            return operator.index(value)
        except TypeError:
            pass
    remedy = "; divide with // rather than /" if isinstance(value, float) else ""
    raise LaunchError(f"{what} takes integers, but got the {type(value).__name__} {value!r}{remedy}")


def _entries(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _axis(entry: Any) -> tuple[int, int]:
    """The start and extent of one entry of ndrange."""
    if isinstance(entry, range):
        if entry.step != 1:
            raise LaunchError(
                f"a range in ndrange must have step 1, but got {entry}; scale the index instead"
            )
        return entry.start, max(entry.stop - entry.start, 0)
    extent = _integer(entry, "ndrange")
    if extent < 0:
        raise LaunchError(f"ndrange cannot be negative, but got {extent}")
    return 0, extent


def parse_groupsize(groupsize: Any) -> tuple[int, ...]:
    sizes = tuple(_integer(entry, "groupsize") for entry in _entries(groupsize))
    if not sizes or min(sizes) < 1:
        raise LaunchError(f"groupsize must be at least 1 along each axis, but got {groupsize!r}")
    return sizes


def make_geometry(ndrange: Any, groupsize: Any, full_groups: bool) -> Geometry:
    """Check `ndrange` and `groupsize` as the user gave them. An empty ndrange, a 0-d shape, is one item."""
    if ndrange is None:
        raise LaunchError("ndrange= is missing: give the number of work-items, such as ndrange=x.shape")
    starts, extents = zip(*map(_axis, _entries(ndrange) or (1,)), strict=True)
    rank = len(extents)
    sizes = default_groupsize(rank) if groupsize is None else parse_groupsize(groupsize)
    if len(sizes) > rank:
        raise LaunchError(f"groupsize {sizes} has more axes than ndrange {ndrange!r}")
    sizes = (1,) * (rank - len(sizes)) + sizes
    counts = tuple(-(-extent // size) for extent, size in zip(extents, sizes, strict=True))
    rounded = tuple(map(operator.mul, counts, sizes))
    if max(math.prod(rounded), *rounded, *map(abs, starts)) >= MAX_ITEMS:
        raise LaunchError(f"ndrange {ndrange!r} is too large: items and indices must stay below 2**62")
    return Geometry(rounded if full_groups else extents, starts, sizes, counts)
