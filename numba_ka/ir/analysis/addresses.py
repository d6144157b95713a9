"""An address as a start and a sum of offsets."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from numba_ka.ir.model import Const, Instr, Param, Value, constant_of, defined_by, wrap
from numba_ka.specialization import ArraySpec, Specialization, leaves

_MOST_TERMS = 16
_FURTHEST_NEIGHBOUR = 2**10


def split_pointer(pointer: Value) -> tuple[Value, list[Value]]:
    """The start of a chain of `ptradd`, and the byte offsets added to it."""
    offsets = []
    while isinstance(pointer, Instr) and pointer.op == "ptradd":
        offsets.append(pointer.args[1])
        pointer = pointer.args[0]
    return pointer, offsets[::-1]


def linear_terms(
    offsets: list[Value], is_whole: Callable[[Value], bool] | None = None
) -> list[tuple[Value, int]]:
    """Offsets as a wrapping sum of values times constants. Those that pass `is_whole` stay in one piece."""
    pending, terms = [(offset, 1) for offset in offsets], list[tuple[Value, int]]()
    while pending:
        value, scale = pending.pop()
        step = defined_by(value, "add", "mul")
        if step is None or len(terms) + len(pending) > _MOST_TERMS or (is_whole and is_whole(value)):
            terms.append((value, scale))
        elif step.op == "add":
            pending += [(arg, scale) for arg in step.args]
        elif isinstance(step.args[1], Const):
            pending.append((step.args[0], scale * step.args[1].value))
        else:
            terms.append((value, scale))
    return terms


def split_offset(pointer: Value) -> tuple[int, list[tuple[Value, int]]]:
    """The bytes from the start of a chain of `ptradd`: a constant, and other values with their scales."""
    constant, scales = 0, dict[Value, int]()
    for value, scale in linear_terms(split_pointer(pointer)[1]):
        if isinstance(value, Const):
            constant += value.value * scale
        else:
            scales[value] = wrap(scales.get(value, 0) + scale, "i64")
    return wrap(constant, "i64"), [(value, scale) for value, scale in scales.items() if scale]


def split_constant(pointer: Value) -> tuple[tuple[Value, Hashable], int]:
    """An address as a key, which is equal for those a constant apart, and that constant."""
    constant, terms = split_offset(pointer)
    return (split_pointer(pointer)[0], frozenset(terms)), constant


def split_neighbour(index: Value) -> tuple[Value, int]:
    """An index as another one and a short distance from it, which may be 0."""
    total = defined_by(index, "add")
    distance = constant_of(total.args[1]) if total else None
    return (
        (total.args[0], distance)
        if total and distance and abs(distance) < _FURTHEST_NEIGHBOUR
        else (index, 0)
    )


Product = tuple[Value, ...]


class Expansion(NamedTuple):
    """An address as a wrapping sum: a start, products of values with their scales, and a constant."""

    start: Value
    terms: frozenset[tuple[Product, int]]
    fixed: int

    @property
    def key(self) -> Hashable:
        """Equal for addresses a constant apart."""
        return self.start, self.terms


def expand_address(pointer: Value) -> Expansion:
    """Multiplied out, which shows that `a[i + 1, j]` is the next row's `a[i, j]`."""
    start, offsets = split_pointer(pointer)
    scales = _collected(term for offset in offsets for term in expand_sum(offset).items())
    fixed = scales.pop((), 0)
    return Expansion(start, frozenset(scales.items()), fixed)


def expand_sum(value: Value, depth: int = 8) -> dict[Product, int]:
    """An integer as products with their scales. The constant is the scale of the empty product."""
    if isinstance(value, Const):
        return {(): value.value}
    if depth and (step := defined_by(value, "add", "sub", "mul")):
        left, right = ([*expand_sum(arg, depth - 1).items()] for arg in step.args)
        right = [(product, -scale) for product, scale in right] if step.op == "sub" else right
        products = ((tuple(sorted(p + q, key=id)), a * b) for p, a in left for q, b in right)
        scales = _collected(products if step.op == "mul" else [*left, *right])
        if len(scales) <= _MOST_TERMS:
            return scales
    return {(value,): 1}


def _collected(terms: Iterable[tuple[Product, int]]) -> dict[Product, int]:
    scales = Counter[Product]()
    for product, scale in terms:
        scales[product] = wrap(scales[product] + scale, "i64")
    return {product: scale for product, scale in scales.items() if scale}


def alignment_of(pointer: Value, specialization: Specialization) -> int:
    """A power of two that divides an address in one of the launch's arrays."""
    start, offsets = split_pointer(pointer)
    spec = (
        dict(leaves(specialization.arguments)).get(start.parameter.path) if isinstance(start, Param) else None
    )
    return math.gcd(spec.alignment, *map(_factor, offsets)) if isinstance(spec, ArraySpec) else 1


def _factor(value: Value, depth: int = 8) -> int:
    """A number that divides the value, apart from wrapping."""
    if isinstance(value, Const):
        return int(value.value)
    step = defined_by(value, "add", "mul") if depth else None
    factors = [_factor(arg, depth - 1) for arg in step.args] if step else [1]
    return math.prod(factors) if step and step.op == "mul" else math.gcd(*factors)
