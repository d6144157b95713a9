"""An elastic block falls and bounces, by the material point method in three dimensions. Writes mpm.png.

Vectors and matrices are NumPy's own. The helpers also run in plain Python, and under `@numba.njit`.
"""

import argparse

import numpy as np

import numba_ka as ka

CELLS = 32  # along each side of the unit box
WALL = 3  # cells
DT, GRAVITY = 2e-4, np.array([0.0, -9.8, 0.0])
MU, LAMBDA = 40.0, 60.0  # Lamé's parameters, over the density


@ka.function
def stencil(position):
    """A particle's first grid node, its place from there, and for each axis the weights of three nodes."""
    base = (position * CELLS - 0.5).astype(np.int64)
    offset = position * CELLS - base
    return base, offset, (0.5 * (1.5 - offset) ** 2, 0.75 - (offset - 1) ** 2, 0.5 * (offset - 0.5) ** 2)


@ka.function
def deform(affine, deformation):
    """The new deformation gradient, and the momentum that a neo-Hookean solid gives a node at each offset."""
    deformation = (np.eye(3) + DT * affine) @ deformation
    stress = MU * (deformation @ deformation.T - np.eye(3))
    stress += LAMBDA * np.log(np.linalg.det(deformation)) * np.eye(3)
    return deformation, affine / CELLS - 4 * DT * CELLS * stress


@ka.function
def interpolate(position, grid):
    """The velocity at a particle, and its gradient."""
    base, offset, w = stencil(position)
    velocity, affine = np.zeros(3), np.zeros((3, 3))
    for i, j, k in np.ndindex(3, 3, 3):
        share = w[i][0] * w[j][1] * w[k][2] * grid[base[0] + i, base[1] + j, base[2] + k, :3]
        velocity += share
        affine += np.outer(share, np.array([i, j, k]) - offset)
    return velocity, 4 * CELLS * affine


@ka.kernel
def particles_to_grid(x: ka.Const, v: ka.Const, affine: ka.Const, deformation, grid):
    """A node has three components of momentum, and then a mass."""
    p = ka.index()
    base, offset, w = stencil(x[p])
    deformation[p], spread = deform(affine[p], deformation[p])
    for i, j, k in np.ndindex(3, 3, 3):
        momentum = v[p] + spread @ (np.array([i, j, k]) - offset)
        node = base[0] + i, base[1] + j, base[2] + k
        ka.atomic.add(grid, node, w[i][0] * w[j][1] * w[k][2] * np.append(momentum, 1))


@ka.kernel
def update_grid(grid, velocities):
    node, place = grid[ka.indices()], np.array(ka.indices())
    velocity = node[:3] / max(node[3], 1e-20) + DT * GRAVITY
    is_blocked = np.where(velocity < 0, place < WALL, place >= CELLS - WALL)
    velocities[ka.indices()] = np.where(is_blocked, 0, velocity)
    node[:] = 0


@ka.kernel
def grid_to_particles(x, v, affine, velocities: ka.Const):
    p = ka.index()
    v[p], affine[p] = interpolate(x[p], velocities)
    x[p] += DT * v[p]


def tilted_block(count):
    """Its particles' positions and velocities."""
    cosine, sine = np.cos(0.5), np.sin(0.5)
    inside = np.random.default_rng(0).uniform(-1, 1, (count, 3)) * (0.2, 0.1, 0.1)
    positions = inside @ [[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]] + (0.4, 0.45, 0.5)
    return positions.astype(np.float32), np.tile(np.float32([0.5, -1, 0]), (count, 1))


def simulate(positions, velocities, steps, frames):
    """The positions at the start, and after each frame of so many steps."""
    count, backend = len(positions), ka.backend()
    identities = np.tile(np.eye(3, dtype=np.float32), (count, 1, 1))
    x, v, affine, deformation = map(
        backend.asarray, (positions.copy(), velocities.copy(), 0 * identities, identities)
    )
    grid, moving = (backend.asarray(np.zeros((CELLS, CELLS, CELLS, n), np.float32)) for n in (4, 3))
    launches = (
        particles_to_grid.bind(x, v, affine, deformation, grid, ndrange=count),
        update_grid.bind(grid, moving, ndrange=grid.shape[:3]),
        grid_to_particles.bind(x, v, affine, moving, ndrange=count),
    )
    history = [positions]
    for frame in range(frames):
        for launch in launches * steps:
            launch()
        history.append(ka.to_numpy(x).copy())
        print(f"\rframe {frame + 1} of {frames}", end="", flush=True)
    print()
    return history


def draw(history, steps, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(2.6 * len(history), 2.8), layout="constrained")
    stripes = np.floor(history[0][:, 0] * 20) % 2 + history[0][:, 2]
    for frame, (axes, x) in enumerate(zip(figure.subplots(1, len(history)), history, strict=True)):
        axes.scatter(x[:, 0], x[:, 1], c=stripes, s=2, cmap="plasma")
        axes.axhline(WALL / CELLS - 0.5 / CELLS, color="black")
        axes.set(
            title=f"{frame * steps * DT:.2f} s", xlim=(0, 1), ylim=(0, 1), aspect=1, xticks=[], yticks=[]
        )
    figure.savefig(path)
    print("wrote", path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--particles", type=int, default=8000)
    parser.add_argument("--steps", type=int, default=500, help="between two frames")
    parser.add_argument("--frames", type=int, default=4)
    parser.add_argument("--out", default="mpm.png")
    options = parser.parse_args()
    history = simulate(*tilted_block(options.particles), options.steps, options.frames)
    draw(history, options.steps, options.out)
