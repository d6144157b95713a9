"""Loops for the library that are written out where they are short, so that their indices are constants."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba import types as nb

from numba_ka.language._stub import intrinsic
from numba_ka.lowering.emit import elements
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import I64, TypedValue, int64, make
from numba_ka.typing.inference import conflict_refusal
from numba_ka.typing.operations import Operation, rule
from numba_ka.typing.steps import Syntax
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import Conflict, Known, Tuple, Type, constant_of, widened


@intrinsic
def accumulate(count: Any, start: Any, step: Callable[[Any, int], Any]) -> Any:
    """`state = step(state, k)` for each `k` in `range(count)`, from `start`. Gives the last state."""
    raise NotImplementedError


@rule(accumulate)
def _accumulate(typer: Typer, count: Type, start: Type, step: Type) -> Operation:
    state = widened(start)
    while True:
        call = typer.resolve(Syntax.CALL, (step, state, nb.int64))
        if (merged := typer.rules.merge([start, widened(call.result), state])) == state:
            break
        if isinstance(state := widened(merged), Conflict):
            raise conflict_refusal("the total", state)

    def emit(code: Emitter, stop: TypedValue, first: TypedValue, function: TypedValue) -> TypedValue:
        def advance(value: TypedValue, place: Any) -> TypedValue:
            return code.convert(code.run(call, [function, value, int64(place)]), state)

        value = code.convert(first, state)
        if isinstance(count, Known) and elements.is_unrolled(code, count.value):
            for place in range(count.value):
                value = advance(value, I64(place))
            return value
        slots = [(code.variable(part), part.type) for part in value.parts]

        def current() -> TypedValue:
            return make(state, [code.builder.load(slot, typ=type_) for slot, type_ in slots])

        def body(place: Any) -> None:
            for part, (slot, _) in zip(advance(current(), place).parts, slots, strict=True):
                code.builder.store(part, slot)

        elements.count_up(code, code.scalar(stop, nb.int64), body)
        return current()

    return Operation(state, emit)


@intrinsic
def tabulate(shape: tuple[int, ...], element: Callable[..., Any]) -> Any:
    """A fresh array of a constant shape that has `element(*index)` at each index."""
    raise NotImplementedError


@rule(tabulate)
def _tabulate(typer: Typer, shape: Tuple, element: Type) -> Operation:
    lengths = tuple(map(int, constant_of(shape)))
    call = typer.resolve(Syntax.CALL, (element, *[nb.int64] * len(lengths)))
    result = elements.fresh_type(typer, call.result, lengths)

    def emit(code: Emitter, _: TypedValue, function: TypedValue) -> TypedValue:
        return elements.tabulate(code, result, lambda index: code.run(call, [function, *map(int64, index)]))

    return Operation(result, emit)
