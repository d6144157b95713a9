"""A kernel's parameters: their names, defaults, and `Const` and `Static` annotations."""

from __future__ import annotations

import inspect
import sys
from types import FunctionType
from typing import Any

from numba_ka.errors import CompileError, LaunchError
from numba_ka.language.markers import markers
from numba_ka.source import Frame, Location

LAUNCH_KEYWORDS = ("ndrange", "groupsize", "backend", "stream")

_NOT_PLAIN = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR

# From Python 3.14 annotations are evaluated late, and may name things that exist only for type checkers.
_LENIENT: dict[str, Any] = {}
if sys.version_info >= (3, 14):
    import annotationlib

    _LENIENT = {"annotation_format": annotationlib.Format.FORWARDREF}


def python_signature(function: FunctionType) -> inspect.Signature:
    return inspect.signature(function, follow_wrapped=False, **_LENIENT)


def definition(function: FunctionType) -> Location:
    code = function.__code__
    return (Frame(code.co_filename, code.co_firstlineno, code.co_name),)


class Signature:
    """Parameters in the order of their definition; `*args` is one, and takes a tuple."""

    def __init__(self, function: FunctionType) -> None:
        self._signature = python_signature(function)
        parameters = self._signature.parameters.values()
        self.names = tuple(parameter.name for parameter in parameters)
        marked = markers(function)
        self.markers = tuple(marked.get(name) for name in self.names)
        self._defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self._plain = all(p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters)
        # Arguments of this count, and no keywords, are already in place.
        self.arity = len(self.names) if self._plain else -1
        if problem := self._problem(function):
            raise CompileError(problem, kernel=function.__name__, location=definition(function))

    def _problem(self, function: FunctionType) -> str | None:
        for name in self.names:
            if name in LAUNCH_KEYWORDS:
                return f"the parameter {name!r} has the name of a launch keyword; rename it"
        if function.__code__.co_flags & inspect.CO_VARKEYWORDS:
            return f"a kernel cannot take **{self.names[-1]}; name each parameter"
        if function.__code__.co_flags & _NOT_PLAIN:
            return "a kernel cannot be a generator or a coroutine; write its results to an array"
        return None

    def arrange(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        """One value for each parameter."""
        if self._plain and len(args) <= self.arity:
            rest = self.names[len(args) :]
            named = {**self._defaults, **keywords}
            if all(map(rest.__contains__, keywords)) and all(map(named.__contains__, rest)):
                return (*args, *map(named.__getitem__, rest))
        try:
            bound = self._signature.bind(*args, **keywords)
        except TypeError as error:
            given = ", ".join([f"{len(args)} positional", *(f"{name}=" for name in keywords)])
            raise LaunchError(f"{error}: it takes ({', '.join(self.names)}), but got {given}") from None
        bound.apply_defaults()
        return tuple(bound.arguments.values())
