"""`range` and `for` loops. A loop over a range counts upward or downward to its stop, as one in C does."""

from __future__ import annotations

import operator
from typing import Any

import numba
import numpy as np
from numba import types as nb

from numba_ka.lowering.emit.access import position
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.rule_warnings import check_range_item
from numba_ka.lowering.emit.values import I64, TypedValue, int64, make
from numba_ka.typing.extents import Long, Pending
from numba_ka.typing.operations import Attribute, Operation, implements, rule
from numba_ka.typing.steps import Syntax
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import (
    NONE,
    Address,
    Array,
    Composite,
    Cursor,
    Known,
    List,
    Range,
    Refusal,
    Slice,
    Tuple,
    Type,
    Unrolled,
    constant_of,
    describe,
    expect,
    is_constant,
    is_integral,
    number_type,
)

_LARGEST, _SMALLEST = 2**63 - 1, -(2**63)
_ZERO = Known(0)


class Zip(Composite):
    """Sequences read side by side."""


class Reversed(Composite):
    """A sequence read from its end."""


class Flat(Composite):
    """An array's elements in row-major order."""


class Product(Composite):
    """Each choice of one item from each sequence, with the last one changing fastest."""


class Count(Composite):
    """The integers from a start, without end, by which `enumerate` numbers its items."""


SEQUENCES = Range | Tuple | Array | Zip | Reversed | Flat | Product


def _kept(bound: Type) -> Type:
    if isinstance(bound, Known):
        return bound
    return nb.uint64 if number_type(bound) == nb.uint64 else nb.int64


@rule(range, numba.prange)
def _range(typer: Typer, first: Type, /, *others: Type) -> Operation | None:
    bounds = (first, *others)
    for bound in bounds:
        if not is_integral(bound):
            raise Refusal(f"range() takes integers, not {describe(bound)}. Use `//` to divide, or int().")
    if len(bounds) > 3:
        return None
    members = [_kept(bound) for bound in bounds]
    start, stop, step = [*([] if others else [_ZERO]), *members, Known(1)][:3]
    if isinstance(step, Known) and step.value == 0:
        raise Refusal("the step of range() must not be zero.")

    def emit(code: Emitter, *values: TypedValue) -> Any:
        if code.checks_bounds and not isinstance(step, Known):
            is_zero = code.builder.icmp_signed("==", values[2].ll, I64(0))
            code.raise_if(is_zero, ValueError, "range() arg 3 must not be zero")
        return values

    return Operation(Range((start, stop, step)), emit, members)


def _declare_bound(index: int, name: str) -> None:
    @rule(Attribute(name), on=[Range | Slice])
    def bound(typer: Typer, owner: Composite) -> Operation:
        return Operation(owner.members[index], lambda code, value: value.members[index])


for _index, _name in enumerate(("start", "stop", "step")):
    _declare_bound(_index, _name)


def _may_exceed_int64(numbers: Range) -> bool:
    return any(b.value > _LARGEST if isinstance(b, Known) else b == nb.uint64 for b in numbers.members)


def _item_type(numbers: Range) -> type:
    """int64, so that `k - 1` may be negative, unless constants say that the items are too large for it."""
    start, stop = (int(bound.value) if isinstance(bound, Known) else 0 for bound in numbers.members[:2])
    return np.uint64 if start > _LARGEST or (start >= 0 and stop - 1 > _LARGEST) else np.int64


def _stride(step: Any) -> Any:
    return np.uint64(step) if step > 0 else max(-np.uint64(step), np.uint64(1))


def _last_place(numbers: Any) -> Any:
    """In a range that is not empty, as a uint64."""
    start, stop, step = numbers.start, numbers.stop, numbers.step
    return (_span(start, stop) if step > 0 else _span(stop, start)) // _stride(step)


def _span(low: Any, high: Any) -> Any:
    """How many integers lie between the two, or the most that a uint64 holds."""
    between = np.uint64(high) - np.uint64(low) - np.uint64(1)
    if high.dtype != np.uint64 or low.dtype == np.uint64:
        return between
    return np.uint64(2**64 - 1) if low < 0 and high > _LARGEST and between < high else between


