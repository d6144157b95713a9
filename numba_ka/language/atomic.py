"""Atomic operations on an element of an array.

They are device-wide and relaxed: use `ka.fence()` to order other accesses around them.
`add` and `sub` update the two parts of a complex number one after the other.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from numba_ka.language._stub import intrinsic

if TYPE_CHECKING:
    from numpy.typing import NDArray

__all__ = ["add", "and_", "cas", "exch", "load", "max", "min", "or_", "store", "sub", "xor"]

Index = int | tuple[int, ...]


@intrinsic
def add(array: NDArray[Any], index: Index, value: Any) -> Any:
    """Add `value` to the element, and return the old value."""
    raise NotImplementedError


@intrinsic
def sub(array: NDArray[Any], index: Index, value: Any) -> Any:
    """Subtract `value` from the element, and return the old value."""
    raise NotImplementedError


@intrinsic
def min(array: NDArray[Any], index: Index, value: Any) -> Any:
    """Replace the element by `min(element, value)`, and return the old value."""
    raise NotImplementedError


@intrinsic
def max(array: NDArray[Any], index: Index, value: Any) -> Any:
    """Replace the element by `max(element, value)`, and return the old value."""
    raise NotImplementedError


@intrinsic
def and_(array: NDArray[Any], index: Index, value: Any) -> Any:
    """Replace the integer or bool element by `element & value`, and return the old value."""
    raise NotImplementedError


@intrinsic
def or_(array: NDArray[Any], index: Index, value: Any) -> Any:
    """Replace the integer or bool element by `element | value`, and return the old value."""
    raise NotImplementedError


@intrinsic
def xor(array: NDArray[Any], index: Index, value: Any) -> Any:
    """Replace the integer or bool element by `element ^ value`, and return the old value."""
    raise NotImplementedError


@intrinsic
def exch(array: NDArray[Any], index: Index, value: Any) -> Any:
    """Replace the element by `value`, and return the old value."""
    raise NotImplementedError


@intrinsic
def cas(array: NDArray[Any], index: Index, expected: Any, value: Any) -> Any:
    """Store `value` if the element has the bits of `expected`, and return the old value."""
    raise NotImplementedError


@intrinsic
def load(array: NDArray[Any], index: Index) -> Any:
    """Read the element."""
    raise NotImplementedError


@intrinsic
def store(array: NDArray[Any], index: Index, value: Any) -> None:
    """Write the element."""
    raise NotImplementedError
