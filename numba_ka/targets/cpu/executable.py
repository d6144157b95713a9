"""A compiled CPU kernel in this process."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from numba_ka.interface.barrier_error import divergence_error
from numba_ka.interface.base import Executable, Shortcut
from numba_ka.interface.launch import Launch, slot
from numba_ka.interface.metering import Meter, clock
from numba_ka.interface.reports import deliver
from numba_ka.native import jit
from numba_ka.source import Location
from numba_ka.targets.cpu.atomics import AtomicsCode, AtomicsTables
from numba_ka.targets.cpu.entry import Entry
from numba_ka.targets.cpu.fast_path import make_shortcut
from numba_ka.targets.cpu.native.library import library
from numba_ka.targets.cpu.native.records import NOT_QUICK, Plan
from numba_ka.targets.cpu.pool import pool

if TYPE_CHECKING:
    from numba_ka.ir.program import Facts

ENTRY = "ka_run"
DIVERGENCE = -1  # the report's index when items wait at different barriers
DIVERGENCE_WORDS = 5

# Amounts of work, in instructions of one item.
_TINY_WORK = 2**15
_SMALL_WORK = 2**17
_FIRST_CHUNK_WORK = 2**16
_MAX_CHUNK_WORK = 2**25
# Items with loops can turn slow at any point, and Ctrl-C waits for the end of a chunk.
_MAX_CHUNK_ITEMS_WITH_LOOPS = 4096
_ITEM_GRAIN = 64

# (index into Facts.reports, the address of its words). It raises to stop the launch.
ReportHandler = Callable[[int, int], None]


class ObjectCode(NamedTuple):
    """What the disk cache keeps of a kernel."""

    image: bytes  # an object file
    scratch_bytes: int
    cost: int | None  # instructions an item; None with loops of unknown length
    barriers: tuple[Location, ...]
    groupsize: tuple[int, ...]
    atomics: AtomicsCode = AtomicsCode()
    strip: int = 0  # items that take each round of a loop together, so that fewer at a time are slower


class CpuExecutable(Executable):
    times_itself = True

    def __init__(
        self, code: ObjectCode, name: str, facts: Facts, symbols: dict[str, int] | None = None
    ) -> None:
        super().__init__(name, facts)
        self.on_report: ReportHandler = partial(_report, name, facts, code.barriers)
        self._native = library()
        self._loaded = jit.Loaded(code.image, [ENTRY, *code.atomics.routines], symbols)
        self._atomics = AtomicsTables(code.atomics, self._loaded.addresses)
        self._plan = _plan(code, facts, self._loaded.addresses[ENTRY])
        self._on_timed = partial(_record_time, self.meter)
        self._plan.atomics, self._plan.on_timed = self._atomics.address, id(self._on_timed)

    def launch(self, launch: Launch) -> None:
        self.bind(launch)()

    def bind(self, launch: Launch) -> Callable[[], None]:
        return self.bind_slots(launch, launch.pack(self.facts.parameters), self.on_report)

    def bind_slots(
        self, launch: Launch, slots: bytes, on_report: ReportHandler, *, serial: bool = False
    ) -> Callable[[], None]:
        """For a subclass with more slots or its own reports. `serial` runs in order, on this thread."""
        plan = self._plan
        if serial or len(slots) != 8 * plan.slot_count:
            plan = Plan.from_buffer_copy(plan)
            plan.slot_count = len(slots) // 8
            plan.serial = serial
        total = launch.geometry.groups if self.facts.uses_groups else launch.geometry.items
        heading = slot("i64", plan.address) + slot("i64", total)
        packed = ctypes.create_string_buffer(heading + slots + self._atomics.spans(launch))
        return self._native.builtin(
            "run_bound", ctypes.addressof(packed), on_report, self, plan, packed, launch
        )

    def shortcut(self, launch: Launch) -> Shortcut | None:
        return make_shortcut(launch, self.facts.written, partial(self.entry, launch))

    def entry(self, launch: Launch) -> Entry:
        """For launches like this one from native code."""
        return Entry(launch, self.facts, self._plan, self._atomics.arrays, self.on_report, self)


def _plan(code: ObjectCode, facts: Facts, entry: int) -> Plan:
    unit_items = math.prod(code.groupsize) if facts.uses_groups else 1
    plan = Plan(
        pool=pool().record.address,
        entry=entry,
        scratch_bytes=code.scratch_bytes,
        slot_count=len(facts.parameters),
        small_units=1,
        grain=1 if facts.uses_groups else _ITEM_GRAIN,
        first_chunk=1,
        max_chunk=max(_MAX_CHUNK_ITEMS_WITH_LOOPS // unit_items, 1),
        quick_magnitude=NOT_QUICK,
    )
    if code.cost is not None:
        unit_work = max(int(code.cost), 1) * unit_items
        plan.tiny_units = _TINY_WORK // unit_work
        plan.small_units = max(_SMALL_WORK // unit_work, 1)
        plan.first_chunk = max(_FIRST_CHUNK_WORK // unit_work, 1)
        plan.max_chunk = max(_MAX_CHUNK_WORK // unit_work, 1)
    plan.least_chunk = max(plan.first_chunk // 8, code.strip)
    plan.first_chunk = max(plan.first_chunk, code.strip)
    return plan


def _record_time(meter: Meter, age: int, duration: int) -> None:
    meter.record("launch", clock() - age, duration)


def read_words(address: int, count: int) -> list[int]:
    return memoryview(ctypes.string_at(address, 8 * count)).cast("q").tolist() if count else []


def _report(kernel: str, facts: Facts, barriers: Sequence[Location], index: int, address: int) -> None:
    if index != DIVERGENCE:
        deliver(kernel, facts, [(index, read_words(address, facts.reports[index][0].words))])
        return
    first, second, group, first_item, second_item = read_words(address, DIVERGENCE_WORDS)
    raise divergence_error(kernel, group, (first_item, second_item), (barriers[first], barriers[second]))
