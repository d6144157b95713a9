"""Finds the slices whose bounds may differ by a constant, such as `i - r : i + r + 1`."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace

from numba_ka.typing.steps import Block, Body, Load, Step, Syntax
from numba_ka.typing.types import Known

# The factor of each product of atoms, which are numbered.
Polynomial = dict[tuple[int, ...], int]

_MOST_TERMS = 16
_INDEXING = (operator.getitem, operator.setitem, Syntax.TUPLE)


def with_windows(body: Body) -> Body:
    """After such a slice comes `WINDOW(slice, terms, *operands)`, whose terms add up to `stop - start`.

    A term is a factor, and the positions of the operands that it multiplies.
    """
    marked = {
        label: replace(block, steps=_marked(block))
        for label, block in body.blocks.items()
        if any(map(_loads_slice, block.steps))
    }
    return body.with_blocks(body.blocks | marked) if marked else body


def _loads_slice(step: Step) -> bool:
    return isinstance(step.function, Load) and step.function.value is slice


def _marked(block: Block) -> list[Step]:
    steps, forms = [], _Forms()
    makers = {step.target for step in block.steps if _loads_slice(step)}
    indices = {name for step in block.steps if _is_among(step.function, _INDEXING) for name in step.variables}
    for step in block.steps:
        steps.append(step)
        is_slice = step.function is Syntax.CALL and step.operands[0] in makers and len(step.operands) == 3
        if is_slice and step.target in indices and str(step.target).startswith("$"):
            start, stop = map(forms.of, step.operands[1:])
            length = _sum(stop, start, -1)
            atoms = sorted(_atoms(length))
            terms = tuple((factor, tuple(map(atoms.index, product))) for product, factor in length.items())
            operands = (str(step.target), Known(terms), *(forms.holders[atom] for atom in atoms))
            if _atoms(start) - _atoms(length):
                steps.append(Step(step.target, Syntax.WINDOW, operands, step.loc))
        forms.note(step)
    return steps


def _is_among(function: object, functions: tuple[object, ...]) -> bool:
    return any(function is other for other in functions)


def _atoms(polynomial: Polynomial) -> set[int]:
    return {atom for product in polynomial for atom in product}


def _sum(left: Polynomial, right: Polynomial, sign: int) -> Polynomial:
    total = Counter(left)
    total.update({product: sign * factor for product, factor in right.items()})
    return {product: factor for product, factor in total.items() if factor}


def _product(left: Polynomial, right: Polynomial) -> Polynomial:
    total: Polynomial = {}
    for one, factor in left.items():
        total = _sum(total, {tuple(sorted(one + other)): n for other, n in right.items()}, factor)
    return total


class _Forms:
    """Those of a block's temporaries. Two expressions that are spelt alike are one atom."""

    def __init__(self) -> None:
        self._forms: dict[str | Known, Polynomial] = {}
        self._atoms: dict[Hashable, int] = {}
        self.holders: dict[int, str | Known] = {}

    def of(self, operand: str | Known) -> Polynomial:
        return self._forms[operand] if operand in self._forms else self._atom(operand, operand)

    def _atom(self, spelling: Hashable, holder: str | Known) -> Polynomial:
        number = self._atoms.setdefault(spelling, len(self._atoms))
        self.holders[number] = holder
        return {(number,): 1}

    def note(self, step: Step) -> None:
        if step.target and step.target.startswith("$"):
            self._forms[step.target] = self._form(step, step.target)

    def _form(self, step: Step, target: str) -> Polynomial:
        function, operands = step.function, list(map(self.of, step.operands))
        if isinstance(function, Load):
            is_literal = not function.name and type(function.value) is int
            return {(): function.value} if is_literal else self._atom((Load, function.name or target), target)
        if function is Syntax.COPY:
            return operands[0]
        if sum(map(len, operands)) <= _MOST_TERMS and len(operands) == 2:
            if function is operator.mul:
                return _product(*operands)
            if function is operator.add or function is operator.sub:
                return _sum(operands[0], operands[1], function(0, 1))
        return self._atom((id(function), *(frozenset(operand.items()) for operand in operands)), target)
