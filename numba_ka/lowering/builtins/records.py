"""Whole records: a tuple or a number stored into one, and its copy."""

from __future__ import annotations

import copy
import operator
from typing import Any

from numba_ka.lowering.builtins.indexing import ASSIGN, selection
from numba_ka.lowering.builtins.iteration import Flat
from numba_ka.lowering.emit import access, elements
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import TypedValue, make
from numba_ka.typing.operations import MethodName, Operation, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import (
    NONE,
    Array,
    Known,
    Record,
    Refusal,
    Tuple,
    Type,
    expect,
    is_number,
    references_in,
)


def _fill(typer: Typer, record: Record, value: Type) -> Operation:
    """As in NumPy, a tuple's items go to the fields by position and one by one, and a number to them all."""
    names = [Known(name) for name in record.dtype.names or ()]
    items = value.members if isinstance(value, Tuple) else [value] * len(names)
    if len(items) != len(names):
        raise Refusal(f"a {record} takes a tuple of {len(names)} values, one a field, not of {len(items)}.")
    stores = []
    for name, item in zip(names, items, strict=True):
        try:
            stores.append(typer.resolve(operator.setitem, (record, name, item)))
        except Refusal as refusal:
            message = f"for the field {name.value!r}, {refusal.message}"
            raise type(refusal)(message, refusal.location) from None

    def emit(code: Emitter, target: TypedValue, given: TypedValue) -> None:
        values = given.members if isinstance(value, Tuple) else [given] * len(names)
        for store, name, item in zip(stores, names, values, strict=True):
            code.run(store, [target, TypedValue(name), item])

    return Operation(NONE, emit)


def _fills_record(value: Type) -> bool:
    return isinstance(value, Tuple) or is_number(value)


@rule(operator.setitem, on=[Array | Record | Flat, object, _fills_record], first=True)
def _write(typer: Typer, holder: Array | Record | Flat, index: Type, value: Type) -> Operation | None:
    if not any(reference.dtype.names for reference in references_in(holder)):
        return None
    view, _ = selection(holder, index)
    part = expect(view.result, Array)
    if part.ndim or part.dtype.names is None:
        return None
    access.check_writable(part)
    record = expect(access.element_type(part), Record)
    return _fill(typer, record, value).taking(
        lambda code, target, chosen, item: [make(record, code.run(view, [target, chosen]).ll), item]
    )


def _new_record(typer: Typer, dtype: Any) -> tuple[Array, Record]:
    cell = elements.fresh_type(typer, dtype, ())
    return cell, expect(access.element_type(cell), Record)


@rule(ASSIGN, MethodName("fill"), on=[Array, Tuple], first=True)
def _write_each(typer: Typer, target: Array, value: Tuple, /) -> Operation | None:
    """The tuple is one record for all of the view, unless it holds such records itself."""
    are_records = all(isinstance(item, Record) and item.dtype == target.dtype for item in value.members)
    if target.dtype.names is None or (value.members and are_records):
        return None
    cell, record = _new_record(typer, target.dtype)
    fill, assignment = _fill(typer, record, value), typer.resolve(ASSIGN, (target, record))

    def choose(code: Emitter, view: TypedValue, items: TypedValue) -> list[TypedValue]:
        model = make(record, elements.allocate(code, cell).ll)
        code.run(fill, [model, items])
        return [view, model]

    return assignment.taking(choose)


@rule(MethodName("copy"), copy.copy, copy.deepcopy, on=[Record])
def _copy(typer: Typer, source: Record, /) -> Operation:
    cell, record = _new_record(typer, source.dtype)

    def emit(code: Emitter, value: TypedValue) -> Any:
        address = elements.allocate(code, cell).ll
        access.store(code, cell, address, value)
        return address

    return Operation(record, emit)
