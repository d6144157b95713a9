"""`np.interp` of one number. As in NumPy, it computes in float64 whatever it is given."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from numba_ka.lowering.builtins.iteration import take_lists_as_tuples
from numba_ka.typing.operations import rule
from numba_ka.typing.typer import Typer
from numba_ka.typing.types import (
    NONE,
    Array,
    Optional,
    Range,
    Refusal,
    Tuple,
    Type,
    describe,
    is_number,
    is_real,
    loaded_type,
)

KA_EXACT_FLOATS = True  # so that the results have NumPy's bits


def _holds(sequence: Type, test: Any) -> bool:
    if isinstance(sequence, Array):
        return sequence.ndim == 1 and sequence.dtype.names is None and test(loaded_type(sequence.dtype))
    return isinstance(sequence, Tuple | Range) and bool(sequence.members) and all(map(test, sequence.members))


@rule(np.interp, on=[is_real], takes_none=True)
def _interpolate(
    typer: Typer, x: Type, xp: Type, fp: Type, left: Type = NONE, right: Type = NONE, period: Type = NONE
) -> Any:
    for name, points, test, what in (("xp", xp, is_real, "real numbers"), ("fp", fp, is_number, "numbers")):
        if not _holds(points, test):
            raise Refusal(
                f"np.interp() takes a 1-d array or tuple of {what} as `{name}`, not {describe(points)}."
            )
    for name, value, test in (
        ("left", left, is_number),
        ("right", right, is_number),
        ("period", period, is_real),
    ):
        if value != NONE and not test(value.members[1] if isinstance(value, Optional) else value):
            raise Refusal(f"np.interp() takes a number or None as `{name}`, not {describe(value)}.")
    return _REAL_INTERP if _holds(fp, is_real) else _COMPLEX_INTERP


take_lists_as_tuples(np.interp)


def _interp_giving(number: Any) -> Any:
    def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
        if len(xp) != len(fp) or len(xp) == 0:
            raise ValueError("np.interp() needs xp and fp of one length, which is not 0")
        at, last = np.float64(x), len(xp) - 1
        if period is not None:  # each `+` below takes the number out of what may be None
            return _periodic(at, xp, fp, abs(np.float64(+period)), number)
        if at > xp[last]:
            return number(fp[last] if right is None else +right)
        if at < xp[0]:
            return number(fp[0] if left is None else +left)
        if last == 0:
            return number(fp[0])
        low = _last_not_above(xp, at, last)
        return between(at, np.float64(xp[low]), np.float64(xp[low + 1]), number(fp[low]), number(fp[low + 1]))

    return interp


_REAL_INTERP, _COMPLEX_INTERP = _interp_giving(np.float64), _interp_giving(np.complex128)


def _last_not_above(xp: Any, x: Any, count: int) -> int:
    """Among the first `count`. The number of rounds does not depend on `x`, so items stay together."""
    low = 0
    while count > 1:
        half = count >> 1
        low += half if xp[low + half] <= x else 0
        count -= half
    return low


def _periodic(x: Any, xp: Any, fp: Any, period: Any, number: Any) -> Any:
    """NumPy sorts the points. With no heap, one pass finds the nearest on each side, and the outermost."""
    if period == 0:
        raise ValueError("np.interp() needs a period that is not 0")
    at = x % period
    below = highest = (-math.inf, 0)
    above = lowest = (math.inf, 0)
    for place in range(len(xp)):
        point = np.float64(xp[place]) % period
        lowest = (point, place) if point < lowest[0] else lowest
        highest = (point, place) if point >= highest[0] else highest
        below = (point, place) if below[0] <= point <= at else below
        above = (point, place) if at < point < above[0] else above
    x0, low = (highest[0] - period, highest[1]) if below[0] == -math.inf else below
    x1, high = (lowest[0] + period, lowest[1]) if above[0] == math.inf else above
    return between(at, x0, x1, number(fp[low]), number(fp[high]))


def between(x: Any, x0: Any, x1: Any, y0: Any, y1: Any) -> Any:
    if isinstance(y0, np.complexfloating):
        slope = (y1 - y0) * (1 / (x1 - x0))
        real = _on_line(x, x0, x1, y0.real, y1.real, slope.real)
        result = complex(real, np.where(x != x, 0, _on_line(x, x0, x1, y0.imag, y1.imag, slope.imag)))
    else:
        result = _on_line(x, x0, x1, y0, y1, (y1 - y0) / (x1 - x0))
    return np.where(x == x1, y1, np.where(x == x0, y0, result))


def _on_line(x: Any, x0: Any, x1: Any, y0: Any, y1: Any, slope: Any) -> Any:
    """Beside an infinity, the way from the other end may still give a number."""
    y = slope * (x - x0) + y0
    y = np.where(y == y, y, slope * (x - x1) + y1)
    return np.where((y != y) & (y0 == y1) & (x == x), y0, y)
