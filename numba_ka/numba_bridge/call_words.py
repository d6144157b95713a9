"""The values that `@njit` code gives a launch, described without Numba."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Path = tuple[int, ...]

OWN_MEMORY = 1  # in place of an array's owner, where Numba allocated it

RANGE_EXTENT, RANGE_START = range(2)  # among a range's words. The third is its step


Kind = Literal["array", "number", "record", "range", "member", "structure", "text", "object"]


@dataclass(frozen=True, eq=False)
class Variable:
    """Stands for what is known only at run time, among constants and tuples that stand for themselves."""

    kind: Kind  # a "member" is of an enum, and a "structure" of a jitclass
    number: int  # its place among the boxed values
    words: range  # its places among the words. The last three kinds have none
    scalar_class: Any = None  # of a number
    dtype: Any = None  # of a record
    readonly: bool = False
    fields: Mapping[str, Any] | None = None  # of a structure

    def value(self, boxed: Any) -> Any:
        """What Python would have passed, given what Numba made of it."""
        if self.kind == "range":
            return range(*boxed)
        if self.kind == "record":  # from its address, since Numba would box a copy
            return np.frombuffer((ctypes.c_char * self.dtype.itemsize).from_address(boxed), self.dtype)[0]
        if self.kind == "array" and self.readonly:  # Numba gives back the very array that it was given
            boxed = boxed.view()
            boxed.flags.writeable = False
        return self.scalar_class(boxed) if self.kind == "number" else boxed


def with_values(described: Any, boxed: tuple[Any, ...]) -> Any:
    if isinstance(described, Variable):
        return described.value(boxed[described.number])
    if isinstance(described, tuple):
        return tuple.__new__(type(described), [with_values(item, boxed) for item in described])
    return described


def variables(described: Any, taken: Any, path: Path = ()) -> Iterator[tuple[Path, Variable]]:
    """Each with its path in `taken`, a launch's value for it, in which a structure is a named tuple."""
    if isinstance(described, Variable) and described.fields is not None and isinstance(taken, tuple):
        described = tuple(described.fields[name] for name in taken._fields)  # type: ignore[attr-defined]
    if isinstance(described, Variable):
        yield path, described
    elif isinstance(described, tuple):
        for position, parts in enumerate(zip(described, taken, strict=True)):
            yield from variables(*parts, (*path, position))
