"""Arrays that a kernel allocates."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from numba_ka.language._stub import intrinsic

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray


@intrinsic
def shared(shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An uninitialised array, one for each group and call site. `shape` is a compile-time expression."""
    raise NotImplementedError


@intrinsic
def private(shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An uninitialised array, one for each item and call site. `shape` is a compile-time expression."""
    raise NotImplementedError
