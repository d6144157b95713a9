"""Finds what users have taught Numba, such as `numba.extending.overload`s, without importing Numba."""

from __future__ import annotations

import sys
from itertools import product
from typing import Any, NamedTuple

from numba_ka.dependencies.libraries import library_name

_OWN_PACKAGES = ("numba", "numba_cuda", "numba_ka")
_REGISTRY_MODULES = ("numba.core.typing.templates", "numba.cuda.typing.templates")


class Overload(NamedTuple):
    target: Any  # the function, or the name of the method or attribute
    name: str | None  # that name, or the function's if it is a library's
    definition: tuple[Any, ...]  # the function that chooses an implementation, and when Numba asks it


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
    if is_own:
        return None
    name = target if isinstance(target, str) else library_name(target)
    owner = repr(template.key) if isinstance(target, str) and hasattr(template, "key") else None
    where = getattr(template, "metadata", {}).get("target")
    options = (getattr(template, option, None) for option in ("prefer_literal", "is_method"))
    return Overload(target, name, (chooser or template, owner, where, *options))


def _is_own(value: Any) -> bool:
    module = getattr(value, "__module__", None)
    if module is None and hasattr(value, "__code__"):  # made by `exec`, as Numba's own for jitclass are
        return value.__code__.co_filename.startswith(tuple(sys.modules["numba"].__path__))
    return str(module).partition(".")[0] in _OWN_PACKAGES
