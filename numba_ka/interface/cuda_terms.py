"""The words of `numba.cuda` for items and groups, for reports on a kernel that was written in them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from numba_ka.specialization import Specialization

GUARD_REMEDY = (
    "Every thread of every block runs, also beyond the data: test the index against the array's shape first."
)

_NAMES = {
    "ka.synchronize": "cuda.syncthreads",
    "ka.subgroup.synchronize": "cuda.syncwarp",
    "ka.fence": "cuda.threadfence",
    "ka.atomic": "cuda.atomic",
    "ka.shared": "cuda.shared.array",
    "ka.private": "cuda.local.array",
    "a tuple, a small array or": "a tuple, cuda.local.array() or",
}
_NOUNS = {"item": "thread", "group": "block", "subgroup": "warp", "ndrange": "grid", "private": "local"}
_NOUNS |= {ours.title(): theirs.title() for ours, theirs in _NOUNS.items()}
_NOUN = re.compile(rf"\b({'|'.join(_NOUNS)})(?=s?\b)")


def apply_to(specialization: Specialization) -> bool:
    return specialization.options.number_rules == "numba"


def respell(text: str) -> str:
    """With the intrinsics that the kernel's author knows."""
    for ours, theirs in _NAMES.items():
        text = text.replace(ours, theirs)
    return text


def translate(text: str) -> str:
    """With threads, warps and blocks too. `text` must not quote the user's names."""
    return _NOUN.sub(lambda found: _NOUNS[found[1]], respell(text))


def xyz(position: Sequence[int]) -> tuple[int, ...]:
    """A position, whose last axis is x, as `threadIdx` or `blockIdx`."""
    return (*reversed(position), 0, 0)[:3]


def position_text(position: Sequence[int]) -> str:
    if len(position) == 1:
        return str(position[0])
    return f"({', '.join(map('{}={}'.format, 'xyz', reversed(position)))})"


def thread_text(item: Sequence[int], group: Sequence[int], local: Sequence[int]) -> str:
    grid = item[0] if len(item) == 1 else tuple(reversed(item))
    return f"thread {position_text(local)} of block {position_text(group)} (cuda.grid({len(item)}) = {grid})"
