"""Arithmetic on tangents and cotangents, in which zero times anything is zero.

That keeps the NaN of a value that was not chosen out of the derivative. One test serves a whole chain of
products, and the select that applies it comes only where chains meet or end.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import NamedTuple

from numba_ka.ir.edit import Builder
from numba_ka.ir.model import FLOATS, Flags, Instr, Value, constant_of, zero
from numba_ka.ir.partials import RULES, Factor, Rule, Term


class Linear(NamedTuple):
    """A derivative. Where `guard` is false it is zero, whatever `value` holds."""

    value: Value
    guard: Value | None = None
    screened: bool = False  # the guard is false wherever the chain began with a zero


def rule_of(instr: Instr) -> Rule | None:
    return RULES.get(instr.operation) if instr.type in FLOATS else None


def differentiable_operands(instr: Instr) -> list[Value]:
    """Of an instruction that has a rule."""
    return [arg for arg, _ in Algebra(Builder([]), Flags.NONE).partials(instr, lambda value: value)]


class Algebra:
    def __init__(self, builder: Builder, flags: Flags) -> None:
        self.builder, self.flags = builder, flags

    def _term(self, value: Value) -> Term:
        return Term(self.builder, value, self.flags)

    def partials(self, instr: Instr, use: Callable[[Value], Value]) -> Iterator[tuple[Value, Factor]]:
        """Each operand with its factor. `use` gives what stands for one of the kernel's values here."""
        rule = rule_of(instr)
        assert rule is not None, instr
        factors = rule(*(self._term(use(value)) for value in (instr, *instr.args)))
        return ((arg, f) for arg, f in zip(instr.args, factors, strict=True) if f is not None)

    def where(self, d: Linear, condition: Value) -> Linear:
        return d._replace(guard=self.builder.binary("and", d.guard, condition) if d.guard else condition)

    def screen(self, d: Linear) -> Linear:
        """What `scale` needs as well. One serves all the products of a derivative."""
        if d.screened:
            return d
        return self.where(d, self._term(d.value).compare("une", 0).value)._replace(screened=True)

    def scale(self, d: Linear, screened: Linear, factor: Factor) -> Linear:
        assert factor is not None
        if isinstance(factor, Term) and factor.value.type == "i1":
            return self.where(d, factor.value)
        number = constant_of(factor.value) if isinstance(factor, Term) else factor
        if number in (1, -1):
            return d if number == 1 else self.negate(d)
        d = screened if number is None or not math.isfinite(number) else d
        return d._replace(value=(self._term(d.value) * factor).value)

    def negate(self, d: Linear) -> Linear:
        return d._replace(value=(-self._term(d.value)).value)

    def cast(self, d: Linear, type: str) -> Linear:
        if d.value.type == type:
            return d
        return d._replace(value=self.builder.emit("fpext" if type == "double" else "fptrunc", type, d.value))

    def exact(self, d: Linear) -> Value:
        return self.builder.select(d.guard, d.value, zero(d.value.type)) if d.guard else d.value

    def total(self, terms: Iterable[Linear]) -> Linear:
        """Those with one guard are added first."""
        sums: dict[object, Linear] = {}
        for term in terms:
            earlier = sums.get(term[1:])
            sums[term[1:]] = term._replace(value=self.sum(earlier.value, term.value)) if earlier else term
        first, *others = sums.values()
        return Linear(reduce(self.sum, map(self.exact, sums.values()))) if others else first

    def sum(self, one: Value, other: Value) -> Value:
        """The sign of a derivative's zero means nothing, so LLVM may drop the zero that a sum starts from."""
        return (Term(self.builder, one, self.flags and self.flags | Flags.NSZ) + self._term(other)).value
