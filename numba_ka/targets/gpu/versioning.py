"""Puts a version for ordinary data in front of a kernel, which then serves only the threads that it fails."""

from __future__ import annotations

from collections.abc import Callable

from numba_ka.ir.analysis.addresses import linear_terms
from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.code_size import size_of
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite, split_block
from numba_ka.ir.model import FLOATS, Block, Function, Instr, Value, defined_by, i64, operands_first
from numba_ka.ir.ops import ACCESSES, FLOAT_BINARY, PURE
from numba_ka.ir.passes.expand import expand_where
from numba_ka.ir.passes.index_splitting import assume_row_interior
from numba_ka.ir.passes.optimism import assume_ordinary, merge_expectations
from numba_ka.ir.passes.remainders import find_remainders
from numba_ka.ir.passes.reuse_loads import reuse_loads
from numba_ka.ir.passes.short_sums import assume_short_sums
from numba_ka.ir.passes.simplify import simplify_with_ranges
from numba_ka.ir.passes.unroll import moves_along_row, unroll_constant_loops
from numba_ka.ir.variants import LIBRARY_MATH
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.arrange import arrange
from numba_ka.targets.gpu.axis_order import order_axes
from numba_ka.targets.gpu.coarsen import coarsen, may_share, shares_with_neighbours
from numba_ka.targets.gpu.grid import Arrangement, Hardware
from numba_ka.targets.gpu.jam import jam_loops

_SLOW = ("fdiv", "sqrt", "fptrunc", *LIBRARY_MATH)
_LEAST_GAIN = 10  # instructions
_FEWEST_NARROWED = 4  # sums and extremes
_UNROLL_BUDGET, _BUDGET_TO_SHARE_WORK = 600, 8000


@ir_pass
def version_and_coarsen(
    function: Function,
    specialization: Specialization,
    hardware: Hardware,
    threads: int | None = None,
    reshape: Callable[[Function, int], None] | None = None,
) -> Arrangement:
    """For a kernel without groups. A test in a loop would keep its rounds' loads from overlapping.

    `reshape` gets the kernel once its loops are written out, and the most threads that a block will have.
    """
    order = order_axes(function, len(specialization.groupsize))
    unrolled = function.copy()
    unroll_constant_loops(unrolled, _UNROLL_BUDGET, _BUDGET_TO_SHARE_WORK, _shares_work)
    single = arrange(unrolled, len(specialization.groupsize), hardware, threads)._replace(order=order)
    if reshape:
        reshape(unrolled, single.threads)
    usual = _interior_version(unrolled, specialization) or _usual_version(unrolled, specialization)
    scatters = not threads and function.uses("atomic")
    if usual is None:
        function.blocks = unrolled.blocks
    if jam := jam_loops(function, usual or unrolled, specialization, single):
        arrangement, general = jam
    elif usual is None:
        return coarsen(function, specialization, single, None, scatters)
    elif (arrangement := coarsen(function, specialization, single, usual, scatters)) is single:
        general = function.blocks[0]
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


def _usual_version(function: Function, specialization: Specialization) -> Function | None:
    """None, if no assumption gains enough."""
    usual = function.copy()
    find_remainders(usual, specialization)
    before = _weight(usual)
    assumes = assume_ordinary(usual, specialization, in_loops=False, periods=True)
    if not (gains := assumes and _weight(usual) <= before - _LEAST_GAIN):
        usual = function.copy()
    if not (assume_short_sums(usual, specialization, _FEWEST_NARROWED) or gains):
        return None
    reuse_loads(usual, specialization)  # of indices that no longer wrap
    _mask_starts(usual)
    return usual


def _interior_version(function: Function, specialization: Specialization) -> Function | None:
    """For the rows of a long stencil that no wrap or clamp reaches, where neighbours share the most.

    A warp lies along the last axis, so few warps take both versions.
    """
    axis = len(specialization.groupsize) - 2
    if axis < 0 or not may_share([*function.instructions()]) or ControlFlow(function).loops:
        return None
    find_remainders(inner := function.copy(), specialization)
    if not assume_row_interior(inner, specialization, axis, fewest=1):
        return None
    assume_ordinary(inner, specialization, in_loops=False, periods=True)
    simplify_with_ranges(inner, specialization)
    reuse_loads(inner, specialization)
    return inner if shares_with_neighbours(inner, axis) else None


def _mask_starts(function: Function) -> None:
    """LLVM steps a loop's addresses only if it too can see that the counter starts low."""
    starts = {arg for header in ControlFlow(function).loops for phi in header.phis for arg in phi.args}

    def expand(instr: Instr, builder: Builder) -> Value | None:
        is_vouched = instr.op == "freeze" and instr in starts and instr.attr is not None and instr.number > 0
        return builder.binary("and", instr.args[0], (1 << instr.number) - 1) if is_vouched else None

    rewrite(function, expand)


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
    return moves_along_row(loop, ACCESSES) or any(map(is_fixed, slow)) or _is_stencil(loop)


def _is_stencil(loop: Loop) -> bool:
    """Whether it adds its counter to the item's position, and only loads."""
    instrs = [instr for block in loop.blocks for instr in block.instrs]
    counters = {phi for phi in loop.header.phis if loop.increment(phi) == i64(1)}
    sums = ([term for term, scale in linear_terms([i]) if scale == 1] for i in instrs if i.op == "add")
    return {instr.op for instr in instrs if instr.op in ACCESSES} == {"load"} and any(
        not counters.isdisjoint(terms) and any(defined_by(term, "global_id") for term in terms)
        for terms in sums
    )


def _weight(function: Function) -> int:
    flow = ControlFlow(function)
    return sum(flow.assumed_runs(block) * sum(map(size_of, block.instrs)) for block in flow.order)


def _branch_to(function: Function, general: Block) -> None:
    for block in function.blocks:  # grows as blocks are split
        if (expect := next((instr for instr in block.instrs if instr.op == "expect"), None)) is not None:
            rest = split_block(function, block, block.instrs.index(expect) + 1)
            del block.instrs[-2:]
            Builder(block.instrs, expect.location).branch(expect.args[0], rest, general)
