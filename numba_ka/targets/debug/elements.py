"""Finds the element of an array that holds a byte."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from numba_ka.interface.arrays import ArrayView
from numba_ka.targets.debug.cell_map import fields_of


class Element(NamedTuple):
    array: str
    position: tuple[int, ...]
    shape: tuple[int, ...]
    field: str  # the subscripts within a record

    def __str__(self) -> str:
        return f"{self.array}[{', '.join(map(str, self.position)) or '()'}]{self.field}"


def element_at(name: str, view: ArrayView, address: int) -> Element | None:
    """Where several elements share the byte, one of them."""
    axes = sorted(range(len(view.shape)), key=lambda axis: -abs(view.strides[axis]))
    steps = [(view.shape[axis], abs(view.strides[axis])) for axis in axes]
    found = _digits(address - view.span[0], steps, view.dtype.itemsize)
    if found is None:
        return None
    *digits, byte = found
    position = [0] * len(axes)
    for axis, digit in zip(axes, digits, strict=True):
        position[axis] = view.shape[axis] - 1 - digit if view.strides[axis] < 0 else digit
    fields = (name for start, dtype, name in fields_of(view.dtype) if 0 <= byte - start < dtype.itemsize)
    return Element(name, tuple(position), view.shape, next(fields, ""))


def _digits(distance: int, steps: Sequence[tuple[int, int]], itemsize: int) -> list[int] | None:
    """How many of each (extent, stride) make up `distance`, and then the byte within the element."""
    if not steps:
        return [distance] if 0 <= distance < itemsize else None
    (extent, stride), *inner = steps
    reach = sum((count - 1) * step for count, step in inner) + itemsize
    digit = min(distance // stride, extent - 1) if stride else 0
    while digit >= 0 and distance - digit * stride < reach:
        if (rest := _digits(distance - digit * stride, inner, itemsize)) is not None:
            return [digit, *rest]
        digit -= 1
    return None
