"""One state machine a group: the switch on the state stands outside the loops over items."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

from numba_ka.ir.model import Function, i64
from numba_ka.ir.ops import GROUP_OPS, SUBGROUP_OPS
from numba_ka.ir.passes.declarations import geometry
from numba_ka.ir.passes.state_machine import cut_at_barriers
from numba_ka.source import Location
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.position_counter import FIRST, LAST, PositionCounter, row_major
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, constant
from numba_ka.targets.cpu.codegen.lanes.gangs import GroupBox, padded_shape
from numba_ka.targets.cpu.codegen.memory import streaming
from numba_ka.targets.cpu.codegen.passes.flatten import flatten_group
from numba_ka.targets.cpu.codegen.passes.position_tables import tabulate_positions
from numba_ka.targets.cpu.codegen.passes.private_layout import lay_out_private
from numba_ka.targets.cpu.codegen.schedule.fillings import GRAIN, fill
from numba_ka.targets.cpu.codegen.schedule.states import States
from numba_ka.targets.cpu.codegen.schedule.width import WIDEST


def write_groups(context: Context, function: Function) -> tuple[Location, ...]:
    """Gives the barriers, as numbered in a report of items that wait at different ones."""
    if context.specialization.traits.registers:
        _fill_tables(context, function)
    code, layout = context.code, _choose_layout(context, function)
    if function.uses(*GROUP_OPS):
        lay_out_private(function, layout.items, layout.item_number)
    states = States(context, cut_at_barriers(function, context.specialization, reconverge=True), layout)
    if not states.machine.lockstep:
        context.remarks.summarise("Items may reach barriers by different paths, so each keeps its own state.")
    axes = range(len(context.specialization.groupsize))
    counts = [context.inputs[geometry(function, "num_groups", axis)] for axis in axes]
    context.streamable, context.groups_a_row = streaming.streamable_arrays(context, function), counts[-1]
    groups, following = (PositionCounter(code, code.offset(FIRST, ahead), counts) for ahead in (0, 1))
    with code.count(FIRST, LAST, 1, unroll=False) as group:
        states.group_id, states.next_group_id = groups.read(), following.read()
        _measure_group(context, function, states)
        _write_machine(code, states, group)
        context.return_if_stopped()
        groups.advance()
        following.advance()
    streaming.finish(context)
    return tuple(states.item_states.barriers) if states.item_states else ()


def _fill_tables(context: Context, function: Function) -> None:
    for axis, size in enumerate(context.specialization.groupsize):
        entries = size + -size % GRAIN
        if filling := tabulate_positions(
            function, context.specialization, ("local_id", axis), entries, i64(0)
        ):
            context.remarks.summarise(
                f"What all groups would compute alike along axis {axis} is kept in tables."
            )
            extent = context.inputs[geometry(function, "ndrange", axis)]
            fill(context, filling, constant("i64", 0), context.code.intrinsic("smin", extent, size))


def _choose_layout(context: Context, function: Function) -> GroupBox:
    specialization, widest = context.specialization, WIDEST * context.machine.lanes
    sizes, subgroup_size = specialization.groupsize, specialization.traits.subgroup_size
    if not function.uses(*SUBGROUP_OPS):
        return GroupBox(sizes, padded_shape(sizes, widest))
    # A subgroup is a run of local indices, so no padding may come between its items.
    if padded_shape(sizes, subgroup_size)[1:] != sizes[1:]:
        flat = flatten_group(function, specialization)
        # Axis 0 now spans the group. With `small`, range analysis would bound its group ids too tightly.
        groupsize = flat + (1,) * (len(sizes) - 1)
        context.specialization = replace(specialization, groupsize=groupsize, whole_groups=True, small=False)
        sizes = flat
    padded = padded_shape(sizes, max(widest, subgroup_size))
    return GroupBox(sizes, (max(padded[0], subgroup_size // math.prod(padded[1:])), *padded[1:]))


def _measure_group(context: Context, function: Function, states: States) -> None:
    code, tests = context.code, []
    states.extents = [constant("i64", size) for size in states.layout.sizes]
    for axis, size in enumerate(states.layout.sizes):
        if size > 1 and not context.specialization.whole_groups:
            first = code.binary("mul", states.group_id[axis], size)
            left = code.binary("sub", context.inputs[geometry(function, "ndrange", axis)], first)
            states.extents[axis] = code.intrinsic("smin", left, size)
            tests.append(code.compare("sge", left, size))
    states.whole = code.both(*tests)


def _write_machine(code: Code, states: States, group: Reg) -> None:
    machine, item_states = states.machine, states.item_states
    labels = [code.fresh("state") for _ in machine.states]
    choose, end = code.fresh("choose"), code.fresh("end")

    def switch(number: Reg, cases: list[int] | range) -> None:
        code.do(f"switch {number}, label {end} [{' '.join(f'i32 {n}, label {labels[n]}' for n in cases)}]")

    if item_states:
        item_states.clear()
    code.do(f"br label {labels[0]}")
    for number, state in enumerate(machine.states):
        code.place(labels[number])
        with code.scope():
            states.write(number)
        if machine.lockstep:
            switch(code.get(states.following), state.successors)
        else:
            code.do(f"br label {choose}")
    if item_states and not machine.lockstep:
        code.place(choose)
        local_index = partial(_local_index, code, states.layout)
        switch(item_states.choose(states.totals.release, local_index, group), range(1, len(labels)))
    code.place(end)


def _local_index(code: Code, layout: GroupBox, item: Reg) -> Reg:
    position = PositionCounter(code, item, [constant("i64", size) for size in layout.padded]).read()
    return row_major(code, position, layout.sizes)
