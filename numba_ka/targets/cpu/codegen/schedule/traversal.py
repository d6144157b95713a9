"""Chooses the order in which a kernel without groups visits its items, from how it indexes its arrays."""

from __future__ import annotations

from typing import NamedTuple

from numba_ka.ir.analysis.interleave_groups import accessed_element
from numba_ka.ir.model import Instr, byte_size
from numba_ka.ir.passes.axes import ending_in
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.schedule.body import Body

_PROBE_LANES = 4


class Traversal(NamedTuple):
    axes: tuple[int, ...]  # from the slowest to the one that vectors run along
    blocked: bool  # go down a band of rows before moving right, since neighbouring rows share cache lines


def choose_traversal(body: Body, rank: int) -> Traversal:
    """Vectors follow the axis on which memory is contiguous, so Fortran order costs nothing."""
    if rank == 1:
        return Traversal((0,), blocked=False)
    accesses = [
        instr
        for instr in body.home
        if instr.op in ("load", "store") and body.points_to.spaces(instr.args[0]) == {"global"}
    ]
    steps = [[_step(body, instr, axis, rank) for instr in accesses] for axis in range(rank)]

    def jumps(axis: int) -> int:
        weights = (body.rounds(instr) * (2 if instr.op == "store" else 1) for instr in accesses)
        return sum(weight for weight, step in zip(weights, steps[axis], strict=True) if step not in (0, 1))

    candidates = [axis for axis in range(rank - 1) if 1 in steps[axis]]
    inner = min([rank - 1, *candidates], key=jumps)
    axes = ending_in(inner, rank)
    blocked = any(
        (along not in (0, 1) and down == 1) or (along != 0 and down == 0 and body.rounds(instr) > 1)
        for instr, along, down in zip(accesses, steps[inner], steps[axes[-2]], strict=True)
    )
    return Traversal(axes, blocked)


def _step(body: Body, access: Instr, axis: int, rank: int) -> int | None:
    """How many elements an address moves from one item to the next along an axis, if that is known."""
    shape = tuple(_PROBE_LANES if other == axis else 1 for other in range(rank))
    pattern = body.shapes(Gang(shape, (False,) * rank)).of(access.args[0])
    if pattern is None:
        return None
    return abs(pattern.offsets[1] - pattern.offsets[0]) // byte_size(accessed_element(access))
