"""Chooses the blocks that suit a kernel."""

from __future__ import annotations

from numba_ka.interface.geometry import default_groupsize
from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.model import Function, Instr
from numba_ka.ir.program import Program
from numba_ka.targets.gpu.grid import Arrangement, Hardware

_ROW_BLOCK, _TILE_BLOCK = (128, 1, 1), (256, 1, 1)  # a block keeps its place until its slowest warp ends
_STREAMING_WIDTH = 128
_LOOPING_WIDTH = 8  # neighbours tend to leave a loop together, so a squarish subgroup wastes fewer rounds
_LONGEST_GATHERING = 150  # instructions: the largest block leaves each thread few registers
_LONGEST_IN_LARGE_BLOCKS = 400


def chooses_blocks(program: Program) -> bool:
    """A group size that the user chose is kept, even if the kernel could not tell."""
    groupsize = program.specialization.groupsize
    return not program.facts.uses_groups and groupsize == default_groupsize(len(groupsize))


def arrange(function: Function, rank: int, hardware: Hardware, threads: int | None) -> Arrangement:
    """A kernel that has work for each block may ask for so many `threads`."""
    block = _ROW_BLOCK if rank == 1 else _TILE_BLOCK
    length = sum(len(block.instrs) for block in function.blocks)
    if threads:
        is_light = length <= _LONGEST_IN_LARGE_BLOCKS and not function.buffers("private")
        block = (threads, 1, 1) if is_light else _TILE_BLOCK
    if not (loops := ControlFlow(function).loops.values()):
        return Arrangement(hardware, False, block, _STREAMING_WIDTH)
    if length <= _LONGEST_GATHERING and not (threads or function.buffers()) and any(map(_gathers, loops)):
        # Neighbours tend to gather from the same places, and the threads of a block share a cache.
        return Arrangement(hardware, False, (hardware.most_threads, 1, 1), hardware.subgroup_size)
    # Items along a row are the likeliest to update one element, which a subgroup then does once.
    scatters = not threads and any(i.op == "atomic" for loop in loops for b in loop.blocks for i in b.instrs)
    return Arrangement(hardware, False, block, _STREAMING_WIDTH if scatters else _LOOPING_WIDTH)


def _gathers(loop: Loop) -> bool:
    """Whether it loads from an address that it has made of another load."""
    instrs = {instr for block in loop.blocks for instr in block.instrs}
    pending = [instr.args[0] for instr in instrs if instr.op == "load"]
    seen: set[Instr] = set()
    while pending:
        if isinstance(value := pending.pop(), Instr) and value in instrs and value not in seen:
            seen.add(value)
            pending += value.args
    return any(instr.op == "load" for instr in seen)
