"""A tuple of constants that is indexed at run time, as constant memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from numba_ka.ir.model import wrap
from numba_ka.lowering.emit.access import moved, product
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import I64, TypedValue, make
from numba_ka.typing.types import Known, Tuple, Type, is_number

_INTEGERS = tuple(map(np.dtype, ["u1", "i1", "u2", "i2", "u4", "i4", "i8"]))


def can_tabulate(item: Type) -> bool:
    if isinstance(item, Tuple):
        return all(map(can_tabulate, item.members))
    return isinstance(item, Known) or is_number(item)


def look_up(code: Emitter, items: Sequence[TypedValue], place: Any) -> TypedValue:
    """The items have one type, and are constants or pass `are_one_row`. Out of range, it gives the first."""
    builder = code.builder
    place = builder.select(builder.icmp_unsigned("<", place, I64(len(items))), place, I64(0))
    columns: list[Sequence[Any]] = list(zip(*(item.parts for item in items), strict=True))
    if are_one_row(code, items):
        place = builder.add(product(code, code.table_entries[columns[0][0]][1], I64(len(items))), place)
        for number, column in enumerate(columns):
            rows = zip(*(code.table_entries[part][0] for part in column), strict=True)
            columns[number] = [constant for row in rows for constant in row]
    entries = [_from_column(code, column, place) for column in columns]
    code.table_entries.update(
        (entry, (column, place)) for entry, column in zip(entries, columns, strict=True)
    )
    return make(items[0].type, entries)


def are_one_row(code: Emitter, items: Sequence[TypedValue]) -> bool:
    """Whether one `look_up` gave them all, so that `table[i][j]` can be one load."""
    parts = [part for item in items for part in item.parts]
    if not all(isinstance(part, ir.Instruction) and part in code.table_entries for part in parts):
        return False
    return len({code.table_entries[part][1] for part in parts}) == 1


def _from_column(code: Emitter, column: Sequence[Any], place: Any) -> Any:
    """Integers are stored in the narrowest type that holds them, which also bounds what is loaded."""
    type_, numbers = column[0].type, [0 if part.constant is None else part.constant for part in column]
    if isinstance(type_, ir.IntType):
        numbers = [wrap(int(number), str(type_)) for number in numbers]
        low, high = min(numbers), max(numbers)
        dtype = next(d for d in _INTEGERS if np.iinfo(d).min <= low and high <= np.iinfo(d).max)
        stored = ir.IntType(8 * dtype.itemsize)
    else:
        dtype, stored = np.dtype("f4" if isinstance(type_, ir.FloatType) else "f8"), type_
    address = moved(
        code, code.constant(np.array(numbers, dtype)).ll, [product(code, place, I64(dtype.itemsize))]
    )
    entry = code.builder.load(address, align=dtype.itemsize, typ=stored)
    if stored == type_:
        return entry
    if stored.width > type_.width:
        return code.builder.trunc(entry, type_)
    return (code.builder.zext if dtype.kind == "u" else code.builder.sext)(entry, type_)
