"""Which sides of a branch may run when no lane takes them."""

from __future__ import annotations

from itertools import pairwise

from numba_ka.ir.analysis.interleave_groups import accessed_element
from numba_ka.ir.model import BITS, Block, Instr, Value, byte_size
from numba_ka.ir.ops import DIVISIONS, can_speculate
from numba_ka.ir.variants import LIBRARY_MATH
from numba_ka.targets.cpu.codegen.emit.ops import ENQUEUE
from numba_ka.targets.cpu.codegen.memory.accesses import Memory, is_scattered

_SLOW = ("fdiv", "sqrt", *DIVISIONS, *LIBRARY_MATH)
_LONGEST = 12  # instructions


def is_short_arm(memory: Memory, condition: Value, arm: Block) -> bool:
    """Whether a condition follows the data, and its arm is cheap and does nothing under an empty mask."""
    work = arm.instrs[:-1]
    return (
        len(work) <= _LONGEST
        and all(
            _is_cheap(instr) or _is_masked_store(memory, instr) or _is_masked_load(memory, instr)
            for instr in work
        )
        and _follows_data(condition)
    )


def is_short_arm_of_wavefront(memory: Memory, condition: Value, arm: Block) -> bool:
    """There, neighbouring lanes have nothing in common, so no condition is predictable."""
    work = [instr for instr in arm.instrs[:-1] if instr.op not in ("save", ENQUEUE)]
    return len(work) <= _LONGEST and all(map(_is_cheap, work))


def _is_cheap(instr: Instr) -> bool:
    return can_speculate(instr) and instr.operation not in _SLOW


def _is_masked_store(memory: Memory, instr: Instr) -> bool:
    if instr.op != "store" or memory.points_to.spaces(instr.args[0]) != {"shared"}:
        return False
    machine, shapes = memory.context.machine, memory.values.shapes
    pattern = shapes.of(instr.args[0])
    return (
        machine.masks_cheaply(BITS[accessed_element(instr)], store=True)
        and pattern is not None
        and not (pattern.flat or pattern.guess or is_scattered(shapes, machine, instr))
    )


def _is_masked_load(memory: Memory, instr: Instr) -> bool:
    if instr.op != "load" or memory.points_to.spaces(instr.args[0]) != {"global"}:
        return False
    element, pattern = accessed_element(instr), memory.values.shapes.of(instr.args[0])
    if (
        pattern is None
        or pattern.guess
        or not memory.context.machine.masks_cheaply(BITS[element], store=False)
    ):
        return False
    steps = {b - a for a, b in pairwise(pattern.offsets)}
    return not any(pattern.parts) and steps == {byte_size(element)}


def _follows_data(condition: Value) -> bool:
    pending, seen = [condition], set()
    while pending:
        value = pending.pop()
        if isinstance(value, Instr) and value not in seen:
            if value.op == "load":
                return True
            seen.add(value)
            pending += value.args
    return False
