"""`numba.cuda` as a debugger's prompt and its breakpoint conditions see it: positions have values."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from greenlet import getcurrent

_POSITIONS = {"threadIdx": "local_id", "blockIdx": "group_id"}
_SIZES = {"blockDim": "groupsize", "gridDim": "num_groups"}


class Dim3(NamedTuple):
    x: int
    y: int
    z: int


def _dim3(entries: Sequence[int], absent: int) -> Dim3:
    return Dim3(*(*reversed(entries), absent, absent)[:3])


class CudaAtPrompt:
    warpsize = 32

    def __getattr__(self, name: str) -> Any:
        for names, absent in (_POSITIONS, 0), (_SIZES, 1):
            if name in names:
                return _dim3(getattr(getcurrent(), names[name]), absent)
        return getcurrent().lane if name == "laneid" else getattr(sys.modules["numba.cuda"], name)

    def grid(self, ndim: int) -> Any:
        position = _dim3(getcurrent().global_id, 0)
        return position.x if ndim == 1 else position[:ndim]

    def gridsize(self, ndim: int) -> Any:
        size = _dim3(getcurrent().ndrange, 1)
        return size.x if ndim == 1 else size[:ndim]


def stand_ins(user_globals: dict[str, Any]) -> dict[str, Any]:
    """For each global that is the module."""
    module = sys.modules.get("numba.cuda")
    return {name: CudaAtPrompt() for name, value in user_globals.items() if module and value is module}
