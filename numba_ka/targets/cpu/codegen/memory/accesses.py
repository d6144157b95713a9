"""Loads and stores: contiguous runs where the address has a pattern, gathers and scatters where not."""

from __future__ import annotations

from collections.abc import Callable, Container
from functools import partial, reduce
from typing import Any, cast

from numba_ka.ir.analysis.addresses import split_constant, split_pointer
from numba_ka.ir.analysis.interleave_groups import (
    LONGEST_GROUP,
    Field,
    InterleaveGroup,
    accessed_element,
)
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.model import BITS, FLOATS, Buffer, Instr, Param, Value, byte_size
from numba_ka.specialization import ArraySpec, leaves
from numba_ka.targets.cpu.codegen.emit.context import MARGIN
from numba_ka.targets.cpu.codegen.emit.machine import CACHE_LINE, Machine
from numba_ka.targets.cpu.codegen.emit.text import Reg, constants
from numba_ka.targets.cpu.codegen.lanes.pattern_analysis import Shapes
from numba_ka.targets.cpu.codegen.lanes.patterns import Pattern
from numba_ka.targets.cpu.codegen.lanes.values import Values
from numba_ka.targets.cpu.codegen.memory import streaming
from numba_ka.targets.cpu.codegen.memory.diagonals import Slopes, load_diagonals
from numba_ka.targets.cpu.codegen.memory.lookups import find_table, look_up
from numba_ka.targets.cpu.codegen.memory.masked_moves import Addresses, MaskedMoves, Rows
from numba_ka.targets.cpu.codegen.memory.misaligned import find_misalignment, load_misaligned
from numba_ka.targets.cpu.codegen.memory.prefetch import (
    Prefetcher,
    StatePrefetcher,
    prefetch_in_step,
    prefetch_walked_rows,
    slides,
    stays_near,
)
from numba_ka.targets.cpu.codegen.memory.runs import Run, find_runs
from numba_ka.targets.cpu.codegen.memory.scalar_indices import indexed_rows
from numba_ka.targets.cpu.codegen.memory.shared_distances import shared_addresses
from numba_ka.targets.cpu.codegen.memory.strides import find_steps, progression
from numba_ka.targets.cpu.codegen.memory.xor_permuted import Exchange, find_exchange


