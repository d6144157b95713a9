"""Which accesses of a kernel without groups are worth a prefetch, and in which launches."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial, reduce
from itertools import pairwise

from numba_ka.ir.analysis.addresses import split_pointer
from numba_ka.ir.analysis.neighbours import Neighbour, find_neighbourhoods
from numba_ka.ir.model import Function, Instr, Value
from numba_ka.targets.cpu.codegen.emit.context import Context
from numba_ka.targets.cpu.codegen.emit.text import Reg
from numba_ka.targets.cpu.codegen.lanes.pattern_analysis import Shapes
from numba_ka.targets.cpu.codegen.memory.prefetch import stream_of

_NEAR = 8  # rows or planes
_CACHED = 2**24  # bytes
_FEWEST_ACCESSES, _LONGEST_BODY = 5, 400  # instructions


def _likely_neighbourhoods(function: Function) -> list[list[Neighbour]]:
    """As they are where no row wraps or is clamped."""
    if not any(map(_unbounded, function.instructions())):
        return find_neighbourhoods(function)
    plain = function.copy()
    own = dict(zip(plain.instructions(), function.instructions(), strict=True))
    plain.replace({instr: index for instr in own if (index := _unbounded(instr))})
    return [
        [each._replace(access=own[each.access]) for each in found] for found in find_neighbourhoods(plain)
    ]


def _unbounded(instr: Instr) -> Value | None:
    return instr.args[0] if instr.operation in ("floor_rem", "smin", "smax") else None


class RowStreams:
    def __init__(self, function: Function, shapes: Shapes) -> None:
        self.followers = set[Value]()  # of a stencil's leading row, which alone is new to the caches
        streams: dict[Value, Hashable] = {}
        for number, neighbours in enumerate(_likely_neighbourhoods(function)):
            leaders: dict[tuple[int, ...], tuple[int, ...]] = {}
            for ahead, rows in pairwise(sorted({each.rows for each in neighbours}, reverse=True)):
                if all(abs(a - b) <= _NEAR for a, b in zip(ahead, rows, strict=True)):
                    leaders[rows] = leaders.get(ahead, ahead)
            self.followers |= {each.access.args[0] for each in neighbours if each.rows in leaders}
            streams |= {
                each.access.args[0]: (number, leaders.get(each.rows, each.rows)) for each in neighbours
            }
        instrs = list(function.instructions())
        pointers = (instr.args[0] for instr in instrs if instr.op in ("load", "store"))
        spans = [(p, pattern.span) for p in pointers if (pattern := shapes.of(p)) and not pattern.flat]
        self.count = len({stream_of(p) for p, _ in spans if p not in self.followers})
        steps = {streams.get(p, split_pointer(p)[0]): span // (shapes.gang.lanes - 1) for p, span in spans}
        self._item_bytes = max(sum(steps.values()), 1)
        self._waits_for_loads = (
            len(shapes.gang.shape) > 1
            and not shapes.divergence.flow.loops
            and len(spans) >= _FEWEST_ACCESSES
            and len(instrs) <= _LONGEST_BODY
        )

    def are_worth_prefetching(self, context: Context) -> Reg | None:
        """None stands for true. Where a cache holds the data, a prefetch only takes a load's turn."""
        if not self._waits_for_loads:
            return None
        items = reduce(partial(context.code.binary, "mul"), context.extents())
        return context.code.compare("ugt", items, _CACHED // self._item_bytes)
