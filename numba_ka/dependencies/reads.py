"""The kinds of read. Each gives its value and the watches on it, in a compile and in a replay."""

from __future__ import annotations

import builtins
from abc import ABCMeta
from collections.abc import Callable
from enum import Enum
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from numba_ka import structures
from numba_ka.dependencies.descriptions import MISSING
from numba_ka.dependencies.global_arrays import GlobalArray
from numba_ka.dependencies.libraries import is_library, library_name
from numba_ka.dependencies.reach import Reach
from numba_ka.dependencies.watches import (
    Watches,
    watch,
    watch_attribute,
    watch_entry,
    watch_items,
    watch_result,
)
from numba_ka.language.markers import markers
from numba_ka.named_tuples import own_attributes
from numba_ka.numba_bridge.templates import registered_by_users
from numba_ka.specialization import LONG_EXTENT

Reading = tuple[Any, Watches]

_NOT_OPERATORS = ("__init__", "__new__", "__new_member__", "__annotate_func__")


def code(function: FunctionType) -> Reading:
    found = function.__code__
    return found, watch("{}.__code__ is {}", function, found)


def parameter_markers(function: FunctionType) -> Reading:
    return tuple(markers(function).items()), {}


def defaults(function: FunctionType) -> Reading:
    positional, named = function.__defaults__, function.__kwdefaults__
    watches = watch("{}.__defaults__ is {}", function, positional) if positional else {}
    if named:
        watches |= watch("{}.__kwdefaults__ is {}", function, named) | watch_items(named)
    return (positional or (), tuple((named or {}).items())), watches


def global_variable(function: FunctionType, name: str) -> Reading:
    watches = watch_entry(function.__globals__, name)
    value = function.__globals__.get(name, MISSING)
    if value is MISSING:
        value = vars(builtins).get(name, MISSING)
        if not isinstance(value, type) and not (library_name(value) or "").startswith("builtins."):
            watches |= watch_entry(vars(builtins), name)
    return value, watches


def closure_variable(function: FunctionType, index: int) -> Reading:
    cell = (function.__closure__ or ())[index]
    try:
        value = cell.cell_contents
    except ValueError:  # it is empty: never fresh, until it is filled
        return MISSING, watch("False")
    return value, watch("{}.cell_contents is {}", cell, value)


def attribute(owner: Any, name: str) -> Reading:
    value = getattr(owner, name, MISSING)
    if value is not MISSING and _cannot_change(owner, name, value):
        return value, {}
    if isinstance(owner, Enum) and name in ("name", "value") and not _defines(type(owner), name):
        return value, watch_attribute(owner, f"_{name}_", value)  # quicker than Enum's property
    return value, watch_attribute(owner, name, value)


def _cannot_change(owner: Any, name: str, value: Any) -> bool:
    """Nobody rebinds `ka.index`, and every watch adds to the cost of a launch."""
    if isinstance(owner, ModuleType):
        return owner.__name__ == "numba_ka" or owner.__name__.startswith("numba_ka.language.")
    return isinstance(value, Enum) and type(value) is owner and name in owner.__members__


def _defines(cls: type, name: str) -> bool:
    return any(name in vars(base) for base in cls.__mro__ if not is_library(base))


def own_attribute(cls: Any, name: str) -> Reading:
    """What the author of a named tuple's class put there, as it stands in the class."""
    if structures.is_stand_in(cls):
        found, cls = structures.own_attributes(cls), cls._original
    else:
        found = own_attributes(cls)
    return found.get(name, MISSING), watch_attribute(cls, name, getattr(cls, name, MISSING))


def stand_in_class(dataclass: Any) -> Reading:
    return structures.stand_in_class(dataclass, structures.declared_fields(dataclass), ()), {}


def global_array(array: Any) -> Reading:
    """All but its contents and its long extents. NumPy lets the rest change in place too."""
    test = f"{{0}}.shape == {array.shape} and {{0}}.strides == {array.strides} and {{0}}.dtype is {{1}}"
    return tuple(GlobalArray.of(array)), {} if isinstance(array, np.void) else watch(test, array, array.dtype)


def extent(array: Any, axis: int) -> Reading:
    """Of an array that `global_array` watches."""
    return min(array.shape[axis], LONG_EXTENT), {}


def contents(array: Any) -> Reading:
    """For code that holds a copy. As in Numba, a change goes unnoticed."""
    return array, {}


def keywords(function: partial[Any]) -> Reading:
    return tuple(function.keywords.items()), watch_items(function.keywords)


def call(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Reading:
    """Something like `==`, `len` or `str`, on constants."""
    value = function(*arguments)
    if function is hasattr or function is np.dtype or _has_own_operators((function, arguments)):
        return value, watch_result("{}(*{})", value, function, arguments)
    return value, {}


def _has_own_operators(value: Any) -> bool:
    if isinstance(value, ABCMeta) or (isinstance(value, tuple) and any(map(_has_own_operators, value))):
        return True
    classes = (*type(value).__mro__, *(value.__mro__ if isinstance(value, type) else ()))
    return any(
        name.startswith("_") and name.endswith("_") and name not in _NOT_OPERATORS and _is_own_code(member)
        for cls in classes
        if not is_library(cls)
        for name, member in vars(cls).items()
    )


def _is_own_code(member: Any) -> bool:
    function = getattr(member, "__func__", member)
    return isinstance(function, FunctionType) and not is_library(function)


def _name_of(registered: object) -> str | None:
    return registered if isinstance(registered, str) else library_name(registered)


def overloads(target: object) -> Reading:
    """What users registered for a function, or for the name of a library's function or of an attribute."""
    found = tuple(
        definition
        for registered, definition in registered_by_users()
        if registered is target or (isinstance(target, str) and _name_of(registered) == target)
    )
    return found, {}


def choice(chooser: FunctionType, arguments: tuple[Any, ...], named: tuple[tuple[str, Any], ...]) -> Reading:
    """An overload's answer for some types. A launch asks again only if no watch could tell of a change."""
    before = Reach(chooser)
    value = ask(chooser, arguments, named)
    after = Reach(chooser, before.logs())
    if after.is_complete:
        return value, after.watches
    return value, watch_result("{}({}, {}, {})", value, ask, chooser, arguments, named)


def ask(chooser: Callable[..., Any], arguments: tuple[Any, ...], named: tuple[tuple[str, Any], ...]) -> Any:
    """The implementation, None, or the exception with which the overload objects."""
    try:
        chosen = chooser(*arguments, **dict(named))
    except Exception as objection:
        return objection.with_traceback(None)
    return chosen[1] if isinstance(chosen, tuple) else chosen


def everything(start: object, logs: tuple[int, ...]) -> Reading:
    """For code that cannot be run again outside a compile, such as an intrinsic's."""
    reach = Reach(start, logs)
    return tuple(reach.values), reach.watches
