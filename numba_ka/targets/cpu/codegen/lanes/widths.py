"""Chooses the lane type of each integer vector: the narrowest that its range, or the bits demanded, allow.

Narrowing a vector costs shuffles, so below 32 bits a result is never narrower than its operands. Arithmetic
thus starts at the width of what it loads, and grows only as its values do.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from numba_ka.ir.analysis.addresses import split_pointer
from numba_ka.ir.analysis.demanded_bits import MODULAR, demanded_bits
from numba_ka.ir.analysis.intervals import WHOLE, Interval, within
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.model import BITS, INTEGERS, Block, Const, Instr, Value, constant_of, defined_by
from numba_ka.ir.ops import DIVISIONS
from numba_ka.targets.cpu.codegen.lanes.pattern_analysis import Shapes

_WIDTHS = (8, 16, 32, 64)
_USUAL = 32
_MANY_BYTES = 6
# The operations that need their operands whole, and what each becomes on signed and on unsigned lanes.
_EXACT: dict[str, tuple[str | None, str | None]] = {
    **{name: (name, name) for name in ("eq", "ne", "ult", "ule", "ugt", "uge", "umin", "umax")},
    **{f"s{name}": (f"s{name}", f"u{name}") for name in ("lt", "le", "gt", "ge", "min", "max")},
    **{f"s{name}": (f"s{name}", f"u{name}") for name in ("div", "rem", "itofp")},
    **{name: (None, name) for name in ("udiv", "urem", "lshr", "uitofp", "ctpop")},
    "ashr": ("ashr", "lshr"),
    "abs": ("abs", None),
    "floor_rem": ("floor_rem", "urem"),
}
# Vector units have these only from so many bits up.
_LEAST = {"mul": 16, "sitofp": 32, "uitofp": 32, **dict.fromkeys(DIVISIONS, 16)}
IDIOMS = ("distance", "uadd.sat", "usub.sat")
FAR_SHIFTS = ("far ashr", "far lshr")


class Form(NamedTuple):
    """How to compute an instruction: `name` on the low `bits` of these operands."""

    bits: int
    name: str
    operands: tuple[Value, ...]


def _signed(bits: int) -> Interval:
    return WHOLE[f"i{bits}"]


def _unsigned(bits: int) -> Interval:
    return 0, (1 << bits) - 1


class Widths:
    def __init__(self, shapes: Shapes, ranges: Ranges, home: Mapping[Instr, Block]) -> None:
        self.shapes, self.ranges, self.home = shapes, ranges, home
        self.forms: dict[Value, Form] = {}
        self._demanded = demanded_bits(home)
        self._bits: dict[Value, int] = {}  # for a mask, those of the lanes that were compared
        vectors = [instr for instr in home if instr.type != "void" and not self._is_scalar(instr)]
        users: dict[Value, list[Instr]] = {}
        for instr in vectors:
            for arg in instr.args:
                users.setdefault(arg, []).append(instr)
        pending = dict.fromkeys(reversed(vectors))
        while pending:
            instr, _ = pending.popitem()
            if (form := self._choose(instr)) is not None:
                self.forms[instr] = form
            if (bits := self._result_bits(instr, form)) != self._bits.get(instr):
                self._bits[instr] = bits
                pending.update(dict.fromkeys(user for user in users.get(instr, ()) if user in self._bits))
        self.byte_sums = {
            instr: terms for instr in self.forms if (terms := self._terms_of_byte_sum(instr, users))
        }

    def bits(self, value: Value) -> int:
        """Of a lane, or 0 for a value that needs no vector of its own."""
        return self._bits.get(value, 0)

    def element(self, value: Value) -> str:
        """The lane type in which a value is kept."""
        narrows = value.type in INTEGERS and value.type != "i1" and value in self._bits
        return f"i{self._bits[value]}" if narrows else value.type

    def extension(self, value: Value) -> str:
        """The cast that gives a value back from narrower lanes."""
        return "zext" if self.ranges.of(value)[0] >= 0 else "sext"

    def _is_scalar(self, value: Value) -> bool:
        pattern = self.shapes.of(value)
        return pattern is not None and not pattern.guess

    def _result_bits(self, instr: Instr, form: Form | None) -> int:
        if form is not None and instr.type in INTEGERS:
            return form.bits
        if instr.type != "i1":
            return BITS[instr.type]
        return max(8, *(self.bits(arg) for arg in instr.args), 0) if instr.op != "load" else 8

    def _holds(self, instr: Instr, bits: int) -> bool:
        """Whether so many bits of the result give all that is needed of it."""
        if bits >= self._demanded.get(instr, 0):
            return True
        interval = self.ranges.of(instr)
        return within(interval, _signed(bits)) or within(interval, _unsigned(bits))

    def _choose(self, instr: Instr) -> Form | None:
        if not instr.args or instr.args[-1].type not in INTEGERS:
            return None
        if instr.type == "i1" and (instr.op != "icmp" or instr.args[0].type == "i1"):
            return None
        if instr.args[-1].type == "i1" and instr.op not in ("zext", "sext"):
            return None
        widest = BITS[instr.type if instr.op in MODULAR else instr.args[-1].type]
        # An index seldom fits less, and its offsets are constants of any width.
        wide = self.shapes.of(instr) is not None or self._extends_entry(instr)
        for bits in _WIDTHS:
            if bits > widest:
                break
            if wide and bits < min(_USUAL, widest):
                continue
            form = self._idiom(instr, bits) or self._plain(instr, bits)
            if form and bits >= min(max(map(self.bits, form.operands)), _USUAL, widest):
                return form
        return None

    def is_byte(self, value: Value) -> bool:
        return self.bits(value) == 8 and within(self.ranges.of(value), _unsigned(8))

    def _terms_of_byte_sum(self, total: Value, users: Mapping[Value, list[Instr]]) -> list[Value] | None:
        """Of a whole sum in 16-bit lanes, if many are bytes."""

        def is_sum(value: Value) -> bool:
            return value in self.forms and self.forms[value][:2] == (16, "add")

        def is_partial(value: Value) -> bool:
            if not (isinstance(value, Instr) and is_sum(value) and len(users.get(value, ())) == 1):
                return False
            return is_sum(users[value][0]) and self.home[users[value][0]] is self.home[value]

        if not is_sum(total) or is_partial(total) or self.shapes.gang.lanes < _USUAL:
            return None
        terms, pending = [], list(self.forms[total].operands)
        while pending:
            if is_partial(value := pending.pop()):
                pending += self.forms[value].operands
            else:
                terms.append(value)
        computed = sum(self.is_byte(term) and not self._is_loaded(term) for term in terms)
        return terms[::-1] if computed >= _MANY_BYTES else None

    def _is_loaded(self, value: Value) -> bool:
        """A load widens at little cost."""
        widened = defined_by(value, "zext")
        return defined_by(widened.args[0] if widened else value, "load") is not None

    def _extends_entry(self, instr: Instr) -> bool:
        """An entry of a small table comes in lanes as wide as its index, and is best left there."""
        load = defined_by(instr.args[0], "load") if instr.op in ("zext", "sext") else None
        offsets = split_pointer(load.args[0])[1] if load and self.shapes.of(load.args[0]) is None else []
        return any(self.bits(offset) >= _USUAL for offset in offsets) and self._within(
            instr, tuple(offsets), _unsigned(8)
        )

    def _within(self, user: Instr, operands: tuple[Value, ...], bounds: Interval) -> bool:
        return all(within(self.ranges.of(arg, self.home[user]), bounds) for arg in operands)

    def _plain(self, instr: Instr, bits: int) -> Form | None:
        name, operands = instr.predicate if instr.op == "icmp" else instr.operation, tuple(instr.args)
        shifts = name in ("shl", "lshr", "ashr")
        if not (shifts or name in MODULAR or name in _EXACT):
            return None
        if bits == BITS[instr.type if name in MODULAR else operands[-1].type]:
            return Form(bits, name, operands)
        if bits < _LEAST.get(name, 8) or (instr.type in INTEGERS - {"i1"} and not self._holds(instr, bits)):
            return None
        if shifts and not self._can_shift(instr, bits):
            return self._far_shift(instr, bits)
        if name == "uitofp" and self._within(instr, operands, (0, _signed(bits)[1])):
            return Form(bits, "sitofp", operands)
        if name in MODULAR or name == "shl":
            return Form(bits, name, operands)
        for variant, bounds in zip(_EXACT[name], (_signed(bits), _unsigned(bits)), strict=True):
            if variant and self._within(instr, operands, bounds):
                return Form(bits, variant, operands)
        if shifts and (amount := constant_of(operands[1])) is not None:
            return Form(bits, "lshr", operands) if self._demanded.get(instr, 0) + amount <= bits else None
        return None

    def _can_shift(self, shift: Instr, bits: int) -> bool:
        amount = shift.args[1]
        least = 8 if isinstance(amount, Const) else 16 if self.shapes.is_uniform(amount) else _USUAL
        return bits >= least and self._within(shift, (amount,), (0, bits - 1))

    def _far_shift(self, shift: Instr, bits: int) -> Form | None:
        """To the right, by an amount that all lanes share and that may pass their width."""
        if shift.op != "shl" and bits >= 16 and self.shapes.is_uniform(shift.args[1]):
            for variant, bounds in zip(_EXACT[shift.op], (_signed(bits), _unsigned(bits)), strict=True):
                if variant and self._within(shift, (shift.args[0],), bounds):
                    return Form(bits, f"far {variant}", tuple(shift.args))
        return None

    def _idiom(self, instr: Instr, bits: int) -> Form | None:
        """Operations whose steps need more bits than their operands and result, but which are one unit."""
        inner = defined_by(instr.args[0], "add", "sub")
        if inner is None or bits >= min(_USUAL, BITS[inner.type]) or instr.op != "math":
            return None
        operands, limit = tuple(inner.args), constant_of(instr.args[-1])
        if not self._within(instr, operands, _unsigned(bits)):
            return None
        if (instr.variant, inner.op) == ("abs", "sub"):
            return Form(bits, "distance", operands)
        if instr.variant in ("smin", "umin") and inner.op == "add" and limit == _unsigned(bits)[1]:
            return Form(bits, "uadd.sat", operands)
        if (instr.variant, inner.op, limit) == ("smax", "sub", 0):
            return Form(bits, "usub.sat", operands)
        return None
