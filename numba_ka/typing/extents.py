"""What is known of an axis's length at compile time."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeAlias

from numba_ka.limits import ELEMENTS
from numba_ka.specialization import Parameter


@dataclass(frozen=True)
class Pending:
    """It would be a constant if these axes of the arguments were."""

    axes: frozenset[Parameter]


@dataclass(frozen=True)
class Long:
    """Longer than any small array. Compiled code knows no more, so `sample` is only for messages."""

    sample: int = field(compare=False)


@dataclass(frozen=True)
class Window:
    """That of a slice such as `i : i + 3`, unless the array's end cuts it short."""

    length: int


Extent: TypeAlias = int | Pending | Long | Window | None
Shape: TypeAlias = tuple[Extent, ...]


def known(length: int) -> Extent:
    """The extent of an axis of the launch, as far as its code may rely on it."""
    return length if length <= ELEMENTS.most else Long(length)


def pending_axes(extents: Iterable[Extent]) -> frozenset[Parameter]:
    return frozenset().union(*(extent.axes for extent in extents if isinstance(extent, Pending)))


def derived(extents: Iterable[Extent]) -> Extent:
    """An extent that follows from these, of which some are not constant."""
    axes = pending_axes(extents)
    return Pending(axes) if axes else None


def merged(extents: Iterable[Extent]) -> Extent:
    first, *others = distinct = list(dict.fromkeys(extents))
    return derived(distinct) if others else first


def sliced(extent: Extent, part: slice) -> Extent:
    if isinstance(extent, int):
        return len(range(extent)[part])
    if part.start is None and part.stop is None and part.step in (None, 1, -1):
        return extent
    if not isinstance(extent, Long):
        return derived([extent])
    is_near_an_end = all(abs(bound or 0) <= ELEMENTS.most for bound in (part.start, part.stop))
    least, most = (len(range(length)[part]) for length in (ELEMENTS.most + 1, 2**62))
    return least if is_near_an_end and least == most else None


def constants(shape: Shape) -> tuple[int, ...] | None:
    lengths = tuple(extent for extent in shape if isinstance(extent, int))
    return lengths if len(lengths) == len(shape) else None


def shape_text(shape: Shape) -> str:
    return f"({', '.join(map(_text, shape))}{',' * (len(shape) == 1)})"


def _text(extent: Extent) -> str:
    if isinstance(extent, Long | Window):
        return str(extent.sample if isinstance(extent, Long) else extent.length)
    return str(extent) if isinstance(extent, int) else "?"


@dataclass
class Demands:
    """The arguments' axes that typing has asked for. The kernel is typed again with them as constants."""

    needed: set[Parameter] = field(default_factory=set)
    read: set[Parameter] = field(default_factory=set)  # as numbers, by `len`, `shape` or `size`
    lacks_a_number: bool = False  # a shape was not constant, perhaps for want of one that was read

    def ask(self, extents: Iterable[Extent]) -> bool:
        """Says whether there was anything to ask for."""
        axes = pending_axes(extents)
        self.needed |= axes
        return bool(axes)
