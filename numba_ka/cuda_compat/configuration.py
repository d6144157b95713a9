"""`[blocks, threads, stream, shared_bytes]` as an `ndrange` and a group size."""

from __future__ import annotations

import operator
from functools import lru_cache
from typing import Any, NamedTuple

from numba_ka.errors import LaunchError

# What every CUDA device allows along x, y and z. A launch that a GPU would refuse is refused here too.
MOST_BLOCKS = (2**31 - 1, 65535, 65535)
MOST_THREADS = (1024, 1024, 64)
_SEQUENCES = (tuple, list)


class Configuration(NamedTuple):
    ndrange: tuple[int, ...]  # (z, y, x), without the leading axes that have one thread
    groupsize: tuple[int, ...]
    stream: Any
    shared_bytes: int


def count(value: Any, what: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        remedy = "; divide with // rather than /" if isinstance(value, float) else ""
        raise LaunchError(f"{what} takes integers, but got {value!r}{remedy}") from None
    if number < 0:
        raise LaunchError(f"{what} cannot be negative, but got {number}")
    return number


def _dimensions(entries: tuple[Any, ...], what: str, limits: tuple[int, ...]) -> list[int]:
    if not 1 <= len(entries) <= 3:
        raise LaunchError(f"{what} takes 1, 2 or 3 integers, but got {entries!r}")
    sizes = [count(entry, what) for entry in entries]
    for axis, size, limit in zip("xyz", sizes, limits, strict=False):
        if not 1 <= size <= limit:
            raise LaunchError(f"CUDA allows 1 to {limit:,} {what} along {axis}, but got {size:,}")
    return [*sizes, 1, 1][:3]


@lru_cache(maxsize=1024, typed=True)
def _geometry(split: int, *entries: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The first `split` entries count blocks. They come one by one, so that the cache tells 2.0 from 2."""
    grid = _dimensions(entries[:split], "blocks", MOST_BLOCKS)
    block = _dimensions(entries[split:], "threads", MOST_THREADS)
    extents = list(map(operator.mul, grid, block))
    rank = 3 if extents[2] > 1 else 2 if extents[1] > 1 else 1
    return tuple(reversed(extents[:rank])), tuple(reversed(block[:rank]))


def configure(blocks: Any, threads: Any, stream: Any = 0, shared_bytes: Any = 0) -> Configuration:
    grid = blocks if isinstance(blocks, _SEQUENCES) else (blocks,)
    block = threads if isinstance(threads, _SEQUENCES) else (threads,)
    try:
        ndrange, groupsize = _geometry(len(grid), *grid, *block)
    except TypeError:  # an entry cannot be hashed
        ndrange, groupsize = _geometry.__wrapped__(len(grid), *grid, *block)
    return Configuration(ndrange, groupsize, stream, count(shared_bytes, "the shared memory's size"))
