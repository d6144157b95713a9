"""Turns a guard such as `if l < step` into the bound of the loop over items."""

from __future__ import annotations

from typing import NamedTuple

from numba_ka.ir.analysis.intervals import WHOLE
from numba_ka.ir.model import Block, Instr, Value, constant_of, defined_by
from numba_ka.ir.ops import PURE, ops_where
from numba_ka.targets.cpu.codegen.schedule.body import Body

_WITHOUT_EFFECT = ops_where(lambda op: not op.has_effect or op.kind == "control")


class Guard(NamedTuple):
    """Only items with `scale * local_id < limit`, or `<=` if inclusive, get past."""

    limit: Value
    scale: int
    inclusive: bool

    @property
    def reach(self) -> int | None:
        """How many items along the axis get past, if that is known now."""
        limit = constant_of(self.limit)
        return None if limit is None else (limit + self.scale - 1 + self.inclusive) // self.scale


def constant_reach(guards: list[Guard], size: int) -> int:
    """How many items along an axis may have work, counting the one that does the group's own."""
    reaches = [size if guard.reach is None else guard.reach for guard in guards]
    return max(min(max(reaches, default=size), size), 1)


def busy_blocks(body: Body) -> list[Block]:
    """Those where each item does something of its own. What the group does as one, any one vector can do."""

    def acts(instr: Instr) -> bool:
        return instr.op not in _WITHOUT_EFFECT and not (instr.op == "save" and instr.slot.uniform)

    return [block for block in body.function.blocks if any(map(acts, block.instrs))]


def find_guards(body: Body, axis: int) -> list[Guard]:
    """Guards that between them cover every busy block, or none if that cannot be done on this axis."""
    guards = []
    for block in busy_blocks(body):
        found = (
            Guard(limit, scale, predicate != "slt")
            for value, comparisons in body.ranges.facts(block).items()
            if (scale := _scale(body, value, axis))
            for predicate, limit in comparisons
            if predicate in ("slt", "sle", "eq") and entry_inputs(limit) is not None
        )
        if (guard := next(found, None)) is None:
            return []
        guards.append(guard)
    return list(dict.fromkeys(guards))


def entry_inputs(value: Value, depth: int = 6) -> list[Value] | None:
    """What a value is computed from, if it is the same for all items and can be computed before the state."""
    if (
        not isinstance(value, Instr)
        or value.op == "group_id"
        or (value.op == "restore" and value.slot.uniform)
    ):
        return [value]
    if depth == 0 or value.op not in PURE or not value.args:
        return None
    inputs = []
    for arg in value.args:
        if (found := entry_inputs(arg, depth - 1)) is None:
            return None
        inputs += found
    return inputs


def _scale(body: Body, value: Value, axis: int, depth: int = 8) -> int:
    """A factor for which `value >= factor * local_id`, or 0."""
    instr = defined_by(value, "local_id", "add", "mul")
    if instr is None or instr.op == "local_id":
        return int(instr is not None and instr.axis == axis)
    if (
        depth == 0
        or instr.type != "i64"
        or body.ranges.of(instr) == WHOLE["i64"]
        or min(body.ranges.of(a)[0] for a in instr.args) < 0
    ):
        return 0
    if instr.op == "mul":
        return int(_scale(body, instr.args[0], axis, depth - 1) * (constant_of(instr.args[1]) or 0))
    return sum(_scale(body, arg, axis, depth - 1) for arg in instr.args)
