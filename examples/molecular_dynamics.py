"""A Lennard-Jones fluid in a periodic box, in reduced units, with cell lists and velocity Verlet.

Atomics sort the atoms into cells at least CUTOFF wide, so that an atom looks only at 27 cells.
"""

import argparse
import math
from typing import Any, NamedTuple

import numpy as np

import numba_ka as ka

CUTOFF = 2.5
SHIFT = 4 * (CUTOFF**-12 - CUTOFF**-6)  # makes the potential zero at the cutoff
CELL_CAPACITY = 64
DT = 0.004


class Atoms(NamedTuple):
    position: Any  # (atoms, 3), like the next two
    velocity: Any
    force: Any
    potential: Any  # (atoms,)


class Cells(NamedTuple):
    count: Any  # (side, side, side)
    members: Any  # (side, side, side, CELL_CAPACITY)


@ka.function
def cell_of(point, side, box):
    scale = side / box
    return int(point[0] * scale) % side, int(point[1] * scale) % side, int(point[2] * scale) % side


@ka.function
def nearest_image(distance, box):
    return distance - box * np.rint(distance / box)


@ka.kernel
def clear(count):
    count[ka.indices()] = 0


@ka.kernel
def fill_cells(position: ka.Const, cells, box):
    atom = ka.index()
    x, y, z = cell_of(position[atom], len(cells.count), box)
    slot = ka.atomic.add(cells.count, (x, y, z), 1)
    assert slot < CELL_CAPACITY, "a cell is full: raise CELL_CAPACITY"
    cells.members[x, y, z, slot] = atom


@ka.kernel
def find_forces(atoms, cells: ka.Const, box):
    atom, side = ka.index(), len(cells.count)
    here = atoms.position[atom]
    x, y, z = cell_of(here, side, box)
    fx = fy = fz = potential = 0.0
    for offset in range(27):
        cell = (x + offset // 9 - 1) % side, (y + offset // 3 % 3 - 1) % side, (z + offset % 3 - 1) % side
        for other in cells.members[cell][: cells.count[cell]]:
            dx = nearest_image(here[0] - atoms.position[other, 0], box)
            dy = nearest_image(here[1] - atoms.position[other, 1], box)
            dz = nearest_image(here[2] - atoms.position[other, 2], box)
            r2 = dx * dx + dy * dy + dz * dz
            if other != atom and r2 < CUTOFF**2:
                attraction = 1 / r2**3
                push = 24 * attraction * (2 * attraction - 1) / r2
                fx, fy, fz = fx + push * dx, fy + push * dy, fz + push * dz
                potential += (4 * attraction * (attraction - 1) - SHIFT) / 2
    atoms.force[atom] = fx, fy, fz
    atoms.potential[atom] = potential


@ka.kernel(groupsize=(64, 3))
def advance(atoms, kick, drift, box):
    at = ka.indices()
    atoms.velocity[at] += kick * atoms.force[at]
    atoms.position[at] = (atoms.position[at] + drift * atoms.velocity[at]) % box


class Simulation:
    def __init__(self, position, velocity, box):
        side = math.floor(box / CUTOFF)
        if side < 3:
            raise ValueError(f"the box must be at least {3 * CUTOFF} wide, or a cell would count twice")
        device = ka.backend()
        arrays = position, velocity, np.zeros_like(position), np.zeros(len(position), position.dtype)
        self.box, self.atoms = box, Atoms(*(device.asarray(array.copy()) for array in arrays))
        grid = (side, side, side)
        self.cells = Cells(device.empty(grid, np.int32), device.empty((*grid, CELL_CAPACITY), np.int32))
        self.update_forces()

    def update_forces(self):
        count = self.atoms.position.shape[0]
        clear(self.cells.count, ndrange=self.cells.count.shape)
        fill_cells(self.atoms.position, self.cells, self.box, ndrange=count)
        find_forces(self.atoms, self.cells, self.box, ndrange=count)

    def step(self):
        advance(self.atoms, DT / 2, DT, self.box, ndrange=self.atoms.position.shape)
        self.update_forces()
        advance(self.atoms, DT / 2, 0.0, self.box, ndrange=self.atoms.position.shape)

    def energies(self):
        """Kinetic and potential, for each atom."""
        velocity, potential = ka.to_numpy(self.atoms.velocity), ka.to_numpy(self.atoms.potential)
        return 1.5 * np.mean(velocity**2, dtype=np.float64), np.mean(potential, dtype=np.float64)


def warm_lattice(side, density=0.8, temperature=1.0):
    """Positions, velocities and the box's width, for side**3 atoms."""
    spacing = density ** (-1 / 3)
    position = (np.indices((side,) * 3).reshape(3, -1).T + 0.5) * spacing
    velocity = np.random.default_rng(0).normal(0, math.sqrt(temperature), position.shape)
    velocity -= velocity.mean(axis=0)
    return position.astype(np.float32, order="C"), velocity.astype(np.float32), side * spacing


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=16, help="atoms along an edge of the box")
    parser.add_argument("--steps", type=int, default=500)
    options = parser.parse_args()
    simulation = Simulation(*warm_lattice(options.side))
    print(f"{'step':>6}{'kinetic':>10}{'potential':>11}{'total':>10}")
    for step in range(options.steps + 1):
        if step:
            simulation.step()
        if step % 50 == 0 or step == options.steps:
            kinetic, potential = simulation.energies()
            print(f"{step:6}{kinetic:10.4f}{potential:11.4f}{kinetic + potential:10.4f}", flush=True)
