"""Kernels of any size, for the growth of compile time. Each is plain Python too, which checks its results."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def _statements(size: int) -> list[str]:
    steps = (f"v, w = (w * {k + 3} + v) & 65535, v ^ (w >> {k % 7 + 1})" for k in range(size))
    return ["v, w = int(x[i]), 1", *steps, "return v + w"]


def _branches(size: int) -> list[str]:
    arms = (line for k in range(1, size) for line in (f"elif v == {k}:", f"    v = v * {k} + {k * k % 17}"))
    return ["v = int(x[i])", "if v == 0:", "    v = 1", *arms, "return v"]


def _wrapped_loads(size: int) -> list[str]:
    return ["v = 0", *(f"v += x[(i + {k}) % x.size] * {k + 2}" for k in range(size)), "return v"]


def _table_entries(size: int) -> list[str]:
    return [f"return {tuple(k * k % 1009 for k in range(size))}[x[i]]"]


# For each kind of code, its lines and its smaller size.
KINDS = {
    "statements": (_statements, 100),
    "branches": (_branches, 30),
    "wrapped loads": (_wrapped_loads, 20),
    "table entries": (_table_entries, 400),
}


def value_of_item(kind: str, factor: int) -> Callable[[Any, int], int]:
    """A new function of an array and an index."""
    lines, size = KINDS[kind]
    names: dict[str, Any] = {}
    exec("\n    ".join(["def value(x, i):", *lines(size * factor)]), names)
    return names["value"]
