"""How a value varies across the lanes of a vector, and how each operation changes that.

Patterns are what turn addresses into contiguous loads and keep shared work in scalar registers.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, cast

from numba_ka.ir.analysis.intervals import SWAPPED
from numba_ka.ir.model import BITS, FLOATS, INTEGERS, Const, Instr, wrap
from numba_ka.ir.passes.folding import evaluate
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg
from numba_ka.targets.cpu.codegen.lanes.division import divide

_MOST_PARTS = 8


@dataclass(frozen=True)
class Pattern:
    """Lane k holds `scalars[parts[k]] + offsets[k]`, in wrapping arithmetic, whether or not it is active.

    A `guess` holds only when a run-time test says so, as `max(i - 1, 0)` is consecutive away from the edge.
    """

    parts: tuple[int, ...]
    offsets: tuple[int, ...]
    zeros: int = 0  # trailing zero bits of every scalar
    base: int | None = None  # the one scalar, if it is known now
    guess: bool = False

    @classmethod
    def single(cls, offsets: Sequence[int], zeros: int = 0) -> Pattern:
        return cls((0,) * len(offsets), tuple(offsets), zeros)

    @classmethod
    def known(cls, values: Sequence[int]) -> Pattern:
        base = min(values)
        zeros = (base & -base).bit_length() - 1 if base else 64
        return cls((0,) * len(values), tuple(value - base for value in values), zeros, base)

    @property
    def flat(self) -> bool:
        return not any(self.offsets)

    @property
    def uniform(self) -> bool:
        return not (self.guess or any(self.offsets) or any(self.parts))

    @property
    def constant(self) -> int | None:
        return self.base if self.uniform else None

    @property
    def span(self) -> int:
        return max(self.offsets) - min(self.offsets)

    @property
    def leaders(self) -> list[int]:
        """The first lane of each part."""
        return [self.parts.index(part) for part in range(max(self.parts) + 1)]


# These get the operands' scalars for one part of the result.
Recipe = Callable[[Code, list[Reg]], Reg | None]


class Derivation(NamedTuple):
    """By default, a result's scalar is the instruction itself applied to the operands' scalars."""

    pattern: Pattern
    scalar: Recipe | None = None
    test: Recipe | None = None
    with_offsets: bool = False  # add each operand's offset, which is the same within a part, first


def partition(*columns: Iterable[Hashable]) -> tuple[int, ...] | None:
    """Number the lanes so that those alike in every column share a part. None if that makes too many."""
    numbers: dict[Hashable, int] = {}
    parts = tuple(numbers.setdefault(key, len(numbers)) for key in zip(*columns, strict=True))
    return parts if len(numbers) <= max(min(len(parts) // 4, _MOST_PARTS), 1) else None


def spread(operands: Sequence[Pattern]) -> Derivation | None:
    """Do an operation once for each distinct combination of operands, as for the rows of a gang."""
    parts = partition(*(p.parts for p in operands), *(p.offsets for p in operands))
    if parts is None:
        return None
    return Derivation(
        Pattern(parts, (0,) * len(parts), guess=any(p.guess for p in operands)), with_offsets=True
    )


def merge(a: Pattern | None, b: Pattern | None) -> Pattern | None:
    """A pattern that covers both."""
    if a is None or b is None or a.offsets != b.offsets or (parts := partition(a.parts, b.parts)) is None:
        return None
    return Pattern(
        parts, a.offsets, min(a.zeros, b.zeros), a.base if a.base == b.base else None, a.guess or b.guess
    )


def derive(instr: Instr, operands: list[Pattern]) -> Derivation | None:
    """The rule for a pure instruction, or None if its lanes are unrelated."""
    if all(p.uniform for p in operands):
        return Derivation(Pattern.single(operands[0].offsets, _zeros(instr, operands)))
    if instr.type in FLOATS or any(arg.type in FLOATS for arg in instr.args):
        return None
    if instr.type in INTEGERS and all(p.base is not None and not p.guess for p in operands):
        columns = [
            [wrap((p.base or 0) + offset, arg.type) for offset in p.offsets]
            for p, arg in zip(operands, instr.args, strict=True)
        ]
        results = [evaluate(instr, list(values)) for values in zip(*columns, strict=True)]
        if None not in results:
            return Derivation(Pattern.known([wrap(int(result), instr.type) for result in results]))
    parts = partition(*(p.parts for p in operands))
    if parts is None:
        return None
    start = Pattern(parts, (0,) * len(parts), _zeros(instr, operands), None, any(p.guess for p in operands))
    if all(p.flat for p in operands):
        return Derivation(start)
    return (
        _linear(instr, operands, start)
        or _separable(instr, operands, start)
        or spread(operands)
        or _guess(instr, operands, replace(start, guess=True, zeros=0))
    )


def _zeros(instr: Instr, operands: list[Pattern]) -> int:
    op, zeros = instr.op, [p.zeros for p in operands]
    shift = (operands[-1].constant or 0) % 64
    if op in ("add", "sub", "or", "xor", "sext", "zext", "trunc", "freeze"):
        return min(zeros)
    if op in ("lshr", "ashr") and operands[1].constant is not None:
        return max(zeros[0] - shift, 0)
    return min({"mul": sum(zeros), "and": max(zeros), "shl": zeros[0] + shift}.get(op, 0), 64)


def _with_offsets(start: Pattern, offsets: Iterable[int], type: str) -> Pattern:
    return replace(start, offsets=tuple(wrap(offset, "i64" if type == "ptr" else type) for offset in offsets))


def _linear(instr: Instr, operands: list[Pattern], start: Pattern) -> Derivation | None:
    op, first, last = instr.op, operands[0], operands[-1]
    offsets: Iterable[int]
    if op in ("add", "ptradd", "sub"):
        sign = -1 if op == "sub" else 1
        offsets = (a + sign * b for a, b in zip(first.offsets, last.offsets, strict=True))
    elif op == "mul" and last.constant is not None:
        offsets = (offset * last.constant for offset in first.offsets)
    elif op == "shl" and last.constant in range(BITS[instr.type]):
        offsets = (offset << (last.constant or 0) for offset in first.offsets)
    elif op in ("trunc", "freeze") or (op == "select" and first.flat and operands[1].offsets == last.offsets):
        offsets = last.offsets
    else:
        return None
    return Derivation(_with_offsets(start, offsets, instr.type))


def _separable(instr: Instr, operands: list[Pattern], start: Pattern) -> Derivation | None:
    """Where the offsets fit in the scalars' zero bits, bit operations treat the two apart."""
    op, value, number = instr.op, operands[0], operands[-1].constant
    room = 1 << min(value.zeros, 16)
    if instr.args[0].type not in ("i32", "i64") or not 0 <= min(value.offsets) <= max(value.offsets) < room:
        return None
    if op in ("sext", "zext"):
        return Derivation(replace(start, offsets=value.offsets))
    if number is None or op not in ("and", "or", "xor", "lshr", "ashr"):
        return None
    low = number if op.endswith("shr") else number % room
    offsets = [evaluate(instr, [offset, low]) for offset in value.offsets]
    if None in offsets:
        return None
    if op == "and" and 0 <= number < room and not start.guess:
        return Derivation(Pattern.known(offsets))
    if op in ("or", "xor"):
        pattern = replace(start, offsets=tuple(offsets), zeros=min(value.zeros, 16, _low_zeros(number - low)))
        return Derivation(pattern, scalar=lambda code, scalars: code.binary(op, scalars[0], number - low))
    return Derivation(replace(start, offsets=tuple(offsets)))


