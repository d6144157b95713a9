"""Closed intervals of signed integers (0 to 1 for i1). A result that may wrap is the whole type."""

from __future__ import annotations

from collections.abc import Callable

from numba_ka.ir.model import BITS, INTEGERS

Interval = tuple[int, int]

WHOLE = {type: (-(1 << BITS[type] - 1), (1 << BITS[type] - 1) - 1) for type in INTEGERS} | {"i1": (0, 1)}
NEGATED = {"eq": "ne", "slt": "sge", "sle": "sgt", "ult": "uge", "ule": "ugt"}
NEGATED |= {negation: predicate for predicate, negation in NEGATED.items()}
SWAPPED = {"eq": "eq", "ne": "ne", "slt": "sgt", "sle": "sge", "ult": "ugt", "ule": "uge"}
SWAPPED |= {mirror: predicate for predicate, mirror in SWAPPED.items()}


def within(inner: Interval, outer: Interval) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def union(a: Interval, b: Interval) -> Interval:
    return min(a[0], b[0]), max(a[1], b[1])


def intersection(a: Interval, b: Interval) -> Interval | None:
    low, high = max(a[0], b[0]), min(a[1], b[1])
    return (low, high) if low <= high else None


def as_unsigned(a: Interval, type: str) -> Interval:
    size = 1 << BITS[type]
    if a[0] >= 0:
        return a
    return (a[0] + size, a[1] + size) if a[1] < 0 else (0, size - 1)


def restrict(a: Interval, predicate: str, b: Interval) -> Interval | None:
    """What is left of `a` where `a <predicate> b` holds. Not for i1, whose signed order is reversed."""
    if predicate == "eq":
        return intersection(a, b)
    if predicate == "ne":
        if b[0] != b[1]:
            return a
        return intersection(a, (a[0] + (a[0] == b[0]), a[1] - (a[1] == b[0])))
    strict = predicate[2] == "t"
    if predicate[0] == "u":
        if b[0] < 0 or (predicate[1] == "g" and a[0] < 0):
            return a
        a = (max(a[0], 0), a[1])
    return intersection(a, (a[0], b[1] - strict) if predicate[1] == "l" else (b[0] + strict, a[1]))


def _corners(operation: Callable[[int, int], int], a: Interval, b: Interval) -> Interval:
    results = [operation(x, y) for x in a for y in b]
    return min(results), max(results)


def _bitwise(op: str, a: Interval, b: Interval) -> Interval:
    if op == "and" and max(a[0], b[0]) >= 0:
        return 0, min(side[1] for side in (a, b) if side[0] >= 0)
    top = 1 << max(bound.bit_length() for bound in (*a, *b))
    if min(a[0], b[0]) >= 0:
        return (max(a[0], b[0]) if op == "or" else 0), top - 1
    return -top, top - 1


def _divide(op: str, a: Interval, b: Interval, type: str) -> Interval | None:
    if op[0] == "u":
        a, b = as_unsigned(a, type), as_unsigned(b, type)
    if op == "floor_rem":
        return 0, max(min(b[1] - 1, a[1]) if a[0] >= 0 else b[1] - 1, 0)
    if op.endswith("rem"):
        bound = max(-b[0], b[1], 1) - 1
        return max(min(a[0], 0), -bound), min(max(a[1], 0), bound)
    if a[0] >= 0 and b[0] >= 0:
        return a[0] // max(b[1], 1), a[1] // max(b[0], 1)
    return -max(-a[0], a[1]), max(-a[0], a[1])


def _shift(op: str, a: Interval, b: Interval, type: str) -> Interval | None:
    if not within(b, (0, BITS[type] - 1)):  # such a shift gives an unspecified value
        return None
    if op == "shl":
        return _corners(int.__lshift__, a, b)
    return _corners(int.__rshift__, as_unsigned(a, type) if op == "lshr" else a, b)


def binary(op: str, a: Interval, b: Interval, type: str) -> Interval:
    """`op` is an integer instruction or a two-operand `math` variant."""
    result: Interval | None
    if op == "add":
        result = a[0] + b[0], a[1] + b[1]
    elif op == "sub":
        result = a[0] - b[1], a[1] - b[0]
    elif op == "mul":
        result = _corners(int.__mul__, a, b)
    elif op in ("and", "or", "xor"):
        result = _bitwise(op, a, b)
    elif op in ("shl", "lshr", "ashr"):
        result = _shift(op, a, b, type)
    elif op.endswith(("min", "max")):
        if op[0] == "u":
            a, b = as_unsigned(a, type), as_unsigned(b, type)
        result = _corners(min if op.endswith("min") else max, a, b)
    else:
        result = _divide(op, a, b, type)
    return fit(result, type)


def fit(interval: Interval | None, type: str) -> Interval:
    return interval if interval is not None and within(interval, WHOLE[type]) else WHOLE[type]
