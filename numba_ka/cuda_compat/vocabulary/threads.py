"""Positions, block barriers and fences. The axis `x` is the last of `ndrange`, and so varies fastest."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types as nb

from numba_ka import language as ka
from numba_ka.cuda_compat.vocabulary.names import declares
from numba_ka.lowering.emit.emitter import Emitter
from numba_ka.lowering.emit.values import I32, I64, TypedValue
from numba_ka.typing.operations import Operation
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import NONE, Known, Refusal, Tuple, Type, is_integer, is_real

# For each name, its primitive and its value along an axis that the launch does not have.
_DIMENSIONS = {"threadIdx": ("local_id", 0), "blockIdx": ("group_id", 0), "gridDim": ("num_groups", 1)}
_GRID = {"grid": ("global_id", 0), "gridsize": ("ndrange", 1)}


def _along(code: Emitter, back: int, primitive: str, absent: int) -> Any:
    """`back` is 0 for x, 1 for y and 2 for z."""
    axis = len(code.specialization.groupsize) - 1 - back
    return code.primitive(f"{primitive}.{axis}", I64) if axis >= 0 else I64(absent)


def _declare_dimension(name: str, back: int, *source: Any) -> None:
    @declares(name, is_value=True)
    def dimension(typer: Typer) -> Operation:
        return Operation(nb.int32, lambda code: code.builder.trunc(_along(code, back, *source), I32))


def _declare_block_size(name: str, back: int) -> None:
    @declares(name, is_value=True)
    def size(typer: Typer) -> Operation:
        return Operation(Known(np.int32((1, 1, *typer.specialization.groupsize)[-1 - back])))


def _declare_grid(name: str, *source: Any) -> None:
    @declares(name)
    def grid(typer: Typer, ndim: Type) -> Operation:
        if not (isinstance(ndim, Known) and is_integer(ndim) and 1 <= ndim.value <= 3):
            raise Refusal(f"cuda.{name}() takes the constant 1, 2 or 3, not {ndim}.")
        result = nb.int64 if ndim.value == 1 else Tuple((nb.int64,) * ndim.value)
        return Operation(result, lambda code, _: [_along(code, back, *source) for back in range(ndim.value)])


for _back, _letter in enumerate("xyz"):
    _declare_block_size(f"blockDim.{_letter}", _back)
    for _name, _source in _DIMENSIONS.items():
        _declare_dimension(f"{_name}.{_letter}", _back, *_source)
for _name, _source in _GRID.items():
    _declare_grid(_name, *_source)


@declares("syncthreads")
def _synchronize(typer: Typer) -> Operation:
    return typer.resolve(ka.synchronize, ())


@declares("threadfence", "threadfence_block", "threadfence_system")
def _fence(typer: Typer) -> Operation:
    return typer.resolve(ka.fence, ())


@declares("nanosleep", on=[is_real])
def _sleep(typer: Typer, ns: Type) -> Operation:
    """A GPU too may sleep for no time at all."""
    return Operation(NONE)


def _count(predicate: Any) -> Any:
    return np.int32(ka.group.sum(np.int32(bool(predicate))))


def _all(predicate: Any) -> Any:
    return np.int32(ka.group.all(predicate))


def _any(predicate: Any) -> Any:
    return np.int32(ka.group.any(predicate))


def _declare_vote(name: str, vote: Callable[[TypedValue], Any]) -> None:
    @declares(name, on=[is_real])
    def voting_barrier(typer: Typer, predicate: Type) -> Any:
        return vote


_declare_vote("syncthreads_count", _count)
_declare_vote("syncthreads_and", _all)
_declare_vote("syncthreads_or", _any)
