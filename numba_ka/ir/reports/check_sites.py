"""The sites that the front end adds for a target whose traits are `checked`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from numba_ka.errors import KernelError
from numba_ka.ir.reports.sites import ErrorSite, Site, item_text
from numba_ka.source import Location

Fault = Literal["division", "shift", "cast"]

# What happened, and then what other back ends do with it and the remedy.
_FAULTS = {
    "division": (
        "divides the {type} {value} by zero",
        "Other back ends give 0. Test the divisor first.",
    ),
    "shift": (
        "shifts a value of type {type} by {value} bits",
        "The result differs between back ends. Keep the count in range(width), or use a wider type.",
    ),
    "cast": (
        "converts {value} to {type}, which cannot hold it",
        "The result differs between back ends. Clamp the value and rule out nan first, or use a wider type.",
    ),
}

Surprise = Literal["wrap", "below zero", "merge", "range", "private"]

_SURPRISES = {
    "wrap": "computes {sum} in int32, which wraps to {last}. For 64 bits, convert an operand with int()",
    "below zero": (
        "computes {sum} as {last}, since int() leaves a uint64 unsigned. Convert with np.int64() instead"
    ),
    "merge": (
        "turns {last} into {unsigned}, since it merges with a uint64. Convert that with np.int64() first"
    ),
    "range": "takes {first} from a range as the int64 {last}. Convert the item with np.uint64()",
    "private": (
        "overwrites a ka.private array that it still uses: this call gives the same array each time it runs. "
        "Copy the result into an array of the caller's, or return a tuple"
    ),
}


@dataclass(frozen=True)
class AccessSite(Site):
    """`check_access(address)`: a plain read or write of one element follows."""

    writes: bool
    size: int


@dataclass(frozen=True)
class ArraySite(Site):
    """`check_array(address)`: what the user calls a shared or private array."""

    name: str
    dtype: np.dtype[Any]
    is_fresh: bool = False  # each evaluation gives an array that nothing has written


@dataclass(frozen=True)
class SurpriseSite(Site):
    """A rule has changed a value. `formula` takes the operands."""

    surprise: Surprise
    formula: str = ""

    def text(self, words: Sequence[int]) -> str:
        values = self.values(words) or [0]
        shown = {"sum": self.formula.format(*values), "first": values[0], "last": values[-1]}
        return _SURPRISES[self.surprise].format(**shown, unsigned=int(values[-1]) % 2**64)


@dataclass(frozen=True)
class ArithmeticSite(ErrorSite):
    """The other field is the dividend, the shift's count or the float. `type` is the result's."""

    fault: Fault
    type: str

    def exception(self, words: Sequence[int], kernel_name: str, location: Location) -> BaseException:
        item, value = self.values(words)
        event, remedy = _FAULTS[self.fault]
        return KernelError(
            f"item {item_text(item)} {event.format(type=self.type, value=str(value))}. {remedy}",
            kernel=kernel_name,
            location=location,
            fault=self.fault,
            value=value,
            item=tuple(item),
        )
