"""Rewrites what OpenCL lacks, or what LLVM's SPIR-V back end gets wrong, into what both can do."""

from __future__ import annotations

from collections import Counter

from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.expansions.combine import combine
from numba_ka.ir.model import (
    BITS,
    FLOATS,
    Const,
    Flags,
    Function,
    Instr,
    Value,
    byte_size,
    defined_by,
    i64,
)
from numba_ka.ir.ops import ATOMICS, INTEGER_BINARY, accessed_type
from numba_ka.ir.passes.address_spaces import space_of
from numba_ka.targets.opencl.ops import MAD, SATURATED
from numba_ka.targets.opencl.profile import Profile

_SIGNED = ("sext", "sitofp", "sdiv", "srem", "ashr", "smin", "smax", "slt", "sle", "sgt", "sge", "abs")
_RESIZES = ("trunc", "zext", "sext")


def word_for(type: str) -> str:
    """The integer type of the same width."""
    return f"i{BITS[type]}"


def lacks_atomic(instr: Instr) -> bool:
    return instr.op == "atomic" and instr.attr in ("fadd", "fmin", "fmax")


@ir_pass
def legalize_memory(function: Function) -> None:
    """Afterwards each access is aligned to its size, and an exchange is of integers."""
    rewrite(function, _plain_access)


@ir_pass
def legalize_unshared_atomics(function: Function) -> None:
    """OpenCL has no atomics on private or constant memory, where no other item can interfere anyway."""
    rewrite(function, _plain_if_unshared)


@ir_pass
def legalize_arithmetic(function: Function, multiply_add: str | None, profile: Profile) -> None:
    """Run it last: folding would undo some of it."""
    if multiply_add is not None:
        _fuse_multiply_add(function, multiply_add, shared_products=profile.gpu)
    rewrite(function, _without_bool_arithmetic)
    if profile.format == "c":
        rewrite(function, _without_undefined_conversions)
    else:
        rewrite(function, _mask_shifts)
    rewrite(function, _plain_arithmetic)
    if profile.format == "spirv":
        rewrite(function, _part_resizes)


def _plain_if_unshared(instr: Instr, builder: Builder) -> Value | None:
    if instr.op not in ATOMICS or space_of(instr.args[0]) in ("global", "shared"):
        return None
    (pointer, *operands), type = instr.args, accessed_type(instr)
    old = builder.emit("load", type, pointer, attr=byte_size(type))
    if instr.op == "atomic":
        operands = [combine(builder, instr.variant, old, operands[0])]
    elif instr.op == "atomic_cas":
        operands = [builder.select(builder.compare("eq", old, operands[0]), operands[1], old)]
    if operands:
        builder.emit("store", "void", pointer, operands[0], attr=byte_size(type))
    return old


def _plain_access(instr: Instr, builder: Builder) -> Value | None:
    if instr.op == "atomic" and instr.attr == "xchg" and instr.type in FLOATS:
        word = builder.reinterpret(instr.args[1], word_for(instr.type))
        old = builder.emit("atomic", word.type, instr.args[0], word, attr="xchg")
        return builder.reinterpret(old, instr.type)
    if instr.op not in ("load", "store"):
        return None
    pointer, type = instr.args[0], instr.type if instr.op == "load" else instr.args[1].type
    if type == "i1" and instr.op == "load":
        return builder.resize(builder.emit("load", "i8", pointer, attr=1), "i1")
    if type == "i1":
        return builder.emit("store", "void", pointer, builder.resize(instr.args[1], "i8", "zext"), attr=1)
    step = instr.attr = min(instr.alignment, byte_size(type))
    if step == byte_size(type) or type == "ptr":
        return None
    whole, piece = word_for(type), f"i{8 * step}"
    bits = builder.reinterpret(instr.args[1], whole) if instr.op == "store" else Const(whole, 0)
    for offset in range(0, byte_size(type), step):
        place = builder.emit("ptradd", "ptr", pointer, i64(offset))
        if instr.op == "store":
            part = builder.resize(builder.binary("lshr", bits, 8 * offset), piece)
            builder.emit("store", "void", place, part, attr=step)
        else:
            part = builder.resize(builder.emit("load", piece, place, attr=step), whole, "zext")
            bits = builder.binary("or", bits, builder.binary("shl", part, 8 * offset))
    return builder.reinterpret(bits, type)


