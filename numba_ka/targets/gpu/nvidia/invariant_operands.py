"""Shortens repeated float arithmetic in which one operand never changes. Results keep all their bits."""

from __future__ import annotations

from collections import Counter

from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Cursor, rewrite
from numba_ka.ir.model import Const, Flags, Function, Instr, Value, defined_by
from numba_ka.ir.ops import FLOAT_BINARY, can_speculate
from numba_ka.targets.gpu.nvidia.ops import PINNED

# Within these, neither a quotient nor its residual overflows or is subnormal.
_DIVIDENDS, _DIVISORS = 2.0**60, 2.0**30
_FEWEST_DIVISIONS = 8  # by one value, outside loops


@ir_pass
def use_invariant_operands(function: Function) -> None:
    """What depends on such an operand alone is written in place, for LLVM to hoist or merge."""
    flow = ControlFlow(function)
    changing: set[Value] = set()
    for block in flow.order:
        loop = flow.loop_of.get(block)
        for instr in block.instrs if loop and not loop.children else ():
            if not (can_speculate(instr) and changing.isdisjoint(instr.args)):
                changing.add(instr)

    uses = Counter(instr.args[1] for instr in function.instructions() if _is_exact_division(instr))

    def is_invariant(value: Value) -> bool:
        return not isinstance(value, Const) and value not in changing

    def expand(instr: Instr, cursor: Cursor) -> Value | None:
        if _is_exact_division(instr) and not isinstance(divisor := instr.args[1], Const):
            repeats = uses[divisor] >= _FEWEST_DIVISIONS or (instr in changing and is_invariant(divisor))
            return _divide(cursor, instr) if repeats else None
        if instr not in changing or instr.type != "float":
            return None
        wide = defined_by(instr.args[0], *FLOAT_BINARY) if instr.op == "fptrunc" else None
        if wide and all(is_invariant(arg) or defined_by(arg, "fpext") for arg in wide.args):
            return _in_float32(cursor, wide)
        return None

    if changing or uses:
        rewrite(function, expand)


def _is_exact_division(instr: Instr) -> bool:
    return (instr.op, instr.type) == ("fdiv", "float") and Flags.AFN not in instr.flags


def _divide(cursor: Cursor, division: Instr) -> Value:
    """A product with the rounded reciprocal, corrected once, is the rounded quotient.

    See Brisebarre, Muller and Raina (2004), on division when the divisor is known in advance.
    """

    def test(predicate: str, value: Value, limit: Value | float) -> Value:
        bound = limit if isinstance(limit, Value) else Const("float", limit)
        return cursor.emit("fcmp", "i1", cursor.math("fabs", value), bound, attr=predicate)

    dividend, divisor = division.args
    reciprocal = cursor.binary("fdiv", Const("float", 1.0), divisor)
    positive = cursor.emit("fcmp", "i1", divisor, Const("float", 1 / _DIVISORS), attr="ogt")
    ordinary = cursor.binary("and", positive, test("olt", divisor, _DIVISORS))
    most = cursor.select(ordinary, Const("float", _DIVIDENDS), Const("float", 0.0))
    not_tiny = cursor.binary("or", test("ogt", dividend, 1 / _DIVIDENDS), test("oeq", dividend, 0.0))
    guess = cursor.binary("fmul", dividend, reciprocal)
    # With the signs this way round, a dividend of -0.0 keeps its own.
    excess = cursor.math("fma", guess, divisor, cursor.emit("fneg", "float", dividend))
    quick = cursor.math("fma", excess, cursor.emit("fneg", "float", reciprocal), guess)
    return _unless(cursor, cursor.binary("and", not_tiny, test("olt", dividend, most)), quick, division)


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
