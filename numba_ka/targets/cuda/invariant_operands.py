"""Shortens float arithmetic in a loop where one operand never changes. Results keep all their bits."""

from __future__ import annotations

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Cursor, rewrite
from numba_ka.ir.model import Const, Flags, Function, Instr, Value, defined_by
from numba_ka.ir.ops import FLOAT_BINARY, can_speculate
from numba_ka.targets.cuda.ops import PINNED

# Within these, neither a quotient nor its residual overflows or is subnormal.
_DIVIDENDS, _DIVISORS = 2.0**60, 2.0**30


@ir_pass
def use_invariant_operands(function: Function) -> None:
    """What depends on such an operand alone is written in place, for LLVM to hoist."""
    flow = ControlFlow(function)
    changing: set[Value] = set()
    for block in flow.order:
        loop = flow.loop_of.get(block)
        for instr in block.instrs if loop and not loop.children else ():
            if not (can_speculate(instr) and changing.isdisjoint(instr.args)):
                changing.add(instr)

    def is_invariant(value: Value) -> bool:
        return not isinstance(value, Const) and value not in changing

    def expand(instr: Instr, cursor: Cursor) -> Value | None:
        if instr not in changing or instr.type != "float":
            return None
        if instr.op == "fdiv" and Flags.AFN not in instr.flags and is_invariant(instr.args[1]):
            return _divide(cursor, instr)
        wide = defined_by(instr.args[0], *FLOAT_BINARY) if instr.op == "fptrunc" else None
        if wide and all(is_invariant(arg) or defined_by(arg, "fpext") for arg in wide.args):
            return _in_float32(cursor, wide)
        return None

    if changing:
        rewrite(function, expand)


def _divide(cursor: Cursor, division: Instr) -> Value:
    """A product with the rounded reciprocal, corrected once, is the rounded quotient.

    See Brisebarre, Muller and Raina (2004), on division when the divisor is known in advance.
    """

    def within(value: Value, least: Value, most: float) -> Value:
        size = cursor.math("fabs", value)
        above = cursor.emit("fcmp", "i1", size, least, attr="ogt")
        return cursor.binary("and", above, cursor.emit("fcmp", "i1", size, Const("float", most), attr="olt"))

    dividend, divisor = division.args
    reciprocal = cursor.binary("fdiv", Const("float", 1.0), divisor)
    ordinary = within(divisor, Const("float", 1 / _DIVISORS), _DIVISORS)
    least = cursor.select(ordinary, Const("float", 1 / _DIVIDENDS), Const("float", _DIVIDENDS))
    guess = cursor.binary("fmul", dividend, reciprocal)
    residual = cursor.math("fma", guess, cursor.emit("fneg", "float", divisor), dividend)
    quick = cursor.math("fma", residual, reciprocal, guess)
    return _unless(cursor, within(dividend, least, _DIVIDENDS), quick, division)


def _in_float32(cursor: Cursor, wide: Instr) -> Value:
    """On float32 values, as many Python floats are, rounding through float64 changes nothing."""
    operands = [cursor.emit("fptrunc", "float", arg) for arg in wide.args]
    tests = [
        cursor.emit("fcmp", "i1", cursor.emit("fpext", "double", narrow), arg, attr="oeq")
        for narrow, arg in zip(operands, wide.args, strict=True)
        if not defined_by(arg, "fpext")
    ]
    quick = cursor.binary(wide.op, *operands)
    return _unless(cursor, tests[0], quick, wide) if tests else quick


def _unless(cursor: Cursor, holds: Value, quick: Value, original: Instr) -> Value:
    """Where the test fails, the original runs, and its result is rounded to float32."""

    def pinned(value: Value) -> Value:
        if widened := defined_by(value, "fpext"):
            return cursor.emit("fpext", "double", pinned(widened.args[0]))
        return cursor.emit(PINNED, value.type, value)

    before = cursor.block
    with cursor.only_if(cursor.binary("xor", holds, 1)):
        result, block = cursor.binary(original.op, *map(pinned, original.args)), cursor.block
        if result.type == "double":
            result = cursor.emit("fptrunc", "float", result)
    return cursor.phi({before: quick, block: result})
