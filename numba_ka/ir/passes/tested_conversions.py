"""Converts a float to 32 bits where branches have bounded it, as in `if 0 <= x < n: k = int(x)`."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.ranges import Ranges, assuming
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import TRUE, Block, Const, Function, Instr, Value, defined_by
from numba_ka.ir.passes.simplify import simplify_with_ranges
from numba_ka.specialization import Specialization

_LARGEST = 2**31 - 2**7  # a float32
_NEGATED = {"ult": "oge", "ule": "ogt", "ugt": "ole", "uge": "olt"}


@ir_pass
def narrow_tested_conversions(function: Function, specialization: Specialization) -> None:
    """Only those that are not negative, which then index without wraparound."""
    if not function.uses("fptosi"):
        return
    flow = ControlFlow(function)
    below, above = (defaultdict[Value, list[tuple[Block, Value]]](list) for _ in range(2))
    for block, less, more in _orderings(flow):
        above[less].append((block, more))
        below[more].append((block, less))
    home = {instr: block for block in flow.order for instr in block.instrs}
    sources = {i: _unrounded(i.args[0]) for i in home if (i.op, i.type) == ("fptosi", "i64")}
    if not any(below[source] and above[source] for source in sources.values()):
        return
    ranges = Ranges(function, specialization, flow)

    def bounds(limit: Value) -> tuple[float, float]:
        if whole := defined_by(limit, "sitofp"):
            return ranges.of(whole.args[0])
        return (limit.value, limit.value) if isinstance(limit, Const) else (-math.inf, math.inf)

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr not in sources:
            return None
        lows, highs = (
            [bounds(limit) for block, limit in side[sources[instr]] if flow.dominates(block, home[instr])]
            for side in (below, above)
        )
        if not (any(low >= 0 for low, _ in lows) and any(high <= _LARGEST for _, high in highs)):
            return None
        whole = builder.emit("freeze", "i32", builder.emit("fptosi", "i32", instr.args[0]), attr=31)
        return builder.resize(whole, "i64")

    rewrite(function, expand)
    simplify_with_ranges(function, specialization)


def _unrounded(number: Value) -> Value:
    call = defined_by(number, "math")
    return call.args[0] if call and call.variant in ("floor", "ceil", "trunc", "rint") else number


def _orderings(flow: ControlFlow) -> Iterator[tuple[Block, Value, Value]]:
    """Pairs of floats of which the first is at most the second, from the start of a block on."""
    for block in flow.order:
        source, *others = flow.predecessors[block] or [block]
        if others or len(source.successors) < 2 or source is block:
            continue
        facts = assuming({}, source.terminator.args[0], block is source.successors[0])
        for condition, known in facts.items():
            if test := defined_by(condition, "fcmp"):
                predicate = test.predicate if ("eq", TRUE) in known else _NEGATED.get(test.predicate)
                if predicate in ("olt", "ole", "ogt", "oge"):
                    less, more = test.args if predicate[1] == "l" else test.args[::-1]
                    yield block, less, more
