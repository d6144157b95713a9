"""One state machine a group: the switch on the state stands outside the loops over items."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from numba_ka.lowering.ssa.edit import Builder
from numba_ka.lowering.ssa.model import GROUP_OPS, SUBGROUP_OPS, Function, Instr, Value
from numba_ka.lowering.transforms.declarations import geometry
from numba_ka.lowering.transforms.regions import FINISHED, State, cut_at_barriers
from numba_ka.source import Location
from numba_ka.targets.cpu.codegen import guards
from numba_ka.targets.cpu.codegen.body import Body, Handler
from numba_ka.targets.cpu.codegen.context import Context
from numba_ka.targets.cpu.codegen.flatten import flatten_group
from numba_ka.targets.cpu.codegen.notes import describe
from numba_ka.targets.cpu.codegen.odometer import FIRST, LAST, Odometer
from numba_ka.targets.cpu.codegen.prefetch import StatePrefetcher
from numba_ka.targets.cpu.codegen.private import lay_out_private
from numba_ka.targets.cpu.codegen.roster import Roster
from numba_ka.targets.cpu.codegen.storage import Slots, Totals, shared_value
from numba_ka.targets.cpu.codegen.text import Reg, constant, constants
from numba_ka.targets.cpu.codegen.tiles import Tile, padded_shape
from numba_ka.targets.cpu.codegen.values import Values
from numba_ka.targets.cpu.codegen.width import MOST_REGISTERS, plan


class Groups:
    def __init__(self, context: Context, function: Function) -> None:
        self.context, self.code, self.function = context, context.code, function
        self.specialization = context.specialization
        self.rank = len(self.specialization.groupsize)
        self.subgroup_size = self.specialization.traits.subgroup_size
        self._choose_layout()
        self.has_barriers = function.uses(*GROUP_OPS)
        items = math.prod(self.padded)
        if self.has_barriers:
            lay_out_private(function, items, self._item_number)
        self.machine = cut_at_barriers(function, self.specialization)
        self.slots = Slots(context, self.machine, items)
        self.totals = Totals(context, self.machine)
        tracked = self.has_barriers and self.machine.early_exit
        self.roster = Roster(context, self.machine, items) if tracked else None
        self.following = self.code.variable("i32")

    def _choose_layout(self) -> None:
        """A subgroup is a run of local indices, so padding may not come between its items."""
        widest = MOST_REGISTERS * self.context.machine.lanes
        self.groupsize = self.specialization.groupsize
        self.whole = self.specialization.whole_groups
        self.padded = padded_shape(self.groupsize, widest)
        if not self.function.uses(*SUBGROUP_OPS):
            return
        widest = max(widest, self.subgroup_size)
        if padded_shape(self.groupsize, self.subgroup_size)[1:] != self.groupsize[1:]:
            self.groupsize, self.whole = flatten_group(self.function, self.specialization), True
            # For range analysis: axis 0 now spans the group. That would bound its group ids too tightly.
            self.specialization = self.context.specialization = replace(
                self.specialization, groupsize=self.groupsize + (1,) * (self.rank - 1), small=False
            )
        self.padded = padded_shape(self.groupsize, widest)
        if math.prod(self.padded) < self.subgroup_size:
            self.padded = (self.subgroup_size // math.prod(self.padded[1:]), *self.padded[1:])

    def _item_number(self, builder: Builder) -> Value:
        position = [builder.emit("local_id", "i64", attr=axis) for axis in range(len(self.padded))]
        return builder.row_major(position, self.padded)

    @property
    def barriers(self) -> tuple[Location, ...]:
        return tuple(self.roster.barriers) if self.roster else ()

    def write(self) -> None:
        code, states = self.code, self.machine.states
        if not self.machine.lockstep:
            remark = "Items may reach barriers by different paths, so each keeps its own state and saves every local."
            self.context.notes.summary.append(remark)
        groups = Odometer(code, FIRST, [self._parameter("num_groups", axis) for axis in range(self.rank)])
        with code.count(FIRST, LAST, 1, unroll=False) as group:
            self.group_id = groups.read()
            self.extents = [self._extent(axis) for axis in range(len(self.groupsize))]
            if self.roster:
                self.roster.clear()
            labels = [code.fresh("state") for _ in states]
            choose, end = code.fresh("choose"), code.fresh("end")
            code.jump(labels[0], then=choose)
            if self.roster and not self.machine.lockstep:
                chosen = self.roster.choose(self.totals.release, self._local_index, group)
                self._switch(chosen, {n: labels[n] for n in range(1, len(states))}, end)
            else:
                code.do("unreachable")
            for number, state in enumerate(states):
                code.place(labels[number])
                with code.scope():
                    self._write_state(number, state)
                if self.machine.lockstep:
                    self._switch(code.get(self.following), {n: labels[n] for n in state.successors}, end)
                else:
                    code.do(f"br label {choose}")
            code.place(end)
            self.context.return_if_stopped()
            groups.advance()

    def _switch(self, number: Reg, labels: dict[int, str], otherwise: str) -> None:
        cases = " ".join(f"i32 {case}, label {label}" for case, label in labels.items())
        self.code.do(f"switch {number}, label {otherwise} [{cases}]")

    def _parameter(self, role: str, axis: int) -> Reg:
        return self.context.inputs[geometry(self.function, role, axis)]

    def _extent(self, axis: int) -> Reg:
        code, size = self.code, self.groupsize[axis]
        if self.whole or size == 1:
            return constant("i64", size)
        left = code.binary(
            "sub", self._parameter("ndrange", axis), code.binary("mul", self.group_id[axis], size)
        )
        return code.intrinsic("smin", left, size)

    def _local_index(self, item: Reg) -> Reg:
        """From a position in the padded box."""
        position = Odometer(self.code, item, [constant("i64", size) for size in self.padded]).read()
        return self._row_major(position, self.groupsize)

    def _row_major(self, position: list[Reg], shape: tuple[int, ...]) -> Reg:
        number = position[0]
        for index, size in zip(position[1:], shape[1:], strict=True):
            number = self.code.binary("add", self.code.binary("mul", number, size), index)
        return number

    def _write_state(self, number: int, state: State) -> None:
        code, lockstep = self.code, self.machine.lockstep
        item_number = None if self.has_barriers else self._item_number
        body, tile = plan(self.context, state.function, partial(Tile.of_group, self.padded), item_number)
        if lockstep and state.barrier is not None:
            self.totals.release(state.barrier)
        self.slots.enter(state.function)
        self.totals.enter(state.function, tile.lanes)
        code.set(self.following, constant("i32", FINISHED))
        records = self.roster is not None and (not lockstep or state.parts or number == 0)
        idle = not records and not guards.busy_blocks(body)
        stops = list(self.extents)
        if self.roster is None:
            stops = [self._guarded_extent(body, tile, axis) for axis in range(len(stops))]
        if not idle:
            start = "the start" if number == 0 else describe(state.barrier) if state.barrier else "a merge"
            bounded = "; a guard bounds the loop over items" * (stops != self.extents)
            self.context.notes.summary.append(
                f"State {number}, from {start}: {tile.lanes} items at a time{bounded}."
            )
        prefetcher = StatePrefetcher(code)
        with ExitStack() as loops:
            position = [
                constant("i64", 0)
                if fixed or idle
                else loops.enter_context(code.count(constant("i64", 0), stop, step, unroll=False))
                for stop, step, fixed in zip(stops, tile.shape, tile.fixed, strict=True)
            ]
            item = self.slots.item = self._row_major(position, self.padded)
            handlers = self._handlers(state, item, records)
            ids = {"local_id": position, "group_id": self.group_id}
            write = partial(
                body.write,
                self.context,
                tile,
                ids=ids,
                handlers=handlers,
                whole_kernel=not self.has_barriers,
                prefetcher=prefetcher,
            )
            if self.roster is None or number == 0:
                self._write_by_position(write, tile, position)
            else:
                self._write_by_roster(write, self.roster.present(number, item, tile.lanes), idle)
        self.totals.leave()
        prefetcher.leave()

    def _handlers(self, state: State, item: Reg, records: bool) -> dict[str, Handler]:
        def goto(values: Values, instr: Instr, mask: Reg | None) -> None:
            if self.machine.lockstep:
                self.code.set(self.following, shared_value(values, instr, mask))

        handlers: dict[str, Handler] = {"goto": goto, "save": self.slots.save, "restore": self.slots.restore}
        handlers |= {"accumulate": self.totals.accumulate, "reduced": self.totals.reduced}
        if self.roster and records:
            handlers["ret"] = partial(self.roster.record, state, item)
        return handlers

    def _write_by_position(self, write: partial[None], tile: Tile, position: list[Reg]) -> None:
        code, whole, mask = self.code, [], []
        for axis, (step, size) in enumerate(zip(tile.shape, self.groupsize, strict=True)):
            if step > 1 and not (self.whole and size % step == 0):
                left = code.resize(code.binary("sub", self.extents[axis], position[axis]), "i32")
                whole.append(code.compare("sge", left, step))
                mask.append(partial(code.compare, "slt", constants("i32", tile.offsets(axis)), left))

        def masked() -> None:
            write(mask=code.both(*(make() for make in mask)))

        if any(step > size for step, size in zip(tile.shape, self.groupsize, strict=True)):
            masked()
        else:
            self._write_both(code.both(*whole), write, masked)

    def _write_by_roster(self, write: partial[None], mask: Reg, idle: bool) -> None:
        def masked() -> None:
            with self.code.when(self.code.any(mask)):
                write(mask=mask)

        if idle:  # the items at position 0 may have finished, but what they would compute is the same
            write(mask=None)
        elif mask.lanes == 1:
            with self.code.when(self.code.any(mask)):
                write(mask=None)
        elif self.machine.lockstep:
            self._write_both(self.code.all(mask), write, masked)
        else:
            masked()

    def _write_both(self, whole: Reg | None, write: partial[None], masked: Callable[[], None]) -> None:
        def quietly() -> None:
            self.context.notes.muted = True
            masked()
            self.context.notes.muted = False

        self.code.either(whole, partial(write, mask=None), quietly)

    def _guarded_extent(self, body: Body, tile: Tile, axis: int) -> Reg:
        """How far along an axis any item has work. The loop still runs once, for the group's own work."""
        found = None if tile.fixed[axis] else guards.find_guards(body, axis)
        if not found:
            return self.extents[axis]
        code, values, stop = self.code, body.values(self.context, tile), constant("i64", 0)
        with code.scope():
            for instr in body.home:
                if instr.op == "group_id":
                    values.bind_scalars(instr, [self.group_id[instr.attr]])
                elif instr.op == "restore" and instr.attr.uniform:
                    self.slots.restore(values, instr, None)
            for limit, scale, inclusive in found:
                size = scale * self.groupsize[axis]
                capped = code.intrinsic("smax", code.intrinsic("smin", values.scalar(limit), size), 0)
                reach = code.binary("udiv", code.binary("add", capped, scale - 1 + inclusive), scale)
                stop = code.intrinsic("smax", reach, stop)
        return code.intrinsic("smin", stop, self.extents[axis])
