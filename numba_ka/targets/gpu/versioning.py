"""Puts a version for ordinary data in front of a kernel, which then serves only the threads that it fails."""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.code_size import size_of
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, split_block
from numba_ka.ir.model import FLOATS, Block, Function, Instr, Value, defined_by, operands_first
from numba_ka.ir.ops import ACCESSES, FLOAT_BINARY, PURE
from numba_ka.ir.passes.expand import expand_where
from numba_ka.ir.passes.optimism import assume_ordinary, merge_expectations
from numba_ka.ir.passes.remainders import find_remainders
from numba_ka.ir.passes.reuse_loads import reuse_loads
from numba_ka.ir.passes.simplify import simplify_with_ranges
from numba_ka.ir.passes.unroll import moves_along_row, unroll_constant_loops
from numba_ka.ir.variants import LIBRARY_MATH
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.arrange import arrange
from numba_ka.targets.gpu.coarsen import coarsen
from numba_ka.targets.gpu.grid import Arrangement, Hardware

_SLOW = ("fdiv", "sqrt", "fptrunc", *LIBRARY_MATH)
_LEAST_GAIN = 10  # instructions
_UNROLL_BUDGET, _BUDGET_TO_SHARE_WORK = 600, 8000


@ir_pass
def version_and_coarsen(
    function: Function, specialization: Specialization, hardware: Hardware, threads: int | None = None
) -> Arrangement:
    """For a kernel without groups. A test in a loop would keep its rounds' loads from overlapping."""
    unrolled = function.copy()
    unroll_constant_loops(unrolled, _UNROLL_BUDGET, _BUDGET_TO_SHARE_WORK, _shares_work)
    single = arrange(unrolled, len(specialization.groupsize), hardware, threads)
    usual = unrolled.copy()
    find_remainders(usual, specialization)
    before = _weight(usual)
    assumes = assume_ordinary(usual, specialization, in_loops=False, periods=True)
    if not assumes or _weight(usual) > before - _LEAST_GAIN:
        function.blocks = unrolled.blocks
        return coarsen(function, specialization, single)
    reuse_loads(usual, specialization)  # of indices that no longer wrap
    general = function.blocks[0]
    arrangement = coarsen(function, specialization, single, usual)
    if arrangement is single:
        function.blocks[:0] = usual.blocks
    else:
        general = function.blocks[0].successors[1]
    expand_where(function, specialization, lambda instr: instr.op == "floor_rem")
    merge_expectations(function)
    _branch_to(function, general)
    if arrangement is not single:  # past the tests, neighbouring items are seen to read the same elements
        simplify_with_ranges(function, specialization)
        reuse_loads(function, specialization)
    return arrangement


def _shares_work(loop: Loop) -> bool:
    """Whether its rounds, written out, could share accesses, or leave slow steps to the host."""
    if loop.children or len(loop.exits) > 1:
        return False

    def is_fixed(value: Value) -> bool:
        steps = operands_first(value, (), lambda step: step.op in PURE)
        sources = [step for step in steps if step.op not in PURE or not step.args]
        return bool(sources) and all(map(is_counter, sources))

    def is_counter(phi: Instr) -> bool:
        """Also a float such as an octave's `frequency *= 2`."""
        if phi.type not in FLOATS or phi not in loop.header.phis:
            return loop.increment(phi) is not None
        step = defined_by(phi.incoming(loop.latches[0]), *FLOAT_BINARY)
        starts = [arg for arg in phi.args if arg is not step]
        return step is not None and all(a is phi or not isinstance(a, Instr) for a in (*starts, *step.args))

    slow = (i for block in loop.blocks for i in block.instrs if i.operation in _SLOW)
    return moves_along_row(loop, ACCESSES) or any(map(is_fixed, slow))


def _weight(function: Function) -> int:
    flow = ControlFlow(function)
    return sum(flow.assumed_runs(block) * sum(map(size_of, block.instrs)) for block in flow.order)


def _branch_to(function: Function, general: Block) -> None:
    for block in function.blocks:  # grows as blocks are split
        if (expect := next((instr for instr in block.instrs if instr.op == "expect"), None)) is not None:
            rest = split_block(function, block, block.instrs.index(expect) + 1)
            del block.instrs[-2:]
            Builder(block.instrs, expect.location).branch(expect.args[0], rest, general)
