"""The examples' own helpers in `@njit` loops. Numba's `@` wants one dtype, so they take float64."""

import numba
import numpy as np

from examples.mpm import DT, deform, interpolate, stencil
from examples.ray_tracer import camera_ray, shade


@numba.njit(error_model="numpy")
def particles_to_grid(x, v, affine, deformation, grid):
    for p in range(len(x)):
        base, offset, w = stencil(x[p])
        deformation[p], spread = deform(affine[p], deformation[p])
        for i, j, k in np.ndindex(3, 3, 3):
            momentum = v[p] + spread @ (np.array([i, j, k]) - offset)
            grid[base[0] + i, base[1] + j, base[2] + k] += (
                w[i][0] * w[j][1] * w[k][2] * np.append(momentum, 1)
            )


@numba.njit(error_model="numpy")
def grid_to_particles(x, v, affine, velocities):
    for p in range(len(x)):
        v[p], affine[p] = interpolate(x[p], velocities)
        x[p] += DT * v[p]


@numba.njit(error_model="numpy")
def render(scene, image):
    for row, column in np.ndindex(image.shape[:2]):
        image[row, column] = shade(scene, *camera_ray(row, column, image))
