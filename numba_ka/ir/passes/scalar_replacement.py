"""Replaces the elements of private arrays by SSA values. A run-time index then chooses among them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from numba_ka.ir.analysis.addresses import split_offset, split_pointer
from numba_ka.ir.analysis.cfg import ControlFlow
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.analysis.ranges import Ranges
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder, rewrite
from numba_ka.ir.model import Block, Buffer, Const, Function, Instr, Slot, Value, byte_size, zero
from numba_ka.ir.ops import accessed_type
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.mem2reg import promote_variables
from numba_ka.ir.passes.simplify import simplify
from numba_ka.specialization import Registers, Specialization

_CHOICE = 1.5  # instructions for each element that an index may name: a select, and a share of a comparison
_NO_WRAP = 2**60


@dataclass(eq=False)
class Access:
    """A load or store, `offset` bytes into an array plus the sum of its terms, each a value times a scale."""

    instr: Instr
    block: Block
    offset: int
    terms: list[tuple[Value, int]]

    @cached_property
    def size(self) -> int:
        return byte_size(accessed_type(self.instr))

    @cached_property
    def step(self) -> int:
        return math.gcd(*(scale for _, scale in self.terms))


def private_accesses(function: Function) -> dict[Buffer, list[Access]]:
    """For each private array that is only loaded from and stored to. A pointer may be one of several."""
    found: dict[Buffer, list[Access]] = {buffer: [] for buffer in function.buffers("private")}
    points_to = PointsTo(function)
    for block in function.blocks if found else ():
        for instr in block.instrs:
            if instr.op in ("ptradd", "phi", "select"):
                continue
            for position, arg in enumerate(instr.args):
                for root in points_to.of(arg) if arg.type == "ptr" else ():
                    if not isinstance(root, Buffer) or root not in found:
                        continue
                    if instr.op in ("load", "store") and position == 0:
                        found[root].append(Access(instr, block, *split_offset(arg)))
                    else:
                        del found[root]
    return found


def pays(
    choices: Iterable[tuple[Access, int]],
    flow: ControlFlow,
    varies: Callable[[Access], bool],
    registers: Registers,
) -> bool:
    """Whether registers beat memory, given the number of elements that each access may name."""
    gain = 0.0
    for access, count in choices:
        in_memory = registers.scattered if count > 1 and varies(access) else registers.access
        gain += flow.assumed_runs(access.block) * (in_memory - _CHOICE * max(count - 1, 0))
    return gain >= 0


@ir_pass
def replace_private_arrays(function: Function, specialization: Specialization, registers: Registers) -> bool:
    """Says whether it replaced any. An element that nothing has written reads as zero."""
    if not function.buffers("private"):
        return False
    _hoist_constant_addresses(function)
    flow = normalize(function)
    places = _Places(function, flow, specialization)
    cells: dict[Instr, tuple[Access, dict[int, Slot]]] = {}
    room = registers.instructions
    for buffer, accesses in private_accesses(function).items():
        if any(split_pointer(access.instr.args[0])[0] is not buffer for access in accesses):
            continue
        reach = [(access, places.reach(access, buffer)) for access in accesses]
        choices = sum(len(offsets) for access, offsets in reach if access.terms)
        if choices and (buffer.size > registers.bytes or choices > room):
            continue
        forwarded = _forwarded(accesses, flow) if choices else ()
        counts = ((access, len(offsets)) for access, offsets in reach if access not in forwarded)
        if pays(counts, flow, places.varies, registers) and (slots := _slots(reach)) is not None:
            room -= choices
            cells |= {a.instr: (a, {offset: slots[offset] for offset in offsets}) for a, offsets in reach}
    if not cells:
        simplify(function)
        return False
    rewrite(
        function, lambda instr, builder: _through_slots(*cells[instr], builder) if instr in cells else None
    )
    promote_variables(function)
    return True


def after_all(accesses: list[Access], chosen: list[Access], flow: ControlFlow) -> list[Access]:
    """Those of an array's accesses that no chosen one can follow."""
    last = {access.block: access for access in chosen}
    before = flow.reaching(source for block in last for source in flow.predecessors[block])
    tail = []
    for access in accesses:
        if access.block not in before and access.block not in last:
            tail.append(access)
        elif last.get(access.block) is access:
            del last[access.block]
    return tail


