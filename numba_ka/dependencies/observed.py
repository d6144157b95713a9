"""The front end's way into Python's objects. During `recording`, each of these functions leaves a read.

Compiled code is reused for as long as its reads give the same, so the front end must take nothing else from
an object that a user can change.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from numba_ka.dependencies import reads
from numba_ka.dependencies.descriptions import MISSING
from numba_ka.dependencies.global_arrays import GlobalArray
from numba_ka.dependencies.libraries import is_library, library_name
from numba_ka.dependencies.reach import Reach
from numba_ka.dependencies.trace import Read, Trace
from numba_ka.named_tuples import plain_fields
from numba_ka.numba_bridge import decorated


class Recording:
    def __init__(self, roots: Sequence[Any]) -> None:
        self.trace = Trace(roots)
        self.origins: dict[FunctionType, FunctionType | None] = {}  # of the functions that the compiler made
        self.extensions: dict[FunctionType, Reach] = {}
        self._values: dict[Read, Any] = {}

    def read(self, kind: Callable[..., reads.Reading], *operands: Any) -> Any:
        """A place is read once, so that the code is consistent whatever other threads do."""
        read = Read(kind, tuple(map(self.trace.operand, operands)))
        if read not in self._values:
            self._values[read] = self.trace.perform(read).value
        return self._values[read]

    def finish(self) -> Trace:
        if not self.trace.steps:  # a back end that does without the front end may have read anything
            self.read(reads.everything, tuple(self.trace.roots), ())
        for definition, before in self.extensions.items():
            self.read(reads.everything, definition, before.logs())
        self.extensions.clear()
        return self.trace


_current: ContextVar[Recording | None] = ContextVar("recording", default=None)


@contextmanager
def recording(roots: Sequence[Any]) -> Iterator[Recording]:
    current = Recording(roots)
    token = _current.set(current)
    try:
        yield current
    finally:
        _current.reset(token)


def _read(wanted: bool, kind: Callable[..., reads.Reading], *operands: Any) -> Any:
    current = _current.get()
    return current.read(kind, *operands) if current and wanted else kind(*operands)[0]


def is_known(value: object) -> bool:
    """Whether `value` is or holds an object of the user's."""
    current = _current.get()
    return current is not None and current.trace.knows(value)


def _origin(function: FunctionType) -> FunctionType | None:
    """The user's function that stands for `function` in the reads."""
    current = _current.get()
    if current is None or is_library(function):
        return None
    return current.origins.get(function, function)


def derive(function: FunctionType, source: FunctionType) -> None:
    """Declare that the compiler made `function` from `source`, whose globals it shares."""
    if current := _current.get():
        current.origins[function] = _origin(source)


def _of_function(kind: Callable[..., reads.Reading], function: FunctionType, *operands: Any) -> Any:
    origin = _origin(function)
    return _read(origin is not None, kind, origin or function, *operands)


def code(function: FunctionType) -> None:
    _of_function(reads.code, function)


def parameter_markers(function: FunctionType) -> None:
    _of_function(reads.parameter_markers, function)


def defaults(function: FunctionType) -> None:
    _of_function(reads.defaults, function)


def global_variable(function: FunctionType, name: str) -> Any:
    return _of_function(reads.global_variable, function, name)


def closure_variable(function: FunctionType, index: int) -> Any:
    origin = _origin(function)
    if origin is None or origin.__closure__ is not function.__closure__:  # a nested function has its own
        return reads.closure_variable(function, index)[0]
    return _read(True, reads.closure_variable, origin, index)


def attribute(owner: Any, name: str) -> Any:
    """The attribute, or MISSING."""
    return getattr(owner, name, MISSING) if is_library(owner) else _read(True, reads.attribute, owner, name)


def declared_partials(helper: Any) -> Any:
    """What `@helper.derivative` was given, or None."""
    return _read(is_known(helper), reads.attribute, helper, "partials")


def library_attribute(owner: Any = None, name: Any = None) -> None:
    """The user's code reads from a library's module, in which the user may have replaced something."""
    if isinstance(owner, ModuleType) and isinstance(name, str) and is_library(owner) and is_known(owner):
        _read(True, reads.attribute, owner, name)


def own_attribute(cls: type, name: str, default: Any = None) -> Any:
    """What the author of a named tuple's class defined under `name`."""
    if name in plain_fields(cls):
        return default
    found = _read(not is_library(cls), reads.own_attribute, cls, name)
    return default if found is MISSING else found


def stand_in_class(dataclass: type) -> Any:
    return _read(True, reads.stand_in_class, dataclass)


def global_array(array: Any) -> GlobalArray:
    """Each launch will pass it, after the arguments and the arrays that were read before."""
    return GlobalArray(*_read(True, reads.global_array, array))


def extent(array: Any, axis: int) -> int:
    return _read(True, reads.extent, array, axis)


def frozen_arrays() -> None:
    """The code holds the contents of any array that it has read."""
    if current := _current.get():
        for array in current.trace.arrays:
            current.read(reads.contents, array)


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    if is_known((function, arguments)):
        return _read(True, reads.call, function, arguments)
    return function(*arguments)


def callee(function: Any) -> None:
    """What decides the meaning of a call: the function behind a decorator, its keywords, its overloads."""
    current = _current.get()
    if current is None or not callable(function):
        return
    if not current.trace.knows(function):
        overloads(library_name(function))
        return
    current.read(reads.overloads, function)
    if type(function) is partial:
        current.read(reads.keywords, function)
    elif hasattr(function, "py_func"):
        current.read(reads.attribute, function, "py_func")
    else:
        extension(decorated.intrinsic_function(function))


def extension(function: Any) -> None:
    """The function of an intrinsic or a rule is about to run, and may read all that it can reach."""
    current = _current.get()
    if current and isinstance(function, FunctionType) and not is_library(function):
        current.extensions.setdefault(function, Reach(function))


def overloads(name: str | None) -> None:
    """Of an attribute, a method or a library's function."""
    if name is not None:
        _read(True, reads.overloads, name)


def choice(chooser: Callable[..., Any], arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
    """An overload's implementation for these types, None, or the exception with which it objects."""
    current = _current.get()
    if current and not (isinstance(chooser, FunctionType) and is_library(chooser)):
        return current.read(reads.choice, chooser, arguments, tuple(named.items()))
    chosen = reads.ask(chooser, arguments, tuple(named.items()))
    if current and isinstance(chosen, FunctionType) and not current.trace.knows(chosen):
        current.origins[chosen] = None  # Numba makes some with `exec`, and they name no module
    return chosen
