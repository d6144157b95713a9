"""How a launch's items are laid on a GPU's blocks of threads, and its grid of blocks.

The last axis of ndrange goes to x, the one before it to y, and all others, row-major, to z.
A grid beyond the device's limits is launched in pieces, each told the index of its first block.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from numba_ka.interface.geometry import Geometry
from numba_ka.specialization import Parameter

XYZ = tuple[int, int, int]
_Extent = TypeVar("_Extent")

# The index of a launch's first block along x, y and z. No argument has their path.
FIRST_BLOCK = tuple(Parameter("value", "i64", (-2,), axis) for axis in range(3))

WIDE = 16  # bytes in the widest access
SECTOR = 32  # bytes that a cache fills or writes back at once
FEWEST_JAMMED = 2**16  # threads, for a large card to be full
_BLOCKS_WANTED = 512  # a few for each processor of a large card


class Hardware(NamedTuple):
    subgroup_size: int
    widest_access: int  # bytes
    largest_grid: XYZ
    deepest_block: int  # along z
    most_threads: int  # in a block


class Arrangement(NamedTuple):
    """If `grouped`, a block is a group. If not, a launch may shape the block's threads as it likes."""

    hardware: Hardware
    grouped: bool
    block: XYZ
    width: int  # of a free block, where ndrange has rows enough
    items: int = 1  # for each thread: along the only axis, or else along the last but one
    spacing: int = 1  # between a thread's items
    in_row: bool = False  # they are neighbours along the last axis, whatever the rank
    jammed: bool = False  # they lie a `jam_spacing` apart, and some threads take one: see `jam`
    order: tuple[int, ...] = ()  # in which free blocks take the launch's axes: see `axis_order`

    @classmethod
    def of_groups(cls, hardware: Hardware, groupsize: tuple[int, ...]) -> Arrangement:
        """Either way, a block numbers its threads as a group numbers its items."""
        x, y, z = fold_axes(groupsize)
        return cls(hardware, True, (x, y, z) if z <= hardware.deepest_block else (x, y * z, 1), x)

    @property
    def threads(self) -> int:
        return math.prod(self.block)

    def pieces(self, geometry: Geometry) -> Iterator[tuple[XYZ, XYZ, XYZ]]:
        """For each launch its grid, its block and the index of its first block."""
        if self.grouped:
            block, counts = self.block, fold_axes(geometry.num_groups)
        else:
            block, counts = self._free_shape(self.ordered(geometry.ndrange))
        largest = self.hardware.largest_grid
        starts = (range(0, count, most) for count, most in zip(counts, largest, strict=True))
        for first in itertools.product(*starts):
            x, y, z = (min(n - f, most) for n, f, most in zip(counts, first, largest, strict=True))
            yield (x, y, z), block, (first[0], first[1], first[2])

    def ordered(self, extents: Sequence[_Extent]) -> tuple[_Extent, ...]:
        return tuple([extents[axis] for axis in self.order] or extents)

    def jam_spacing(self, ndrange: tuple[int, ...]) -> int:
        is_large = math.prod(ndrange) >= self.items * FEWEST_JAMMED
        return ndrange[jam_axis(len(ndrange))] // self.items & -jam_unit(len(ndrange)) if is_large else 0

    def _free_shape(self, ndrange: tuple[int, ...]) -> tuple[XYZ, XYZ]:
        if self.jammed:
            extents = list(ndrange)
            extents[jam_axis(len(ndrange))] -= (self.items - 1) * self.jam_spacing(ndrange)
            return self._replace(items=1, jammed=False)._free_shape(tuple(extents))
        threads, lanes = self.threads, self.hardware.subgroup_size
        # A small launch is spread over the whole card. A thread's items are spaced for a full block.
        while self.items == 1 and threads > 2 * lanes and math.prod(ndrange) < threads * _BLOCKS_WANTED:
            threads //= 2
        columns, rows, planes = fold_axes(ndrange)
        if len(ndrange) == 1:
            return (threads, 1, 1), (_covering(columns, threads * self.items), 1, 1)
        if self.in_row:
            columns = _covering(columns, self.items)
        else:
            rows = _covering(rows, self.items)
        widest = min(max(self.width, threads // rows // lanes * lanes), threads)
        x = columns
        if columns > widest:  # share each row evenly among blocks
            unit = min(widest, lanes)
            x = unit * _covering(columns, unit * _covering(columns, widest))
        y = min(rows, threads // x)
        z = min(planes, threads // (x * y), self.hardware.deepest_block)
        return (x, y, z), (_covering(columns, x), _covering(rows, y), _covering(planes, z))


def jam_axis(rank: int) -> int:
    return max(rank - 2, 0)


def jam_unit(rank: int) -> int:
    """Jammed threads come in whole subgroups, which span up to 32 columns or 4 rows."""
    return 32 if rank == 1 else 4


def fold_axes(extents: tuple[int, ...]) -> XYZ:
    return extents[-1], math.prod(extents[-2:-1]), math.prod(extents[:-2])


def _covering(count: int, size: int) -> int:
    return -(-count // size)
