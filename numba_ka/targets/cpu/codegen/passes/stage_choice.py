"""Chooses the formulas to compute once for each position, where several items would each compute them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable
from typing import NamedTuple

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.formulas import Formula, Formulas, Shift, Shifted
from numba_ka.ir.analysis.kinship import find_kinds
from numba_ka.ir.model import (
    BITS,
    FLOATS,
    Block,
    Const,
    Function,
    Instr,
    Value,
    byte_size,
    defined_by,
    operands_first,
)
from numba_ka.ir.ops import DIVISIONS
from numba_ka.ir.variants import LIBRARY_MATH

_LARGEST_EXTENT = 8, 32  # rows and columns
_MOST_CANDIDATES = 64
_LEAST_SAVING, _LEAST_SHARE = 16, 0.25  # of the kernel's work
_RARELY = 0.25  # how often an arm is taken to run, if its test is the item's own

# In simple instructions on 32-bit lanes.
_DIVISION, _MATH, _POWER, _STRIDED_LOAD, _GATHER = 10, 24, 60, 3, 12
_KEEP, _FETCH, _LOOP = 2, 1, 3


class Stage(NamedTuple):
    """Its formulas, each at its least shift. The items need them up to `extent` further on."""

    members: list[Shifted]
    extent: Shift


def may_repeat_work(function: Function) -> bool:
    """A quick test, which most kernels fail."""
    if not _names_neighbours(function):
        return False
    kinds, costs = find_kinds(function), {i: _arithmetic(i) for i in function.instructions()}
    once = {kinds[instr]: cost for instr, cost in costs.items()}
    if _is_worthwhile(sum(costs.values()), sum(once.values()), _LEAST_SHARE / 2):
        return True
    looped = [instr for block in ControlFlow(function).loop_of for instr in block.instrs]
    return any(costs[instr] >= _DIVISION and _follows_a_window(instr, {*looped}) for instr in looped)


def _names_neighbours(function: Function) -> bool:
    """Whether it adds a constant or a loop's counter to the item's position."""
    positions: set[Value] = set()
    for instr in function.instructions():
        others = [arg for arg in instr.args if arg not in positions]
        if instr.op == "global_id":
            positions.add(instr)
        elif instr.op in ("add", "sub") and len(others) == 1:
            if isinstance(others[0], Const) or defined_by(others[0], "phi"):
                return True
            positions.add(instr)
    return False


def _follows_a_window(instr: Instr, looped: Container[Instr]) -> bool:
    """Whether it depends on the item only through elements at the position plus a loop's counter."""
    steps = operands_first(instr, (), lambda step: step.op not in ("load", "phi"))
    loads = [step for step in steps if step.op == "load"]
    if any(step.op in ("phi", "global_id") for step in steps) or not all(load in looped for load in loads):
        return False
    behind = ({i.op for i in operands_first(load.args[0], (), lambda i: i.op != "phi")} for load in loads)
    return any({"phi", "global_id"} <= ops for ops in behind)


def choose_stages(formulas: Formulas) -> list[Stage]:
    """Each comes after those that it reads."""
    costs, chosen = _Costs(formulas), list[Stage]()
    plain = best = costs.total([])
    for stage in _candidates(formulas, costs.roots):
        if (cost := costs.total([*chosen, stage])) < best:
            best, chosen = cost, [*chosen, stage]
    for member in [member for stage in chosen for member in stage.members]:
        fewer = [Stage([other for other in s.members if other is not member], s.extent) for s in chosen]
        if (cost := costs.total(fewer := [stage for stage in fewer if stage.members])) <= best:
            best, chosen = cost, fewer
    return chosen if _is_worthwhile(plain, best, _LEAST_SHARE) else []


def reached(roots: Iterable[Shifted], kept: Container[Formula]) -> list[Shifted]:
    """All that the roots are computed from, down to what is `kept`. Operands come first."""
    found, pending = set[Shifted](), list(roots)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += () if value.formula in kept else value.operands()
    return sorted(found, key=lambda value: (value.formula.number, value.shift))


def _is_worthwhile(before: float, after: float, share: float) -> bool:
    return before - after >= max(share * before, _LEAST_SAVING)


def _parts(formula: Formula) -> list[Formula]:
    """What must be computed to have it as an operand."""
    if not (index := formula.index):
        return [formula]
    terms = [*filter(None, index.strides), *index.rest]
    return [*filter(None, [index.start]), *(factor for product, _ in terms for factor in product)]


