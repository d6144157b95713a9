"""Finds what users have taught Numba, such as `numba.extending.overload`s, without importing Numba."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

_OWN_PACKAGES = ("numba", "numba_cuda", "numba_ka")


class Overload(NamedTuple):
    target: Any  # the function, or the name of the method or attribute
    template: Any
    chooser: Any  # returns the implementation; None for a low-level extension


_found: list[Overload] = []
_scanned = {"functions": 0, "attributes": 0}


def user_overloads() -> list[Overload]:
    """Each that has been registered so far."""
    registry = getattr(sys.modules.get("numba.core.typing.templates"), "builtin_registry", None)
    if registry is not None:
        for kind, start in _scanned.items():
            templates = getattr(registry, kind)[start:]
            _found.extend(filter(None, map(_as_user_overload, templates)))
            _scanned[kind] = start + len(templates)
    return _found


def _as_user_overload(template: Any) -> Overload | None:
    chooser = getattr(template, "_overload_func", None)
    if str(getattr(chooser or template, "__module__", "")).partition(".")[0] in _OWN_PACKAGES:
        return None
    return Overload(getattr(template, "_attr", None) or getattr(template, "key", None), template, chooser)
