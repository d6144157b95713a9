"""What all the code of one kernel shares while it is generated."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from numba_ka.ir.llvm.writer import byte_string
from numba_ka.ir.model import Buffer, Const, Instr, Param, Value
from numba_ka.specialization import Parameter, Specialization
from numba_ka.targets.cpu.codegen.emit.logs import EntryKind, Log
from numba_ka.targets.cpu.codegen.emit.machine import CACHE_LINE, Machine
from numba_ka.targets.cpu.codegen.emit.remarks import Remarks
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, Variable, constant

# Spare bytes around each buffer, so that a vector with one lane inside may be accessed without a mask.
MARGIN = 4096 + 256
FUEL = 2**22  # see `polling`
CALLBACK, CALLBACK_CONTEXT = Reg("ptr", 0, "%report"), Reg("ptr", 0, "%context")
_EXIT = "%exit"


class ScalarUpdates(NamedTuple):
    """What a loop over single items has settled about its privatised atomics."""

    origins: Mapping[Value, Reg] = {}  # of the arrays whose updates skip the log
    polls: bool = False  # its loops ask whether to stop
    logged: bool = False  # each update may call out, so unrolling would gain nothing


@dataclass
class Context:
    machine: Machine
    specialization: Specialization
    prints: bool = False
    code: Code = field(default_factory=Code)
    remarks: Remarks = field(default_factory=Remarks)
    inputs: dict[Value, Reg] = field(default_factory=dict)  # parameters and buffers
    rounds: set[Value] = field(default_factory=set)  # the parameters that `strips` changes during a launch
    scratch: dict[Reg, int] = field(default_factory=dict)  # each area, and where it starts
    scratch_bytes: int = 0
    privatised: dict[Value, Instr] = field(default_factory=dict)  # each such array, and one of its atomics
    logs: dict[tuple[Value, EntryKind], Log] = field(default_factory=dict)  # by array and kind
    scalar_updates: ScalarUpdates = field(default_factory=ScalarUpdates)
    workspaces: dict[object, list[Reg]] = field(default_factory=dict)  # areas for matrix products
    alone: Reg | None = None  # where a word says that atomics need no lock
    epilogue: list[Callable[[], None]] = field(default_factory=list)  # writes what must precede any return
    has_scalar_version: bool = False  # in which LLVM may find vectors
    strip: int = 0  # items that take each round of a loop together
    streamable: set[Value] = field(default_factory=set)  # this and the rest are for `streaming`
    streamed: bool = False
    groups_a_row: Reg = field(default=constant("i64", 1))

    def __post_init__(self) -> None:
        self.stop: Variable = self.code.initialised(constant("i32", 0))
        self.result: Variable = self.code.initialised(constant("i32", 0))
        self.fuel: Variable = self.code.initialised(constant("i64", FUEL))

    def extents(self) -> list[Reg]:
        """Of the launch, for a kernel without groups."""
        words = {value.parameter: reg for value, reg in self.inputs.items() if isinstance(value, Param)}
        return [
            words[Parameter("ndrange", "i64", (), axis)] for axis in range(len(self.specialization.groupsize))
        ]

    def reserve(self, size: int, margin: int = 0) -> Reg:
        """An area of the thread's scratch memory. As a parameter, it can be marked as aliasing nothing."""
        area = Reg("ptr", 0, self.code.fresh("area"))
        self.scratch[area] = self.scratch_bytes + margin
        self.scratch_bytes += size + -size % 64 + 2 * margin
        return area

    def reserve_cleared_word(self) -> Reg:
        """It is 0 when a thread starts on a launch. Atomics have that place for their own state."""
        assert not self.privatised
        self.scratch = {area: start + CACHE_LINE for area, start in self.scratch.items()}
        self.scratch[word := Reg("ptr", 0, self.code.fresh("area"))] = 0
        self.scratch_bytes += CACHE_LINE
        return word

    def log(self, array: Value, width: int = 1, fixed: Const | None = None) -> Log:
        """Of a privatised array."""
        code, kind = self.code, EntryKind.of(self.privatised[array], width, self.specialization.small, fixed)
        if (array, kind) not in self.logs:
            area = self.reserve(kind.log_bytes)
            filled, applied = code.static("i64"), code.static("i64")
            self.logs[array, kind] = Log(code, self.machine, kind, area, filled, applied)
        return self.logs[array, kind]

    def address(self, buffer: Buffer) -> Reg:
        if buffer not in self.inputs:
            if buffer.space == "constant":
                name = self.code.fresh("table")[1:]
                data = byte_string(buffer.data + bytes(-buffer.size % (2 * CACHE_LINE)))  # for `lookups`
                self.code.globals[name] = f"@{name} = private constant {data}, align 64"
                self.inputs[buffer] = Reg("ptr", 0, "@" + name)
            else:
                self.inputs[buffer] = self.reserve(buffer.size, MARGIN)
        return self.inputs[buffer]

    def report(self, index: int, words: list[Reg]) -> None:
        """Call the host. If it asks to stop, the launch ends after this group."""
        code = self.code
        record = code.allocate(f"[{len(words) + 1} x i64]")
        for position, word in enumerate(words):
            code.store(word, code.offset(record, 8 * position))
        answer = code.let(
            "i32", 0, f"call i32 {CALLBACK.name}({CALLBACK_CONTEXT}, i64 {index}, {record}) cold"
        )
        code.set(self.stop, code.binary("or", code.get(self.stop), answer))

    def return_if_stopped(self) -> None:
        self.return_if(self.code.get(self.stop))

    def return_if(self, answer: Reg) -> None:
        with self.code.when(self.code.compare("ne", answer, 0), likely=False):
            self.code.set(self.result, constant("i32", 1))
            self.code.jump(_EXIT)

    def finish(self) -> None:
        self.code.jump(_EXIT, then=_EXIT)
        for write in self.epilogue:
            write()
        for log in self.logs.values():
            log.drain_above(0)
        self.code.do(f"ret {self.code.get(self.result)}")
