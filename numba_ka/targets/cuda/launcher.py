"""A native function that launches a kernel described by one string of bytes.

Passing `cuLaunchKernel` its eleven arguments from Python would take as long as the launch itself.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable
from functools import cache
from typing import Any

from numba_ka.targets.cuda import driver
from numba_ka.targets.cuda.grid import XYZ

_FIELDS = ("function", "context", "gx", "gy", "gz", "bx", "by", "bz", "shared", "count")
_HEADER = struct.Struct(f"<{len(_FIELDS)}Q")
_engines: list[Any] = []  # they own the machine code


def header(function: int, context: int, grid: XYZ, block: XYZ, shared_bytes: int, parameters: int) -> bytes:
    """An order is this, and then an 8-byte slot for each parameter."""
    return _HEADER.pack(function, context, *grid, *block, shared_bytes, parameters)


def _source() -> str:
    def address(name: str) -> str:
        return f"inttoptr (i64 {ctypes.cast(getattr(driver.library(), name), ctypes.c_void_p).value} to ptr)"

    loads = "".join(
        f"%{field}.at = getelementptr i64, ptr %order, i32 {position}\n"
        f"%{field} = load {'ptr' if position < 2 else 'i32'}, ptr %{field}.at\n"
        for position, field in enumerate(_FIELDS)
    )
    launch = f"""call i32 {address("cuLaunchKernel")}(ptr %function, i32 %gx, i32 %gy, i32 %gz,
        i32 %bx, i32 %by, i32 %bz, i32 %shared, ptr %stream, ptr %pointers, ptr null)"""
    return f"""
    define i32 @fire(ptr %order, ptr %stream) {{
    start:
        {loads}
        %slots = getelementptr i64, ptr %order, i32 {len(_FIELDS)}
        %found = alloca ptr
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
        br i1 %same, label %here, label %elsewhere
    here:
        %status = {launch}
        ret i32 %status
    elsewhere:
        call i32 {address("cuCtxPushCurrent_v2")}(ptr %context)
        %outcome = {launch}
        call i32 {address("cuCtxPopCurrent_v2")}(ptr %found)
        ret i32 %outcome
    }}"""


@cache
def launcher() -> Callable[[bytes, int], int]:
    """Takes an order and a stream, and gives the driver's status. Call it first under `build.compiling`."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    module = llvm.parse_assembly(_source(), context=llvm.create_context())
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(opt=1, jit=True)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    _engines.append(engine)
    return ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)(
        engine.get_function_address("fire")
    )
