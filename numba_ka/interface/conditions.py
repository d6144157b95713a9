"""All that compiled code may assume about the numbers of a launch, as tables of questions.

A launch's answers make its specialisation, and a fast path takes a launch only if it answers as an earlier
one did (see `fit`). To add a condition, write its function and its row, and give `ArraySpec` or
`Specialization` a field of the row's name. No guard changes.

The functions also become the CPU's machine code, so they keep to the subset in `native.words`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from numba_ka.specialization import LONG_EXTENT, SMALL_LIMIT

# A launch whose rows are shorter than this gets CPU code that takes several rows into one vector.
SHORT_ROW = 8
# From this many items on, a launch is worth code in which its short extents and strides are constants.
MANY_ITEMS = 1000
SHORT_EXTENT = 64
SHORT_STRIDE = 256  # bytes

LAYOUTS: tuple[Literal["A", "C", "F"], ...] = ("A", "C", "F")
STRIDED, C_ORDER, F_ORDER = range(3)


class ArrayWords(NamedTuple):
    """All that a condition can know of an array. Sizes count bytes."""

    ndim: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int
    own_alignment: int  # the dtype's
    wide_alignment: int  # the back end's
    low_address: int  # the bits in `address_mask`, so that a device need not check each address anew
    below: int  # see `bytes_below`
    above: int
    many_items: int = False  # whether its launch has


class GeometryWords(NamedTuple):
    rank: int
    ndrange: tuple[int, ...]  # already rounded up under `full_groups`
    starts: tuple[int, ...]
    groupsize: tuple[int, ...]


class Condition(NamedTuple):
    name: str  # of the field that holds its answer
    ask: Callable[..., int]  # (words), or (words, axis) if `per_axis`
    meaning: Callable[[int], Any] = bool  # from an answer to what the field holds
    per_axis: bool = False
    # Which code relies on it: all, that of a kernel that uses groups, or the CPU's. A row of "sizes" is named
    # for the role of a `Parameter`, and answers with the constant that may stand for it, or 0. That of
    # "extents" counts for the axes that small arrays have needed.
    concerns: Literal["all", "groups", "cpu", "sizes", "extents"] = "all"


def address_mask(wide_alignment: int) -> int:
    return max(wide_alignment, 16) - 1


def bytes_below(ndim: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> int:
    """How far an array's memory reaches below its first element."""
    reach = 0
    for axis in range(ndim):
        if shape[axis] == 0:
            return 0
        reach += max((1 - shape[axis]) * strides[axis], 0)
    return reach


def bytes_above(ndim: int, shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> int:
    """How far it reaches from there upwards; 0 if it is empty."""
    reach = itemsize
    for axis in range(ndim):
        if shape[axis] == 0:
            return 0
        reach += max((shape[axis] - 1) * strides[axis], 0)
    return reach


def clearance(lower: ArrayWords, upper: ArrayWords) -> int:
    """The least distance from `lower` up to `upper` at which they do not overlap."""
    return lower.above + upper.below if lower.above and upper.above else 0


def overlap(one: ArrayWords, other: ArrayWords, distance: int) -> int:
    """Judged by their spans, so interleaved views overlap. `one` is `distance` bytes above `other`."""
    return -clearance(one, other) < distance < clearance(other, one)


def is_packed(array: ArrayWords, first: int, direction: int) -> int:
    """As in NumPy, unit axes do not count."""
    step = array.itemsize
    for count in range(array.ndim):
        axis = first + direction * count
        if array.shape[axis] != 1 and array.strides[axis] != step:
            return False
        step *= array.shape[axis]
    return True


def layout(array: ArrayWords) -> int:
    if not array.above or is_packed(array, array.ndim - 1, -1):
        return C_ORDER
    return F_ORDER if is_packed(array, 0, 1) else STRIDED


def unit_stride(array: ArrayWords) -> int:
    order = layout(array)
    return array.strides[array.ndim - 1] == array.itemsize if order == STRIDED else order == C_ORDER


def alignment(array: ArrayWords) -> int:
    bits = array.low_address
    if layout(array) == STRIDED:
        for axis in range(array.ndim - unit_stride(array)):
            bits |= array.strides[axis]
    if array.wide_alignment and not bits & (array.wide_alignment - 1):
        return max(array.wide_alignment, array.own_alignment)
    bits |= array.own_alignment
    return bits & -bits


def small_array(array: ArrayWords) -> int:
    size = 1
    for axis in range(array.ndim):
        if array.shape[axis] >= SMALL_LIMIT:
            return False
        size = min(size * array.shape[axis], SMALL_LIMIT)
    return max(size, array.below + array.above) < SMALL_LIMIT


def fixed_extent(array: ArrayWords, axis: int) -> int:
    """An array of one element stands for a number, and nothing loops over it."""
    is_short = array.shape[axis] <= SHORT_EXTENT and array.above > array.itemsize
    return array.shape[axis] if array.many_items and is_short else 0


def small_extent(array: ArrayWords, axis: int) -> int:
    return min(array.shape[axis], LONG_EXTENT)


def fixed_stride(array: ArrayWords, axis: int) -> int:
    is_short = -SHORT_STRIDE <= array.strides[axis] <= SHORT_STRIDE
    return array.strides[axis] if array.many_items and is_short and layout(array) == STRIDED else 0


def has_many_items(geometry: GeometryWords) -> int:
    items = 1
    for axis in range(geometry.rank):
        items *= geometry.ndrange[axis]
    return items >= MANY_ITEMS


def fixed_range(geometry: GeometryWords, axis: int) -> int:
    """Only items that run several rows at a time have to divide by it."""
    is_short = axis > 0 and geometry.ndrange[axis] <= SHORT_EXTENT and short_rows(geometry)
    return geometry.ndrange[axis] if is_short and has_many_items(geometry) else 0


def range_sign(geometry: GeometryWords, axis: int) -> int:
    return (geometry.starts[axis] > 0) - (geometry.starts[axis] < 0)


def whole_groups(geometry: GeometryWords) -> int:
    rest = 0
    for axis in range(geometry.rank):
        rest |= geometry.ndrange[axis] % geometry.groupsize[axis]
    return not rest


def small_geometry(geometry: GeometryWords) -> int:
    items = 1
    for axis in range(geometry.rank):
        start = geometry.starts[axis]
        extent = geometry.ndrange[axis]
        if max(extent, max(-start, start + extent)) >= SMALL_LIMIT:
            return False
        items *= extent
    return items < SMALL_LIMIT


def short_rows(geometry: GeometryWords) -> int:
    return geometry.rank > 1 and geometry.ndrange[geometry.rank - 1] < SHORT_ROW


# A launch is small if its geometry and all its arrays are.
OF_ARRAYS = (
    Condition("layout", layout, LAYOUTS.__getitem__),
    Condition("unit_stride", unit_stride),
    Condition("alignment", alignment, int),
    Condition("small", small_array),
    Condition("shape", fixed_extent, int, per_axis=True, concerns="sizes"),
    Condition("stride", fixed_stride, int, per_axis=True, concerns="sizes"),
    Condition("extent", small_extent, int, per_axis=True, concerns="extents"),
)
OF_GEOMETRY = (
    Condition("range_signs", range_sign, int, per_axis=True),
    Condition("whole_groups", whole_groups, concerns="groups"),
    Condition("small", small_geometry),
    Condition("short_rows", short_rows, concerns="cpu"),
    Condition("ndrange", fixed_range, int, per_axis=True, concerns="sizes"),
)

# Integer arguments between the same two of these compile alike.
INTEGER_CUTS = (-(2**63), 0, SMALL_LIMIT, 2**63, 2**64)
