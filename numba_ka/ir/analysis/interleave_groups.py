"""Finds the loads or stores of neighbouring fields, as of `p[i, 0]`, `p[i, 1]` and `p[i, 2]`."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from numba_ka.ir.analysis.addresses import split_constant
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.model import Block, Instr, Param, byte_size
from numba_ka.ir.ops import accessed_type, ops_where

PIECE_BYTES = 16  # every instruction set shuffles cheaply within this many
LONGEST_GROUP = 1024  # bytes

_HARMLESS = ops_where(lambda op: not (op.reads or op.writes or op.host or op.communicates))


class Field(NamedTuple):
    offset: int  # in bytes
    access: Instr


@dataclass(eq=False)
class InterleaveGroup:
    """The loads may all run where the first stands, and the stores where the last does.

    Gaps are short, so all from the first field to the last lies in memory that may be read.
    """

    fields: Sequence[Field]  # by rising offset, from 0; only loads repeat one
    size: int  # of each, in bytes

    @property
    def extent(self) -> int:
        return self.fields[-1].offset + self.size

    @property
    def accesses(self) -> list[Instr]:
        return [member.access for member in self.fields]

    @property
    def stores(self) -> bool:
        return self.fields[0].access.op == "store"


@dataclass
class _Family:
    """Accesses a constant apart, which later ones may still join."""

    fields: list[Field] = field(default_factory=list)
    written: set[int] = field(default_factory=set)  # the bytes, from the first of them on


def accessed_element(instr: Instr) -> str:
    type = accessed_type(instr)
    return "i8" if type == "i1" else type


def find_interleave_groups(
    block: Block, points_to: PointsTo, disjoint: bool, is_strided: Callable[[Instr], bool]
) -> Iterator[InterleaveGroup]:
    """Only an item's own accesses must keep their order."""
    # By the memory that they may touch and by op, and then by key, size and misalignment.
    families: dict[tuple[frozenset[object], str], dict[tuple[Hashable, int, int], _Family]] = {}
    closed: list[_Family] = []
    for instr in block.instrs:
        if instr.op in _HARMLESS:
            continue
        if instr.op not in ("load", "store") or "unknown" in points_to.spaces(instr.args[0]):
            for memory, op in list(families):
                if op == "store" or not _lets_loads_pass(instr, memory, points_to, disjoint):
                    closed += families.pop((memory, op)).values()
            continue
        pointer, size = instr.args[0], byte_size(accessed_element(instr))
        (key, fixed), writes = split_constant(pointer), instr.op == "store"
        memory = frozenset(
            Param if isinstance(r, Param) and not disjoint else r for r in points_to.of(pointer)
        )
        touched = range(fixed, fixed + size)
        for (other, op), alike in families.items():
            if (writes or op == "store") and not memory.isdisjoint(other):
                for name, family in list(alike.items()):
                    if name[0] != key or (op == "store" and not family.written.isdisjoint(touched)):
                        closed.append(alike.pop(name))
                    elif op == "load":
                        family.written.update(touched)
        if accessed_element(instr) != "ptr" and is_strided(instr):
            alike, name = families.setdefault((memory, instr.op), {}), (key, size, fixed % size)
            if name in alike and not alike[name].written.isdisjoint(touched):
                closed.append(alike.pop(name))
            if name not in alike:
                # Stores that came before a first load may still be waiting for their last.
                waiting = () if writes else families.get((memory, "store"), {}).values()
                alike[name] = _Family(written={byte for stores in waiting for byte in stores.written})
            family = alike[name]
            family.fields.append(Field(fixed, instr))
            family.written.update(touched if writes else ())
    for family in (*closed, *(family for alike in families.values() for family in alike.values())):
        yield from _neighbours(sorted(family.fields, key=lambda member: member.offset))


def _lets_loads_pass(instr: Instr, memory: frozenset[object], points_to: PointsTo, disjoint: bool) -> bool:
    """An atomic orders nothing in other arrays, and a later test says nothing of these addresses."""
    if instr.op != "atomic":
        return instr.op == "expect"
    pointer = instr.args[0]
    return (
        disjoint and "unknown" not in points_to.spaces(pointer) and memory.isdisjoint(points_to.of(pointer))
    )


def _neighbours(fields: list[Field]) -> Iterator[InterleaveGroup]:
    size, runs = byte_size(accessed_element(fields[0].access)), [fields[:1]]
    for member in fields[1:]:
        first, last = runs[-1][0].offset, runs[-1][-1].offset
        if member.offset - last > PIECE_BYTES or member.offset + size - first > LONGEST_GROUP:
            runs.append([])
        runs[-1].append(member)
    for run in runs:
        if run[-1].offset > run[0].offset:
            yield InterleaveGroup([Field(offset - run[0].offset, access) for offset, access in run], size)
