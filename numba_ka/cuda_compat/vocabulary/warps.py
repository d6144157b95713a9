"""Shuffles and votes. A warp is a subgroup of 32."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from numba import types as nb

from numba_ka import language as ka
from numba_ka.cuda_compat.vocabulary.names import declares
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import I32, VOID, TypedValue
from numba_ka.typing.operations import Operation
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import Known, Refusal, Type, describe, is_integer, is_real

WARP = 32
_LAST = WARP - 1


@declares("warpsize", is_value=True)
def _size(typer: Typer) -> Operation:
    return Operation(Known(np.int32(WARP)))


def _lane() -> Any:
    return np.int32(ka.index(ka.Local) & _LAST)


def _lanes_below() -> Any:
    return np.uint32((1 << np.int64(_lane())) - 1)


declares("laneid", is_value=True)(lambda typer: _lane)
declares("lanemask_lt")(lambda typer: _lanes_below)


def _synchronize(mask: Any = -1) -> None:
    ka.subgroup.synchronize()


def _active() -> Any:
    return np.uint32(ka.subgroup.ballot(True))


def _shuffle(mask: Any, value: Any, src_lane: Any) -> Any:
    return ka.subgroup.shuffle(value, int(src_lane) & _LAST)


def _shuffle_or_keep(value: Any, source: Any) -> Any:
    """A lane whose source lies outside the warp keeps its own value."""
    return ka.subgroup.shuffle(value, int(np.where((source >= 0) & (source < WARP), source, _lane())))


def _shuffle_up(mask: Any, value: Any, delta: Any) -> Any:
    return _shuffle_or_keep(value, _lane() - (np.int64(delta) & _LAST))


def _shuffle_down(mask: Any, value: Any, delta: Any) -> Any:
    return _shuffle_or_keep(value, _lane() + (np.int64(delta) & _LAST))


def _shuffle_xor(mask: Any, value: Any, lane_mask: Any) -> Any:
    return ka.subgroup.shuffle_xor(value, int(lane_mask) & _LAST)


def _ballot(mask: Any, predicate: Any) -> Any:
    return np.int32(ka.subgroup.ballot(predicate)) & np.int32(mask)


def _any(mask: Any, predicate: Any) -> Any:
    return _ballot(mask, predicate) != 0


def _all(mask: Any, predicate: Any) -> Any:
    return _ballot(mask, not predicate) == 0


def _agree(mask: Any, predicate: Any) -> Any:
    return _all(mask, predicate) | _all(mask, not predicate)


def _matches_first_of(lanes: Any, value: Any) -> Any:
    """Whether `value` has the same bits as in the lowest of `lanes`."""
    bits = value if isinstance(value, np.integer) else value.view(f"i{value.dtype.itemsize}")
    return bits == ka.subgroup.shuffle(bits, ((lanes & -lanes) - 1).bit_count())


def _match_any(mask: Any, value: Any) -> Any:
    """Each round finds the lanes that have one of the values."""
    same, remaining = np.int32(0), ka.subgroup.ballot(True)
    while remaining:
        matches = _matches_first_of(remaining, value)
        lanes = ka.subgroup.ballot(matches)
        same = np.int32(np.where(matches, np.int32(lanes), same))
        remaining &= ~lanes
    return same & np.int32(mask)


def _match_all(mask: Any, value: Any) -> Any:
    agree = _all(mask, _matches_first_of(np.uint32(_ballot(mask, True)), value))
    return np.where(agree, _ballot(mask, True), np.int32(0)), agree


def _among_lanes(operation: Operation, names: list[str], *, is_active: bool) -> Operation:
    """Tell the target which lanes meet in `operation`, whose arguments have these `names`."""

    def emit(code: Emitter, *values: TypedValue) -> TypedValue:
        mask = dict(zip(names, values, strict=True)).get("mask")
        if mask is not None:
            code.primitive("meeting_lanes", VOID, code.scalar(mask, nb.int32))
        elif is_active:
            code.primitive("meeting_lanes.active", VOID)
        result = code.run(operation, values)
        code.primitive("meeting_lanes", VOID, I32(-1))
        return result

    return Operation(operation.result, emit)


def _declare(name: str, function: Any) -> None:
    parameters = list(inspect.signature(function).parameters)

    @declares(name)
    def collective(typer: Typer, *arguments: Type, **keywords: Type) -> Operation:
        size = typer.specialization.traits.subgroup_size
        if size != WARP:
            raise Refusal(f"cuda.{name}() needs warps of {WARP}, but this device's have {size} threads.")
        for parameter, type_ in [*zip(parameters, arguments, strict=False), *keywords.items()]:
            takes_floats = parameter in ("value", "predicate")
            if not (is_real(type_) if takes_floats else is_integer(type_)):
                wanted = "a real number" if takes_floats else "an integer"
                raise Refusal(f"the `{parameter}` of cuda.{name}() must be {wanted}, not {describe(type_)}.")
        operation = typer.helper(function, [*arguments, *keywords.values()], tuple(keywords))
        if not typer.specialization.traits.lane_masks:
            return operation
        return _among_lanes(
            operation, [*parameters[: len(arguments)], *keywords], is_active=function is _active
        )


for _name, _function in {
    "syncwarp": _synchronize,
    "activemask": _active,
    "shfl_sync": _shuffle,
    "shfl_up_sync": _shuffle_up,
    "shfl_down_sync": _shuffle_down,
    "shfl_xor_sync": _shuffle_xor,
    "ballot_sync": _ballot,
    "any_sync": _any,
    "all_sync": _all,
    "eq_sync": _agree,
    "match_any_sync": _match_any,
    "match_all_sync": _match_all,
}.items():
    _declare(_name, _function)
