"""The loop over a stretch of one row of items, in vectors of one width."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from numba_ka.ir.edit import Builder
from numba_ka.ir.model import Function, Instr, Value
from numba_ka.ir.passes.carried_integers import assume_small_carries
from numba_ka.ir.passes.index_splitting import assume_row_interior
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.optimism import assume_ordinary, merge_expectations
from numba_ka.ir.passes.short_sums import assume_short_sums
from numba_ka.ir.passes.small_factors import assume_small_factors
from numba_ka.ir.passes.window_loops import assume_modest_windows
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, constants
from numba_ka.targets.cpu.codegen.lanes.gangs import Gang
from numba_ka.targets.cpu.codegen.lanes.values import Values
from numba_ka.targets.cpu.codegen.memory.logged_atomics import with_and_without_logs
from numba_ka.targets.cpu.codegen.memory.prefetch import Prefetcher
from numba_ka.targets.cpu.codegen.memory.row_streams import RowStreams
from numba_ka.targets.cpu.codegen.passes.multiply_adds import settle_multiply_adds
from numba_ka.targets.cpu.codegen.passes.narrow_indices import narrow_indices
from numba_ka.targets.cpu.codegen.passes.prefetch_walks import prefetch_next_walks
from numba_ka.targets.cpu.codegen.schedule.body import Body
from numba_ka.targets.cpu.codegen.schedule.width import at_width, plan, waits_in_a_loop

_MOST_ITEMS = 2**62  # which spares a guess its test for overflow


def item_number(rank: int, builder: Builder) -> Value:
    return builder.emit("global_id", "i64", attr=rank - 1)


def lanes_within(code: Code, lanes: int, first: Reg, start: Reg, stop: Reg) -> Reg:
    """The mask of the vector that starts at `first`, for the items in a range."""
    numbers = constants("i32", range(lanes))
    low = code.resize(code.intrinsic("smax", code.binary("sub", start, first), 0), "i32")
    high = code.resize(code.intrinsic("smin", code.binary("sub", stop, first), lanes), "i32")
    return code.binary("and", code.compare("sge", numbers, low), code.compare("slt", numbers, high))


def make_usual(context: Context, function: Function, rank: int) -> bool:
    """Turns a kernel into its version for whole vectors of ordinary data. Says whether that differs."""
    assumes = assume_ordinary(function, context.specialization)
    assumes |= assume_modest_windows(function, context.specialization)
    assumes |= assume_small_factors(function, context.specialization)
    assumes |= assume_short_sums(function, context.specialization)
    assumes |= assume_small_carries(function, context.specialization)
    normalize(function)
    return (
        narrow_indices(function, context.specialization, Gang.of_row(rank, context.machine.lanes)) or assumes
    )


class RowLoop(NamedTuple):
    """`usual` runs whole vectors, and may `expect` things. `general` runs the ends of a row, and the rest."""

    context: Context
    usual: Body
    gang: Gang
    general: Body
    edge: Gang

    @classmethod
    def of(cls, context: Context, body: Body, rank: int, lanes: int | None = None) -> RowLoop:
        """It chooses a number of lanes, unless a kernel whose loops follow the data gives one."""
        specialization, number = context.specialization, partial(item_number, rank)
        usual = general = body
        if lanes != 1:
            settled = body.function.copy()
            settle_multiply_adds(settled, context.machine.fma)
            optimistic = settled.copy()
            assumes = assume_row_interior(optimistic, specialization, rank - 1)
            if assumes | make_usual(context, optimistic, rank) or lanes:
                merge_expectations(optimistic)
                flow = normalize(optimistic)
                if lanes:
                    prefetch_next_walks(optimistic, flow, lanes)
                usual, general = Body(optimistic, specialization), Body(settled, specialization)
        alike = usual is general
        if lanes is None:
            usual, gang = plan(context, usual, partial(Gang.of_row, rank), number)
        else:
            gang = Gang.of_row(rank, lanes)
            usual = at_width(context, usual, gang, number)
        short_rows_wait = lanes is None and rank > 1 and waits_in_a_loop(usual, context.machine, gang)
        edge = gang if gang.lanes == 1 or short_rows_wait else Gang.of_row(rank, context.machine.lanes)
        if alike:
            return cls(context, usual, gang, usual, edge)
        return cls(context, usual, gang, at_width(context, general, edge, number), edge)

    def write(self, outer: Sequence[Reg], start: Reg, stop: Reg, prefetch: bool = True) -> None:
        write = partial(self._write, outer, start, stop, prefetch)
        if self.gang.lanes == 1:
            with_and_without_logs(self.context, write, self.usual.tolls.polls)
        else:
            write()

    def _write(self, outer: Sequence[Reg], start: Reg, stop: Reg, prefetch: bool) -> None:
        """Vectors start at multiples of their width. Whole ones run unmasked."""
        code, lanes, edge_lanes = self.context.code, self.gang.lanes, self.edge.lanes
        position = code.initialised(code.binary("and", start, -edge_lanes))
        edge, end = code.fresh("edge"), code.fresh("end")

        def retreat(failed: Reg) -> None:
            code.set(position, failed)
            code.jump(edge)

        head = code.start_loop()
        here, whole_end = code.get(position), code.binary("and", stop, -lanes)
        aligned = code.compare("eq", code.binary("and", here, lanes - 1), 0)
        with code.when(
            code.both(aligned, code.compare("sge", here, start), code.compare("slt", here, whole_end))
        ):
            self.write_whole(outer, here, whole_end, prefetch, retreat)
            code.set(position, whole_end)
        code.jump(edge, then=edge)
        if lanes == 1 and self.usual is self.general:
            return
        here = code.get(position)
        code.branch(code.compare("sge", here, stop), end)
        code.set(position, self.write_masked(outer, here, start, stop))
        code.jump(head, then=end)

    def write_whole(
        self,
        outer: Sequence[Reg],
        start: Reg,
        stop: Reg,
        prefetch: bool,
        retreat: Callable[[Reg], None],
        overlaps: bool = False,
    ) -> None:
        """One vector or more. `retreat` leaves the loop, given the first item of one that was not usual."""
        code, lanes = self.context.code, self.gang.lanes
        self.usual.hoist_invariants(self.context, self.gang, outer)

        def write(prefetcher: Prefetcher | None) -> None:
            with code.count(start, stop, lanes, unroll=False, hot=not self.gang.aligned) as step:
                first = code.intrinsic("smin", step, code.offset(stop, -lanes)) if overlaps else step

                def expect(values: Values, instr: Instr, mask: Reg | None) -> None:
                    with code.when(values.fails(instr.args[0], mask), likely=False):
                        retreat(first)

                code.call("llvm.assume", "void", 0, code.compare("ult", first, _MOST_ITEMS))
                ids = {"global_id": [*outer, first]}
                self.usual.write(self.context, self.gang, None, ids, {"expect": expect}, True, prefetcher)
                self._stop_if_asked()

        if not prefetch:
            write(None)
            return
        streams = RowStreams(self.usual.function, self.usual.shapes(self.gang))
        large = streams.are_worth_prefetching(self.context)
        with code.when(large):
            write(Prefetcher(code, streams.followers, streams.count))
        if large:
            with code.when(code.negate(large)):
                write(None)

    def write_masked(self, outer: Sequence[Reg], first: Reg, start: Reg, stop: Reg) -> Reg:
        """One vector of the general version, for its items within the range. Gives the next one's first."""
        code, lanes = self.context.code, self.edge.lanes
        mask = lanes_within(code, lanes, first, start, stop)
        with self.context.remarks.silence():
            ids = {"global_id": [*outer, first]}
            self.general.write(self.context, self.edge, mask if lanes > 1 else None, ids, {}, True)
        self._stop_if_asked()
        return code.binary("add", first, lanes)

    def _stop_if_asked(self) -> None:
        if self.general.function.uses("report"):
            self.context.return_if_stopped()
