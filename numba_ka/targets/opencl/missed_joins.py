"""Finds the kernels that Intel's CPU runtime must not vectorise.

Where items part at a branch and both ways hold further branches or loops, its vectoriser can overlook the
place at which they meet again. Values that differ only by the way taken, such as two constants, are then the
same for all items. Its optimiser makes such branches and values itself, so hiding ours is no remedy.
"""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow, Loop, immediate_dominators, reverse_postorder
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.model import Block, Function, Instr, Value
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.unroll import holds_barrier
from numba_ka.targets.opencl.optional_barriers import is_barrier


def may_miss_a_join(function: Function) -> bool:
    """Whether a branch has two long arms, or may have once the driver has threaded or unswitched it."""
    function = function.copy()
    flow = normalize(function)
    uniformity, joins = Uniformity(function, flow), _post_dominators(flow)
    long_arms = {
        branch: count
        for branch in uniformity.divergence.branches
        if (count := sum(_is_long(arm, joins[branch], flow) for arm in branch.successors))
    }
    following = _reached_before_a_barrier([joins[branch] for branch in long_arms])
    return (
        2 in long_arms.values()
        or not following.isdisjoint(long_arms)
        or any(_may_be_unswitched(loop, flow, uniformity) for loop in flow.loops.values())
    )


def _post_dominators(flow: ControlFlow) -> dict[Block, Block]:
    """The immediate ones, with each back edge standing for its loop's exits. The last is an empty block."""
    end = Block()
    after: dict[Block, list[Block]] = {block: block.successors or [end] for block in flow.order}
    for loop in flow.loops.values():
        after[loop.latches[0]] = [target for _, target in loop.exits] or [end]
    before: dict[Block, list[Block]] = {block: [] for block in (*flow.order, end)}
    for block, targets in after.items():
        for target in targets:
            before[target].append(block)
    return immediate_dominators(reverse_postorder(end, before.__getitem__), after.__getitem__)


def _is_long(arm: Block, join: Block, flow: ControlFlow) -> bool:
    while arm is not join and len(arm.successors) == 1:
        (arm,) = arm.successors
        if arm in flow.loops:
            return True
    return arm is not join and bool(arm.successors)


def _reached_before_a_barrier(starts: list[Block]) -> set[Block]:
    """No jump is threaded through a barrier."""
    root = Block()

    def onward(block: Block) -> list[Block]:
        targets = starts if block is root else block.successors
        return [target for target in targets if target.instrs and not any(map(is_barrier, target.instrs))]

    return set(reverse_postorder(root, onward))


def _may_be_unswitched(loop: Loop, flow: ControlFlow, uniformity: Uniformity) -> bool:
    """Whether it tests what differs by item, but not by round. The driver then has a loop for each answer."""
    if holds_barrier(loop):
        return False
    instrs: list[Instr] = [i for b in sorted(loop.blocks, key=flow.position.__getitem__) for i in b.instrs]
    by_round: set[Value] = {phi for block in loop.blocks if block in flow.loops for phi in block.phis}
    for instr in instrs:
        if not by_round.isdisjoint(instr.args):
            by_round.add(instr)
    tests = (arg for instr in instrs for arg in instr.args if arg.type == "i1")
    return any(test not in by_round and not uniformity.is_uniform(test) for test in tests)
