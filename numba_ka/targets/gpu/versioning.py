"""Puts a version for ordinary data in front of a kernel, which then serves only the threads that it fails."""

from __future__ import annotations

from numba_ka.ir.analysis.addresses import split_offset
from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, split_block
from numba_ka.ir.model import Block, Const, Function, Instr, i64
from numba_ka.ir.ops import DIVISIONS
from numba_ka.ir.passes.expand import expand_where
from numba_ka.ir.passes.optimism import assume_ordinary, merge_expectations
from numba_ka.ir.passes.remainders import find_remainders
from numba_ka.ir.passes.unroll import unroll_constant_loops
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.arrange import arrange
from numba_ka.targets.gpu.coarsen import coarsen
from numba_ka.targets.gpu.grid import Arrangement, Hardware

_LEAST_GAIN = 10  # instructions
_DIVISION = 20
_WIDEST = 16  # bytes
_UNROLL_BUDGET, _BUDGET_TO_SHARE_ACCESSES = 600, 8000


@ir_pass
def version_and_coarsen(
    function: Function, specialization: Specialization, hardware: Hardware
) -> Arrangement:
    """For a kernel without groups. A test in a loop would keep its rounds' loads from overlapping."""
    unrolled = function.copy()
    unroll_constant_loops(unrolled, _UNROLL_BUDGET, _BUDGET_TO_SHARE_ACCESSES, _shares_accesses)
    single = arrange(unrolled, len(specialization.groupsize), hardware)
    usual = unrolled.copy()
    find_remainders(usual, specialization)
    before = _weight(usual)
    assumes = assume_ordinary(usual, specialization, in_loops=False, periods=True)
    if not assumes or _weight(usual) > before - _LEAST_GAIN:
        function.blocks = unrolled.blocks
        return coarsen(function, specialization, single)
    general = function.blocks[0]
    arrangement = coarsen(function, specialization, single, usual)
    if arrangement is single:
        function.blocks[:0] = usual.blocks
    else:
        general = function.blocks[0].successors[1]
    expand_where(function, specialization, lambda instr: instr.op == "floor_rem")
    merge_expectations(function)
    _branch_to(function, general)
    return arrangement


def _shares_accesses(loop: Loop) -> bool:
    """Whether it moves a load or an atomic along a row, so that one access may serve several rounds."""
    counters = [phi for phi in loop.header.phis if loop.increment(phi) == i64(1)]
    return not loop.children and any(
        instr.op in ("load", "atomic")
        and any(value in counters and scale <= _WIDEST for value, scale in split_offset(instr.args[0])[1])
        for block in loop.blocks
        for instr in block.instrs
    )


def _weight(function: Function) -> int:
    def weight(instr: Instr) -> int:
        return _DIVISION if instr.op in DIVISIONS and not isinstance(instr.args[1], Const) else 1

    flow = ControlFlow(function)
    return sum(flow.assumed_runs(block) * sum(map(weight, block.instrs)) for block in flow.order)


def _branch_to(function: Function, general: Block) -> None:
    for block in function.blocks:  # grows as blocks are split
        if (expect := next((instr for instr in block.instrs if instr.op == "expect"), None)) is not None:
            rest = split_block(function, block, block.instrs.index(expect) + 1)
            del block.instrs[-2:]
            Builder(block.instrs, expect.location).branch(expect.args[0], rest, general)