def _low_zeros(number: int) -> int:
    return Pattern.known([number]).zeros


def _ends(code: Code, pattern: Pattern, scalar: Reg, sign: str) -> tuple[Reg, Reg, Reg | None]:
    """The least and greatest lane, and the test that nothing wraps in between."""
    low, high = code.offset(scalar, min(pattern.offsets)), code.offset(scalar, max(pattern.offsets))
    return low, high, code.compare(sign + "le", low, high) if pattern.span else None


def _guess(instr: Instr, operands: list[Pattern], start: Pattern) -> Derivation | None:
    if instr.op == "select":
        return _guess_select(operands, start)
    type = instr.args[0].type
    if type not in ("i32", "i64") or any(p.span >= 2**30 for p in operands):
        return None
    if instr.op in ("sext", "zext"):
        sign = "s" if instr.op == "sext" else "u"
        first = operands[0]

        def widened(code: Code, scalars: list[Reg]) -> Reg:
            low = code.cast(instr.op, code.offset(scalars[0], min(first.offsets)), instr.type)
            return code.offset(low, -min(first.offsets))

        return Derivation(
            replace(start, offsets=first.offsets), widened, lambda c, s: _ends(c, first, s[0], sign)[2]
        )
    if instr.op == "icmp":
        return _guess_comparison(instr.predicate, operands, start)
    if instr.operation in ("smin", "smax", "umin", "umax"):
        return _guess_clamp(instr.variant, operands, start)
    if instr.op == "floor_rem" and operands[1].flat:
        return _guess_period(operands, start)
    if len(operands) == 2 and operands[1].flat:
        return _guess_division(instr, operands, start)
    return None


def _guess_select(operands: list[Pattern], start: Pattern) -> Derivation | None:
    """Expect the arm that differs most between lanes. A mirrored index falls, and is the rarer."""
    if not operands[0].flat:
        return None
    arm = max((1, 2), key=lambda n: (operands[n].span, operands[n].offsets[-1] > operands[n].offsets[0]))
    return Derivation(
        replace(start, offsets=operands[arm].offsets),
        lambda code, scalars: scalars[arm],
        lambda code, scalars: scalars[0] if arm == 1 else code.negate(scalars[0]),
    )


