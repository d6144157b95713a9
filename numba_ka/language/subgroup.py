"""Collectives over a subgroup: a run of `size()` consecutive local indices, such as a warp.

All running items of a subgroup must reach one together; other subgroups need not. Only `synchronize` orders
memory. A lane is absent if it lies beyond the subgroup, the group or `ndrange`, or if its item has returned.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, SupportsIndex, TypeVar

from numba_ka.language._stub import intrinsic

if TYPE_CHECKING:
    import numpy as np

__all__ = [
    *("all", "any", "ballot", "index", "lane", "max", "min", "reduce", "scan", "shuffle", "shuffle_down"),
    *("shuffle_up", "shuffle_xor", "size", "sum", "synchronize"),
]

T = TypeVar("T")


@intrinsic
def size() -> int:
    """The lanes in a subgroup: a compile-time power of two, up to 64, that the back end chooses."""
    raise NotImplementedError


@intrinsic
def lane() -> int:
    """The item's place in its subgroup: `ka.index(ka.Local) % size()`."""
    raise NotImplementedError


@intrinsic
def index() -> int:
    """The subgroup's place in its group: `ka.index(ka.Local) // size()`."""
    raise NotImplementedError


@intrinsic
def shuffle(value: T, lane: SupportsIndex) -> T:
    """The `value` of the item in `lane`. It is unspecified if that lane is absent."""
    raise NotImplementedError


@intrinsic
def shuffle_down(value: T, n: SupportsIndex) -> T:
    """`shuffle(value, lane() + n)`."""
    raise NotImplementedError


@intrinsic
def shuffle_up(value: T, n: SupportsIndex) -> T:
    """`shuffle(value, lane() - n)`."""
    raise NotImplementedError


@intrinsic
def shuffle_xor(value: T, mask: SupportsIndex) -> T:
    """`shuffle(value, lane() ^ mask)`."""
    raise NotImplementedError


@intrinsic
def ballot(predicate: object) -> np.uint64:
    """A bit for each running lane whose `predicate` is true. Lane 0 has the lowest."""
    raise NotImplementedError


@intrinsic
def sum(value: T) -> T:
    """The sum of the running lanes' values."""
    raise NotImplementedError


@intrinsic
def min(value: T) -> T:
    """The smallest of the running lanes' values."""
    raise NotImplementedError


@intrinsic
def max(value: T) -> T:
    """The largest of the running lanes' values."""
    raise NotImplementedError


@intrinsic
def any(value: object) -> bool:
    """Whether any running lane's value is true."""
    raise NotImplementedError


@intrinsic
def all(value: object) -> bool:
    """Whether every running lane's value is true."""
    raise NotImplementedError


@intrinsic
def reduce(value: T, op: Callable[[T, T], T]) -> T:
    """The running lanes' values combined in order by the associative `op`."""
    raise NotImplementedError


@intrinsic
def scan(value: T, op: Callable[[T, T], T]) -> T:
    """The values of the running lanes up to and including this one, combined by the associative `op`."""
    raise NotImplementedError


@intrinsic
def synchronize() -> None:
    """A barrier for the subgroup alone. It orders shared and global memory among its items."""
    raise NotImplementedError
