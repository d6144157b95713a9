"""`searchsorted`."""

from __future__ import annotations

from typing import Any

import numpy as np

import numba_ka as ka
from numba_ka.algorithms.elementwise import elementwise_layouts, groupsize_for, map_into
from numba_ka.algorithms.placement import Choice, Place, scalar
from numba_ka.interface.torch_compile import untraced


def _is_before(a: Any, b: Any) -> Any:
    """In the order of `sort`."""
    if isinstance(a, np.complexfloating):
        a_nans, b_nans = 2 * np.isnan(a.real) + np.isnan(a.imag), 2 * np.isnan(b.real) + np.isnan(b.imag)
        by_parts = _is_before(a.real, b.real) | (~_is_before(b.real, a.real) & _is_before(a.imag, b.imag))
        return np.where(a_nans == b_nans, by_parts, a_nans < b_nans)
    return (a < b) | ((b != b) & (a == a))


def bisect(table: Any, value: Any, right: bool) -> Any:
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
    out[index] = bisect(table, number(values[index[: values.ndim]]), right)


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
