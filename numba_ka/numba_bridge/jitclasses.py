"""Reads the classes of jitclass instances. None of this imports Numba."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

Cast = Callable[[Any], Any]


def is_jitclass(cls: type) -> bool:
    """Whether this is the class of some jitclass's instances, which is not the decorated one."""
    return cls.__module__ == "numba.experimental.jitclass.boxing"


def fields(cls: Any) -> dict[str, Cast | None]:
    """Each field, with what gives its value the declared type: Numba hands out Python's own numbers."""
    return {name: _cast_for(type_) for name, type_ in cls._numba_type_.struct.items()}


def problem(cls: Any, field: str) -> str | None:
    """Of a field that is not even to be fetched: it may be unset, or lead round a cycle of instances."""
    type_ = cls._numba_type_.struct[field]
    kind = type(getattr(type_, "type", type_)).__name__
    if kind == "DeferredType":
        return "has a deferred type, which a kernel cannot follow; link by indices into arrays"
    if kind in ("ListType", "DictType", "List", "Set"):
        return f"is a {type_}, which a kernel cannot take; make it an array"
    return None


def _cast_for(type_: Any) -> Cast | None:
    if hasattr(type_, "bitwidth"):
        return np.dtype(type_.name).type
    if type(type_).__name__ == "Optional" and (cast := _cast_for(type_.type)):
        return lambda value: None if value is None else cast(value)
    if type(type_).__name__.endswith("Tuple"):
        casts = list(map(_cast_for, type_))
        return lambda value: tuple.__new__(
            type(value), [cast(item) if cast else item for cast, item in zip(casts, value, strict=True)]
        )
    return None


def members(cls: Any) -> dict[str, Any]:
    """Methods, properties and static methods, as they would stand in a class, around their dispatchers."""
    type_ = cls._numba_type_
    return {
        **type_.jit_methods,
        **{name: property(accessors["get"]) for name, accessors in type_.jit_props.items()},
        **{name: staticmethod(function) for name, function in type_.jit_static_methods.items()},
    }
