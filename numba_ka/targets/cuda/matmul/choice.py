"""Decides, before the shared passes, which products are left to the portable definition."""

from __future__ import annotations

import math

from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.edit import Cursor
from numba_ka.ir.matmul import Matmul
from numba_ka.ir.model import Function
from numba_ka.ir.passes.declarations import expand_global_ids
from numba_ka.ir.passes.lower_matmul import Define, Lower
from numba_ka.ir.passes.simplify import simplify
from numba_ka.ir.passes.state_machine import cut_at_barriers
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.nvidia.hardware import WARP


def choose(function: Function, specialization: Specialization) -> Lower:
    obstacle = _kernel_obstacle(function, specialization)
    points_to = PointsTo(function)

    def lower(product: Matmul, cursor: Cursor, define: Define) -> str | None:
        if reason := obstacle or _product_obstacle(product, points_to):
            define(product, cursor)
            return f"the portable definition, since {reason}"
        product.emit(cursor)
        return None

    return lower


def _kernel_obstacle(function: Function, specialization: Specialization) -> str | None:
    """Tensor cores need every lane of a warp, and the tiles are dealt out at compile time."""
    if math.prod(specialization.groupsize) < WARP:
        return f"a group has fewer than {WARP} items"
    if not specialization.whole_groups:
        return "the group size does not divide ndrange (see full_groups=True)"
    trial = function.copy()
    expand_global_ids(trial, specialization.groupsize)
    simplify(trial)
    if cut_at_barriers(trial, specialization).early_exit:
        return "some items of a group may return, raise or go another way before one of its barriers"
    return None


def _product_obstacle(product: Matmul, points_to: PointsTo) -> str | None:
    types = product.types
    if any(row.kind in "bc" for row in types[:3]):
        return "it has bools or complex numbers"
    if types.unaligned:
        return "some elements may lie at no multiple of their size"
    spaces = points_to.spaces(product.out.data)
    has_atomics = spaces == {"global"} and types.out.stored in ("float", "double")
    if types.atomic and not has_atomics and spaces != {"shared"}:
        return "its atomic adds are not to float32 or float64 in global memory"
    return None
