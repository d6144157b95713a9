"""Reads the objects that Numba's decorators make: dispatchers, ufuncs and intrinsics. Any object will do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any


def options(dispatcher: object) -> Mapping[str, Any]:
    """The decorator's keywords."""
    return getattr(dispatcher, "targetoptions", {})


def declared_locals(dispatcher: object) -> Mapping[str, Any]:
    return getattr(dispatcher, "locals", {})


def has_fixed_signatures(dispatcher: object) -> bool:
    return not getattr(dispatcher, "_can_compile", True)


def signatures(dispatcher: Any) -> list[Any]:
    """Those that it has been declared or compiled for."""
    return dispatcher.nopython_signatures


def compiled_signatures(dispatcher: Any) -> list[Any]:
    """As `signatures`, but also for the dispatcher inside a ufunc."""
    return [compiled.signature for compiled in dispatcher.overloads.values()]


def ufunc_dispatcher(ufunc: object) -> Any:
    """The dispatcher inside what `vectorize` made, or None."""
    return getattr(ufunc, "_dispatcher", None)


def takes_new_types(ufunc: Any) -> bool:
    return not ufunc._frozen


def intrinsic_function(intrinsic: object) -> Any:
    """The function under `numba.extending.intrinsic`, or None."""
    return getattr(intrinsic, "_defn", None)


class StandIn:
    """An object that reads as one of Numba's dispatchers."""

    def __init__(self, keywords: Mapping[str, Any], declared: Sequence[Any]) -> None:
        self.targetoptions = dict(keywords)
        self.nopython_signatures = list(declared)
        self._can_compile = not declared
