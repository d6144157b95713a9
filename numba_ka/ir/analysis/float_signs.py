"""The floats whose sign bit is always set, or always clear, unless they are NaN."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.model import FLOATS, Const, Flags, Instr, Value, defined_by

_MOST_FACTORS = 8


class FloatSigns:
    """A value in a loop has no sign at first, so that a sum of squares keeps that of its start."""

    def __init__(self, instrs: Iterable[Instr], ranges: Ranges) -> None:
        self._ranges = ranges
        self._signs: dict[Value, int | None] = {instr: None for instr in instrs if instr.type in FLOATS}
        self._users: dict[Value, set[Instr]] = defaultdict(set)
        pending = dict.fromkeys(value for value in reversed(self._signs) if isinstance(value, Instr))
        while pending:
            instr, _ = pending.popitem()
            old, new = self._signs[instr], self._evaluate(instr)
            if new is not None and old != new and old != 0:
                self._signs[instr] = new if old is None else 0
                pending.update(dict.fromkeys(self._users[instr]))

    def of(self, value: Value) -> int:
        """1 or -1, or 0 if it may have either."""
        return self._read(value) or 0

    def _read(self, value: Value, user: Instr | None = None) -> int | None:
        if isinstance(value, Const):
            return int(math.copysign(1, value.value))
        if user is not None:
            self._users[value].add(user)
        return self._signs.get(value, 0)

    def _evaluate(self, instr: Instr) -> int | None:
        name, args = instr.operation, instr.args
        if name in ("fabs", "exp", "exp2", "hypot", "uitofp"):
            return 1
        if name == "sitofp":
            return int(self._ranges.of(args[0])[0] >= 0)
        if name in ("fmul", "fdiv", "fneg"):
            return self._of_product([instr], instr)
        if name in ("phi", "select", "fpext", "fptrunc", "sqrt", "fadd", "floor", "ceil", "trunc", "rint"):
            terms = [self._read(arg, instr) for arg in args[name == "select" :]]
        elif name == "fsub":
            subtracted = self._read(args[1], instr)
            terms = [self._read(args[0], instr), subtracted and -subtracted]
        elif name == "fma":
            terms = [self._of_product(args[:2], instr), self._read(args[2], instr)]
        else:
            return 0
        known = {term for term in terms if term is not None}
        return None if not known else known.pop() if len(known) == 1 else 0

    def _of_product(self, pending: list[Value], user: Instr) -> int | None:
        """Equal factors cancel, as in `-0.5 * x * x`."""
        sign, factors = 1, Counter[Value]()
        for _ in range(2 * _MOST_FACTORS):
            if not pending:
                break
            if (step := defined_by(value := pending.pop(), "fmul", "fdiv", "fneg")) is None:
                factors[value] += 1
            elif step.op == "fdiv" and Flags.NSZ in step.flags and not isinstance(step.args[1], Const):
                return 0  # a zero of the other sign would give the other infinity
            else:
                sign *= -1 if step.op == "fneg" else 1
                pending += step.args
        factors.update(pending)
        signs = [self._read(factor, user) for factor, count in factors.items() if count % 2]
        if 0 in signs:
            return 0
        return None if None in signs else sign * math.prod(filter(None, signs))
