"""AVX-512 instructions that take a float apart and put it together, special values included.

Each replaces generic code with the same result, which narrower vectors and scalars still use.
"""

from __future__ import annotations

from .builder import Term

_REGISTER_BITS = 512
_CURRENT_ROUNDING = 4
_MANTISSA_MODE = 0b1111  # in [0.75, 1.5), and NaN for a negative number


def applies_to(x: Term) -> bool:
    return x.builder.avx512 and x.builder.lanes * x.format.width >= _REGISTER_BITS


def scale(x: Term, exponent: Term) -> Term:
    return _by_register("scalef", [x, exponent])


def decompose(x: Term) -> tuple[Term, Term]:
    mantissa = _by_register("getmant", [x], _MANTISSA_MODE)
    return _by_register("getexp", [x]) - _by_register("getexp", [mantissa]), mantissa


def _by_register(instruction: str, operands: list[Term], *immediates: int) -> Term:
    """Apply the instruction to each register's worth of lanes, and join the results."""
    builder, element = operands[0].builder, operands[0].element
    step = _REGISTER_BITS // operands[0].format.width
    register = f"<{step} x {element}>"
    symbol = f"llvm.x86.avx512.mask.{instruction}.{'ps' if element == 'float' else 'pd'}.512"
    trailing = [("i32", str(immediate)) for immediate in immediates]
    trailing += [(register, "zeroinitializer"), (f"i{step}", "-1"), ("i32", str(_CURRENT_ROUNDING))]
    builder.declare(register, symbol, [register] * len(operands) + [kind for kind, _ in trailing])

    def shuffle(left: str, right: str, start: int, count: int) -> str:
        indices = ", ".join(f"i32 {lane}" for lane in range(start, start + count))
        return builder.instruction(f"shufflevector {left}, {right}, <{count} x i32> <{indices}>")

    def lanes_from(start: int, count: int) -> str:
        if count > step:
            half = count // 2
            halves = [f"<{half} x {element}> {lanes_from(first, half)}" for first in (start, start + half)]
            return shuffle(halves[0], halves[1], 0, count)
        pieces = [(register, shuffle(str(x), f"{x.type} poison", start, step)) for x in operands]
        arguments = ", ".join(f"{kind} {name}" for kind, name in pieces + trailing)
        return builder.instruction(f"call {register} @{symbol}({arguments})")

    return Term(builder, element, lanes_from(0, builder.lanes))
