"""Loads and stores: contiguous runs where the address has a pattern, gathers and scatters where not."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from numba_ka.lowering.analysis.memory import Origins, split_pointer
from numba_ka.lowering.ssa.model import BITS, Instr, Value, byte_size
from numba_ka.targets.cpu.codegen.context import MARGIN
from numba_ka.targets.cpu.codegen.patterns import Pattern
from numba_ka.targets.cpu.codegen.text import Reg, constants, zero
from numba_ka.targets.cpu.codegen.values import Values

_SHORTEST_RUN = 4
_SPARSEST_WINDOW = 4  # elements read for each one wanted


class Run(NamedTuple):
    """Neighbouring lanes whose addresses lie in one short window."""

    lanes: range
    part: int
    offset: int  # of the window, in bytes from the part's scalar
    places: tuple[int, ...]  # for each lane, its element of the window

    @property
    def width(self) -> int:
        return 1 << max(self.places).bit_length()

    @property
    def contiguous(self) -> bool:
        return self.places == tuple(range(len(self.lanes)))

    @property
    def one_to_one(self) -> bool:
        return len(set(self.places)) == len(self.places)


def find_runs(
    pattern: Pattern, size: int, register_lanes: int, lanes: range | None = None
) -> list[Run] | None:
    lanes = lanes or range(len(pattern.parts))
    offsets = pattern.offsets[lanes.start : lanes.stop]
    least = min(offsets)
    if len(set(pattern.parts[lanes.start : lanes.stop])) == 1 and not any(
        (o - least) % size for o in offsets
    ):
        run = Run(lanes, pattern.parts[lanes.start], least, tuple((o - least) // size for o in offsets))
        compact = len(lanes) <= register_lanes and run.width <= _SPARSEST_WINDOW * len(lanes)
        if run.contiguous or run.width == 1 or compact:
            return [run]
    if len(lanes) <= _SHORTEST_RUN:
        return None
    half = len(lanes) // 2
    first, second = (find_runs(pattern, size, register_lanes, side) for side in (lanes[:half], lanes[half:]))
    return first + second if first and second else None


class Memory:
    def __init__(self, values: Values, origins: Origins) -> None:
        self.values, self.origins = values, origins
        self.code, self.context, self.lanes = values.code, values.context, values.lanes

    def is_thread_owned(self, pointer: Value) -> bool:
        return self.origins.spaces(pointer) <= {"shared", "private"}

    def pointers(self, pointer: Value) -> Reg:
        """One address a lane. With 32-bit offsets, a gather takes twice as many lanes."""
        start, offsets = split_pointer(pointer)
        near = self.context.specialization.small or self.is_thread_owned(pointer)
        if not (offsets and near and self.values.shapes.is_uniform(start)):
            return self.values.vector(pointer)
        total = self.values.vector(offsets[0], "i32")
        for offset in offsets[1:]:
            total = self.code.binary("add", total, self.values.vector(offset, "i32"))
        return self.code.offset(self.values.scalar(start), self.code.resize(total, "i64"))

    def load(self, instr: Instr, mask: Reg | None) -> None:
        pointer, code = instr.args[0], self.code
        if (result := self.values.shapes.of(instr)) is not None:
            self.values.bind_scalars(
                instr, [self._load_part(instr, result, lane, mask) for lane in result.leaders]
            )
            return
        element = "i8" if instr.type == "i1" else instr.type

        def gather() -> Reg:
            pointers = self.pointers(pointer)
            callee = f"llvm.masked.gather.{zero(element, self.lanes).suffix}.{pointers.suffix}"
            operands = (_aligned(pointers, instr.attr), self._or_all(mask), zero(element, self.lanes))
            return self._masked_call(callee, element, self.lanes, pointers, *operands)

        def usable(run: Run, spare: bool) -> bool:
            return mask is None or spare or run.one_to_one or run.width == 1

        def read(runs: list[Run], scalars: list[Reg], spare: bool) -> Reg:
            pieces = [
                self._load_run(element, run, scalars, None if spare else mask, instr.attr, spare)
                for run in runs
            ]
            return code.join(pieces)

        vector = self._access(instr, element, usable, read, gather)
        self.values.bind_vector(instr, code.resize(vector, instr.type))

    def store(self, instr: Instr, mask: Reg | None) -> None:
        (pointer, value), code = instr.args, self.code
        if self.values.shapes.is_uniform(pointer):
            stored = self.values.operand(value)
            if stored.lanes:  # only one lane can be active without a race
                stored = code.lane(stored, code.first_active(mask))
            code.store(stored, self.values.scalar(pointer), instr.attr)
            return
        vector = self.values.vector(value)
        vector = code.resize(vector, "i8", "zext") if value.type == "i1" else vector

        def scatter() -> None:
            pointers = self.pointers(pointer)
            callee = f"llvm.masked.scatter.{vector.suffix}.{pointers.suffix}"
            self._masked_call(
                callee, "void", 0, pointers, vector, _aligned(pointers, instr.attr), self._or_all(mask)
            )

        def write(runs: list[Run], scalars: list[Reg], spare: bool) -> None:
            for run in runs:
                order = self._lane_of_place(run)
                address = code.offset(scalars[run.part], run.offset)
                self.write(
                    code.shuffle(vector, order), address, self._window_mask(run, mask), instr.attr, spare
                )

        self._access(instr, vector.element, lambda run, _: run.one_to_one, write, scatter)

    def _access(
        self,
        instr: Instr,
        element: str,
        usable: Callable[[Run, bool], bool],
        by_runs: Callable[[list[Run], list[Reg], bool], Any],
        by_lanes: Callable[[], Any],
    ) -> Any:
        pointer, notes = instr.args[0], self.context.notes
        pattern, slow = self.values.shapes.of(pointer), "gather" if instr.op == "load" else "scatter"
        if pattern is None:
            notes.add(instr, f"{slow}: neighbouring items' addresses depend on data or on a run-time stride")
            return by_lanes()
        size = byte_size(element)
        runs = find_runs(
            pattern, size, max(self.context.machine.register_bits // BITS[element], _SHORTEST_RUN)
        )
        spare = bool(runs) and not any(pattern.parts) and self._has_margin(pointer, pattern, runs or [], size)
        if not runs or not all(usable(run, spare) for run in runs):
            step = pattern.offsets[1] - pattern.offsets[0]
            notes.add(instr, f"{slow}: neighbouring items' addresses are {step} bytes apart")
            return by_lanes()
        kind = "contiguous" if all(run.contiguous or run.width == 1 for run in runs) else "shuffled"
        notes.add(
            instr, f"{kind} {instr.op}" + f", or a {slow} where the index wraps or is clamped" * pattern.guess
        )
        scalars, holds = self.values.scalars(pointer)
        return self.code.either(holds, lambda: by_runs(runs, scalars, spare), by_lanes)

    def _has_margin(self, pointer: Value, pattern: Pattern, runs: list[Run], size: int) -> bool:
        """Whether whole windows may be read and rewritten, though some of their lanes are inactive."""
        if self.origins.of(pointer) <= self.values.stack_buffers.keys():
            return len(runs) == 1 and runs[0].contiguous
        reach = max(run.offset + run.width * size for run in runs) - min(pattern.offsets)
        return self.is_thread_owned(pointer) and reach <= MARGIN

    def _load_part(self, instr: Instr, result: Pattern, lane: int, mask: Reg | None) -> Reg:
        code, address = self.code, self.values.in_lane(instr.args[0], lane)
        if mask is not None and any(result.parts):
            members = constants("i1", [part == result.parts[lane] for part in result.parts])
            address = self._harmless(address, code.binary("and", mask, members))
        return code.load(instr.type, 0, address, instr.attr)

    def _harmless(self, address: Reg, mask: Reg) -> Reg:
        """The address, or one that is safe to read if no lane wants it."""
        self.code.globals["nothing"] = "@nothing = private constant [8 x i8] zeroinitializer, align 64"
        return self.code.select(self.code.any(mask), address, Reg("ptr", 0, "@nothing"))

    def _load_run(
        self, element: str, run: Run, scalars: list[Reg], mask: Reg | None, alignment: int, spare: bool
    ) -> Reg:
        code = self.code
        address = code.offset(scalars[run.part], run.offset)
        if run.width == 1:
            if mask is not None:
                address = self._harmless(address, code.shuffle(mask, run.lanes))
            return code.splat(code.load(element, 0, address, alignment), len(run.lanes))
        wanted = None if spare else self._window_mask(run, mask)
        return code.shuffle(self.read(element, run.width, address, wanted, alignment), run.places)

    def _lane_of_place(self, run: Run) -> list[int]:
        lanes = dict(zip(run.places, run.lanes, strict=True))
        return [lanes.get(place, self.lanes) for place in range(run.width)]

    def _window_mask(self, run: Run, mask: Reg | None) -> Reg | None:
        order = self._lane_of_place(run)
        if mask is not None:
            return self.code.shuffle(mask, order)
        return constants("i1", [lane < self.lanes for lane in order]) if self.lanes in order else None

    def _or_all(self, mask: Reg | None) -> Reg:
        return mask or constants("i1", [1] * self.lanes)

    def _masked_call(self, callee: str, element: str, lanes: int, pointer: Reg, *operands: Reg | str) -> Reg:
        types = ", ".join(operand.type if isinstance(operand, Reg) else pointer.type for operand in operands)
        self.code.globals[callee] = f'declare {zero(element, lanes).type} @"{callee}"({types})'
        return self.code.call(callee, element, lanes, *operands)

    def _all_or_costly(self, mask: Reg, element: str, store: bool) -> Reg | None:
        """A test for a full mask, on machines where skipping the mask pays."""
        if self.context.machine.masks_cheaply(BITS[element], store) or not mask.name.startswith("%"):
            return None
        return self.code.reduce("and", mask)

    def read(self, element: str, lanes: int, address: Reg, mask: Reg | None, alignment: int) -> Reg:
        def plain() -> Reg:
            return self.code.load(element, lanes, address, alignment)

        def masked() -> Reg:
            assert mask is not None
            blank = zero(element, lanes)
            callee = f"llvm.masked.load.{blank.suffix}.p0"
            return self._masked_call(
                callee, element, lanes, address, _aligned(address, alignment), mask, blank
            )

        if mask is None:
            return plain()
        full = self._all_or_costly(mask, element, store=False)
        return self.code.either(full, plain, masked) if full else masked()  # type: ignore[no-any-return]

    def write(self, vector: Reg, address: Reg, mask: Reg | None, alignment: int, spare: bool) -> None:
        """With `spare`, inactive lanes are rewritten: a later load can then take its data from this store."""
        code = self.code
        if mask is not None and spare:
            vector, mask = code.select(mask, vector, code.load(*vector[:2], address, alignment)), None

        def masked() -> None:
            assert mask is not None
            callee = f"llvm.masked.store.{vector.suffix}.p0"
            self._masked_call(callee, "void", 0, address, vector, _aligned(address, alignment), mask)

        full = mask and self._all_or_costly(mask, vector.element, store=True)
        if mask is not None and full is None:
            masked()
        else:
            code.either(full, lambda: code.store(vector, address, alignment), masked)


def _aligned(pointer: Reg, alignment: int) -> str:
    return f"{pointer.type} align {alignment} {pointer.name}"
