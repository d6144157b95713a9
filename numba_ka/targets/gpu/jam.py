"""Unroll-and-jam over items: a thread takes several through the same loops, as in `for j in range(bodies)`.

What does not follow the item's position is then loaded and computed once. The items lie a `jam_spacing`
apart. Each thread from there on takes one of those that are left over, which in a small launch are all.
"""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.code_size import size_of
from numba_ka.ir.analysis.data_flow import derived_from_data
from numba_ka.ir.analysis.loop_invariants import hoistable_values
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Block, Function, Instr, Value, byte_size, i64
from numba_ka.ir.ops import PURE
from numba_ka.ir.passes.declarations import geometry
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.coarsen import loop_over_items
from numba_ka.targets.gpu.grid import FEWEST_JAMMED, Arrangement, jam_axis, jam_unit

_JAMMED = frozenset({"load", "store", "phi", "br", "ret", "expect"})  # and the pure ops
_MOST_ITEMS = 4
_MOST_INSTRUCTIONS, _MOST_BYTES = 1200, 192  # of all a thread's items: their code, and what their loops hold
_WORK = {"load": 3, "store": 3, "fdiv": 9, "sqrt": 9}  # instructions
_BRANCH_FREE = ("exp", "exp2", "log", "log2", "erf", "tanh")  # in float32
_LEAST_SHARED = 0.2  # of the loops' work


@ir_pass
def jam_loops(
    function: Function, usual: Function, specialization: Specialization, single: Arrangement
) -> tuple[Arrangement, Block] | None:
    """Items that run together run `usual`. Also gives the block from which they run one at a time instead."""
    if function.buffers("private") or not ControlFlow(usual).loops:
        return None
    if any(instr.op not in PURE and instr.op not in _JAMMED for instr in usual.instructions()):
        return None
    rank, together = len(specialization.groupsize), usual.copy()
    axis = jam_axis(rank)
    _expect_guards(together)
    jam = _Jam(together, rank)
    if (items := jam.items(specialization)) < 2:
        return None
    builder, restart, alone = Builder((entry := Block()).instrs), Block(), Block()
    spacing = _spacing(builder, function, single.ordered(range(rank)), items)
    position = builder.emit("global_id", "i64", attr=axis)
    jam.write([builder.binary("add", position, builder.binary("mul", spacing, n)) for n in range(items)])
    builder.branch(builder.compare("slt", position, spacing), together.blocks[0], alone)
    loop_over_items(function, {restart: i64(0), alone: i64(items - 1)}, axis, items, spacing)
    function.blocks = [entry, *together.blocks, restart, alone, *function.blocks]
    return single._replace(items=items, jammed=True), restart


def _spacing(builder: Builder, function: Function, axes: tuple[int, ...], items: int) -> Value:
    """As `Arrangement.jam_spacing`."""
    extents: list[Value] = [geometry(function, "ndrange", axis) for axis in axes]
    rank = len(axes)
    is_large = builder.compare("sge", builder.product(extents), items * FEWEST_JAMMED)
    whole = builder.binary("and", builder.binary("udiv", extents[jam_axis(rank)], items), -jam_unit(rank))
    return builder.select(is_large, whole, 0)


def _expect_guards(function: Function) -> None:
    """Turns the returns that a kernel starts with into assumptions, as far as positions decide them."""
    from_data, headers, block = derived_from_data(function), ControlFlow(function).loops, function.blocks[0]
    while block not in headers and all(i.op in PURE or i.op in ("load", "expect") for i in block.instrs[:-1]):
        onward = [target for target in block.successors if [i.op for i in target.instrs] != ["ret"]]
        if len(onward) != 1 or not from_data.isdisjoint(block.terminator.args):
            break
        branch = block.instrs.pop()
        builder = Builder(block.instrs, branch.location)
        for condition in branch.args:
            builder.emit(
                "expect", "void", builder.binary("xor", condition, int(onward[0] is not branch.blocks[0]))
            )
        builder.jump(block := onward[0])
    simplify(function)


class _Jam:
    def __init__(self, function: Function, rank: int) -> None:
        self.function, self.rank, self.flow = function, rank, normalize(function)
        self.uniformity = Uniformity(function, self.flow, self._is_position)

    def _is_position(self, instr: Instr) -> bool:
        return (instr.op, instr.attr) == ("global_id", jam_axis(self.rank))

    def _is_shared(self, instr: Instr) -> bool:
        return all(map(self.uniformity.is_uniform, instr.args if instr.type == "void" else [instr]))

    def items(self, specialization: Specialization) -> int:
        flow, hoistable = self.flow, hoistable_values(self.function, specialization)
        runs = {i: flow.assumed_runs(b) for b in flow.loop_of for i in b.instrs if i not in hoistable}
        shared = set(filter(self._is_shared, runs))
        if self.uniformity.divergence.branches or any(map(self._resists, runs.keys() - shared)):
            return 1
        work = {instr: count * _work(instr) for instr, count in runs.items()}
        if not any(i.op == "load" for i in shared) or sum(work[i] for i in shared) < _LEAST_SHARED * sum(
            work.values()
        ):
            return 1
        held = {arg for instr in runs for arg in instr.args if arg not in runs}
        held.update(phi for header in flow.loops for phi in header.phis)
        own = sum(max(byte_size(value.type), 4) for value in held if not self.uniformity.is_uniform(value))
        items, size = _MOST_ITEMS, sum(map(size_of, self.function.instructions()))
        while items * size > _MOST_INSTRUCTIONS or items * own > _MOST_BYTES:
            items //= 2
        return items

    def _resists(self, instr: Instr) -> bool:
        """More rows of their own would crowd the cache, and code that branches does not overlap."""
        if instr.op in ("load", "store"):
            return self.rank == 1
        is_long = size_of(instr) > 1
        return is_long and not (instr.type == "float" and instr.operation in _BRANCH_FREE)

    def write(self, places: list[Instr]) -> None:
        positions = list(filter(self._is_position, self.function.instructions()))
        copies: list[dict[Value, Value]] = [dict.fromkeys(positions, place) for place in places]
        phis = list[tuple[Instr, dict[Value, Value]]]()
        for block in self.flow.order:
            instrs, block.instrs = block.instrs, []
            for instr in instrs:
                if self._is_shared(instr):
                    block.instrs.append(instr)
                elif not self._is_position(instr):
                    twins = [(Builder(block.instrs).copy(instr, copy), copy) for copy in copies]
                    phis += twins if instr.op == "phi" else ()
        for phi, copy in phis:
            phi.args = [copy.get(arg, arg) for arg in phi.args]


def _work(instr: Instr) -> int:
    """Addresses and counters mostly fold away."""
    if instr.operation in _WORK:
        return _WORK[instr.operation]
    return 0 if instr.type in ("i64", "ptr", "void") or instr.op == "phi" else size_of(instr)
