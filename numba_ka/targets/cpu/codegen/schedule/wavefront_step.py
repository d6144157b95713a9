"""One vector of a wavefront's items, from their queue through a state and into the next queues."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from numba_ka.ir.model import Instr, Slot, defined_by
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.ops import ENQUEUE
from numba_ka.targets.cpu.codegen.emit.text import Reg, constant, zero
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.lanes.values import Values
from numba_ka.targets.cpu.codegen.memory.prefetch import Prefetcher
from numba_ka.targets.cpu.codegen.memory.queues import Queue, column_element
from numba_ka.targets.cpu.codegen.schedule.body import Body


class Step:
    """The items are the lanes of `mask`, and their values lie `at` a position of the queue `own`."""

    def __init__(
        self, context: Context, body: Body, queues: Sequence[Queue], own: Queue, at: Reg, mask: Reg
    ) -> None:
        self.context, self.body, self.own, self.at, self.mask = context, body, own, at, mask
        code = self.code = context.code
        saves = [instr for instr in body.home if instr.op == "save"]
        self.copied = _find_copies(saves, own)
        self.saved = {
            slot: code.initialised(zero(column_element(slot), mask.lanes))
            for slot in dict.fromkeys(save.slot for save in saves if save.slot not in self.copied)
        }
        self.filled: set[Slot] = set()
        self.queues = queues
        targets = dict.fromkeys(queues[instr.number] for instr in body.home if instr.op == ENQUEUE)
        # Its own queue comes last, since that overwrites what the others copy.
        self.going = {
            q: code.initialised(constant("i64", 0)) for q in sorted(targets, key=lambda q: q is own)
        }

    def write(self, gang: Gang, ids: Sequence[Reg], reject: Callable[[], None]) -> None:
        """`ids` is lane 0's position, for new items. If an `expect` fails, `reject` takes them all."""
        code, done = self.code, self.code.fresh("done")

        def expect(values: Values, instr: Instr, active: Reg | None) -> None:
            with code.when(values.fails(instr.args[0], active), likely=False):
                reject()
                code.jump(done)

        handlers = {"restore": self._restore, "save": self._save, ENQUEUE: self._enqueue, "expect": expect}
        prefetcher = Prefetcher(code) if ids else None
        self.body.write(self.context, gang, self.mask, {"global_id": ids}, handlers, False, prefetcher)
        for queue, lanes in self.going.items():
            queue.append(code.get(lanes), self._leaving)
        if self.body.function.uses("report"):
            self.context.return_if_stopped()
        code.jump(done, then=done)

    def _read(self, slot: Slot) -> Reg:
        return self.own.read(slot, self.at, self.mask.lanes)

    def _leaving(self, slot: Slot) -> Reg:
        return self._read(self.copied[slot]) if slot in self.copied else self.code.get(self.saved[slot])

    def _restore(self, values: Values, instr: Instr, active: Reg | None) -> None:
        vector = self._read(instr.slot)
        values.bind_vector(instr, vector if instr.type == "i64" else self.code.resize(vector, instr.type))

    def _save(self, values: Values, instr: Instr, active: Reg | None) -> None:
        code, slot, element = self.code, instr.slot, column_element(instr.slot)
        if slot in self.copied:
            return
        vector = code.resize(values.vector(instr.args[0], element if slot.type == "i64" else None), element)
        if slot in self.filled and active:
            vector = code.select(active, vector, code.get(self.saved[slot]))
        code.set(self.saved[slot], vector)
        self.filled.add(slot)

    def _enqueue(self, values: Values, instr: Instr, active: Reg | None) -> None:
        code, lanes = self.code, self.going[self.queues[instr.number]]
        code.set(lanes, code.binary("or", code.get(lanes), code.bits(active or self.mask)))


def _find_copies(saves: list[Instr], own: Queue) -> dict[Slot, Slot]:
    """What an item only takes along goes from queue to queue, and holds no register in between."""
    origins = ((save.slot, defined_by(save.args[0], "restore")) for save in saves)
    pairs = {(slot, origin.slot if origin else None) for slot, origin in origins}
    sources = Counter(slot for slot, _ in pairs)
    return {
        slot: source
        for slot, source in pairs
        if source is not None
        and sources[slot] == 1
        and column_element(source) == column_element(slot)
        and (source is slot or slot not in own.slots)
    }
