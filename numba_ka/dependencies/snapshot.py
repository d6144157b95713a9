"""Globals as they were at one moment, for kernels that may have to be compiled for them much later."""

from __future__ import annotations

import copy
import dis
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from functools import partial
from types import CodeType, FunctionType, MemberDescriptorType
from typing import Any

from numba_ka.dependencies import reads
from numba_ka.dependencies.descriptions import MISSING, as_tuple, is_array, parts_of, wrapped
from numba_ka.dependencies.libraries import is_library
from numba_ka.limits import tuple_excess

current: ContextVar[Snapshot | None] = ContextVar("snapshot", default=None)


def perform(kind: Callable[..., reads.Reading], operands: Sequence[Any]) -> reads.Reading:
    """Make a read. What comes from the current snapshot needs no watches."""
    snapshot = current.get()
    if snapshot is None or not _is_variable(kind, operands):
        return kind(*operands)
    return snapshot.read(kind, *operands), {}


def _is_variable(kind: Callable[..., reads.Reading], operands: Sequence[Any]) -> bool:
    """The front end takes code, and what libraries hold, from the objects themselves."""
    if kind is reads.attribute:
        return operands[1] != "py_func" and not is_library(operands[0])
    return kind in (reads.global_variable, reads.closure_variable, reads.own_attribute)


class Snapshot:
    """A variable that `take` did not foresee is kept as it is at its first read."""

    def __init__(self) -> None:
        self._values: dict[tuple[Any, int, Any], tuple[Any, Any]] = {}  # each with its owner
        self._copies: dict[int, tuple[Any, Any]] = {}  # of arrays, each with its original
        self._seen: dict[int, Any] = {}
        self._names: set[str] = set()
        self._namespaces: list[Any] = []
        self._tried: set[tuple[int, str]] = set()

    def read(self, kind: Callable[..., reads.Reading], owner: Any, name: Any) -> Any:
        if (kept := self._values.get(key := (kind, id(owner), name))) is None:
            if (value := kind(owner, name)[0]) is MISSING:
                return value
            kept = self._values.setdefault(key, (self._with_copies(value), owner))
        return kept[0]

    def _with_copies(self, value: Any) -> Any:
        if is_array(value):
            if id(value) not in self._copies:
                self._copies[id(value)] = value.copy(order="K"), value
            return self._copies[id(value)][0]
        if not isinstance(parts := as_tuple(value), tuple) or tuple_excess(parts):
            return value
        items = [self._with_copies(item) for item in parts]
        if all(new is old for new, old in zip(items, parts, strict=True)):
            return value
        if parts is value:
            return tuple.__new__(type(value), items)
        dataclass = copy.copy(value)
        for name, item in zip(parts._fields, items, strict=True):  # type: ignore[attr-defined]
            object.__setattr__(dataclass, name, item)
        return dataclass

    def take(self, start: object) -> None:
        """Keep all that the code which `start` leads to names. Any name may be any namespace's attribute."""
        pending = [start]
        while pending:
            while pending:
                if id(value := pending.pop()) not in self._seen:
                    self._seen[id(value)] = value
                    pending += self._parts(value)
            pending += self._attributes()

    def _parts(self, value: Any) -> Sequence[Any]:
        if isinstance(value, FunctionType):
            return () if is_library(value) else self._variables(value)
        if isinstance(value, partial):
            return value.func, *value.args, *value.keywords.values()
        own: tuple[Any, ...] = ()
        if not is_library(value):
            self._namespaces.append(value)
            own = (type(value),)
        value = as_tuple(value)
        return *own, *(value if isinstance(value, tuple) else parts_of(value) or wrapped(value))

    def _variables(self, function: FunctionType) -> list[Any]:
        instructions = list(_instructions(function.__code__))
        self._names.update(each.argval for each in instructions if each.opcode in dis.hasname)
        names = {each.argval for each in instructions if each.opname == "LOAD_GLOBAL"}
        cells = range(len(function.__closure__ or ()))
        return [
            *(self.read(reads.global_variable, function, name) for name in names),
            *(self.read(reads.closure_variable, function, index) for index in cells),
            *(function.__defaults__ or ()),
            *(function.__kwdefaults__ or {}).values(),
        ]

    def _attributes(self) -> list[Any]:
        """A property is not run, since the kernel may never ask for it."""
        found = []
        for owner in self._namespaces:
            for name in self._names:
                if (id(owner), name) not in self._tried:
                    self._tried.add((id(owner), name))
                    value = inspect.getattr_static(owner, name, MISSING)
                    is_plain = isinstance(value, MemberDescriptorType) or not hasattr(type(value), "__get__")
                    if value is not MISSING and (is_plain or isinstance(value, FunctionType)):
                        value = self.read(reads.attribute, owner, name)
                    found.append(value)
        return found


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
