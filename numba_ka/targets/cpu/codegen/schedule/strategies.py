"""The versions of a kernel without groups that gathers or loops: vectors, scalars and a wavefront."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import nullcontext

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.data_flow import derived_from
from numba_ka.ir.model import Block, Function, Instr
from numba_ka.ir.passes.if_conversion import convert_ifs
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.narrow import narrow_integers
from numba_ka.ir.passes.short_sums import assume_short_sums
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.position_counter import each_row
from numba_ka.targets.cpu.codegen.emit.text import Reg
from numba_ka.targets.cpu.codegen.emit.tournament import each_turn
from numba_ka.targets.cpu.codegen.lanes.loop_nest import has_free_rounds
from numba_ka.targets.cpu.codegen.passes.fast_math import settle_fast_math
from numba_ka.targets.cpu.codegen.passes.multiply_adds import settle_multiply_adds
from numba_ka.targets.cpu.codegen.passes.row_walks import unroll_byte_sums, unroll_row_walks
from numba_ka.targets.cpu.codegen.passes.small_integers import sum_small_terms_first
from numba_ka.targets.cpu.codegen.schedule.body import Body
from numba_ka.targets.cpu.codegen.schedule.packets import plan_packets
from numba_ka.targets.cpu.codegen.schedule.row_loop import RowLoop
from numba_ka.targets.cpu.codegen.schedule.wavefront import Wavefront, plan_wavefront

_VECTORS, _SCALARS = 0, 1  # the wavefront comes third


def _free_blocks(function: Function) -> set[Block]:
    free = filter(has_free_rounds, ControlFlow(function).loops.values())
    return {block for loop in free for block in loop.blocks}


def _small_integers(instrs: Iterable[Instr]) -> list[Instr]:
    return [instr for instr in instrs if instr.type in ("i8", "i16")]


def _scalar_version(context: Context, function: Function, rank: int) -> RowLoop:
    """LLVM vectorises along an item's own loops, in lanes as wide as the widest integer that they hold."""
    specialization = context.specialization

    def planned(version: Function) -> RowLoop:
        normalize(version)
        return RowLoop.of(context, Body(version, specialization), rank, 1)

    convert_ifs(function, eager=_free_blocks(function))
    normalize(function)
    free = [instr for block in _free_blocks(function) for instr in block.instrs]
    if not _small_integers(free) or any(instr.op == "atomic" for instr in free):
        return planned(function)
    narrow = function.copy()
    assumes = assume_short_sums(narrow, specialization)
    unroll_byte_sums(narrow, specialization)
    sum_small_terms_first(narrow, specialization)
    # Counters stay wide, or else their negative indices and their walks would go unseen.
    narrow_integers(narrow, specialization, derived_from(narrow, _small_integers(narrow.instructions())))
    return planned(function)._replace(usual=planned(narrow).usual) if assumes else planned(narrow)


class Contenders:
    """All versions give the same results, and the fastest runs."""

    def __init__(self, context: Context, function: Function, rank: int, lanes: int | None) -> None:
        self.context, specialization = context, context.specialization
        settle_fast_math(function)
        settle_multiply_adds(function, context.machine.fma)
        across, along = function.copy(), function.copy()
        unroll_row_walks(across, specialization, rank - 1)
        normalize(across)
        self.vectors = RowLoop.of(context, Body(across, specialization), rank, lanes)
        self.lanes = self.vectors.gang.lanes
        self.scalars = _scalar_version(context, along, rank)
        self.wavefront = plan_wavefront(context, Body(function, specialization), rank)
        self.packets = plan_packets(context, function, rank)

    def write(self, extents: Sequence[Reg], first: Reg, last: Reg) -> None:
        self.context.has_scalar_version = True
        with (
            self.packets.each_rest(extents, first, last)
            if self.packets
            else nullcontext((first, last)) as ends
        ):
            self._write_in_turns(extents, *ends)

    def _write_in_turns(self, extents: Sequence[Reg], first: Reg, last: Reg) -> None:
        context, code, wavefront = self.context, self.context.code, self.wavefront
        with each_turn(context, 3 if wavefront else 2, self.lanes, first, last) as (chosen, start, stop):
            with code.when(code.compare("eq", chosen, _VECTORS)), each_row(code, extents, start, stop) as row:
                self.vectors.write(*row)
            with code.when(code.compare("ne", chosen, _VECTORS)), context.remarks.silence():
                if wavefront:
                    self._write_with(wavefront, code.compare("eq", chosen, _SCALARS), extents, start, stop)
                else:
                    self._write_scalars(extents, start, stop)

    def _write_scalars(self, extents: Sequence[Reg], start: Reg, stop: Reg) -> None:
        with self.context.code.apart(), each_row(self.context.code, extents, start, stop) as row:
            self.scalars.write(*row)

    def _write_with(
        self, wavefront: Wavefront, singly: Reg, extents: Sequence[Reg], start: Reg, stop: Reg
    ) -> None:
        """The scalar version also serves the items that the wavefront rejects."""
        code = self.context.code
        position, first, last = code.initialised(start), code.initialised(start), code.initialised(stop)
        wavefront.rejected.clear()
        head, scalars, end = code.start_loop(), code.fresh("scalars"), code.fresh("end")
        with code.when(code.compare("sgt", code.get(wavefront.rejected.count), 0), likely=False):
            code.set(first, number := wavefront.take_rejected(extents))
            code.set(last, code.binary("add", number, 1))
            code.jump(scalars)
        code.branch(code.compare("sge", code.get(position), stop), end)
        with code.when(code.negate(singly)):
            with code.apart():
                wavefront.write(extents, position, stop)
            code.jump(head)
        code.set(position, stop)
        code.jump(scalars, then=scalars)
        with code.scope():
            self._write_scalars(extents, code.get(first), code.get(last))
        code.jump(head, then=end)
