"""One pure instruction, on scalars or on vectors. Nothing here traps, whatever inactive lanes hold."""

from __future__ import annotations

from functools import partial, reduce

from numba_ka.element_types import CONVERSION_OPS
from numba_ka.ir.edit import Cursor
from numba_ka.ir.llvm.writer import intrinsic_for, operation
from numba_ka.ir.model import BITS, Block, Flags, Function, Instr, Value, constant_of
from numba_ka.ir.ops import DIVISIONS, OPS
from numba_ka.targets.cpu import vecmath
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.machine import Machine
from numba_ka.targets.cpu.codegen.emit.scalarise import each_lane
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, constant, spell
from numba_ka.targets.cpu.codegen.lanes import conversions
from numba_ka.targets.cpu.codegen.lanes.division import divide, divide_by_constant
from numba_ka.targets.cpu.codegen.lanes.square_root import square_root
from numba_ka.targets.cpu.codegen.lanes.whole_powers import power


def apply(context: Context, instr: Instr, element: str, operands: list[Reg], mask: Reg | None = None) -> Reg:
    """`element` is the result's type, which may be narrower than the instruction's."""
    code, lanes = context.code, max(operand.lanes for operand in operands)
    if instr.op in DIVISIONS:
        return _division(context, instr, operands[0], operands[1], mask)
    if lanes > 1 and not conversions.converts_longs(context.machine):
        if instr.op in ("sitofp", "uitofp") and operands[0].element == "i64":
            return conversions.to_float(code, instr.op, operands[0], element, mask)
        if instr.op in ("fptosi", "fptoui") and element == "i64":
            return conversions.to_long(code, instr.op, operands[0], mask)
    if instr.op == "from_half":
        return code.cast("fpext", code.cast("bitcast", operands[0], "half"), "float")
    if instr.op == "to_half":
        return code.cast("bitcast", code.cast("fptrunc", operands[0], "half"), "i16")
    if instr.op != "math":
        text = operation(instr, spell(element, lanes), [(operand.type, operand.name) for operand in operands])
        return code.let(element, lanes, str(text))
    if (
        instr.variant == "sqrt"
        and element == "float"
        and context.machine.avx512
        and lanes >= 16
        and Flags.AFN not in instr.flags
    ):
        return square_root(code, operands[0], mask)
    if intrinsic := intrinsic_for(instr.variant):
        callee = f"{intrinsic[0]}.{operands[0].suffix}"
        return code.call(callee, element, lanes, *operands, *intrinsic[1], flags=instr.flags)
    if instr.variant in ("sin", "cos", "tan"):
        return _circular(context, instr.variant, operands[0], mask)
    if instr.variant == "pow":
        return _power(context, instr, operands[0], operands[1], mask)
    if instr.variant in vecmath.FUNCTIONS:
        return code.call(_define(context, instr.variant, operands[0]), element, lanes, *operands)

    def library_call(*scalars: Reg) -> Reg:
        return code.call(instr.variant + "f" * (element == "float"), element, 0, *scalars)

    if not lanes:
        return library_call(*operands)
    context.remarks.add(instr, f"scalar: {instr.variant} has no vector form")
    return each_lane(code, lanes, mask, operands, element, library_call)


def exp_of_negative(context: Context, operand: Reg) -> Reg:
    return context.code.call(_define(context, "exp_of_negative", operand), *operand[:2], operand)


def lacks(machine: Machine, instr: Instr) -> bool:
    """From float64, the way through float32 would round twice."""
    if instr.op in ("from_half", "to_half"):
        return not machine.converts_half or instr.args[0].type == "double"
    return instr.op in CONVERSION_OPS


