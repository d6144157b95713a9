"""Numbers the bytes of arrays that may overlap, so that each element gets one cell and gaps get none."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from numba_ka.interface.arrays import ArrayView

_LARGEST_TABLE = 2**16  # bytes of a record


class CellMap(NamedTuple):
    """An address's distance from `low` is split into digits, one for each level, and a rest.

    Its cell is the weighted sum of the digits, plus `slots[rest]` or else `rest >> granule_shift`.
    """

    low: int
    span: int
    levels: list[tuple[int, int]]  # each digit's period in bytes, and its weight in cells
    inner_span: int  # the rest stays below this
    slots: np.ndarray[Any, Any] | None
    granule_shift: int
    cell_count: int


class _Footprint(NamedTuple):
    """The bytes that an array covers, as far as the levels so far have not accounted for them."""

    start: int
    axes: tuple[tuple[int, int], ...]  # each extent above 1, with its positive stride
    dtype: np.dtype[Any]

    @property
    def end(self) -> int:
        return self.start + sum((extent - 1) * stride for extent, stride in self.axes) + self.dtype.itemsize

    def modulo(self, period: int) -> _Footprint:
        axes = tuple((extent, stride) for extent, stride in self.axes if stride % period)
        return _Footprint(self.start % period, axes, self.dtype)


def lay_out(views: Sequence[ArrayView], access_granule: int) -> CellMap:
    """`views` are not empty, and `access_granule` divides the size of every access to them."""
    low = min(view.span[0] for view in views)
    return _lay_out(tuple(_footprint(view, low) for view in views), access_granule)._replace(low=low)


@lru_cache(maxsize=256)
def _lay_out(footprints: tuple[_Footprint, ...], access_granule: int) -> CellMap:
    """A program repeats small launches on arrays of the same few forms."""
    span = _end(footprints)
    periods, inner = _find_periods(list(footprints))
    has_records = any(footprint.dtype.names for footprint in inner)
    if has_records and not any(footprint.axes for footprint in inner) and _end(inner) <= _LARGEST_TABLE:
        slots = _field_slots(inner)
        shift, count = 0, int(slots[-1]) + 1
    else:
        slots = None
        shift = _granule_shift(inner, access_granule)
        count = ((_end(inner) - 1) >> shift) + 1
    levels: list[tuple[int, int]] = []
    inner_span = _end(inner)
    for period, digits in reversed(periods):
        if not levels and slots is None and period == count << shift:
            inner_span = period * digits  # no gaps, so no need to divide
        else:
            levels.insert(0, (period, count))
        count *= digits
    return CellMap(0, span, levels, inner_span, slots, shift, count)


def _footprint(view: ArrayView, low: int) -> _Footprint:
    pairs = zip(view.shape, view.strides, strict=True)
    axes = tuple((extent, abs(stride)) for extent, stride in pairs if extent > 1 and stride)
    return _Footprint(view.span[0] - low, axes, view.dtype)


def _end(footprints: Sequence[_Footprint]) -> int:
    return max(footprint.end for footprint in footprints)


def _find_periods(footprints: list[_Footprint]) -> tuple[list[tuple[int, int]], list[_Footprint]]:
    """Each stride after which all arrays repeat their pattern, with its count; and the innermost pattern."""
    periods = []
    for period in sorted({stride for footprint in footprints for _, stride in footprint.axes}, reverse=True):
        reduced = [footprint.modulo(period) for footprint in footprints]
        if _end(reduced) <= period:
            periods.append((period, -(-_end(footprints) // period)))
            footprints = reduced
    return periods, footprints


def fields_of(
    dtype: np.dtype[Any], start: int = 0, name: str = ""
) -> Iterator[tuple[int, np.dtype[Any], str]]:
    """The offset and dtype of each number in an element, and the subscripts that lead to it."""
    if dtype.subdtype:
        for place, index in enumerate(np.ndindex(dtype.shape)):
            yield from fields_of(dtype.base, start + place * dtype.base.itemsize, f"{name}{list(index)}")
    elif dtype.fields is None:
        yield start, dtype, name
    else:
        for field in dtype.names or ():
            inner, offset = dtype.fields[field][:2]
            yield from fields_of(inner, start + offset, f"{name}[{field!r}]")


def _edges(footprint: _Footprint) -> Iterator[int]:
    """Where an access to a record may start or end."""
    for offset, dtype, _ in fields_of(footprint.dtype, footprint.start):
        yield from (offset, offset + dtype.itemsize)
        if dtype.kind == "c":
            yield offset + dtype.itemsize // 2


def _field_slots(footprints: Sequence[_Footprint]) -> np.ndarray[Any, Any]:
    """A cell for each field. Padding, which nothing touches, shares the cell before it."""
    covered = np.zeros(_end(footprints) + 1, np.bool_)
    starts = np.zeros_like(covered)
    for footprint in footprints:
        starts[list(_edges(footprint))] = True
        for offset, dtype, _ in fields_of(footprint.dtype, footprint.start):
            covered[offset : offset + dtype.itemsize] = True
    return np.maximum(np.cumsum(starts & covered, dtype=np.int64)[:-1] - 1, 0)


def _granule_shift(footprints: Sequence[_Footprint], access_granule: int) -> int:
    granule = access_granule
    for footprint in footprints:
        edges = _edges(footprint) if footprint.dtype.names else (footprint.start, footprint.dtype.itemsize)
        granule = math.gcd(granule, *edges, *(stride for _, stride in footprint.axes))
    return (granule & -granule).bit_length() - 1
