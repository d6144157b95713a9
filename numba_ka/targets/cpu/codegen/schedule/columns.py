"""Takes a strip of items through one state after another. See `passes.column_states`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from numba_ka.ir.model import TRUE, Const, Function
from numba_ka.ir.passes.short_sums import assume_short_sums
from numba_ka.ir.passes.state_machine import FINISHED
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.polling import Toll, pay
from numba_ka.targets.cpu.codegen.emit.position_counter import FIRST, LAST, each_row
from numba_ka.targets.cpu.codegen.emit.text import Reg, constant
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.passes.column_states import SHIFT, STATE, WORD, ColumnLoop, ColumnStates
from numba_ka.targets.cpu.codegen.passes.grid_strides import SHORTEST_STEP
from numba_ka.targets.cpu.codegen.schedule.body import Body
from numba_ka.targets.cpu.codegen.schedule.row_loop import RowLoop

_FEWEST_ROUNDS, _SHORTEST_ROW, _FEWEST_ITEMS = 8, 48, 128
_SMALLEST_PLANE = 4096  # items


def suit_strips(context: Context, body: Body, loop: ColumnLoop, extents: Sequence[Reg]) -> Reg:
    """Whether these items gain. Where rounds lie close together, registers carry values more cheaply."""
    code = context.code
    with code.scope():
        start, stop, step = map(
            body.values(context, Gang.of_row(len(extents), 1)).scalar, (*loop.ends, loop.step)
        )
    rounds = code.intrinsic("abs", code.binary("sub", stop, start), "i1 false")
    tests = [
        code.compare("sge", rounds, _FEWEST_ROUNDS),
        code.compare("sge", extents[-1], _SHORTEST_ROW),
        code.compare("sge", code.binary("sub", LAST, FIRST), _FEWEST_ITEMS),
        code.compare("sge", reduce(partial(code.binary, "mul"), extents), _SMALLEST_PLANE),
    ]
    if not isinstance(loop.step, Const):
        tests += [code.compare("sge", step, SHORTEST_STEP), code.compare("sgt", rounds, step)]
    return reduce(partial(code.binary, "and"), tests)


def with_short_sums(context: Context, function: Function) -> tuple[Function, Reg]:
    """A copy whose sums of small integers take half the room, and whether the launch may run it."""
    narrow, holds = function.copy(), constant("i1", 1)
    if assume_short_sums(narrow, context.specialization):
        tests = [instr for instr in narrow.instructions() if instr.op == "expect"]
        with context.code.scope():
            values = Body(narrow, context.specialization).values(context, Gang.of_row(1, 1))
            holds = reduce(
                partial(context.code.binary, "and"), (values.scalar(test.args[0]) for test in tests)
            )
        narrow.replace(dict.fromkeys(tests, TRUE))
    return narrow, holds


def write_columns(context: Context, states: ColumnStates, extents: Sequence[Reg]) -> None:
    code, rank = context.code, len(extents)
    current, following = context.address(states.current), context.address(states.following)
    context.strip = states.strip
    bodies = [Body(function, context.specialization) for function in states.functions]
    with code.count(FIRST, LAST, states.strip, unroll=False) as first:
        last = code.intrinsic("smin", code.offset(first, states.strip), LAST)
        code.store(constant("i64", 0), code.offset(following, STATE))
        head = code.start_loop()
        for place in range(0, states.current.size, WORD):
            code.store(code.load("i64", 0, code.offset(following, place)), code.offset(current, place))
        state = code.load("i64", 0, code.offset(current, STATE))
        for number, body in enumerate(bodies):
            with code.when(code.compare("eq", state, number)):
                loop = RowLoop.of(context, body, rank)
                done = code.initialised(constant("i64", 0))
                with each_row(code, extents, first, last) as (outer, start, stop):
                    code.store(code.binary("sub", code.get(done), start), code.offset(current, SHIFT))
                    loop.write(outer, start, stop, prefetch=False)
                    code.set(done, code.offset(code.get(done), code.binary("sub", stop, start)))
        work = max(body.tolls.work for body in bodies) * states.strip // context.machine.lanes
        pay(context, Toll(work, polls=True))
        code.branch(code.compare("ne", code.load("i64", 0, code.offset(following, STATE)), FINISHED), head)
