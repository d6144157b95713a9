"""Picks the fastest of a kernel's versions while it runs, since that depends on the data and the processor.

In a *round*, each version is timed on a few hundred items. The one with the best recent score then runs for
so long that the round's loss is small. Each thread has its own record, which lasts from launch to launch.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce

from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.text import Reg, constant
from numba_ka.targets.cpu.codegen.emit.thread_record import ThreadRecord

TRIAL_ITEMS = 256
_TRIAL_TICKS = 16_000  # a trial goes on until the clock can tell
_MOST_TRIAL_ITEMS = 4096
_REST_PER_LOSS = 100  # items, for each item's worth of time that a round has lost
_LEAST_REST = 8192
_WORST_RATIO, _WORST_SCORE = 8.0, 2.0  # an interrupt can make any trial slow
_MEMORY = 0.75  # of a score, from one round to the next

# A record: three words, then these three floats for each version.
_REST, _BEST, _TURN = 0, 8, 16
_TICKS, _ITEMS, _SCORE = 24, 28, 32
_VERSION_BYTES = 12


@contextmanager
def each_turn(
    context: Context, versions: int, grain: int, start: Reg, stop: Reg
) -> Iterator[tuple[Reg, Reg, Reg]]:
    """A loop over the parts of a range, which gives a version's number and the items for it to run.

    The range is cut only at multiples of `grain`, which divides TRIAL_ITEMS.
    """
    code, record = context.code, _Record(context, versions)
    position = code.initialised(start)
    head = code.start_loop()
    here, rest = code.get(position), record.word(_REST)
    timed = code.compare("sle", rest, 0)
    reach = code.binary("add", here, code.intrinsic("smax", rest, TRIAL_ITEMS))
    end = code.intrinsic("smin", code.binary("and", reach, -grain), stop)
    turn = code.intrinsic("umin", record.word(_TURN), versions - 1)
    chosen = code.select(timed, turn, record.word(_BEST))
    items = code.binary("sub", end, here)
    record.set(_REST, code.binary("sub", rest, items))
    began = code.either(code.negate(timed), lambda: constant("i64", 0), record.clock)
    with code.scope():
        yield chosen, here, end
    with code.when(timed, likely=False):
        record.count(turn, code.binary("sub", record.clock(), began), items)
    code.set(position, end)
    code.branch(code.compare("slt", end, stop), head)


class _Record(ThreadRecord):
    def __init__(self, context: Context, versions: int) -> None:
        super().__init__(context.code)
        self.versions, self.machine = versions, context.machine

    def clock(self) -> Reg:
        """On Arm the steady counter is always 0. Some other processors trap a read of the cycles."""
        counter = "cycle" if self.machine.x86 or self.machine.arm else "steady"
        return self.code.call(f"llvm.read{counter}counter", "i64", 0)

    def count(self, turn: Reg, ticks: Reg, items: Reg) -> None:
        code, totals = self.code, []
        for field, amount in (_TICKS, code.intrinsic("smax", ticks, 1)), (_ITEMS, items):
            offset = code.binary("add", code.binary("mul", turn, _VERSION_BYTES), field)
            totals.append(
                code.binary("fadd", self.read("float", offset), code.cast("sitofp", amount, "float"))
            )
            self.set(offset, totals[-1])
        wanted = code.select(
            code.compare("oge", totals[0], _TRIAL_TICKS), constant("float", TRIAL_ITEMS), _MOST_TRIAL_ITEMS
        )
        with code.when(code.compare("oge", totals[1], wanted)):
            following = code.binary("add", turn, 1)
            self.set(_TURN, following)
            with code.when(code.compare("eq", following, self.versions)):
                self._end_round()

    def _end_round(self) -> None:
        code, starts = self.code, range(0, self.versions * _VERSION_BYTES, _VERSION_BYTES)
        items = [self.read("float", start + _ITEMS) for start in starts]
        rates = [
            code.binary("fdiv", self.read("float", s + _TICKS), n) for s, n in zip(starts, items, strict=True)
        ]
        least, winner = self._least(rates)
        scores, losses = [], []
        for start, rate, count in zip(starts, rates, items, strict=True):
            ratio = code.intrinsic("minnum", code.binary("fdiv", rate, least), _WORST_RATIO)
            losses.append(code.binary("fmul", code.binary("fsub", ratio, 1.0), count))
            kept = code.binary("fmul", self.read("float", start + _SCORE), _MEMORY)
            scores.append(code.binary("fadd", kept, code.intrinsic("minnum", ratio, _WORST_SCORE)))
            self.set(start + _SCORE, scores[-1])
            for field in (_TICKS, _ITEMS):
                self.set(start + field, constant("float", 0.0))
        loss = reduce(lambda a, b: code.binary("fadd", a, b), losses)
        best = self._least(scores)[1]
        # After an upset the next round comes sooner, and after a change of leader at once.
        patience = code.select(
            code.compare("eq", winner, best), constant("float", _REST_PER_LOSS), _REST_PER_LOSS / 4
        )
        rest = code.call("llvm.fptosi.sat.i64.f32", "i64", 0, code.binary("fmul", loss, patience))
        stays = code.compare("eq", best, self.word(_BEST))
        self.set(_REST, code.select(stays, code.intrinsic("smax", rest, _LEAST_REST), 0))
        self.set(_BEST, best)
        self.set(_TURN, constant("i64", 0))

    def _least(self, values: list[Reg]) -> tuple[Reg, Reg]:
        least, position = values[0], constant("i64", 0)
        for number, value in enumerate(values[1:], 1):
            less = self.code.compare("olt", value, least)
            least = self.code.select(less, value, least)
            position = self.code.select(less, constant("i64", number), position)
        return least, position
