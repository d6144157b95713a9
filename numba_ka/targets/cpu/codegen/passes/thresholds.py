"""Clamps a wide number that all items share, such as `limit` in `abs(a - b) <= limit`, to where it matters.

The small integers that it meets then keep their narrow lanes.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from numba_ka.ir.analysis.data_flow import loads_small_integers
from numba_ka.ir.analysis.intervals import SWAPPED, Interval, within
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Const, Function, Instr, Value, defined_by
from numba_ka.ir.passes.folding import integer_comparison
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.simplify import simplify_with_ranges
from numba_ka.specialization import Specialization

_NARROW, _NO_OVERFLOW = (-(2**15), 2**16 - 1), (-(2**62), 2**62)
_ORDERS = {f"o{name}": f"s{name}" for name in ("lt", "le", "gt", "ge")}
_DEPTH = 2  # of the sums around a threshold


class _Term(NamedTuple):
    value: Value
    side: int  # the operand that has it
    sign: int  # with which it counts in the first operand less the second
    sums: tuple[Instr, ...]  # that lead from it to that operand
    reach: Interval


@ir_pass
def clamp_thresholds(function: Function, specialization: Specialization) -> None:
    if not loads_small_integers(function):
        return
    flow = normalize(function)
    ranges, uniformity = Ranges(function, specialization, flow), Uniformity(function, flow)
    # Other analyses count a loop's rounds by these.
    exits = {source.terminator.args[0] for loop in flow.loops.values() for source, _ in loop.exits}

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op == "fcmp":
            return _compare_as_integers(builder, instr, ranges, uniformity)
        compares = instr.op == "icmp" and instr.predicate[0] != "u" and instr not in exits
        if not (compares or instr.operation in ("smin", "smax")) or instr.args[0].type != "i64":
            return None
        if uniformity.is_uniform(instr) or not (found := _find(instr, ranges, uniformity)):
            return None
        if compares and not found.sums:
            predicate = instr.predicate if found.side else SWAPPED[instr.predicate]
            return _compare(builder, predicate, instr.args[1 - found.side], found.value, found.reach)
        low, high = found.reach
        limits = {"smax": low - compares, "smin": high + compares}
        if not compares:  # only on the side where the other operand is the result
            rises = (found.sign > 0) == (found.side == 0)
            del limits["smax" if rises == (instr.variant == "smin") else "smin"]
        clamped = found.value
        for name, limit in limits.items():
            clamped = builder.math(name, clamped, limit)
        copies: dict[Value, Value] = {found.value: clamped}
        return [builder.copy(step, copies) for step in (*found.sums, instr)][-1]

    rewrite(function, expand)
    simplify_with_ranges(function, specialization)


def _find(instr: Instr, ranges: Ranges, uniformity: Uniformity) -> _Term | None:
    """The one wide term, with its values for which the operands can be equal in place of its own."""

    def terms(value: Value, side: int, sign: int, sums: tuple[Instr, ...]) -> Iterator[_Term]:
        total = defined_by(value, "add", "sub") if len(sums) < _DEPTH else None
        if total is None or uniformity.is_uniform(total) or within(ranges.of(total), _NARROW):
            yield _Term(value, side, sign, sums, ranges.of(value))
        else:
            yield from terms(total.args[0], side, sign, (total, *sums))
            yield from terms(total.args[1], side, sign if total.op == "add" else -sign, (total, *sums))

    found = [*terms(instr.args[0], 0, 1, ()), *terms(instr.args[1], 1, -1, ())]
    wides = [term for term in found if not within(term.reach, _NARROW)]
    if (
        len(wides) != 1
        or isinstance((wide := wides[0]).value, Const)
        or not uniformity.is_uniform(wide.value)
    ):
        return None
    if wide.sums and not within(wide.reach, _NO_OVERFLOW):
        return None
    rest = [sorted(-wide.sign * term.sign * end for end in term.reach) for term in found if term is not wide]
    return wide._replace(reach=(sum(low for low, _ in rest), sum(high for _, high in rest)))


def _compare(builder: Builder, predicate: str, small: Value, limit: Value, reach: Interval) -> Value:
    """A byte has no value to spare for a threshold beyond it, so scalars decide that case."""
    low, high = reach
    result = builder.compare(predicate, small, builder.math("smin", builder.math("smax", limit, low), high))
    for edge, step, beyond, short in (low, -1, "slt", "sge"), (high, 1, "sgt", "sle"):
        truth = integer_comparison(predicate, "i64", edge, edge + step)
        if truth != integer_comparison(predicate, "i64", edge, edge):
            outside = builder.compare(beyond if truth else short, limit, edge)
            result = builder.binary("or" if truth else "and", result, outside)
    return result


def _compare_as_integers(
    builder: Builder, test: Instr, ranges: Ranges, uniformity: Uniformity
) -> Value | None:
    """`pixel > 99.5` is `pixel > 99`."""
    side = int(uniformity.is_uniform(test.args[0]))
    cast, limit = defined_by(test.args[side], "sitofp", "uitofp"), test.args[1 - side]
    if cast is None or test.predicate not in _ORDERS or not uniformity.is_uniform(limit):
        return None
    low, high = reach = ranges.of(small := cast.args[0])
    is_exact = small.type != "i1" and within(reach, _NARROW) and (low >= 0 or cast.op == "sitofp")
    if not is_exact or uniformity.is_uniform(small):
        return None
    predicate = SWAPPED[_ORDERS[test.predicate]] if side else _ORDERS[test.predicate]
    limits = [("ogt", low - 1), ("olt", high + 1)]
    for inside, edge in limits if predicate[1] == "l" else limits[::-1]:  # NaN takes the first edge
        bound = Const(limit.type, float(edge))
        limit = builder.select(builder.emit("fcmp", "i1", limit, bound, attr=inside), limit, bound)
    whole = builder.emit(
        "fptosi", "i64", builder.math("floor" if predicate in ("sgt", "sle") else "ceil", limit)
    )
    return _compare(builder, predicate, builder.resize(small, "i64"), whole, reach)
