"""The calls that the `algorithms` table times, each as ours and as NumPy or CuPy would have it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from numba_ka import algorithms

CPU_BITS, GPU_BITS = 24, 26  # the number of elements, as a power of two


class Call(NamedTuple):
    ours: Callable[[Any], Any]
    peer: Callable[[Any, Any], Any]
    """Takes `numpy` or `cupy`, and the array."""
    dtype: str = "float32"
    rank: int = 1
    tolerance: float = 0.0


def _sum(rank: int, axis: Any, dtype: str = "float32") -> Call:
    return Call(lambda x: algorithms.sum(x, axis), lambda xp, x: x.sum(axis), dtype, rank, 1e-5)


def _cumsum(rank: int, axis: Any, dtype: str = "float32") -> Call:
    return Call(lambda x: algorithms.cumsum(x, axis), lambda xp, x: x.cumsum(axis), dtype, rank, 1e-4)


def _bump(x: float) -> float:
    return 2 * x * math.exp(-x * x) + 1


SUMS = {"sum": _sum(1, None), "sum-float64": _sum(1, None, "float64")}
AXIS_SUMS = {
    "sum-2d-axis0": _sum(2, 0),
    "sum-2d-axis1": _sum(2, 1),
    "sum-3d-axes12": _sum(3, (1, 2)),
    "sum-3d-axes02": _sum(3, (0, 2)),
    "sum-4d-axis1": _sum(4, 1),
    "sum-4d-axis3": _sum(4, 3),
}
CUMSUMS = {"cumsum": _cumsum(1, None), "cumsum-float64": _cumsum(1, None, "float64")}
OTHERS = {
    "cumsum-2d-axis0": _cumsum(2, 0),
    "histogram": Call(
        lambda x: algorithms.histogram(x, 256, (0, 1))[0], lambda xp, x: xp.histogram(x, 256, (0, 1))[0]
    ),
    "map": Call(lambda x: algorithms.map(_bump, x), lambda xp, x: 2 * x * xp.exp(-x * x) + 1, tolerance=1e-6),
}
SORTS = {
    f"sort-{dtype}": Call(algorithms.sort, lambda xp, x: xp.sort(x), dtype)
    for dtype in ("float32", "float64", "int32")
}
ARGSORTS = {
    f"argsort-{dtype}": Call(algorithms.argsort, lambda xp, x: xp.argsort(x, kind="stable"), dtype)
    for dtype in ("float32", "float64")
}
CALLS = SUMS | AXIS_SUMS | CUMSUMS | OTHERS | SORTS | ARGSORTS


def make_input(xp: Any, call: Call, bits: int) -> Any:
    """Uniform floats in [0, 1) or integers of either sign, on axes as equal as powers of two can be."""
    random = xp.random.default_rng(0)
    shape = tuple(2 ** ((bits + axis) // call.rank) for axis in range(call.rank))
    if call.dtype == "int32":
        return random.integers(0, 2**32, shape, dtype=xp.int64).astype(xp.int32)
    return random.random(shape, dtype=xp.dtype(call.dtype))
