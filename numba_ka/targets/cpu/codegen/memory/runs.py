"""Splits a patterned address into runs of lanes that one vector access can serve."""

from __future__ import annotations

from itertools import zip_longest
from typing import NamedTuple

from numba_ka.targets.cpu.codegen.lanes.patterns import Pattern

_SHORTEST_RUN = 4
_SPARSEST_WINDOW = 4  # elements read for each one wanted


class Run(NamedTuple):
    """Neighbouring lanes whose addresses lie in one short window."""

    lanes: range
    part: int
    offset: int  # of the window, in bytes from the part's scalar
    places: tuple[int, ...]  # for each lane, its element of the window

    @property
    def width(self) -> int:
        return 1 << max(self.places).bit_length()

    @property
    def contiguous(self) -> bool:
        return self.places == tuple(range(len(self.lanes)))

    @property
    def one_to_one(self) -> bool:
        return len(set(self.places)) == len(self.places)

    def lane_of_place(self, absent: int) -> list[int]:
        lanes = dict(zip(self.places, self.lanes, strict=True))
        return [lanes.get(place, absent) for place in range(self.width)]

    def lanes_of_places(self, absent: int) -> list[list[int]]:
        """Each place's first lane, then its second, and so on."""
        owners: list[list[int]] = [[] for _ in range(self.width)]
        for lane, place in zip(self.lanes, self.places, strict=True):
            owners[place].append(lane)
        return [list(order) for order in zip_longest(*owners, fillvalue=absent)]


def find_runs(
    pattern: Pattern, size: int, register_lanes: int, lanes: range | None = None
) -> list[Run] | None:
    lanes = lanes or range(len(pattern.parts))
    offsets = pattern.offsets[lanes.start : lanes.stop]
    least = min(offsets)
    if len(set(pattern.parts[lanes.start : lanes.stop])) == 1 and not any(
        (o - least) % size for o in offsets
    ):
        run = Run(lanes, pattern.parts[lanes.start], least, tuple((o - least) // size for o in offsets))
        short = len(lanes) <= max(register_lanes, _SHORTEST_RUN)
        if run.contiguous or run.width == 1 or (short and run.width <= _SPARSEST_WINDOW * len(lanes)):
            return [run]
    if len(lanes) <= _SHORTEST_RUN:
        return None
    half = len(lanes) // 2
    first, second = (find_runs(pattern, size, register_lanes, side) for side in (lanes[:half], lanes[half:]))
    return first + second if first and second else None
