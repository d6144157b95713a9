"""Assignment and updates in place, where a shape is constant. `library/views.py` has the general loops."""

from __future__ import annotations

import math
import operator
from dataclasses import replace
from typing import Any

import numpy as np

from numba_ka import limits
from numba_ka.lowering.builtins.indexing import ASSIGN
from numba_ka.lowering.emit import access, elements
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.joins import MOST_UNROLLED
from numba_ka.lowering.emit.rule_warnings import checked_apply
from numba_ka.lowering.emit.values import TypedValue
from numba_ka.lowering.library.views import may_overlap
from numba_ka.lowering.small_arrays import shapes
from numba_ka.lowering.small_arrays.creation import element_of
from numba_ka.lowering.small_arrays.elementwise import IN_PLACE
from numba_ka.typing.extents import Pending, Window, constants, shape_text
from numba_ka.typing.operations import MethodName, Operation, implements, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import FRESH, NONE, Array, Refusal, Tuple, Type, expect, is_integral, is_number


def _small_shape(array: Array) -> tuple[int, ...] | None:
    shape = constants(array.shape)
    return shape if shape is not None and math.prod(shape) <= limits.ELEMENTS.most else None


def _update(typer: Typer, key: Any, target: Array, value: Type) -> Operation | None:
    if typer.specialization.options.number_rules != "ka" or target.dtype.names:
        return None
    if not is_number(value) and not shapes.is_array_like(value):
        return None
    access.check_writable(target)
    shape = _small_shape(target)
    if isinstance(value, Tuple) and all(map(is_number, value.members)):
        is_matched = shape and shape[-1] == len(value.members)
        if not is_matched and len(value.members) != 1:
            return None
    if isinstance(value, Array):
        return _from_array(typer, key, target, value)
    if not is_number(value):
        return shapes.on_arrays(typer, (target, value), lambda *arrays: typer.resolve(key, arrays))
    return _direct(typer, key, target, value) if shape is not None and _is_short(shape) else None


def _is_short(shape: tuple[int, ...]) -> bool:
    return math.prod(shape) <= MOST_UNROLLED


def _from_array(typer: Typer, key: Any, target: Array, source: Array) -> Operation | None:
    aligned = zip(reversed(target.shape), reversed(source.shape), strict=False)
    typer.demands.ask(own for own, other in aligned if isinstance(other, int) and other > 1)
    # Between contiguous vectors, the order of the writes does all that a copy would.
    are_vectors = all(array.ndim <= 1 and array.layout == "C" for array in (target, source))
    needs_copy = may_overlap(typer, target, source) and not are_vectors
    if needs_copy and all(isinstance(extent, int | Pending | Window) for extent in source.shape):
        typer.demands.ask(source.shape)
    shape = _small_shape(target)
    if shape is None:
        if not needs_copy or _small_shape(source) is None:
            return None
        copy = typer.resolve(np.array, [source])
        apart = replace(expect(copy.result, Array), origins=frozenset())
        general = typer.resolve(key, (target, apart))
        return general.taking(
            lambda code, view, value: [view, TypedValue(apart, code.run(copy, [value]).parts)]
        )
    if any(isinstance(extent, Window) for extent in source.shape):  # here one that is cut short may be meant
        loose = replace(source, shape=tuple(None if isinstance(e, Window) else e for e in source.shape))
        operation = typer.resolve(key, (target, loose))
        return operation.taking(lambda code, view, value: [view, TypedValue(loose, value.parts)])
    if shapes.fits(source.shape, shape):
        return _direct(typer, key, target, source) if needs_copy or _is_short(shape) else None
    if FRESH in target.origins | source.origins:
        raise Refusal(
            f"an array of shape {shape_text(source.shape)} cannot be stored in one of shape {shape}. "
            "Counted from the last, its axes must be equal to those or 1."
        )
    return None


def _direct(typer: Typer, key: Any, target: Array, source: Type) -> Operation:
    shape = elements.lengths(target)
    number = access.element_type(source) if isinstance(source, Array) else source
    is_update = key in IN_PLACE
    stored = typer.result(key, access.element_type(target), number) if is_update else number
    access.check_storable(target, stored)
    is_fresh = any(array.origins == {FRESH} for array in (target, source) if isinstance(array, Array))
    if is_update and is_fresh and target.dtype.kind in "biu" and not is_integral(stored):
        raise Refusal(
            f"an array of {target.dtype} cannot be updated in place with floats. Make it an array of floats, "
            "as in np.array([0.0, 0.0]), or convert the values with .astype()."
        )
    spare = None
    if isinstance(source, Array) and may_overlap(typer, target, source):
        spare = elements.fresh_type(typer, element_of(source), shape)

    def emit(code: Emitter, view: TypedValue, value: TypedValue) -> TypedValue | None:
        read = shapes.reader(code, value, shape)
        if spare:
            read = shapes.reader(code, elements.tabulate(code, spare, read), shape)

        def write(index: elements.Index) -> None:
            item = (
                checked_apply(code, key, elements.load(code, view, index), read(index))
                if is_update
                else read(index)
            )
            elements.store(code, view, index, item)

        elements.for_each(code, shape, write)
        return view if is_update else None

    return Operation(target if is_update else NONE, emit)


def _declare(key: Any) -> None:
    @rule(key, on=[Array], first=True)
    def update(typer: Typer, target: Array, value: Type, /) -> Operation | None:
        return _update(typer, key, target, value)


for _key in (ASSIGN, MethodName("fill"), np.copyto, *IN_PLACE):
    _declare(_key)


@implements(operator.imatmul, on=[Array])
def _multiply_in_place(target: Any, matrix: Any) -> Any:
    product = target @ matrix
    shapes.require(
        product.shape == target.shape, f"`@=` cannot change the shape {target.shape}. Write `a = a @ b`."
    )
    target[...] = product
    return target
