"""`itertools.product`. A loop over one is rewritten as nested loops."""

from __future__ import annotations

import itertools
import operator
from typing import Any

from numba_ka import limits
from numba_ka.lowering.builtins.iteration import Product, check_sequences, take_lists_as_tuples
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import TypedValue
from numba_ka.typing.operations import Operation, rule
from numba_ka.typing.steps import Syntax
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import (
    Known,
    Nest,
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


take_lists_as_tuples(itertools.product)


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


@rule(Syntax.ITERATE, on=[Product], first=True)
def _iterate(typer: Typer, product: Product) -> Operation:
    return Operation(Nest((product,)), lambda code, value: value.parts)


@rule(operator.getitem, on=[Nest, Known])
def _factor(typer: Typer, nest: Nest, level: Known) -> Operation:
    factor = expect(nest.members[0], Product).members[level.value]
    return Operation(factor, lambda code, value, _: value.members[0].members[level.value])
