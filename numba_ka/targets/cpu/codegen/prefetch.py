"""Asks for array data before it is needed.

A group loads, then computes, so without this the memory system idles while it computes.
"""

from __future__ import annotations

from collections.abc import Hashable

from numba_ka.lowering.analysis.memory import linear_terms, split_pointer
from numba_ka.lowering.ssa.model import Const, Value
from numba_ka.targets.cpu.codegen.text import Code, Reg, Variable, constant

_LINE = 64
_STREAM_DISTANCE = 1024


def stream_of(pointer: Value) -> Hashable:
    """The same for addresses within about a cache line of each other, which one prefetch serves."""
    start, offsets = split_pointer(pointer)
    terms = linear_terms(offsets)
    fixed = sum(value.value * scale for value, scale in terms if isinstance(value, Const))
    return (
        start,
        frozenset(term for term in terms if not isinstance(term[0], Const)),
        (fixed + _LINE // 2) // _LINE,
    )


class Prefetcher:
    """For a row of items: each contiguous access moves steadily forward."""

    def __init__(self, code: Code) -> None:
        self.code = code

    def touch(self, pointer: Value, windows: list[tuple[Reg, int]], in_loop: bool) -> None:
        """`windows` are the addresses and lengths that a vector accesses now."""
        key = "prefetched", stream_of(pointer)
        if key in self.code.remembered:
            return
        self.code.remembered[key] = True
        distance = self._distance(key, windows[-1], in_loop)
        for address, length in windows:
            ahead = self.code.offset(address, distance)
            for line in range(0, length, _LINE):
                self.code.call(
                    "llvm.prefetch.p0", "void", 0, self.code.offset(ahead, line), "i32 0", "i32 3", "i32 1"
                )

    def _distance(self, stream: Hashable, window: tuple[Reg, int], in_loop: bool) -> Reg:
        return constant("i64", window[1] if in_loop else _STREAM_DISTANCE)


class StatePrefetcher(Prefetcher):
    """For a state: the next tile or group is expected as far ahead as this one was of the last."""

    def __init__(self, code: Code) -> None:
        super().__init__(code)
        self._streams: dict[Hashable, tuple[Variable, Variable, Variable]] = {}

    def _distance(self, stream: Hashable, window: tuple[Reg, int], in_loop: bool) -> Reg:
        code = self.code
        if stream not in self._streams:
            self._streams[stream] = code.static("i64"), code.static("i64"), code.static("i64")
        latest, _, distance = self._streams[stream]
        code.set(latest, code.cast("ptrtoint", window[0], "i64"))
        return code.get(distance)

    def leave(self) -> None:
        code = self.code
        for latest, previous, distance in self._streams.values():
            code.set(distance, code.binary("sub", code.get(latest), code.get(previous)))
            code.set(previous, code.get(latest))
