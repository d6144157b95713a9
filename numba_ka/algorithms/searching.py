"""`searchsorted` and `histogram`."""

from __future__ import annotations

from typing import Any

import numpy as np

import numba_ka as ka
from numba_ka.algorithms import dtypes
from numba_ka.algorithms.elementwise import elementwise_layouts, groupsize_for, map_into
from numba_ka.algorithms.layouts import axes_of, collapsed, covering, in_memory_order, layouts_of
from numba_ka.algorithms.placement import Choice, Operand, Place, scalar
from numba_ka.algorithms.reductions import reduce_operands
from numba_ka.interface import transfer
from numba_ka.interface.torch_compile import untraced

_GROUP = 256
_SHARED_BINS = 4096  # more than these are counted in global memory


def _is_before(a: Any, b: Any) -> Any:
    """In the order of `sort`."""
    if isinstance(a, np.complexfloating):
        a_nans, b_nans = 2 * np.isnan(a.real) + np.isnan(a.imag), 2 * np.isnan(b.real) + np.isnan(b.imag)
        by_parts = _is_before(a.real, b.real) | (~_is_before(b.real, a.real) & _is_before(a.imag, b.imag))
        return np.where(a_nans == b_nans, by_parts, a_nans < b_nans)
    return (a < b) | ((b != b) & (a == a))


def _bisect(table: Any, value: Any, right: bool) -> Any:
    """The trips depend only on the table's size, so items stay in step. The table must not be empty."""
    low, size = 0, table.size
    while size > 1:
        half = size // 2
        low += half * _passes(type(value)(table[low + half - 1]), value, right)
        size -= half
    return low + _passes(type(value)(table[low]), value, right)


def _passes(entry: Any, value: Any, right: bool) -> Any:
    return not _is_before(value, entry) if right else _is_before(entry, value)


@ka.kernel
def search_table(
    table: ka.Const[Any], values: ka.Const[Any], out: Any, number: Any, right: ka.Static[bool]
) -> None:
    index = ka.indices()
    out[index] = _bisect(table, number(values[index[: values.ndim]]), right)


@untraced
def searchsorted(sorted: Any, values: Any, side: str = "left", *, backend: Choice = None) -> Any:
    """Where each of `values` would go in the ascending 1-d array `sorted`, as from `numpy.searchsorted`."""
    place = Place("searchsorted", (sorted, values), backend)
    if side not in ("left", "right"):
        raise ValueError(f"{place.name} takes 'left' or 'right' as `side`, not {side!r}")
    if len(shape := place.given[0].shape) != 1:
        raise ValueError(f"{place.name} searches a 1-d array, but `sorted` has the shape {shape}")
    table, wanted = place.arrays()
    out = place.empty(wanted.shape, np.int64)
    if not table.size or not out.size:
        return place.result(map_into(place, out, None, scalar(0)))
    target, source = elementwise_layouts(out.layout, (wanted.layout,))
    search_table(
        *(table.view(), wanted.view(source), out.view(target)),
        *(np.result_type(table.dtype, wanted.dtype).type, side == "right"),
        ndrange=target.shape,
        groupsize=groupsize_for(target.shape),
        backend=place.backend,
    )
    return place.result(out)


def _bin_of(value: Any, edges: Any, scale: Any) -> Any:
    """With `scale`, bins are even: a guess is checked against the edges, which have been rounded."""
    last = edges.size - 2
    if scale is not None:
        estimate = (value - type(value)(edges[0])) * scale
        guess = np.int32(estimate if estimate < last else last)
        if (type(value)(edges[guess]) <= value) & (value < type(value)(edges[guess + 1])):
            return np.int64(guess)
    return min(_bisect(edges, value, True) - 1, last)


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
        for position in range(item, counts.size, _GROUP):
            own[position] = 0
        ka.synchronize()
    low, high = number(edges[0]), number(edges[-1])
    for first in range(start, min(start + run, x.size), _GROUP):
        if first + item < x.size:
            value = number(x.flat[first + item])
            if (low <= value) & (value <= high):
                ka.atomic.add(own, _bin_of(value, edges, scale), 1)
    if few:
        ka.synchronize()
        for position in range(item, counts.size, _GROUP):
            if own[position]:
                ka.atomic.add(counts, position, own[position])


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
    if values.size and counts.size:
        number = np.result_type(dtype, edges.dtype).type
        scale = (
            counts.size / (float(edges[-1]) - float(edges[0])) if is_even and counts.size < 2**30 else None
        )
        (flat,) = layouts_of(collapsed(in_memory_order(axes_of([values.layout])), 1))
        run = _GROUP * min(max(covering(values.size, _GROUP * 1024), 32), 2**20)
        count_bins(
            *(
                values.view(flat),
                table.view(),
                counts.view(),
                number,
                scale,
                run,
                counts.size <= _SHARED_BINS,
            ),
            ndrange=_GROUP * covering(values.size, run),
            backend=place.backend,
        )
    return place.result(counts), place.result(table)
