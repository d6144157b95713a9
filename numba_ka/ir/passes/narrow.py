"""Does 64-bit index arithmetic in 32 bits, which on a GPU halves its instructions and registers.

The low half of a sum or product needs only the low halves of its operands. That half is the whole value
where range analysis says so, and for the offset of an access, which lies within a small array.
"""

from __future__ import annotations

import math
from collections.abc import Container, Iterator
from typing import NamedTuple

from numba_ka.ir.analysis.addresses import split_pointer
from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.intervals import WHOLE, Interval, within
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import (
    Const,
    Flags,
    Function,
    Instr,
    Value,
    constant_of,
    defined_by,
    i64,
    wrap,
)
from numba_ka.ir.ops import ACCESSES
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import SMALL_LIMIT, Specialization

_SIGNED: Interval = WHOLE["i32"]
_UNSIGNED: Interval = (0, 2**32 - 1)
_MODULAR = ("add", "sub", "mul", "and", "or", "xor", "select", "phi", "freeze")
_SHIFTS = ("shl", "lshr", "ashr")
# The operations that need their operands whole, and what each becomes on signed and on unsigned halves.
_EXACT: dict[str, tuple[str | None, str | None]] = {
    **{name: (None, name) for name in ("udiv", "urem", "umin", "umax", "lshr", "uitofp", "ctpop")},
    **{name: (name, name) for name in ("eq", "ne", "ult", "ule", "ugt", "uge")},
    **{f"s{name}": (f"s{name}", f"u{name}") for name in ("lt", "le", "gt", "ge", "min", "max", "itofp")},
    **{f"s{name}": (f"s{name}", f"u{name}") for name in ("div", "rem")},
    "ashr": ("ashr", "lshr"),
    "abs": ("abs", None),
}
_LARGEST_SCALE = 2**10
_MOST_TERMS = 8


class _Sum(NamedTuple):
    """A constant, plus terms that are each a coefficient times a product of values."""

    terms: tuple[tuple[int, tuple[Value, ...]], ...]
    constant: int = 0

    def times(self, factor: int) -> _Sum:
        terms = tuple((wrap(coefficient * factor, "i64"), values) for coefficient, values in self.terms)
        return _Sum(terms, wrap(self.constant * factor, "i64"))


@ir_pass
def narrow_integers(
    function: Function, specialization: Specialization, only: Container[Value] | None = None
) -> None:
    """Parameters and primitives keep their types. Run it last: other analyses see less through its result.

    Given `only` some instructions, it leaves addresses as they are.
    """
    simplify(function)
    _Narrower(function, specialization, only).run()
    simplify(function)


