"""Values in a form that can be compared, also between processes.

A description holds all of an immutable value. Of a function, module, class, enum member or array it says
only which one it is: whatever the compiler takes from inside it is a read of its own.
"""

from __future__ import annotations

import hashlib
from collections.abc import Hashable
from enum import Enum
from functools import cached_property, lru_cache, partial
from numbers import Number
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from numba_ka import structures
from numba_ka.dependencies.libraries import is_library, library_name, package_of, public_name
from numba_ka.limits import tuple_excess
from numba_ka.named_tuples import is_named_tuple_class, plain_fields
from numba_ka.numba_bridge import decorated

MISSING: Any = object()

_PLAIN = (bool, int, str, bytes, type(None), type(Ellipsis))
_READABLE = (Number, str, tuple, range, slice, type(None), Enum, ModuleType, np.generic, np.ndarray, np.dtype)
_CODE_FIELDS = (
    *("co_code", "co_names", "co_varnames", "co_freevars", "co_cellvars", "co_exceptiontable", "co_flags"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount"),
    *("co_qualname", "co_filename", "co_firstlineno", "co_linetable"),  # errors quote these
)


class Identity:
    """Stands for one object, and keeps it alive. `label` is its name in other processes."""

    __slots__ = ("label", "value")

    def __init__(self, value: object, label: str = "opaque") -> None:
        self.value = value
        self.label = label

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)

    def __repr__(self) -> str:
        return f"<{self.label}>"


class Describer:
    """Describes values, and numbers the objects in them in the order in which it meets them."""

    def __init__(self) -> None:
        self.portable = True  # whether another process could recognise all that was described
        self.objects: list[Any] = []
        self.numbers: dict[int, int] = {}  # by `id`
        self.met_again: list[int] = []
        self.namespaces: list[dict[str, Any]] = []  # of the dataclasses whose attributes can change
        self.with_contents = False  # of arrays

    def add(self, value: object) -> None:
        self.numbers[id(value)] = len(self.objects)
        self.objects.append(value)

    def describe(self, value: Any) -> Hashable:
        kind = type(value)
        if kind in _PLAIN:
            return kind.__name__, value
        if self.with_contents and is_array(value) and not value.dtype.hasobject:
            return _contents(value)
        if (number := self.numbers.get(id(value))) is not None:
            self.met_again.append(number)
            return number
        if value is MISSING:
            return "missing"
        if kind in (float, complex):
            return kind.__name__, np.array(value).tobytes()
        if kind is CodeType:
            return _code_digest(id(value), value)
        if kind is FunctionType and not is_library(value):
            self.add(value)
            return "function", value.__name__, _code_digest(id(value.__code__), value.__code__)
        if is_named_tuple_class(value) and not is_library(value):
            self.add(value)
            omitted = value._omitted if structures.is_stand_in(value) else None
            return "named tuple", value.__name__, value._fields, plain_fields(value), omitted
        if structures.is_frozen_dataclass(value) and not is_library(value):
            self.add(value)
            return "dataclass", value.__name__, structures.declared_fields(value)
        if isinstance(value, Enum):
            if not is_library(value):
                self.add(value)
            number = int(value) if isinstance(value, int) else None
            return "member", self.describe((kind, value._name_, value._value_, number))
        if structures.takes_attributes(value):
            self.namespaces.append(vars(value))
        if isinstance(value := as_tuple(value), tuple):
            if tuple_excess(value) is None:
                return self._describe_tuple(value)
            self.portable = False  # and the front end will refuse it
            return Identity(value)
        if isinstance(value, np.dtype):
            return "dtype", repr(value)
        if is_array(value) and not value.dtype.hasobject:
            self.add(value)
            return "array", kind.__name__
        if isinstance(value, np.generic) and not value.dtype.hasobject:
            return _contents(value)
        if (parts := parts_of(value)) is not None:
            return kind.__name__, self.describe(parts)
        if not isinstance(value, ModuleType) and (name := library_name(value)) is not None:
            return Identity(value, name)
        if package_of(kind.__module__) == "numba" and hasattr(value, "bitwidth"):
            return "numba type", str(value)
        self.add(value)
        return self._describe_object(value)

    def _describe_tuple(self, value: tuple[Any, ...]) -> Hashable:
        items = (
            self._describe_tuple(item) if isinstance(item, tuple) else self.describe(item) for item in value
        )
        return self.describe(type(value)) if hasattr(value, "_fields") else "tuple", *items

    def _describe_object(self, value: Any) -> Hashable:
        if isinstance(value, ModuleType):
            return "module", value.__name__
        if type(value) is partial:
            return "partial", self.describe((value.func, value.args))
        if isinstance(value, type):
            name = public_name(value, value.__module__, value.__qualname__)
            if name is not None and issubclass(value, BaseException | Enum):
                return Identity(value, name)
        function, *others = wrapped(value)
        if function is not None:
            return type(value).__name__, settings(value), self.describe(function)
        self.portable = False
        return Identity(value), *map(self.describe, others)


