"""A native function that launches a kernel described by one string of bytes.

Passing `cuLaunchKernel` its eleven arguments from Python would take as long as the launch itself.
"""

from __future__ import annotations

import ctypes
import struct
from ctypes import c_char_p, c_int, c_void_p
from functools import cache

from numba_ka.targets.cuda import driver
from numba_ka.targets.cuda.grid import XYZ

_FIELDS = ("function", "context", "gx", "gy", "gz", "bx", "by", "bz", "shared", "count")
_HEADER = struct.Struct(f"<{len(_FIELDS)}Q")
CAPTURED = -1


def header(function: int, context: int, grid: XYZ, block: XYZ, shared_bytes: int, parameters: int) -> bytes:
    """An order is this, and then an 8-byte slot for each parameter."""
    return _HEADER.pack(function, context, *grid, *block, shared_bytes, parameters)


def _source() -> str:
    def address(name: str) -> str:
        return f"inttoptr (i64 {ctypes.cast(getattr(driver.library(), name), c_void_p).value} to ptr)"

    loads = "".join(
        f"%{field}.at = getelementptr i64, ptr %order, i32 {position}\n"
        f"%{field} = load {'ptr' if position < 2 else 'i32'}, ptr %{field}.at\n"
        for position, field in enumerate(_FIELDS)
    )
    return f"""
    define i32 @fire(ptr %order, ptr %stream) {{
        %status = call i32 @fire_and_record(ptr %order, ptr %stream, ptr null)
        ret i32 %status
    }}

    define i32 @fire_and_record(ptr %order, ptr %stream, ptr %event) {{
    start:
        {loads}
        %slots = getelementptr i64, ptr %order, i32 {len(_FIELDS)}
        %found = alloca ptr
        %capture = alloca i32
        %pointers = alloca ptr, i32 %count
        br label %point
    point:
        %index = phi i32 [0, %start], [%next, %point]
        %slot = getelementptr i64, ptr %slots, i32 %index
        %pointer = getelementptr ptr, ptr %pointers, i32 %index
        store ptr %slot, ptr %pointer
        %next = add i32 %index, 1
        %more = icmp ult i32 %next, %count
        br i1 %more, label %point, label %look
    look:
        store ptr null, ptr %found
        call i32 {address("cuCtxGetCurrent")}(ptr %found)
        %current = load ptr, ptr %found
        %same = icmp eq ptr %current, %context
        br i1 %same, label %launch, label %push
    push:
        call i32 {address("cuCtxPushCurrent_v2")}(ptr %context)
        br label %launch
    launch:
        %launched = call i32 {address("cuLaunchKernel")}(ptr %function, i32 %gx, i32 %gy, i32 %gz,
            i32 %bx, i32 %by, i32 %bz, i32 %shared, ptr %stream, ptr %pointers, ptr null)
        %failed = icmp ne i32 %launched, 0
        %eventless = icmp eq ptr %event, null
        %finished = or i1 %failed, %eventless
        br i1 %finished, label %leave, label %ask
    ask:
        store i32 0, ptr %capture
        call i32 {address("cuStreamIsCapturing")}(ptr %stream, ptr %capture)
        %state = load i32, ptr %capture
        %captured = icmp ne i32 %state, 0
        br i1 %captured, label %leave, label %record
    record:
        %recorded = call i32 {address("cuEventRecord")}(ptr %event, ptr %stream)
        br label %leave
    leave:
        %status = phi i32 [%launched, %launch], [{CAPTURED}, %ask], [%recorded, %record]
        br i1 %same, label %done, label %pop
    pop:
        call i32 {address("cuCtxPopCurrent_v2")}(ptr %found)
        br label %done
    done:
        ret i32 %status
    }}"""


class Launcher:
    """Its functions take an order and a stream, and give the driver's status.

    `fire_and_record` also takes an event to record afterwards. If the stream is being captured, it does not,
    and gives CAPTURED.
    """

    def __init__(self) -> None:
        import llvmlite.binding as llvm

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        module = llvm.parse_assembly(_source(), context=llvm.create_context())
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(opt=1, jit=True)
        self._engine = llvm.create_mcjit_compiler(module, machine)
        self._engine.finalize_object()
        self.fire, self.fire_and_record = (
            ctypes.CFUNCTYPE(c_int, c_char_p, *[c_void_p] * handles)(self._engine.get_function_address(name))
            for name, handles in (("fire", 1), ("fire_and_record", 2))
        )


launcher = cache(Launcher)  # first called while a kernel loads, which holds the compiler's lock
