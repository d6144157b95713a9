"""Runs items in packets for as long as enough neighbours agree, and leaves the rest to the other versions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce

from numba_ka.ir.model import Function, Instr
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.optimism import merge_expectations
from numba_ka.ir.passes.while_loops import merge_restarts
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.ops import TALLY
from numba_ka.targets.cpu.codegen.emit.position_counter import PositionCounter
from numba_ka.targets.cpu.codegen.emit.text import Reg, Variable, constant
from numba_ka.targets.cpu.codegen.emit.thread_record import ThreadRecord
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.lanes.values import Values
from numba_ka.targets.cpu.codegen.passes.packet_keys import PacketKeys
from numba_ka.targets.cpu.codegen.passes.packets import form_packets
from numba_ka.targets.cpu.codegen.schedule.body import Body
from numba_ka.targets.cpu.codegen.schedule.row_loop import item_number, lanes_within, make_usual
from numba_ka.targets.cpu.codegen.schedule.width import at_width

_MOST_LANES = 16  # more items would seldom agree
_LEAST_REST, _MOST_REST = 256, 2**16  # items
_GROWTH = 4
_REST_PER_LOSS = 128  # items, for each item's worth of time that packets have lost
_MEMORY = 3  # a vector's tallies fade by one part in 2 to this power with each vector after it
# A thread's record: the items that must still pay for its last try, and the length of its last rest.
_OWED, _REST = 0, 8


def plan_packets(context: Context, kernel: Function, rank: int) -> Packets | None:
    function, gang = kernel.copy(), Gang.of_row(rank, min(2 * context.machine.lanes, _MOST_LANES))
    keys = PacketKeys(function, normalize(function), gang)
    if not (trees := keys.of_trees()) and not keys.of_lists():
        return None
    for first, *_ in trees.values():
        merge_restarts(function, first.value)
    make_usual(context, function, rank)
    merge_expectations(function)
    if not form_packets(function, context.specialization, gang):
        return None
    body = Body(function, context.specialization)
    return Packets(context, at_width(context, body, gang, partial(item_number, rank)), gang)


class Packets:
    def __init__(self, context: Context, body: Body, gang: Gang) -> None:
        self.context, self.code, self.body, self.gang = context, context.code, body, gang

    @contextmanager
    def each_rest(self, extents: Sequence[Reg], first: Reg, last: Reg) -> Iterator[tuple[Reg, Reg]]:
        """A loop over the stretches of a range that packets leave. They grow while packets keep losing."""
        code, record, position = self.code, ThreadRecord(self.code), self.code.initialised(first)
        head, end = code.start_loop(), code.fresh("end")
        began = code.get(position)
        total = reduce(partial(code.binary, "mul"), extents)  # a new launch may have other data
        ahead = code.select(code.compare("eq", began, 0), total, code.binary("sub", last, began))
        with code.when(code.compare("sle", record.word(_OWED), ahead)):
            owed = code.binary("mul", self._run(extents, position, last), _REST_PER_LOSS)
            record.set(_OWED, owed := code.intrinsic("smin", owed, _MOST_REST))
            lasted = code.compare("sgt", code.binary("sub", code.get(position), began), _LEAST_REST)
            longer = code.intrinsic("smin", code.binary("mul", record.word(_REST), _GROWTH), _MOST_REST)
            least = code.intrinsic("smax", owed, _LEAST_REST)
            record.set(_REST, code.select(lasted, least, code.intrinsic("smax", longer, least)))
        start = code.get(position)
        code.branch(code.compare("sge", start, last), end)
        length = code.intrinsic("smax", record.word(_REST), _LEAST_REST)
        stop = code.intrinsic("smin", code.binary("add", start, length), last)
        record.set(_OWED, code.binary("sub", record.word(_OWED), code.binary("sub", stop, start)))
        with code.scope():
            yield start, stop
        code.set(position, stop)
        code.branch(code.compare("slt", stop, last), head)
        code.jump(end, then=end)

    def _run(self, extents: Sequence[Reg], position: Variable, last: Reg) -> Reg:
        """Moves `position` until packets stop paying. Gives their loss, in items."""
        code, lanes, nothing = self.code, self.gang.lanes, constant("i64", 0)
        cost, worth, loss = (code.initialised(nothing) for _ in range(3))
        head, end = code.start_loop(), code.fresh("end")
        here = code.get(position)
        *outer, start = PositionCounter(code, here, extents).read()
        first = code.binary("and", start, -lanes)
        stop = code.intrinsic(
            "smin", code.offset(first, lanes), code.binary("add", start, code.binary("sub", last, here))
        )
        stop = code.intrinsic("smin", stop, extents[-1]) if outer else stop
        mask = lanes_within(code, lanes, first, start, stop)

        def expect(values: Values, instr: Instr, active: Reg | None) -> None:
            with code.when(values.fails(instr.args[0], active), likely=False):
                code.set(loss, constant("i64", lanes))
                code.jump(end)

        def tally(values: Values, instr: Instr, active: Reg | None) -> None:
            spent, saved = map(values.scalar, instr.args)
            items = code.intrinsic("ctpop", code.bits(active or mask))
            code.set(cost, code.binary("add", code.get(cost), code.binary("mul", spent, vector_items)))
            code.set(worth, code.binary("add", code.get(worth), code.binary("mul", items, saved)))

        # A vector that a row's end cuts short is no worse as a packet.
        vector_items = code.binary("sub", stop, start)
        handlers = {"expect": expect, TALLY: tally}
        with self.context.remarks.silence():
            self.body.write(self.context, self.gang, mask, {"global_id": [*outer, first]}, handlers, True)
        if self.body.function.uses("report"):
            self.context.return_if_stopped()
        code.set(position, following := code.binary("add", here, vector_items))
        spent, saved = code.get(cost), code.get(worth)
        with code.when(code.compare("sgt", spent, saved)):
            excess = code.binary("mul", code.binary("sub", spent, saved), lanes)
            code.set(loss, code.binary("udiv", excess, code.intrinsic("smax", saved, 1)))
            code.jump(end)
        for total in (cost, worth):
            code.set(
                total, code.binary("sub", code.get(total), code.binary("lshr", code.get(total), _MEMORY))
            )
        code.branch(code.compare("slt", following, last), head)
        code.jump(end, then=end)
        return code.get(loss)