def is_array(value: object) -> bool:
    """A record counts, since it can change, and may be a view of an array."""
    return isinstance(value, np.ndarray | np.void)


def _contents(value: Any) -> Hashable:
    content = hashlib.sha256(value.tobytes()).digest()
    return type(value).__name__, repr(value.dtype), value.shape, value.strides, content


def as_tuple(value: Any) -> Any:
    """The stand-in for a constant that is a frozen dataclass, or else `value`."""
    if not structures.is_frozen_dataclass(type(value)) or is_library(value):
        return value
    return structures.stand_in(value, lambda field: field, _field_problem)


def _field_problem(value: object) -> str | None:
    if isinstance(value, _READABLE) or callable(value) or structures.is_frozen_dataclass(type(value)):
        return None
    return f"is a {type(value).__name__}, which a kernel cannot read; make it a NumPy array or a tuple"


def wrapped(value: object) -> tuple[Any, ...]:
    """What ka.function or njit wraps, then what vectorize does, and then intrinsic; each perhaps None."""
    if not callable(value) or isinstance(value, type):
        return None, None, None
    return (
        getattr(value, "py_func", None),
        decorated.ufunc_dispatcher(value),
        decorated.intrinsic_function(value),
    )


def parts_of(value: Any) -> tuple[Any, ...] | None:
    """All that there is to one of Python's or NumPy's immutable holders."""
    if isinstance(value, range | slice):
        return value.start, value.stop, value.step
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, BuiltinMethodType) and isinstance(value.__self__, str | int | float | np.dtype):
        return value.__name__, value.__self__
    if isinstance(value, property):
        return (value.fget,)
    if isinstance(value, staticmethod | classmethod):
        return (value.__func__,)
    return (value.dtype,) if isinstance(value, np.finfo | np.iinfo) else None


def settings(wrapper: Any) -> str:
    """The options of one of Numba's decorators."""
    options = decorated.options(wrapper)
    found = (
        sorted((name, sorted(value) if isinstance(value, set) else value) for name, value in options.items()),
        sorted(decorated.declared_locals(wrapper).items()),
        decorated.signatures(wrapper) if decorated.has_fixed_signatures(wrapper) else None,
    )
    return repr(found)


@lru_cache(maxsize=512)
def _code_digest(_identity: int, code: CodeType) -> str:
    """The identity is part of the cache's key, since code objects compare equal across files."""
    return digest([_constant(code.co_consts), *(getattr(code, field) for field in _CODE_FIELDS)])


def _constant(value: object) -> object:
    """A stand-in whose repr is the same in every process."""
    if isinstance(value, CodeType):
        return {"code": _code_digest(id(value), value)}
    if isinstance(value, tuple):
        return tuple(map(_constant, value))
    if isinstance(value, frozenset):
        return sorted(repr(_constant(member)) for member in value)
    return value


def digest(description: object) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()


class Fingerprint:
    """Equal for values that compile alike, provided that the reads from inside them agree too."""

    def __init__(self, value: object) -> None:
        describer = Describer()
        self._description = describer.describe(value)
        self._portable = describer.portable
        self._hash = hash(self._description)
        self.has_objects = bool(describer.objects)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fingerprint) and self._description == other._description

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def digest(self) -> str | None:
        """The same in every process, or None if the value cannot be recognised in another."""
        return digest(self._description) if self._portable else None
