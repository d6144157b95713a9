"""Kernel code over tuples. It is unrolled as it is typed, so the values stay in registers on every target."""

from __future__ import annotations

from typing import Any

import numpy as np


def each(f: Any, items: Any) -> Any:
    """`tuple(map(f, items))`, called in order."""
    if len(items) == 1:
        return (f(items[0]),)
    half = len(items) // 2
    return each(f, items[:half]) + each(f, items[half:])


def pairwise(op: Any, items: Any) -> Any:
    """The items combined in order, as a balanced tree."""
    if len(items) == 1:
        return items[0]
    half = len(items) // 2
    return op(pairwise(op, items[:half]), pairwise(op, items[half:]))


def mapped(f: Any, operands: Any, index: Any) -> Any:
    """`f` of the operands at `index`. One of a lower rank repeats along the last axes."""
    if f is None:
        return _element(operands[0], index)
    return f(*each(lambda operand: _element(operand, index), operands))


def _element(operand: Any, index: Any) -> Any:
    return operand[index[: operand.ndim]] if isinstance(operand, np.ndarray) else operand
