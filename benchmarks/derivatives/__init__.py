"""Eight kernels to differentiate, with their inputs. The last argument of each is its result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Problem(NamedTuple):
    inputs: tuple[Any, ...]  # every float array takes part
    shape: tuple[int, ...]  # of the result
    ndrange: Any


def _normal(*shape: int) -> Any:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def _uniform(low: float, high: float, *shape: int) -> Any:
    return np.float32(np.random.default_rng(shape).uniform(low, high, shape))


def _cloud(count: int, side: int) -> Any:
    """Sorted by cell, as a simulation keeps its particles."""
    points = _uniform(2, side - 3, count, 3)
    return points[np.lexsort(points.astype(int).T[::-1])]


def _image(side: int) -> Problem:
    return Problem((_normal(side, side), _uniform(-3, 3, 2, side, side)), (side, side), (side, side))


# Each takes a scale, which is 1 for a CPU and 4 for a GPU.
PROBLEMS: dict[str, Callable[[int], Problem]] = {
    "stencil": lambda s: Problem(
        (_normal(2048 * s, 2048 * s), 0.1), (2048 * s, 2048 * s), (range(1, 2048 * s - 1),) * 2
    ),
    "softmax": lambda s: Problem((_normal(2048 * s * s, 2048),), (2048 * s * s, 2048), (2048 * s * s, 128)),
    "rms_norm": lambda s: Problem(
        (_normal(2048 * s * s, 2048), _normal(2048)), (2048 * s * s, 2048), (2048 * s * s, 128)
    ),
    "nbody": lambda s: Problem((_uniform(0, 9, 4096 * s * s, 4),), (4096 * s * s, 3), 4096 * s * s),
    "soft_dtw": lambda s: Problem(
        (_normal(2048 * s**3, 32), _uniform(-1, 1, 2048 * s**3, 32)), (2048 * s**3,), 2048 * s**3
    ),
    "particles_to_grid": lambda s: Problem(
        (_cloud(2**18 * s * s, 32 * s), _uniform(1, 2, 2**18 * s * s)), (32 * s,) * 3, 2**18 * s * s
    ),
    "resample": lambda s: _image(1024 * s),
    "pendulums": lambda s: Problem(
        (_uniform(-1, 1, 2**15 * s**3), _uniform(1, 2, 2**15 * s**3), 100), (2**15 * s**3,), 2**15 * s**3
    ),
}
BY_HAND = ("stencil", "softmax", "rms_norm", "nbody")
