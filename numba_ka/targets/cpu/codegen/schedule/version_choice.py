"""Which kernels without groups get several versions, and how wide their vectors are."""

from __future__ import annotations

from collections.abc import Callable

from numba_ka.ir.analysis.cfg import Loop
from numba_ka.ir.model import INTEGERS, Instr, constant_of
from numba_ka.ir.ops import ACCESSES, CASTS, DIVISIONS
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.costs import cost_of
from numba_ka.targets.cpu.codegen.emit.machine import Machine
from numba_ka.targets.cpu.codegen.emit.ops import CALL
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.lanes.loop_nest import has_free_rounds
from numba_ka.targets.cpu.codegen.lanes.pattern_analysis import Shapes
from numba_ka.targets.cpu.codegen.memory.accesses import is_scattered, is_strided
from numba_ka.targets.cpu.codegen.passes.row_walks import sums_bytes
from numba_ka.targets.cpu.codegen.schedule.body import Body
from numba_ka.targets.cpu.codegen.schedule.width import LONG_BODY, MOST_REGISTERS, choose_lanes, may_spin

# A loop with so few instructions needs the loads of several vectors in flight. By the number of registers.
_SHORT_LOOP = {16: 112, 32: 160}
_BARE_LOOP, _LONG_LOOP = 32, 200  # instructions
_WORTH_REGROUPING = 32  # instructions a round
_MANY_GATHERS = 4
_STEPS_A_COUNT = 6  # instructions, with its load and address
_GATHER_COST = 24  # instructions, with its address


class VersionChoice:
    def __init__(self, context: Context, body: Body, rank: int) -> None:
        self.body, self.machine, self.rank = body, context.machine, rank
        self.probe = Gang.of_row(rank, context.machine.lanes)
        self.possible = not (
            len(body.home) > LONG_BODY // 2 or context.prints or body.function.uses(CALL) or may_spin(body)
        )
        self.gathers = self._find_gathers() if self.possible else set()
        self.uneven = body.shapes(self.probe).divergence.loops if self.possible else set()
        self.gathering = [loop for loop in body.flow.loops.values() if self._gathers(loop)]
        self.walks = [loop for loop in self.gathering if loop in self.uneven]

    def wants_versions(self, blocked: bool) -> bool:
        """A kernel with versions runs row by row, so one whose rows share their loads needs more reason."""
        if self.possible and any(map(self._sums_own_bytes, self.body.flow.loops.values())):
            return True
        if blocked:
            return bool(self.walks) or any(map(has_free_rounds, self.gathering))
        work = sum(map(cost_of, self.body.home))
        count = self._count_slow_accesses()
        mostly_gathers = count >= _MANY_GATHERS and _GATHER_COST * count > work
        return mostly_gathers or self._only_counts() or bool(self.gathering or self.loops_to_regroup())

    def loops_to_regroup(self) -> list[Loop]:
        """Those whose length follows the data, and whose rounds are worth regrouping the items for."""
        loops = (loop for loop in self.body.flow.loops.values() if loop in self.uneven)
        return [
            loop for loop in loops if self.machine.compresses and (loop in self.walks or self._works(loop))
        ]

    def vector_lanes(self) -> int | None:
        """None leaves it to the usual rules."""
        machine, body = self.machine, self.body
        if not self.walks:
            return None
        if not self.gathers and body.function.uses("atomic"):  # no load waits, and more lanes would idle
            return machine.lanes
        longest = max(sum(len(block.instrs) for block in loop.blocks) for loop in self.walks)
        if longest > _SHORT_LOOP[machine.registers]:
            doubles = longest <= _LONG_LOOP and not machine.avx512 and not body.function.buffers("private")
            return machine.lanes * (2 if doubles else 1)
        # What is left of a row runs in narrow vectors, and bare walks along many lists crowd the cache.
        few = self.rank > 1 or (longest <= _BARE_LOOP and choose_lanes(body, machine, self.probe) == 1)
        return machine.lanes * (2 if few else MOST_REGISTERS)

    def _single_accesses(self, is_slow: Callable[[Shapes, Machine, Instr], bool]) -> set[Instr]:
        """The slow loads and stores that neither a row's move nor a lookup serves."""
        body, machine = self.body, self.machine
        shapes, moved = body.shapes(self.probe), body.row_moves(self.probe, machine)
        return {
            access
            for access in body.home
            if access.op in ("load", "store")
            and access not in moved
            and is_slow(shapes, machine, access)
            and not body.is_lookup(access, self.probe, machine)
        }

    def _find_gathers(self) -> set[Instr]:
        """The accesses of arrays that take one element for each lane."""
        scattered = self._single_accesses(is_scattered)
        return {access for access in scattered if self.body.points_to.spaces(access.args[0]) == {"global"}}

    def _count_slow_accesses(self) -> int:
        """Those that go lane by lane or leave gaps. A piece of a row counts once."""
        if not self.possible or self.body.flow.loops:
            return len(self.gathers)
        pieces = {move for move in self.body.row_moves(self.probe, self.machine).values() if not move.chunks}
        return len(self._single_accesses(is_strided)) + len(pieces)

    def _only_counts(self) -> bool:
        """As a histogram of bytes does. Its vectors would only pass the indices through memory."""
        shapes = self.body.shapes(self.probe)
        counts = [i for i in self.body.home if i.op == "atomic" and shapes.of(i.args[0]) is None]
        work = [i for i in self.body.home if i.type != "void" and shapes.of(i) is None and i.op not in CASTS]
        return (
            self.possible
            and not self.body.flow.loops
            and all(count.type in INTEGERS for count in counts)
            and 0 < len(work) <= _STEPS_A_COUNT * len(counts)
        )

    def _sums_own_bytes(self, loop: Loop) -> bool:
        loads = (instr for instr in loop.latches[0].instrs if instr.op == "load")
        return sums_bytes(loop) and any(
            is_strided(self.body.shapes(self.probe), self.machine, i) for i in loads
        )

    def _gathers(self, loop: Loop) -> bool:
        accesses = [instr for block in loop.blocks for instr in block.instrs if instr.op in ACCESSES]
        if loop in self.uneven and any(self.body.shapes(self.probe).of(a.args[0]) is None for a in accesses):
            return True
        return not self.gathers.isdisjoint(accesses)

    def _works(self, loop: Loop) -> bool:
        instrs = [instr for block in loop.blocks for instr in block.instrs]
        divides = any(i.op in DIVISIONS and constant_of(i.args[1]) is None for i in instrs)
        work = sum(map(cost_of, instrs)) + divides * _WORTH_REGROUPING
        tests = (source.terminator.args[0] for source, _ in loop.exits)
        return work >= _WORTH_REGROUPING and any(self.body.shapes(self.probe).of(t) is None for t in tests)
