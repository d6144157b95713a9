"""Writes a kernel as an LLVM module for NVPTX.

Everything that it writes has a PTX instruction or a libdevice function: LLVM would end the process on
anything else. Pointers stay generic, and LLVM works out their address spaces.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

from numba_ka.interface.launch import Path
from numba_ka.ir.analysis.addresses import split_pointer
from numba_ka.ir.llvm.writer import COMBINATION_NAMES, Writer, atomic_access, byte_string
from numba_ka.ir.model import (
    BITS,
    Buffer,
    Const,
    Flags,
    Instr,
    Param,
    Value,
    constant_of,
    defined_by,
    result_types,
)
from numba_ka.ir.ops import ATOMICS, ops_where
from numba_ka.ir.program import Program
from numba_ka.ir.variants import LIBRARY_MATH
from numba_ka.specialization import ArraySpec, leaves
from numba_ka.targets.cuda.ops import ADDRESS, PTX, PTX_IN_PLACE
from numba_ka.targets.gpu.grid import WIDE, Arrangement
from numba_ka.targets.gpu.nvidia.ops import (
    ACQUIRE,
    ADD_DISTANCE,
    ADD_FLOATS,
    ARITHMETIC,
    CONVERGED,
    IN_WARP,
    OPAQUE,
    PINNED,
    SINCOS,
    ptx_text,
)
from numba_ka.targets.gpu.ops import REGISTER

_STATIC_SHARED_LIMIT = 48 * 1024  # a launch must ask for more
_RELAXED = 'syncscope("device") monotonic'
# Under fastmath, for float32. Each has a small relative error for every input, and keeps inf and nan.
_QUICK = {"exp": "__nv_fast_expf", "sqrt": "llvm.nvvm.sqrt.approx.f", "fdiv": "llvm.nvvm.div.full"}
_SPACES = {"generic": 0, "global": 1, "shared": 3}
_REGISTERS = {"i1": "b", "i16": "h", "i32": "r", "i64": "l", "float": "f", "double": "d"}
_COMMUNICATING = ops_where(lambda op: op.communicates)


class KernelWriter(Writer):
    def __init__(
        self,
        program: Program,
        arrangement: Arrangement,
        acquires: bool,
        overlaps: Iterable[tuple[Path, Path]],
    ) -> None:
        super().__init__()
        self.program, self.arrangement, self._acquires = program, arrangement, acquires
        self.uses_libdevice = False
        self._overlapping = {path for pair in overlaps for path in pair}
        self.shared_bytes = self.dynamic_shared_bytes = 0
        self._globals: list[str] = []
        self._prologue = ["%lanes = alloca i32", "store i32 -1, ptr %lanes"]
        self._metadata: list[str] = []
        self._alignments: dict[Value, int] = {}

    def module(self, symbol: str, params: list[Param]) -> str:
        function = self.program.function
        self._place_shared(function.buffers("shared"))
        for buffer in function.buffers("private"):
            alignment = max(buffer.alignment, WIDE)
            self._prologue.append(f"{self.name(buffer)} = alloca [{buffer.size} x i8], align {alignment}")
        for buffer in function.buffers("constant"):
            self._add_global(buffer, 1, f"constant {byte_string(buffer.data)}")
        signature = ", ".join(f"{p.type} {self._promises(p)} {self.name(p)}" for p in params)
        bound = f'"nvvm.maxntid"="{self.arrangement.threads}"'
        if self.arrangement.grouped:
            bound = '"nvvm.reqntid"="{},{},{}"'.format(*self.arrangement.block)
        body = self.body(function)
        return "\n".join(
            [
                *self._globals,
                f"define ptx_kernel void @{symbol}({signature}) convergent nounwind {bound} {{",
                "start:",
                *(f"  {line}" for line in self._prologue),
                f"  br label {self.name(function.blocks[0])}",
                body,
                "}",
                *self.declarations.values(),
                *self._metadata,
            ]
        )

    def _add_global(self, buffer: Buffer, space: int, definition: str) -> None:
        name = f"@buffer{len(self._globals)}"
        alignment = self._alignments[buffer] = max(buffer.alignment, WIDE)
        self._globals.append(f"{name} = internal addrspace({space}) {definition}, align {alignment}")
        self._prologue.append(f"{self.name(buffer)} = addrspacecast ptr addrspace({space}) {name} to ptr")

    def _place_shared(self, buffers: list[Buffer]) -> None:
        self.shared_bytes = sum(buffer.size + -buffer.size % WIDE for buffer in buffers)
        alignment = max([WIDE, *(buffer.alignment for buffer in buffers)])
        if self.shared_bytes + WIDE * len(buffers) <= _STATIC_SHARED_LIMIT and alignment == WIDE:
            for buffer in buffers:
                self._add_global(buffer, 3, f"global [{max(buffer.size, 1)} x i8] undef")
            return
        self._globals.append(f"@dynamic = external addrspace(3) global [0 x i8], align {alignment}")
        self._prologue.append("%dynamic = addrspacecast ptr addrspace(3) @dynamic to ptr")
        offset, least = 0, WIDE if alignment > WIDE else 1  # a product has left room for the padding
        for buffer in sorted(buffers, key=lambda buffer: -buffer.alignment):
            self._prologue.append(f"{self.name(buffer)} = getelementptr i8, ptr %dynamic, i64 {offset}")
            self._alignments[buffer] = math.gcd(WIDE, offset)
            offset += buffer.size + -buffer.size % max(buffer.alignment, least)
        self.shared_bytes = self.dynamic_shared_bytes = offset

    def _promises(self, param: Param) -> str:
        """`noalias` also says that no other thread touches the array, unless nobody writes to it."""
        specialization, function = self.program.specialization, self.program.function
        spec = dict(leaves(specialization.arguments)).get(param.parameter.path)
        if param.parameter.role != "data" or not isinstance(spec, ArraySpec):
            return ""
        self._alignments[param] = spec.alignment
        promises = f"align {spec.alignment}"
        if param.parameter.path in self._overlapping:
            return promises
        if param.parameter.path not in self.program.facts.written and not self._acquires:
            return f"{promises} noalias readonly"
        return promises if function.uses(*_COMMUNICATING) else f"{promises} noalias"

    def instruction(self, instr: Instr) -> str:
        if quick := self._quick_form(instr):
            self.uses_libdevice |= quick.startswith("__nv")
            return self.call(quick, instr.type, [self.typed(arg) for arg in instr.args])
        if instr.op in ("load", "store"):
            instr.attr = max(instr.alignment, self._alignment(instr.args[0]))
        text = super().instruction(instr)
        if instr.op != "br" or instr.attr is None:
            return text
        node = f"!{len(self._metadata)}"
        self._metadata.append(
            f'{node} = distinct !{{{node}, !{{!"llvm.loop.unroll.count", i32 {instr.attr}}}}}'
        )
        return f"{text}, !llvm.loop {node}"

    def _quick_form(self, instr: Instr) -> str | None:
        options = self.program.specialization.options
        if instr.type != "float" or not options.fastmath or (instr.operation == "sqrt" and not options.fma):
            return None
        if instr.op == "fdiv" and Flags.AFN in instr.flags and not isinstance(instr.args[1], Const):
            return _QUICK["fdiv"]
        return _QUICK.get(instr.variant) if instr.op == "math" else None

    def _alignment(self, pointer: Value) -> int:
        """LLVM needs it to merge accesses, and loses track of it in loops."""
        base, offsets = split_pointer(pointer)
        alignment = self._alignments.get(base, 1)
        for offset in offsets:
            product = defined_by(offset, "mul")
            factor = constant_of(product.args[1] if product else offset)
            alignment = math.gcd(alignment, 1 if factor is None else factor)
        return alignment

    def primitive(self, instr: Instr) -> str:
        op, type, typed = instr.op, instr.type, [self.typed(arg) for arg in instr.args]
        if op == REGISTER:
            name, bound = instr.variant, constant_of(instr.args[0])
            return f"call range(i32 0, {bound}) i32 @llvm.nvvm.read.ptx.sreg.{name}()"
        if op == OPAQUE:
            registers = f"={_REGISTERS[type]},{_REGISTERS[type]}"
            return f'call {type} asm "mov.b{BITS[type]} $0, $1;", "{registers}"({typed[0]}) memory(none)'
        if op == "math" and instr.variant in LIBRARY_MATH:
            self.uses_libdevice = True
            return self.call(f"__nv_{instr.variant}{'f' * (type == 'float')}", type, typed)
        if op == "from_half":
            return f"fpext half {self.temporary(f'bitcast {typed[0]} to half')} to float"
        if op in ("to_half", "to_bfloat"):
            short = op.removeprefix("to_")
            return f"bitcast {short} {self.temporary(f'fptrunc {typed[0]} to {short}')} to i16"
        if op == "fence":
            return 'fence syncscope("device") seq_cst'
        if op == ACQUIRE:
            return 'fence syncscope("device") acq_rel'
        if op == ADD_DISTANCE:
            return self.call("llvm.nvvm.sad.i", type, typed)
        if op == PINNED:
            registers = f"={_REGISTERS[type]},{_REGISTERS[type]}"
            return f'call {type} asm sideeffect "mov.b{BITS[type]} $0, $1;", "{registers}"({typed[0]})'
        if op == ARITHMETIC:
            text = f'asm "{ptx_text(instr, "$")}", "{",".join(_constraints(instr))}"'
            return f"call {type} {text}({', '.join(typed)}) memory(none) nounwind willreturn"
        if op in (PTX, PTX_IN_PLACE, IN_WARP):
            return _inline_ptx(instr, typed)
        if op == ADDRESS:
            pointer = f"ptr addrspace({_SPACES[instr.variant]})"
            if instr.variant != "generic":
                typed = [f"{pointer} {self.temporary(f'addrspacecast {typed[0]} to {pointer}')}"]
            return f"ptrtoint {typed[0]} to {type}"
        if op == SINCOS:
            return self._sincos(instr.args[0])
        if op == CONVERGED:
            return f"icmp eq i32 {self.temporary('call i32 @llvm.nvvm.activemask()')}, -1"
        if op == ADD_FLOATS:
            return self._add_floats(typed[0], typed[1:])
        if op in ATOMICS:
            return self._atomic(instr, typed)
        return self._collective(instr, typed)

    def _atomic(self, instr: Instr, typed: list[str]) -> str:
        if instr.op != "atomic" or instr.variant != "xchg":
            return atomic_access(instr, typed, _RELAXED, self.temporary)
        bits = f"i{BITS[instr.type]}"
        new = self.temporary(f"bitcast {typed[1]} to {bits}")
        old = self.temporary(f"atomicrmw xchg {typed[0]}, {bits} {new} {_RELAXED}")
        return f"bitcast {bits} {old} to {instr.type}"

    def _sincos(self, angle: Value) -> str:
        self.uses_libdevice, type = True, angle.type
        places = [f"%{name}.{len(self._prologue)}" for name in ("sine", "cosine")]
        self._prologue += [f"{place} = alloca {type}" for place in places]
        operands = [self.typed(angle), *(f"ptr {place}" for place in places)]
        self.lines.append("  " + self.call(f"__nv_sincos{'f' * (type == 'float')}", "void", operands))
        sine, cosine = (self.temporary(f"load {type}, ptr {place}") for place in places)
        first = self.temporary(f"insertvalue {{{type},{type}}} poison, {type} {sine}, 0")
        return f"insertvalue {{{type},{type}}} {first}, {type} {cosine}, 1"

    def _add_floats(self, pointer: str, values: list[str]) -> str:
        address = self.temporary(f"addrspacecast {pointer} to ptr addrspace(1)")
        registers = ", ".join(f"${n + 1}" for n in range(len(values)))
        text = f"red.relaxed.gpu.global.add.v{len(values)}.f32 [$0], {{{registers}}};"
        operands = ", ".join([f"ptr addrspace(1) {address}", *values])
        return f'call void asm sideeffect "{text}", "l{",f" * len(values)},~{{memory}}"({operands})'

    def _lanes(self) -> str:
        """Those that a warp instruction waits for: all, unless `meeting_lanes` has said otherwise.

        The hardware does not wait for lanes that have exited.
        """
        return self.temporary("load i32, ptr %lanes")

    def _collective(self, instr: Instr, typed: list[str]) -> str:
        op = instr.op
        if op == "barrier":
            return f"call void @llvm.nvvm.barrier.cta.sync{'.aligned' * (instr.attr == 'aligned')}.all(i32 0)"
        if op == "meeting_lanes":
            lanes = typed[0] if typed else f"i32 {self.temporary('call i32 @llvm.nvvm.activemask()')}"
            return f"store {lanes}, ptr %lanes"
        if op == "subgroup_barrier":
            return f"call void @llvm.nvvm.bar.warp.sync(i32 {self._lanes()})"
        if op == "ballot":
            votes = self.temporary(f"call i32 @llvm.nvvm.vote.ballot.sync(i32 {self._lanes()}, {typed[0]})")
            return f"zext i32 {votes} to i64"
        if op == "shuffle":
            return self._shuffle("idx", instr.args[0], self.temporary(f"trunc {typed[1]} to i32"))
        if op == "shuffle_xor":
            return self._shuffle("bfly", instr.args[0], self.name(instr.args[1]))
        if op == "tree_reduce":
            name = COMBINATION_NAMES.get(instr.variant, instr.variant)
            running = self.temporary(f"trunc {typed[1]} to i32")
            return f"call i32 @llvm.nvvm.redux.sync.{name}({typed[0]}, i32 {running})"
        return super().primitive(instr)

    def _shuffle(self, mode: str, value: Value, lane: str) -> str:
        """32 bits at a time."""
        count, lanes = BITS[value.type] // 32, self._lanes()
        vector, result = f"<{count} x i32>", "poison"
        words = self.temporary(f"bitcast {self.typed(value)} to {vector}")
        for n in range(count):
            own = self.temporary(f"extractelement {vector} {words}, i32 {n}")
            operands = f"i32 {lanes}, i32 {own}, i32 {lane}, i32 31"
            other = self.temporary(f"call i32 @llvm.nvvm.shfl.sync.{mode}.i32({operands})")
            result = self.temporary(f"insertelement {vector} {result}, i32 {other}, i32 {n}")
        return f"bitcast {vector} {result} to {value.type}"


def _inline_ptx(instr: Instr, typed: list[str]) -> str:
    ptx = ptx_text(instr, "$") if instr.op == IN_WARP else instr.variant
    text = f'asm sideeffect "{ptx}", "{",".join([*_constraints(instr), "~{memory}"])}"'
    return f"call {instr.type} {text}({', '.join(typed)}) convergent"


def _constraints(instr: Instr) -> list[str]:
    results = result_types(instr.type)
    tied = len(results) if instr.op == PTX_IN_PLACE else 0
    operands = [_REGISTERS[arg.type] for arg in instr.args[: len(instr.args) - tied]]
    return [*(f"={_REGISTERS[type]}" for type in results), *operands, *map(str, range(tied))]
