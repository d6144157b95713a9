"""Addresses a constant apart unless an index wraps or is clamped, as `x[k % n]` and `x[(k + 1) % n]`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

from numba_ka.ir.analysis.addresses import split_offset, split_pointer
from numba_ka.ir.analysis.wraparound import is_wraparound
from numba_ka.ir.model import Const, Instr, Param, Value, constant_of

_SHORTEST_PERIOD = 32  # below this, most vectors have a lane that wraps
_DEEPEST = 6


def split_likely(pointer: Value, longest_step: int) -> tuple[Hashable, int]:
    """As `split_constant`, with a guess for indices of short steps. Its user must compare the addresses."""
    fixed, terms = split_offset(pointer)
    scales = Counter[Value]()
    for value, scale in terms:
        root, distance = _unconfined(value) if 0 < scale <= longest_step else (value, 0)
        scales[root] += scale
        fixed += distance * scale
    return (split_pointer(pointer)[0], frozenset(scales.items())), fixed


def _unconfined(index: Value) -> tuple[Value, int]:
    """The value and the constant whose sum an index usually is."""
    distance = 0
    for _ in range(_DEEPEST):
        if not isinstance(index, Instr) or (inner := _usual_operand(index)) is None:
            break
        distance += constant_of(index.args[1]) if index.op == "add" else 0
        index = inner
    return index, distance


def _usual_operand(instr: Instr) -> Value | None:
    name, last = instr.operation, constant_of(instr.args[-1]) if instr.args else None
    if name == "add":
        return None if last is None else instr.args[0]
    if name in ("floor_rem", "urem", "srem"):
        return instr.args[0] if last is None or last >= _SHORTEST_PERIOD else None
    if name == "and":
        return instr.args[0] if last and last + 1 >= _SHORTEST_PERIOD and not last & last + 1 else None
    if name in ("sext", "trunc", "freeze"):
        return instr.args[0]
    if is_wraparound(instr):
        return instr.args[2]
    if name in ("smin", "smax", "select"):
        free = [arg for arg in instr.args[-2:] if not _is_limit(arg)]
        return free[0] if len(free) == 1 else None
    return None


def _is_limit(value: Value, depth: int = 3) -> bool:
    if not isinstance(value, Instr):
        return isinstance(value, Const | Param)
    return (
        bool(depth and value.args) and value.op != "load" and all(_is_limit(a, depth - 1) for a in value.args)
    )
