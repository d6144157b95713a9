"""Keeps vectors full where items' loops differ in length, by regrouping the items after each round.

Items wait in a queue for each of their states, and the longest queue runs next. State 0's holds the free
places, so a new item starts for each that ends. A queue's vectors do not wait for one another's loads.
"""

from __future__ import annotations

from collections.abc import Sequence

from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Instr, Slot, Value
from numba_ka.ir.ops import ACCESSES
from numba_ka.ir.passes.if_conversion import convert_ifs
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.optimism import assume_ordinary, merge_expectations
from numba_ka.ir.passes.simplify import simplify
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.costs import cost_of
from numba_ka.targets.cpu.codegen.emit.ops import ENQUEUE
from numba_ka.targets.cpu.codegen.emit.polling import Toll, pay
from numba_ka.targets.cpu.codegen.emit.position_counter import PositionCounter
from numba_ka.targets.cpu.codegen.emit.text import Reg, Variable, constant, constants
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.memory.queues import Queue
from numba_ka.targets.cpu.codegen.passes.loop_states import LoopCutter, LoopState, choose_cuts
from numba_ka.targets.cpu.codegen.passes.private_layout import lay_out_private
from numba_ka.targets.cpu.codegen.schedule.body import Body
from numba_ka.targets.cpu.codegen.schedule.version_choice import VersionChoice
from numba_ka.targets.cpu.codegen.schedule.wavefront_step import Step

_CAPACITY = 256  # items
_MOST_STATES = 8  # so the longest queue fills a vector
_LONG_ROUND = 250  # instructions
_MOST_PRIVATE = 1024  # bytes an item


def plan_wavefront(context: Context, body: Body, rank: int) -> Wavefront | None:
    specialization, function = context.specialization, body.function.copy()
    private_bytes = sum(buffer.size for buffer in function.buffers("private"))
    if private_bytes > _MOST_PRIVATE or not VersionChoice(context, body, rank).loops_to_regroup():
        return None
    convert_ifs(function, eager=set(function.blocks))
    if assume_ordinary(optimistic := function.copy(), specialization):
        merge_expectations(function := optimistic)
    lay_out_private(function, _CAPACITY, _place)
    simplify(function)
    normalize(function)
    identity = [Instr("global_id", "i64", attr=axis) for axis in range(rank)]
    function.replace({i: identity[i.axis] for i in function.instructions() if i.op == "global_id"})
    function.blocks[0].instrs[:0] = identity
    body = Body(function, specialization)
    cuts = choose_cuts(body.flow, VersionChoice(context, body, rank).loops_to_regroup())
    if not 1 < len(cuts) <= _MOST_STATES:
        return None
    states = LoopCutter(function, specialization, body.flow, cuts, identity).states()
    return Wavefront(context, states, identity, body.tolls.polls)


def _place(builder: Builder) -> Value:
    """Which of the private arrays' copies an item has."""
    return builder.emit("restore", "i64", attr=Slot("i64", interval=(0, _CAPACITY - 1)))


def _registers(states: list[LoopState]) -> int:
    """Two vectors overlap their chains of arithmetic. Gathers gain nothing by that."""
    rounds = [
        list(state.function.instructions())
        for number, state in enumerate(states)
        if number and any(i.op == ENQUEUE and i.number == number for i in state.function.instructions())
    ]
    plain = all(
        not any(i.op in ACCESSES for i in work) and sum(map(cost_of, work)) <= _LONG_ROUND for work in rounds
    )
    return 2 if plain and len(states) <= _MOST_STATES // 2 else 1


