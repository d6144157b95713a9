"""Subgroup operations. A state that has any runs one subgroup a vector, so they are plain vector code."""

from __future__ import annotations

from numba_ka.lowering.ssa.model import BITS, Instr, byte_size
from numba_ka.targets.cpu.codegen import reductions
from numba_ka.targets.cpu.codegen.text import Code, Reg, constants, zero
from numba_ka.targets.cpu.codegen.values import Values


def emit_subgroup_operation(values: Values, instr: Instr, mask: Reg | None) -> None:
    code = values.code
    if instr.op == "subgroup_barrier":
        return
    vector = values.vector(instr.args[0])
    if instr.op == "ballot":
        values.bind_scalars(instr, [code.bits(code.both(vector, mask) or vector)])
    elif instr.op == "subgroup_reduce":
        values.bind_scalars(instr, [reductions.in_order(code, instr.attr, vector, mask)])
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
            result = permute(code, vector, values.vector(instr.args[1], "i32"), values.context.machine.avx512)
        values.bind_vector(instr, result)


def permute(code: Code, vector: Reg, sources: Reg, avx512: bool) -> Reg:
    """Lane k of the result is lane `sources[k]` of `vector`, modulo its length."""
    lanes = vector.lanes
    if avx512 and BITS[vector.element] == 32 and lanes in (16, 32):
        words = code.cast("bitcast", vector, "i32")
        low, high = code.shuffle(words, range(16)), code.shuffle(words, range(lanes - 16, lanes))
        pieces = [
            code.call(
                "llvm.x86.avx512.vpermi2var.d.512",
                "i32",
                16,
                low,
                code.shuffle(sources, range(at, at + 16)),
                high,
            )
            for at in range(0, lanes, 16)
        ]
        return code.cast("bitcast", code.join(pieces), vector.element)
    table = code.initialised(vector).pointer
    distances = code.binary("mul", code.binary("and", sources, lanes - 1), byte_size(vector.element))
    pointers = code.offset(table, distances)
    operands = (pointers, constants("i1", [1] * lanes), zero(*vector[:2]))
    return code.call(f"llvm.masked.gather.{vector.suffix}.{pointers.suffix}", *vector[:2], *operands)