@implements(len, on=[Range])
def _range_length(numbers: Any, /) -> Any:
    """At most 2**63 - 1, which no loop outlasts."""
    start, stop, step = numbers.start, numbers.stop, numbers.step
    if start < stop if step > 0 else stop < start and step != 0:
        return np.int64(min(_last_place(numbers), np.uint64(_LARGEST - 1))) + 1
    return 0


@implements(operator.contains, on=[Range, is_integral])
def _in_range(numbers: Any, value: Any) -> Any:
    start, stop, step = numbers.start, numbers.stop, numbers.step
    if not (start <= value < stop if step > 0 else stop < value <= start and step != 0):
        return False
    distance = np.uint64(value) - np.uint64(start)
    return (distance if step > 0 else -distance) % _stride(step) == 0


def _item_from_either_end(numbers: Any, index: Any, number: Any) -> Any:
    place = np.int64(index)
    if index < 0:
        place += np.int64(_last_place(numbers)) + 1
    return number(numbers.start) + number(place) * number(numbers.step)


@rule(operator.getitem, on=[Range, is_integral])
def _range_item(typer: Typer, numbers: Range, index: Type) -> Operation:
    number = Known(_item_type(numbers))
    helper: Any = _item_from_either_end
    item = typer.helper(helper, (numbers, index, number))

    def emit(code: Emitter, value: TypedValue, chosen: TypedValue) -> TypedValue:
        if code.checks_bounds:
            length = code.scalar(code.apply(len, value), nb.int64)
            position(code, chosen, [length], 0)
        result = code.run(item, [value, chosen, TypedValue(number)])
        if _may_exceed_int64(numbers):
            check_range_item(code, result, *value.members[:2])
        return result

    return Operation(item.result, emit)


def check_sequences(*types: Type) -> None:
    for type_ in types:
        if not isinstance(type_, SEQUENCES):
            raise Refusal(f"a kernel can loop over ranges, tuples and arrays, but not {describe(type_)}.")


def take_lists_as_tuples(function: Any) -> None:
    """Lets `function`, which only reads its sequences, take list displays too."""

    @rule(function, takes_none=True, first=True)
    def with_tuples(typer: Typer, /, *arguments: Type, **keywords: Type) -> Operation | None:
        given = [*arguments, *keywords.values()]
        types = [Tuple(type_.members) if isinstance(type_, List) else type_ for type_ in given]
        if types == given:
            return None
        operation = typer.resolve(function, types, tuple(keywords))
        return operation.taking(lambda code, *values: list(map(make, types, values)))


@rule(zip)
def _zip(typer: Typer, first: Type, /, *others: Type, strict: Type = NONE) -> Operation:
    check_sequences(first, *others)
    if not isinstance(strict, Known):
        raise Refusal("`strict` must be known at compile time.")

    def emit(code: Emitter, *values: TypedValue) -> Any:
        sequences = values[: 1 + len(others)]
        for other in sequences[1:] if strict.value else ():
            differs = code.apply(operator.ne, code.apply(len, sequences[0]), code.apply(len, other))
            code.raise_if(code.scalar(differs, nb.boolean), ValueError, "zip() arguments differ in length")
        return sequences

    return Operation(Zip((first, *others)), emit)


@rule(enumerate, on=[SEQUENCES])
def _enumerate(typer: Typer, iterable: Type, start: Type = _ZERO) -> Operation:
    if not is_integral(start):
        raise Refusal(f"enumerate() starts at an integer, not {describe(start)}. Convert it with int().")
    is_large = isinstance(start, Known) and start.value > _LARGEST
    number = np.uint64 if is_large else np.int64

    def emit(code: Emitter, items: TypedValue, first: TypedValue | None = None) -> Any:
        return code.apply(number, first or 0), items

    return Operation(Zip((Count((typer.result(number, start),)), iterable)), emit)


