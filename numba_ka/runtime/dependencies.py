"""All that compiled code takes from Python's state: code, globals, closures, attributes and helpers.

A `Snapshot` describes these values, so that equal descriptions compile alike, and watches the places that
they were read from, so that a launch can tell in a few pointer comparisons whether any has been rebound.
"""

from __future__ import annotations

import builtins
import hashlib
import os
import sys
from collections.abc import Callable, Hashable
from enum import Enum
from functools import cached_property, lru_cache, partial
from keyword import iskeyword
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from numba_ka.classes import is_named_tuple_class, own_attributes
from numba_ka.language.markers import markers
from numba_ka.runtime.bytecode import Read, summarize
from numba_ka.runtime.overloads import user_overloads

_MISSING = object()
_PLAIN = (bool, int, str, bytes, type(None), type(Ellipsis))

# Their versions are part of every key on disk, so a name says all about their functions and classes.
# pytest rewrites `assert` into calls that the front end drops.
_LIBRARIES = ("numpy", "numba", "numba_cuda", "llvmlite", "_pytest")
_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")

# Where ka.function, njit, vectorize and intrinsic keep the function that they wrap.
_WRAPPED = ("py_func", "_dispatcher", "_defn")


class _Identity:
    """Stands for one object, and keeps it alive. `label` is its name in other processes."""

    __slots__ = ("label", "value")

    def __init__(self, value: object, label: str) -> None:
        self.value = value
        self.label = label

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)

    def __repr__(self) -> str:
        return f"<{self.label}>"


class Fingerprint:
    """Equal for values that compile alike."""

    def __init__(self, description: Hashable, portable: bool) -> None:
        self._description = description
        self._portable = portable
        self._hash = hash(description)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fingerprint) and self._description == other._description

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def digest(self) -> str | None:
        """The same in every process, or None if the value cannot be recognised in another."""
        return hashlib.sha256(repr(self._description).encode()).hexdigest() if self._portable else None


class Snapshot:
    """A value and all that it reaches, as they are now."""

    def __init__(self, value: object, *, is_kernel: bool = False) -> None:
        walk = _Walk(value if is_kernel else None)
        description = (walk.describe(value), walk.indirect_reads())
        self.fingerprint = Fingerprint(description, walk.portable)
        self.watches = walk.watches
        self.retake = partial(Snapshot, value, is_kernel=is_kernel)


# A Python test, which holds for as long as nothing is rebound, and the objects that fill its gaps.
Watch = tuple[str, tuple[object, ...]]


def freshness_check(snapshots: list[Snapshot]) -> Callable[[], bool]:
    """A function that says whether all of `snapshots` still hold. It is generated, for speed."""
    namespace: dict[str, Any] = {}
    tests = []
    for snapshot in snapshots:
        for test, objects in snapshot.watches.values():
            names = [f"v{len(namespace) + position}" for position in range(len(objects))]
            namespace.update(zip(names, objects, strict=True))
            tests.append(test.format(*names))
    exec(_compile_check(" and ".join(tests) or "True"), namespace)
    return namespace.pop("fresh")


def still_true(snapshots: list[Snapshot]) -> bool:
    """Unlike a freshness check, this accepts a place that makes a new but equal object at each read."""
    return freshness_check(snapshots)() or all(
        old.retake().fingerprint == old.fingerprint for old in snapshots
    )


@lru_cache(maxsize=256)
def _compile_check(condition: str) -> CodeType:
    source = f"def fresh():\n try:\n  return {condition}\n except Exception:\n  return False"
    return compile(source, "<numba_ka freshness check>", "exec")


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _public_name(value: Any) -> str | None:
    """The name by which another process would find `value`."""
    module = getattr(value, "__module__", None) or "numpy"  # older ufuncs name no module
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    if not isinstance(name, str) or not isinstance(module, str):
        return None
    found: object = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return f"{module}.{name}" if found is value else None


def _is_library(name: str) -> bool:
    if name.startswith("numba_ka.language."):
        return True
    # A user's module may shadow one of the standard library's.
    package = _package(name)
    if package in sys.stdlib_module_names:
        file = getattr(sys.modules.get(package), "__file__", None)
        return file is None or file.startswith(_STANDARD_LIBRARY)
    return package in _LIBRARIES


