"""A second version of a state for groups away from the edges of their arrays.

Bounds tests, clamps and wraparound come out the same for all items of such a group. One scalar test before
the state then stands for all of them, and the version behind it needs no masks.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from numba_ka.ir.analysis import intervals
from numba_ka.ir.analysis.intervals import SWAPPED, WHOLE
from numba_ka.ir.model import Const, Function, Instr, Param, Value, constant_of, defined_by
from numba_ka.ir.passes.folding import integer_comparison
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.simplify import simplify
from numba_ka.targets.cpu.codegen.schedule.body import Body
from numba_ka.targets.cpu.codegen.schedule.loop_bounds import entry_inputs

_WIDEST_HALO = 8
_WIDEST_TILE = 2**20  # an index that ranges further within one group is no tile coordinate


class Assumption(NamedTuple):
    """`sum(factor * value) <= bound`, without overflow, on values known when the state starts."""

    terms: frozenset[tuple[Value, int]]
    bound: int


class _Sum(NamedTuple):
    terms: Counter[Value]  # known when the state starts
    low: int  # the range of all the rest
    high: int


def assume_interior(body: Body) -> tuple[Function, list[Assumption]] | None:
    """The simplified state and what it assumes, or None if there is nothing to gain."""
    replacements: dict[Value, Value] = {}
    bounds: dict[frozenset[tuple[Value, int]], int] = {}
    for instr in body.home:
        if (found := _speculate(body, instr, replacements)) and _may_hold(body, found[1]):
            replacements[instr], (terms, bound) = found
            bounds[terms] = min(bound, bounds.get(terms, bound))
    if not bounds:
        return None
    function = body.function.copy()
    twins: dict[Value, Value] = dict(zip(body.function.instructions(), function.instructions(), strict=True))
    function.replace({twins[old]: twins.get(new, new) for old, new in replacements.items()})
    simplify(function)
    normalize(function)
    return function, [Assumption(terms, bound) for terms, bound in bounds.items()]


def _may_hold(body: Body, assumption: Assumption) -> bool:
    """Not so for the test that ends a loop. No group would run the version that assumed it."""
    least = sum(min(factor * end for end in body.ranges.of(value)) for value, factor in assumption.terms)
    return least <= assumption.bound


def _speculate(body: Body, instr: Instr, replacements: dict[Value, Value]) -> tuple[Value, Assumption] | None:
    clamps = instr.operation in ("smin", "smax")
    if not (clamps or (instr.op == "icmp" and instr.predicate[0] != "u")) or instr.args[0].type != "i64":
        return None
    (index, limit), predicate = instr.args, instr.variant
    if entry_inputs(limit) is None:
        index, limit, predicate = limit, index, SWAPPED.get(predicate, predicate)
    if entry_inputs(limit) is None or entry_inputs(index) is not None:
        return None
    total = _as_sum(body, instr, [(index, 1), (limit, -1)], replacements)
    inputs = [source for term in total.terms for source in entry_inputs(term) or ()]
    if total.high - total.low > _WIDEST_TILE or not any(
        isinstance(v, Param) or defined_by(v, "group_id") for v in inputs
    ):
        return None
    # A small constant is taken for a lower limit, and all else for an upper one. A wrong guess costs speed.
    sign = -1 if isinstance(limit, Const) and limit.value <= _WIDEST_HALO else 1
    touches = clamps or integer_comparison(predicate, "i64", 0, 0) == integer_comparison(
        predicate, "i64", -sign, 0
    )
    bound = (-total.high if sign > 0 else total.low) - (not touches)
    assumption = Assumption(frozenset((term, sign * factor) for term, factor in total.terms.items()), bound)
    if not clamps:
        return Const("i1", integer_comparison(predicate, "i64", -sign, 0)), assumption
    return (index, assumption) if (instr.variant == "smin") == (sign > 0) else None


def _as_sum(
    body: Body, user: Instr, pending: list[tuple[Value, int]], replacements: dict[Value, Value]
) -> _Sum:
    terms: Counter[Value] = Counter()
    low = high = 0
    for _ in range(32):
        if not pending:
            return _Sum(terms, low, high)
        value, factor = pending.pop()
        step = defined_by(value, "add", "sub", "mul")
        if value in replacements:
            pending.append((replacements[value], factor))
        elif step and _is_exact(body, step):
            if step.op == "mul":
                pending.append((step.args[0], factor * constant_of(step.args[1])))
            else:
                pending += [(step.args[0], factor), (step.args[1], -factor if step.op == "sub" else factor)]
        elif not isinstance(value, Const) and entry_inputs(value) is not None and abs(factor) < 2**32:
            terms[value] += factor
        else:
            ends = sorted(factor * end for end in body.ranges.of(value, body.home[user]))
            low, high = low + ends[0], high + ends[1]
    return _Sum(terms, *WHOLE["i64"])


def _is_exact(body: Body, step: Instr) -> bool:
    if step.op == "mul" and constant_of(step.args[1]) is None:
        return False
    left, right = (body.ranges.of(arg, body.home[step]) for arg in step.args)
    return intervals.binary(step.op, left, right, "i64") != WHOLE["i64"]
