"""What an intrinsic does when it is called as ordinary Python."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NoReturn, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

# A back end that interprets kernels sets this. It receives the intrinsic, its arguments and its keywords.
interpreter: ContextVar[Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]] = ContextVar("interpreter")


def public_name(function: Callable[..., Any]) -> str:
    """The name that users write, such as `ka.atomic.add`."""
    module = function.__module__.rpartition(".")[2]
    namespace = f"{module}." if module in ("atomic", "group", "subgroup", "random") else ""
    return f"ka.{namespace}{function.__name__}"


def intrinsic(declaration: F) -> F:
    """Make a signature and a docstring into a function that only kernels can call."""

    @functools.wraps(declaration)
    def stub(*args: Any, **kwargs: Any) -> Any:
        run = interpreter.get(None)
        if run is None:
            _refuse(public_name(declaration))
        return run(stub, args, kwargs)

    return cast(F, stub)


def _refuse(name: str) -> NoReturn:
    from numba_ka.errors import KernelError

    raise KernelError(
        f"{name}() was called on the host, but it only has a meaning inside a kernel. "
        "Call it from a function decorated with @ka.kernel, and launch that."
    )
