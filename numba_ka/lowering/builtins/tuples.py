"""Tuples: building, indexing, unpacking, comparing and reducing."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numba_ka import limits
from numba_ka.lowering.emit.access import check_index, position
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.joins import mark_joins
from numba_ka.lowering.emit.rule_warnings import check_merge, checked_apply, is_watched, may_surprise, watched
from numba_ka.lowering.emit.tables import are_one_row, can_tabulate, look_up
from numba_ka.lowering.emit.values import I64, TypedValue
from numba_ka.typing.bytecode import split_starred
from numba_ka.typing.inference import conflict_refusal
from numba_ka.typing.operations import Operation, implements, rule
from numba_ka.typing.steps import Syntax
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import (
    NONE,
    Array,
    Conflict,
    Generator,
    Known,
    List,
    Range,
    Refusal,
    Slice,
    Tuple,
    Type,
    check_limit,
    constant_of,
    describe,
    is_constant,
    is_integer,
    is_integral,
    is_real,
    references_in,
)

_CHOICES_AN_OPERATION = 2  # a run-time index chooses among all of a tuple's items
_LONGEST_CHOICE = 4  # a longer tuple of constants becomes a table


@rule(Syntax.TUPLE, takes_none=True)
def _build(typer: Typer, *members: Type) -> Operation:
    return Operation(Tuple(members), lambda code, *values: values)


@rule(len, on=[Tuple])
def _length(typer: Typer, items: Tuple, /) -> Operation:
    return Operation(Known(len(items.members)))


@rule(tuple, on=[Tuple | List])
def _plain(typer: Typer, items: Tuple | List, /) -> Operation:
    return Operation(Tuple(items.members), lambda code, value, *_: value.parts)


@rule(Syntax.SPREAD)
def _spread(typer: Typer, items: Type) -> Operation:
    if isinstance(items, Tuple | List):
        return _plain(typer, items)
    if not isinstance(items, Array | Range | Generator):
        raise Refusal(f"only a tuple or a small array can follow `*`, not {describe(items)}.")
    return typer.resolve(tuple, [items])


@rule(Syntax.UNPACK, on=[Tuple])
def _unpack(typer: Typer, items: Tuple, count: Known) -> Operation:
    if len(items.members) != count.value:
        raise Refusal(f"cannot unpack a tuple of {len(items.members)} values into {count.value} names.")
    return _plain(typer, items)


@rule(split_starred)
def _split(typer: Typer, items: Type, before: Known, after: Known) -> Operation:
    if isinstance(items, Array):
        whole = typer.resolve(split_starred, (typer.result(tuple, items), before, after))
        return whole.taking(lambda code, value, *counts: [code.apply(tuple, value), *counts])
    if not isinstance(items, Tuple):
        raise Refusal(
            f"a starred name can unpack only a tuple or an array, not {describe(items)}. Slice it instead."
        )
    members, start, stop = items.members, before.value, len(items.members) - after.value
    if stop < start:
        raise Refusal(
            f"cannot unpack a tuple of {len(members)} values into {start + after.value} or more names."
        )
    split = Tuple((*members[:start], Tuple(members[start:stop]), *members[stop:]))
    return Operation(split, lambda code, value, *_: value.parts)


@rule(operator.getitem, on=[Tuple, Slice])
def _slice(typer: Typer, items: Tuple, part: Slice) -> Operation:
    if not is_constant(part):
        raise Refusal("a tuple's slice must be known at compile time, since it decides the result's length.")
    chosen = constant_of(part)
    return Operation(Tuple(items.members[chosen]), lambda code, value, _: value.members[chosen])


@rule(operator.getitem, on=[Tuple])
def _item(typer: Typer, items: Tuple, index: Type) -> Operation:
    if is_integral(index) and not is_integer(index):
        as_integer = typer.resolve(operator.getitem, (items, typer.result(int, index)))
        return as_integer.taking(lambda code, value, flag: [value, code.apply(int, flag)])
    check_index(index)
    count = len(items.members)
    if isinstance(index, Known):
        if not -count <= index.value < count:
            raise Refusal(f"index {index.value} is out of range for a tuple of {count} values.")
        return Operation(items.members[index.value], lambda code, value, _: value.members[index.value])
    if not count:
        raise Refusal("an empty tuple cannot be indexed.")
    merged = typer.rules.merge(items.members)
    if isinstance(merged, Conflict):
        raise conflict_refusal("an item of this tuple", merged)
    tabulates = count > _LONGEST_CHOICE and is_constant(items) and can_tabulate(merged)
    typer.size.add(0 if tabulates else count // _CHOICES_AN_OPERATION)

    def emit(code: Emitter, value: TypedValue, chosen: TypedValue) -> TypedValue:
        place = position(code, chosen, [I64(count)], 0)
        for number, member in enumerate(value.members if is_watched(code) and may_surprise(merged) else ()):
            check_merge(code, member, merged, code.builder.icmp_signed("==", place, I64(number)))
        result, *others = (code.convert(member, merged) for member in value.members)
        if tabulates or are_one_row(code, [result, *others]):
            return look_up(code, [result, *others], place)
        for number, other in enumerate(others, 1):
            result = code.select(code.builder.icmp_signed("==", place, I64(number)), other, result)
        return mark_joins(code, result)

    return Operation(merged, emit)


@rule(operator.setitem, on=[Tuple])
def _assign(typer: Typer, items: Tuple, index: Type, value: Type) -> Operation:
    raise Refusal("a tuple cannot be changed. Make it an array, with np.array().")


@rule(operator.add, on=[List, List])
@rule(operator.add, operator.iadd, on=[Tuple, Tuple])
def _concatenate(typer: Typer, left: Tuple | List, right: Tuple | List) -> Operation:
    kind = List if isinstance(left, List) else Tuple
    return Operation(kind(left.members + right.members), lambda code, *values: values)


@rule(operator.mul, on=[Tuple | List, Known])
def _repeat(typer: Typer, items: Tuple | List, count: Known) -> Operation:
    check_index(count)
    check_limit(limits.TUPLE_VALUES, len(items.members) * int(count.value))
    kind, times = List if isinstance(items, List) else Tuple, int(count.value)
    return Operation(kind(items.members * times), lambda code, value, _: value.parts * times)


def _unrolled(typer: Typer, compute: Callable[..., Any], *arguments: Type) -> Operation:
    """An operation written once, as `compute(apply, members, *arguments)`, for both types and values."""

    def on_types(function: Any, *operands: Any) -> Type:
        return typer.result(function, *(Known(x) if isinstance(x, int) else x for x in operands))

    def emit(code: Emitter, *values: TypedValue) -> TypedValue:
        result = compute(functools.partial(checked_apply, code), *values)
        return result if isinstance(result, TypedValue) else code.constant(result)

    result = compute(on_types, *arguments)
    return Operation(Known(result) if isinstance(result, int) else result, emit)


def _is_flat(items: Type) -> bool:
    """NumPy would make one array of a tuple of rows, and reduce all its axes."""
    return isinstance(items, Tuple) and not any(isinstance(m, Array | Tuple | List) for m in items.members)


def _declare_reduction(spellings: Sequence[Any], combine: Any, start: int | None, each: Any = None) -> None:
    def compute(apply: Callable[..., Any], items: Any, *initial: Any) -> Any:
        members = [*initial, *(apply(each, member) if each else member for member in items.members)]
        if (
            start is not None
            and len(members) == 1
            and isinstance(getattr(members[0], "type", members[0]), Array)
        ):
            members.insert(0, start)  # the result is a new array
        return functools.reduce(lambda a, b: apply(combine, a, b), members) if members else start

    def reduction(typer: Typer, items: Tuple, /) -> Operation:
        if start is None and not items.members:
            raise Refusal(f"{combine.__name__}() of an empty tuple has no value.")
        return _unrolled(typer, compute, items)

    for function in spellings:
        rule(function, on=[_is_flat if function.__module__ == "numpy" else Tuple])(reduction)


_declare_reduction([sum, np.sum], operator.add, 0)
_declare_reduction([math.prod, np.prod], operator.mul, 1)
_declare_reduction([min], min, None)
_declare_reduction([max], max, None)
_declare_reduction([np.min, np.amin], np.minimum, None)
_declare_reduction([np.max, np.amax], np.maximum, None)
_declare_reduction([any], operator.or_, False, bool)
_declare_reduction([all], operator.and_, True, bool)


@implements(sum, on=[Tuple])
@watched
def _sum_from(items: Any, start: Any) -> Any:
    return sum((start,) + items)  # noqa: RUF005


@implements(min, on=[is_real] * 3)
def _least(first: Any, second: Any, third: Any, *others: Any) -> Any:
    return min((first, second, third) + others)  # noqa: RUF005


@implements(max, on=[is_real] * 3)
def _greatest(first: Any, second: Any, third: Any, *others: Any) -> Any:
    return max((first, second, third) + others)  # noqa: RUF005


def _check_no_arrays(*compared: Type) -> None:
    if any(isinstance(found, Array) and found.ndim for side in compared for found in references_in(side)):
        raise Refusal(
            "comparing items that are arrays gives neither true nor false. "
            "Compare them one by one, with np.array_equal()."
        )


@rule(operator.contains, on=[Tuple])
def _contains(typer: Typer, items: Tuple, value: Type) -> Operation:
    if value != NONE:
        _check_no_arrays(items, value)

    def compute(apply: Callable[..., Any], items: Any, value: Any) -> Any:
        found = False
        for member in items.members:
            found = apply(operator.or_, found, apply(operator.eq, member, value))
        return found

    return _unrolled(typer, compute, items, value)


def _declare_comparison(function: Any) -> None:
    def compute(apply: Callable[..., Any], left: Any, right: Any) -> Any:
        """From the last pair to the first, since an earlier difference decides."""
        result = function(len(left.members), len(right.members))
        for a, b in reversed(list(zip(left.members, right.members, strict=False))):
            result = apply(operator.and_, apply(operator.eq, a, b), result)
            if function is not operator.eq:
                strictly = operator.lt if function(0, 1) else operator.gt
                result = apply(operator.or_, apply(strictly, a, b), result)
        return result

    @rule(function, on=[Tuple, Tuple])
    def comparison(typer: Typer, left: Tuple, right: Tuple) -> Operation:
        if function is operator.eq and len(left.members) != len(right.members):
            return Operation(Known(False))
        _check_no_arrays(left, right)
        return _unrolled(typer, compute, left, right)


for _function in (operator.eq, operator.lt, operator.le, operator.gt, operator.ge):
    _declare_comparison(_function)


@implements(min, on=[Tuple, Tuple])
def _earlier(first: Any, second: Any, /) -> Any:
    return second if second < first else first


@implements(max, on=[Tuple, Tuple])
def _later(first: Any, second: Any, /) -> Any:
    return second if second > first else first
