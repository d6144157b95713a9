"""Finds the loops in which items walk along rows of their own, all for the same number of rounds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from numba_ka.ir.analysis.addresses import Expansion, expand_address
from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.data_flow import derived_from
from numba_ka.ir.analysis.points_to import PointsTo, may_alias
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.model import Function, Instr, Param, Value, byte_size, constant_of, operands_first
from numba_ka.ir.ops import DIVISIONS, OPS, accessed_type, can_speculate, pointers_accessed, pointers_written
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.wide_walks import is_scattered


class Window(NamedTuple):
    """The elements of one row that a round accesses. Nothing else in the loop could see or change them."""

    anchor: Instr  # the access to the lowest of them
    places: dict[Instr, int]  # each access, with its distance from that in elements
    step: int  # elements from one round to the next
    stored: range  # the places that every round stores to: none, or as many as the step

    @property
    def size(self) -> int:
        return byte_size(accessed_type(self.anchor))

    @property
    def length(self) -> int:
        return max(self.places.values()) + 1

    @property
    def is_loaded(self) -> bool:
        return any(access.op == "load" for access in self.places)


class RowLoop(NamedTuple):
    """As `for counter in range(start, limit, step)`, where the step is 1 or -1. Only the header leaves it."""

    loop: Loop
    counter: Instr
    step: int
    limit: Value
    inside: set[Instr]
    windows: list[Window]


class RowLoops:
    """For a function whose loops are normalised."""

    def __init__(
        self, function: Function, specialization: Specialization, flow: ControlFlow, uniformity: Uniformity
    ) -> None:
        self.flow, self.uniformity, self.disjoint = flow, uniformity, specialization.disjoint
        self.points_to = PointsTo(function)
        positions = [instr for instr in function.instructions() if OPS[instr.op].kind == "position"]
        self.by_axis = [
            derived_from(function, (position for position in positions if position.axis == axis))
            for axis in range(len(specialization.groupsize))
        ]
        self.by_quotient = derived_from(function, (i for i in function.instructions() if i.op in DIVISIONS))

    def __iter__(self) -> Iterator[RowLoop]:
        for loop in self.flow.loops.values():
            if (found := self._counted(loop)) and (windows := self._windows(found)):
                yield found._replace(windows=windows)

    def _counted(self, loop: Loop) -> RowLoop | None:
        if not (test := loop.test) or len(loop.exits) > 1:
            return None
        (counter, limit), inside = test.args, {instr for block in loop.blocks for instr in block.instrs}
        step = {"slt": 1, "sgt": -1}.get(test.predicate)
        if not step or not (increment := loop.increment(counter)) or constant_of(increment) != step:
            return None
        assert isinstance(counter, Instr)
        if counter.type != "i64" or not self.uniformity.is_uniform(test) or loop_sources(limit, inside):
            return None
        if any(OPS[instr.op].communicates or OPS[instr.op].host for instr in inside):
            return None
        if not all(map(can_speculate, loop.header.instrs[len(loop.header.phis) : -1])):
            return None
        return RowLoop(loop, counter, step, limit, inside, [])

    def _windows(self, found: RowLoop) -> list[Window]:
        loop, flow = found.loop, self.flow
        rows = defaultdict[Hashable, dict[Instr, Expansion]](dict)
        always = set[Instr]()
        for block in sorted(loop.blocks, key=flow.position.__getitem__):
            if flow.dominates(block, loop.latches[0]):
                always.update(block.instrs if flow.loop_of[block] is loop else ())
            for instr in block.instrs:
                if instr.op in ("load", "store") and accessed_type(instr) not in ("ptr", "i1"):
                    address = expand_address(instr.args[0])
                    rows[address.key, accessed_type(instr)][instr] = address
        windows = (self._window(found, row, always) for row in rows.values())
        return [window for window in windows if window and self._is_alone(window, found.inside)]

    def _window(self, found: RowLoop, row: dict[Instr, Expansion], always: set[Instr]) -> Window | None:
        sure = sorted(filter(always.__contains__, row), key=lambda access: row[access].fixed)
        if not sure or not isinstance((first := row[sure[0]]).start, Param):
            return None
        anchor, size = sure[0], byte_size(accessed_type(sure[0]))
        moved = self._bytes_a_round(found, anchor, first)
        is_aligned = all(a.alignment >= size and (row[a].fixed - first.fixed) % size == 0 for a in row)
        if not (moved and moved % size == 0 and is_aligned and self._is_own_row(anchor, first)):
            return None
        within = (access for access in row if first.fixed <= row[access].fixed <= row[sure[-1]].fixed)
        places, step = {access: (row[access].fixed - first.fixed) // size for access in within}, moved // size
        stores = [access for access in places if access.op == "store"]
        lowest = min((places[store] for store in stores), default=0)
        stored = range(lowest, lowest + abs(step) * bool(stores))
        is_whole = {*stored} == {places[s] for s in stores} == {places[s] for s in stores if s in always}
        return Window(anchor, places, step, stored) if is_whole else None

    def _is_own_row(self, access: Instr, address: Expansion) -> bool:
        """Rows that several items share, as in a table of distances, are better off in the cache."""
        varying = {f for product, _ in address.terms for f in product if not self.uniformity.is_uniform(f)}
        along = frozenset(term for term in address.terms if not self.by_axis[-1].isdisjoint(term[0]))
        return (
            all(access.args[0] in derived for derived in self.by_axis)
            and varying.isdisjoint(self.by_quotient)
            and is_scattered(access, address._replace(terms=along), self.uniformity)
        )

    def _bytes_a_round(self, found: RowLoop, access: Instr, address: Expansion) -> int:
        """Or 0, unless the address is arithmetic on counters with constant steps."""
        steps: dict[Value, Value | None] = {
            phi: found.loop.increment(phi) for phi in loop_sources(access.args[0], found.inside)
        }
        moved = 0
        for product, scale in address.terms:
            if any(loop_sources(factor, found.inside) for factor in product):
                increment = steps.get(product[0]) if len(product) == 1 else None
                if not increment or constant_of(increment) is None:
                    return 0
                moved += scale * constant_of(increment)
        return moved if all(steps.values()) else 0

    def _is_alone(self, window: Window, inside: set[Instr]) -> bool:
        array = self.points_to.of(window.anchor.args[0])
        pointers = pointers_accessed if window.stored else pointers_written
        others = (pointer for instr in inside - window.places.keys() for pointer in pointers(instr))
        return not any(may_alias(array, self.points_to.of(pointer), self.disjoint) for pointer in others)


def loop_sources(value: Value, inside: set[Instr]) -> list[Instr]:
    """What a value takes from a loop, other than arithmetic that could stand before it."""
    steps = operands_first(value, (), lambda instr: instr in inside and can_speculate(instr))
    return [step for step in steps if step in inside and not can_speculate(step)]
