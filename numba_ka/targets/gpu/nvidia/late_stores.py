"""Keeps the stores of an update in place behind its loads."""

from __future__ import annotations

from collections.abc import Hashable

from numba_ka.ir.analysis.addresses import expand_address, split_constant
from numba_ka.ir.analysis.points_to import PointsTo, may_alias
from numba_ka.ir.analysis.read_only import invariant_loads
from numba_ka.ir.checkpoints import ir_pass
from numba_ka.ir.edit import Builder
from numba_ka.ir.model import BITS, Function, Instr, Value, byte_size
from numba_ka.ir.ops import PURE
from numba_ka.ir.passes.declarations import geometry
from numba_ka.specialization import Specialization

_MOST_WAITING = 24  # stores, each of which keeps a value in a register


@ir_pass
def sink_stores(function: Function, specialization: Specialization) -> None:
    """Below later loads of other elements, as in `x[i, c] += v[i, c]`, so that all are under way at once.

    The assembler cannot, since it takes any two arrays that are written to overlap. An atomic whose result
    is not used counts as a store.
    """
    points_to, invariant = PointsTo(function), invariant_loads(function, specialization)
    used = function.use_counts()

    def clash(load: Instr, store: Instr) -> bool:
        (one, start), (other, first) = split_constant(load.args[0]), split_constant(store.args[0])
        if one == other:
            return -byte_size(load.type) < start - first < byte_size(store.args[1].type)
        return may_alias(points_to.of(load.args[0]), points_to.of(store.args[0]), specialization.disjoint)

    for block in function.blocks:
        places: dict[Instr, float] = {instr: place for place, instr in enumerate(block.instrs)}
        waiting: list[Instr] = []
        for place, instr in enumerate(block.instrs):
            writes = instr.op == "store" or (instr.op == "atomic" and not used[instr])
            is_global = (writes or instr.op == "load") and points_to.spaces(instr.args[0]) == {"global"}
            if is_global and writes and len(waiting) < _MOST_WAITING:
                waiting.append(instr)
            elif is_global and instr.op == "load" and not any(clash(instr, store) for store in waiting):
                places.update(dict.fromkeys(() if instr in invariant else waiting, place + 0.5))
            elif instr.op not in PURE:
                waiting.clear()
        block.instrs.sort(key=places.__getitem__)


@ir_pass
def delay_stores(function: Function) -> None:
    """Makes a store wait for a load of its address, as in `total += x[i]; x[i] = 0`, if nothing else does.

    A store to a line that is still on its way to the L1 cache is several times as slow.
    """
    points_to = PointsTo(function)
    for block in function.blocks:
        instrs, block.instrs = block.instrs, []
        loads: dict[Hashable, Instr] = {}
        loaded: set[Value] = set()
        for instr in instrs:
            is_global = instr.op in ("load", "store") and points_to.spaces(instr.args[0]) == {"global"}
            if is_global and instr.op == "load":
                loads[expand_address(instr.args[0]), instr.type] = instr
                loaded.add(instr)
            elif is_global and loaded.isdisjoint(instr.args):
                pointer, value = instr.args
                if value.type not in ("ptr", "i1") and (
                    load := loads.get((expand_address(pointer), value.type))
                ):
                    instr.args[1] = _after(function, Builder(block.instrs, instr.location), value, load)
            elif not loaded.isdisjoint(instr.args):
                loaded.add(instr)
            block.instrs.append(instr)


def _after(function: Function, builder: Builder, value: Value, load: Value) -> Value:
    """The same bits. The sign of an extent is a zero that no compiler after this one knows."""
    bits = f"i{BITS[value.type]}"
    zero = builder.resize(builder.binary("ashr", geometry(function, "ndrange", 0), 63), bits)
    nothing = builder.binary("and", builder.reinterpret(load, bits), zero)
    return builder.reinterpret(builder.binary("or", builder.reinterpret(value, bits), nothing), value.type)
