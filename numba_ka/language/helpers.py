"""Functions that kernels call."""

from __future__ import annotations

import functools
from collections.abc import Callable
from importlib import import_module
from types import FunctionType, MethodType
from typing import Any, Generic, ParamSpec, TypeVar

from numba_ka.pickling import Wrapper
from numba_ka.reloading import follow_autoreload

P = ParamSpec("P")
R = TypeVar("R")


class Function(Wrapper, Generic[P, R]):
    """A helper, compiled into each kernel that calls it. Python and `@njit` code can call it too."""

    def __init__(self, py_func: Callable[P, R], partials: Function[P, Any] | None = None) -> None:
        functools.update_wrapper(self, py_func)
        self.py_func, self.partials = py_func, partials
        follow_autoreload()

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.py_func(*args, **kwargs)

    def derivative(self, partials: Callable[P, Any]) -> Function[P, Any]:
        """Declare a function of the same arguments that returns the partial derivatives, one an argument.

        `ka.jvp` and `ka.vjp` then use those, and do not look into this helper's code.
        """
        if not isinstance(getattr(partials, "py_func", partials), FunctionType):
            raise TypeError(f"@helper.derivative takes a Python function, not {type(partials).__name__}")
        self.partials = function(partials)
        return self.partials

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """As for a kernel, only one that takes `self` is a method."""
        code = self.py_func.__code__
        is_method = instance is not None and code.co_argcount and code.co_varnames[0] == "self"
        return MethodType(self, instance) if is_method else self

    @property
    def _numba_type_(self) -> Any:
        """Numba asks for this when it meets the helper in `@njit` code."""
        return import_module("numba_ka.runtime.njit_helpers").helper_type(self)

    def __repr__(self) -> str:
        return f"<ka.function {self.py_func.__qualname__}>"

    def _constructor_arguments(self) -> tuple[Any, ...]:
        return (self.py_func,) if self.partials is None else (self.py_func, self.partials)


def function(py_func: Callable[P, R]) -> Function[P, R]:
    """Declare a helper. It may use every intrinsic, barriers and shared memory included."""
    plain: Any = getattr(py_func, "py_func", py_func)
    if not isinstance(plain, FunctionType):
        raise TypeError(f"@ka.function takes a Python function, not {type(py_func).__name__}")
    return Function(plain, py_func.partials if isinstance(py_func, Function) else None)
