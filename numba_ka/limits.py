"""How large a kernel may be. Beyond these, a compile would take many minutes, or all the memory."""

from __future__ import annotations

from typing import Any, NamedTuple


class Limit(NamedTuple):
    most: int
    need: str  # with a place for the number
    remedy: str

    def message(self, need: int) -> str:
        return f"{self.need.format(f'{need:,}')}, but the limit is {self.most:,}. {self.remedy}"


BYTECODE = Limit(
    100_000,
    "this function has {} bytecode instructions",
    "Write repeated statements as a loop, or split the work among several kernels.",
)
OPERATIONS = Limit(
    50_000,
    "with helpers inlined and loops unrolled, the kernel has at least {} operations",
    "Call helpers from loops rather than from many places, or split the work among several kernels.",
)
CALL_DEPTH = Limit(
    200,
    "helpers are nested at least {} deep",
    "Call them one after another, or from a loop.",
)
VERSIONS = Limit(
    2_000,
    "helpers are compiled at least {} times, once for each set of constant arguments and types",
    "Call them from loops over ranges, or pass the constants in an array.",
)
COPIES = Limit(
    4_096,
    "this loop or generator must be unrolled into {} copies",
    "Loop over a range or an array, and keep the values in a ka.private() array rather than a tuple.",
)
TUPLE_VALUES = Limit(
    262_144,
    "a tuple holds at least {} values, with those of the tuples inside it",
    "Pass them as an array, or keep them in a ka.private() array.",
)
TUPLE_DEPTH = Limit(
    100,
    "tuples are nested at least {} deep",
    "Use one flat tuple, or an array.",
)
ELEMENTS = Limit(
    1_024,
    "it would have {} elements",
    "Work on one row or element in each item, loop over the elements, or use ka.private().",
)


def tuple_excess(value: tuple[Any, ...]) -> str | None:
    """The message of a limit that a tuple breaks. It goes level by level, without recursion."""
    level, values, depth = [value], 1, 0
    while level:
        values, depth = values + sum(map(len, level)) - len(level), depth + 1
        for limit, need in ((TUPLE_VALUES, values), (TUPLE_DEPTH, depth)):
            if need > limit.most:
                return limit.message(need)
        level = [item for items in level for item in items if isinstance(item, tuple)]
    return None
