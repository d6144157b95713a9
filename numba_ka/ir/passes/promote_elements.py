"""Keeps in a register an array's element that an item updates again and again, as in `force[i, 0] += ...`.

The element is loaded only if the source would load it, and stored only if the source would store it.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from itertools import islice

from numba_ka.ir.analysis.addresses import split_constant, split_offset, split_pointer
from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.points_to import PointsTo, may_alias
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Cursor, funnel, rewrite
from numba_ka.ir.model import (
    FALSE,
    TRUE,
    Block,
    Flags,
    Function,
    Instr,
    Param,
    Slot,
    Value,
    byte_size,
    i64,
    operands_first,
)
from numba_ka.ir.ops import OPS, accessed_type, is_repeatable, pointers_accessed
from numba_ka.ir.passes.mem2reg import promote_variables
from numba_ka.specialization import Specialization

_MOST_ELEMENTS = 12
_MOST_TRIES = 48


@ir_pass
def promote_elements(function: Function, specialization: Specialization) -> None:
    found = islice(_candidates(function, specialization.disjoint), _MOST_TRIES)
    chosen = list(islice((element for element in found if element.is_private()), _MOST_ELEMENTS))
    if not chosen:
        return
    before: dict[Instr, list[_Element]] = {}  # the elements to write back
    on_edges: dict[tuple[Block, Block], list[_Element]] = {}
    for element in chosen:
        for instr in element.ends():
            before.setdefault(instr, []).append(element)
        for edge in element.exits():
            on_edges.setdefault(edge, []).append(element)
    for (source, target), elements in on_edges.items():
        before[funnel(function, [source], target).terminator] = elements
    element_of = {access: element for element in chosen for access in element.accesses}

    def expand(instr: Instr, cursor: Cursor) -> Value | None:
        for element in before.get(instr, ()):
            element.write_back(cursor)
        return element_of[instr].replace(instr, cursor) if instr in element_of else None

    rewrite(function, expand)
    promote_variables(function, {slot for e in chosen for slot in (e.value, e.held, e.changed)})


def _candidates(function: Function, disjoint: bool) -> Iterator[_Element]:
    """Those that may be stored twice, from different blocks or rounds."""
    flow, points_to = ControlFlow(function), PointsTo(function)
    home = {instr: block for block in flow.order for instr in block.instrs}
    places: dict[Hashable, dict[Instr, Block]] = {}
    for instr, block in home.items():
        if instr.op in ("load", "store") and isinstance(split_pointer(instr.args[0])[0], Param):
            places.setdefault((split_constant(instr.args[0]), accessed_type(instr)), {})[instr] = block
    for accesses in places.values():
        storing = {block for access, block in accesses.items() if access.op == "store"}
        if len(storing) > 1 or not storing.isdisjoint(flow.loop_of):
            element = _Element(accesses, flow, home, points_to, disjoint)
            if not storing.isdisjoint(element.following(storing)):
                yield element


class _Element:
    """It lives in the blocks between its accesses, within one round of each loop that moves its address."""

    def __init__(
        self,
        accesses: dict[Instr, Block],
        flow: ControlFlow,
        home: dict[Instr, Block],
        points_to: PointsTo,
        disjoint: bool,
    ) -> None:
        self.accesses, self.flow, self.points_to, self.disjoint = accesses, flow, points_to, disjoint
        first = next(iter(accesses))
        self.address, self.type = first.args[0], accessed_type(first)
        self.alignment = min(access.alignment for access in accesses)
        self.value, self.held, self.changed = Slot(self.type), Slot("i1"), Slot("i1")
        self.start, (self.offset, self.terms) = split_pointer(self.address)[0], split_offset(self.address)
        self.key = split_constant(self.address)[0]
        self.new_rounds: set[Block] = set()
        for step in (s for term, _ in self.terms for s in operands_first(term, (), is_repeatable)):
            loop = flow.loop_of.get(home[step]) if not is_repeatable(step) else None
            while loop is not None:
                self.new_rounds.add(loop.header)
                loop = loop.parent

    def _successors(self, block: Block) -> list[Block]:
        return [b for b in block.successors if not (b in self.new_rounds and self.flow.dominates(b, block))]

    def following(self, blocks: Iterable[Block]) -> set[Block]:
        found, pending = set(), [target for block in blocks for target in self._successors(block)]
        while pending:
            if (block := pending.pop()) not in found:
                found.add(block)
                pending += self._successors(block)
        return found

    @cached_property
    def blocks(self) -> list[Block]:
        homes = set(self.accesses.values())
        after, found, pending = self.following(homes) | homes, set[Block](), list(homes)
        while pending:
            if (block := pending.pop()) in after and block not in found:
                found.add(block)
                pending += (b for b in self.flow.predecessors[block] if block in self._successors(b))
        return sorted(found, key=self.flow.position.__getitem__)

    def is_private(self) -> bool:
        """Whether nothing else in its blocks could see it or change it."""
        others = (instr for block in self.blocks for instr in block.instrs if instr not in self.accesses)
        return not any(map(self._could_tell, others))

    def _could_tell(self, instr: Instr) -> bool:
        if OPS[instr.op].communicates or OPS[instr.op].host:
            return True
        if instr.op in ("load", "store") and (other := split_constant(instr.args[0]))[0] == self.key:
            return -byte_size(accessed_type(instr)) < other[1] - self.offset < byte_size(self.type)
        own = frozenset({self.start})
        return any(may_alias(own, self.points_to.of(p), self.disjoint) for p in pointers_accessed(instr))

    def _leaving(self, block: Block) -> list[Block]:
        staying = set(self.blocks).intersection(self._successors(block))
        return [target for target in block.successors if target not in staying]

    def ends(self) -> Iterator[Instr]:
        """What follows the last access, in each block that leads to no other."""
        for block in self.blocks:
            if self._leaving(block) == block.successors:
                yield block.instrs[max(n for n, i in enumerate(block.instrs) if i in self.accesses) + 1]

    def exits(self) -> Iterator[tuple[Block, Block]]:
        for block in self.blocks:
            if (leaving := self._leaving(block)) != block.successors:
                yield from ((block, target) for target in leaving)

    def replace(self, access: Instr, cursor: Cursor) -> Value:
        if access.op == "store":
            cursor.emit("save", "void", access.args[1], attr=self.value)
            cursor.emit("save", "void", TRUE, attr=self.changed)
        else:
            with cursor.only_if(cursor.binary("xor", cursor.emit("restore", "i1", attr=self.held), 1)):
                loaded = cursor.emit("load", self.type, access.args[0], attr=access.alignment)
                cursor.emit("save", "void", loaded, attr=self.value)
        cursor.emit("save", "void", TRUE, attr=self.held)
        return cursor.emit("restore", self.type, attr=self.value)

    def write_back(self, cursor: Cursor) -> None:
        with cursor.only_if(cursor.emit("restore", "i1", attr=self.changed)):
            copies: dict[Value, Value] = {}
            distance: Value = i64(self.offset)
            for term, scale in self.terms:
                copy = cursor.recompute(term, copies, is_repeatable, without=Flags.NO_WRAP)
                distance = cursor.binary("add", cursor.binary("mul", copy, scale), distance)
            address = cursor.emit("ptradd", "ptr", self.start, distance)
            value = cursor.emit("restore", self.type, attr=self.value)
            cursor.emit("store", "void", address, value, attr=self.alignment)
        for flag in (self.held, self.changed):
            cursor.emit("save", "void", FALSE, attr=flag)
