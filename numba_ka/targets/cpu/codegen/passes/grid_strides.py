"""Makes all items take the same rounds of a grid-stride loop, as in `for i in range(ka.index(), n, items)`.

A vector by itself would touch a cache line or two in each far stretch. With uniform rounds, many items
take each together: those of a group with a barrier's help, and others as `column_states` has it.
"""

from __future__ import annotations

from numba_ka.ir.analysis.addresses import linear_terms
from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.launch_constants import launch_uniforms
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rename_predecessor
from numba_ka.ir.model import (
    TRUE,
    Block,
    Const,
    Function,
    Instr,
    Param,
    Value,
    defined_by,
    i64,
    operands_first,
)
from numba_ka.ir.ops import ATOMICS, GROUP_OPS, MEETINGS, can_speculate
from numba_ka.ir.passes.loop_form import normalize, preheader
from numba_ka.ir.passes.simplify import simplify_with_ranges
from numba_ka.specialization import Specialization

SHORTEST_STEP = 512  # items
_LIMIT = 2**61  # below which no sum of three wraps


@ir_pass
def align_grid_strides(function: Function, specialization: Specialization) -> None:
    if not any(
        _starts_at_position(arg) for phi in function.instructions() if phi.op == "phi" for arg in phi.args
    ):
        return
    if may_wait_for_others(function):
        return
    flow = normalize(function)
    ranges, uniform = Ranges(function, specialization, flow), launch_uniforms(function, can_speculate)
    loops = [loop for loop in flow.loops.values() if _is_grid_stride(loop, flow, ranges, uniform)]
    divergent = Uniformity(function, flow).divergence.branches
    meeting = [loop for loop in loops if function.uses(*GROUP_OPS) and _all_arrive(loop, flow, divergent)]
    for loop in loops:
        _align(function, loop, flow, loop in meeting)
    if loops:
        simplify_with_ranges(function, specialization)


def may_wait_for_others(function: Function) -> bool:
    """An item that holds a lock must not be made to wait for one that wants it."""
    used = function.use_counts()
    return any(instr.op in ATOMICS and used[instr] for instr in function.instructions())


def _starts_at_position(start: Value) -> bool:
    terms = [(term, scale) for term, scale in linear_terms([start]) if not isinstance(term, Const)]
    ids = sorted(
        (found.op, scale)
        for term, scale in terms
        if (found := defined_by(term, "global_id", "group_id", "local_id"))
    )
    return (
        len(ids) == len(terms)
        and [op for op, _ in ids] in (["global_id"], ["group_id", "local_id"])
        and ids[-1][1] == 1
    )


def _is_grid_stride(loop: Loop, flow: ControlFlow, ranges: Ranges, uniform: set[Value]) -> bool:
    header, test = loop.header, loop.test
    if (
        loop.parent
        or test is None
        or test.predicate != "slt"
        or header.instrs[len(header.phis) : -1] != [test]
    ):
        return False
    (counter, stop), step = test.args, loop.increment(test.args[0])
    if step is None or not isinstance(counter, Instr) or counter.type != "i64" or len(loop.exits) > 1:
        return False
    start, body = counter.incoming(preheader(loop, flow)), header.successors[0]
    (first, last), (least, most) = (ranges.of(value, header) for value in (start, step))
    return (
        _starts_at_position(start)
        and all(value in uniform or isinstance(value, Const) for value in (stop, step))
        and 0 <= first <= last < _LIMIT
        and (isinstance(step, Const) or _follows_launch(step))
        and least >= 1
        and SHORTEST_STEP <= most < _LIMIT
        and ranges.of(stop, header)[1] < _LIMIT
        and not any(value in phi.args for phi in header.successors[1].phis for value in (counter, test))
        and not body.phis
        and not any(instr.op in MEETINGS for block in loop.blocks for instr in block.instrs)
    )


def _follows_launch(step: Value) -> bool:
    """With a step far below the number of items, most of them would idle through every round."""
    values = (step, *(arg for instr in operands_first(step, ()) for arg in instr.args))
    return any(isinstance(v, Param) and v.parameter.role in ("ndrange", "num_groups") for v in values)


def _all_arrive(loop: Loop, flow: ControlFlow, divergent: set[Block]) -> bool:
    """Whether a group's items reach the loop all, or none."""
    before = flow.reaching([loop.header])
    leaving = [block for block in before - loop.blocks if not before.issuperset(block.successors)]
    return divergent.isdisjoint(flow.reaching(leaving))


def _align(function: Function, loop: Loop, flow: ControlFlow, meets: bool) -> None:
    """The header then counts from 0, and a guard skips the rounds that an item lacks."""
    header, (latch,), entry, test = loop.header, loop.latches, preheader(loop, flow), loop.test
    assert test is not None
    (counter, stop), body = test.args, header.successors[0]
    assert isinstance(counter, Instr)
    guard, end = Block(), Block()
    walked = Instr("phi", "i64", [i64(0)], None, test.location, [entry])
    builder = Builder(guard.instrs, test.location)
    index = builder.binary("add", counter.incoming(entry), walked)
    builder.branch(builder.compare("slt", index, stop), body, end)
    step = loop.increment(counter)
    assert step is not None
    builder = Builder(end.instrs, test.location)
    for phi in header.phis:
        phi.args[phi.blocks.index(latch)] = builder.phi({guard: phi, latch: phi.incoming(latch)})
    if meets:
        builder.emit("barrier", "void")
    walked.args.append(builder.binary("add", walked, builder.recompute(step, {})))
    walked.blocks.append(end)
    builder.jump(header)
    rename_predecessor(header, latch, end)
    latch.terminator.blocks, header.terminator.blocks[0], test.args[0] = [end], guard, walked
    header.instrs.insert(0, walked)
    function.blocks += [guard, end]
    inside = Function([], [block for block in loop.blocks if block is not header])
    inside.replace({counter: index, test: TRUE})
