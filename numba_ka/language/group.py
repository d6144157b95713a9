"""Collectives over a group. Like a barrier, all running items must reach one, and each gets its result.

Values combine in the order of their local indices, with any association.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from numba_ka.language._stub import intrinsic

__all__ = ["all", "any", "broadcast", "matmul", "max", "min", "reduce", "scan", "sum"]

T = TypeVar("T")


@intrinsic
def sum(value: T) -> T:
    """The sum of the running items' values."""
    raise NotImplementedError


@intrinsic
def min(value: T) -> T:
    """The smallest of the running items' values."""
    raise NotImplementedError


@intrinsic
def max(value: T) -> T:
    """The largest of the running items' values."""
    raise NotImplementedError


@intrinsic
def any(value: object) -> bool:
    """Whether any running item's value is true."""
    raise NotImplementedError


@intrinsic
def all(value: object) -> bool:
    """Whether every running item's value is true."""
    raise NotImplementedError


@intrinsic
def reduce(value: T, op: Callable[[T, T], T]) -> T:
    """The running items' values combined by `op`, which must be associative but need not commute."""
    raise NotImplementedError


@intrinsic
def scan(value: T, op: Callable[[T, T], T]) -> T:
    """The values of the running items up to and including this one, combined by the associative `op`."""
    raise NotImplementedError


@intrinsic
def broadcast(value: T, local_index: int) -> T:
    """The value of the item whose `ka.index(ka.Local)` is `local_index`. That item must be running."""
    raise NotImplementedError


@intrinsic
def matmul(a: Any, b: Any, out: Any, accumulate: bool = False) -> None:
    """The group computes `out = a @ b`, or with `accumulate` `out += a @ b`, between two barriers.

    All running items pass the same 2-d views, of global or shared memory. `out` overlaps neither input.
    """
    raise NotImplementedError