class _Narrower:
    def __init__(
        self, function: Function, specialization: Specialization, only: Container[Value] | None
    ) -> None:
        self.function = function
        flow = ControlFlow(function)
        self.home = {instr: block for block in flow.order for instr in block.instrs}
        self.ranges = Ranges(function, specialization, flow)
        self.sums: dict[Value, _Sum] = {}
        self.lows: dict[Value, Value] = {}
        points_to = PointsTo(function)
        bounded = {"shared", "private", "constant", *(["global"] if specialization.small else [])}
        self.accesses = {
            instr
            for instr in self.home
            if only is None and instr.op in ACCESSES and points_to.spaces(instr.args[0]) <= bounded
        }
        chosen = (instr for instr in self.home if only is None or instr in only)
        self.narrow_names = {instr: name for instr in chosen if (name := self._narrow_name(instr))}
        self.wide = self._find_wide()

    def _operands(self, instr: Instr) -> Iterator[Interval]:
        return (self.ranges.of(arg, self.home[instr]) for arg in instr.args)

    def _narrow_name(self, instr: Instr) -> str | None:
        """The operation or variant that gives the result, or its low half, from its operands' low halves."""
        if not instr.args or instr.args[-1].type != "i64":
            return None
        if instr.op in _SHIFTS and not within(self.ranges.of(instr.args[1], self.home[instr]), (0, 31)):
            return None
        if instr.op in (*_MODULAR, "shl", "trunc"):
            return instr.op
        name = instr.predicate if instr.op == "icmp" else instr.operation
        if name not in _EXACT:
            return None
        # The least 32-bit number has no negative, and so no quotient by -1.
        signed = (-_SIGNED[1], _SIGNED[1]) if name in ("sdiv", "srem", "abs") else _SIGNED
        for narrow_name, bounds in zip(_EXACT[name], (signed, _UNSIGNED), strict=True):
            if narrow_name and all(within(operand, bounds) for operand in self._operands(instr)):
                return narrow_name
        return None

    def _extension(self, value: Value) -> str | None:
        """The cast that gives a value back from its low half."""
        interval = self.ranges.of(value)
        if within(interval, _SIGNED):
            return "sext"
        return "zext" if within(interval, _UNSIGNED) else None

    def _is_replaced(self, instr: Instr) -> bool:
        return instr in self.narrow_names and (instr.type != "i64" or self._extension(instr) is not None)

    def _find_wide(self) -> set[Value]:
        """The instructions that stay as they are because something needs all their bits."""
        wide: set[Value] = set()
        pending: list[Value] = [
            instr
            for instr in self.home
            if instr.op != "ptradd" and (instr.type != "i64" or instr not in self.narrow_names)
        ]
        while pending:
            instr = pending.pop()
            if isinstance(instr, Instr) and instr not in wide and not self._is_replaced(instr):
                wide.add(instr)
                if instr in self.accesses:
                    pending += [split_pointer(instr.args[0])[0], *instr.args[1:]]
                else:
                    pending += instr.args
        return wide

    def run(self) -> None:
        replacements: dict[Value, Value] = {}
        start: list[Instr] = []
        for param in self.function.params:
            if param.type == "i64":
                self.lows[param] = Builder(start).resize(param, "i32")
        for block in self.function.blocks:
            phis: list[Instr] = []
            body = start if block is self.function.blocks[0] else []
            for instr in block.instrs:
                builder = Builder(body, instr.location)
                if instr in self.accesses:
                    instr.args[0] = self._address(instr.args[0], builder)
                (phis if instr.op == "phi" else body).append(instr)
                if instr in self.narrow_names and instr not in self.wide:
                    result = self._halve(instr, Builder(phis if instr.op == "phi" else body, instr.location))
                    if instr.type != "i64":
                        replacements[instr] = result
                        continue
                    self.lows[instr] = result
                    if extension := self._extension(instr):
                        replacements[instr] = builder.emit(extension, "i64", result)
                elif instr.type == "i64":
                    self.lows[instr] = builder.resize(instr, "i32")
            block.instrs = phis + body
        for value, low in self.lows.items():
            if isinstance(value, Instr) and value.op == "phi" and (phi := defined_by(low, "phi")):
                phi.args = [self._low(arg) for arg in value.args]
        self.function.replace(replacements)

    def _low(self, value: Value) -> Value:
        if value.type != "i64":
            return value
        return Const("i32", value.value) if isinstance(value, Const) else self.lows[value]

    def _halve(self, instr: Instr, builder: Builder) -> Value:
        if instr.op == "trunc":
            return builder.resize(self._low(instr.args[0]), instr.type)
        name = self.narrow_names[instr]
        op, attr = (instr.op, name) if instr.op in ("icmp", "math") else (name, None)
        operands = [] if op == "phi" else map(self._low, instr.args)
        result = builder.emit(op, "i32" if instr.type == "i64" else instr.type, *operands, attr=attr)
        result.blocks = list(instr.blocks)
        if op in ("add", "sub", "mul"):
            intervals = [self.ranges.of(instr), *self._operands(instr)]
            for promise, bounds in ((Flags.NUW, _UNSIGNED), (Flags.NSW, _SIGNED)):
                if all(within(interval, bounds) for interval in intervals):
                    result.flags |= promise
        return result

    def _address(self, pointer: Value, builder: Builder) -> Value:
        """As base + index * scale + constant, which is one instruction and an addressing mode."""
        base, offsets = split_pointer(pointer)
        parts = [self._as_sum(offset) for offset in offsets]
        terms = [term for part in parts for term in part.terms]
        constant = wrap(sum(part.constant for part in parts), "i64")
        scale = math.gcd(_LARGEST_SCALE, *(coefficient for coefficient, _ in terms))
        index: Value = Const("i32", 0)
        if terms and abs(constant) + SMALL_LIMIT > 2**31 * min(scale, 2):  # the rest alone might not fit
            scale = math.gcd(scale, constant)
            index, constant = Const("i32", constant // scale), 0
        for coefficient, (first, *others) in terms:
            product = self._low(first)
            for other in others:
                product = builder.binary("mul", product, self._low(other))
            index = builder.binary("add", index, builder.binary("mul", product, coefficient // scale))
        offset = builder.binary("mul", builder.resize(index, "i64"), scale)
        moved = builder.emit("ptradd", pointer.type, base, offset)
        return builder.emit("ptradd", pointer.type, moved, i64(constant))

    def _as_sum(self, value: Value, depth: int = 0) -> _Sum:
        if isinstance(value, Const):
            return _Sum((), value.value)
        if value not in self.sums:
            found = self._take_apart(value, depth + 1) if isinstance(value, Instr) and depth < 16 else None
            self.sums[value] = found or _Sum(((1, (value,)),))
        return self.sums[value]

    def _take_apart(self, instr: Instr, depth: int) -> _Sum | None:
        """Only where that brings a constant or a common factor to light."""
        if instr.op == "shl" and constant_of(instr.args[1]) in range(64):
            return self._as_sum(instr.args[0], depth).times(1 << constant_of(instr.args[1]))
        if instr.op not in ("add", "mul"):
            return None
        left, right = (self._as_sum(arg, depth) for arg in instr.args)
        if instr.op == "add":
            total = _Sum(left.terms + right.terms, wrap(left.constant + right.constant, "i64"))
            even = all(coefficient % 2 == 0 for coefficient, _ in total.terms)
            return total if (total.constant or even) and len(total.terms) <= _MOST_TERMS else None
        if not right.terms:
            return left.times(right.constant)
        (a, firsts), (b, seconds) = (
            side.terms[0] if len(side.terms) == 1 and not side.constant else (1, (arg,))
            for side, arg in zip((left, right), instr.args, strict=True)
        )
        return None if a * b == 1 else _Sum(((a, firsts + seconds),)).times(b)