def _fuse_multiply_add(function: Function, name: str, shared_products: bool) -> None:
    """OpenCL cannot mark two operations as free to fuse, so they become a call to `name`."""
    uses = function.use_counts()
    fused: Counter[Value] = Counter()

    def expand(instr: Instr, builder: Builder) -> Value | None:
        if instr.op not in ("fadd", "fsub") or Flags.CONTRACT not in instr.flags:
            return None
        for position, arg in enumerate(instr.args):
            product = defined_by(arg, "fmul")
            if product is None or Flags.CONTRACT not in product.flags:
                continue
            if uses[product] > 1 and not shared_products:
                continue
            operands = [*product.args, instr.args[1 - position]]
            if instr.op == "fsub":
                negated = 0 if position else 2
                operands[negated] = builder.emit("fneg", instr.type, operands[negated])
            fused[product] += 1
            return builder.emit(MAD, instr.type, *operands) if name == MAD else builder.math(name, *operands)
        return None

    rewrite(function, expand)
    for block in function.blocks:
        block.instrs = [instr for instr in block.instrs if instr not in fused or fused[instr] < uses[instr]]


def _without_bool_arithmetic(instr: Instr, builder: Builder) -> Value | None:
    """A SPIR-V bool is no integer: it takes only logic, `select` and `phi`."""
    op = instr.op

    def number(truth: Value, type: str) -> Value:
        one = -1 if op in _SIGNED or instr.attr in _SIGNED else 1
        convert = float if type in FLOATS else int
        return builder.select(truth, Const(type, convert(one)), Const(type, convert(0)))

    def low_bit(value: Value) -> Value:
        return builder.compare("ne", builder.binary("and", value, 1), 0)

    if instr.type == "i1" and op == "trunc":
        return low_bit(instr.args[0])
    if instr.type == "i1" and op in ("fptosi", "fptoui"):
        return low_bit(builder.emit("fptosi", "i32", instr.args[0]))
    if not instr.args or instr.args[0].type != "i1" or op in ("and", "or", "xor"):
        return None
    if op in ("zext", "sext", "uitofp", "sitofp"):
        return number(instr.args[0], instr.type)
    if op == "icmp":
        return builder.compare(instr.predicate, *(number(arg, "i32") for arg in instr.args))
    if op in INTEGER_BINARY or op == "math":
        return low_bit(builder.emit(op, "i32", *(number(arg, "i32") for arg in instr.args), attr=instr.attr))
    return None


def _without_undefined_conversions(instr: Instr, builder: Builder) -> Value | None:
    """C has no `freeze`."""
    conversion = defined_by(instr.args[0], "fptosi") if instr.op == "freeze" else None
    return builder.emit(SATURATED, instr.type, *conversion.args) if conversion else None


def _mask_shifts(instr: Instr, builder: Builder) -> None:
    """As OpenCL C does itself. A driver may take too long a shift as licence to drop code."""
    if instr.op in ("shl", "lshr", "ashr"):
        amount, mask = instr.args[1], BITS[instr.type] - 1
        if isinstance(amount, Const):
            instr.args[1] = Const(instr.type, amount.value & mask)
        else:
            instr.args[1] = builder.binary("and", amount, mask)


def _plain_arithmetic(instr: Instr, builder: Builder) -> Value | None:
    name = instr.operation
    if name == "freeze" or (name == "bitcast" and instr.args[0].type == instr.type):
        return instr.args[0]
    if name == "fcmp" and instr.attr in ("true", "false"):
        return Const("i1", instr.attr == "true")
    if name == "abs":
        negated = builder.binary("sub", Const(instr.type, 0), instr.args[0])
        return builder.math("smax", instr.args[0], negated)
    if name in ("bswap", "bitreverse"):
        return _reverse(builder, instr.args[0], 8 if name == "bswap" else 1)
    return None


def _part_resizes(instr: Instr, builder: Builder) -> None:
    """LLVM merges two resizes in a row into code of mixed widths. The driver drops what stands between."""
    if instr.op in _RESIZES and defined_by(instr.args[0], *_RESIZES):
        instr.args[0] = builder.binary("or", instr.args[0], 0)


def _reverse(builder: Builder, value: Value, unit: int) -> Value:
    """Swap neighbouring runs of `unit` bits, then runs twice as long, and so on."""
    width = BITS[value.type]
    while unit < width:
        mask = sum(((1 << unit) - 1) << start for start in range(0, width, 2 * unit))
        up = builder.binary("shl", builder.binary("and", value, mask), unit)
        down = builder.binary("and", builder.binary("lshr", value, unit), mask)
        value, unit = builder.binary("or", up, down), 2 * unit
    return value
