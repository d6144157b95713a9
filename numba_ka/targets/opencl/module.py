"""Writes a legalised function as an LLVM module for the SPIR-V back end."""

from __future__ import annotations

from collections.abc import Collection

from numba_ka.ir.llvm.writer import Writer, byte_string
from numba_ka.ir.model import FLOATS, Buffer, Flags, Function, Instr, Value
from numba_ka.ir.ops import OPS
from numba_ka.ir.passes.address_spaces import space_of
from numba_ka.targets.opencl.emit_server import TRIPLE
from numba_ka.targets.opencl.heading import Heading
from numba_ka.targets.opencl.ops import ELEMENT, MAD, NATIVE_SHUFFLE, NATIVE_SUBGROUP_BARRIER
from numba_ka.targets.opencl.profile import SUBGROUP_SIZE, Profile

_POINTERS = {
    "private": "ptr",
    "global": "ptr addrspace(1)",
    "constant": "ptr addrspace(2)",
    "shared": "ptr addrspace(3)",
}
_MANGLED = {"i8": "c", "i16": "s", "i32": "i", "i64": "l", "float": "f", "double": "d"}
_ATOMICS = {
    **{"add": "IAdd", "xchg": "Exchange", "and": "And", "or": "Or", "xor": "Xor"},
    **{"smin": "SMin", "smax": "SMax", "umin": "UMin", "umax": "UMax"},
    **{"atomic_load": "Load", "atomic_store": "Store", "atomic_cas": "CompareExchange"},
}
# With `fastmath`. OpenCL's native_ functions are left alone, since they promise neither inf nor nan.
_FAST_FLAGS = Flags.NSZ | Flags.ARCP

# SPIR-V's scopes and memory semantics.
_DEVICE, _GROUP, _SUBGROUP = "i32 1", "i32 2", "i32 3"
_RELAXED, _ACQUIRE_RELEASE, _SEQUENTIAL = "i32 0", 0x8, 0x10
_ALL_MEMORY = 0x100 | 0x200
_MEETINGS = {
    "barrier": ("ControlBarrier", _GROUP, _GROUP),
    NATIVE_SUBGROUP_BARRIER: ("ControlBarrier", _SUBGROUP, _SUBGROUP),
    "fence": ("MemoryBarrier", _DEVICE),
}


def write_module(function: Function, heading: Heading, profile: Profile) -> str:
    """Each array is two parameters: its buffer, and the offset in bytes of its first element."""
    symbol, local = heading.symbol, heading.local
    writer = _Writer(heading.volatile, _SEQUENTIAL if profile.sequential_consistency else _ACQUIRE_RELEASE)
    parameters, prologue, variables = [], [], []
    for param in function.params:
        name = writer.name(param)
        if param.type != "ptr":
            parameters.append(f"{param.type} {name}")
            continue
        pointer = _POINTERS["global"]
        parameters += [
            f"{pointer} {'noalias ' * (param in heading.unaliased)}{name}.buffer",
            f"i64 {name}.offset",
        ]
        prologue.append(f"  {name} = getelementptr inbounds i8, {pointer} {name}.buffer, i64 {name}.offset")
    allocations = []
    for number, buffer in enumerate(function.buffers()):
        # PoCL shares a local variable among groups unless its name starts with the kernel's.
        storage = f"@{symbol}.{buffer.space}{number}"
        if buffer.space == "private":
            storage = f"%private{number}"
            allocations.append(f"  {storage} = alloca {_storage_type(buffer)}, align {buffer.alignment}")
        else:
            variables.append(f"{storage} = internal {_definition(buffer)}, align {buffer.alignment}")
        writer.names[buffer] = storage
    body = writer.body(function)
    attachments, metadata = "", ["!opencl.ocl.version = !{!0}", "!0 = !{i32 2, i32 0}"]
    if heading.may_fuse:  # otherwise LLVM gives the kernel the mode ContractionOff
        metadata.append("!opencl.enable.FP_CONTRACT = !{}")
    if local is not None:
        attachments += " !reqd_work_group_size !1"
        metadata.append("!1 = !{" + ", ".join(f"i32 {size}" for size in (*local, 1, 1)[:3]) + "}")
    if heading.native_subgroups:
        attachments += " !intel_reqd_sub_group_size !2"
        metadata.append(f"!2 = !{{i32 {SUBGROUP_SIZE}}}")
    if heading.scalar:
        attachments += " !vec_type_hint !3"
        metadata.append("!3 = !{<4 x float> undef, i32 0}")
    opening = f"define spir_kernel void @{symbol}({', '.join(parameters)}) convergent{attachments} {{"
    start = ["start:", *allocations, *prologue, f"  br label {writer.name(function.blocks[0])}"]
    lines = [f'target triple = "{TRIPLE}"', *variables, opening, *start, body, "}"]
    return "\n".join([*lines, *writer.declarations.values(), *metadata, ""])


