"""The portable definition of `ka.group.matmul`, in the kernel language.

Each element's terms are added in order, whichever way the items share the work.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from numba_ka import language as ka
from numba_ka.language._stub import intrinsic
from numba_ka.lowering.builtins.collectives import rank_and_count
from numba_ka.lowering.library.matmul_checks import check_views
from numba_ka.typing.operations import Operation, rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import Known, Tuple

_FEWEST_TO_STAGE = 16  # items
_STAGED_BYTES = 64  # of each row of `a` and column of `b`
_PADDING = 4  # elements, so that a stage's columns lie in different banks


@intrinsic
def _arrangement() -> tuple[int, int, int, int]:
    """The items down and across a tile of `out`, and the rows and columns that each sums. Or zeros."""
    raise NotImplementedError


@rule(_arrangement)
def _arrange(typer: Typer) -> Operation:
    traits, size = typer.specialization.traits, math.prod(typer.specialization.groupsize)
    bits = size.bit_length() - 1
    if size < _FEWEST_TO_STAGE or not traits.registers:
        chosen = 0, 0, 0, 0
    elif traits.serial_collectives:  # a processor, whose vectors run along a row of items
        chosen = 1, 1 << min(bits, 6), 16, 1
    else:
        down = 1 << min(bits // 2, 4)
        chosen = down, 1 << min(bits - bits // 2, 4), 4, 4
    return Operation(Tuple(tuple(map(Known, chosen))))


def definition(a: Any, b: Any, out: Any, accumulate: Any, number: Any, atomic: Any) -> None:
    """`number` is the class that the products are summed in."""
    ka.synchronize()
    rank, count = rank_and_count()
    check_views(a, b, out, accumulate, rank, count)
    if _arrangement()[0] and count == math.prod(ka.groupsize()):
        _multiply_in_stages(a, b, out, accumulate, number, atomic)
    else:
        for element in range(rank, out.size, count):
            i, j = element // out.shape[1], element % out.shape[1]
            total = number(0)
            for p in range(a.shape[1]):
                total = number(total + number(a[i, p]) * number(b[p, j]))
            _put(out, i, j, total, accumulate, atomic)
    ka.synchronize()


def _put(out: Any, i: int, j: int, total: Any, accumulate: Any, atomic: Any) -> None:
    if not accumulate:
        out[i, j] = total
    elif atomic:
        ka.atomic.add(out, (i, j), total)
    else:
        out[i, j] += total


def _multiply_in_stages(a: Any, b: Any, out: Any, accumulate: Any, number: Any, atomic: Any) -> None:
    """For a whole group. Strips of both inputs pass through shared memory, and the sums stay in registers."""
    down, across, height, width = _arrangement()
    depth = _STAGED_BYTES // np.dtype(number).itemsize
    left = ka.shared((depth, down * height + _PADDING), number)
    right = ka.shared((depth, across * width + _PADDING), number)
    me = ka.index(ka.Local)
    row, column = me // across * height if down > 1 else 0, me % across * width if down > 1 else me
    for top in range(0, out.shape[0], down * height):
        for first in range(0, out.shape[1], across * width):
            sums = np.zeros((height, width), number)
            for front in range(0, a.shape[1], depth):
                _stage(a.T, front, top, left, depth, down * height)
                _stage(b, front, first, right, depth, across * width)
                ka.synchronize()
                if me < down * across:
                    for p in range(depth):
                        for i in range(height):
                            for j in range(width):
                                sums[i, j] += left[p, row + i] * right[p, column + j]
                ka.synchronize()
            if me < down * across:
                for i in range(height):
                    for j in range(width):
                        if top + row + i < out.shape[0] and first + column + j < out.shape[1]:
                            _put(out, top + row + i, first + column + j, sums[i, j], accumulate, atomic)


def _stage(matrix: Any, front: int, first: int, stage: Any, depth: int, length: int) -> None:
    """Neighbouring items read along the axis that is contiguous. Beyond the edges lie zeros."""
    items, by_rows = math.prod(ka.groupsize()), abs(matrix.strides[1]) <= abs(matrix.strides[0])
    for turn in range(-(-depth * length // items)):
        element = turn * items + ka.index(ka.Local)
        p = element // length if by_rows else element % depth
        x = element % length if by_rows else element // depth
        if element < depth * length:
            is_inside = front + p < matrix.shape[0] and first + x < matrix.shape[1]
            stage[p, x] = matrix[front + p, first + x] if is_inside else 0