def convert_storage(context: Context, op: str, value: Reg, element: str) -> Reg:
    """One of the `CONVERSION_OPS`, for code that is not written from the IR."""
    operand, cursor = Instr("phi", value.element), Cursor(Function([], []), Block())
    conversion, expand = Instr(op, element, [operand]), OPS[op].expand
    if expand and lacks(context.machine, conversion):
        expand(conversion, cursor, context.specialization)
    steps = cursor.instrs or [conversion]
    known: dict[Value, Reg] = {operand: value}
    for step in steps:
        operands = [known.get(arg) or constant(arg.type, constant_of(arg), value.lanes) for arg in step.args]
        known[step] = apply(context, step, step.type, operands)
    return known[steps[-1]]


def idiom(code: Code, name: str, left: Reg, right: Reg) -> Reg:
    """One of `widths.IDIOMS`, on unsigned lanes."""
    if name == "distance":
        return code.binary("sub", code.intrinsic("umax", left, right), code.intrinsic("umin", left, right))
    return code.intrinsic(name, left, right)


def far_shift(code: Code, op: str, vector: Reg, amount: Reg) -> Reg:
    """To the right, by a scalar that may pass the width of the lanes."""
    bits = BITS[vector.element]
    shifted = code.binary(op, vector, code.resize(code.intrinsic("umin", amount, bits - 1), vector.element))
    if op == "ashr":
        return shifted
    return code.binary("and", shifted, code.resize(code.compare("ult", amount, bits), vector.element))


def sum_bytes(code: Code, terms: list[Reg]) -> Reg:
    """In 16-bit lanes. It adds neighbouring bytes as one number, and the upper ones apart, to widen none."""
    lanes, add = terms[0].lanes // 2, partial(code.binary, "add")
    frozen = (
        code.let(*term[:2], f"freeze {term}") for term in terms
    )  # an idle lane must not spoil its neighbour
    pairs = [code.let("i16", lanes, f"bitcast {term} to {spell('i16', lanes)}") for term in frozen]
    odd = reduce(add, (code.binary("lshr", pair, 8) for pair in pairs))
    even = code.binary("sub", reduce(add, pairs), code.binary("shl", odd, 8))
    return code.shuffle(even, [lane + side for lane in range(lanes) for side in (0, lanes)], odd)


def _division(context: Context, instr: Instr, left: Reg, right: Reg, mask: Reg | None) -> Reg:
    code, avx2 = context.code, context.machine.has("avx2")
    if (number := constant_of(instr.args[1])) not in (None, 0, -1):
        return divide_by_constant(code, instr.op, left, number, mask, avx2)
    if left.lanes and left.element == "i64":
        context.remarks.add(instr, "scalar where the operands of this division are huge")
    return divide(code, instr.op, left, right, mask, avx2)


def _power(context: Context, instr: Instr, base: Reg, exponent: Reg, mask: Reg | None) -> Reg:
    code = context.code

    def general() -> Reg:
        return code.call(_define(context, "pow", base), *base[:2], base, code.like(base, exponent))

    if base.element == "double" and not context.machine.fma:
        return general()
    return power(code, base, exponent, constant_of(instr.args[1]), mask, general)


def _circular(context: Context, name: str, angle: Reg, mask: Reg | None) -> Reg:
    code, key = context.code, ("sincos", angle, mask)
    if mask is not None:
        angle = code.select(mask, angle, 0.0)  # a huge leftover would take the slow path
    if name == "tan":
        return code.call(_define(context, name, angle), *angle[:2], angle)
    if key not in code.remembered:
        code.remembered[key] = code.call(_define(context, "sincos", angle), f"[2 x {angle.type}]", 0, angle)
    return code.let(*angle[:2], f"extractvalue {code.remembered[key]}, {int(name == 'cos')}")


def _define(context: Context, name: str, operand: Reg) -> str:
    """Adds an inline function to the module, and gives its symbol."""
    code, machine, (element, lanes, _) = context.code, context.machine, operand
    fast = context.specialization.options.fastmath
    definition = vecmath.define(name, element, lanes or 1, fma=machine.fma, avx512=machine.avx512, fast=fast)
    code.globals[definition.symbol] = definition.text
    for line in definition.declarations:
        code.globals.setdefault(line.split("@")[1].split("(")[0].strip('"'), line)
    return definition.symbol
