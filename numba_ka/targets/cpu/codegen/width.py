"""Chooses how many items a vector holds in each state."""

from __future__ import annotations

from numba_ka.lowering.analysis.control import Loop
from numba_ka.lowering.ssa.model import ACCESSES, BITS, FLOATS, SUBGROUP_OPS, Instr, Value
from numba_ka.targets.cpu.codegen.body import Body
from numba_ka.targets.cpu.codegen.machine import Machine
from numba_ka.targets.cpu.codegen.shapes import Shapes
from numba_ka.targets.cpu.codegen.tiles import Tile

MOST_REGISTERS = 4
_LONG_BODY = 1500  # instructions; beyond this, wider code costs more to compile than it gains


def choose_lanes(body: Body, machine: Machine, probe: Tile, subgroup_size: int) -> int:
    """One register is enough where the processor overlaps successive vectors by itself.

    A loop or a long chain of arithmetic hides the next vector from it, so those get several registers.
    """
    if body.function.uses(*SUBGROUP_OPS):
        return subgroup_size
    shapes, instrs = body.shapes(probe), list(body.home)
    varying = [instr for instr in instrs if instr.type != "void" and shapes.of(instr) is None]
    scattered = sum(instr.op in ACCESSES and shapes.of(instr.args[0]) is None for instr in instrs)
    arithmetic = sum(12 if instr.op == "math" else 1 for instr in varying if instr.op != "phi")
    if len(instrs) > _LONG_BODY or body.function.uses("call") or 12 * scattered > arithmetic:
        return machine.lanes
    if not body.flow.loops:
        doubles = (
            sum(instr.type == "double" for instr in varying) > sum(i.type in FLOATS for i in varying) / 2
        )
        return machine.lanes * (2 if arithmetic > 24 and not doubles else 1)
    held = max(_registers_held(body, shapes, loop) for loop in body.flow.loops.values())
    registers = MOST_REGISTERS
    while registers > 1 and registers * held > machine.registers:
        registers //= 2
    return machine.lanes * registers


def _registers_held(body: Body, shapes: Shapes, loop: Loop) -> int:
    """For each register of width: what a loop carries, half of what it only reads, and room to work."""

    def size(value: Value) -> int:
        if not isinstance(value, Instr) or value.type == "i1" or shapes.of(value) is not None:
            return 0
        return (
            2
            if BITS[value.type] == 64 and not (value.type == "i64" and body.ranges.fits(value, "i32"))
            else 1
        )

    inputs = {
        arg for block in loop.blocks for instr in block.instrs if instr.op != "phi" for arg in instr.args
    }
    outside = (value for value in inputs if isinstance(value, Instr) and body.home[value] not in loop.blocks)
    return sum(map(size, loop.header.phis)) + sum(map(size, outside)) // 2 + 2
