"""What CUDA code assumes of a launch beyond its specialisation."""

from __future__ import annotations

import math
from typing import NamedTuple

from numba_ka.interface import fit
from numba_ka.interface.launch import Launch, Path
from numba_ka.specialization import ArraySpec, leaves

_SHORT_BYTES = (256, 1024, 4096, 16384)
_FEWEST_ITEMS, _ITEMS_AN_ELEMENT = 4096, 8


class Variant(NamedTuple):
    overlaps: tuple[tuple[Path, Path], ...] = ()  # the other arrays keep their read-only loads
    short_arrays: tuple[tuple[Path, int], ...] = ()


def variant_of(launch: Launch) -> Variant:
    specialization = launch.specialization
    overlaps = (
        () if specialization.disjoint else fit.overlapping_pairs(specialization.arguments, launch.arrays)
    )
    return Variant(overlaps, short_arrays(launch))


def short_arrays(launch: Launch) -> tuple[tuple[Path, int], ...]:
    """Those that many items may update, such as a histogram, each with a bound on its bytes."""
    items, found = launch.geometry.items, []
    for path, spec in leaves(launch.specialization.arguments) if items >= _FEWEST_ITEMS else ():
        if isinstance(spec, ArraySpec) and not spec.const and spec.layout != "A":
            count = math.prod(launch.arrays[path].shape)
            bounds = [bound for bound in _SHORT_BYTES if count * spec.dtype.itemsize <= bound]
            if bounds and count * _ITEMS_AN_ELEMENT <= items:
                found.append((path, bounds[0]))
    return tuple(found)
