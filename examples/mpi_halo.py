"""Heat diffusion on a plate that is split by rows among MPI ranks, which exchange halos after each step.

mpiexec -n 2 python -m mpi4py examples/mpi_halo.py
"""

import argparse

import numpy as np
from heat import diffuse, hot_shapes, simulate
from mpi4py import MPI

import numba_ka as ka


def exchange_halos(world, slab):
    """Only the edge rows leave the device. The plate's own edges have no neighbour, and stay as they are."""
    above = world.rank - 1 if world.rank > 0 else MPI.PROC_NULL
    below = world.rank + 1 if world.rank < world.size - 1 else MPI.PROC_NULL
    last = slab.shape[0] - 1
    halo = np.empty(slab.shape[1], slab.dtype)
    for edge, receiver, ghost, sender in (1, above, last, below), (last - 1, below, 0, above):
        world.Sendrecv(ka.to_numpy(slab[edge]), receiver, recvbuf=halo, source=sender)
        if sender != MPI.PROC_NULL:
            ka.copyto(slab[ghost], halo)


def simulate_together(world, plate, steps):
    """The plate after so many steps on rank 0, and None on the others."""
    if world.size > len(plate) - 2:
        raise ValueError("there are more ranks than rows")
    rows = np.array_split(np.arange(1, len(plate) - 1), world.size)[world.rank]
    old, new = (ka.backend().asarray(plate[rows[0] - 1 : rows[-1] + 2].copy()) for _ in range(2))
    for step in range(1, steps + 1):
        diffuse(old, new, ndrange=(range(1, len(rows) + 1), range(1, plate.shape[1] - 1)))
        exchange_halos(world, new)
        old, new = new, old
        if world.rank == 0 and step % 100 == 0:
            print(f"\rstep {step} of {steps} on {world.size} ranks", end="", flush=True)
    slabs = world.gather(ka.to_numpy(old)[1:-1])
    return np.vstack([plate[:1], *slabs, plate[-1:]]) if slabs else None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=512)
    parser.add_argument("--steps", type=int, default=500)
    options = parser.parse_args()
    start = hot_shapes(options.side)
    result = simulate_together(MPI.COMM_WORLD, start, options.steps)
    if result is not None:
        print()
        np.testing.assert_allclose(result, simulate(start, options.steps), atol=1e-4)
        print(f"{MPI.COMM_WORLD.size} ranks match the result of one process")
