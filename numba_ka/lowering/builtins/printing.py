"""`print`, `raise` and the strings that they take."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from numba_ka import language as ka
from numba_ka.ir.reports import sites
from numba_ka.lowering.emit.reports import field_of, report, report_error
from numba_ka.typing.operations import Operation, rule
from numba_ka.typing.steps import Syntax
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import (
    NONE,
    Composite,
    Known,
    Refusal,
    StringChoice,
    Text,
    Type,
    describe,
)


class Error(Composite):
    """An exception's arguments. The tag is its class and their keywords."""


def _constant_string(type_: Type, what: str, default: str = "") -> str:
    if type_ == NONE:
        return default
    if not isinstance(type_, Known) or not isinstance(type_.value, str):
        raise Refusal(f"{what} must be a string that is known at compile time, not {describe(type_)}.")
    return type_.value


@rule(print, ka.print, takes_none=True)
def _print(typer: Typer, *values: Type, sep: Type = NONE, end: Type = NONE, flush: Type = NONE) -> Operation:
    details = _constant_string(sep, "`sep`", " "), _constant_string(end, "`end`", "\n")
    return Operation(NONE, lambda code, *items: report(code, sites.PrintSite, items[: len(values)], *details))


def _is_string(type_: Type) -> bool:
    return isinstance(type_, Text | StringChoice) or (
        isinstance(type_, Known) and isinstance(type_.value, str)
    )


@rule(str, format, takes_none=True)
def _format(typer: Typer, value: Type, specification: Type = NONE, /) -> Operation:
    spec = _constant_string(specification, "a format specification")
    field = sites.Formatted((field_of(value),), (spec,))
    try:
        sample = field.read(iter([0] * field.words))
    except (TypeError, ValueError) as error:
        raise Refusal(f"the format {spec!r} does not suit {describe(value)}: {error}.") from None
    if not field.words:
        return Operation(Known(sample))
    return Operation(Text((value,), (spec,)), lambda code, item, *_: item.parts)


@rule(operator.add, operator.iadd, on=[_is_string, _is_string])
def _join(typer: Typer, left: Type, right: Type) -> Operation:
    if isinstance(left, Known) and isinstance(right, Known):
        return Operation(Known(left.value + right.value))
    return Operation(Text((left, right), ("", "")), lambda code, *items: items)


def is_exception_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, BaseException)


def construct_error(cls: type, arguments: Sequence[Type], keywords: tuple[str, ...]) -> Operation:
    return Operation(Error(tuple(arguments), (cls, keywords)), lambda code, *items: items)


@rule(Syntax.RAISE)
def _raise(typer: Typer, error: Type) -> Operation:
    if isinstance(error, Error):
        return Operation(
            NONE, lambda code, item: report_error(code, sites.RaiseSite, item.members, *error.tag)
        )
    if isinstance(error, Known) and is_exception_class(error.value):
        return Operation(NONE, lambda code, _: report_error(code, sites.RaiseSite, [], error.value))
    raise Refusal(f"`raise` needs an exception or its class, not {describe(error)}.")
