"""`histogram`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import numba_ka as ka
from numba_ka.algorithms import dtypes
from numba_ka.algorithms.elementwise import map_into
from numba_ka.algorithms.layouts import axes_of, collapsed, covering, in_memory_order, layouts_of
from numba_ka.algorithms.placement import Choice, DType, Operand, Place, scalar
from numba_ka.algorithms.reductions import reduce_operands
from numba_ka.algorithms.searching import bisect
from numba_ka.element_types import kind_of
from numba_ka.interface import transfer
from numba_ka.interface.torch_compile import untraced

_GROUP = 256
_SHARED_BINS = 4096  # more than these are counted in global memory


def _bin_of(value: Any, edges: Any, scale: Any) -> Any:
    """With `scale`, bins are even: a guess is checked against the edges, which have been rounded."""
    last = edges.size - 2
    if scale is not None:
        estimate = (value - type(value)(edges[0])) * scale
        guess = np.int32(estimate if estimate < last else last)
        if (type(value)(edges[guess]) <= value) & (value < type(value)(edges[guess + 1])):
            return np.int64(guess)
    return bisect(edges[:-1], value, True) - 1


def _count(counts: Any, position: Any, amount: Any) -> None:
    """A device without 64-bit atomics gets each count as its two halves."""
    if counts.ndim == 1:
        ka.atomic.add(counts, position, amount)
    elif ka.atomic.add(counts, (position, 0), amount) > ~np.uint32(amount):
        ka.atomic.add(counts, (position, 1), 1)


@ka.kernel(groupsize=_GROUP)
def count_bins(
    x: ka.Const[Any],
    edges: ka.Const[Any],
    counts: Any,
    number: Any,
    scale: Any,
    run: int,
    few: ka.Static[bool],
) -> None:
    """With `few` bins, each group counts its run in shared memory first."""
    item, start = ka.index(ka.Local), ka.index(ka.Group) * run
    own = ka.shared(_SHARED_BINS, np.uint32) if few else counts
    if few:
        for position in range(item, len(counts), _GROUP):
            own[position] = 0
        ka.synchronize()
    low, high = number(edges[0]), number(edges[-1])
    for first in range(start, min(start + run, x.size), _GROUP):
        if first + item < x.size:
            value = number(x.flat[first + item])
            if (low <= value) & (value <= high):
                _count(own, _bin_of(value, edges, scale), 1)
    if few:
        ka.synchronize()
        for position in range(item, len(counts), _GROUP):
            if own[position]:
                _count(counts, position, own[position])


@ka.kernel
def join_halves(halves: ka.Const[Any], counts: Any) -> None:
    low, high = halves[ka.index()]
    counts[ka.index()] = np.int64(high) << 32 | np.int64(low)


def _extremes(place: Place, x: Operand) -> list[Any]:
    operators = (dtypes.make_operator(op, x.dtype) for op in (np.minimum, np.maximum))
    return [ka.to_numpy(reduce_operands(place, None, op, [x], None, None).data)[()] for op in operators]


@untraced
def histogram(x: Any, bins: Any = 10, range: Any = None, *, backend: Choice = None) -> tuple[Any, Any]:
    """The counts and the edges of the bins, as from `numpy.histogram`.

    `bins` is a number of even bins over `range`, or their ascending edges. Without a `range` or edges, the
    call waits for the least and the greatest element.
    """
    place = Place("histogram", (x,), backend)
    (values,) = place.arrays()
    if values.dtype.kind == "c":
        raise TypeError(f"{place.name} takes real numbers, not {values.dtype}; pass x.real, for example")
    if isinstance(bins, str):
        raise TypeError(f"{place.name} takes a number of bins or their edges, not the rule {bins!r}")
    bins = transfer.read(bins).copy()  # they may be returned
    is_even = bins.ndim == 0
    sample = _extremes(place, values) if is_even and range is None and values.size else []
    dtype = np.dtype(np.uint8) if values.dtype == np.bool_ else values.dtype
    edges = np.histogram_bin_edges(np.array(sample, dtype), bins[()], range)
    table = place.reachable(place.describe(edges))
    counts = map_into(place, place.empty((max(edges.size - 1, 0),), np.int64), None, scalar(0))
    if not (values.size and counts.size):
        return place.result(counts), place.result(table)
    number = np.result_type(dtype, edges.dtype).type
    if number is not np.float64 or dtype == np.float64 or place.backend.capabilities.float64:
        has_scale = is_even and counts.size < 2**30
        scale = counts.size / (float(edges[-1]) - float(edges[0])) if has_scale else None
        _count_into(place, counts, values, table, number, scale)
    elif (bounds := _bounds_in(dtype, edges)).size > 1:
        _count_into(place, counts, values, place.reachable(place.describe(bounds)), bounds.dtype.type, None)
    return place.result(counts), place.result(table)


def _bounds_in(dtype: DType, edges: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """Edges that need no float64: each bin's least value, and the last bin's greatest.

    Bins that start beyond all integers of the dtype are left out.
    """
    starts, end = edges[:-1].astype(np.float64), np.float64(edges[-1])
    if kind_of(dtype) == "f":
        with np.errstate(over="ignore"):
            lows, high = starts.astype(np.float32), np.float32(end)
        lows = np.where(lows < starts, np.nextafter(lows, np.float32(np.inf)), lows)
        return np.append(lows, np.nextafter(high, np.float32(-np.inf)) if high > end else high)
    limits = np.iinfo(dtype)
    firsts = [max(first, limits.min) for first in map(_least_integer_from, starts) if first <= limits.max]
    last = min(-_least_integer_from(-end), limits.max)
    return np.array([*firsts, last] if last >= limits.min else [], dtype)


def _least_integer_from(edge: float) -> int:
    """NumPy rounds a large integer to float64 before it compares."""
    edge = min(max(edge, -(2.0**65)), 2.0**65)
    middle = (math.floor(math.nextafter(edge, -math.inf)) + math.ceil(edge)) // 2
    return middle if float(middle) >= edge else middle + 1


def _count_into(
    place: Place, counts: Operand, values: Operand, edges: Operand, number: Any, scale: float | None
) -> None:
    backend, totals = place.backend, counts
    if not backend.capabilities.atomics64:
        totals = map_into(place, place.empty((counts.size, 2), np.uint32), None, scalar(0))
    (flat,) = layouts_of(collapsed(in_memory_order(axes_of([values.layout])), 1))
    run = _GROUP * min(max(covering(values.size, _GROUP * 1024), 32), 2**20)
    count_bins(
        *(values.view(flat), edges.view(), totals.view()),
        *(number, scale, run, counts.size <= _SHARED_BINS),
        ndrange=_GROUP * covering(values.size, run),
        backend=backend,
    )
    if totals is not counts:
        join_halves(totals.view(), counts.view(), ndrange=counts.size, backend=backend)
