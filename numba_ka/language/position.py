"""Where a work-item is, and the geometry of its launch."""

from __future__ import annotations

from enum import Enum

from numba_ka.language._stub import intrinsic


class Scope(Enum):
    """What an index counts."""

    Global = "Global"
    Local = "Local"
    Group = "Group"

    def __repr__(self) -> str:
        return f"ka.{self.name}"


Global = Scope.Global
"""The item within `ndrange()`."""
Local = Scope.Local
"""The item within `groupsize()`."""
Group = Scope.Group
"""The item's group within `num_groups()`."""


@intrinsic
def index(scope: Scope = Global) -> int:
    """The row-major linear index in `scope`, from 0."""
    raise NotImplementedError


@intrinsic
def indices(scope: Scope = Global) -> tuple[int, ...]:
    """The position in `scope`, one entry an axis. A `range` in `ndrange` gives a global entry its values."""
    raise NotImplementedError


@intrinsic
def ndrange() -> tuple[int, ...]:
    """The number of items along each axis, rounded up to whole groups under `full_groups=True`."""
    raise NotImplementedError


@intrinsic
def groupsize() -> tuple[int, ...]:
    """The nominal size of a group along each axis, also in a partial group. A compile-time constant."""
    raise NotImplementedError


@intrinsic
def num_groups() -> tuple[int, ...]:
    """The number of groups along each axis."""
    raise NotImplementedError
