"""`sort` and `argsort`, on top of a stable sort of rows.

`argsort` packs a piece of each key above the element's index, in one 64-bit word, and sorts the words by that
piece. Wider keys take several rounds, from the least significant piece up. The result's own memory holds the
words, so one spare copy of it is all the scratch.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import numba_ka as ka
from numba_ka.algorithms import sort_cpu, sort_gpu
from numba_ka.algorithms.elementwise import groupsize_for, map_into, packed
from numba_ka.algorithms.placement import Choice, DType, Operand, Place
from numba_ka.algorithms.sort_keys import bits_of, stable_key_of
from numba_ka.interface.torch_compile import untraced

U64 = np.uint64
_SIGN = U64(2**63)  # words are sorted as int64


def _key(x: Any, index: Any, part: Any) -> Any:
    """Complex numbers go by which of their parts are NaN, then by the real part, then by the imaginary."""
    if part == "nans":
        return U64(2 * np.isnan(x[index].real) + np.isnan(x[index].imag))
    reals = x.real if part == "real" else x.imag if part == "imag" else x
    return U64(stable_key_of(bits_of(reals)[index], reals.dtype))


@ka.kernel
def pack_words(
    x: ka.Const[Any],
    order: ka.Const[Any],
    words: Any,
    part: ka.Static[str],
    shift: int,
    index_bits: ka.Static[int],
) -> None:
    """`order` holds the words of the round before, if there was one."""
    row, position = ka.indices()
    index = U64(position) if order is None else U64(order[row, position]) & U64((1 << index_bits) - 1)
    words[row, position] = (_key(x, (row, index), part) >> shift << index_bits | index) ^ _SIGN


@ka.kernel
def unpack_words(words: ka.Const[Any], x: ka.Const[Any], out: Any, index_bits: ka.Static[int]) -> None:
    """Gives the indices, or with `x` the elements that they point to."""
    index = words[ka.indices()] & ((1 << index_bits) - 1)
    out[ka.indices()] = index if x is None else x[ka.indices()[0], index]


def _pieces(dtype: DType, width: int) -> Iterator[tuple[str, int, int]]:
    """For each round: the part of the number, and the first bit and the count of the bits of its key."""
    parts = {"whole": 8 * dtype.itemsize}
    if dtype.kind == "c":
        parts = {"imag": 4 * dtype.itemsize, "real": 4 * dtype.itemsize, "nans": 2}
    for part, bits in parts.items():
        for shift in range(0, bits, width):
            yield part, shift, min(width, bits - shift)


def _rows(x: Operand) -> Operand:
    return x.reshaped(x.size // x.shape[-1], x.shape[-1])


def _sort_by_words(place: Place, x: Operand, *, gives_elements: bool) -> Operand:
    sort_rows = sort_gpu.sort_rows if place.gpu else sort_cpu.sort_rows
    rows, index_bits = _rows(x), 32 if x.shape[-1] <= 2**32 else 48
    launch: dict[str, Any] = {
        "ndrange": rows.shape,
        "groupsize": groupsize_for(rows.shape),
        "backend": place.backend,
    }
    out, spare = (_rows(place.empty(x.shape, np.int64)) for _ in range(2))
    order = None
    for part, shift, bits in _pieces(x.dtype, 64 - index_bits):
        pack_words(rows.view(), order, spare.view(), part, shift, index_bits, **launch)
        order = sort_rows(place, spare, out, spare, index_bits, bits).view()
    if gives_elements:
        out = _rows(place.empty(x.shape, x.dtype))
    unpack_words(order, rows.view() if gives_elements else None, out.view(), index_bits, **launch)
    return out


def _sort_elements(place: Place, x: Operand) -> Operand:
    sort_rows = sort_gpu.sort_rows if place.gpu else sort_cpu.sort_rows
    out, spare = (_rows(place.empty(x.shape, x.dtype)) for _ in range(2))
    return sort_rows(place, _rows(x), out, spare, 0, 8 * x.dtype.itemsize)


def _along_axis(name: str, x: Any, axis: int | None, backend: Choice) -> Any:
    place = Place(name, (x,), backend)
    (values,) = place.arrays()
    gives_indices = name == "argsort"
    if axis is None or (gives_indices and not values.shape):
        values = packed(place, values).reshaped(values.size)
    shape = values.shape
    axis = normalize_axis_index(-1 if axis is None else axis, len(shape))
    dtype = np.dtype(np.int64) if gives_indices else values.dtype
    if not values.size:
        return place.result(place.empty(shape, dtype))
    moved = values.seen_as(values.layout.moved_last(axis))
    if gives_indices or values.dtype.kind == "c":
        result = _sort_by_words(place, packed(place, moved), gives_elements=not gives_indices)
    else:
        result = _sort_elements(place, packed(place, moved))
    if axis == len(shape) - 1:
        return place.result(result)
    out = place.empty(shape, dtype)
    map_into(place, out.seen_as(out.layout.moved_last(axis)), None, result.reshaped(*moved.shape))
    return place.result(out)


@untraced
def sort(x: Any, axis: int | None = -1, *, backend: Choice = None) -> Any:
    """A sorted copy, as from `numpy.sort`: NaN comes last, and with `axis=None` it is flattened."""
    return _along_axis("sort", x, axis, backend)


@untraced
def argsort(x: Any, axis: int | None = -1, *, backend: Choice = None) -> Any:
    """The indices that sort `x`, as from `numpy.argsort` with `kind="stable"`."""
    return _along_axis("argsort", x, axis, backend)