class _Walk:
    def __init__(self, kernel: object) -> None:
        self.portable = True
        self.watches: dict[tuple[int, str], Watch] = {}
        self._kernel = kernel
        self._seen: dict[int, tuple[int, object]] = {}
        self._words: set[str] = set()
        self._namespaces: list[object] = []  # modules and classes that are used as values

    def describe(self, value: Any) -> Hashable:
        kind = type(value)
        if value is _MISSING:
            return "missing"
        if kind in _PLAIN:
            return kind.__name__, value
        if kind in (float, complex):
            return kind.__name__, np.array(value).tobytes()
        if isinstance(value, np.dtype):
            return "dtype", repr(value)
        if isinstance(value, np.generic | np.ndarray) and not value.dtype.hasobject:
            if isinstance(value, np.ndarray):
                self.portable = False  # it can change before the next compile, unseen by any watch
            content = hashlib.sha256(value.tobytes()).digest()
            return kind.__name__, repr(value.dtype), value.shape, value.strides, content
        if isinstance(value, tuple):
            return self.describe(kind) if hasattr(kind, "_fields") else "tuple", *map(self.describe, value)
        if isinstance(value, range | slice):
            return kind.__name__, self.describe((value.start, value.stop, value.step))
        if kind is property:
            return "property", self.describe(value.fget)
        if isinstance(value, MethodType):
            return "method", self.describe(value.__func__), self.describe(value.__self__)
        if id(value) in self._seen:
            return "seen", self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        return self._describe_object(value)

    def _describe_object(self, value: Any) -> Hashable:
        if isinstance(value, ModuleType):
            self._namespaces.append(value)
            return "module", value.__name__
        if isinstance(value, Enum):
            extra = tuple((name, item) for name, item in vars(value).items() if not name.startswith("_"))
            return self.describe((type(value), value.name, value.value, extra))
        if type(value) is partial:
            self.watches[id(value), "keywords"] = f"len({{}}) == {len(value.keywords)}", (value.keywords,)
            named = tuple((name, self._watch_item(value.keywords, name)) for name in value.keywords)
            return "partial", self.describe((value.func, value.args, named))
        name = _public_name(value)
        if name is not None and _is_library(name):
            return _Identity(value, name)
        if isinstance(value, FunctionType):
            return self._describe_function(value)
        if isinstance(value, type):
            return self._describe_class(value, name)
        for attribute in _WRAPPED:
            if (wrapped := getattr(value, attribute, None)) is not None:
                return self._describe_wrapper(value, attribute), self.describe(wrapped)
        if _package(type(value).__module__) == "numba" and hasattr(value, "bitwidth"):
            return "numba type", str(value)
        return self._opaque(value)

    def _opaque(self, value: object) -> Hashable:
        self.portable = False
        return _Identity(value, "opaque")

    def _describe_class(self, cls: Any, name: str | None) -> Hashable:
        if is_named_tuple_class(cls):
            own = tuple((word, self._watch_attribute(cls, word)) for word in own_attributes(cls))
            return "named tuple", cls.__name__, cls._fields, self.describe((cls.__new__.__defaults__, own))
        if name is None or not issubclass(cls, BaseException | Enum):
            self.portable = False
        self._namespaces.append(cls)
        members = tuple(map(self.describe, cls)) if issubclass(cls, Enum) else ()
        return _Identity(cls, str(name)), members

    def _describe_wrapper(self, wrapper: Any, attribute: str) -> Hashable:
        if attribute != "py_func":
            return self._opaque(wrapper)
        self._watch_attribute(wrapper, attribute)
        frozen = not getattr(wrapper, "_can_compile", True)
        settings = (
            sorted((name, _sorted(value)) for name, value in getattr(wrapper, "targetoptions", {}).items()),
            sorted(getattr(wrapper, "locals", {}).items()),
            wrapper.nopython_signatures if frozen else None,
        )
        return type(wrapper).__name__, repr(settings)

    def _describe_function(self, function: FunctionType) -> Hashable:
        summary = summarize(self._watch_attribute(function, "__code__"))
        self._words |= summary.words
        self.portable = self.portable and not summary.imports
        defaults = self._watch_attribute(function, "__defaults__") if function.__defaults__ else ()
        keywords = self._watch_attribute(function, "__kwdefaults__") if function.__kwdefaults__ else {}
        named = tuple((name, self._watch_item(keywords, name)) for name in keywords)
        # A kernel's own defaults are only arguments.
        return (
            summary.digest,
            function.__name__,
            tuple(markers(function).items()),
            None if function is self._kernel else self.describe((defaults, named)),
            *(self._describe_read(function, read) for read in summary.reads),
        )

    def _describe_read(self, function: FunctionType, read: Read) -> Hashable:
        if read.from_closure:
            assert function.__closure__ is not None
            cell = function.__closure__[function.__code__.co_freevars.index(read.name)]
            value = self._watch_attribute(cell, "cell_contents")
        else:
            value = self._watch_item(function.__globals__, read.name)
            if value is _MISSING:
                value = getattr(builtins, read.name, _MISSING)
                if not isinstance(value, type) and not (_public_name(value) or "").startswith("builtins."):
                    self._watch_item(vars(builtins), read.name)
        for attribute in read.attributes:
            if not isinstance(value, ModuleType):
                break
            value = self._watch_attribute(value, attribute)
        return self.describe(value)

    def indirect_reads(self) -> Hashable:
        """What no name leads to: overloads, and attributes of a module that is held in a variable."""
        found: dict[tuple[int, str], Hashable] = {}
        count = -1
        while count != len(found):
            count = len(found)
            for namespace in list(self._namespaces):
                for word in self._possible_attributes(namespace):
                    if (id(namespace), word) not in found:
                        found[id(namespace), word] = (
                            word,
                            self.describe(self._watch_attribute(namespace, word)),
                        )
            for target, template, chooser in user_overloads() if self._seen else ():
                if (id(template), "") not in found and self._may_call(target):
                    how = self._opaque(template) if chooser is None else self.describe(chooser)
                    found[id(template), ""] = self.describe(target), how
        return tuple(found.values())

    def _possible_attributes(self, namespace: object) -> list[str]:
        """With `hasattr`, it also matters which attributes are absent."""
        names = self._words if "hasattr" in self._words else self._words & _attribute_names(namespace)
        return sorted(n for n in names if n.isidentifier() and not iskeyword(n) and not n.startswith("__"))

    def _may_call(self, target: object) -> bool:
        if isinstance(target, str):
            return target in self._words
        return id(target) in self._seen or getattr(target, "__module__", None) == "_operator"

    def _watch_item(self, mapping: dict[str, Any], key: str) -> Any:
        value = mapping.get(key, _MISSING)
        test = f"{key!r} not in {{}}" if value is _MISSING else f"{{}}[{key!r}] is {{}}"
        self.watches[id(mapping), key] = test, (mapping, value)
        return value

    def _watch_attribute(self, owner: object, name: str) -> Any:
        try:
            value = getattr(owner, name, _MISSING)
        except ValueError:  # an empty closure cell: never fresh, until it is filled
            self.watches[id(owner), name] = "False", ()
            return _MISSING
        if value is _MISSING:
            self.watches[id(owner), name] = f"not hasattr({{}}, {name!r})", (owner,)
        elif isinstance(value, MethodType):
            self.watches[id(owner), name] = f"{{}}.{name} == {{}}", (owner, value)
        elif not (isinstance(owner, ModuleType) and _is_own_namespace(owner.__name__)):
            self.watches[id(owner), name] = f"{{}}.{name} is {{}}", (owner, value)
        return value


def _is_own_namespace(module: str) -> bool:
    """Nobody rebinds `ka.index`, and every watch adds to the cost of a launch."""
    return module == "numba_ka" or module.startswith("numba_ka.language.")


def _attribute_names(namespace: object) -> set[str]:
    """An enum's `dir` leaves out its methods and properties."""
    bases = (base for base in getattr(namespace, "__mro__", ()) if not _is_library(base.__module__))
    return set(dir(namespace)).union(*map(vars, bases))


def _sorted(value: object) -> object:
    return sorted(value) if isinstance(value, set) else value