def _guess_comparison(predicate: str, operands: list[Pattern], start: Pattern) -> Derivation:
    """Expect all lanes to agree, which they do when the operands move alike, or their ranges are apart."""
    sign = "u" if predicate[0] == "u" else "s"
    if operands[0].offsets == operands[1].offsets:
        least = min(operands[0].offsets)
        return Derivation(
            start,
            lambda code, scalars: code.compare(predicate, *(code.offset(s, least) for s in scalars)),
            lambda code, scalars: code.both(*(_ends(code, operands[0], s, sign)[2] for s in scalars)),
        )
    swap = predicate[1] == "g"
    predicate = SWAPPED[predicate] if swap else predicate

    def ends(code: Code, scalars: list[Reg]) -> list[tuple[Reg, Reg, Reg | None]]:
        return [_ends(code, p, s, sign) for p, s in zip(operands, scalars, strict=True)][:: -1 if swap else 1]

    def result(code: Code, scalars: list[Reg]) -> Reg:
        (_, left_high, _), (right_low, _, _) = ends(code, scalars)
        return code.compare(predicate, left_high, right_low)

    def test(code: Code, scalars: list[Reg]) -> Reg | None:
        (left_low, left_high, left_ok), (right_low, right_high, right_ok) = ends(code, scalars)
        below = code.compare(sign + ("le" if predicate[1:] == "le" else "lt"), left_high, right_low)
        above = code.compare(sign + ("ge" if predicate[1:] == "lt" else "gt"), left_low, right_high)
        return code.both(code.binary("or", below, above), left_ok, right_ok)

    return Derivation(start, result, test)


def _guess_clamp(name: str, operands: list[Pattern], start: Pattern) -> Derivation:
    """Expect the limit not to bite."""
    kept = int(operands[1].span > operands[0].span)

    def test(code: Code, scalars: list[Reg]) -> Reg | None:
        low, high, ok = _ends(code, operands[kept], scalars[kept], name[0])
        limit_low, limit_high, limit_ok = _ends(code, operands[1 - kept], scalars[1 - kept], name[0])
        ordered = (high, limit_low) if name.endswith("min") else (limit_high, low)
        return code.both(code.compare(name[0] + "le", *ordered), ok, limit_ok)

    return Derivation(
        replace(start, offsets=operands[kept].offsets), lambda code, scalars: scalars[kept], test
    )


def _guess_period(operands: list[Pattern], start: Pattern) -> Derivation | None:
    """Expect all lanes in one period."""
    value, number, least = operands[0], operands[1].constant, min(operands[0].offsets)
    if number is not None and number <= 2 * value.span:
        return None

    def lowest(code: Code, scalars: list[Reg]) -> Reg:
        if (key := ("lowest", *scalars, least)) not in code.remembered:
            low = code.offset(scalars[0], least)
            code.remembered[key] = code.either(
                code.compare("ult", low, scalars[1]),
                lambda: low,
                lambda: divide(code, "floor_rem", low, scalars[1]),
            )
        return cast("Reg", code.remembered[key])

    def test(code: Code, scalars: list[Reg]) -> Reg | None:
        fits = code.compare("ult", code.offset(lowest(code, scalars), value.span), scalars[1])
        return code.both(fits, _ends(code, value, scalars[0], "s")[2])

    return Derivation(replace(start, offsets=tuple(offset - least for offset in value.offsets)), lowest, test)


def _guess_division(instr: Instr, operands: list[Pattern], start: Pattern) -> Derivation | None:
    """Expect one quotient for all lanes, as in `i // width` and `i % width`."""
    op, value, number = instr.op, operands[0], operands[1].constant
    divisor: int | None
    if op in ("lshr", "ashr") and number in range(BITS[instr.type] - 1):
        divisor = 1 << (number or 0)
    elif op == "and" and number is not None and 0 < number < 2**30 and number & (number + 1) == 0:
        divisor = number + 1
    elif op in ("udiv", "sdiv", "urem", "srem"):
        divisor = number
    else:
        return None
    if divisor is not None and divisor <= 2 * value.span:
        return None
    least = min(value.offsets)

    def operands_of(code: Code, scalars: list[Reg]) -> tuple[Reg, Reg]:
        size = scalars[1] if divisor is None else code.like(scalars[0], divisor)
        return code.offset(scalars[0], least), code.intrinsic("smax", size, 1)

    def test(code: Code, scalars: list[Reg]) -> Reg | None:
        low, size = operands_of(code, scalars)
        high = code.offset(low, value.span)
        fits = code.compare("ult", code.offset(code.binary("urem", low, size), value.span), size)
        positive = code.compare("sge", code.binary("or", low, high), 0)
        return code.both(fits, positive, code.compare("sgt", scalars[1], 0) if divisor is None else None)

    if op in ("and", "urem", "srem"):
        pattern = replace(start, offsets=tuple(offset - least for offset in value.offsets))
        return Derivation(
            pattern, lambda code, scalars: code.binary("urem", *operands_of(code, scalars)), test
        )
    return Derivation(start, lambda code, scalars: code.binary("udiv", *operands_of(code, scalars)), test)


@lru_cache(maxsize=1024)
def of_constant(value: Const, lanes: int) -> Pattern:
    return Pattern.known([value.value] * lanes) if value.type in INTEGERS else Pattern.single((0,) * lanes)
