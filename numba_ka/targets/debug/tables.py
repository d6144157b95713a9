"""What the host knows of an instrumented kernel. It pickles, and is cached with the machine code."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from numba_ka.errors import user_frames
from numba_ka.ir.reports.check_sites import SurpriseSite
from numba_ka.source import Location
from numba_ka.specialization import Parameter

# The address of the launch's Run. Its path belongs to no argument.
RUN = Parameter("data", "i64", (-1,))

UNCHECKED = 0  # the number of the root that stands for all memory without shadow cells


@dataclass
class Root:
    """Where pointers start: an argument, which has a `path`, or an array that the kernel declares."""

    space: str  # "global", "shared", "private" or "unchecked"
    path: tuple[int, ...] = ()
    name: str = ""
    shape: tuple[int, ...] = ()
    dtype: np.dtype[Any] | None = None
    location: Location = ()
    kinds: int = 0  # a bit for each kind of access to it
    granule: int = 0  # divides the size of each of them


class Place(NamedTuple):
    """A site in a stamp: an access, a shuffle or a use of a shuffled value."""

    location: Location
    roots: tuple[int, ...] = ()  # those that an access may lead into
    action: str = ""  # what a use does with the value

    @property
    def line(self) -> tuple[Any, ...]:
        """The file, number and function of the user's innermost line."""
        return user_frames(self.location)[-1][:3] if self.location else ("", 0, "")


class Notice(NamedTuple):
    """A warning that a launch may give."""

    site: SurpriseSite
    location: Location
    read: Location = ()  # where the changed value is seen, if that is elsewhere


@dataclass
class Tables:
    roots: list[Root]
    places: list[Place]
    fenced: bool  # the kernel has a fence and an atomic whose result it uses
    notices: list[Notice]

    @cached_property
    def first_of_line(self) -> list[int]:
        """For each place, the number of the first on its line."""
        firsts: dict[tuple[Any, ...], int] = {}
        return [firsts.setdefault(place.line, number) for number, place in enumerate(self.places)]
