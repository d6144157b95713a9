"""The accesses of a stencil: those to one array that lie a fixed number of rows and planes apart."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from numba_ka.ir.analysis.addresses import Expansion, expand_address
from numba_ka.ir.model import Function, Instr, Param, Value, defined_by


class Neighbour(NamedTuple):
    access: Instr
    address: Expansion
    rows: tuple[int, ...]  # how many steps ahead it lies on each axis whose stride is no constant


def find_neighbourhoods(function: Function) -> list[list[Neighbour]]:
    """Only where the item's position and the arguments alone give the address."""
    found: dict[Hashable, list[Neighbour]] = {}
    for instr in function.instructions():
        if instr.op in ("load", "store") and (placed := _place(instr)):
            found.setdefault(placed[0], []).append(placed[1])
    return list(found.values())


def _place(access: Instr) -> tuple[Hashable, Neighbour] | None:
    address = expand_address(access.args[0])
    strides: list[tuple[int, tuple[Value, ...], int]] = []
    for product, scale in address.terms:
        moving = [factor for factor in product if not isinstance(factor, Param)]
        if moving:
            if len(moving) > 1 or not (position := defined_by(moving[0], "global_id")):
                return None
            strides.append((position.axis, tuple(f for f in product if f is not position), scale))
    if not isinstance(address.start, Param) or len({axis for axis, *_ in strides}) < len(strides):
        return None
    rest, rows = dict(address.terms), []
    for _, stride, scale in sorted(strides, key=lambda each: each[0]):
        if stride:
            rows.append((rest.get(stride, 0) + scale // 2) // scale)
            rest[stride] = rest.get(stride, 0) - rows[-1] * scale
    return (address.start, frozenset(rest.items())), Neighbour(access, address, tuple(rows))
