"""Finds a loop that is better run outside the loop over items: `for k: atomic.add(votes, (k, f(i, k)))`.

Each round updates a row of its own at scattered places. If many items take that round in turn, the row stays
in the nearest cache.
"""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from numba_ka.ir.analysis.addresses import split_offset
from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.launch_constants import launch_uniforms
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.analysis.read_only import invariant_loads
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.model import (
    TRUE,
    Function,
    Instr,
    Param,
    Value,
    constant_of,
    defined_by,
    i64,
    operands_first,
)
from numba_ka.ir.ops import PURE
from numba_ka.ir.passes.loop_form import normalize, preheader
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import SMALL_LIMIT, Parameter, Specialization
from numba_ka.targets.cpu.codegen.emit.costs import cost_of

_SHORTEST_ROW = 256  # bytes
_MOST_REPEATED = 32  # instructions before the loop, which each round then runs again


class Interchange(NamedTuple):
    """The rounds of `loop` count from `start` up to `stop`, which are the same for the whole launch."""

    loop: Loop
    start: Value
    stop: Value


def find_interchange(
    function: Function, specialization: Specialization, privatised: Container[Value]
) -> Interchange | None:
    """The kernel's only effects must be that loop's privatised atomics, and only a counter may be carried."""
    if not function.uses("atomic"):
        return None
    flow = ControlFlow(function)
    outermost = [loop for loop in flow.loops.values() if loop.parent is None]
    if len(outermost) != 1 or not (found := _counted(function, outermost[0], flow)):
        return None
    loop, points_to, loads = found.loop, PointsTo(function), invariant_loads(function, specialization)
    uniformity, inside = Uniformity(function, flow), [i for block in loop.blocks for i in block.instrs]
    atomics = {
        i for i in inside if i.op == "atomic" and all(r in privatised for r in points_to.of(i.args[0]))
    }
    if not all(
        instr.op in (*PURE, "phi", "br", "ret", "global_id") or instr in loads or instr in atomics
        for instr in function.instructions()
    ):
        return None
    if not all(flow.dominates(loop.header, block) for block in flow.order if not block.successors):
        return None  # where the loop is skipped, its bounds may be anything
    before = [block for block in flow.order if block not in loop.blocks]
    repeated = (i for block in before for i in block.instrs if not uniformity.is_uniform(i))
    if sum(map(cost_of, repeated)) > _MOST_REPEATED or not uniformity.divergence.branches.isdisjoint(before):
        return None
    if any(instr in loads and not uniformity.is_uniform(instr) for instr in inside):
        return None  # an item that walks along a row of its own would be parted from it
    return found if any(_has_a_row_a_round(atomic, loop, uniformity) for atomic in atomics) else None


def round_parameter(function: Function, specialization: Specialization, found: Interchange) -> Parameter:
    """It belongs to no argument. Its role tells range analysis whether it lies among the extents."""
    ranges = Ranges(function, specialization, ControlFlow(function))
    is_small = ranges.of(found.start)[0] >= 0 and ranges.of(found.stop)[1] <= SMALL_LIMIT
    return Parameter("shape" if is_small else "value", "i64")


@ir_pass
def keep_one_round(function: Function, loop: Loop, number: Value) -> None:
    header, latch = loop.header, loop.latches[0]
    latch.instrs[-1] = Instr("ret", "void", location=latch.terminator.location)
    header.terminator.args = [TRUE]
    function.replace({header.phis[0]: number})
    simplify(function)
    normalize(function)


def _counted(function: Function, loop: Loop, flow: ControlFlow) -> Interchange | None:
    header = loop.header
    if len(header.phis) != 1 or len(loop.exits) != 1 or loop.exits[0] != (header, header.successors[-1]):
        return None
    (counter,), test = header.phis, defined_by(header.terminator.args[0], "icmp")
    if not test or (test.predicate, test.args[0], loop.increment(counter)) != ("slt", counter, i64(1)):
        return None
    ends = counter.incoming(preheader(loop, flow)), test.args[1]
    uniform = launch_uniforms(function, lambda instr: instr.op in PURE)
    fixed = all(end in uniform or not isinstance(end, Instr) for end in ends)
    return Interchange(loop, *ends) if fixed and all(i.op != "atomic" for i in header.instrs) else None


def _has_a_row_a_round(atomic: Instr, loop: Loop, uniformity: Uniformity) -> bool:
    counter, has_row, scatters = loop.header.phis[0], False, False
    for value, scale in split_offset(atomic.args[0])[1]:
        steps = operands_first(value, ())
        if counter not in steps:
            continue
        if not uniformity.is_uniform(value):
            scatters |= any(
                step.op in ("load", "fptosi") and not uniformity.is_uniform(step) for step in steps
            )
        elif (product := defined_by(value, "mul")) and constant_of(product.args[1]) is None:
            strides = (a for step in steps for a in step.args if isinstance(a, Param))
            has_row |= all(param.parameter.role != "stride" for param in strides)
        else:
            has_row |= scale >= _SHORTEST_ROW
    return has_row and scatters
