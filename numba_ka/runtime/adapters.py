"""Lets a back end's fast path, which knows only arrays, numbers and tuples, take every other launch too."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np

from numba_ka import structures
from numba_ka.errors import LaunchError
from numba_ka.interface import labelled
from numba_ka.interface.arrays import ExportedCopy, host_array, record_view
from numba_ka.interface.base import Executable, Shortcut
from numba_ka.interface.launch import Launch
from numba_ka.numba_bridge import jitclasses

_TEMPLATE = """
def shortcut(args, ndrange, groupsize, stream):
    try:
        {lines}
        args = {arguments}
    except (AttributeError, LaunchError):
        return False
    return inner(args, ndrange, groupsize, stream)
"""


def make_shortcut(
    executable: Executable, launch: Launch, given: tuple[Any, ...], sources: Sequence[Any]
) -> Shortcut | None:
    """`given` are the user's own arguments, and `sources` those of the global arrays."""
    source = _Source()
    arguments = source.items("args", given, launch.args)
    if arguments is None and not sources:
        return executable.shortcut(launch)
    extra = "".join(f"{source.refer(each)}{'()' * callable(each)}, " for each in sources)
    text = _TEMPLATE.format(
        lines="\n        ".join(source.lines),
        arguments=f"({arguments}{extra})" if arguments else f"args + ({extra})",
    )
    names = source.names
    names.update(LaunchError=LaunchError, __name__=__name__, inner=lambda args, *_: args)
    exec(_compiled(text), names)
    shortcut = names.pop("shortcut")
    sample = shortcut(given, None, None, None)
    names["inner"] = inner = sample and executable.shortcut(replace(launch, args=sample))
    return shortcut if inner else None


@lru_cache(maxsize=256)
def _compiled(text: str) -> CodeType:
    return compile(text, "<numba_ka adapter>", "exec")


def _shared(value: Any) -> np.ndarray[Any, Any] | None:
    array = host_array(value)
    return None if isinstance(array, ExportedCopy) else array


class _Source:
    """Each method takes a variable, the user's value in it, and that value as the general path saw it."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.names: dict[str, Any] = {}

    def refer(self, value: object) -> str:
        self.names[name := f"constant{len(self.names)}"] = value
        return name

    def _require(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return False")

    def items(self, variable: str, given: Sequence[Any], seen: Sequence[Any]) -> str | None:
        """Expressions for the items of a tuple, or None if it can stay as it is."""
        if not any(map(_needs_adapting, given, seen)):
            return None
        self._require(f"len({variable}) == {len(given)}")
        places = [f"{variable}[{position}]" for position in range(len(given))]
        return "".join(f"{self._plain(*item)}, " for item in zip(places, given, seen, strict=True))

    def _plain(self, place: str, given: Any, seen: Any) -> str:
        if not _needs_adapting(given, seen):
            return place
        self.lines.append(f"{(variable := f'value{len(self.lines)}')} = {place}")
        self._require(f"type({variable}) is {self.refer(type(given))}")
        if isinstance(given, tuple):
            return f"({self.items(variable, given, seen)})"
        if isinstance(seen, structures.StandIn):
            return f"({self._fields(variable, given, seen)})"
        if isinstance(given, np.void):
            self._require(f"{variable}.dtype == {self.refer(given.dtype)}")
            return f"{self.refer(record_view)}({variable})"
        return f"{self.refer(_shared)}({variable})"

    def _fields(self, variable: str, given: Any, seen: structures.StandIn) -> str:
        casts: dict[str, Callable[[Any], Any] | None] = {}
        if jitclasses.is_jitclass(type(given)):
            casts = jitclasses.fields(type(given))
        else:
            for name in structures.empty_slots(given):
                self._require(f"not hasattr({variable}, {name!r})")
            if hasattr(given, "__dict__"):
                self._require(f"{variable}.__dict__.keys() == {self.refer(set(vars(given)))}")
        expressions = ""
        for name, item in zip(seen._fields, seen, strict=True):
            place = (
                f"{self.refer(casts[name])}({variable}.{name})" if casts.get(name) else f"{variable}.{name}"
            )
            expressions += f"{self._plain(place, getattr(given, name), item)}, "
        return expressions


def _needs_adapting(given: Any, seen: Any) -> bool:
    if isinstance(given, tuple):
        return any(map(_needs_adapting, given, seen))
    return isinstance(seen, structures.StandIn) or isinstance(given, np.void) or labelled.is_labelled(given)
