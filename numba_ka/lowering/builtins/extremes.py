"""What makes Python's `min` and `max` associative where there is NaN, so that collectives may use a tree.

Taken in order, a NaN wins if it leads and never otherwise, but in a tree it would lead its own branch.
So it is replaced by a value that loses to all. A NaN further into a tuple counts only after a tie: then
the items first take turns to find the best so far, and those form a chain, on which any association agrees.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba import types as nb

from numba_ka import language as ka
from numba_ka.language._stub import intrinsic
from numba_ka.lowering.builtins.subgroups import last_lane, numbers_in
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import I1, TypedValue, make
from numba_ka.typing.operations import Operation, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import Known, Tuple, Type


def is_upset_by_nan(value: Type, op: Type) -> bool:
    return op in (Known(min), Known(max)) and any(isinstance(n, nb.Float) for n in numbers_in(value))


def _has_own_order(value: Type) -> bool:
    if not isinstance(value, Tuple):
        return False
    cls = value.tag or tuple
    is_plain = cls.__lt__ is tuple.__lt__ and cls.__gt__ is tuple.__gt__
    return not is_plain or any(map(_has_own_order, value.members))


def _loser(number: Type, op: Known) -> TypedValue:
    low: float
    high: float
    if isinstance(number, nb.Integer):
        low, high = number.minval, number.maxval
    else:
        low, high = (False, True) if number == nb.boolean else (-math.inf, math.inf)
    return TypedValue(Known(low if op.value is max else high))


@intrinsic
def without_nan(value: Any, op: Any, leads: bool) -> Any:
    """`value`, or the loser to all if it starts with a NaN and does not lead."""
    raise NotImplementedError


@rule(without_nan)
def _replace_nan(typer: Typer, value: Type, op: Known, leads: Type) -> Operation:
    numbers = numbers_in(value)

    def emit(code: Emitter, item: TypedValue, _: TypedValue, is_first: TypedValue) -> TypedValue:
        if _has_own_order(value) or not isinstance(numbers[0], nb.Float):
            return item
        stays = code.builder.or_(is_first.ll, code.builder.fcmp_ordered("==", item.ll, item.ll))
        return code.select(stays, item, make(value, [code.convert(_loser(n, op), n) for n in numbers]))

    return Operation(value, emit, (value, op, nb.boolean))


@intrinsic
def needs_turns(value: Any, anyone: Any) -> bool:
    """Whether `anyone` has a NaN that `without_nan` leaves. False, as a constant, if none can."""
    raise NotImplementedError


@rule(needs_turns)
def _find_nan(typer: Typer, value: Type, anyone: Known) -> Operation:
    start = 0 if _has_own_order(value) else 1
    if not any(isinstance(number, nb.Float) for number in numbers_in(value)[start:]):
        return Operation(Known(False))

    def emit(code: Emitter, item: TypedValue, _: TypedValue) -> TypedValue:
        found = I1(0)
        for number in numbers_in(item)[start:]:
            if isinstance(number.type, nb.Float):
                found = code.builder.or_(found, code.builder.fcmp_unordered("!=", number.ll, number.ll))
        return code.apply(anyone.value, make(nb.boolean, found))

    return Operation(nb.boolean, emit)


def settle_lanes(value: Any, op: Any) -> Any:
    """Values for the lanes whose reduction and scan by `op` are Python's in any association."""
    lane = ka.subgroup.lane()
    earlier_lanes = ka.subgroup.ballot(True) & ((np.uint64(1) << np.uint64(lane)) - 1)
    value = without_nan(value, op, earlier_lanes == 0)
    if needs_turns(value, ka.subgroup.any):
        for turn in range(1, ka.subgroup.size()):
            best = ka.subgroup.shuffle(value, last_lane(earlier_lanes))
            if lane == turn and earlier_lanes != 0:
                value = op(best, value)
    return value
