"""Writes a kernel as an LLVM module for NVPTX.

Everything that it writes has a PTX instruction or a libdevice function: LLVM would end the process on
anything else. Pointers stay generic, and LLVM works out their address spaces.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

from numba_ka.interface.launch import Path
from numba_ka.ir.analysis.addresses import split_pointer
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.llvm.writer import Writer, byte_string
from numba_ka.ir.model import (
    BITS,
    Buffer,
    Const,
    Flags,
    Instr,
    Param,
    Value,
    byte_size,
    constant_of,
    defined_by,
)
from numba_ka.ir.ops import ACQUIRING, ATOMICS, FENCES, ops_where
from numba_ka.ir.program import Program
from numba_ka.ir.variants import LIBRARY_MATH
from numba_ka.specialization import ArraySpec, leaves
from numba_ka.targets.cuda import helpers
from numba_ka.targets.cuda.grid import WARP, WIDE, Arrangement
from numba_ka.targets.cuda.helpers import RELAXED
from numba_ka.targets.cuda.ops import REGISTER

_STATIC_SHARED_LIMIT = 48 * 1024  # a launch must ask for more
_ATOMIC_NAMES = {"smin": "min", "smax": "max"}
# Under fastmath, for float32. Each has a small relative error for every input, and keeps inf and nan.
_QUICK = {"exp": "__nv_fast_expf", "sqrt": "llvm.nvvm.sqrt.approx.f", "fdiv": "llvm.nvvm.div.full"}
_COMMUNICATING = ops_where(lambda op: op.communicates)


class KernelWriter(Writer):
    def __init__(
        self,
        program: Program,
        arrangement: Arrangement,
        architecture: int,
        all_meet: bool,
        overlaps: Iterable[tuple[Path, Path]],
    ) -> None:
        super().__init__()
        self.program, self.arrangement, self.all_meet = program, arrangement, all_meet
        self.helpers = helpers.Helpers(arrangement.block, architecture, all_meet)
        self.uses_libdevice = False
        self._overlapping = {path for pair in overlaps for path in pair}
        self.shared_bytes = self.dynamic_shared_bytes = 0
        self._globals: list[str] = []
        self._prologue = ["%lanes = alloca i32", "store i32 -1, ptr %lanes"]
        self._metadata: list[str] = []
        self._alignments: dict[Value, int] = {}
        self._scratch = Buffer("shared", helpers.SCRATCH_BYTES * -(-arrangement.threads // WARP), 8)
        function = program.function
        self._points_to = PointsTo(function)
        used = {arg for instr in function.instructions() for arg in instr.args}
        self._acquiring = used if function.uses(*FENCES) else set()

    def module(self, symbol: str, params: list[Param]) -> str:
        function = self.program.function
        reduces = function.uses("group_reduce")
        self._place_shared([self._scratch] * reduces + function.buffers("shared"))
        for buffer in function.buffers("private"):
            alignment = max(buffer.alignment, WIDE)
            self._prologue.append(f"{self.name(buffer)} = alloca [{buffer.size} x i8], align {alignment}")
        for buffer in function.buffers("constant"):
            self._add_global(buffer, 1, f"constant {byte_string(buffer.data)}")
        if reduces:
            self._prologue.append(f"call void {self.helpers.prepare_scratch()}({self.typed(self._scratch)})")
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
                *self.helpers.definitions.values(),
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
        if self.shared_bytes + WIDE * len(buffers) <= _STATIC_SHARED_LIMIT:
            for buffer in buffers:
                self._add_global(buffer, 3, f"global [{max(buffer.size, 1)} x i8] undef")
            return
        self._globals.append(f"@dynamic = external addrspace(3) global [0 x i8], align {WIDE}")
        self._prologue.append("%dynamic = addrspacecast ptr addrspace(3) @dynamic to ptr")
        offset = 0
        for buffer in sorted(buffers, key=lambda buffer: -buffer.alignment):
            self._prologue.append(f"{self.name(buffer)} = getelementptr i8, ptr %dynamic, i64 {offset}")
            self._alignments[buffer] = math.gcd(WIDE, offset)
            offset += buffer.size + -buffer.size % buffer.alignment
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
        if param.parameter.path not in self.program.facts.written and not function.uses(*ACQUIRING):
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
        if instr.type != "float" or not self.program.specialization.options.fastmath:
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
        if op == "math" and instr.attr in LIBRARY_MATH:
            self.uses_libdevice = True
            return self.call(f"__nv_{instr.attr}{'f' * (type == 'float')}", type, typed)
        if op == "from_half":
            return f"fpext half {self.temporary(f'bitcast {typed[0]} to half')} to float"
        if op == "to_half":
            return f"bitcast half {self.temporary(f'fptrunc {typed[0]} to half')} to i16"
        if op == "fence":
            return 'fence syncscope("device") seq_cst'
        if op in ATOMICS:
            return self._then_acquire(instr, self._atomic(instr, typed))
        return self._collective(instr, typed)

    def _atomic(self, instr: Instr, typed: list[str]) -> str:
        op, type = instr.op, instr.type
        if op == "atomic_load":
            return f"load atomic {type}, {typed[0]} {RELAXED}, align {byte_size(type)}"
        if op == "atomic_store":
            return f"store atomic {typed[1]}, {typed[0]} {RELAXED}, align {byte_size(instr.args[1].type)}"
        if op == "atomic_cas":
            outcome = self.temporary(f"cmpxchg {', '.join(typed)} {RELAXED} monotonic")
            return f"extractvalue {{{type}, i1}} {outcome}, 0"
        if self._needs_loop(instr):
            return f"call {type} {self.helpers.atomic_loop(instr.variant, type)}({', '.join(typed)})"
        if instr.attr == "xchg":
            bits = f"i{BITS[type]}"
            new = self.temporary(f"bitcast {typed[1]} to {bits}")
            old = self.temporary(f"atomicrmw xchg {typed[0]}, {bits} {new} {RELAXED}")
            return f"bitcast {bits} {old} to {type}"
        return f"atomicrmw {_ATOMIC_NAMES.get(instr.variant, instr.variant)} {', '.join(typed)} {RELAXED}"

    def _needs_loop(self, atomic: Instr) -> bool:
        """PTX has no float min or max.

        In shared memory, the assembler makes a loop of its own of any update but a 32-bit integer's. It may
        then forget that this parts the warp, so that a later barrier lets some lanes through too soon.
        """
        if atomic.attr in ("fmin", "fmax"):
            return True
        looped = atomic.type != "i32" and atomic.attr != "xchg"
        return looped and self._points_to.spaces(atomic.args[0]) != {"global"}

    def _then_acquire(self, instr: Instr, text: str) -> str:
        """An atomic's result may announce data of which the L1 cache holds an older copy."""
        if instr not in self._acquiring:
            return text
        result = self.temporary(text)
        self.lines.append('  fence syncscope("device") acq_rel')
        return f"bitcast {instr.type} {result} to {instr.type}"

    def _lanes(self) -> str:
        """Those that a warp instruction waits for: all, unless `meeting_lanes` has said otherwise."""
        return self.temporary("load i32, ptr %lanes")

    def _collective(self, instr: Instr, typed: list[str]) -> str:
        op, type = instr.op, instr.type
        if op == "barrier":
            return helpers.barrier(aligned=self.all_meet)
        if op == "meeting_lanes":
            lanes = typed[0] if typed else f"i32 {self.temporary('call i32 @llvm.nvvm.activemask()')}"
            return f"store {lanes}, ptr %lanes"
        if op == "subgroup_barrier":
            return f"call void @llvm.nvvm.bar.warp.sync(i32 {self._lanes()})"
        if op == "ballot":
            return (
                f"zext i32 {self.temporary(helpers.ballot(self.name(instr.args[0]), self._lanes()))} to i64"
            )
        if op == "shuffle":
            lane = self.temporary(f"trunc {typed[1]} to i32")
            return f"call {type} {self.helpers.shuffle(type)}({typed[0]}, i32 {lane}, i32 {self._lanes()})"
        if op == "subgroup_reduce":
            return f"call {type} {self.helpers.subgroup_reduce(instr.variant, type)}({typed[0]})"
        if op == "group_reduce":
            callee = self.helpers.group_reduce(instr.variant, type)
            return f"call {type} {callee}({typed[0]}, {self.typed(self._scratch)})"
        return super().primitive(instr)
