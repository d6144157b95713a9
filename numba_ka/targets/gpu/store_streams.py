"""Finds the loops that store element after element along a row of the item's own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator
from typing import NamedTuple

from numba_ka.ir.analysis.addresses import Expansion, expand_address, split_pointer
from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.loop_invariants import hoistable_values
from numba_ka.ir.analysis.points_to import PointsTo, may_alias
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.model import Block, Const, Function, Instr, Param, Value, byte_size, constant_of
from numba_ka.ir.ops import OPS, accessed_type, pointers_accessed
from numba_ka.ir.passes.loop_form import preheader
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.wide_walks import FEWEST_ROUNDS, is_scattered

_MOST_STORES = 16  # in a round


class StoreStream(NamedTuple):
    """Nothing else in the loop could see its stores, apart from `readers`."""

    loop: Loop
    array: Param
    stores: list[Instr]  # in their order
    step: int  # bytes from each to the next
    readers: dict[Instr, int]  # loads, each with how many stores ago the stream was at its element


def find_store_streams(
    function: Function, specialization: Specialization, flow: ControlFlow
) -> Iterator[StoreStream]:
    """The loops are normalised."""
    points_to, uniformity = PointsTo(function), Uniformity(function, flow)
    hoistable = hoistable_values(function, specialization)

    def may_access(instr: Instr, array: Param) -> bool:
        roots = map(points_to.of, pointers_accessed(instr))
        return any(may_alias(frozenset({array}), each, specialization.disjoint) for each in roots)

    for loop in filter(_may_delay_stores, flow.loops.values()):
        blocks = sorted(loop.blocks, key=flow.position.__getitem__)
        inside = [instr for block in blocks for instr in block.instrs]
        own = {instr for block in blocks if flow.loop_of[block] is loop for instr in block.instrs}
        changing, entry = {*inside} - (own & hoistable), preheader(loop, flow)
        apart = {(phi,) for phi in loop.header.phis if not uniformity.is_uniform(phi.incoming(entry))}
        for array, stores in _regular_stores(loop, blocks, flow).items():
            first = expand_address(stores[0].args[0])
            scatters = is_scattered(stores[0], first, uniformity) or any(p in apart for p, _ in first.terms)
            if scatters and (step := _step(first, loop, changing, stores)):
                stream = StoreStream(loop, array, stores, step, {})
                accesses = [instr for instr in inside if may_access(instr, array)]
                if own.issuperset(accesses) and _follow(stream, accesses, first):
                    yield stream


def _may_delay_stores(loop: Loop) -> bool:
    limit = constant_of(loop.test.args[1]) if loop.test else None
    ops = (OPS[instr.op] for block in loop.blocks for instr in block.instrs)
    return not (limit and 0 < limit < FEWEST_ROUNDS) and not any(op.communicates or op.host for op in ops)


def _regular_stores(loop: Loop, blocks: list[Block], flow: ControlFlow) -> dict[Param, list[Instr]]:
    """Those that each whole round makes once, by their array."""
    found = defaultdict[Param, list[Instr]](list)
    for block in blocks:
        is_regular = flow.loop_of[block] is loop and flow.dominates(block, loop.latches[0])
        for instr in block.instrs if is_regular else ():
            if instr.op == "store" and isinstance(array := split_pointer(instr.args[0])[0], Param):
                found[array].append(instr)
    return found


def _step(address: Expansion, loop: Loop, changing: Container[Value], stores: list[Instr]) -> int:
    """If a round moves the address by an element for each of the stores, and otherwise 0."""
    type, moved = accessed_type(stores[0]), 0
    if type in ("ptr", "i1") or len(stores) > _MOST_STORES:
        return 0
    for product, scale in address.terms:
        if any(factor in changing for factor in product):
            increment = loop.increment(product[0]) if len(product) == 1 else None
            if not isinstance(increment, Const):
                return 0
            moved += scale * increment.value
    return moved // len(stores) if abs(moved) == byte_size(type) * len(stores) else 0


def _follow(stream: StoreStream, accesses: list[Instr], first: Expansion) -> bool:
    """Notes the readers. Says whether every access lies on the stream, and each store comes in its turn."""
    following, type = first.fixed, accessed_type(stream.stores[0])
    for access in accesses:
        if access.op != "load" and access not in stream.stores:
            return False
        address = expand_address(access.args[0])
        behind, rest = divmod(following - address.fixed, stream.step)
        if rest or accessed_type(access) != type or address._replace(fixed=first.fixed) != first:
            return False
        if access.op == "store":
            if behind or access.alignment < byte_size(type):
                return False
            following += stream.step
        elif behind > 0:
            stream.readers[access] = behind
    return True
