"""Tests only 32 bits of an index for its sign, so that no vector of 64-bit lanes is needed for it.

In a small launch an index that is in bounds fits in 32 bits, and addresses use only those.
"""

from __future__ import annotations

from numba_ka.ir.analysis.addresses import split_pointer
from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.analysis.wraparound import is_wraparound
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Function, Instr, Param, Value, defined_by
from numba_ka.ir.ops import ACCESSES
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Specialization
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.lanes.pattern_analysis import Shapes


@ir_pass
def narrow_indices(function: Function, specialization: Specialization, gang: Gang) -> bool:
    """Says whether it found any. Those whose lanes have a sure pattern are tested as scalars, and stay."""
    wraps = [instr for instr in function.instructions() if is_wraparound(instr) and _extent(instr)]
    if not (wraps and specialization.small):
        return False
    flow = ControlFlow(function)
    ranges, shapes = Ranges(function, specialization, flow), Shapes(flow, gang)
    arrays = _arrays_indexed(flow, ranges)
    wide = {
        wrap: extent
        for wrap in wraps
        if not ((pattern := shapes.of(wrap.args[2])) and not pattern.guess)
        and not ranges.fits(wrap.args[2], "i32")
        and (extent := _extent(wrap))
        and arrays.get(wrap) == {extent.parameter.path}
    }

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if (extent := wide.get(instr)) is None:
            return None
        index = builder.resize(builder.resize(instr.args[2], "i32"), "i64")
        return builder.select(builder.compare("slt", index, 0), builder.binary("add", index, extent), index)

    if wide:
        rewrite(function, expand)
        simplify(function)
    return bool(wide)


def _extent(wrap: Instr) -> Param | None:
    total = defined_by(wrap.args[1], "add")
    for index, extent in (total.args, total.args[::-1]) if total and wrap.type == "i64" else ():
        if index is wrap.args[2] and isinstance(extent, Param) and extent.parameter.role == "shape":
            return extent
    return None


def _arrays_indexed(flow: ControlFlow, ranges: Ranges) -> dict[Value, set[object]]:
    """For each value, the paths of the arrays in whose addresses it is a term, and None for any other use.

    A term beside one that may be negative is no index, whatever it looks like.
    """
    order = [instr for block in flow.order for instr in block.instrs]
    terms = set[Value]()

    def is_term(value: Value) -> bool:
        is_stride = isinstance(value, Param) and value.parameter.role == "stride"
        return value in terms or is_stride or value.type == "ptr" or ranges.of(value)[0] >= 0

    for instr in order:
        if is_wraparound(instr) or (instr.op in ("add", "mul") and all(map(is_term, instr.args))):
            terms.add(instr)
    uses: dict[Value, set[object]] = {
        arg: {None} for instr in order if instr.op == "phi" for arg in instr.args
    }
    for instr in reversed(order):
        passed: set[object] = {None}
        if (instr.op in ("add", "mul") and instr in terms) or (
            instr.op == "ptradd" and all(map(is_term, split_pointer(instr)[1]))
        ):
            passed = uses.get(instr, passed)
        for position, arg in enumerate(instr.args):
            start = split_pointer(arg)[0] if instr.op in ACCESSES and position == 0 else None
            uses.setdefault(arg, set()).update([start.parameter.path] if isinstance(start, Param) else passed)
    return uses