@rule(operator.getitem, on=[Count])
def _counted(typer: Typer, count: Count, index: Type) -> Operation:
    total = typer.resolve(operator.add, (count.members[0], index))
    return total.taking(lambda code, value, place: [value.members[0], place])


@rule(len, on=[Zip | Reversed])
def _shortest_length(typer: Typer, sequences: Composite, /) -> Operation:
    def emit(code: Emitter, value: TypedValue) -> TypedValue:
        lengths = [code.apply(len, member) for member in value.members if not isinstance(member.type, Count)]
        return code.apply(min, code.apply(Syntax.TUPLE, *lengths))

    lengths = Tuple(
        tuple(typer.result(len, member) for member in sequences.members if not isinstance(member, Count))
    )
    return Operation(typer.result(min, lengths), emit)


@rule(operator.getitem, on=[Zip])
def _zip_item(typer: Typer, sequences: Zip, index: Type) -> Operation:
    items = Tuple(tuple(typer.result(operator.getitem, member, index) for member in sequences.members))
    return Operation(
        items, lambda code, zipped, k: [code.apply(operator.getitem, s, k) for s in zipped.members]
    )


@rule(reversed, on=[SEQUENCES])
def _reversed(typer: Typer, sequence: Type, /) -> Operation:
    return Operation(Reversed((sequence,)), lambda code, value: value.parts)


@rule(operator.getitem, on=[Reversed])
def _reversed_item(typer: Typer, backward: Reversed, index: Type) -> Operation:
    is_range = isinstance(backward.members[0], Range)  # which may be longer than `len` can say

    def choose(code: Emitter, value: TypedValue, k: TypedValue) -> list[TypedValue]:
        last = code.apply(operator.sub, 0 if is_range else code.apply(len, value), 1)
        return [value.members[0], code.apply(operator.sub, last, k)]

    length = _ZERO if is_range else typer.result(len, backward)
    place = typer.result(operator.sub, typer.result(operator.sub, length, Known(1)), index)
    return typer.resolve(operator.getitem, (backward.members[0], place)).taking(choose)


@rule(Syntax.ITERATE, on=[Range])
def _iterate_range(typer: Typer, numbers: Range) -> Operation | None:
    if _may_exceed_int64(numbers):
        return None  # it is counted through like any other sequence

    def emit(code: Emitter, value: TypedValue) -> Any:
        return code.variable(code.scalar(value.members[0], nb.int64)), value

    return Operation(Cursor((Address(), numbers)), emit)


def fixed_length(typer: Typer, sequence: Type) -> int | None:
    """The number of items, if it is known at compile time."""
    length = typer.result(len, sequence) if isinstance(sequence, SEQUENCES) else None
    return int(length.value) if isinstance(length, Known) else None


def _must_unroll(typer: Typer, sequence: Type) -> bool:
    """Whether the items have no common type, or the user asked that each keep its own."""
    try:
        typer.result(operator.getitem, sequence, nb.int64)
    except Refusal:
        return True
    return isinstance(sequence, Unrolled)


@rule(numba.literal_unroll)
def _literal_unroll(typer: Typer, items: Type, /) -> Operation:
    result = Unrolled(items.members) if isinstance(items, Tuple) else items
    return Operation(result, lambda code, value: value.parts)


@rule(Syntax.ITERATE, on=[Cursor])
def _iterate_again(typer: Typer, cursor: Cursor) -> Operation:
    return Operation(cursor, lambda code, value: value)


@rule(Syntax.ITERATE, on=[SEQUENCES])
def _iterate(typer: Typer, sequence: Type) -> Operation:
    places = typer.result(range, typer.result(len, sequence))

    def emit(code: Emitter, value: TypedValue) -> Any:
        return code.variable(I64(0)), code.apply(range, code.apply(len, value)), value

    copies = fixed_length(typer, sequence) if _must_unroll(typer, sequence) else None
    return Operation(Cursor((Address(), places, sequence), copies), emit)


