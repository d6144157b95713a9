"""All that a function could read, for the Python that runs at compile time and whose reads nobody sees."""

from __future__ import annotations

import builtins
import dis
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType, NoneType
from typing import Any

import numpy as np

from numba_ka.dependencies.descriptions import MISSING, parts_of, wrapped
from numba_ka.dependencies.libraries import is_library, library_name, package_of
from numba_ka.dependencies.watches import Watches, watch, watch_attribute, watch_entry, watch_items

_MOST_OBJECTS = 200
_MOST_ITEMS = 64  # of a container that is watched item by item
_MOST_BYTES = 4096  # of an array that is watched
_IMMUTABLE = (int, float, complex, str, bytes, NoneType, np.generic, np.dtype)
_NO_INPUTS = ("numba", "numba_cuda", "numba_ka", "numpy", "llvmlite", "logging")  # packages of objects
_PROCESS_STATE = ("os", "sys")
_BY_COMPUTED_NAME = {"getattr", "hasattr", "vars", "dir", "attrgetter", "__dict__", "__getattr__"}


class Reach:
    """The values that `start` leads to, with watches on the places that hold them.

    `logs` has the ids of lists to leave out.
    """

    def __init__(self, start: object, logs: Collection[int] = ()) -> None:
        self.values: list[Any] = []
        self.watches: Watches = {}
        self.is_complete = True  # whether the watches cover all that could change
        self._lists: list[tuple[list[Any], int]] = []
        self._seen = set(logs)
        self._names: set[str] = set()
        self._namespaces: list[Any] = []
        self._visit(start)
        self._visit_attributes()
        if "globals" in self._names or (self._namespaces and self._names & _BY_COMPUTED_NAME):
            self.is_complete = False

    def logs(self) -> tuple[int, ...]:
        """The lists that have grown since. The function writes them, so they are none of its inputs."""
        return tuple(id(items) for items, length in self._lists if len(items) > length)

    def _visit(self, value: Any) -> None:
        self.values.append(value)
        if id(value) in self._seen or (isinstance(value, _IMMUTABLE) and is_library(value)):
            return
        if len(self._seen) > _MOST_OBJECTS:
            self.is_complete = False
            return
        self._seen.add(id(value))
        if isinstance(value, FunctionType) and not is_library(value):
            self._visit_function(value)
        elif isinstance(value, ModuleType | FunctionType | type) or library_name(value):
            home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
            self.is_complete &= home not in _PROCESS_STATE
            if not is_library(value):
                self._add_namespace(value)
        elif isinstance(value, np.ndarray):
            if value.nbytes <= _MOST_BYTES:
                self.watches |= watch("{}.tobytes() == {}", value, value.tobytes())
            else:
                self.is_complete = False
        else:
            for part in self._parts(value):
                self._visit(part)

    def _parts(self, value: Any) -> tuple[Any, ...]:
        if (parts := parts_of(value)) is not None:
            return parts
        if isinstance(value, partial):
            return value.func, *value.args, value.keywords
        if package_of(type(value).__module__) in _NO_INPUTS:
            return wrapped(value)
        own = () if is_library(value) else (type(value),)
        if isinstance(value, tuple | frozenset | dict | list | set):
            return *own, *self._items(value)
        if hasattr(type(value), "__slots__") and own:
            self._add_namespace(value)
        elif not hasattr(value, "__dict__") or callable(value) or hasattr(type(value), "__getitem__"):
            self.is_complete = False
        if not hasattr(value, "__dict__"):
            return own
        self.watches |= watch("{}.__dict__ is {}", value, vars(value))
        return *own, vars(value)

    def _items(self, container: Any) -> tuple[Any, ...]:
        if isinstance(container, tuple | frozenset):
            return tuple(container)
        if isinstance(container, list):
            self._lists.append((container, len(container)))
        items = len(container), *container, *(container.values() if isinstance(container, dict) else ())
        is_long = len(container) > _MOST_ITEMS
        if is_long or isinstance(container, set):
            self.watches |= watch("{} == {}", container, container.copy())
        else:
            self.watches |= watch_items(container)
        if is_long:
            self.is_complete = False
            self.values += items
        return () if is_long else items

    def _visit_function(self, function: FunctionType) -> None:
        self.watches |= watch_attribute(function, "__code__", function.__code__)
        for name in ("__defaults__", "__kwdefaults__"):
            if defaults := getattr(function, name):
                self.watches |= watch_attribute(function, name, defaults)
                self._visit(defaults)
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # it is empty
                self.watches |= watch("{}.cell_contents is {}", cell, cell.cell_contents)
                self._visit(cell.cell_contents)
        if vars(function).keys() - {"__wrapped__"}:
            self._add_namespace(function)
        for operation, name in _named(function.__code__):
            self._names.add(name)
            if operation == "IMPORT_NAME":
                self._visit((sys.modules.get(name), sys.modules.get(package_of(name))))
                self.is_complete &= name in sys.modules
            elif operation in ("LOAD_GLOBAL", "LOAD_NAME"):
                self.watches |= watch_entry(function.__globals__, name)
                self._visit(function.__globals__.get(name, vars(builtins).get(name)))

    def _add_namespace(self, owner: Any) -> None:
        self._namespaces.append(owner)
        for holder in _holders(owner):
            special = (name for name, value in vars(holder).items() if isinstance(value, FunctionType))
            self._names.update(name for name in special if name.startswith("__"))

    def _visit_attributes(self) -> None:
        """Any name in the code may be an attribute of any namespace, and may lead to more of both."""
        done: set[tuple[int, str]] = set()
        while pending := [
            (owner, name)
            for owner in self._namespaces
            for name in sorted(self._names)
            if (id(owner), name) not in done
        ]:
            for owner, name in pending:
                done.add((id(owner), name))
                self._visit_attribute(owner, name)

    def _visit_attribute(self, owner: Any, name: str) -> None:
        holders = _holders(owner)
        value = next((vars(holder)[name] for holder in holders if name in vars(holder)), MISSING)
        if value is MISSING:
            return
        for holder in holders:
            self.watches |= watch_entry(vars(holder), name)
        if not isinstance(value, MemberDescriptorType):
            self._visit(value)
        elif not isinstance(owner, type):
            value = getattr(owner, name, MISSING)
            self.watches |= watch_attribute(owner, name, value)
            self._visit(value)


def _holders(owner: Any) -> list[Any]:
    """The user's objects in whose `__dict__` an attribute of `owner` may be."""
    nearest = owner.__mro__ if isinstance(owner, type) else (owner,) * hasattr(owner, "__dict__")
    return [holder for holder in (*nearest, *type(owner).__mro__) if not is_library(holder)]


@lru_cache(maxsize=256)
def _named(code: CodeType) -> tuple[tuple[str, str], ...]:
    return tuple(dict.fromkeys(_instructions_with_names(code)))


def _instructions_with_names(code: CodeType) -> Iterator[tuple[str, str]]:
    for instruction in dis.get_instructions(code):
        if instruction.opcode in dis.hasname:
            yield instruction.opname, instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from _named(instruction.argval)
