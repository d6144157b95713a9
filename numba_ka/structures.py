"""Objects with fields: dataclasses, jitclass instances and a method's `self`.

A kernel sees each as a named tuple that stands in for it, so only the front end's rules tell the two apart.
"""

from __future__ import annotations

import dataclasses
from collections import namedtuple
from collections.abc import Callable
from enum import Enum
from functools import cached_property, lru_cache
from keyword import iskeyword
from types import MemberDescriptorType
from typing import Any, ClassVar

from numba_ka.numba_bridge import jitclasses

Omitted = tuple[tuple[str, str], ...]  # fields that no kernel can read, each with what is wrong with it

_COMPARISONS = ("__eq__", "__lt__", "__le__", "__gt__", "__ge__")


class StandIn(tuple[Any, ...]):
    __slots__ = ()
    _fields: ClassVar[tuple[str, ...]]
    _original: ClassVar[Any]
    _omitted: ClassVar[Omitted]


def is_stand_in(cls: object) -> bool:
    return isinstance(cls, type) and issubclass(cls, StandIn)


def is_frozen_dataclass(cls: Any) -> bool:
    """It does not use `hasattr`, which would run a metaclass's `__getattr__`."""
    if not isinstance(cls, type) or issubclass(cls, Enum | tuple):
        return False
    found = (vars(base).get("__dataclass_params__") for base in cls.__mro__)
    return any(options and options.frozen for options in found)


def is_structure(value: object) -> bool:
    return is_frozen_dataclass(type(value)) or jitclasses.is_jitclass(type(value))


@lru_cache(maxsize=1024)
def stand_in_class(original: type, fields: tuple[str, ...], omitted: Omitted = ()) -> type[StandIn]:
    # A named tuple's own fields cannot begin with an underscore.
    base: Any = namedtuple("_", fields, rename=True)  # type: ignore[misc]
    getters = dict(zip(fields, map(vars(base).get, base._fields), strict=True))
    own = {"_fields": fields, "_original": original, "_omitted": omitted, "_make": vars(base)["_make"]}
    return type(original.__name__, (StandIn, base), {**getters, **own, "__repr__": _show, "__slots__": ()})


def _show(value: StandIn) -> str:
    return f"{type(value).__name__}({', '.join(map('{}={!r}'.format, value._fields, value))})"


def stand_in(value: Any, convert: Callable[[Any], Any], problem: Callable[[Any], str | None]) -> StandIn:
    """With each field converted. One that then has a `problem` is left out, until a kernel asks for it."""
    cls: type = type(value)
    fields, omitted = {}, []
    casts = jitclasses.fields(cls) if jitclasses.is_jitclass(cls) else {}
    for name in casts or field_names(value):
        if casts and (found := jitclasses.problem(cls, name)):
            omitted.append((name, found))
        elif hasattr(value, name):
            field = getattr(value, name)
            field = convert(cast(field) if (cast := casts.get(name)) else field)
            if found := problem(field):
                omitted.append((name, found))
            else:
                fields[name] = field
    return tuple.__new__(stand_in_class(cls, tuple(fields), tuple(omitted)), fields.values())


def field_names(value: Any) -> list[str]:
    """All that an instance holds. A dataclass's own fields come first; `__post_init__` may add others."""
    members, held = _members(type(value)), list(getattr(value, "__dict__", ()))
    slots = [name for name, member in members.items() if isinstance(member, MemberDescriptorType)]
    if is_frozen_dataclass(type(value)):
        held = [name for name in held if not isinstance(members.get(name), cached_property)]
        slots = [*declared_fields(type(value)), *slots]
    names = dict.fromkeys([*slots, *held])
    return [name for name in names if name.isidentifier() and not iskeyword(name) and not _is_special(name)]


def empty_slots(value: Any) -> list[str]:
    return [name for name in field_names(value) if not hasattr(value, name)]


def takes_attributes(value: object) -> bool:
    """A plain subclass of a frozen dataclass protects only the declared fields."""
    cls = type(value)
    return is_frozen_dataclass(cls) and "__dataclass_params__" not in vars(cls) and hasattr(value, "__dict__")


def declared_fields(dataclass: Any) -> tuple[str, ...]:
    return tuple([field.name for field in dataclasses.fields(dataclass)])


def is_generated(member: object) -> bool:
    """Whether `dataclass` wrote this method."""
    return getattr(getattr(member, "__code__", None), "co_qualname", "").startswith("__create_fn__")


def has_factory(default: object) -> bool:
    """Whether this default of a generated constructor stands for a `default_factory`."""
    return type(default).__module__ == dataclasses.__name__


def own_attributes(cls: Any) -> dict[str, Any]:
    """The methods, properties and constants of a stand-in's original.

    A generated comparison is there only if it does what that of tuples does.
    """
    original = cls._original
    if jitclasses.is_jitclass(original):
        return jitclasses.members(original)
    found = {
        name: property(member.func) if isinstance(member, cached_property) else member
        for name, member in _members(original).items()
        if (callable(member) or not _is_special(name)) and not isinstance(member, MemberDescriptorType)
    }
    declared = dataclasses.fields(original) if is_frozen_dataclass(original) else ()
    if tuple(field.name for field in declared if field.compare) != cls._fields or cls._omitted:
        return {name: m for name, m in found.items() if not (name in _COMPARISONS and is_generated(m))}
    return found


def _members(cls: type) -> dict[str, Any]:
    bases = (base for base in reversed(cls.__mro__) if base.__module__ not in ("builtins", "typing", "abc"))
    return {name: member for base in bases for name, member in vars(base).items()}


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")
