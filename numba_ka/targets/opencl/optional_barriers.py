"""Finds where PoCL would mishandle a barrier that a group may skip.

It copies what follows such a barrier once for each way into it. Items that part at a branch then never
meet again: they all follow the first item, or the launch hangs.
"""

from __future__ import annotations

from collections.abc import Collection

from numba_ka.ir.analysis.cfg import reverse_postorder
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Block, Function, Instr, Value
from numba_ka.ir.ops import PURE
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.targets.opencl.ops import GLOBAL_OFFSET


def is_barrier(instr: Instr) -> bool:
    return instr.op in ("barrier", "subgroup_barrier")


def parts_after_optional_barrier(function: Function) -> bool:
    """For a kernel whose path does not fork between barriers, so that to skip one is to skip the rest."""
    shape = _Shape(function.copy())
    flow = shape.flow
    if all(flow.dominates(wait, end) for wait in shape.waits for end in shape.ends):
        return False
    before_barrier = flow.reaching(source for wait in shape.waits for source in flow.predecessors[wait])
    tail = [block for block in flow.order if block not in before_barrier]
    return shape.may_part(tail, tail)


@ir_pass
def withhold_loop_barriers(function: Function, rank: int) -> None:
    """PoCL puts barriers in an inner loop whose count is the same for all items, even in a kernel with none.

    They are optional too. Where items part after such a loop, its test takes in the item's position times
    the global offset. PoCL finds that to be zero only when it has placed its barriers.
    """
    shape = _Shape(function)
    spared = {loop.parent for loop in shape.flow.loops.values()} | shape.uniformity.divergence.loops
    for loop in shape.flow.loops.values():
        if loop in spared or not shape.waits.isdisjoint(loop.blocks):
            continue
        reached = reverse_postorder(loop.header, lambda b: () if b in shape.waits else b.successors)
        after = [block for block in reached if block not in loop.blocks]
        if not shape.may_part([block for block in after if block not in shape.waits], after):
            continue
        for block in dict.fromkeys(source for source, _ in loop.exits):
            branch = block.instrs.pop()
            code = Builder(block.instrs, branch.location)
            position = code.emit("global_id", "i64", attr=rank - 1)
            zero = code.binary("mul", position, code.emit(GLOBAL_OFFSET, "i64", attr=0))
            branch.args[0] = code.binary("xor", branch.args[0], code.compare("ne", zero, 0))
            block.instrs.append(branch)


class _Shape:
    def __init__(self, function: Function) -> None:
        self.flow = normalize(function)
        self.uniformity = Uniformity(function, self.flow)
        self.waits = {block for block in self.flow.order if any(map(is_barrier, block.instrs))}
        self.ends = [block for block in self.flow.order if not block.successors]

    def may_part(self, blocks: Collection[Block], reached: Collection[Block]) -> bool:
        """Whether items part in `blocks`, unless one branch such as `if i < n` is the only way into the rest.

        PoCL then copies the rest whole. `reached` also has the blocks with the next barriers.
        """
        branches = [block for block in blocks if len(block.successors) > 1]
        if self.uniformity.divergence.branches.isdisjoint(branches):
            return False
        gate = branches[0]
        later = reverse_postorder(gate, lambda b: [s for s in b.successors if s in reached and b in blocks])
        if any(end in later for end in self.ends):
            later += self.ends
        only_way = all(self.flow.dominates(gate, block) for block in (*branches, *later))
        return not (only_way and self._tests_position(gate.terminator.args[0]))

    def _tests_position(self, condition: Value) -> bool:
        """Any other test PoCL's optimiser may decide on the path that skips the barrier, and go around."""
        inputs = reverse_postorder(condition, lambda value: value.args if isinstance(value, Instr) else ())
        return all(
            value.op in PURE and not (value.type == "i1" and self.uniformity.is_uniform(value))
            for value in inputs
            if isinstance(value, Instr)
        )