def is_scattered(shapes: Shapes, machine: Machine, access: Instr) -> bool:
    """Whether no contiguous or permuted access can serve a load or store."""
    pointer, element = access.args[0], accessed_element(access)
    if (pattern := shapes.of(pointer)) is None:
        return not find_exchange(shapes, pointer, byte_size(element))
    if access.op == "load" and shapes.of(access) is not None:
        return False
    return not (
        pattern.uniform or find_runs(pattern, byte_size(element), machine.register_bits // BITS[element])
    )


def is_strided(shapes: Shapes, machine: Machine, access: Instr) -> bool:
    """Whether a load or store leaves gaps between its lanes, which its neighbours might fill."""
    pattern, element = shapes.of(access.args[0]), accessed_element(access)
    if pattern is None or is_scattered(shapes, machine, access):
        return is_scattered(shapes, machine, access)
    if access.op == "load" and shapes.of(access) is not None:
        return False
    runs = find_runs(pattern, byte_size(element), machine.register_bits // BITS[element]) or []
    return any(len(set(run.places)) <= max(run.places) for run in runs)


class Memory:
    def __init__(
        self, values: Values, points_to: PointsTo, prefetcher: Prefetcher | None, invariant: Container[Instr]
    ) -> None:
        self.invariant = invariant
        self.values, self.points_to, self.prefetcher = values, points_to, prefetcher
        self.code, self.context, self.lanes = values.code, values.context, values.lanes
        self.moves, self.slopes = MaskedMoves(values.context), Slopes(values.shapes)

    def is_thread_owned(self, pointer: Value) -> bool:
        return self.points_to.spaces(pointer) <= {"shared", "private"}

    def addresses(self, pointer: Value) -> Addresses:
        """With 32-bit distances, a gather takes twice as many lanes."""
        values, pattern = self.values, self.values.shapes.of(pointer)
        if (
            pattern
            and not pattern.guess
            and not any(pattern.parts)
            and max(map(abs, pattern.offsets)) < 2**31
        ):
            step = pattern.offsets[-1] // max(self.lanes - 1, 1)
            even = all(offset == step * lane for lane, offset in enumerate(pattern.offsets))
            return Addresses(values.scalar(pointer), constants("i32", pattern.offsets), step=step * even)
        strided = progression(values, pointer) if find_steps(values.shapes, pointer) else None
        start, offsets = split_pointer(pointer)
        near = self.context.specialization.small or self.is_thread_owned(pointer)
        if not (offsets and near and values.shapes.is_uniform(start)):
            return Addresses(None, values.vector(pointer), strided)
        total = values.vector(offsets[0], "i32")
        for offset in offsets[1:]:
            total = self.code.binary("add", total, values.vector(offset, "i32"))
        return Addresses(
            values.scalar(start),
            total,
            strided,
            self._readable(start),
            isinstance(start, Buffer) and self._in_scratch(start),
        )

    def accessed(self, pointer: Value, mask: Reg | None, moved: int = 0) -> Addresses:
        """Those at which the lanes of `mask` make an access, some bytes from a pointer."""

        def anew() -> Addresses:
            addresses = self.addresses(pointer)
            if not moved:
                return addresses
            distances = self.code.offset(addresses.distances, moved)
            return addresses._replace(distances=distances, progression=None, step=0)

        return shared_addresses(self.values, pointer, moved, mask, anew)

    def last_address(self, pointer: Value) -> Reg:
        if self.values.shapes.is_uniform(pointer):
            return self.values.scalar(pointer)
        start, distances, *_ = self.addresses(pointer)
        last = self.code.lane(distances, self.lanes - 1)
        return self.code.offset(start, last) if start else last

    def _readable(self, start: Value) -> int:
        """An array without gaps starts with as many bytes as any of its rows has."""
        if not isinstance(start, Param):
            return LONGEST_GROUP * isinstance(start, Buffer)
        spec = dict(leaves(self.context.specialization.arguments)).get(start.parameter.path)
        if not isinstance(spec, ArraySpec):
            return 0
        return spec.dtype.itemsize if spec.layout == "A" else LONGEST_GROUP

    def row_addresses(self, group: InterleaveGroup, known: Field, mask: Reg | None) -> Rows:
        """For each lane the address of the group's first field, from that of another."""
        code, pointer = self.code, known.access.args[0]
        key, fixed = split_constant(pointer)
        if mask is None:  # all groups a constant apart can share them
            if ("lanes", key) not in code.remembered:
                code.remembered["lanes", key] = (
                    indexed_rows(self.values, self.invariant, pointer)
                    or self.moves.each_address(self.accessed(pointer, None)),
                    fixed,
                )
            rows, theirs = cast("tuple[Rows, int]", code.remembered["lanes", key])
            return rows.moved(fixed - theirs - known.offset)
        if (group, mask) not in code.remembered:
            first = self.accessed(pointer, mask, -known.offset)
            harmless = self.moves.without_mask(first, mask, group.extent, group.stores)
            code.remembered[group, mask] = self.moves.each_address(harmless)
        return cast("Rows", code.remembered[group, mask])

    def prefetch_rows(self, group: InterleaveGroup, known: Field) -> None:
        """Only where the rows fill most of the lines that they span."""
        pointer = known.access.args[0]
        pattern = self.values.shapes.of(pointer)
        if pattern is None or any(pattern.parts) or (group, "prefetched") in self.code.remembered:
            return
        self.code.remembered[group, "prefetched"] = True
        if pattern.span < self.lanes * (group.extent + CACHE_LINE):
            start = self.code.offset(self.values.scalar(pointer), min(pattern.offsets) - known.offset)
            self._touch(known.access, [(start, pattern.span + group.extent)])
        elif self.prefetcher and self.points_to.spaces(pointer) == {"global"}:
            prefetch_walked_rows(self.values, known.access)

    def load(self, instr: Instr, mask: Reg | None) -> None:
        pointer, code, values, element = instr.args[0], self.code, self.values, accessed_element(instr)
        if (result := values.shapes.of(instr)) is not None:
            values.bind_scalars(
                instr, [self._load_part(instr, result, lane, mask) for lane in result.leaders]
            )
            return

        def by_runs(runs: list[Run], scalars: list[Reg], spare: bool) -> Reg:
            self._prefetch(instr, runs, scalars)
            return code.join([self._load_run(instr, run, scalars, mask, spare) for run in runs])

        def by_exchange(exchange: Exchange, spare: bool) -> Reg:
            wanted = None if spare or mask is None else exchange.swap(values, mask)
            block = self.moves.read(element, self.lanes, exchange.block(values), wanted, instr.alignment)
            return exchange.swap(values, block)

        def gather(usual: bool) -> Reg:
            addresses, machine = self.accessed(pointer, mask), self.context.machine
            follows = addresses.start and self.lanes > 1 and self.slopes.of(pointer) == byte_size(element)
            is_own = "private" in self.points_to.spaces(pointer)  # then its lanes follow whatever the index
            if follows and not is_own and machine.masks_cheaply(BITS[element], store=False):
                self.context.remarks.add(
                    instr, "two masked loads where neighbours' addresses are consecutive"
                )
                return load_diagonals(
                    self.moves,
                    element,
                    addresses,
                    mask,
                    instr.alignment,
                    partial(self._touch_diagonal, instr),
                )
            needed = None if usual and self.has_margin(pointer) else mask
            return self.moves.gather(element, addresses, needed, instr.alignment, usual)

        def by_lanes(usual: bool) -> Reg:
            table = find_table(values.widths, self.context.machine, self.context.specialization, instr)
            if not (usual and table):
                return gather(usual)
            self.context.remarks.add(instr, "permuted load: registers hold the whole table")
            return look_up(values, self.moves, instr, table, mask, partial(gather, False))

        loaded = self._access(instr, lambda _: True, by_runs, by_exchange, by_lanes)
        if mask and instr.type in FLOATS and "private" in self.points_to.spaces(pointer):
            loaded = code.select(mask, loaded, 0.0)  # stale bits are often denormals, which are slow
        values.bind_vector(instr, code.resize(loaded, instr.type))

    def store(self, instr: Instr, mask: Reg | None) -> None:
        (pointer, value), code, values = instr.args, self.code, self.values
        if values.shapes.is_uniform(pointer):
            stored = values.operand(value)
            if stored.lanes:  # only one lane can be active without a race
                stored = code.lane(stored, code.first_active(mask))
            code.store(stored, values.scalar(pointer), instr.alignment)
            return
        vector = code.resize(values.vector(value), accessed_element(instr), "zext")
        private = self.points_to.spaces(pointer) == {"private"}  # with plain stores, it can live in registers

        def by_runs(runs: list[Run], scalars: list[Reg], spare: bool) -> None:
            streams = None if mask else self._streams(instr, runs, scalars)
            cached = streams and code.negate(streams)
            self._prefetch(instr, runs, scalars, cached)
            code.either(
                cached,
                partial(through_the_caches, runs, scalars, spare),
                partial(streaming.stream, self.context, vector, runs, scalars),
            )

        def through_the_caches(runs: list[Run], scalars: list[Reg], spare: bool) -> None:
            for run in runs:
                window = code.shuffle(vector, run.lane_of_place(self.lanes))
                address = code.offset(scalars[run.part], run.offset)
                rewrite = spare and (
                    private or not self.context.machine.masks_cheaply(BITS[vector.element], store=True)
                )
                self.moves.write(window, address, self._window_mask(run, mask), instr.alignment, rewrite)

        def by_exchange(exchange: Exchange, spare: bool) -> None:
            wanted = mask and exchange.swap(values, mask)
            self.moves.write(
                exchange.swap(values, vector), exchange.block(values), wanted, instr.alignment, spare
            )

        def by_lanes(usual: bool) -> None:
            self.moves.scatter(vector, self.addresses(pointer), mask, instr.alignment)

        self._access(instr, lambda run: run.one_to_one, by_runs, by_exchange, by_lanes)

    def _access(
        self,
        instr: Instr,
        usable: Callable[[Run], bool],
        by_runs: Callable[[list[Run], list[Reg], bool], Any],
        by_exchange: Callable[[Exchange, bool], Any],
        by_lanes: Callable[[bool], Any],
    ) -> Any:
        pointer, element, remark = (
            instr.args[0],
            accessed_element(instr),
            partial(self.context.remarks.add, instr),
        )
        pattern, size = self.values.shapes.of(pointer), byte_size(element)
        slow = "gather" if instr.op == "load" else "scatter"
        if pattern is None:
            if exchange := find_exchange(self.values.shapes, pointer, size):
                remark(f"permuted {instr.op}")
                return by_exchange(exchange, self._in_scratch(pointer))
            remark(f"{slow}: neighbouring items' addresses depend on data or on a run-time stride")
            return by_lanes(True)
        runs = find_runs(pattern, size, self.context.machine.register_bits // BITS[element]) or []
        whole_row = len(runs) == 1 and runs[0].contiguous and self.points_to.spaces(pointer) == {"private"}
        spare = whole_row or self.has_margin(pointer)
        if not runs or not all(map(usable, runs)):
            remark(
                f"{slow}: the addresses of {self.lanes} neighbouring items span {pattern.span + size} bytes"
            )
            return by_lanes(not pattern.guess)
        kind = "contiguous" if all(run.contiguous or run.width == 1 for run in runs) else "shuffled"
        remark(f"{kind} {instr.op}" + f", or a {slow} where the index wraps or is clamped" * pattern.guess)
        scalars, holds = self.values.scalars(pointer)
        return self.code.either(holds, lambda: by_runs(runs, scalars, spare), lambda: by_lanes(False))

    def _prefetch(self, instr: Instr, runs: list[Run], scalars: list[Reg], wanted: Reg | None = None) -> None:
        size = byte_size(accessed_element(instr))
        windows = [(self.code.offset(scalars[r.part], r.offset), r.width * size) for r in runs if r.width > 1]
        self._touch(instr, windows, wanted)

    def _touch(self, instr: Instr, windows: list[tuple[Reg, int]], wanted: Reg | None = None) -> None:
        pointer = instr.args[0]
        if (
            self.prefetcher
            and not self.prefetcher.is_served(pointer)
            and windows
            and self.points_to.spaces(pointer) == {"global"}
            and not slides(self.values, instr)
            and not stays_near(self.values, instr)
        ):
            self.prefetcher.touch(pointer, windows, self.values.in_loop(instr), wanted)

    def _touch_diagonal(self, load: Instr, number: int, address: Reg) -> None:
        """An index wraps or is clamped once a row, so the next such load lies as far on as this one did."""
        if self.points_to.spaces(load.args[0]) != {"global"}:
            return
        length = self.lanes * byte_size(accessed_element(load))
        if self.values.shapes.of(load.args[0]):
            prefetch_in_step(self.code, address, length)
        elif number:
            self._touch(load, [(address, length)])

    def _streams(self, store: Instr, runs: list[Run], scalars: list[Reg]) -> Reg | None:
        """The test for a store to bypass the caches, or None if it never should."""
        roots, size = self.points_to.of(store.args[0]), byte_size(accessed_element(store))
        if not (isinstance(self.prefetcher, StatePrefetcher) and roots and roots <= self.context.streamable):
            return None
        if self.values.in_loop(store) or not streaming.fill_lines(runs, size):
            return None
        return streaming.is_worthwhile(self.context, self.prefetcher.step(store.args[0]), runs, scalars, size)

    def _in_scratch(self, pointer: Value) -> bool:
        return self.is_thread_owned(pointer) and self.points_to.of(pointer).isdisjoint(
            self.values.stack_buffers
        )

    def has_margin(self, pointer: Value) -> bool:
        """Whether every lane's address may be read and rewritten, given that one lane is active."""
        pattern = self.values.shapes.of(pointer)
        return bool(
            pattern and not any(pattern.parts) and 2 * pattern.span < MARGIN and self._in_scratch(pointer)
        )

    def _load_part(self, instr: Instr, result: Pattern, lane: int, mask: Reg | None) -> Reg:
        code, address = self.code, self.values.in_lane(instr.args[0], lane)
        if mask is not None and any(result.parts) and not self.has_margin(instr.args[0]):
            members = constants("i1", [part == result.parts[lane] for part in result.parts])
            address = self._harmless(address, code.binary("and", mask, members))
        return code.load(instr.type, 0, address, instr.alignment)

    def _harmless(self, address: Reg, mask: Reg) -> Reg:
        """The address, or one that is safe to read if no lane wants it."""
        return self.code.select(self.code.any(mask), address, self.moves.zeros())

    def _load_run(self, instr: Instr, run: Run, scalars: list[Reg], mask: Reg | None, spare: bool) -> Reg:
        code, element = self.code, accessed_element(instr)
        address = code.offset(scalars[run.part], run.offset)
        if run.width == 1:
            if mask is not None and not spare:
                address = self._harmless(address, code.shuffle(mask, run.lanes))
            return code.splat(code.load(element, 0, address, instr.alignment), len(run.lanes))
        if spare and (shift := find_misalignment(self.values, instr.args[0], run, byte_size(element))):
            return load_misaligned(code, element, run.width, address, shift)
        wanted = None if spare else self._window_mask(run, mask)
        return code.shuffle(self.moves.read(element, run.width, address, wanted, instr.alignment), run.places)

    def _window_mask(self, run: Run, mask: Reg | None) -> Reg | None:
        """A place is wanted if any of its lanes is active."""
        if mask is not None:
            masks = (self.code.shuffle(mask, order) for order in run.lanes_of_places(self.lanes))
            return reduce(partial(self.code.binary, "or"), masks)
        order = run.lane_of_place(self.lanes)
        return constants("i1", [lane < self.lanes for lane in order]) if self.lanes in order else None
