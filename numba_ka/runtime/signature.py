"""A kernel's parameters: their names, defaults, and `Const` and `Static` annotations."""

from __future__ import annotations

import ast
import inspect
import sys
from contextlib import suppress
from types import FunctionType
from typing import Any, get_args

from numba_ka.errors import CompileError, LaunchError
from numba_ka.language.parameters import Const, Static
from numba_ka.source import Frame, Location

LAUNCH_KEYWORDS = ("ndrange", "groupsize", "backend", "stream")

_MARKERS: dict[str, Any] = {"Const": Const, "Static": Static}
_NOT_PLAIN = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR

# From Python 3.14 annotations are evaluated late, and may name things that exist only for type checkers.
_LENIENT: dict[str, Any] = {}
if sys.version_info >= (3, 14):
    import annotationlib

    _LENIENT = {"annotation_format": annotationlib.Format.FORWARDREF}


def definition(function: FunctionType) -> Location:
    code = function.__code__
    return (Frame(code.co_filename, code.co_firstlineno, code.co_name),)


def markers(function: FunctionType) -> dict[str, str]:
    """The word "Const" or "Static" for each parameter that is annotated so."""
    if sys.version_info >= (3, 14):
        annotations = annotationlib.get_annotations(function, format=annotationlib.Format.FORWARDREF)
    else:
        annotations = function.__annotations__
    found = {name: _marker(annotation, function.__globals__) for name, annotation in annotations.items()}
    return {name: marker for name, marker in found.items() if marker}


def _marker(annotation: Any, namespace: dict[str, Any]) -> str | None:
    annotation = getattr(annotation, "__forward_arg__", annotation)
    if isinstance(annotation, str):
        with suppress(SyntaxError):
            return _marker_in_text(ast.parse(annotation.strip(), mode="eval").body, namespace)
        return None
    for name, marker in _MARKERS.items():
        if annotation is marker:
            return name
    parts = (part for part in get_args(annotation) if not isinstance(part, str))
    return next(filter(None, (_marker(part, namespace) for part in parts)), None)


def _marker_in_text(node: ast.expr, namespace: dict[str, Any]) -> str | None:
    """Evaluates only dotted names, since the rest may not exist at run time."""
    if isinstance(node, ast.Name | ast.Attribute):
        try:
            value = eval(ast.unparse(node), namespace)
        except Exception:  # imported inside a function, or only for type checkers
            last = node.id if isinstance(node, ast.Name) else node.attr
            return last if last in _MARKERS else None
        return None if isinstance(value, str) else _marker(value, namespace)
    if isinstance(node, ast.Constant):
        return _marker(node.value, namespace)
    children = (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))
    return next(filter(None, (_marker_in_text(child, namespace) for child in children)), None)


class Signature:
    """Parameters in the order of their definition; `*args` is one, and takes a tuple."""

    def __init__(self, function: FunctionType) -> None:
        self._signature = inspect.signature(function, follow_wrapped=False, **_LENIENT)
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
