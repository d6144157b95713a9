"""The positions, shuffles and ballots of `ka.subgroup`, and the reduction and scan that are made of them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types as nb

from numba_ka import language as ka
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import I32, I64, TypedValue, make
from numba_ka.typing.operations import Operation, implements, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import (
    NONE,
    Array,
    Known,
    Refusal,
    Tuple,
    Type,
    describe,
    is_integer,
    is_number,
    widened,
)


def numbers_in(item: Any) -> list[Any]:
    """The numbers in a number or a nested tuple, as types or as values."""
    type_ = item.type if isinstance(item, TypedValue) else item
    if isinstance(type_, Tuple):
        return [number for member in item.members for number in numbers_in(member)]
    if not is_number(type_):
        remedy = " Put tuple() around a small vector." if isinstance(type_, Array) else ""
        raise Refusal(f"a collective works on numbers and tuples of them, not {describe(type_)}.{remedy}")
    return [item]


@rule(ka.subgroup.size)
def _size(typer: Typer) -> Operation:
    return Operation(Known(np.int64(typer.specialization.traits.subgroup_size)))


@implements(ka.subgroup.lane)
def _lane() -> Any:
    return ka.index(ka.Local) & (ka.subgroup.size() - 1)


@implements(ka.subgroup.index)
def _index() -> Any:
    return ka.index(ka.Local) >> (int(ka.subgroup.size()).bit_length() - 1)


@rule(ka.subgroup.synchronize)
def _synchronize(typer: Typer) -> Operation:
    def emit(code: Emitter) -> None:
        code.primitive("subgroup_barrier")

    return Operation(NONE, emit)


@rule(ka.subgroup.ballot)
def _ballot(typer: Typer, predicate: Type) -> Operation:
    truth = typer.resolve(bool, [predicate])

    def emit(code: Emitter, given: TypedValue) -> Any:
        return code.primitive("ballot", I64, code.scalar(code.run(truth, [given]), nb.boolean))

    return Operation(nb.uint64, emit)


def _shuffle_part(code: Emitter, part: Any, lane: Any) -> Any:
    is_narrow = getattr(part.type, "width", 32) < 32
    word = code.builder.zext(part, I32) if is_narrow else part
    result = code.primitive(f"shuffle.{word.type}", word.type, word, lane)
    return code.builder.trunc(result, part.type) if is_narrow else result


def _check_shuffle(value: Type, lane: Type) -> None:
    numbers_in(value)
    if not is_integer(lane):
        raise Refusal(f"a shuffle chooses its lane by an integer, not by {describe(lane)}.")


@rule(ka.subgroup.shuffle)
def _shuffle(typer: Typer, value: Type, lane: Type) -> Operation:
    _check_shuffle(value, lane)

    def emit(code: Emitter, item: TypedValue, source: TypedValue) -> TypedValue:
        return make(item.type, [_shuffle_part(code, part, source.ll) for part in item.parts])

    return Operation(widened(value), emit, (widened(value), nb.int64))


def _shuffle_down(value: Any, n: Any) -> Any:
    return ka.subgroup.shuffle(value, ka.subgroup.lane() + n)


def _shuffle_up(value: Any, n: Any) -> Any:
    return ka.subgroup.shuffle(value, ka.subgroup.lane() - n)


def _shuffle_xor(value: Any, mask: Any) -> Any:
    return ka.subgroup.shuffle(value, ka.subgroup.lane() ^ mask)


@rule(ka.subgroup.shuffle_down)
def _checked_down(typer: Typer, value: Type, n: Type) -> Any:
    _check_shuffle(value, n)
    return _shuffle_down


@rule(ka.subgroup.shuffle_up)
def _checked_up(typer: Typer, value: Type, n: Type) -> Any:
    _check_shuffle(value, n)
    return _shuffle_up


@rule(ka.subgroup.shuffle_xor)
def _checked_xor(typer: Typer, value: Type, mask: Type) -> Any:
    _check_shuffle(value, mask)
    return _shuffle_xor


def last_lane(lanes: Any) -> Any:
    """The highest lane in a ballot, or -1."""
    return lanes.bit_length() - 1


def scan_lanes(value: Any, op: Any) -> Any:
    """Each step joins neighbouring runs of lanes. The last running lane of a run holds that run's total."""
    running, lane = ka.subgroup.ballot(True), ka.subgroup.lane()
    whole = running.bit_count() == ka.subgroup.size()
    for step in range(int(ka.subgroup.size()).bit_length() - 1):
        width = 1 << step
        start = lane & -(2 * width)
        source = start + width - 1
        if not whole:
            source = last_lane(running & (np.uint64((1 << width) - 1) << np.uint64(start)))
        earlier = ka.subgroup.shuffle(value, source)
        if lane & width != 0 and source >= 0:
            value = op(earlier, value)
    return value


def reduce_lanes(value: Any, op: Any) -> Any:
    return ka.subgroup.shuffle(scan_lanes(value, op), last_lane(ka.subgroup.ballot(True)))
