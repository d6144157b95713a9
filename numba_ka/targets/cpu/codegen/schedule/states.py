"""The loops that take every item of a group through one state."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from itertools import compress

from numba_ka.ir.analysis.cfg import reverse_postorder
from numba_ka.ir.model import Instr
from numba_ka.ir.ops import READERS, SUBGROUP_OPS, ops_where
from numba_ka.ir.passes.state_machine import FINISHED, StateMachine
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.polling import Toll, pay
from numba_ka.targets.cpu.codegen.emit.position_counter import row_major
from numba_ka.targets.cpu.codegen.emit.remarks import describe
from numba_ka.targets.cpu.codegen.emit.text import Reg, constant, constants
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang, GroupBox
from numba_ka.targets.cpu.codegen.lanes.values import Values
from numba_ka.targets.cpu.codegen.memory.prefetch import StatePrefetcher
from numba_ka.targets.cpu.codegen.passes.multiply_adds import settle_multiply_adds
from numba_ka.targets.cpu.codegen.schedule import loop_bounds
from numba_ka.targets.cpu.codegen.schedule.body import Body, Handler
from numba_ka.targets.cpu.codegen.schedule.item_states import ItemStates
from numba_ka.targets.cpu.codegen.schedule.ordinary_states import (
    may_be_ordinary,
    ordinary_body,
    write_or_retreat,
)
from numba_ka.targets.cpu.codegen.schedule.prefetch_relay import PrefetchRelay
from numba_ka.targets.cpu.codegen.schedule.slots import Slots, Totals, shared_value
from numba_ka.targets.cpu.codegen.schedule.versioning import Assumption, assume_interior
from numba_ka.targets.cpu.codegen.schedule.width import LONG_BODY, at_width, plan

_SLOW = ops_where(lambda op: op.host or (op.atomic and op.reads and op.writes) or op.name == "math")
_SHORT_BODY = 24  # instructions; LLVM may write out a loop over items of this size, and fold its masks
_FEW_VECTORS = 16


def _loop_heads(machine: StateMachine) -> set[int]:
    """States such that every loop around barriers passes through one."""
    order = reverse_postorder(0, lambda number: machine.states[number].successors)
    position = {number: place for place, number in enumerate(order)}
    return {
        n for source in order for n in machine.states[source].successors if position[n] <= position[source]
    }


class States:
    """`group_id` and `extents` describe the current group. `whole` tests that it is not partial."""

    def __init__(self, context: Context, machine: StateMachine, layout: GroupBox) -> None:
        self.context, self.code, self.machine, self.layout = context, context.code, machine, layout
        self.slots = Slots(context, machine, layout.items)
        self.totals = Totals(context, machine, self.slots)
        self.has_cuts = len(machine.states) > 1
        self.item_states = (
            ItemStates(context, machine, layout.items) if self.has_cuts and machine.early_exit else None
        )
        self.following = self.code.variable("i32")
        self.group_id: list[Reg] = []
        self.next_group_id: list[Reg] = []
        self.extents: list[Reg] = []
        self.whole: Reg | None = None
        self._ordinary = [may_be_ordinary(context, state.function) for state in machine.states]
        for state in compress(machine.states, self._ordinary):
            settle_multiply_adds(state.function, context.machine.fma)
        self._bodies = [Body(state.function, context.specialization) for state in machine.states]
        self._relay = PrefetchRelay(context, machine, layout, self._bodies)
        self._loop_heads = _loop_heads(machine)

    def write(self, number: int) -> None:
        code, state = self.code, self.machine.states[number]
        body = self._bodies[number]
        if number in self._loop_heads:
            vectors = -(-self.layout.items // self.context.machine.lanes)
            work = vectors * sum(other.tolls.work for other in self._bodies)
            pay(self.context, Toll(work, polls=True))
        if self.machine.lockstep and state.barrier is not None:
            self.totals.release(state.barrier)
        self.slots.enter(state.function)
        code.set(self.following, constant("i32", FINISHED))
        interior = assume_interior(body) if self.machine.lockstep and len(body.home) < LONG_BODY else None
        inner, assumptions = body, []
        if interior:
            inner, assumptions = Body(interior[0], self.context.specialization), interior[1]
        whole = None if self._tracks_each_item(number) else self.whole

        def at_the_edge() -> None:
            with self.context.remarks.silence():
                self._write_loops(number, body, usual=False)

        test = code.both(whole, *(self._holds(body, assumption) for assumption in assumptions))
        code.either(test, partial(self._write_loops, number, inner, usual=True), at_the_edge)

    def _tracks_each_item(self, number: int) -> bool:
        return self.item_states is not None and number > 0

    def _entry_values(self, body: Body) -> Values:
        """For computing, before the loops, what all items share. Use it inside a scope."""
        values = body.values(self.context, Gang.of_group(self.layout.padded, 1))
        for instr in body.home:
            if instr.op == "group_id":
                values.bind_scalars(instr, [self.group_id[instr.axis]])
            elif instr.op == "restore" and instr.slot.uniform:
                self.slots.restore(values, instr, None)
        return values

    def _holds(self, body: Body, assumption: Assumption) -> Reg:
        code, total = self.code, Reg("i128", 0, "0")
        with code.scope():
            values = self._entry_values(body)
            order = {value: position for position, value in enumerate([*body.function.params, *body.home])}
            for value, factor in sorted(assumption.terms, key=lambda term: order[term[0]]):
                total = code.binary(
                    "add", total, code.binary("mul", code.cast("sext", values.scalar(value), "i128"), factor)
                )
        return code.compare("sle", total, assumption.bound)

    def _write_loops(self, number: int, body: Body, usual: bool) -> None:
        code, state, layout = self.code, self.machine.states[number], self.layout
        records = self.item_states is not None and (not self.machine.lockstep or state.parts or number == 0)
        function = body.function
        # One item can do the work of a state that has none for each, unless it has finished and would read.
        unsafe = self.item_states is not None and (function.uses(*READERS) or bool(body.flow.loops))
        idle = not (records or unsafe or loop_bounds.busy_blocks(body))
        found = [
            [] if self.item_states or idle else loop_bounds.find_guards(body, axis)
            for axis in range(len(layout.sizes))
        ]
        reach = [
            1 if idle else loop_bounds.constant_reach(on_axis, size)
            for on_axis, size in zip(found, layout.sizes, strict=True)
        ]
        if function.uses(*SUBGROUP_OPS):
            reach = list(layout.sizes)
        stops = [self._stop(body, axis, found[axis], reach[axis], usual) for axis in range(len(reach))]
        gang_for, item_number = partial(layout.gang, reach), None if self.has_cuts else layout.item_number
        ordinary = None
        if usual and self._ordinary[number] and not idle:
            ordinary = ordinary_body(self.context, body, gang_for(self.context.machine.lanes))
        planned, gang = plan(self.context, ordinary or body, gang_for, item_number, usual)
        body = at_width(self.context, body, gang, item_number) if ordinary else planned
        if not idle:
            start = "the start" if number == 0 else describe(state.barrier) if state.barrier else "a merge"
            bounded = "; a guard bounds the loop over items" * any(found)
            self.context.remarks.summarise(
                f"State {number}, from {start}: {gang.lanes} items at a time{bounded}."
            )
        self.totals.enter(function, gang.lanes)
        prefetcher = StatePrefetcher(self.context, self._relay.serves)
        relayed = self._relay.starts(number, self.group_id, self.next_group_id) if usual else []
        unroll = usual and not body.flow.loops and len(body.home) <= _SHORT_BODY
        vectors = math.prod(reach) // gang.lanes
        plain = not function.uses(*_SLOW)
        fully = (
            unroll and plain and vectors <= _FEW_VECTORS and not any(stop.name[0] == "%" for stop in stops)
        )
        # A loop that ends by going straight back would pass its hint on to the loop around, and LLVM warns.
        fully &= self.machine.lockstep or not self.has_cuts
        with ExitStack() as loops:
            position = [
                constant("i64", 0)
                if fixed
                else loops.enter_context(code.count(constant("i64", 0), stop, step, unroll, fully))
                for stop, step, fixed in zip(stops, gang.shape, gang.fixed, strict=True)
            ]
            item = self.slots.item = row_major(code, position, layout.padded)
            self._relay.prefetch(relayed, item, gang.lanes)
            ids = {"local_id": position, "group_id": self.group_id}
            handlers = self._handlers(number, item, records)

            def write(mask: Reg | None) -> None:
                def run(version: Body, prefetch: bool, more: Mapping[str, Handler]) -> None:
                    own, ahead = {**handlers, **more}, prefetcher if prefetch else None
                    version.write(self.context, gang, mask, ids, own, not self.has_cuts, ahead)

                if ordinary:
                    write_or_retreat(self.context, partial(run, planned, True), partial(run, body, False, {}))
                else:
                    run(body, usual, {})

            if idle:
                write(None)
            elif self.item_states and self._tracks_each_item(number):
                self._write_present(write, self.item_states.present(number, item, gang.lanes), usual)
            else:
                self._write_inside(write, gang, position, usual)
        self.totals.leave()
        prefetcher.leave()

    def _stop(self, body: Body, axis: int, found: list[loop_bounds.Guard], reach: int, usual: bool) -> Reg:
        """How far along an axis any item has work. The loop still runs once, for the group's own work."""
        code, stop = self.code, constant("i64", reach)
        if any(guard.reach is None for guard in found):
            with code.scope():
                values, furthest = self._entry_values(body), constant("i64", 0)
                for limit, scale, inclusive in found:
                    capped = code.intrinsic(
                        "smax", code.intrinsic("smin", values.scalar(limit), scale * reach), 0
                    )
                    items = code.binary("udiv", code.binary("add", capped, scale - 1 + inclusive), scale)
                    furthest = code.intrinsic("smax", items, furthest)
            stop = code.intrinsic("smin", furthest, stop)
        return stop if usual else code.intrinsic("smin", self.extents[axis], stop)

    def _handlers(self, number: int, item: Reg, records: bool) -> dict[str, Handler]:
        def goto(values: Values, instr: Instr, mask: Reg | None) -> None:
            if self.machine.lockstep:
                self.code.set(self.following, shared_value(values, instr, mask))

        handlers: dict[str, Handler] = {"goto": goto, "save": self.slots.save, "restore": self.slots.restore}
        handlers |= {"accumulate": self.totals.accumulate, "reduced": self.totals.reduced}
        if self.item_states and records:
            handlers["ret"] = partial(self.item_states.record, self.machine.states[number], item)
        return handlers

    def _write_inside(
        self, write: Callable[[Reg | None], None], gang: Gang, position: list[Reg], usual: bool
    ) -> None:
        """Mask the lanes that lie outside the group, or outside ndrange."""
        code, sizes, masks = self.code, self.layout.sizes, []
        for axis, (step, size) in enumerate(zip(gang.shape, sizes, strict=True)):
            whole = usual or self.whole is None
            if whole and gang.fixed[axis] and size < step:
                masks.append(constants("i1", [offset < size for offset in gang.offsets(axis)]))
            elif step > 1 and not (whole and size % step == 0):
                left = code.binary(
                    "sub", constant("i64", size) if whole else self.extents[axis], position[axis]
                )
                masks.append(
                    code.compare("slt", constants("i32", gang.offsets(axis)), code.resize(left, "i32"))
                )
        mask = code.both(*masks)
        if usual and math.prod(size // step for size, step in zip(sizes, gang.shape, strict=True)) > 1:
            self._write_twice(write, mask)
        else:
            write(mask)

    def _write_present(self, write: Callable[[Reg | None], None], mask: Reg, usual: bool) -> None:
        with self.code.when(self.code.any(mask)):
            if mask.lanes == 1:
                write(None)
            elif usual and self.machine.lockstep:
                self._write_twice(write, mask)
            else:
                write(mask)

    def _write_twice(self, write: Callable[[Reg | None], None], mask: Reg | None) -> None:
        def masked() -> None:
            with self.context.remarks.silence():
                write(mask)

        self.code.either(self.code.all(mask), partial(write, None), masked)
