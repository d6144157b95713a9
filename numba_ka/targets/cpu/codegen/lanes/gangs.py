"""How the items of a group map to the lanes of a vector."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Value


def _next_power_of_two(number: int) -> int:
    return 1 << (number - 1).bit_length()


def padded_shape(groupsize: tuple[int, ...], lanes: int) -> tuple[int, ...]:
    """The smallest box around a group that vectors of up to `lanes` lanes cover in row-major runs."""
    shape = []
    for size in reversed(groupsize):
        shape.append(_next_power_of_two(size) if size <= lanes else size + -size % lanes)
        lanes = max(lanes // shape[-1], 1)
    return tuple(reversed(shape))


class Gang(NamedTuple):
    """The box of items that one vector holds."""

    shape: tuple[int, ...]
    fixed: tuple[bool, ...]  # for each axis, whether the gang always starts at 0
    aligned: bool = True  # whether it starts at a multiple of its shape

    @classmethod
    def of_group(cls, padded: tuple[int, ...], lanes: int) -> Gang:
        shape: list[int] = []
        for size in reversed(padded):
            shape.insert(0, min(size, lanes))
            lanes //= shape[0]
        return cls(tuple(shape), tuple(a == b for a, b in zip(shape, padded, strict=True)))

    @classmethod
    def of_row(cls, rank: int, lanes: int) -> Gang:
        return cls((1,) * (rank - 1) + (lanes,), (False,) * rank)

    @property
    def lanes(self) -> int:
        return math.prod(self.shape)

    def offsets(self, axis: int) -> tuple[int, ...]:
        return tuple(position[axis] for position in itertools.product(*map(range, self.shape)))


class GroupBox(NamedTuple):
    """A group's size, and the padded box by which its items are numbered in memory."""

    sizes: tuple[int, ...]
    padded: tuple[int, ...]

    @property
    def items(self) -> int:
        return math.prod(self.padded)

    def item_number(self, builder: Builder) -> Value:
        position = [builder.emit("local_id", "i64", attr=axis) for axis in range(len(self.padded))]
        return builder.row_major(position, self.padded)

    def gang(self, reach: Sequence[int], lanes: int) -> Gang:
        """A gang of at most so many lanes, where only the first `reach` items of each axis have work."""
        for axis, (busy, size) in enumerate(zip(reach, self.sizes, strict=True)):
            if busy < size:
                lanes = min(lanes, _next_power_of_two(busy * math.prod(self.padded[axis + 1 :])))
        shape = Gang.of_group(self.padded, lanes).shape
        return Gang(shape, tuple(busy <= step for busy, step in zip(reach, shape, strict=True)))
