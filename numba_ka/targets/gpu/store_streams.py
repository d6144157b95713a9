"""Finds the loops that store element after element along a row of the item's own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from numba_ka.ir.analysis.addresses import Expansion, expand_address, split_pointer
from numba_ka.ir.analysis.cfg import ControlFlow, Loop
from numba_ka.ir.analysis.loop_invariants import hoistable_values
from numba_ka.ir.analysis.points_to import PointsTo, may_alias
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.analysis.wraparound import is_wraparound
from numba_ka.ir.model import Const, Function, Instr, Param, Value, byte_size, constant_of
from numba_ka.ir.ops import CASTS, OPS, accessed_type, pointers_accessed
from numba_ka.ir.passes.loop_form import preheader
from numba_ka.specialization import Specialization
from numba_ka.targets.gpu.wide_walks import FEWEST_ROUNDS, is_scattered

_MOST_STORES, _MOST_APPENDS = 16, 4  # in a round


class StoreStream(NamedTuple):
    """Nothing else in the loop could see its stores, apart from `readers`."""

    loop: Loop
    array: Param
    stores: list[Instr]  # in their order
    step: int  # bytes from each to the next
    readers: dict[Instr, int]  # loads, each with how many stores ago the stream was at its element
    is_regular: bool = True  # or else a store is only likely to follow the last, as an append under a test


def find_store_streams(
    function: Function, specialization: Specialization, flow: ControlFlow, items_meet: bool
) -> Iterator[StoreStream]:
    """The loops are normalised."""
    points_to, uniformity = PointsTo(function), Uniformity(function, flow)
    hoistable = hoistable_values(function, specialization)

    def may_access(instr: Instr, array: Param) -> bool:
        roots = map(points_to.of, pointers_accessed(instr))
        return any(may_alias(frozenset({array}), each, specialization.disjoint) for each in roots)

    def accesses_to(array: Param, instrs: list[Instr]) -> list[Instr]:
        return [instr for instr in instrs if may_access(instr, array)]

    taken = set[Instr]()
    for loop in (loop for loop in flow.loops.values() if _may_delay_stores(loop, items_meet)):
        blocks = sorted(loop.blocks, key=flow.position.__getitem__)
        inside = [instr for block in blocks for instr in block.instrs]
        own = {instr for block in blocks if flow.loop_of[block] is loop for instr in block.instrs}
        changing, entry = {*inside} - (own & hoistable), preheader(loop, flow)
        apart = {(phi,) for phi in loop.header.phis if not uniformity.is_uniform(phi.incoming(entry))}
        for array, stores in _by_array(instr for instr in inside if instr not in taken).items():
            if _is_append(stores, {*inside} - hoistable, uniformity) and accesses_to(array, inside) == stores:
                taken.update(stores)
                size = byte_size(accessed_type(stores[0]))
                yield StoreStream(loop, array, stores, size, {}, is_regular=False)
        always = (i for block in blocks if flow.dominates(block, loop.latches[0]) for i in block.instrs)
        for array, stores in _by_array(i for i in always if i in own and i not in taken).items():
            first = expand_address(stores[0].args[0])
            scatters = is_scattered(stores[0], first, uniformity) or any(p in apart for p, _ in first.terms)
            if scatters and (step := _step(first, loop, changing, stores)):
                stream, accesses = StoreStream(loop, array, stores, step, {}), accesses_to(array, inside)
                if own.issuperset(accesses) and _follow(stream, accesses, first):
                    yield stream


def _may_delay_stores(loop: Loop, items_meet: bool) -> bool:
    limit = constant_of(loop.test.args[1]) if loop.test else None
    ops = (OPS[instr.op] for block in loop.blocks for instr in block.instrs)
    seen = any((op.communicates and (items_meet or not op.meets)) or op.host for op in ops)
    return not (limit and 0 < limit < FEWEST_ROUNDS) and not seen


def _by_array(instrs: Iterable[Instr]) -> dict[Param, list[Instr]]:
    """The stores among them."""
    found = defaultdict[Param, list[Instr]](list)
    for instr in instrs:
        if instr.op == "store" and isinstance(array := split_pointer(instr.args[0])[0], Param):
            found[array].append(instr)
    return found


def _is_append(stores: list[Instr], changing: set[Instr], uniformity: Uniformity) -> bool:
    """Whether they go to a row of the item's own, at a count that only some paths raise."""
    type, counts = accessed_type(stores[0]), list[Value]()
    if type in ("ptr", "i1") or len(stores) > _MOST_APPENDS:
        return False
    for store in stores:
        address = expand_address(store.args[0])
        moving = {term for term in address.terms if not changing.isdisjoint(term[0])}
        if len(moving) != 1 or accessed_type(store) != type or store.alignment < byte_size(type):
            return False
        ((product, scale),) = moving
        if len(product) > 1 or not 0 < scale <= byte_size(type) * len(stores):
            return False
        counts += product
    starts = _first_counts(counts, changing, len(stores))
    is_own = is_scattered(store, address._replace(terms=address.terms - moving), uniformity)
    return bool(starts) and (is_own or not all(map(uniformity.is_uniform, starts)))


def _first_counts(pending: list[Value], changing: set[Instr], most: int) -> set[Value]:
    """What counts start from, if paths differ in what they add to them, and none adds more at once."""
    seen, starts, chooses = set[Value](), set[Value](), False
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        if not isinstance(value, Instr) or value not in changing:
            starts.add(value)
        elif is_wraparound(value):
            pending.append(value.args[2])
        elif value.op in ("phi", "select"):
            pending += (options := value.args[value.op == "select" :])
            chooses |= len(options) > 1 and changing.issuperset(options)
        elif value.op in CASTS or (value.op == "add" and 0 < (constant_of(value.args[1]) or 0) <= most):
            pending.append(value.args[0])
        else:
            return set()
    return starts if chooses else set()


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
