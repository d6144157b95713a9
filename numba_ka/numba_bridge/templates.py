"""Reads Numba's registries of overloads and other typing templates, if they are loaded."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

_OWN_PACKAGES = ("numba", "numba_cuda", "numba_ka")
_CORE, _CUDA = "numba.core.typing.templates", "numba.cuda.typing.templates"


class Template(NamedTuple):
    key: Any  # the function, or the type that has the attribute
    attribute: str | None
    chooser: Any  # an overload's function from types to an implementation; None if Numba lowers it itself
    prefers_literals: bool


def view(template: Any) -> Template:
    names = ("key", "_attr", "_overload_func", "prefer_literal")
    return Template._make(getattr(template, name, None) for name in names)


def target_of(template: Any) -> str | None:
    return getattr(template, "metadata", {}).get("target")


def _registry(module: str) -> Any:
    return getattr(sys.modules.get(module), "builtin_registry", None)


def _of_function(module: str, function: object) -> Iterator[Any]:
    for value, type_ in getattr(_registry(module), "globals", ()):
        if value is function:
            yield from getattr(type_, "templates", ())


def _ranked(templates: Iterable[Any], targets: Sequence[str]) -> list[Template]:
    found = [(target_of(template) or "generic", template) for template in templates]
    return [view(template) for wanted in targets for target, template in found if target == wanted]


def for_function(function: object, targets: Sequence[str]) -> list[Template]:
    """Those that are registered for one of `targets`, in the order of these."""
    return _ranked(_of_function(_CORE, function), targets)


def for_attribute(owner: Any, name: str, is_method: bool, targets: Sequence[str]) -> list[Template]:
    """As `for_function`, for an attribute or a method of the Numba type `owner`."""
    found = (
        template
        for template in _registry(_CORE).attributes
        if getattr(template, "_attr", None) == name
        and template.is_method == is_method
        and (isinstance(owner, template.key) if isinstance(template.key, type) else owner == template.key)
    )
    return _ranked(found, targets)


class Registration(NamedTuple):
    """Something that a user has taught Numba."""

    target: Any  # the function, or the name of the method or attribute
    definition: tuple[Any, ...]  # the function that chooses an implementation, and when Numba asks it


_found: list[Registration] = []
_scanned = dict.fromkeys(product((_CORE, _CUDA), ("functions", "attributes")), 0)


def registered_by_users() -> list[Registration]:
    for (module, kind), start in _scanned.items():
        if (registry := _registry(module)) is not None:
            templates = getattr(registry, kind)[start:]
            _found.extend(filter(None, map(_as_registration, templates)))
            _scanned[module, kind] = start + len(templates)
    return _found


def _as_registration(template: Any) -> Registration | None:
    key, attribute, chooser, prefers_literals = view(template)
    target = attribute or key
    # A low-level template that Numba generates names no module of its own, but its target does.
    if is_own(chooser) if chooser is not None else is_own(template) or is_own(target):
        return None
    owner = repr(key) if isinstance(target, str) else None
    when = owner, target_of(template), prefers_literals, getattr(template, "is_method", None)
    return Registration(target, (chooser or template, *when))


def is_own(value: Any) -> bool:
    module = getattr(value, "__module__", None)
    if module is None and hasattr(value, "__code__"):  # made by `exec`, as Numba's own for jitclass are
        return value.__code__.co_filename.startswith(tuple(sys.modules["numba"].__path__))
    return str(module).partition(".")[0] in _OWN_PACKAGES
