"""The LLVM instructions behind the names in `words`."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping

from llvmlite import ir

WORD, INT, BIT, POINTER = ir.IntType(64), ir.IntType(32), ir.IntType(1), ir.PointerType()

_C_TYPES = {"w": WORD, "i": INT, "l": ir.IntType(8 * ctypes.sizeof(ctypes.c_ulong)), "v": ir.VoidType()}
_ORDER = "seq_cst"
_STANDARD_MXCSR, _MXCSR_FLAGS = 0x1F80, 0x3F  # the flags record exceptions, and control nothing
_PAUSES = {
    "x86_64": ("llvm.x86.sse2.pause", []),
    **dict.fromkeys(("aarch64", "arm64"), ("llvm.aarch64.hint", [INT(1)])),
}


class Intrinsics:
    """Writes into one function. `emit_name` is what a call of `name` does."""

    def __init__(self, function: ir.Function, c_functions: Mapping[str, str]) -> None:
        self.function, self.c_functions = function, c_functions
        self.builder = ir.IRBuilder(function.append_basic_block())

    def declare(self, name: str, result: ir.Type, parameters: list[ir.Type]) -> ir.Function:
        module = self.function.module
        return module.globals.get(name) or ir.Function(module, ir.FunctionType(result, parameters), name)

    def call_c(self, name: str, arguments: list[ir.Value]) -> ir.Value:
        result, *parameters = (_C_TYPES[letter] for letter in self.c_functions[name])
        converted = [
            self.builder.trunc(value, kind) for value, kind in zip(arguments, parameters, strict=True)
        ]
        value = self.builder.call(self.declare(name, result, parameters), converted)
        if isinstance(result, ir.VoidType):
            return WORD(0)
        return (self.builder.sext if self.c_functions[name][0] == "i" else self.builder.zext)(value, WORD)

    def atomic(self, name: str, place: ir.Value, *operands: ir.Value) -> ir.Value:
        if name == "atomic_load":
            return self.builder.load_atomic(place, _ORDER, 8, typ=WORD)
        if name == "atomic_replace":
            outcome = self.builder.cmpxchg(place, *operands, _ORDER)
            return self.builder.zext(self.builder.extract_value(outcome, 1), WORD)
        return self.builder.atomic_rmw(
            {"atomic_add": "add", "atomic_exchange": "xchg"}[name], place, *operands, _ORDER
        )

    def emit_min(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self.builder.select(self.builder.icmp_signed("<", a, b), a, b)

    def emit_max(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self.builder.select(self.builder.icmp_signed(">", a, b), a, b)

    def emit_stack(self, count: ir.Value) -> ir.Value:
        return self.builder.ptrtoint(self.builder.alloca(WORD, count), WORD)

    def emit_load_int(self, address: ir.Value) -> ir.Value:
        return self.builder.sext(self.builder.load(self.builder.inttoptr(address, POINTER), typ=INT), WORD)

    def emit_bit_length(self, value: ir.Value) -> ir.Value:
        return self.builder.sub(WORD(64), self.builder.ctlz(value, BIT(0)))

    def emit_narrow(self, bits: ir.Value) -> ir.Value:
        single = self.builder.fptrunc(self.builder.bitcast(bits, ir.DoubleType()), ir.FloatType())
        return self.builder.zext(self.builder.bitcast(single, INT), WORD)

    def emit_call_int(self, address: ir.Value, *arguments: ir.Value) -> ir.Value:
        callee = self.builder.inttoptr(address, ir.FunctionType(INT, [WORD] * len(arguments)).as_pointer())
        return self.builder.sext(self.builder.call(callee, arguments), WORD)

    def emit_call_word(self, address: ir.Value, *arguments: ir.Value) -> ir.Value:
        callee = self.builder.inttoptr(address, ir.FunctionType(WORD, [WORD] * len(arguments)).as_pointer())
        return self.builder.call(callee, arguments)

    def emit_float_mode(self) -> ir.Value:
        builder, triple = self.builder, self.function.module.triple
        if triple.startswith("x86_64"):
            slot = self.int_slot()
            builder.call(self.declare("llvm.x86.sse.stmxcsr", ir.VoidType(), [slot.type]), [slot])
            controls = builder.and_(builder.load(slot, typ=INT), INT(~_MXCSR_FLAGS))
            return builder.zext(builder.xor(controls, INT(_STANDARD_MXCSR)), WORD)
        if triple.startswith(("aarch64", "arm64")):
            return builder.call(self.declare("llvm.aarch64.get.fpcr", WORD, []), [])
        return WORD(0)

    def emit_set_float_mode(self, mode: ir.Value) -> ir.Value:
        builder, triple = self.builder, self.function.module.triple
        if triple.startswith("x86_64"):
            slot = self.int_slot()
            builder.store(builder.xor(builder.trunc(mode, INT), INT(_STANDARD_MXCSR)), slot)
            builder.call(self.declare("llvm.x86.sse.ldmxcsr", ir.VoidType(), [slot.type]), [slot])
        elif triple.startswith(("aarch64", "arm64")):
            builder.call(self.declare("llvm.aarch64.set.fpcr", ir.VoidType(), [WORD]), [mode])
        return WORD(0)

    def int_slot(self) -> ir.Value:
        entry = ir.IRBuilder()
        entry.position_at_start(self.function.entry_basic_block)
        slot = entry.alloca(INT)
        self.builder.position_at_end(self.builder.block)
        return slot

    def emit_pause(self) -> ir.Value:
        if pause := _PAUSES.get(self.function.module.triple.partition("-")[0]):
            name, operands = pause
            self.builder.call(self.declare(name, ir.VoidType(), [INT] * len(operands)), operands)
        return WORD(0)
