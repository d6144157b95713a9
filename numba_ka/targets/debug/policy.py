"""Which faults end a launch on `debug`, and which the user has waived."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from numba_ka.errors import LaunchError
from numba_ka.source import Location

SAME_VALUE = "same-value"
NEW_ARRAYS = "new-arrays"

_ARRAY = re.compile(r"(?!\d)\w+(\.(?!py$)\w+|\[\d+\])*")
_LINES = re.compile(r"(.+):(\d+)(?:-(\d+))?")


def parse_waivers(given: str | Iterable[str]) -> tuple[str, ...]:
    """Each string may list several, with commas."""
    texts = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if not all(isinstance(text, str) for text in texts):
        raise LaunchError(f"waivers are strings, such as {SAME_VALUE!r}, but got {given!r}")
    waivers = tuple(filter(None, (part.strip() for text in texts for part in text.split(","))))
    for waiver in waivers:
        lines = _LINES.fullmatch(waiver)
        is_range = lines and 0 < int(lines[2]) <= int(lines[3] or lines[2])
        if not (waiver in (SAME_VALUE, NEW_ARRAYS) or _ARRAY.fullmatch(waiver) or is_range):
            raise LaunchError(
                f"cannot waive {waiver!r}: a waiver is {SAME_VALUE!r}, {NEW_ARRAYS!r}, an array's name in "
                "the kernel such as 'flags', or lines such as 'kernels.py:12' or 'kernels.py:12-20'"
            )
    return waivers


def _rooted(path: str) -> str:
    """So that a suffix matches only whole names."""
    return "/" + path.replace("\\", "/").removeprefix("./").lstrip("/")


@dataclass(frozen=True)
class Policy:
    keep_going: bool = False
    waivers: tuple[str, ...] = ()

    @property
    def tolerates_races(self) -> bool:
        return self.keep_going or any(waiver != NEW_ARRAYS for waiver in self.waivers)

    @property
    def waives_same_value(self) -> bool:
        return SAME_VALUE in self.waivers

    @property
    def waives_new_arrays(self) -> bool:
        return NEW_ARRAYS in self.waivers

    def waives_array(self, name: str) -> bool:
        """A tuple's name stands for all its arrays."""
        return any(name == waiver or name.startswith((f"{waiver}.", f"{waiver}[")) for waiver in self.waivers)

    def waives_line(self, location: Location) -> bool:
        """The line of a call stands for all that the call does."""
        return any(
            frame.line in lines and _rooted(frame.filename).endswith(path)
            for path, lines in self._lines
            for frame in location
        )

    @cached_property
    def _lines(self) -> list[tuple[str, range]]:
        found = filter(None, map(_LINES.fullmatch, self.waivers))
        return [(_rooted(m[1]), range(int(m[2]), int(m[3] or m[2]) + 1)) for m in found]
