"""Finds gathers or scatters of neighbouring elements, as of `p[i, 0]`, `p[i, 1]` and `p[i, 2]`.

One short vector access a lane then serves them all.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator

from numba_ka.ir.analysis.addresses import linear_terms, split_pointer
from numba_ka.ir.analysis.points_to import PointsTo
from numba_ka.ir.model import Block, Const, Instr, Param, Value, byte_size
from numba_ka.ir.ops import accessed_type, ops_where

PIECE_BYTES = 16  # every instruction set shuffles cheaply within this many

InterleaveGroup = tuple[Instr, ...]  # loads or stores of consecutive elements, by rising address

_HARMLESS = ops_where(lambda op: not (op.reads or op.writes or op.host or op.communicates))


def accessed_element(instr: Instr) -> str:
    type = accessed_type(instr)
    return "i8" if type == "i1" else type


def split_constant(pointer: Value) -> tuple[Hashable, int]:
    """An address as a key, which is equal for those a constant apart, and that constant."""
    start, offsets = split_pointer(pointer)
    terms, fixed = Counter[Value](), 0
    for value, scale in linear_terms(offsets):
        if isinstance(value, Const):
            fixed += value.value * scale
        else:
            terms[value] += scale
    return (start, frozenset(terms.items())), fixed


def find_interleave_groups(
    block: Block, points_to: PointsTo, disjoint: bool, is_scattered: Callable[[Instr], bool]
) -> Iterator[InterleaveGroup]:
    """An interleave group's loads may all run where the first stands, and its stores where the last does."""
    families: dict[Hashable, list[tuple[int, Instr]]] = {}
    for instr in block.instrs:
        if (
            instr.op in ("load", "store")
            and byte_size(accessed_element(instr)) in (4, 8)
            and is_scattered(instr)
        ):
            key, fixed = split_constant(instr.args[0])
            families.setdefault((instr.op, accessed_element(instr), key), []).append((fixed, instr))
    for family in families.values():
        places = {instr: fixed for fixed, instr in family}
        for members in _consecutive(sorted(family, key=lambda member: member[0])):
            first, *_, last = sorted(map(block.instrs.index, members))
            size = byte_size(accessed_element(members[0]))
            low, high = places[members[0]] - size, places[members[-1]] + size
            others = (
                instr
                for instr in block.instrs[first:last]
                if instr not in members and (instr not in places or low < places[instr] < high)
            )
            if all(_commutes(other, members[0], points_to, disjoint) for other in others):
                yield members


def _consecutive(family: list[tuple[int, Instr]]) -> Iterator[InterleaveGroup]:
    size, run, following = byte_size(accessed_element(family[0][1])), list[Instr](), None
    for fixed, instr in family:
        if fixed != following or len(run) * size == PIECE_BYTES:
            yield from [tuple(run)] * (len(run) > 1)
            run = []
        run.append(instr)
        following = fixed + size
    yield from [tuple(run)] * (len(run) > 1)


def _commutes(other: Instr, access: Instr, points_to: PointsTo, disjoint: bool) -> bool:
    if other.op in _HARMLESS or other.op == access.op == "load":
        return True
    if other.op not in ("load", "store"):
        return False
    pointers = other.args[0], access.args[0]
    if any("unknown" in points_to.spaces(pointer) for pointer in pointers):
        return False
    first, second = map(points_to.of, pointers)
    both_arrays = all(any(isinstance(root, Param) for root in roots) for roots in (first, second))
    return first.isdisjoint(second) and (disjoint or not both_arrays)