@rule(Syntax.ITEM)
def _unrolled_item(typer: Typer, cursor: Cursor, number: Known) -> Operation:
    item = typer.resolve(operator.getitem, (cursor.members[-1], number))
    return item.taking(lambda code, value, place: [value.members[-1], place])


def _bounds(code: Emitter, cursor: TypedValue) -> tuple[Any, Any, Any]:
    counter, numbers, *_ = cursor.members
    _, stop, step = (code.scalar(bound, nb.int64) for bound in numbers.members)
    return code.builder.load(counter.ll, typ=I64), stop, step


@rule(Syntax.HAS_NEXT, on=[Cursor])
def _has_next(typer: Typer, cursor: Cursor) -> Operation:
    numbers = expect(cursor.members[1], Range)
    step = numbers.members[2]
    if is_constant(numbers) and not constant_of(numbers):
        return Operation(Known(False))

    def emit(code: Emitter, value: TypedValue) -> Any:
        compare = code.builder.icmp_signed
        current, end, stride = _bounds(code, value)
        if isinstance(step, Known):
            return compare("<" if step.value > 0 else ">", current, end)
        falling = code.builder.and_(compare("<", stride, I64(0)), compare(">", current, end))
        return code.builder.select(compare(">", stride, I64(0)), compare("<", current, end), falling)

    return Operation(nb.boolean, emit)


def _advance(code: Emitter, cursor: TypedValue) -> Any:
    """Move the counter on, and give its old value. A step that would overflow goes to the stop instead."""
    builder = code.builder
    _, stop, step = expect(cursor.members[1].type, Range).members
    current, end, stride = _bounds(code, cursor)
    following = builder.add(current, stride)
    if not isinstance(step, Known):
        too_high = builder.icmp_signed(">", current, builder.sub(I64(_LARGEST), stride))
        too_low = builder.icmp_signed("<", current, builder.sub(I64(_SMALLEST), stride))
        overflows = builder.select(builder.icmp_signed(">", stride, I64(0)), too_high, too_low)
        following = builder.select(overflows, end, following)
    elif abs(size := int(step.value)) > 1 and not (
        isinstance(stop, Known) and abs(int(stop.value) + size) < _LARGEST
    ):
        predicate, limit = (">", _LARGEST) if size > 0 else ("<", _SMALLEST)
        following = builder.select(builder.icmp_signed(predicate, current, I64(limit - size)), end, following)
    builder.store(following, cursor.ll)
    return current


@rule(Syntax.NEXT, on=[Cursor])
def _next(typer: Typer, cursor: Cursor) -> Operation:
    if len(cursor.members) == 2:
        return Operation(nb.int64, _advance)
    item = typer.resolve(operator.getitem, (cursor.members[2], nb.int64))
    return item.taking(lambda code, value: [value.members[2], int64(_advance(code, value))])


@rule(Syntax.UNPACK, on=[SEQUENCES])
def _unpack(typer: Typer, sequence: Type, count: Known) -> Operation:
    if (length := fixed_length(typer, sequence)) not in (None, count.value):
        raise Refusal(f"cannot unpack {length} values into {count.value} names.")
    places = [Known(place) for place in range(count.value)]
    items = Tuple(tuple(typer.result(operator.getitem, sequence, place) for place in places))

    # An argument's extent is the same for all items, and often a constant, so its check is nearly free.
    is_row = isinstance(sequence, Array) and isinstance(sequence.shape[0], Pending | Long)
    is_checked = is_row and typer.specialization.options.number_rules == "ka"

    def emit(code: Emitter, value: TypedValue, _: TypedValue) -> TypedValue:
        if code.checks_bounds or is_checked:
            differs = code.scalar(code.apply(operator.ne, code.apply(len, value), count.value), nb.boolean)
            code.raise_if(differs, ValueError, f"expected {count.value} values to unpack")
        return make(items, [code.apply(operator.getitem, value, TypedValue(place)) for place in places])

    return Operation(items, emit)
