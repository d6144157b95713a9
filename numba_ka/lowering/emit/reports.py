"""Sends values to the host, for a print or an error. The host does all formatting."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numba_ka import language as ka
from numba_ka.dependencies import observed
from numba_ka.ir.reports import sites
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import DOUBLE, FLOAT, I32, I64, VOID, TypedValue, flatten
from numba_ka.typing.types import (
    Known,
    Optional,
    Reference,
    Refusal,
    Snapshot,
    StringChoice,
    Text,
    Tuple,
    Type,
    describe,
    is_number,
    number_type,
)


def field_of(type_: Type) -> sites.Field:
    if isinstance(type_, Known):
        plain = type_.value is None or is_number(type_) or isinstance(type_.value, str)
        return sites.Fixed(type_.value if plain else observed.call(str, type_.value))
    if number := number_type(type_):
        return sites.Number(number.name)
    if isinstance(type_, StringChoice):
        return sites.OneOf(type_.options)
    if isinstance(type_, Snapshot):
        return sites.Elements(tuple(map(field_of, type_.members)), type_.tag[0], type_.tag[1])
    if not isinstance(type_, Tuple | Text | Optional):
        remedy = " Show its elements or fields one by one." if isinstance(type_, Reference) else ""
        raise Refusal(
            f"a kernel can show numbers, strings, tuples and small arrays, but not {describe(type_)}.{remedy}"
        )
    fields = tuple(map(field_of, type_.members))
    if isinstance(type_, Text):
        return sites.Formatted(fields, type_.tag)
    if isinstance(type_, Optional):
        return sites.Maybe(fields)
    return sites.Items(fields, type_.tag.__name__, type_.tag._fields) if type_.tag else sites.Items(fields)


def as_word(code: Emitter, part: Any) -> Any:
    if part.type in (FLOAT, DOUBLE):
        part = code.builder.bitcast(part, I32 if part.type == FLOAT else I64)
    return code.builder.zext(part, I64)


def report(code: Emitter, cls: type[sites.Site], values: Sequence[TypedValue], *details: Any) -> None:
    site = cls(tuple(field_of(value.type) for value in values), *details)
    words = [as_word(code, part) for part in flatten(list(values))]
    code.primitive("report", VOID, I64(code.unit.site_id(site)), *words)


def report_error(
    code: Emitter, cls: type[sites.ErrorSite], values: Sequence[TypedValue], *details: Any
) -> None:
    """Tell the host of an error in this item, and end the item."""
    report(code, cls, [code.apply(ka.indices), *values], *details)
    code.primitive("exit")
