"""The functions that consume a generator expression, each as one loop with no heap."""

from __future__ import annotations

import functools
import math
import operator
from dataclasses import replace
from typing import Any

import numpy as np

from numba_ka.language._stub import intrinsic
from numba_ka.lowering.builtins.iteration import SEQUENCES, fixed_length
from numba_ka.lowering.builtins.python_objects import identity
from numba_ka.lowering.emit.values import TypedValue, zero
from numba_ka.typing.operations import Operation, implements, rule
from numba_ka.typing.steps import Syntax
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import (
    NONE,
    Array,
    Composite,
    Cursor,
    Generator,
    Known,
    Refusal,
    TooLarge,
    Tuple,
    Type,
    describe,
    expect,
    is_number,
    references_in,
)

GENERATOR = [Generator]


@intrinsic
def _fold(generator: Any, state: Any, fold: Any) -> Any:
    """For each value, `state, stops = fold(state, value)`. Returns the last state."""
    raise NotImplementedError


@rule(_fold, takes_none=True)
def _run(typer: Typer, generator: Generator, state: Type, fold: Type) -> Operation:
    return typer.fold(generator, state, fold)


@intrinsic
def _present(value: Any) -> Any:
    """`value`, which is not None."""
    raise NotImplementedError


rule(_present)(lambda typer, value: identity(value))


@intrinsic
def _one_by_one(generator: Any) -> Any:
    """`generator`, with its loop unrolled."""
    raise NotImplementedError


@rule(_one_by_one)
def _unroll(typer: Typer, generator: Generator) -> Operation:
    closure, cursor = generator.members
    sequence = cursor.members[-1] if isinstance(cursor, Cursor) else cursor
    count = fixed_length(typer, sequence)
    if count is None:
        typer.demands.lacks_a_number = True
        raise Refusal(
            f"a tuple's length must be known at compile time, and that of this {describe(sequence)} is not. "
            "Loop over a tuple, a small array or a constant range."
        )
    unrolled = generator.with_members([closure, replace(expect(cursor, Composite), tag=count)])
    return Operation(unrolled, lambda code, value: TypedValue(unrolled, value.parts))


def _last(state: Any, value: Any) -> Any:
    return value, False


@intrinsic
def _nothing_yet(generator: Any, start: Any) -> Any:
    """`start`, as an array if the values are arrays, since a total keeps one type."""
    raise NotImplementedError


@rule(_nothing_yet)
def _start_of_sum(typer: Typer, generator: Generator, start: Type) -> Operation:
    size = typer.size.operations
    try:
        arrays = references_in(typer.fold(generator, NONE, Known(_last)).result)
    except TooLarge:
        raise
    except Refusal:  # values that have no common type may yet have a sum
        arrays = []
    typer.size.operations = size
    if not is_number(start) or len(arrays) != 1 or not isinstance(arrays[0], Array):
        return Operation(start, lambda code, _, value: value)
    model = typer.result(np.array, arrays[0])
    total = typer.resolve(operator.add, (start, typer.result(np.zeros_like, model)))
    return total.taking(lambda code, _, value: [value, code.apply(np.zeros_like, zero(model))])


@implements(sum, on=GENERATOR)
def _sum(values: Any, /, start: Any = 0) -> Any:
    return _fold(values, _nothing_yet(values, start), lambda total, value: (total + value, False))


@implements(math.prod, on=GENERATOR)
def _product(values: Any, /, *, start: Any = 1) -> Any:
    return _fold(values, start, lambda total, value: (total * value, False))


@implements(any, on=GENERATOR)
def _any(values: Any, /) -> Any:
    return _fold(values, False, lambda _, value: (bool(value), bool(value)))


@implements(all, on=GENERATOR)
def _all(values: Any, /) -> Any:
    return _fold(values, True, lambda _, value: (bool(value), not value))


def _declare_extreme(function: Any) -> None:
    def keep(best: Any, value: Any) -> Any:
        return value if best is None else function(best, value), False

    @implements(function, on=GENERATOR)
    def extreme(values: Any, /, *, default: Any = ...) -> Any:
        best = _fold(values, None, keep)
        if best is None:
            if default is not ...:
                return default
            raise ValueError("an empty sequence has no minimum or maximum")
        return _present(best)


_declare_extreme(min)
_declare_extreme(max)


@intrinsic
def _append(items: Any, value: Any) -> Any:
    """`items + (value,), False`. As a helper, it would be compiled for each length."""
    raise NotImplementedError


@rule(_append, takes_none=True)
def _longer(typer: Typer, items: Tuple, value: Type) -> Operation:
    return Operation(Tuple((Tuple((*items.members, value)), Known(False))), lambda code, *values: values)


@implements(tuple, on=GENERATOR)
def _collect(values: Any, /) -> Any:
    return _fold(_one_by_one(values), (), _append)


@rule(Syntax.UNPACK, on=GENERATOR)
def _unpack(typer: Typer, values: Generator, count: Type) -> Operation:
    unpack = typer.resolve(Syntax.UNPACK, (typer.result(tuple, values), count))
    return unpack.taking(lambda code, value, number: [code.apply(tuple, value), number])


@implements(tuple, on=[SEQUENCES])
def _items(sequence: Any, /) -> Any:
    return tuple(item for item in sequence)


@implements(functools.reduce, on=[object, SEQUENCES])
def _reduce(function: Any, sequence: Any, /, *initial: Any) -> Any:
    if not initial and len(sequence) == 0:
        raise TypeError("reduce() of an empty sequence needs an initial value")
    total = initial[0] if initial else sequence[0]
    for place in range(0 if initial else 1, len(sequence)):
        total = function(total, sequence[place])
    return total


@implements(math.dist, on=[SEQUENCES, SEQUENCES])
def _distance(p: Any, q: Any, /) -> Any:
    length = 0.0
    for a, b in zip(p, q, strict=True):
        length = math.hypot(length, 1.0 * a - b)
    return length
