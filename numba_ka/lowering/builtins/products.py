"""`itertools.product`. A loop over one counts like an odometer, with no division."""

from __future__ import annotations

import itertools
import operator
from typing import Any

from numba import types as nb

from numba_ka import limits
from numba_ka.lowering.builtins.iteration import Product, check_sequences, must_unroll
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import I64, TypedValue, int64
from numba_ka.typing.operations import Operation, rule
from numba_ka.typing.steps import Syntax
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import (
    Address,
    Cursor,
    Known,
    Range,
    Refusal,
    Tuple,
    Type,
    check_limit,
    expect,
    is_integral,
)

_ONCE = Known(1)
_LARGEST = 2**63 - 1


@rule(itertools.product)
def _product(typer: Typer, /, *factors: Type, repeat: Type = _ONCE) -> Operation:
    check_sequences(*factors)
    if not (isinstance(repeat, Known) and is_integral(repeat) and repeat.value >= 0):
        raise Refusal("`repeat` must be an integer that is known at compile time, and not negative.")
    times = int(repeat.value) if factors else 0
    check_limit(limits.TUPLE_VALUES, len(factors) * times)
    if not times:
        return Operation(Tuple((Tuple(()),)))
    return Operation(Product(factors * times), lambda code, *values: values[: len(factors)] * times)


def _saturating_product(a: int, b: int) -> int:
    """No loop outlasts the largest length."""
    return a * b if a <= _LARGEST // max(b, 1) else _LARGEST


@rule(len, on=[Product])
def _length(typer: Typer, product: Product, /) -> Operation:
    def emit(code: Emitter, value: TypedValue) -> TypedValue:
        total = code.constant(1)
        for factor in value.members:
            total = code.apply(_saturating_product, total, code.apply(len, factor))
        return total

    result: Type = _ONCE
    for member in product.members:
        result = typer.result(_saturating_product, result, typer.result(len, member))
    return Operation(result, emit)


@rule(operator.getitem, on=[Product])
def _item(typer: Typer, product: Product, index: Type) -> Operation:
    """For `enumerate`, `zip` and `reversed`, and for a loop that is compiled once for each item."""

    def emit(code: Emitter, value: TypedValue, rest: TypedValue) -> Any:
        items: list[TypedValue] = []
        for factor in reversed(value.members):
            rest, place = code.apply(divmod, rest, code.apply(len, factor)).members
            items.insert(0, code.apply(operator.getitem, factor, place))
        return items

    types: list[Type] = []
    for member in reversed(product.members):
        index, place = expect(typer.result(divmod, index, typer.result(len, member)), Tuple).members
        types.insert(0, typer.result(operator.getitem, member, place))
    return Operation(Tuple(tuple(types)), emit)


def _lengths(code: Emitter, product: TypedValue) -> list[Any]:
    return [code.scalar(code.apply(len, factor), nb.int64) for factor in product.members]


@rule(Syntax.ITERATE, on=[Product], first=True)
def _iterate(typer: Typer, product: Product) -> Operation | None:
    """The cursor counts through the first factor, and holds the places in the others."""
    if any(must_unroll(typer, factor) for factor in product.members):
        return None

    def emit(code: Emitter, value: TypedValue) -> Any:
        stop, *others = _lengths(code, value)
        for length in others:
            stop = code.builder.select(code.builder.icmp_signed(">", length, I64(0)), stop, I64(0))
        return code.variable(I64(0)), stop, [code.variable(I64(0)) for _ in others], value

    places = Tuple((Address(),) * (len(product.members) - 1))
    return Operation(Cursor((Address(), Range((Known(0), nb.int64, _ONCE)), places, product)), emit)


def _is_odometer(cursor: Type) -> bool:
    return isinstance(cursor, Cursor) and len(cursor.members) == 4


@rule(Syntax.NEXT, on=[_is_odometer], first=True)
def _next(typer: Typer, cursor: Cursor) -> Operation:
    def emit(code: Emitter, value: TypedValue) -> Any:
        first, _, others, product = value.members
        counters = [first.ll, *others.parts]
        places = [code.builder.load(counter, typ=I64) for counter in counters]
        _count_on(code.builder, counters, places, _lengths(code, product))
        pairs = zip(product.members, places, strict=True)
        return [code.apply(operator.getitem, factor, int64(place)) for factor, place in pairs]

    factors = expect(cursor.members[-1], Product).members
    return Operation(Tuple(tuple(typer.result(operator.getitem, f, nb.int64) for f in factors)), emit)


def _count_on(builder: Any, counters: list[Any], places: list[Any], lengths: list[Any]) -> None:
    carry = I64(1)
    for counter, place, length in reversed(list(zip(counters, places, lengths, strict=True))[1:]):
        following = builder.add(place, carry)
        stays = builder.icmp_signed("<", following, length)
        builder.store(builder.select(stays, following, I64(0)), counter)
        carry = builder.select(stays, I64(0), I64(1))
    builder.store(builder.add(places[0], carry), counters[0])