class Wavefront:
    """Items that fail an `expect` are left in `rejected`, for the caller to run in a general version."""

    def __init__(self, context: Context, states: list[LoopState], identity: list[Instr], polls: bool) -> None:
        self.context, self.code, self.states, self.identity = context, context.code, states, identity
        self.polls, self.lanes = polls, context.machine.lanes * _registers(states)
        self.gang = Gang.of_row(len(identity), self.lanes)
        self.queues = [Queue(context, state.slots.values(), _CAPACITY, self.lanes) for state in states]
        self.rejected = Queue(context, [Slot("i64") for _ in identity], _CAPACITY, self.lanes)

    def take_rejected(self, extents: Sequence[Reg]) -> Reg:
        """The row-major number of one of them."""
        code, number = self.code, constant("i64", 0)
        last = code.binary("sub", code.get(self.rejected.count), 1)
        code.set(self.rejected.count, last)
        for axis, slot in enumerate(self.rejected.slots):
            number = code.binary("mul", number, extents[axis]) if axis else number
            number = code.binary("add", number, self.rejected.read(slot, last, 0))
        return number

    def write(self, extents: Sequence[Reg], position: Variable, stop: Reg) -> None:
        """Runs items from `position` on, and moves that: up to `stop`, unless some are rejected."""
        code, (free, *others) = self.code, self.queues
        for slot in free.slots:
            free.write(slot, constant("i64", 0), constants("i32", range(_CAPACITY)))
        code.set(free.count, constant("i64", _CAPACITY))
        for queue in others:
            queue.clear()
        head, end = code.start_loop(), code.fresh("end")
        longest = code.intrinsic("smin", code.get(free.count), code.binary("sub", stop, code.get(position)))
        longest = code.select(code.compare("eq", code.get(self.rejected.count), 0), longest, 0)
        chosen = constant("i64", 0)
        for number, queue in enumerate(others, 1):
            length = code.get(queue.count)
            chosen = code.select(code.compare("sgt", length, longest), constant("i64", number), chosen)
            longest = code.intrinsic("smax", length, longest)
        code.branch(code.compare("eq", longest, 0), end)
        for number, state in enumerate(self.states):
            body = Body(state.function, self.context.specialization)
            with code.when(code.compare("eq", chosen, number)):
                pay(self.context, Toll(body.tolls.work * _CAPACITY // self.lanes, self.polls))
                if number:
                    self._continue_items(number, body)
                else:
                    self._start_items(body, extents, position, stop)
                code.jump(head)
        code.jump(head, then=end)

    def _lanes_below(self, limit: Reg) -> Reg:
        return self.code.compare("slt", constants("i32", range(self.lanes)), self.code.resize(limit, "i32"))

    def _continue_items(self, number: int, body: Body) -> None:
        """Those that stay in this state close ranks behind the vector that runs."""
        code, queue = self.code, self.queues[number]
        count = code.get(queue.count)
        queue.clear()
        with code.count(constant("i64", 0), count, self.lanes, unroll=False) as at:
            self._run(number, body, at, self._lanes_below(code.binary("sub", count, at)), [])

    def _start_items(self, body: Body, extents: Sequence[Reg], position: Variable, stop: Reg) -> None:
        """As many of one row as there are places for. Vectors start at multiples of their width."""
        code, free, here = self.code, self.queues[0], self.code.get(position)
        *outer, start = PositionCounter(code, here, extents).read()
        end = code.binary("and", code.binary("add", start, code.get(free.count)), -self.lanes)
        end = code.intrinsic("smin", end, code.binary("add", start, code.binary("sub", stop, here)))
        end = code.intrinsic("smin", end, extents[-1]) if outer else end
        code.set(position, code.binary("add", here, code.binary("sub", end, start)))
        with code.count(code.binary("and", start, -self.lanes), end, self.lanes, unroll=False) as first:
            low = code.intrinsic("smax", code.binary("sub", start, first), 0)
            high = code.intrinsic("smin", code.binary("sub", end, first), self.lanes)
            at = code.binary("sub", code.get(free.count), high)
            code.set(free.count, code.binary("add", at, low))
            mask = code.binary("xor", self._lanes_below(high), self._lanes_below(low))
            self._run(0, body, at, mask, [*outer, first])

    def _run(self, number: int, body: Body, at: Reg, mask: Reg, ids: Sequence[Reg]) -> None:
        code, own = self.code, self.queues[number]

        def position_on(slot: Slot) -> Reg:
            axis = self.rejected.slots.index(slot)
            if ids:
                return code.binary("add", constants("i64", self.gang.offsets(axis)), ids[axis])
            kept = self.states[number].slots[self.identity[axis]]
            return code.resize(own.read(kept, at, self.lanes), "i64")

        def reject() -> None:
            self.rejected.append(code.bits(mask), position_on)

        Step(self.context, body, self.queues, own, at, mask).write(self.gang, ids, reject)