def _forwarded(accesses: list[Access], flow: ControlFlow) -> set[Access]:
    """Those that cost nothing in memory either: after the last run-time index, only first loads do."""
    tail = after_all(accesses, [access for access in accesses if access.terms], flow)
    firsts = {access.offset: access for access in reversed(tail)}
    return {access for access in tail if access.instr.op == "store" or firsts[access.offset] is not access}


def _hoist_constant_addresses(function: Function) -> None:
    """Out of loops that they outlast, from which they would come through a phi that hides their array."""
    flow = ControlFlow(function)
    home = {instr: block for block in flow.loop_of for instr in block.instrs if instr.op == "ptradd"}
    hoisted: dict[Value, Instr] = {}
    for block in flow.order:
        for arg in (arg for instr in block.instrs for arg in instr.args):
            if isinstance(arg, Instr) and arg in home and block not in flow.loop_of[home[arg]].blocks:
                start, (offset, terms) = split_pointer(arg)[0], split_offset(arg)
                if isinstance(start, Buffer) and start.space == "private" and not terms:
                    hoisted[arg] = Instr("ptradd", "ptr", [start, Const("i64", offset)], None, arg.location)
    function.blocks[0].instrs[:0] = hoisted.values()
    function.replace(hoisted)


class _Places:
    """The analyses are made only if an index is not constant."""

    def __init__(self, function: Function, flow: ControlFlow, specialization: Specialization) -> None:
        self._function, self._flow, self._specialization = function, flow, specialization

    @cached_property
    def _ranges(self) -> Ranges:
        return Ranges(self._function, self._specialization, self._flow)

    @cached_property
    def _uniformity(self) -> Uniformity:
        return Uniformity(self._function, self._flow)

    def varies(self, access: Access) -> bool:
        return not all(self._uniformity.is_uniform(value) for value, _ in access.terms)

    def reach(self, access: Access, buffer: Buffer) -> range:
        """The offsets within the array at which an access may be."""
        low = high = access.offset
        exact = abs(low) < _NO_WRAP
        for value, scale in access.terms:
            ends = self._ranges.of(value, access.block)
            exact &= max(map(abs, ends)) < _NO_WRAP
            low, high = low + min(end * scale for end in ends), high + max(end * scale for end in ends)
        last, step = buffer.size - access.size, access.step or 1
        if not exact and access.terms:
            low, high = 0, last
        low = max(low, 0)
        return range(low + (access.offset - low) % step, min(high, last) + 1, step)


def _slots(reach: Sequence[tuple[Access, range]]) -> dict[int, Slot] | None:
    """A variable for each offset, unless two accesses overlap in part or take a pointer for a number."""
    types: dict[int, dict[str, None]] = defaultdict(dict)
    for access, offsets in reach:
        for offset in offsets:
            types[offset][accessed_type(access.instr)] = None
    for found in types.values():
        if len(found) > 1 and ({"ptr", "i1"} & found.keys() or len(set(map(byte_size, found))) > 1):
            return None
    slots = {offset: Slot(next(iter(types[offset]))) for offset in sorted(types)}
    overlap = any(offset + byte_size(slots[offset].type) > following for offset, following in pairwise(slots))
    return None if overlap else slots


def _through_slots(access: Access, slots: dict[int, Slot], builder: Builder) -> Value:
    instr, type = access.instr, accessed_type(access.instr)
    if not access.terms and (slot := slots.get(access.offset)):
        if instr.op == "store":
            return builder.emit("save", "void", builder.reinterpret(instr.args[1], slot.type), attr=slot)
        return builder.reinterpret(builder.emit("restore", slot.type, attr=slot), type)
    index: Value = Const("i64", 0)
    for value, scale in access.terms:
        index = builder.binary("add", index, builder.binary("mul", value, scale // access.step))
    result: Value | None = None
    for offset, slot in slots.items():
        chosen = builder.compare("eq", index, (offset - access.offset) // access.step)
        old = builder.emit("restore", slot.type, attr=slot)
        if instr.op == "store":
            new = builder.select(chosen, builder.reinterpret(instr.args[1], slot.type), old)
            builder.emit("save", "void", new, attr=slot)
        else:
            element = builder.reinterpret(old, type)
            result = element if result is None else builder.select(chosen, element, result)
    return result or zero(type)
