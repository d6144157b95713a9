"""What a `checked` target finds wrong with the views of a matrix product, in the kernel language."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types as nb

from numba_ka import language as ka
from numba_ka.language._stub import intrinsic
from numba_ka.lowering.emit.values import I64
from numba_ka.typing.operations import Operation, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import NONE, Array, Type


@intrinsic
def check_views(a: Any, b: Any, out: Any, accumulate: Any, rank: int, count: int) -> None:
    raise NotImplementedError


@rule(check_views)
def _if_checked(typer: Typer, *arguments: Type) -> Any:
    return _check if typer.specialization.traits.checked else Operation(NONE)


@intrinsic
def _address(view: Any) -> int:
    raise NotImplementedError


@rule(_address)
def _address_of(typer: Typer, view: Array) -> Operation:
    return Operation(nb.int64, lambda code, value: code.builder.ptrtoint(value.ll, I64))


def _check(a: Any, b: Any, out: Any, accumulate: Any, rank: int, count: int) -> None:
    words = (*_words(a), *_words(b), *_words(out), int(accumulate))
    first = ka.shared(len(words), np.int64)
    for n in range(len(words) if rank == 0 else 0):
        first[n] = words[n]
    ka.synchronize()
    for n in range(len(words)):
        if first[n] != words[n]:
            raise ValueError(
                f"this item passes another `{('a', 'b', 'out', 'accumulate')[n // 5]}` to ka.group.matmul() "
                "than the first of its group does. All must pass the same views: slice them by the group's "
                "index, not the item's."
            )
    for element in range(rank, out.size, count):
        i, j = element // out.shape[1], element % out.shape[1]
        start = _address(out) + i * out.strides[0] + j * out.strides[1]
        in_a = _holds(a, start, out.itemsize)
        if in_a or _holds(b, start, out.itemsize):
            raise ValueError(
                f"`out` of ka.group.matmul() overlaps `{'a' if in_a else 'b'}`, at out[{i}, {j}]. "
                "Write the product to another array."
            )


def _words(view: Any) -> Any:
    return _address(view), *view.shape, *view.strides


def _holds(view: Any, start: int, size: int) -> bool:
    """Whether one of its elements has a byte in common with so many from `start`."""
    (rows, columns), (down, across) = view.shape, view.strides
    corner = _address(view) + min((columns - 1) * across, 0)
    step, low, high = max(abs(across), 1), start - view.itemsize, start + size
    length = (columns - 1) * abs(across)
    if not columns or corner + min((rows - 1) * down, 0) >= high:
        return False
    if corner + max((rows - 1) * down, 0) + length <= low:
        return False
    for row in range(rows):
        begin = corner + row * down
        offset = max((low - begin) // step + 1, 0) * step  # of the first element beyond `low`
        if offset <= length and begin + offset < high:
            return True
    return False
