"""Subgroup operations. A state that has any runs one subgroup a vector, so they are plain vector code."""

from __future__ import annotations

from numba_ka.ir.model import BITS, Instr, byte_size
from numba_ka.targets.cpu.codegen.emit import reductions
from numba_ka.targets.cpu.codegen.emit.machine import Machine
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, constants, zero
from numba_ka.targets.cpu.codegen.lanes.values import Values


def emit_subgroup_operation(values: Values, instr: Instr, mask: Reg | None) -> None:
    code = values.code
    if instr.op == "subgroup_barrier":
        return
    vector = values.vector(instr.args[0])
    if instr.op == "ballot":
        values.bind_scalars(instr, [code.bits(code.both(vector, mask) or vector)])
    elif instr.op == "subgroup_reduce":
        values.bind_scalars(instr, [reductions.in_order(code, instr.variant, vector, mask)])
    elif values.shapes.is_uniform(instr):
        values.bind_scalars(
            instr, [code.lane(vector, code.binary("and", values.scalar(instr.args[1]), vector.lanes - 1))]
        )
    else:
        pattern = values.shapes.of(instr.args[1])
        if pattern is not None and pattern.base is not None:
            result = code.shuffle(
                vector, [(pattern.base + offset) % vector.lanes for offset in pattern.offsets]
            )
        else:
            result = permute(code, vector, values.vector(instr.args[1], "i32"), values.context.machine)
        values.bind_vector(instr, result)


def permute(code: Code, vector: Reg, sources: Reg, machine: Machine) -> Reg:
    """Lane k of the result is lane `sources[k]` of `vector`, modulo its length."""
    lanes = vector.lanes
    if machine.permutes(BITS[vector.element], lanes):
        words = code.cast("bitcast", vector, "i32")
        if lanes == machine.lanes:
            callee = "llvm.x86.avx512.permvar.si.512" if machine.avx512 else "llvm.x86.avx2.permd"
            return code.cast("bitcast", code.call(callee, "i32", lanes, words, sources), vector.element)
        halves = range(16), range(16, 32)
        low, high = (code.shuffle(words, half) for half in halves)
        callee = "llvm.x86.avx512.vpermi2var.d.512"
        pieces = [code.call(callee, "i32", 16, low, code.shuffle(sources, half), high) for half in halves]
        return code.cast("bitcast", code.join(pieces), vector.element)
    table = code.initialised(vector).pointer
    distances = code.binary("mul", code.binary("and", sources, lanes - 1), byte_size(vector.element))
    pointers = code.offset(table, distances)
    operands = (pointers, constants("i1", [1] * lanes), zero(*vector[:2]))
    return code.call(f"llvm.masked.gather.{vector.suffix}.{pointers.suffix}", *vector[:2], *operands)
