"""Finds what users have taught Numba, such as `numba.extending.overload`s, without importing Numba."""

from __future__ import annotations

import sys
from itertools import product
from typing import Any, NamedTuple

_OWN_PACKAGES = ("numba", "numba_cuda", "numba_ka")
_REGISTRY_MODULES = ("numba.core.typing.templates", "numba.cuda.typing.templates")


class Overload(NamedTuple):
    target: Any  # the function, or the name of the method or attribute
    template: Any
    chooser: Any  # returns the implementation; None for a low-level extension


_found: list[Overload] = []
_scanned = dict.fromkeys(product(_REGISTRY_MODULES, ("functions", "attributes")), 0)


def user_overloads() -> list[Overload]:
    """Each that has been registered so far."""
    for (module, kind), start in _scanned.items():
        if (registry := getattr(sys.modules.get(module), "builtin_registry", None)) is not None:
            templates = getattr(registry, kind)[start:]
            _found.extend(filter(None, map(_as_user_overload, templates)))
            _scanned[module, kind] = start + len(templates)
    return _found


def _as_user_overload(template: Any) -> Overload | None:
    chooser = getattr(template, "_overload_func", None)
    target = getattr(template, "_attr", None) or getattr(template, "key", None)
    # A low-level template that Numba generates names no module of its own, but its target does.
    is_own = _is_own(chooser) if chooser is not None else _is_own(template) or _is_own(target)
    return None if is_own else Overload(target, template, chooser)


def _is_own(value: Any) -> bool:
    module = getattr(value, "__module__", None)
    if module is None and hasattr(value, "__code__"):  # made by `exec`, as Numba's own for jitclass are
        return value.__code__.co_filename.startswith(tuple(sys.modules["numba"].__path__))
    return str(module).partition(".")[0] in _OWN_PACKAGES
