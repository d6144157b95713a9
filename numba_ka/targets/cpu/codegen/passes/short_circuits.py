"""Joins the tests of `if 0 <= x < n and y > 0` on data, so that the lanes split and meet only once."""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.data_flow import derived_from_data
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, forget_predecessor, rename_predecessor
from numba_ka.ir.model import Block, Flags, Function, Instr, Value
from numba_ka.ir.ops import can_speculate
from numba_ka.ir.passes.simplify import simplify

_LONGEST = 6  # instructions of a second test


@ir_pass
def join_short_circuits(function: Function) -> None:
    if sum(len(block.successors) == 2 for block in function.blocks) < 2:
        return
    flow = ControlFlow(function)
    uniformity, from_data = Uniformity(function, flow), derived_from_data(function)
    varying = {
        block
        for block in flow.order
        for test in block.terminator.args
        if len(block.successors) == 2 and test in from_data and not uniformity.is_uniform(test)
    }
    seconds = {block for block in varying if len(flow.predecessors[block]) == 1 and _is_short_test(block)}
    joined: set[Block] = set()
    for head in flow.order:
        while head in varying and head not in joined:
            second = next((b for b in head.successors if b in seconds and _absorb(head, b)), None)
            if second is None:
                break
            joined.add(second)
    function.blocks = [block for block in function.blocks if block not in joined]
    if joined:
        simplify(function)


def _is_short_test(block: Block) -> bool:
    work = block.instrs[:-1]
    return len(work) <= _LONGEST and all(
        can_speculate(instr) and (instr.op not in ("fdiv", "math") or instr.operation in ("fabs", "abs"))
        for instr in work
    )


def _absorb(head: Block, second: Block) -> bool:
    """Moves the second test into the first's block, if each has a way to one place, with the same values."""
    (bypass,) = (block for block in head.successors if block is not second)
    shared = next((block for block in second.successors if _leads_alike(head, bypass, second, block)), None)
    if shared is None:
        return False
    (onward,) = (block for block in second.successors if block is not shared)
    builder = Builder(head.instrs, second.terminator.location)
    first = _taken(builder, head.instrs.pop(), second)
    for instr in second.instrs[:-1]:
        instr.flags &= ~Flags.NO_WRAP  # which the first test may have vouched for
        head.instrs.append(instr)
    passes = builder.emit("freeze", "i1", _taken(builder, second.terminator, onward))
    forget_predecessor(bypass, head)
    builder.branch(builder.binary("and", first, passes), onward, shared)
    for block in (onward, shared):
        rename_predecessor(block, second, head)
    return True


def _taken(builder: Builder, branch: Instr, target: Block) -> Value:
    return branch.args[0] if branch.blocks[0] is target else builder.binary("xor", branch.args[0], 1)


def _leads_alike(head: Block, bypass: Block, second: Block, way: Block) -> bool:
    """Python's bytecode often sends one of the two through an empty block."""
    if way is bypass:
        return all(phi.incoming(head) == phi.incoming(second) for phi in bypass.phis)
    if way.successors != [bypass] or len(way.instrs) > len(way.phis) + 1:
        return False
    through: dict[Value, Value] = {phi: phi.incoming(second) for phi in way.phis}
    return all(through.get(phi.incoming(way), phi.incoming(way)) == phi.incoming(head) for phi in bypass.phis)
