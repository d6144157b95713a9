"""Atomic updates with a small array, element by element."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numba import types as nb

from numba_ka.language import atomic
from numba_ka.lowering.emit import access, elements
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import TypedValue, make, zero
from numba_ka.lowering.small_arrays import shapes
from numba_ka.typing.explanations import name_of
from numba_ka.typing.operations import Operation, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import Array, Refusal, Tuple, Type, expect


def _is_result_used(code: Emitter) -> bool:
    """An atomic whose old value nobody reads is much faster, and orders nothing."""
    name, blocks = code.step and code.step.target, code.typed.body.blocks.values()
    is_read = any(name in step.variables for block in blocks for step in block.steps)
    return is_read or any(block.value == name for block in blocks)


def _declare(function: Any) -> None:
    @rule(function, on=[Array, object, shapes.is_array_like], first=True)
    def update(typer: Typer, array: Array, index: Type, value: Type) -> Operation:
        part, values = typer.resolve(operator.getitem, (array, index)), typer.resolve(np.array, [value])
        view, source = part.result, expect(values.result, Array)
        if not isinstance(view, Array) or view.origins != array.origins:
            raise Refusal(f"{name_of(function)} with an array of values needs an index that gives a view.")
        shape, place = shapes.constant_shape(typer, view.shape), Tuple((nb.int64,) * view.ndim)
        if not shapes.fits(source.shape, shape):
            raise shapes.mismatch([source.shape, shape])
        scalar = typer.resolve(function, (view, place, access.element_type(source)))
        result = elements.fresh_type(typer, array.dtype, shape)

        def emit(code: Emitter, whole: TypedValue, chosen: TypedValue, given: TypedValue) -> TypedValue:
            target = code.run(part, [whole, chosen])
            shapes.check_windows(code, target)
            read = shapes.reader(code, code.run(values, [given]), shape)

            def apply(at: elements.Index) -> TypedValue:
                return code.run(scalar, [target, make(place, list(at)), read(at)])

            if _is_result_used(code):
                return elements.tabulate(code, result, apply)
            elements.for_each(code, shape, apply)
            return zero(result)

        return Operation(result, emit)


for _name in ("add", "sub", "min", "max", "and_", "or_", "xor", "exch"):
    _declare(getattr(atomic, _name))
