"""Each item's own next state, for kernels whose items may finish early or part ways around barriers."""

from __future__ import annotations

from collections.abc import Callable

from numba_ka.ir.model import Instr
from numba_ka.ir.passes.state_machine import FINISHED, State, StateMachine
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.text import Reg, constant
from numba_ka.targets.cpu.codegen.lanes.values import Values

# An entry is FINISHED, a state to run, or WAITING | barrier << _STATE_BITS | the state after that barrier.
_WAITING, _STATE_BITS = 1 << 30, 15
_CHUNK = 16


class ItemStates:
    def __init__(self, context: Context, machine: StateMachine, items: int) -> None:
        self.context, self.code, self.machine = context, context.code, machine
        self.size = items + -items % _CHUNK
        self.entries = context.reserve(4 * self.size)
        self.barriers = list(dict.fromkeys(s.barrier for s in machine.states if s.barrier is not None))

    def _at(self, item: Reg) -> Reg:
        return self.code.offset(self.entries, self.code.binary("mul", item, 4))

    def _update(self, change: Callable[[Reg], Reg]) -> None:
        with self.code.count(constant("i64", 0), constant("i64", self.size), _CHUNK) as item:
            self.code.store(change(self.code.load("i32", _CHUNK, self._at(item), 64)), self._at(item), 64)

    def clear(self) -> None:
        self._update(lambda _: constant("i32", FINISHED, _CHUNK))

    def present(self, number: int, item: Reg, lanes: int) -> Reg:
        """The lanes that are to run a state."""
        entries = self.code.load("i32", lanes, self._at(item))
        if self.machine.lockstep:
            return self.code.compare("sge", entries, 0)
        return self.code.compare("eq", entries, number)

    def record(self, state: State, item: Reg, values: Values, instr: Instr, mask: Reg | None) -> None:
        code = self.code
        entries = outcome = values.vector(instr.args[0])
        for number in () if self.machine.lockstep else state.successors:
            if (barrier := self.machine.states[number].barrier) is not None:
                waiting = _WAITING | self.barriers.index(barrier) << _STATE_BITS | number
                entries = code.select(code.compare("ne", outcome, number), entries, waiting)
        if mask is not None:
            entries = code.select(mask, entries, code.load("i32", values.lanes, self._at(item)))
        code.store(entries, self._at(item))

    def choose(self, on_release: Callable[[], None], describe: Callable[[Reg], Reg], group: Reg) -> Reg:
        """The next state to run. When all running items wait at one barrier, this lets them through."""
        code = self.code
        again = code.start_loop()
        least, most = (code.initialised(constant("i32", FINISHED, _CHUNK)) for _ in range(2))
        with code.count(constant("i64", 0), constant("i64", self.size), _CHUNK) as item:
            entries = code.load("i32", _CHUNK, self._at(item), 64)
            code.set(least, code.intrinsic("umin", code.get(least), entries))
            code.set(most, code.intrinsic("smax", code.get(most), entries))
        first = code.reduce("umin", code.get(least))
        with code.when(code.compare("sge", first, _WAITING)):
            waiting = [first, code.reduce("smax", code.get(most))]
            barriers = [
                code.binary("lshr", code.binary("xor", entry, _WAITING), _STATE_BITS) for entry in waiting
            ]
            with code.when(code.compare("ne", *barriers), likely=False):
                words = [code.resize(barrier, "i64") for barrier in barriers]
                self.context.report(-1, [*words, group, *(describe(self._find(entry)) for entry in waiting)])
                code.set(self.context.stop, constant("i32", 1))
                self.context.return_if_stopped()
            self._update(
                lambda e: code.select(code.compare("slt", e, 0), e, code.binary("and", e, 2**_STATE_BITS - 1))
            )
            on_release()
            code.jump(again)
        return first

    def _find(self, entry: Reg) -> Reg:
        code = self.code
        position = code.initialised(constant("i64", -1))
        head = code.start_loop()
        item = code.binary("add", code.get(position), 1)
        code.set(position, item)
        code.branch(code.compare("ne", code.load("i32", 0, self._at(item)), entry), head)
        return item
