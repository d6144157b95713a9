"""The forward sweep, and how the reverse sweep gets each of its values back.

Outside loops a value is simply kept. In a loop it is computed again, or loaded again from memory whose
later stores have been undone. The rest is pushed at the end of its round, and popped before the replay.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cache

from numba_ka.ir.analysis.cfg import Loop
from numba_ka.ir.derivatives.accumulators import Accumulator
from numba_ka.ir.derivatives.cotangents import Sharing
from numba_ka.ir.derivatives.pointers import root_of
from numba_ka.ir.derivatives.replay import Variables, has_variable
from numba_ka.ir.model import BITS, Block, Instr, Value
from numba_ka.ir.ops import MEETINGS, OPS, PURE, pointers_written

Key = tuple[object, str]  # of a variable, with its type


@dataclass
class Plan:
    """It starts with the best that can be hoped for."""

    in_order: dict[Loop, list[Accumulator]]  # the loops whose rounds are reversed from first to last
    skipped: set[Loop] = field(default_factory=set)  # by the replay around them: their results are taped


class Writes:
    """Which of the kernel's writes the forward sweep may have to make, and so to undo."""

    def __init__(self, sharing: Sharing) -> None:
        self.sharing, self.memory, self.regions = sharing, sharing.memory, sharing.regions
        memory, uses = self.memory, self.regions.function.use_counts()
        self.before = cache(memory.writes_before)
        self.seen: set[Instr] = set()
        if sharing.specialization.traits.checked:  # the checker compares the values that items store
            self.seen = {write for writes in memory.writes.values() for write in writes}
        reads = {read for reads in memory.reads.values() for read in reads if read not in sharing.absorbed}
        pending = [read for read in reads if read.op != "atomic" or uses[read]]
        while pending:
            for write in self.before(pending.pop()):
                if write not in self.seen:
                    self.seen.add(write)
                    pending.append(memory.updates[write][0] if write in memory.updates else write)
        self.after = cache(lambda read, root: [w for w in memory.writes_after(read, root) if w in self.seen])
        self.is_stable = cache(self._is_stable)
        self.undoable = {
            write
            for root, reads in memory.reads.items()
            for read in reads
            if read.op == "group_matmul" or self.is_stable(read, next(self.regions.around(read), None))
            for write in self.after(read, root)
            if write.op == "store"
        }

    def _is_stable(self, load: Instr, loop: Loop | None) -> bool:
        """Whether the replay of a loop can make this load again, once later stores are undone."""
        if load.op != "load" or loop is None:
            return False
        regions, later = self.regions, self.after(load, root_of(load.args[0]))
        # A replay comes before the reverse of its round's barriers, which other items' undoing must precede.
        return not (later and regions.meets(loop)) and all(
            w.op in ("store", "group_matmul")
            and regions.home[w] in regions.live
            and not regions.is_inside(w, loop)
            for w in later
        )


