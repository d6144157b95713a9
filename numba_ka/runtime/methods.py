"""A kernel whose first parameter is `self`, as an attribute of an instance."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba_ka.interface.base import Inspection
from numba_ka.interface.torch_compile import untraced


class KernelMethod:
    """As the kernel, with the instance before the other arguments."""

    __slots__ = ("__func__", "__self__")

    def __init__(self, kernel: Any, instance: object) -> None:
        self.__func__, self.__self__ = kernel, instance

    def __repr__(self) -> str:
        return f"<ka.kernel {self.__func__.__qualname__} of a {type(self.__self__).__name__}>"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, KernelMethod):
            return NotImplemented
        return other.__func__ is self.__func__ and other.__self__ is self.__self__

    def __hash__(self) -> int:
        return hash((self.__func__, id(self.__self__)))

    def __reduce__(self) -> tuple[Any, ...]:
        return KernelMethod, (self.__func__, self.__self__)

    def __getattr__(self, name: str) -> Any:
        if name not in ("__name__", "__qualname__"):
            raise AttributeError(f"a kernel that is a method has no attribute {name!r}")
        return getattr(self.__func__, name)

    def __getitem__(self, configuration: object) -> None:
        self.__func__[configuration]

    @untraced
    def __call__(self, /, *args: Any, **keywords: Any) -> None:
        self.__func__(self.__self__, *args, **keywords)

    @untraced
    def bind(self, /, *args: Any, **keywords: Any) -> Callable[[], None]:
        return self.__func__.bind(self.__self__, *args, **keywords)

    @untraced
    def compile(self, /, *args: Any, **keywords: Any) -> None:
        self.__func__.compile(self.__self__, *args, **keywords)

    @untraced
    def inspect(self, /, *args: Any, **keywords: Any) -> Inspection:
        return self.__func__.inspect(self.__self__, *args, **keywords)


def unbound(kernel: Any, args: tuple[Any, ...]) -> tuple[Any, tuple[Any, ...]]:
    """The kernel itself, and all its arguments."""
    return (kernel.__func__, (kernel.__self__, *args)) if isinstance(kernel, KernelMethod) else (kernel, args)
