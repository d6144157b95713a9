"""What the author of a named tuple's class added to it."""

from __future__ import annotations

from collections import namedtuple
from typing import Any

_GENERATED = frozenset(vars(namedtuple("_", ())))
_FIELD = type(namedtuple("_", "field").field)  # type: ignore[attr-defined]
_RECORDS = ("__annotate__", "__annotate_func__", "__class_getitem__")


def is_named_tuple_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields")


def plain_fields(cls: Any) -> tuple[str, ...]:
    """The fields that no subclass has hidden behind something of its own."""
    return tuple([name for name in cls._fields if type(getattr(cls, name, None)) is _FIELD])


def own_attributes(cls: Any) -> dict[str, Any]:
    """Methods, properties and class constants, as they stand in the class or its bases."""
    found = {}
    for base in reversed(cls.__mro__):
        if base.__module__ in ("builtins", "typing"):
            continue
        generated = _GENERATED.union(base._fields) if "_fields" in vars(base) else ()
        for name, value in vars(base).items():
            is_record = name in _RECORDS or (name.startswith("__") and not callable(value))
            if name not in generated and not is_record:
                found[name] = value
    return found
