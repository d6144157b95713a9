"""The values that `@njit` code gives a launch, described without Numba."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

OWN_MEMORY = 1  # in place of an array's owner, where Numba allocated it

RANGE_EXTENT, RANGE_START = range(2)  # among a range's words. The third is its step


@dataclass(frozen=True, eq=False)
class Variable:
    """Stands for what is known only at run time, among constants and tuples that stand for themselves."""

    kind: Literal["array", "number", "range", "member", "text", "object"]  # "member": of an enum
    number: int  # its place among the boxed values
    words: range  # its places among the words. Text and objects have none
    scalar_class: Any = None  # of a number
    readonly: bool = False

    def value(self, boxed: Any) -> Any:
        """What Python would have passed, given what Numba made of it."""
        if self.kind == "range":
            return range(*boxed)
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


def leaves(described: Any, path: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Any]]:
    if isinstance(described, tuple):
        for position, item in enumerate(described):
            yield from leaves(item, (*path, position))
    else:
        yield path, described
