"""Chooses how many items a vector holds in each state."""

from __future__ import annotations

from collections.abc import Callable

from numba_ka.lowering.analysis.control import Loop
from numba_ka.lowering.primitives import LIBRARY_MATH
from numba_ka.lowering.ssa.edit import Builder
from numba_ka.lowering.ssa.model import (
    ACCESSES,
    BITS,
    FLOATS,
    SUBGROUP_OPS,
    Instr,
    Value,
    byte_size,
    defined_by,
)
from numba_ka.targets.cpu.codegen.body import Body
from numba_ka.targets.cpu.codegen.context import Context
from numba_ka.targets.cpu.codegen.exchange import find_exchange
from numba_ka.targets.cpu.codegen.machine import Machine
from numba_ka.targets.cpu.codegen.memory import accessed_element
from numba_ka.targets.cpu.codegen.private import lay_out_private
from numba_ka.targets.cpu.codegen.shapes import Shapes
from numba_ka.targets.cpu.codegen.tiles import Tile

MOST_REGISTERS = 4
LONG_BODY = 1500  # instructions; beyond this, wider code costs more to compile than it gains
_ASSUMED_ROUNDS = 8
_MATH_COST = 12
_FLOAT_LATENCY = 4
_OVERLAPPED_CYCLES = 32  # the processor looks past a chain this short


def plan(
    context: Context,
    body: Body,
    tile_for: Callable[[int], Tile],
    item_number: Callable[[Builder], Value] | None,
    usual: bool = True,
) -> tuple[Body, Tile]:
    """With `item_number`, the body is a whole kernel, whose private buffers serve just one vector."""
    specialization, function = context.specialization, body.function

    def body_for(tile: Tile) -> Body:
        assert item_number is not None
        twin = function.copy()
        lay_out_private(
            twin, tile.lanes, lambda builder: builder.binary("and", item_number(builder), tile.lanes - 1)
        )
        return Body(twin, specialization)

    probe, private = tile_for(context.machine.lanes), item_number is not None and function.buffers("private")
    lanes = (
        _choose_lanes(body_for(probe) if private else body, context.machine, probe) if usual else probe.lanes
    )
    tile = tile_for(specialization.traits.subgroup_size if function.uses(*SUBGROUP_OPS) else lanes)
    return body_for(tile) if private else body, tile


def _choose_lanes(body: Body, machine: Machine, probe: Tile) -> int:
    """One register is enough where the processor overlaps successive vectors by itself.

    A loop or a long chain of arithmetic hides the next vector from it, so those get several registers.
    One lane is the scalar path, for loops of unequal length that mostly gather.
    """
    shapes, instrs = body.shapes(probe), list(body.home)
    varying = [instr for instr in instrs if instr.type != "void" and shapes.of(instr) is None]
    scattered = [i for i in instrs if i.op in ACCESSES and shapes.of(i.args[0]) is None]
    exchanges = [i for i in scattered if find_exchange(shapes, i.args[0], byte_size(accessed_element(i)))]

    def cost(chosen: list[Instr]) -> int:
        return sum((_MATH_COST if i.op == "math" else 1) * _rounds(body, i) for i in chosen if i.op != "phi")

    gathers = [instr for instr in scattered if instr not in exchanges]
    ragged = [i for i in gathers if body.flow.loop_of.get(body.home[i]) in shapes.divergence.loops]
    floating = cost([i for i in varying if i.type in FLOATS and i.op not in ACCESSES])
    gather_cost = 4 if machine.gathers_quickly(32) else 12
    if gather_cost * cost(ragged) > cost(varying) + 2 * floating:
        return 1
    if _MATH_COST * cost([i for i in gathers if i.op not in ("load", "store")]) > cost(varying):
        return min(machine.lanes, 8)  # atomics go item by item, and 512-bit code would only lower the clock
    if (
        len(instrs) > LONG_BODY
        or body.function.uses("call")
        or exchanges
        or 12 * cost(gathers) > cost(varying)
    ):
        return machine.lanes
    chains = [
        loop for loop in body.flow.loops.values() if any(shapes.of(phi) is None for phi in loop.header.phis)
    ]
    if not chains:
        return machine.lanes * _registers_to_overlap(varying)
    held = max(_registers_held(body, shapes, loop) for loop in chains)
    registers = MOST_REGISTERS
    while registers > 1 and registers * held > machine.registers:
        registers //= 2
    return machine.lanes * registers


def _registers_to_overlap(varying: list[Instr]) -> int:
    """Enough independent vectors to fill the time that the longest chain of arithmetic spends waiting."""
    ready: dict[Value, int] = {}
    issued = 0
    for instr in varying:
        length = (
            _MATH_COST
            if instr.attr in LIBRARY_MATH
            else int(instr.op not in (*ACCESSES, "ptradd", "restore"))
        )
        fused = instr.op == "fadd" and any(defined_by(arg, "fmul") for arg in instr.args)
        issued += 0 if fused else length * (2 if BITS[instr.type] == 64 else 1)
        latency = length * (_FLOAT_LATENCY if instr.type in FLOATS else 1)
        ready[instr] = latency + max((ready.get(arg, 0) for arg in instr.args), default=0)
    longest = max(ready.values(), default=0)
    if longest < _OVERLAPPED_CYCLES or longest < issued:
        return 1
    return MOST_REGISTERS if longest >= 3 * issued and issued <= 64 else 2


def _rounds(body: Body, instr: Instr) -> int:
    rounds, loop = 1, body.flow.loop_of.get(body.home[instr])
    while loop is not None:
        rounds, loop = rounds * _ASSUMED_ROUNDS, loop.parent
    return rounds


def _registers_held(body: Body, shapes: Shapes, loop: Loop) -> int:
    """For each register of width: what a loop carries and reads, and room to work."""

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
    return sum(map(size, loop.header.phis)) + sum(map(size, outside)) + 3
