"""Each row's arguments, and the check of what a launch leaves in them against the `@njit` loop."""

import functools

import numpy as np

from benchmarks.small_arrays import loops
from examples import mpm, ray_tracer

KERNELS = {"particles_to_grid": mpm, "grid_to_particles": mpm, "render": ray_tracer}
PARTICLES, HEIGHT = {"cpu": 20_000, "gpu": 2**18}, {"cpu": 96, "gpu": 384}


def arguments(name, dtype, size):
    """With the ndrange."""
    if name == "render":
        image = np.zeros((HEIGHT[size], HEIGHT[size] * 4 // 3, 3), dtype)
        return [ray_tracer.ring_on_a_floor(64, dtype), image], image.shape[:2]
    rng, count = np.random.default_rng(0), PARTICLES[size]
    x, v, affine = (
        rng.uniform(0.3, 0.7, (count, 3)),
        rng.normal(size=(count, 3)),
        rng.normal(size=(count, 3, 3)),
    )
    nodes = (mpm.CELLS,) * 3
    others = [rng.normal(size=(*nodes, 3))]
    if name == "particles_to_grid":
        others = [np.eye(3) + 0.02 * rng.normal(size=affine.shape), np.zeros((*nodes, 4))]
    return [array.astype(dtype) for array in (x, v, affine, *others)], count


@functools.cache
def expected(name, size):
    args, _ = arguments(name, np.float64, size)
    getattr(loops, name)(*args)
    return args


def check(name, size, args):
    """A ray that grazes an edge may go either way."""
    for actual, wanted in zip(args, expected(name, size), strict=True):
        if isinstance(wanted, np.ndarray):
            is_close = abs(actual - wanted) <= 1e-3 * abs(wanted).max()
            assert is_close.mean() >= (0.99 if name == "render" else 1), is_close.mean()