def _candidates(formulas: Formulas, roots: list[Shifted]) -> list[Stage]:
    """The last steps that items share, grouped by their shifts. An operand has no fewer than its user."""
    certain, shifts = formulas.certain_loads, formulas.shifts
    safe: set[Formula] = set()  # to compute for other items too
    for formula in sorted(shifts, key=lambda each: each.number):
        operands = (part for each in formula.operands for part in _parts(each.formula) if part in shifts)
        if safe.issuperset(operands) and (formula in certain or not defined_by(formula.model, "load")):
            safe.add(formula)

    def can_keep(formula: Formula) -> bool:
        moves = formula.moves[1] and (formula.moves[0] or formulas.axes[0] < 0)
        return moves and formula in safe and formula.model.type not in ("i1", "ptr")

    last = {root.formula for root in roots}
    for user in shifts:
        for operand, _ in user.operands:
            is_inner = can_keep(user) or (user.model.type == "i1" and user in safe and user not in last)
            if not is_inner or len(shifts.get(operand, ())) > len(shifts[user]):
                last.add(operand)
    for user in sorted(shifts, key=lambda each: -each.number):  # a truth value is made anew
        last.update(each.formula for each in user.operands if user in last and user.model.type == "i1")
    groups = defaultdict[frozenset[Shift], list[Shifted]](list)
    for formula in sorted(filter(can_keep, last), key=lambda each: each.number)[-_MOST_CANDIDATES:]:
        top, left = map(min, zip(*shifts[formula], strict=True))
        groups[frozenset((y - top, x - left) for y, x in shifts[formula])].append(formula.at(top, left))
    stages = []
    for places in sorted(groups, key=len, reverse=True):
        rows, columns = map(max, zip(*places, strict=True))
        if len(places) > 1 and rows <= _LARGEST_EXTENT[0] and columns <= _LARGEST_EXTENT[1]:
            stages.append(Stage(groups[places], (rows, columns)))
    return stages


class _Costs:
    def __init__(self, formulas: Formulas) -> None:
        self.roots: list[Shifted] = []  # what the rest of the kernel uses
        self.weights: dict[Shifted, float] = {}
        self.rest = 0.0
        for block, weight in _block_weights(formulas).items():
            for instr in block.instrs:
                if value := formulas.values.get(instr):
                    self.weights[value] = max(weight, self.weights.get(value, 0))
                elif instr.op != "br" or block not in formulas.gates:
                    self.roots += filter(None, map(formulas.values.get, instr.args))
                    self.rest += weight * formulas.flow.assumed_runs(block) * _arithmetic(instr)

    def total(self, stages: list[Stage]) -> float:
        kept = {member.formula for stage in stages for member in stage.members}
        total = self.rest + sum(self.weights.get(v, 0) * _cost(v, kept) for v in reached(self.roots, kept))
        for stage in stages:
            others = kept - {member.formula for member in stage.members}
            total += _LOOP + sum(_cost(value, others) for value in reached(stage.members, others))
            total += _KEEP * sum(_registers(member.formula.model) for member in stage.members)
        return total


def _block_weights(formulas: Formulas) -> dict[Block, float]:
    """A test that only this item makes, as for a narrow band, may well skip whole vectors."""
    flow, weights = formulas.flow, dict[Block, float]()
    for block in flow.order:
        sources = flow.predecessors[block]
        weights[block] = weights[flow.idom[block]] if sources else 1
        if len(sources) == 1 and sources[0].terminator.args and sources[0] not in flow.loops:
            test = formulas.values.get(sources[0].terminator.args[0])
            if not test or (any(test.formula.moves) and len(formulas.shifts[test.formula]) < 2):
                weights[block] *= _RARELY
    return weights


def _cost(value: Shifted, kept: Container[Formula]) -> float:
    formula, model = value.formula, value.formula.model
    if not (formula.moves[1] and formula.operands and isinstance(model, Instr)):
        return 0
    if formula in kept:
        return _FETCH * _registers(model)
    if model.op != "load":
        return _arithmetic(model)
    index = formula.operands[0].formula.index
    if index is None:
        return _GATHER
    return _registers(model) * (1 if index.strides[1] == ((), byte_size(model.type)) else _STRIDED_LOAD)


def _arithmetic(instr: Instr) -> float:
    if instr.type in ("void", "ptr") or instr.op == "phi":
        return 0
    if instr.operation in LIBRARY_MATH:
        return (_POWER if instr.operation == "pow" else _MATH) * _registers(instr)
    return (_DIVISION if instr.operation in ("fdiv", "sqrt", *DIVISIONS) else 1) * _registers(instr)


def _registers(value: Value) -> float:
    """Integers mostly get narrow lanes."""
    return BITS[value.type] / 32 if value.type in FLOATS else 0.5
