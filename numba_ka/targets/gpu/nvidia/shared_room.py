"""How much shared memory the compiler may take for itself, and how many threads a block can then have."""

from __future__ import annotations

from numba_ka.ir.model import Function
from numba_ka.targets.gpu.grid import WIDE, Arrangement
from numba_ka.targets.gpu.nvidia.hardware import WARP

_MOST_BYTES = 40 * 1024  # with the tables of `share_tables`, this fits the 48 KB that any block may have
_SMALL_BLOCK = 128  # threads; larger blocks would leave more of a processor's shared memory over


def free_bytes(function: Function) -> int:
    return _MOST_BYTES - sum(buffer.size + -buffer.size % WIDE for buffer in function.buffers("shared"))


def with_room(function: Function, arrangement: Arrangement, each: int) -> Arrangement | None:
    """For so many bytes for `each` thread. A block shrinks, unless it is a group or its items are spaced."""
    most = free_bytes(function) // each
    if not arrangement.grouped and arrangement.items == 1 and most >= WARP:
        threads = min(arrangement.threads, _SMALL_BLOCK, 1 << most.bit_length() - 1)
        return arrangement._replace(block=(threads, 1, 1))
    return arrangement if whole_warps(arrangement.threads) <= most else None


def whole_warps(threads: int) -> int:
    return threads + -threads % WARP
