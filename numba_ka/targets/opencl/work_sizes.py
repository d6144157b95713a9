"""Maps a launch of any rank onto OpenCL's three dimensions, of which the first varies fastest.

The last two axes are dimensions 0 and 1, and all the others are folded into dimension 2.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from numba_ka.interface.geometry import Geometry, default_groupsize
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Function, Instr, Value, i64
from numba_ka.ir.passes.declarations import geometry
from numba_ka.targets.gpu.grid import Arrangement
from numba_ka.targets.gpu.ops import REGISTER
from numba_ka.targets.opencl.ops import LOCAL_SIZE
from numba_ka.targets.opencl.profile import SUBGROUP_SIZE, Profile

Sizes = tuple[int, ...]
Piece = tuple[Sizes, Sizes, Sizes]  # one enqueue's global size, local size and first group

# A CPU runtime pays for each group, so long launches get long ones. PoCL compiles again for each shape.
_GROUP, _LONG_GROUP, _LONG_LAUNCH = 256, 1024, 2**18
_SIDES = (1, 4, 16, 64, 256, 1024)


def _folded(sizes: Sizes) -> Sizes:
    return (*sizes[:-3:-1], math.prod(sizes[:-2]))[: len(sizes)]


def _items(groups: Sizes, local: Sizes) -> Sizes:
    return tuple(count * size for count, size in zip(groups, local, strict=True))


@dataclass(frozen=True)
class WorkSizes:
    local: Sizes | None  # None if the kernel does not use groups, so that each launch may choose
    flat: bool  # a group's items all lie along dimension 0
    most_items: int

    @classmethod
    def of_groups(cls, groupsize: Sizes, profile: Profile, native_subgroups: bool) -> WorkSizes:
        local, items = _folded(groupsize), math.prod(groupsize)
        fits = all(size <= limit for size, limit in zip(local, profile.group_extents, strict=False))
        flat = not fits or (native_subgroups and local[0] % SUBGROUP_SIZE != 0)  # they may not span rows
        return cls((items, 1, 1)[: len(local)] if flat else local, flat, items)

    def pieces(self, launch: Geometry, profile: Profile) -> list[Piece]:
        if self.local is not None:
            counts, local = _folded(launch.num_groups), self.local
        else:
            local = self._free_shape(launch, profile)
            counts = tuple(-(-n // size) for n, size in zip(_folded(launch.ndrange), local, strict=True))
        return [(_items(counts, local), local, ())]

    def _free_shape(self, launch: Geometry, profile: Profile) -> Sizes:
        """The user's group size if there is one, or else long rows that few items stick out of.

        A GPU's compiler leaves room for a larger group only if the kernel requires that size.
        """
        rank = len(launch.ndrange)
        if launch.groupsize != default_groupsize(rank):
            asked = tuple(map(min, _folded(launch.groupsize), profile.group_extents))
            if math.prod(asked) <= (min(self.most_items, _GROUP) if profile.gpu else self.most_items):
                return asked
        is_long = not profile.gpu and launch.items >= _LONG_LAUNCH
        room = min(_LONG_GROUP if is_long else _GROUP, self.most_items)
        shape = []
        for extent, limit in zip(_folded(launch.ndrange)[:-1], profile.group_extents, strict=False):
            snug = (side for side in _SIDES if side <= min(room, limit) and -extent % side <= extent / 3)
            shape.append(max(snug))
            room //= shape[-1]
        return (*shape, min(room, profile.group_extents[len(shape)]))


@dataclass(frozen=True)
class Blocks:
    """The layout of a kernel that has had the passes for GPUs."""

    arrangement: Arrangement

    @property
    def local(self) -> Sizes | None:
        return self.arrangement.block if self.arrangement.grouped else None

    @property
    def most_items(self) -> int:
        return self.arrangement.threads

    def pieces(self, launch: Geometry, profile: Profile) -> list[Piece]:
        return [(_items(grid, block), block, first) for grid, block, first in self.arrangement.pieces(launch)]


Layout = WorkSizes | Blocks


@ir_pass
def read_registers(function: Function) -> None:
    """Asks OpenCL for a thread's place in the grid."""

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op != REGISTER:
            return None
        name, axis = instr.variant.split(".")
        op = {"tid": "local_id", "ntid": LOCAL_SIZE, "ctaid": "group_id"}[name]
        return builder.resize(builder.emit(op, "i64", attr="xyz".index(axis)), "i32")

    rewrite(function, expand)


@ir_pass
def place_items(function: Function, groupsize: Sizes, layout: WorkSizes) -> None:
    """Afterwards the variant of `global_id`, `local_id` and `group_id` is OpenCL's dimension."""
    rank = len(groupsize)

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op not in ("global_id", "local_id", "group_id"):
            return None
        op, axis = instr.op, instr.axis
        if op == "local_id" and layout.flat:
            return _coordinate(builder, builder.emit(op, "i64", attr=0), list(map(i64, groupsize)), axis)
        if axis >= rank - 2:
            return builder.emit(op, "i64", attr=rank - 1 - axis)
        extents: list[Value] = list(map(i64, groupsize[:-2]))
        if op != "local_id":
            role = "ndrange" if op == "global_id" else "num_groups"
            extents = [geometry(function, role, outer) for outer in range(rank - 2)]
        return _coordinate(builder, builder.emit(op, "i64", attr=2), extents, axis)

    rewrite(function, expand)


def _coordinate(builder: Builder, linear: Value, extents: Sequence[Value], axis: int) -> Value:
    for extent in extents[:axis:-1]:
        linear = builder.binary("udiv", linear, extent)
    return builder.binary("urem", linear, extents[axis]) if axis else linear
