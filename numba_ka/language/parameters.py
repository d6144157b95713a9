"""Annotations for a kernel's parameters."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, TypeVar

if TYPE_CHECKING:
    T = TypeVar("T")
    Const: TypeAlias = Annotated[T, "Const"]
    Static: TypeAlias = Annotated[T, "Static"]
else:

    class _Marker:
        def __class_getitem__(cls, item: Any) -> Any:
            return Annotated[item, cls]

    class Const(_Marker):
        """The array is read-only: a write to it, also in a helper or through a view, is a `CompileError`.

        It is no promise about aliasing. `Const[T]` reads as `T` to type checkers.
        """

    class Static(_Marker):
        """The value is a compile-time constant, and each value compiles once.

        `Static[T]` reads as `T` to type checkers.
        """