class Recall:
    def __init__(self, writes: Writes, plan: Plan, prints: Collection[Instr]) -> None:
        self.writes, self.plan, self.regions, self._prints = writes, plan, writes.regions, prints
        self.variables = Variables(self.regions)
        self.cursor = self.variables.cursor
        self.twins: dict[Instr, Instr] = {}  # of the kernel's instructions, in the forward sweep
        self.reloads: dict[Instr, Instr] = {}  # the kernel's own load for each one in a replay
        self.undoing: dict[Instr, Instr] = {}  # for each of the kernel's stores
        self.pushes: dict[int, list[Instr]] = defaultdict(list)  # by the number of their `pop`
        self.owners: list[Loop] = []  # by that number. If nothing pushes it, the replay must skip this loop
        self._frame = cache(self._number_frame)

    def only_tests(self, loop: Loop) -> bool:
        """Whether a loop's last round ends in its header, with nothing to reverse."""
        header, activity = loop.header, self.writes.sharing.activity
        return self.regions.flow.predecessors[self.regions.exit_of(loop)] == [header] and not any(
            instr in activity or instr.op in MEETINGS or OPS[instr.op].writes
            for instr in header.instrs[len(header.phis) :]
        )

    # Frames

    def _number(self, loop: Loop) -> int:
        self.owners.append(loop)
        return len(self.owners) - 1

    def _number_frame(self, loop: Loop) -> list[tuple[int, Key]]:
        return [(self._number(loop), key) for key in self._frame_keys(loop)]

    def _frame_keys(self, loop: Loop) -> Iterator[Key]:
        regions = self.regions
        phis = [] if loop in self.plan.in_order else [p for p in loop.header.phis if not regions.induction(p)]
        phis += [
            phi
            for inner in loop.children
            if inner in self.plan.skipped
            for phi in regions.exit_of(inner).phis
        ]
        yield from ((phi, phi.type) for phi in phis)
        for instr in (i for block in regions.blocks_of(loop) for i in block.instrs[len(block.phis) :]):
            if has_variable(instr) and instr.op not in PURE and not self.writes.is_stable(instr, loop):
                yield instr, instr.type
            elif instr in self.writes.undoable:
                yield from (((Recall, instr), type) for type in (instr.args[1].type, "i1"))

    # The forward sweep

    def forward(self) -> None:
        """Leaves the cursor at the kernel's end."""
        variables, regions, turn = self.variables, self.regions, Block()
        left = {regions.exit_of(loop): loop for loop in regions.loops}

        def write_edge(source: Block, target: Block) -> Block | None:
            entered = regions.flow.loops.get(target) if target in regions.live else None
            ended = entered if entered and source in entered.blocks else left.get(target)
            if ended and (ended is entered or not self.only_tests(ended)):
                for number, key in self._frame(ended):
                    self.pushes[number].append(
                        self.cursor.emit("push", "void", variables.get(*key), attr=number)
                    )
            variables.enter(source, target)
            if entered:
                variables.forget(key for _, key in self._frame(entered) if key[0] not in target.phis)
            if target is not regions.end:
                return target
            self.cursor.jump(turn)
            return None

        blocks = [block for block in regions.flow.order if block is not regions.end]
        variables.copy_blocks(blocks, self._run, write_edge, everywhere=True)
        variables.start(turn)

    def _run(self, instr: Instr) -> None:
        variables, cursor = self.variables, self.cursor
        if instr in self._prints:
            return
        if instr in self.writes.undoable:
            pointer, value = map(variables.use, instr.args)
            cursor.location, bits = (), f"i{BITS[value.type]}"
            old = cursor.emit("load", value.type, pointer, attr=instr.attr)
            variables.set((Recall, instr), old)
            changes = cursor.compare("ne", cursor.reinterpret(old, bits), cursor.reinterpret(value, bits))
            variables.set((Recall, instr), changes)
        self.twins[instr] = variables.copy(instr)
        variables.define(instr, self.twins[instr])

    # The reverse sweep

    def undo(self, store: Instr) -> None:
        """Where several items store one value, those that came too late to see the old one keep out."""
        if store not in self.writes.undoable:
            return
        variables, cursor = self.variables, self.cursor
        pointer, old = variables.use(store.args[0]), variables.get((Recall, store), store.args[1].type)
        cursor.location = ()
        if store in self.writes.sharing.exclusive:
            self.undoing[store] = cursor.emit("store", "void", pointer, old, attr=store.attr)
            return
        with cursor.only_if(variables.get((Recall, store), "i1")):
            self.undoing[store] = cursor.emit("store", "void", pointer, old, attr=store.attr)

    def restore_inductions(self, loop: Loop, round: Value) -> None:
        variables, cursor = self.variables, self.cursor
        for phi in loop.header.phis:
            if induction := self.regions.induction(phi):
                start, step = map(variables.use, induction[1:])
                distance = cursor.binary("mul", cursor.resize(round, phi.type), step)
                variables.define(phi, cursor.binary("add", start, distance))

    def replay(
        self, loop: Loop, end_round: Callable[[Block, Block], None], ignores_exit: bool = False
    ) -> None:
        """`end_round` writes the edges that lead back to the header, or out of the loop."""
        variables, cursor, regions = self.variables, self.cursor, self.regions
        for number, (key, type) in reversed(self._frame(loop)):
            variables.set(key, cursor.emit("pop", type, attr=number))
        inner = {block: child for child in loop.children for block in child.blocks}

        def write(instr: Instr) -> None:
            if instr.op in PURE:
                variables.define(instr, variables.copy(instr))
            elif self.writes.is_stable(instr, loop):
                variables.define(instr, twin := variables.copy(instr))
                self.reloads[twin] = instr
            elif has_variable(instr) and (child := inner.get(regions.home[instr])):
                variables.define(instr, cursor.emit("pop", instr.type, attr=self._number(child)))

        def write_edge(source: Block, target: Block) -> Block | None:
            if target is loop.header or target not in loop.blocks:
                end_round(source, target)
                return None
            if inner.get(target) in self.plan.skipped:
                return regions.exit_of(inner[target])
            variables.enter(source, target)
            return target

        blocks = [b for b in regions.flow.order if b in loop.blocks and inner.get(b) not in self.plan.skipped]
        ignored = [regions.exit_of(loop)] * ignores_exit
        variables.copy_blocks(blocks, write, write_edge, everywhere=False, ignored=ignored)

    def is_optional(self, twin: Instr) -> bool:
        """Whether one of the forward sweep's instructions matters only if something needs its outcome."""
        op = OPS[twin.op]
        if any(pointers_written(twin)):
            return not self.writes.sharing.specialization.traits.checked
        return op.atomic or (twin.op in MEETINGS and twin.type != "void")
