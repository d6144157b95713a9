"""`ka.stop_gradient`, and the means by which a function is given a derivative other than its code's."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from numba import types as nb

from numba_ka import language as ka
from numba_ka.language._stub import intrinsic
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import DOUBLE, FLOAT, TypedValue, make
from numba_ka.typing.operations import Operation, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import (
    Array,
    Composite,
    Known,
    List,
    Optional,
    Refusal,
    Tuple,
    Type,
    describe,
    is_number,
)


def is_inexact(type_: Type) -> bool:
    """A float or complex number that is known only at run time."""
    return isinstance(type_, nb.Float | nb.Complex)


@intrinsic
def differentiating() -> bool:
    """A constant."""
    raise NotImplementedError


@rule(differentiating)
def _is_derivative(typer: Typer) -> Operation:
    return Operation(Known(typer.specialization.options.derivative is not None))


def held(code: Emitter, value: TypedValue) -> TypedValue:
    """With its floats as constants. Those in its arrays stay as they are."""
    if code.specialization.options.derivative is None:
        return value
    parts = (
        code.primitive(f"stop_gradient.{p.type}", p.type, p) if p.type in (FLOAT, DOUBLE) else p
        for p in value.parts
    )
    return make(value.type, list(parts))


def by_members(whole: Composite, each: Sequence[Operation]) -> Operation:
    """Applies an operation to each member."""
    return Operation(
        whole.with_members(operation.result for operation in each),
        lambda code, items: [code.run(op, [item]) for op, item in zip(each, items.members, strict=True)],
    )


@rule(ka.stop_gradient, on=[lambda type_: not isinstance(type_, Array)], takes_none=True)
def _stop(typer: Typer, value: Type) -> Operation:
    if is_number(value) or isinstance(value, Known):
        return Operation(value, held)
    if not isinstance(value, Tuple | List | Optional):
        raise Refusal(f"ka.stop_gradient() takes a number, a tuple or a small array, not {describe(value)}.")
    return by_members(value, [typer.resolve(ka.stop_gradient, [member]) for member in value.members])


@intrinsic
def differential(value: Any, x: Any, partial: Any) -> Any:
    """`value`, with `partial * dx` added to its derivative. A complex value must be holomorphic in `x`."""
    raise NotImplementedError


@rule(differential, on=[is_number] * 3)
def _add_term(typer: Typer, value: Type, x: Type, partial: Type) -> Operation:
    if not (is_inexact(value) and is_inexact(x)):
        return Operation(value, lambda code, item, *_: item)
    if isinstance(x, nb.Complex) and not isinstance(value, nb.Complex):
        raise Refusal("a real result has no partial derivative by a complex number. Pass its parts.")

    def emit(code: Emitter, item: TypedValue, variable: TypedValue, factor: TypedValue) -> Any:
        def term(part: Any, by: Any, slope: Any) -> Any:
            return code.primitive(f"differential.{part.type}", part.type, part, by, slope)

        by, slope = (code.convert(number, value).parts for number in (variable, factor))
        parts = [term(part, by[0], factor) for part, factor in zip(item.parts, slope, strict=True)]
        if isinstance(x, nb.Complex):
            turned = code.apply(operator.neg, code.convert(factor, value)).parts[1], slope[0]
            parts = [term(part, by[1], factor) for part, factor in zip(parts, turned, strict=True)]
        return parts

    return Operation(value, emit)


@intrinsic
def underivable(value: Any, reason: str) -> Any:
    """`value`, whose derivative is refused if one is needed. `reason` is a variant of the op."""
    raise NotImplementedError


@rule(underivable, takes_none=True)
def _refuse_derivative(typer: Typer, value: Type, reason: Known) -> Operation:
    def emit(code: Emitter, item: TypedValue, _: TypedValue) -> Any:
        name = f"underivable.{reason.value}"
        return [
            code.primitive(f"{name}.{p.type}", p.type, p) if p.type in (FLOAT, DOUBLE) else p
            for p in item.parts
        ]

    return Operation(value, emit)
