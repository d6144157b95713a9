"""Arrays in `print` and in f-strings."""

from __future__ import annotations

import itertools
import math
from typing import Any

from numba_ka import language as ka
from numba_ka.lowering.emit import access, elements
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import I64, TypedValue
from numba_ka.lowering.small_arrays import shapes
from numba_ka.typing.operations import Operation, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import Array, Snapshot, Tuple, Type, references_in


def _snapshot(typer: Typer, type_: Type) -> Operation:
    """The value, with the elements that each array has now in its place."""
    if isinstance(type_, Tuple) and references_in(type_):
        parts = [_snapshot(typer, member) for member in type_.members]
        return Operation(
            type_.with_members(part.result for part in parts),
            lambda code, value: [code.run(p, [m]) for p, m in zip(parts, value.members, strict=True)],
        )
    if not isinstance(type_, Array) or type_.dtype.names:
        return Operation(type_, lambda code, value: value)
    shape = elements.lengths(
        elements.fresh_type(typer, type_.dtype, shapes.constant_shape(typer, type_.shape))
    )

    def emit(code: Emitter, value: TypedValue) -> list[TypedValue]:
        read = shapes.reader(code, value, shape)
        return [read(list(map(I64, index))) for index in itertools.product(*map(range, shape))]

    return Operation(Snapshot((access.element_type(type_),) * math.prod(shape), (shape, type_.dtype)), emit)


def _declare(function: Any) -> None:
    @rule(function, takes_none=True, first=True)
    def show(typer: Typer, *values: Type, **options: Type) -> Operation | None:
        given = [*values, *options.values()]
        parts = [_snapshot(typer, value) for value in given]
        if (shown := [part.result for part in parts]) == given:
            return None
        operation = typer.resolve(function, shown, tuple(options))
        return operation.taking(
            lambda code, *items: [code.run(p, [x]) for p, x in zip(parts, items, strict=True)]
        )


for _function in (print, ka.print, str, format):
    _declare(_function)
