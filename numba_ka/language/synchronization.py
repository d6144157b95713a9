"""Barriers and fences."""

from __future__ import annotations

from numba_ka.language._stub import intrinsic


@intrinsic
def synchronize() -> None:
    """Wait for the group's running items, and order shared and global memory within the group.

    Every local keeps its value. Items that have returned, or lie outside `ndrange`, are not waited for.
    """
    raise NotImplementedError


@intrinsic
def fence() -> None:
    """Order this item's memory accesses device-wide, so that an atomic can publish what came before."""
    raise NotImplementedError
