"""Joins contiguous atomics an element apart, as in a stencil. Each load would stall on the last store."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import partial, reduce

from numba_ka.ir.analysis.addresses import expand_address
from numba_ka.ir.model import Instr, byte_size
from numba_ka.targets.cpu.codegen.emit import reductions
from numba_ka.targets.cpu.codegen.emit.text import Code, Reg
from numba_ka.targets.cpu.codegen.memory import plain_updates
from numba_ka.targets.cpu.codegen.memory.privatisation import ORDERED

_LONGEST_TAIL = 4  # elements past the vector, each of which is updated alone

Shifts = dict[Instr, int]  # how many elements each atomic lies after the first


def find_overlapping(atomics: Iterable[Instr]) -> list[Shifts]:
    """Each is in one set, whose shifts rise without a gap."""
    rows: dict[Hashable, list[tuple[int, Instr]]] = {}
    for instr in atomics:
        address = expand_address(instr.args[0])
        element, rest = divmod(address.fixed, byte_size(instr.type))
        rows.setdefault(instr if instr.variant in ORDERED else (address.key, rest), []).append(
            (element, instr)
        )
    sets: list[Shifts] = []
    for row in rows.values():
        first = last = None
        for element, instr in sorted(row, key=lambda member: member[0]):
            if first is None or last is None or element > min(last + 1, first + _LONGEST_TAIL):
                first = element
                sets.append({})
            sets[-1][instr], last = element - first, element
    return sets


def update_overlapping(
    code: Code, operation: str, start: Reg, lanes: range, shifted: Sequence[tuple[Reg, int]]
) -> None:
    """With those lanes of each vector, from its shift on."""
    element, absent = shifted[0][0][:2]
    nothing, count = reductions.identity(operation, element, absent), len(lanes)
    tail = [range(place, place + 1) for place in range(count, count + shifted[-1][1])]
    for places in *tail, range(count):  # the next vector overlaps the tail, whose stores so get a head start
        parts = [
            code.shuffle(vector, [lanes[n - by] if 0 <= n - by < count else absent for n in places], nothing)
            for vector, by in shifted
        ]
        address = code.offset(start, places.start * byte_size(element))
        plain_updates.in_array(
            code, operation, address, reduce(partial(reductions.combine, code, operation), parts)
        )