def _storage_type(buffer: Buffer) -> str:
    """Of words as wide as the alignment, which a driver would otherwise be free to lower."""
    width = min(buffer.alignment, 8)
    return f"[{max(-(-buffer.size // width), 1)} x i{8 * width}]"


def _definition(buffer: Buffer) -> str:
    if buffer.space == "shared":
        return f"addrspace(3) global {_storage_type(buffer)} undef"
    return f"addrspace(2) constant {byte_string(buffer.data or bytes(1))}"


class _Writer(Writer):
    def __init__(self, volatile: Collection[Instr], order: int) -> None:
        super().__init__()
        self.volatile, self.order = volatile, order

    def typed(self, value: Value) -> str:
        return f"{_POINTERS[space_of(value)] if value.type == 'ptr' else value.type} {self.name(value)}"

    def builtin(self, name: str, type: str, operands: list[str], attributes: str = "") -> str:
        """LLVM knows a built-in by its C++ name, which also keeps overloads apart."""
        codes = ""
        for operand in operands:
            kind = operand.rsplit(" ", 1)[0]
            codes += (
                _MANGLED.get(kind) or f"PU3AS{kind[-2]}{_MANGLED.get(type) or _MANGLED[operands[-1][:3]]}"
            )
        callee = f"_Z{len(name)}{name}{codes}"
        return self.call(callee, f"spir_func {type}", operands, attributes)

    def instruction(self, instr: Instr) -> str:
        typed = [self.typed(arg) for arg in instr.args]
        if instr.op in ("ptradd", ELEMENT):
            return f"getelementptr inbounds {instr.attr or 'i8'}, {', '.join(typed)}"
        if instr.op == "select":
            return f"select {', '.join(typed)}"
        if instr.op == "ptrtoint":
            return f"ptrtoint {typed[0]} to {instr.type}"
        if instr.op in ("math", MAD) and instr.type in FLOATS:
            return self.builtin(instr.operation, instr.type, typed, "nounwind memory(none)")
        if instr.type in FLOATS:
            instr.flags &= _FAST_FLAGS
        text = super().instruction(instr)
        return text.replace(instr.op, f"{instr.op} volatile", 1) if instr in self.volatile else text

    def primitive(self, instr: Instr) -> str:
        op, typed = instr.op, [self.typed(arg) for arg in instr.args]
        if OPS[op].kind == "position":
            return self.builtin(f"get_{op}", "i64", [f"i32 {instr.axis}"], "nounwind memory(none)")
        if op in _MEETINGS:
            name, *operands = _MEETINGS[op]
            return self.builtin(
                f"__spirv_{name}", "void", [*operands, f"i32 {self.order | _ALL_MEMORY}"], "convergent"
            )
        if op == "atomic" or op in _ATOMICS:
            scope = _GROUP if space_of(instr.args[0]) == "shared" else _DEVICE
            semantics = [_RELAXED] * (2 if op == "atomic_cas" else 1)
            name = f"__spirv_Atomic{_ATOMICS[instr.variant if op == 'atomic' else op]}"
            return self.builtin(name, instr.type, [typed[0], scope, *semantics, *typed[:0:-1]])
        if op == NATIVE_SHUFFLE:
            return self.builtin("__spirv_SubgroupShuffleINTEL", instr.type, typed, "convergent")
        if op == "subgroup_reduce":
            return self.builtin("__spirv_GroupIAdd", instr.type, [_SUBGROUP, "i32 0", *typed], "convergent")
        return super().primitive(instr)
