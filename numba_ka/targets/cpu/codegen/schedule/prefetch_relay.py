"""Has the states that only compute prefetch for those that read or write arrays.

A state that prefetches for itself asks for all its lines at once, and then waits for room to ask for more.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import cycle
from typing import NamedTuple

from numba_ka.ir.analysis.addresses import split_offset, split_pointer
from numba_ka.ir.model import Instr, Param, Value, defined_by, operands_first
from numba_ka.ir.ops import ACCESSES, PURE
from numba_ka.ir.passes.state_machine import StateMachine
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.machine import CACHE_LINE
from numba_ka.targets.cpu.codegen.emit.text import Reg, constant
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang, GroupBox
from numba_ka.targets.cpu.codegen.memory.prefetch import stream_of
from numba_ka.targets.cpu.codegen.schedule import loop_bounds
from numba_ka.targets.cpu.codegen.schedule.body import Body

_WIDEST_STEP = 32  # bytes an item


class _Stream(NamedTuple):
    state: int
    pointer: Value
    step: int


class PrefetchRelay:
    """For groups of one row, in which each state runs once."""

    def __init__(
        self, context: Context, machine: StateMachine, layout: GroupBox, bodies: Sequence[Body]
    ) -> None:
        self.context, self.layout, self.bodies = context, layout, bodies
        self.streams: dict[int, list[_Stream]] = {}  # by the state that prefetches them
        in_order = all(n > number for number, state in enumerate(machine.states) for n in state.successors)
        if not (in_order and machine.lockstep and layout.items == layout.sizes[-1]) or machine.early_exit:
            return
        found: dict[Hashable, _Stream] = {}
        for number, body in enumerate(bodies):
            for instr in body.home:
                if instr.op in ("load", "store") and (step := self._step(instr.args[0])):
                    found.setdefault((number, stream_of(instr.args[0])), _Stream(number, instr.args[0], step))
        helpers = [number for number, body in enumerate(bodies) if self._only_computes(body)]
        for stream, helper in zip(
            found.values(), cycle(helpers[:: max(len(helpers) // max(len(found), 1), 1)])
        ):
            self.streams.setdefault(helper, []).append(stream)

    def serves(self, pointer: Value) -> bool:
        return bool(self.streams and self._step(pointer))

    def starts(self, number: int, group: Sequence[Reg], following: Sequence[Reg]) -> list[tuple[Reg, int]]:
        """For each of a state's streams, where it will next begin, and its bytes an item."""
        found = []
        for state, pointer, step in self.streams.get(number, ()):
            with self.context.code.scope():
                values = self.bodies[state].values(self.context, Gang.of_group(self.layout.padded, 1))
                for instr in operands_first(pointer, ()):
                    if instr.op == "group_id":
                        values.bind_scalars(instr, [(following if state < number else group)[instr.axis]])
                    elif instr.op == "local_id":
                        values.bind_scalars(instr, [constant("i64", 0)])
                    else:
                        values.scalars(instr)
                found.append((values.scalar(pointer), step))
        return found

    def prefetch(self, starts: list[tuple[Reg, int]], item: Reg, lanes: int) -> None:
        code = self.context.code
        for start, step in starts:
            window = code.offset(start, code.binary("mul", item, step))
            for last in range((lanes * step - 1) % CACHE_LINE, lanes * step, CACHE_LINE):
                code.prefetch(code.offset(window, last))

    def _step(self, pointer: Value) -> int:
        """Of an address in an array that follows from the item's and the group's positions alone, or 0."""
        steps, step = operands_first(pointer, ()), 0
        if not isinstance(split_pointer(pointer)[0], Param) or not _uses(steps, "group_id"):
            return 0
        for value, scale in split_offset(pointer)[1]:
            if (position := defined_by(value, "local_id")) and position.axis == len(self.layout.sizes) - 1:
                step += scale
            elif _uses(operands_first(value, ()), "local_id"):
                return 0
        return step if 0 < step <= _WIDEST_STEP and all(instr.op in PURE for instr in steps) else 0

    def _only_computes(self, body: Body) -> bool:
        """And does so for all items."""
        return (
            bool(loop_bounds.busy_blocks(body))
            and not loop_bounds.find_guards(body, len(self.layout.sizes) - 1)
            and not any(instr.op in ACCESSES and self._step(instr.args[0]) for instr in body.home)
        )


def _uses(steps: list[Instr], op: str) -> bool:
    return any(step.op == op for step in steps)
