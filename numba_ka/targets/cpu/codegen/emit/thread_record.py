"""Some bytes for each thread, which hold what it has learnt of a kernel's speed from launch to launch."""

from __future__ import annotations

from numba_ka.ir.model import byte_size
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg

_THREAD_BITS, _RECORD_BYTES = 7, 128


class ThreadRecord:
    """Threads are told apart by their stacks. Two that share a record only choose less well."""

    def __init__(self, code: Code) -> None:
        self.code, name = code, code.fresh("records")[1:]
        size = _RECORD_BYTES << _THREAD_BITS
        code.globals[name] = f"@{name} = internal global [{size} x i8] zeroinitializer, align 64"
        stack = code.binary("lshr", code.cast("ptrtoint", code.allocate("i8"), "i64"), 20)
        thread = code.binary("lshr", code.binary("mul", stack, 0x9E3779B97F4A7C15), 64 - _THREAD_BITS)
        self.address = code.offset(Reg("ptr", 0, "@" + name), code.binary("mul", thread, _RECORD_BYTES))

    def read(self, element: str, offset: Reg | int) -> Reg:
        pointer = self.code.offset(self.address, offset)
        return self.code.let(
            element, 0, f"load atomic {element}, {pointer} monotonic, align {byte_size(element)}"
        )

    def word(self, offset: int) -> Reg:
        return self.read("i64", offset)

    def set(self, offset: Reg | int, value: Reg) -> None:
        pointer = self.code.offset(self.address, offset)
        self.code.do(f"store atomic {value}, {pointer} monotonic, align {byte_size(value.element)}")
