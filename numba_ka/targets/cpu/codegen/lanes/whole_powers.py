"""`x ** k` by repeated squaring, where the exponent turns out to be a small whole number.

It works in twice the precision, so only its last step rounds. Which way a lane takes depends on its own
operands alone, and so its result is the same in every vector.
"""

from __future__ import annotations

from collections.abc import Callable

from numba_ka.targets.cpu.codegen.emit.text import Code, Reg, constant

_GREATEST = 511.0  # beyond this, a logarithm and an exponential are quicker
_SAFE = 2.0**960  # from its reciprocal up to here, a number's rounding error is normal too


def power(
    code: Code, base: Reg, exponent: Reg, known: float | None, mask: Reg | None, general: Callable[[], Reg]
) -> Reg:
    """`exponent` may be one scalar for all lanes, and `known` is its value if that is constant.

    float64 needs fused multiply-adds.
    """
    if known is not None and not (abs(known) <= _GREATEST and known == int(known)):
        return general()

    def somewhere(condition: Reg) -> Reg:
        return code.any(condition, mask) if condition.lanes else condition

    base, exponent = (code.let(*operand[:2], f"freeze {operand}") for operand in (base, exponent))
    size = code.intrinsic("fabs", exponent)
    is_whole = code.binary(
        "and", code.compare("ole", size, _GREATEST), code.compare("oeq", code.intrinsic("trunc", size), size)
    )
    result = code.initialised(code.like(base, 0.0))
    done = code.initialised(constant("i1", 0, base.lanes))
    with code.when(somewhere(is_whole)):
        powers = _Singles(code, base) if base.element == "float" else _Pairs(code, base)
        if known is None:
            _square_by_bits(code, powers, code.cast("fptosi", code.select(is_whole, size, 0.0), "i32"))
        else:
            for bit in f"{int(abs(known)):b}":
                powers.round(constant("i1", int(bit)))
        negative = code.compare("olt", exponent, 0.0)
        code.set(result, powers.rounded())
        with code.when(somewhere(negative)):
            code.set(result, code.select(negative, powers.reciprocal(), code.get(result)))
        code.set(done, code.binary("and", powers.is_accurate(), is_whole))
    with code.when(somewhere(code.negate(code.get(done)))):
        code.set(result, code.select(code.get(done), code.get(result), general()))
    return code.get(result)


def _square_by_bits(code: Code, powers: _Singles | _Pairs, count: Reg) -> None:
    """From the highest bit that any lane has. A lane's power stays 1 until its own bits start."""
    union = code.binary("or", code.reduce("or", count) if count.lanes else count, 1)
    first = code.binary("sub", code.intrinsic("ctlz", union, "i1 true"), 31)
    with code.count(first, constant("i32", 1), 1, unroll=False) as place:
        bit = code.binary("shl", constant("i32", 1), code.binary("sub", constant("i32", 0), place))
        powers.round(code.compare("ne", code.binary("and", count, bit), 0))


class _Singles:
    """float64 overflows and underflows only far beyond float32, so every result is right."""

    def __init__(self, code: Code, base: Reg) -> None:
        self.code, self.base = code, code.cast("fpext", base, "double")
        self.power = code.initialised(code.like(self.base, 1.0))

    def round(self, multiplies: Reg) -> None:
        code, power = self.code, self.code.get(self.power)
        factor = code.select(multiplies, self.base, 1.0)
        code.set(self.power, code.binary("fmul", power, code.binary("fmul", power, factor)))

    def rounded(self) -> Reg:
        return self.code.cast("fptrunc", self.code.get(self.power), "float")

    def reciprocal(self) -> Reg:
        code = self.code
        return code.cast(
            "fptrunc", code.binary("fdiv", code.like(self.base, 1.0), code.get(self.power)), "float"
        )

    def is_accurate(self) -> Reg:
        return constant("i1", 1, self.base.lanes)


class _Pairs:
    """The power is `high + low`, where `low` gathers what each product has lost."""

    def __init__(self, code: Code, base: Reg) -> None:
        self.code, self.base = code, base
        self.high, self.low = (code.initialised(code.like(base, start)) for start in (1.0, 0.0))

    def _fma(self, first: Reg, second: Reg, third: Reg | float) -> Reg:
        return self.code.intrinsic("fma", first, second, third)

    def _minus(self, value: Reg) -> Reg:
        return self.code.let(*value[:2], f"fneg {value}")

    def _multiply(self, factor: Reg, of_low: Reg) -> None:
        code, high = self.code, self.code.get(self.high)
        code.set(self.high, product := code.binary("fmul", high, factor))
        code.set(
            self.low, self._fma(of_low, code.get(self.low), self._fma(high, factor, self._minus(product)))
        )

    def round(self, multiplies: Reg) -> None:
        code, high = self.code, self.code.get(self.high)
        self._multiply(high, code.binary("fadd", high, high))
        with code.when(None if multiplies.lanes else multiplies):
            factor = code.select(multiplies, self.base, 1.0)
            self._multiply(factor, factor)

    def rounded(self) -> Reg:
        return self.code.binary("fadd", self.code.get(self.high), self.code.get(self.low))

    def reciprocal(self) -> Reg:
        code, high = self.code, self.code.get(self.high)
        inverse = code.binary("fdiv", code.like(high, 1.0), high)
        error = self._fma(
            self._minus(inverse), code.get(self.low), self._fma(self._minus(inverse), high, 1.0)
        )
        return self._fma(inverse, error, inverse)

    def is_accurate(self) -> Reg:
        code, size = self.code, self.code.intrinsic("fabs", self.code.get(self.high))
        return code.binary("and", code.compare("ogt", size, 1 / _SAFE), code.compare("olt", size, _SAFE))
