"""Reads `Const` and `Static` from a function's annotations."""

from __future__ import annotations

import ast
import sys
from contextlib import suppress
from types import FunctionType
from typing import Any, get_args

from numba_ka.language.parameters import Const, Static

if sys.version_info >= (3, 14):
    import annotationlib

_MARKERS: dict[str, Any] = {"Const": Const, "Static": Static}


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
